"""Translators of resizing and grid sampling. Positions are worked out in float32, which decides ties as runtimes do."""

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Literal

import numpy as np

from ...compiler import ops
from ...compiler.nodes import Tensor
from ...core import resizing, sampling
from ...core.errors import require
from ...core.sampling import Taps
from ...core.sizes import agree, derive, hint, is_live, larger, same
from ...core.types import F32, normalize_axis
from ...kernels.movement.grid_sample import Padding
from .builder import OnnxBuilder
from .registry import Ints, Translators

translates = Translators()

Coordinates = Literal[
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "tf_half_pixel_for_nn",
    "align_corners",
    "asymmetric",
    "tf_crop_and_resize",
]
Rounding = Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
Policy = Literal["stretch", "not_larger", "not_smaller"]


@translates("Resize")
def resize(
    b: OnnxBuilder,
    x: Tensor,
    roi: Tensor | None = None,
    scales: Tensor | None = None,
    sizes: Tensor | None = None,
    *,
    antialias: int = 0,
    axes: Ints = None,
    coordinate_transformation_mode: Coordinates = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: Policy = "stretch",
    mode: Literal["nearest", "linear", "cubic"] = "nearest",
    nearest_mode: Rounding = "round_prefer_floor",
) -> Tensor:
    """Every mode, along any axes. Nearest picks onnxruntime's pixel at a tie. Interpolated integers are rounded."""
    if b.opset < 11:
        return upsample(b, x, roi, mode="nearest" if mode == "nearest" else "linear")
    axes = [normalize_axis(axis, x.rank) for axis in axes or range(x.rank)]
    factors, counts = b.numbers(scales) if scales else [], b.ints(sizes) if sizes else []
    targets = _targets([x.shape[axis] for axis in axes], factors, counts, keep_aspect_ratio_policy)
    crops = coordinate_transformation_mode == "tf_crop_and_resize"
    whole = [0.0] * len(axes) + [1.0] * len(axes)
    box = list(map(float, b.numbers(roi))) if roi and roi.spec.size and crops else whole
    require(len(box) == 2 * len(axes) and all(abs(n) < 1e9 for n in box), f"the region {box} does not fit {axes}")

    table: Callable[..., Taps]
    settings: tuple
    if mode == "nearest":
        table, settings = resizing.nearest_taps, (nearest_mode,)
    else:
        table, settings = resizing.filtered_taps, (mode, bool(antialias), not exclude_outside, cubic_coeff_a)
    taps = {}
    for axis, (scale, count), start, end in zip(axes, targets, box, box[len(axes) :]):
        size = x.shape[axis]
        if not (agree(count, size) and _is_one(scale) and (start, end) == (0, 1)):
            scale = float(scale) if antialias else scale  # it decides how wide the table is
            taps[axis] = sampling.taps_for(
                count, table, coordinate_transformation_mode, size, count, scale, start, end, *settings
            )
    return _rounded(b, b.resample(x, taps, extrapolation_value), x.dtype)


@translates("Upsample")
def upsample(
    b: OnnxBuilder,
    x: Tensor,
    given: Tensor | None = None,
    *,
    mode: Literal["nearest", "linear", "bilinear"] = "nearest",
    scales: list[float] | None = None,
) -> Tensor:
    taps = {}
    for axis, (scale, count) in enumerate(_targets(list(x.shape), b.numbers(given) if given else scales or [], [])):
        if not _is_one(scale):
            taps[axis] = sampling.taps_for(
                count, resizing.upsampling_taps, x.shape[axis], count, scale, mode == "nearest"
            )
    return _rounded(b, b.resample(x, taps), x.dtype)


@translates("GridSample")
def grid_sample(
    b: OnnxBuilder,
    x: Tensor,
    grid: Tensor,
    *,
    align_corners: int = 0,
    mode: Literal["nearest", "linear", "bilinear", "cubic", "bicubic"] = "linear",
    padding_mode: Padding = "zeros",
) -> Tensor:
    """It takes floats, in 1, 2 and 3 spatial dimensions."""
    taps = {"nearest": 1, "linear": 2, "cubic": 4}[mode.removeprefix("bi")]
    return b.add(ops.GridSample(taps, padding_mode, bool(align_corners)), x, grid)


def _targets(
    size: list[int], scales: list[float], counts: list[int], policy: Policy = "stretch"
) -> list[tuple[float, int]]:
    """Return each axis's scale and new size, from whichever of the two is given."""
    require(
        sorted([len(scales), len(counts)]) == [0, len(size)],
        f"either the scales {scales} or the sizes {counts} must have one entry for each of {size}",
    )
    if scales:
        are_usable = [derive(resizing.is_usable_scale, scale) for scale in scales]
        require(all(are_usable), f"the scales {scales} must be positive and finite")
        return [(scale, _scaled(n, scale)) for scale, n in zip(scales, size)]
    require(all(k >= 0 and (n or not k) for n, k in zip(size, counts)), f"cannot resize {size} to {counts}")
    ratios = [1.0 if same(count, n) or not n else derive(operator.truediv, count, n) for count, n in zip(counts, size)]
    if policy == "stretch" or not ratios:
        return list(zip(ratios, counts))
    scale = reduce(partial(derive, min if policy == "not_larger" else max), ratios)
    return [(scale, derive(resizing.rounded_size, n, scale)) for n in size]


def _is_one(scale: float) -> bool:
    """Tell whether a scale is 1. One that varies is fixed only if it is 1 now, as tables serve any other value."""
    return hint(scale) == 1 and float(scale) == 1


def _scaled(size: int, scale: float) -> int:
    if _is_one(scale):
        return size
    if not is_live(scale) and float(scale).is_integer() and size * int(scale) <= 1 << 24:  # float32 is exact
        return size * int(scale)
    count: int = derive(resizing.scaled_size, size, scale)
    return count


def _rounded(b: OnnxBuilder, x: Tensor, dtype: np.dtype) -> Tensor:
    if x.dtype == dtype:
        return x
    low, high = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind in "iu" else (0, 1)
    return b.map(lambda x: x.apply("round").clip(low, high).cast(dtype), x)


@translates("AffineGrid")
def affine_grid(b: OnnxBuilder, matrices: Tensor, shape: Tensor, *, align_corners: int = 0) -> Tensor:
    size = b.ints(shape)[2:]
    rank = len(size)
    require(matrices.shape[1:] == (rank, rank + 1), f"the matrices {matrices.shape} do not fit the size {size}")
    columns = b.split(b.cast(matrices, F32), 2, [1] * (rank + 1))
    *factors, grid = (b.reshape(column, (-1, *(1,) * rank, rank)) for column in columns)
    for axis, factor in enumerate(reversed(factors), 1):
        count = size[axis - 1]
        margin, span = (0, larger(count - 1, 1)) if align_corners else (1, count)
        places = b.map(lambda index: (index * 2 + margin) / span - 1, b.iota(count, F32))  # noqa: B023
        places = b.unsqueeze(places, range(1, rank + 2 - axis))
        grid = b.map(lambda grid, factor, place: grid + factor * place, grid, factor, places)
    return b.cast(grid, matrices.dtype)
