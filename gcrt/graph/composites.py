"""Layers that are written in terms of other operators. Whatever concerns only weights folds on the host."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ..core import sampling
from ..core.errors import require
from ..core.sliding import Sliding
from ..core.types import I32, I64, ceil_div
from . import ops
from .builder import Builder
from .graph import Tensor, constant


def depth_to_space(b: Builder, x: Tensor, block: Sequence[int], groups: int = 1) -> Tensor:
    """x (N, groups * blocks * C, *size) to (N, groups * C, *(size * block)); one group is TensorFlow's order."""
    require(x.rank == len(block) + 2 and min(block) >= 1, f"blocks of {list(block)} do not fit the shape {x.shape}")
    (batch, depth, *size), rank = x.shape, len(block)
    channels = depth // math.prod(block)
    x = b.reshape(x, (batch, groups, *block, channels // max(groups, 1), *size))
    x = b.transpose(x, (0, 1, 2 + rank, *(axis for i in range(rank) for axis in (3 + rank + i, 2 + i))))
    return b.reshape(x, (batch, channels, *(n * k for n, k in zip(size, block))))


def space_to_depth(b: Builder, x: Tensor, block: Sequence[int], groups: int = 1) -> Tensor:
    """The inverse of `depth_to_space`."""
    require(x.rank == len(block) + 2 and min(block) >= 1, f"blocks of {list(block)} do not fit the shape {x.shape}")
    (batch, channels, *size), rank = x.shape, len(block)
    size = [n // k for n, k in zip(size, block)]
    x = b.reshape(x, (batch, groups, channels // max(groups, 1), *(n for pair in zip(size, block) for n in pair)))
    x = b.transpose(x, (0, 1, *range(4, 3 + 2 * rank, 2), 2, *range(3, 3 + 2 * rank, 2)))
    return b.reshape(x, (batch, channels * math.prod(block), *size))


def conv_transpose(
    b: Builder,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None,
    sliding: Sliding,
    groups: int = 1,
    convolve: Callable[..., Tensor] | None = None,
) -> Tensor:
    """x (N, C, *size) and weights (C, O / groups, *window). The padding of `sliding` is cut off the full result, or
    added to it where negative.

    The outputs that lie alike within a stride use the same taps. So one plain convolution computes each such phase as
    further channels, with no work on zeros, and `depth_to_space` interleaves them. `convolve` adds that convolution,
    in place of `b.add`.
    """
    rank, stride = len(sliding.window), sliding.stride
    require(
        x.rank == rank + 2 and weights.shape[2:] == sliding.window and weights.shape[0] == x.shape[1],
        f"weights {weights.shape} with the window {sliding.window} do not fit the input {x.shape}",
    )
    require(groups >= 1 and x.shape[1] % groups == 0, f"{x.shape[1]} channels do not make {groups} groups")
    inputs, outputs, phases = x.shape[1] // groups, weights.shape[1], math.prod(stride)

    # Along each axis, tap t of phase p is the weight at p + stride * t, and reads the input t steps back.
    dilation = [d if s == 1 else 1 for d, s in zip(sliding.dilation, stride)]
    tables, window, leading, trailing, crop = {}, [], [], [], {}
    for i, (n, k, s, reach) in enumerate(zip(x.shape[2:], sliding.window, stride, sliding.reach)):
        spacing = sliding.dilation[i] // dilation[i]
        window.append(ceil_div((k - 1) * spacing + 1, s))
        at = sampling.outputs(window[i] * s, np.int64).reshape(window[i], s)[::-1].T.ravel()
        tables[2 + i] = sampling.nearest(at // spacing, k).filled((at % spacing != 0) | (at // spacing >= k))
        start, end = sliding.before[i], (n - 1) * s + reach - sliding.after[i]
        require(start < end, f"the padding {sliding.before}, {sliding.after} leaves no output for the input {x.shape}")
        back = (window[i] - 1) * dilation[i]
        first = min(start // s, back)
        leading.append(back - first)
        trailing.append(max(ceil_div(end, s) - n, 0))
        crop[2 + i] = slice(start - first * s, end - first * s)

    weights = b.resample(weights, tables)
    weights = b.reshape(weights, (groups, inputs, outputs, *(n for pair in zip(stride, window) for n in pair)))
    weights = b.transpose(weights, (0, *range(3, 3 + 2 * rank, 2), 2, 1, *range(4, 3 + 2 * rank, 2)))
    operands = [x, b.reshape(weights, (groups * phases * outputs, inputs, *window))]
    if bias:
        bias = b.expand(b.reshape(bias, (groups, 1, outputs)), (groups, phases, outputs))
        operands.append(b.reshape(bias, [groups * phases * outputs]))
    conv = ops.Conv(Sliding.of(window, dilation=dilation, pads=leading + trailing), groups)
    return b.slice(depth_to_space(b, (convolve or b.add)(conv, *operands), stride, groups), crop)


def transposed_to(sliding: Sliding, size: Sequence[int], output: Sequence[int], lower: bool = False) -> Sliding:
    """`sliding`, padded so that `conv_transpose` makes `output` of `size`. An odd unit is first if `lower`."""
    require(len(output) == len(size) == len(sliding.window), f"{list(output)} is not one size for each of {list(size)}")
    total = [(n - 1) * s + reach - wanted for n, s, reach, wanted in zip(size, sliding.stride, sliding.reach, output)]
    before = tuple((max(t, 0) + lower) // 2 for t in total)
    return replace(sliding, before=before, after=tuple(t - first for t, first in zip(total, before)))


def scatter_nd(b: Builder, x: Tensor, indices: Tensor, updates: Tensor, combination: str | None = None) -> Tensor:
    """x with `updates` at `indices`, as in `Builder.gather_nd`. `combination` is "add", "mul", "min" or "max"; without
    one, the last update of an element replaces it."""
    depth = indices.shape[-1] if indices.rank else math.inf
    require(
        depth <= x.rank and updates.shape == indices.shape[:-1] + x.shape[int(depth) :],
        f"updates {updates.shape} and indices {indices.shape} do not fit the shape {x.shape}",
    )
    if not updates.spec.size:
        return x
    extents, count = x.shape[: int(depth)], math.prod(indices.shape[:-1])
    rows = math.prod(extents)
    if depth:  # looking each row's number up also checks the range
        numbers = b.reshape(b.iota(rows, I32), extents)
        targets = b.reshape(b.gather_nd(numbers, indices), [count])
    else:
        targets = b.full([count], 0, I32)
    targets, order = b.top_k(targets, count, largest=False)

    def scatter(x: Tensor, updates: Tensor) -> Tensor:
        return b.add(ops.Scatter(combination), b.reshape(x, (rows, -1)), targets, updates)

    updates = b.gather(b.reshape(updates, (count, -1)), order)
    result = b.unwrapped(scatter, x, updates) if combination in ("add", "mul") else scatter(x, updates)
    return b.reshape(result, x.shape)


def max_pool_places(b: Builder, x: Tensor, sliding: Sliding) -> Tensor:
    """For each output of a max pool over x (N, C, *size), the row-major int64 index of its first maximum in `size`."""
    size, output = x.shape[2:], sliding.output(x.shape[2:])
    sampling.require_small(math.prod(output) * sliding.taps + math.prod(size))
    pixels, table = np.arange(math.prod(size)).reshape(size), np.full((*output, *sliding.window), -1)
    for tap, reads, writes in sliding.overlaps(size, output):
        table[(*writes[1:], *tap[1:])] = pixels[reads]
    table = table.reshape(-1, sliding.taps)
    first_real = np.take_along_axis(table, (table >= 0).argmax(1)[:, None], 1)
    table = np.where(table >= 0, table, np.maximum(first_real, 0))  # a tap in the padding repeats a real one
    windows = b.gather(b.reshape(x, (*x.shape[:2], math.prod(size))), constant(table), 2)
    starts = constant(np.arange(0, table.size, sliding.taps), I64)
    entries = b.apply("add", b.arg_extreme(windows, 3, keep=False), starts)
    return b.reshape(b.gather(constant(table.ravel(), I64), entries), (*x.shape[:2], *output))
