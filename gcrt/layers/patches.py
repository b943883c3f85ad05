"""Layers that treat each tap of a window separately: Col2Im and deformable convolution. Maps are (N, C, *size)."""

import math

import numpy as np

from ..compiler import ops
from ..compiler.builder import Builder
from ..compiler.nodes import Tensor, constant
from ..core.errors import require
from ..core.sampling import OUTSIDE, Taps
from ..core.sliding import Sliding
from ..core.types import F32, Shape
from .products import float_sums


def fold(b: Builder, columns: Tensor, size: Shape, sliding: Sliding) -> Tensor:
    """Add each value of `columns` (N, C * taps, windows) to the pixel that its tap of its window covers."""
    size = tuple(map(int, size))
    counts, rank = sliding.output(size), len(size)
    require(
        columns.rank == 3 and columns.shape[1] % sliding.taps == 0 and columns.shape[2] == math.prod(counts),
        f"{columns.shape} is not the {counts} windows of {sliding.window} in an image of {size}",
    )
    grid = b.reshape(columns, (columns.shape[0], -1, *sliding.window, *counts))
    paired = b.transpose(grid, [0, 1, *(first + axis for axis in range(rank) for first in (2, 2 + rank))])
    merged = b.reshape(paired, (*grid.shape[:2], *(taps * count for taps, count in zip(sliding.window, counts))))

    def sources(axis: int) -> Taps:
        taps = np.arange(sliding.window[axis])
        starts = np.arange(size[axis])[:, None] + sliding.before[axis] - taps * sliding.dilation[axis]
        windows, rest = np.divmod(starts, sliding.stride[axis])
        exists = (rest == 0) & (windows >= 0) & (windows < counts[axis])
        return Taps(np.where(exists, taps * counts[axis] + windows, OUTSIDE), exists.astype(F32))

    return b.cast(b.resample(merged, {2 + axis: sources(axis) for axis in range(rank)}), columns.dtype)


def deformed_convolution(
    b: Builder,
    x: Tensor,
    weights: Tensor,
    offsets: Tensor,
    bias: Tensor | None,
    mask: Tensor | None,
    sliding: Sliding,
    weight_groups: int,
    offset_groups: int,
) -> Tensor:
    """Convolve x with each tap moved by its `offsets`, and weighed by `mask`."""
    batch, channels, *extents = x.shape
    size = tuple(map(int, extents))
    output, rank = sliding.output(size), len(size)
    require(
        offset_groups > 0 and offsets.shape == (batch, offset_groups * sliding.taps * rank, *output),
        f"the offsets {offsets.shape} do not fit {offset_groups} group(s) of {sliding.window} and the result {output}",
    )
    taps = np.indices(sliding.window).reshape(rank, -1).T * sliding.dilation - sliding.before  # (taps, rank)
    corners = np.indices(output).reshape(rank, -1).T * sliding.stride  # (windows, rank)
    moves = b.move_axis(b.reshape(b.cast(offsets, F32), (batch * offset_groups, sliding.taps, rank, -1)), 2, 3)
    places = b.apply("add", b.apply("add", moves, constant(taps[:, None], F32)), constant(corners, F32))
    x_first = b.slice(places, {3: slice(None, None, -1)})  # (batch * offset_groups, taps, windows, rank)
    grid = b.reshape(x_first, (-1, sliding.taps * output[0], *output[1:], rank))

    grouped = b.reshape(x, (batch * offset_groups, -1, *size))
    samples = b.add(ops.GridSample(2, "zeros", align_corners=None), grouped, grid)
    if mask:
        samples = b.apply("mul", samples, b.reshape(mask, (-1, 1, *samples.shape[2:])))
    flat_weights = b.reshape(weights, (weights.shape[0], -1, *(1,) * rank))
    op = ops.Conv.of((1,) * rank, weight_groups)
    return float_sums(b, op, b.reshape(samples, (batch, channels * sliding.taps, *output)), flat_weights, bias)
