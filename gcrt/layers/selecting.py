"""Layers whose results are as long as the data says. The GPU counts, and the host reads back only that count."""

from typing import NamedTuple

from ..compiler import ops
from ..compiler.builder import Builder
from ..compiler.nodes import Tensor
from ..core.errors import UnsupportedError
from ..core.formula import Formula
from ..core.types import BOOL, I32, I64, Shape
from .rearranging import unstack
from .scatter import scatter_elements

MAX_COLUMNS = 256  # elements of each of the slices that `unique` compares


def running_counts(b: Builder, flags: Tensor) -> Tensor:
    """For each place along the last axis, count the elements up to it that are not 0."""
    return b.cumsum(b.map(lambda flag: flag.cast(BOOL).cast(I32), flags), -1)


def last(b: Builder, x: Tensor) -> Tensor:
    return b.slice(x, {-1: slice(-1, None)})


def first_flags(b: Builder, counts: Tensor, count: int) -> Tensor:
    """From running counts (1, N), return the places of the first `count` flags. A missing flag's place is N."""
    return b.reshape(b.add(ops.Search(count), counts), [count])


def flagged_places(b: Builder, flags: Tensor) -> Tensor:
    """Return the row-major int32 places of the elements that are not 0."""
    if not flags.spec.size:
        return b.full([0], 0, I32)

    def count_flags() -> list[Tensor]:
        counts = running_counts(b, b.reshape(flags, (1, flags.spec.size)))
        return [last(b, counts), counts]

    count, (counts,) = b.read_back(count_flags)
    return first_flags(b, counts, count)


def coordinates(b: Builder, places: Tensor, shape: Shape, axis: int) -> Tensor:
    """Turn row-major `places` in `shape` into int64 indices. Those of one place lie along `axis` of the result."""
    if not shape:
        return b.full((0, places.shape[0]) if axis == 0 else (places.shape[0], 0), 0, I64)
    indices = []
    stride = 1
    for extent in reversed(shape):
        index = b.map(lambda place: (place / stride).apply("fmod", extent).cast(I64), places)  # noqa: B023
        indices.append(b.unsqueeze(index, [axis]))
        stride *= extent
    return b.concat(indices[::-1], axis)


class Unique(NamedTuple):
    """The distinct slices of a tensor, with int64 indices and counts."""

    values: Tensor
    first_places: Tensor
    inverse: Tensor  # for each slice of the input, its place among the values
    counts: Tensor


def unique(b: Builder, x: Tensor, is_sorted: bool) -> Unique:
    """Find the distinct slices along the first axis: sorted, or else in the order in which they first occur."""
    length = x.shape[0]
    if not x.spec.size:
        none = b.full([0], 0, I64)
        return Unique(b.slice(x, {0: slice(0)}), none, none, none)

    def count_distinct() -> list[Tensor]:
        rows = b.reshape(x, (length, -1))
        order = _lexical_order(b, rows)
        groups = running_counts(b, b.reshape(_differs_from_previous(b, b.gather(rows, order)), (1, length)))
        return [last(b, groups), groups, order]

    count, (groups, order) = b.read_back(count_distinct)
    bounds = b.cast(first_flags(b, groups, count + 1), I64)  # of each run of equal slices
    starts, ends = b.slice(bounds, {0: slice(count)}), b.slice(bounds, {0: slice(1, None)})
    first_places = b.gather(order, starts)
    counts = b.apply("sub", ends, starts)
    numbers = b.map(lambda group: group.cast(I64) - 1, b.reshape(groups, [-1]))
    inverse = scatter_elements(b, numbers, order, numbers, axis=0)
    if not is_sorted:
        by_first_place = _order_of(b, first_places)
        first_places, counts = b.gather(first_places, by_first_place), b.gather(counts, by_first_place)
        inverse = b.gather(_order_of(b, by_first_place), inverse)
    return Unique(b.gather(x, first_places), first_places, inverse, counts)


def _order_of(b: Builder, vector: Tensor) -> Tensor:
    """Return the indices that sort a vector stably."""
    _, order = b.top_k(vector, vector.shape[0], largest=False)
    return order


def _lexical_order(b: Builder, rows: Tensor) -> Tensor:
    """Return the indices that sort the rows, by one stable sort for each column from the last to the first."""
    width = int(rows.shape[1])
    if width > MAX_COLUMNS:
        raise UnsupportedError(f"the slices to compare have {width:,} elements; the limit is {MAX_COLUMNS}")
    columns = unstack(b, rows, 1, width)
    order = _order_of(b, columns.pop())
    for column in reversed(columns):
        order = b.gather(order, _order_of(b, b.gather(column, order)))
    return order


def _differs_from_previous(b: Builder, rows: Tensor) -> Tensor:
    """Flag the first row, and each row that differs from the one before it."""
    place = b.iota(rows.shape[0], I32)
    previous = b.gather(rows, b.map(lambda place: (place - 1).apply("max", 0), place))

    def differs(own: Formula, other: Formula, place: Formula) -> Formula:
        return own.apply("equal", other).apply("not").apply("or", place.apply("equal", 0))

    return b.reduce("max", b.map(differs, rows, previous, b.unsqueeze(place, [1])), [1])
