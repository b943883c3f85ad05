"""Fast R-CNN's pooling: the maximum of each bin of each region."""

from collections.abc import Sequence
from functools import partial, reduce
from itertools import product

import numpy as np

from ..compiler.builder import Builder
from ..compiler.nodes import Tensor, constant
from ..core.errors import require
from ..core.formula import Formula
from ..core.types import F32, I32
from .rearranging import stack


def region_maxima(b: Builder, x: Tensor, regions: Tensor, bins: Sequence[int], scale: float) -> Tensor:
    """Pool x (N, C, H, W) into (R, C, *bins). An empty bin is 0.

    Each of the `regions` (R, 5) is an image's number, left, top, right and bottom. A table holds the maxima of all
    windows whose sides are powers of two, and four of those cover any bin.
    """
    is_well_formed = x.rank == 4 and regions.shape[1:] == (5,) and len(bins) == 2 and min(bins) > 0
    require(is_well_formed, f"cannot pool {bins} bins of the regions {regions.shape} from {x.shape}")
    height, width = map(int, x.shape[2:])
    table = _window_maxima(b, _window_maxima(b, b.move_axis(x, 1, -1), -2), -3)  # (level, level, N, H, W, C)
    image, left, top, right, bottom = b.split(b.unsqueeze(b.cast(regions, F32), [1, 2]), 3, [1] * 5)
    row_level, has_rows, *rows = _covers(b, top, bottom, scale, np.arange(bins[0]).reshape(-1, 1, 1), height)
    column_level, has_columns, *columns = _covers(b, left, right, scale, np.arange(bins[1]).reshape(-1, 1), width)

    def corner(row: Tensor, column: Tensor) -> Tensor:
        indices = (row_level, column_level, b.cast(image, I32), row, column)
        return b.gather_nd(table, b.concat([b.expand(index, (1, *bins, 1)) for index in indices], -1))

    maxima = reduce(partial(b.apply, "max"), (corner(*each) for each in product(rows, columns)))
    is_filled = b.apply("and", has_rows, has_columns)
    return b.move_axis(b.map(lambda x, is_filled: x.apply("select", 0, is_filled), maxima, is_filled), -1, 1)


def _window_maxima(b: Builder, x: Tensor, axis: int) -> Tensor:
    """Stack the maxima of the 1, 2, 4, ... elements that start at each place of `axis`, along a new first axis."""
    levels = [x]
    for level in range(int(x.shape[axis]).bit_length() - 1):
        later = b.with_length(b.slice(levels[-1], {axis: slice(1 << level, None)}), axis, x.shape[axis])
        levels.append(b.apply("max", levels[-1], later))
    return stack(b, levels, 0)


def _covers(b: Builder, first: Tensor, last: Tensor, scale: float, bins: np.ndarray, size: int) -> list[Tensor]:
    """For each bin along one axis, return its windows' level, whether it holds anything, and their two starts."""

    def pixel(x: Formula) -> Formula:
        return ((x * scale).apply("abs") + 0.5).apply("floor") * x.apply("sign")

    def edge(first: Formula, last: Formula, index: Formula, is_end: bool) -> Formula:
        step = (pixel(last) - pixel(first) + 1).apply("max", 1).apply("exact_quotient", bins.size)
        return ((index * step).apply("ceil" if is_end else "floor") + pixel(first)).clip(0, size).cast(I32)

    def level_of(start: Formula, end: Formula) -> Formula:
        reached = [(start + (1 << level)).apply("less_equal", end).cast(I32) for level in range(size.bit_length())]
        return (reduce(Formula.__add__, reached) - 1).apply("max", 0)

    start = b.map(partial(edge, is_end=False), first, last, constant(bins, F32))
    end = b.map(partial(edge, is_end=True), first, last, constant(bins + 1, F32))
    level = b.map(level_of, start, end)
    second = b.map(lambda end, level: (end - Formula.constant(2, I32).apply("pow", level)).apply("max", 0), end, level)
    return [level, b.apply("less", start, end), b.map(lambda start: start.apply("min", size - 1), start), second]
