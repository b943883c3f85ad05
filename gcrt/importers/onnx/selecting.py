"""Translators of operators whose results are as long as the data says, and of RoiAlign, which follows them."""

from typing import Literal

from ...compiler.nodes import Tensor, constant
from ...compiler.ops.detection import RoiAlign
from ...core.errors import require
from ...core.formula import Formula
from ...core.types import F32, I64, normalize_axis
from ...layers import selecting, suppression
from .builder import OnnxBuilder
from .registry import Translators

translates = Translators()


@translates("NonZero")
def non_zero(b: OnnxBuilder, x: Tensor) -> Tensor:
    """A scalar counts as a vector, as in onnxruntime."""
    return selecting.coordinates(b, selecting.flagged_places(b, x), x.shape or (1,), axis=0)


@translates("Compress")
def compress(b: OnnxBuilder, x: Tensor, condition: Tensor, *, axis: int | None = None) -> Tensor:
    require(condition.rank == 1, f"the condition must be a vector, not {condition.shape}")
    if axis is None:
        x = b.reshape(x, [x.spec.size])
    axis = normalize_axis(axis or 0, x.rank)
    return b.gather(x, selecting.flagged_places(b, b.slice(condition, {0: slice(x.shape[axis])})), axis)


@translates("Unique")
def unique(b: OnnxBuilder, x: Tensor, *, axis: int | None = None, sorted: int = 1) -> list[Tensor]:
    """With `axis`, each slice may have at most 256 elements."""
    slices = b.reshape(x, [x.spec.size]) if axis is None else b.move_axis(x, axis, 0)
    values, *others = selecting.unique(b, slices, bool(sorted))
    return [b.move_axis(values, 0, axis or 0), *others]


@translates("NonMaxSuppression")
def suppress(
    b: OnnxBuilder,
    boxes: Tensor,
    scores: Tensor,
    most: Tensor | None = None,
    max_overlap: Tensor | None = None,
    min_score: Tensor | None = None,
    *,
    center_point_box: Literal[0, 1] = 0,
) -> Tensor:
    """At most 131,072 boxes of one class may pass the threshold."""
    require(
        scores.rank == 3 and boxes.shape == (scores.shape[0], scores.shape[2], 4),
        f"the boxes {boxes.shape} do not fit the scores {scores.shape}",
    )
    limit = b.integer(most) if most else 0
    nothing = b.full((0, 3), 0, I64)
    if limit <= 0 or not scores.spec.size:
        return nothing
    boxes = _corners(b, boxes) if center_point_box else suppression.with_ordered_corners(b, boxes)
    overlap = max_overlap or constant(0, F32)
    indices, kept = suppression.suppress(b, boxes, scores, limit, overlap, min_score, "overlap above")
    if not kept.spec.size:
        return nothing

    def count_kept() -> list[Tensor]:
        totals = selecting.last(b, kept)
        counts = b.reshape(b.apply("add", kept, b.cumsum(totals, 0, exclusive=True)), (1, -1))
        return [selecting.last(b, counts), counts, indices]

    count, (counts, indices) = b.read_back(count_kept)
    places = selecting.first_flags(b, counts, count)
    image_and_class = b.slice(selecting.coordinates(b, places, (*scores.shape[:2], indices.shape[1]), 1), {1: slice(2)})
    box = b.cast(b.gather(b.reshape(indices, [-1]), places), I64)
    return b.concat([image_and_class, b.unsqueeze(box, [1])], 1) if count else nothing


def _corners(b: OnnxBuilder, boxes: Tensor) -> Tensor:
    """Turn boxes of a centre and a size into two corners."""

    def corner(centre: Formula, size: Formula, side: Formula) -> Formula:
        return centre + size * side

    centre, size = (b.unsqueeze(pair, [2]) for pair in b.split(boxes, 2, [2, 2]))
    return b.reshape(b.map(corner, centre, size, constant([[-0.5], [0.5]], boxes.dtype)), boxes.shape)


@translates("RoiAlign")
def roi_align(
    b: OnnxBuilder,
    x: Tensor,
    corners: Tensor,
    images: Tensor,
    *,
    coordinate_transformation_mode: Literal["half_pixel", "output_half_pixel"] = "half_pixel",
    mode: Literal["avg", "max"] = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Tensor:
    """At most 8,192 samples in a bin."""
    require(
        images.rank == 1 and corners.shape == (images.shape[0], 4),
        f"the regions {corners.shape} do not fit their images {images.shape}",
    )
    shift = 0.5 if b.opset >= 16 and coordinate_transformation_mode == "half_pixel" else 0.0
    op = RoiAlign((output_height, output_width), sampling_ratio, spatial_scale, shift, maximum=mode == "max")
    return b.add(op, x, b.concat([b.cast(corners, F32), b.unsqueeze(b.cast(images, F32), [1])], 1))
