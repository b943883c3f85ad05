"""Histograms of oriented gradients. Sizes are (height, width)."""

import itertools
from typing import Literal

from ...compiler import ops
from ...compiler.builder import Builder
from ...compiler.nodes import Tensor
from ...compiler.ops.features import Orientations
from ...core.formula import Formula
from ...core.pictures import Fill
from ...core.types import F32, I16, Shape
from . import pixels
from .filters import DERIVATIVE, gradients, narrowed
from .points import Listed, flagged_pixels, rows_of

Norm = Literal["L1", "L2", "L2HYS"]


def cell_histograms(b: Builder, image: Tensor, cell: Shape, bins: int, is_signed: bool, fill: Fill) -> Tensor:
    """Turn an image of grey bytes into a histogram for each cell: (rows, columns, bins)."""
    slopes = [b.squeeze(narrowed(b, each, I16), [2]) for each in gradients(b, image, DERIVATIVE, fill)]
    bins_per_step = bins / (255 if is_signed else 180)
    magnitudes = b.map(lambda x, y: pixels.l2_magnitude(x, y).cast(F32), *slopes)
    positions = b.map(lambda x, y: pixels.phase(x, y, is_signed).cast(F32) * bins_per_step + 0.5, *slopes)
    return b.add(Orientations(cell, bins), magnitudes, positions)


def normalized_blocks(b: Builder, cells: Tensor, block: Shape, stride: Shape, norm: Norm, ceiling: Tensor) -> Tensor:
    """Join cells into normalised blocks (rows, columns, channels). `block` and `stride` count cells."""

    def each_block(axis: int, offset: int) -> slice:
        return slice(offset, cells.shape[axis] - block[axis] + offset + 1, stride[axis])

    offsets = itertools.product(*map(range, block))
    blocks = b.concat([b.slice(cells, {0: each_block(0, j), 1: each_block(1, i)}) for j, i in offsets], 2)
    blocks = _divided(b, blocks, norm != "L1", 0.1 * blocks.shape[2])
    return _divided(b, b.apply("min", blocks, ceiling), True, 0.001) if norm == "L2HYS" else blocks


def window_scores(b: Builder, blocks: Tensor, descriptor: Tensor, window: Shape, stride: Shape) -> Tensor:
    """Score each window. `descriptor` holds the weights and then the bias. `window` and `stride` count blocks."""
    weights, bias = b.split(descriptor, 0, [descriptor.shape[0] - 1, 1])
    weights = b.transpose(b.reshape(weights, (1, *window, -1)), (0, 3, 1, 2))
    op = ops.Conv.of(window, channels_last=True, stride=stride)
    return b.squeeze(b.add(op, b.unsqueeze(blocks, [0]), weights, bias), [0, 3])


def detections(
    b: Builder, scores: Tensor, threshold: Tensor, window: Shape, stride: Shape, label: Tensor, capacity: int
) -> Listed:
    """List the windows that score above the threshold. `window` and `stride` count pixels."""
    (x, y, values), count = flagged_pixels(b, b.apply("less", threshold, scores), scores, capacity)
    left, top = b.map(lambda x: x * stride[1], x), b.map(lambda y: y * stride[0], y)
    return Listed(rows_of(b, [left, top, window[1], window[0], label, values], capacity), count)


def _divided(b: Builder, blocks: Tensor, squares: bool, epsilon: float) -> Tensor:
    def term(x: Formula) -> Formula:
        return x * x if squares else x

    totals = b.reduce("sum", blocks, [2], term=term)
    return b.map(lambda x, total: x / (total.apply("sqrt") + epsilon), blocks, totals)
