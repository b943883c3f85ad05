"""Lists with a fixed capacity, whose length stays on the GPU."""

from collections.abc import Sequence
from typing import NamedTuple

from ...compiler import ops
from ...compiler.builder import Builder
from ...compiler.nodes import Tensor, constant
from ...core.types import F32, I32
from ..rearranging import stack
from ..selecting import last, running_counts


class Listed(NamedTuple):
    """A list on the GPU: room for a fixed number of rows, and a count of those that are filled."""

    rows: Tensor  # float32 (capacity, fields); those past the length mean nothing
    length: Tensor  # int32, one number, which may pass the capacity


def first_flagged(b: Builder, counts: Tensor, capacity: int) -> tuple[Tensor, Tensor]:
    """From running counts (1, N) of flags, return `capacity` places, the flagged first, and the number of flags."""
    places = b.map(lambda place: place.apply("min", counts.shape[1] - 1), b.add(ops.Search(capacity), counts))
    return b.reshape(places, [capacity]), b.reshape(last(b, counts), ())


def flagged_pixels(b: Builder, flags: Tensor, values: Tensor, capacity: int) -> tuple[list[Tensor], Tensor]:
    """Return the x, y and value of each flagged pixel, row by row, and their count."""
    width = flags.shape[1]
    places, count = first_flagged(b, running_counts(b, b.reshape(flags, (1, -1))), capacity)
    x = b.map(lambda place: place.apply("fmod", width), places)
    y = b.map(lambda place: place / width, places)
    return [x, y, b.gather(b.reshape(values, [-1]), places)], count


def rows_of(b: Builder, columns: Sequence[Tensor | float], capacity: int) -> Tensor:
    """Join columns into float32 rows. A column is one number for all rows, or one for each."""
    tensors = [b.cast(each, F32) if isinstance(each, Tensor) else constant(each, F32) for each in columns]
    return stack(b, (b.expand(each, [capacity]) for each in tensors), 1)


def key_points(b: Builder, x: Tensor, y: Tensor, strength: Tensor | float) -> Tensor:
    return rows_of(b, [x, y, strength, 0, 0, 1, 0], x.shape[0])


def appended(b: Builder, first: Listed, second: Listed) -> Listed:
    """Append `second` to `first`. Both have the same capacity."""
    index = b.iota(first.rows.shape[0], I32)
    moved = b.gather(second.rows, b.map(lambda index, held: (index - held).apply("max", 0), index, first.length))
    is_earlier = b.apply("less", b.unsqueeze(index, [1]), first.length)
    rows = b.apply("select", first.rows, moved, is_earlier)
    return Listed(rows, b.map(lambda held, new: held.apply("min", 1 << 30) + new, first.length, second.length))
