"""Edges and corners of grey images. A `rim` is the pixels at each edge that count for nothing."""

import numpy as np

from ...compiler.builder import Builder
from ...compiler.nodes import Tensor, constant
from ...compiler.ops.detection import Sweep
from ...compiler.ops.features import CornerStrength, Hysteresis, Thin
from ...core.formula import Formula
from ...core.pictures import Fill
from ...core.types import F32, I16, I32, U8
from . import pixels
from .filters import SOBEL, correlate, gradients, peaks
from .points import Listed, first_flagged, flagged_pixels, key_points, rows_of


def canny(b: Builder, image: Tensor, thresholds: list[Tensor], size: int, norm: int, fill: Fill, rim: int) -> Tensor:
    """`thresholds` are the lower and the upper. Gives bytes (H, W)."""
    gradient_type = I32 if size == 7 else I16
    across, down = (b.cast(each, gradient_type) for each in gradients(b, image, SOBEL[size], fill))
    across, down = b.squeeze(across, [2]), b.squeeze(down, [2])
    magnitudes = b.map(pixels.l1_magnitude if norm == 1 else pixels.l2_magnitude, across, down)
    ridges = _without_rim(b, b.add(Thin(fill), magnitudes, across, down), rim)

    def kind(magnitude: Formula, lower: Formula, upper: Formula) -> Formula:
        is_weak, is_strong = (each.apply("max", 0).apply("less", magnitude.cast(F32)) for each in (lower, upper))
        return is_weak.cast(U8) + is_weak.apply("and", is_strong).cast(U8)

    edges = b.add(Hysteresis(), b.map(kind, ridges, *thresholds))
    return b.map(lambda is_edge: (is_edge * 255).cast(U8), edges)


def fast_corners(
    b: Builder, image: Tensor, threshold: Tensor, suppresses: bool, fill: Fill, rim: int, capacity: int
) -> Listed:
    def passing(strength: Formula, threshold: Formula) -> Formula:
        is_corner = threshold.apply("floor").apply("max", 1).apply("less_equal", strength.cast(F32))
        return (strength.apply("select", 0, is_corner) if suppresses else is_corner).cast(U8)

    strengths = b.map(passing, b.add(CornerStrength(fill), b.squeeze(image, [2])), threshold)
    if suppresses:
        strengths = b.squeeze(peaks(b, b.unsqueeze(strengths, [2])), [2])
    strengths = _without_rim(b, strengths, rim)
    columns, count = flagged_pixels(b, strengths, strengths, capacity)
    return Listed(key_points(b, *columns), count)


def harris_peaks(
    b: Builder, image: Tensor, threshold: Tensor, sensitivity: Tensor, sizes: tuple[int, int], fill: Fill, rim: int
) -> Tensor:
    """(H, W): the scores that are local maxima above the threshold, and else 0."""
    size, block = sizes  # of the gradient, and of the sums
    scale = 1 / (2 ** (size - 1) * 255 * block)
    across, down = (b.map(lambda x: x.cast(F32) * scale, each) for each in gradients(b, image, SOBEL[size], fill))
    products = b.concat([b.apply("mul", *pair) for pair in ((across, across), (down, down), (across, down))], 2)
    sums = b.split(correlate(b, products, np.ones((block, block)), None if fill is None else 0), 2, [1, 1, 1])

    def score(xx: Formula, yy: Formula, xy: Formula, threshold: Formula, sensitivity: Formula) -> Formula:
        response = xx * yy - xy * xy - sensitivity * (xx + yy) * (xx + yy)
        return response.apply("select", 0, threshold.apply("less", response))

    return _without_rim(b, b.squeeze(peaks(b, b.map(score, *sums, threshold, sensitivity)), [2]), rim)


def strongest_apart(b: Builder, scores: Tensor, candidates: int, distance: Tensor, capacity: int) -> Listed:
    """Of the at most `candidates` scores (H, W) that are not 0: those that no stronger kept one is too near to."""
    (x, y, strengths), count = flagged_pixels(b, scores, scores, candidates)
    competes = b.map(lambda index, count: index.apply("less", count).cast(I32), b.iota(candidates, I32), count)
    ranks = b.map(lambda own, is_real: own.apply("select", -np.inf, is_real), strengths, competes)
    _, order = b.top_k(ranks, candidates)
    boxes = b.gather(rows_of(b, [x, y, x, y], candidates), order)
    settings = b.concat([b.reshape(distance, [1]), constant([candidates], F32)], 0)
    kept = b.add(Sweep("distance below"), b.unsqueeze(boxes, [0]), b.unsqueeze(competes, [0]), settings)
    places, count = first_flagged(b, kept, capacity)
    return Listed(b.gather(key_points(b, x, y, strengths), b.gather(order, places)), count)


def _without_rim(b: Builder, image: Tensor, rim: int) -> Tensor:
    if not rim:
        return image
    rows, columns = (np.isin(range(size), range(rim, size - rim)) for size in image.shape)
    inside = [constant(rows[:, None]), constant(columns)]
    return b.map(lambda x, row, column: x.apply("select", 0, row.apply("and", column)), image, *inside)
