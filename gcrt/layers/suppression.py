"""Non-maximum suppression as ONNX and TFLite's builtin operators have it. Of equal scores, the earlier box wins."""

import math
from typing import NamedTuple

from ..compiler import ops
from ..compiler.builder import Builder
from ..compiler.nodes import Tensor
from ..compiler.ops.detection import Sweep
from ..core.errors import UnsupportedError
from ..core.formula import Formula
from ..core.sizes import smaller
from ..core.types import F32, I32
from ..kernels.reductions.sweep import Rule
from .selecting import last, running_counts

MAX_SOFT_PICKS = 1024


class Ranking(NamedTuple):
    """For each row, the boxes that compete, the best first. Both tensors are (rows, M)."""

    indices: Tensor
    kept: Tensor  # running counts of those that no better box suppresses


def with_ordered_corners(b: Builder, boxes: Tensor) -> Tensor:
    """Turn boxes (..., 4) of any two opposite corners into the low corner and then the high one."""
    first, second = b.split(boxes, -1, [2, 2])
    return b.concat([b.apply("min", first, second), b.apply("max", first, second)], -1)


def suppress(
    b: Builder, boxes: Tensor, scores: Tensor, most: int, max_overlap: Tensor, min_score: Tensor | None, rule: Rule
) -> Ranking:
    """Rank boxes (images, N, 4) by scores (images, classes, N). The result has a row for each class of each image."""
    images, classes, length = scores.shape
    scores = b.reshape(b.cast(scores, F32), (images * classes, length))
    if min_score is None:
        _, indices = b.top_k(scores, length)
        competes = b.full(scores.shape, 1, I32)
    else:
        indices, competes = _best_first(b, scores, b.reshape(min_score, ()))
    if not indices.spec.size:
        return Ranking(indices, competes)

    count = indices.shape[1]
    ranked = b.gather(b.cast(boxes, F32), b.reshape(indices, (images, classes * count)), axis=1, batch_axes=1)
    settings = b.concat([b.reshape(b.cast(max_overlap, F32), [1]), b.sizes([smaller(most, 1 << 24)], F32)], 0)
    kept = b.add(Sweep(rule), b.reshape(ranked, (images * classes, count, 4)), competes, settings)
    return Ranking(indices, kept)


def _best_first(b: Builder, scores: Tensor, min_score: Tensor) -> tuple[Tensor, Tensor]:
    """Sort only the boxes that pass the threshold. Return their indices, and flags that tell them from padding."""
    length = scores.shape[1]

    def count_candidates() -> list[Tensor]:
        counts = running_counts(b, b.apply("less", b.cast(min_score, F32), scores))
        return [b.reduce("max", last(b, counts), [0]), counts]

    count, (counts,) = b.read_back(count_candidates)
    places = b.add(ops.Search(count), counts)
    safe_places = b.map(lambda place: place.apply("min", length - 1), places)
    found = b.gather(scores, safe_places, axis=1, batch_axes=1)
    found = b.map(lambda score, place: score.apply("select", -math.inf, place.apply("less", length)), found, places)
    _, order = b.top_k(found, count)
    competes = b.map(lambda rank, real: rank.apply("less", real).cast(I32), b.iota(count, I32), last(b, counts))
    return b.gather(safe_places, order, axis=1, batch_axes=1), competes


def suppress_softly(
    b: Builder, boxes: Tensor, scores: Tensor, most: int, max_overlap: Tensor, min_score: Tensor, sigma: float
) -> tuple[Tensor, Tensor]:
    """Run Soft-NMS on boxes (N, 4): each pick lowers the scores of the boxes that it overlaps.

    Return `most` picks and their scores. After the last real pick, the scores are at most `min_score`.
    """
    if most > MAX_SOFT_PICKS:
        raise UnsupportedError(f"soft suppression picks at most {MAX_SOFT_PICKS:,} boxes, not {most:,}")

    def lowered(score: Formula, share: Formula, limit: Formula, place: Formula, pick: Formula) -> Formula:
        stays = share.apply("less", limit).apply("and", place.apply("equal", pick).apply("not"))
        return (score * (share * share * (-0.5 / sigma)).apply("exp")).apply("select", -math.inf, stays)

    def unless_too_low(score: Formula, least: Formula) -> Formula:
        return score.apply("select", -math.inf, least.apply("less", score))

    places = b.iota(scores.shape[0], I32)
    picks, best = [], []
    for _ in range(most):
        scores = b.map(unless_too_low, scores, min_score)
        picks.append(b.cast(b.arg_extreme(scores, 0), I32))
        best.append(b.gather(scores, picks[-1]))
        shares = _overlaps(b, boxes, b.gather(boxes, picks[-1]))
        scores = b.map(lowered, scores, shares, max_overlap, places, picks[-1])
    return b.concat(picks, 0), b.concat(best, 0)


def _overlaps(b: Builder, boxes: Tensor, box: Tensor) -> Tensor:
    """Return the intersection over union of each of the `boxes` with the one `box`."""

    def side(low: Formula, high: Formula, other_low: Formula, other_high: Formula) -> Formula:
        return (high.apply("min", other_high) - low.apply("max", other_low)).apply("max", 0)

    def share(both: Formula, own: Formula, other: Formula) -> Formula:
        return (both / (own + other - both)).apply("select", 0, Formula.constant(0).apply("less", both))

    def area(sides: Tensor) -> Tensor:
        return b.reduce("prod", sides, [1], keep=False)

    (low, high), (other_low, other_high) = b.split(boxes, 1, [2, 2]), b.split(box, 1, [2, 2])
    both = area(b.map(side, low, high, other_low, other_high))
    return b.map(share, both, area(b.apply("sub", high, low)), area(b.apply("sub", other_high, other_low)))
