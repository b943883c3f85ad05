"""Edges and corners of grey images. `rim` is the width of a border in which nothing is reported."""

from functools import partial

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

_LARGEST_THRESHOLD = 32767  # beyond every scaled magnitude, and its square fits 32 bits


def canny(b: Builder, image: Tensor, thresholds: list[Tensor], size: int, norm: int, fill: Fill, rim: int) -> Tensor:
    """Find edges as OpenCV's Canny does, and return bytes (H, W). `thresholds` are the lower and the upper."""
    scale = 1 / 16 if size == 7 else 1  # so that the gradients fit 16 bits

    def scaled(gradient: Formula) -> Formula:
        return (gradient if scale == 1 else (gradient.cast(F32) * scale).apply("round")).cast(I16)

    across, down = (b.squeeze(b.map(scaled, each), [2]) for each in gradients(b, image, SOBEL[size], fill))
    magnitudes = b.map(pixels.l1_magnitude if norm == 1 else _squared_length, across, down)
    ridges = _without_rim(b, b.add(Thin(), magnitudes, across, down), rim)
    limits = [b.map(partial(_as_magnitude, scale=scale, norm=norm), each) for each in thresholds]

    def kind(magnitude: Formula, lower: Formula, upper: Formula) -> Formula:
        is_weak, is_strong = (each.apply("less", magnitude) for each in (lower, upper))
        return is_weak.cast(U8) + is_weak.apply("and", is_strong).cast(U8)

    edges = b.add(Hysteresis(), b.map(kind, ridges, *limits))
    return b.map(lambda is_edge: (is_edge * 255).cast(U8), edges)


def _squared_length(x: Formula, y: Formula) -> Formula:
    return x.cast(I32) * x.cast(I32) + y.cast(I32) * y.cast(I32)


def _as_magnitude(threshold: Formula, scale: float, norm: int) -> Formula:
    """Return the int32 floor of the scaled threshold, or for norm 2 of its square, whose digits float32 would lose."""
    value = (threshold * scale).clip(0, _LARGEST_THRESHOLD)
    whole = value.apply("floor")
    if norm == 1:
        return whole.cast(I32)
    return whole.cast(I32) * whole.cast(I32) + ((value - whole) * (value + whole)).cast(I32)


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
    """Return (H, W) with the Harris scores that are local maxima above the threshold, and 0 elsewhere."""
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
    """List the first `candidates` nonzero scores (H, W), less those within `distance` of a stronger one that stays."""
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
