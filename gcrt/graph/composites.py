"""Layers that are written in terms of other operators. Whatever concerns only weights folds on the host."""

import math
from collections.abc import Sequence

import numpy as np

from ..core import sampling
from ..core.errors import UnsupportedError, require
from ..core.formula import Formula
from ..core.sliding import Sliding
from ..core.types import BOOL, I32, I64, normalize_axis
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


def integer_mean(b: Builder, x: Tensor, axes: Sequence[int]) -> Tensor:
    """The mean along `axes`, which stay, rounded towards zero.

    Its sum may pass 32 bits. So the elements are cut into digits so short that the sum of each digit fits, and those
    sums go through a long division.
    """
    count = math.prod(x.shape[axis] for axis in {normalize_axis(axis, x.rank) for axis in axes})
    digit_bits = 30 - (count - 1).bit_length()
    if digit_bits < 1:
        raise UnsupportedError(f"a mean of {count:,} integers is past the limit of 2^29; cast them to float32 first")
    if count <= 1 or not x.spec.size or b.is_constant(x):
        return b.reduce("mean", x, axes)
    base = 1 << digit_bits
    highest, *lower = reversed(range(0, min(8 * x.dtype.itemsize, 32), digit_bits))

    def digit_sum(place: int) -> Tensor:
        def digit(element: Formula) -> Formula:
            upper = element.cast(I32).apply("shift_right", place)
            return upper if place == highest else upper.apply("and", base - 1)  # the highest digit keeps the sign

        return b.reduce("sum", x, axes, term=digit)

    dividend = digit_sum(highest)
    quotient = b.map(lambda dividend: dividend.apply("floor_div", count), dividend)
    for place in lower:
        dividend = b.map(lambda last, total: last.apply("mod", count) * base + total, dividend, digit_sum(place))
        quotient = b.map(lambda so_far, dividend: so_far * base + dividend / count, quotient, dividend)

    def towards_zero(floor: Formula, dividend: Formula) -> Formula:
        is_inexact = dividend.apply("mod", count).cast(BOOL)
        rounds_up = floor.apply("less", 0).apply("and", is_inexact)
        return (floor + rounds_up.cast(I32)).cast(x.dtype)

    return b.map(towards_zero, quotient, dividend)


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
