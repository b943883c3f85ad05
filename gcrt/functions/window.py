"""ACL's `Window`: the range of positions that a kernel visits."""

import math
from collections.abc import Iterator
from functools import partialmethod

from ..core.errors import require
from ..core.types import round_up
from ..runtime.tensor_shape import MAX_DIMENSIONS, TensorShape, checked_dimension


class Dimension:
    """One dimension of a `Window`: the positions `range(start, end, step)`."""

    def __init__(self, start: int = 0, end: int = 1, step: int = 1) -> None:
        self._start = start
        self._end = end
        self._step = step

    def __iter__(self) -> Iterator[int]:
        return iter((self._start, self._end, self._step))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Dimension) and tuple(self) == tuple(other)

    def __repr__(self) -> str:
        return f"Dimension{tuple(self)}"

    def start(self) -> int:
        """Return the first position."""
        return self._start

    def end(self) -> int:
        """Return the position at which the range stops, which is not visited."""
        return self._end

    def step(self) -> int:
        """Return the distance between positions."""
        return self._step


_BROADCAST = Dimension(0, 0, 0)


class Window:
    """The positions that a kernel visits: six `Dimension`s, fastest first.

    In a new window, each has the single position 0.
    """

    DimX, DimY, DimZ, DimW = range(4)

    def __init__(self) -> None:
        self._dims = [Dimension()] * MAX_DIMENSIONS

    def __getitem__(self, dim: int) -> Dimension:
        return self._dims[checked_dimension(dim)]

    def __iter__(self) -> Iterator[Dimension]:
        return iter(self._dims)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Window) and self._dims == other._dims

    def __repr__(self) -> str:
        return f"Window({', '.join(str(tuple(dim)) for dim in self)})"

    def x(self) -> Dimension:
        """Return dimension 0."""
        return self[0]

    def y(self) -> Dimension:
        """Return dimension 1."""
        return self[1]

    def z(self) -> Dimension:
        """Return dimension 2."""
        return self[2]

    def set(self, dim: int, dimension: Dimension | tuple[int, ...]) -> None:
        """Replace a dimension with a `Dimension`, or with a tuple (start, end, step)."""
        self._dims[checked_dimension(dim)] = Dimension(*dimension)

    def set_dimension_step(self, dim: int, step: int) -> None:
        """Replace the step of a dimension."""
        self.set(dim, (self[dim].start(), self[dim].end(), step))

    def use_tensor_dimensions(self, shape: TensorShape | tuple[int, ...], first_dimension: int = 0) -> None:
        """Make each dimension from `first_dimension` up cover that of `shape`, in steps of 1."""
        shape = TensorShape.of(shape)
        for dim in range(first_dimension, shape.num_dimensions()):
            self.set(dim, (0, shape[dim]))

    def shift(self, dim: int, distance: int) -> None:
        """Move both ends of a dimension by `distance`."""
        start, end, step = self[dim]
        self.set(dim, (start + distance, end + distance, step))

    def adjust(self, dim: int, distance: int, is_at_start: bool) -> None:
        """Move only the start of a dimension, or only its end, by `distance`."""
        start, end, step = self[dim]
        self.set(dim, (start + distance, end, step) if is_at_start else (start, end + distance, step))

    def scale(self, dim: int, factor: float) -> None:
        """Scale the start, the step and the length, which rounds up to whole steps."""
        start, end, step = self[dim]
        length = int((end - start) * factor)
        start = int(start * factor)
        step = int(step * factor)
        require(step >= 1, f"scaling by {factor} leaves dimension {dim} with no step")
        self.set(dim, (start, start + round_up(length, step), step))

    def validate(self) -> None:
        """Raise unless each dimension is broadcast, or reaches its end in whole steps."""
        for dim, (start, end, step) in enumerate(self):
            require(
                self.is_broadcasted(dim) or (end >= start and step >= 1 and (end - start) % step == 0),
                f"dimension {dim} of the window runs from {start} to {end}, not in whole steps of {step}",
            )

    def num_iterations(self, dim: int) -> int:
        """Return the number of positions along a dimension."""
        start, end, step = self[dim]
        return (end - start) // step if step else 1

    def num_iterations_total(self) -> int:
        """Return the number of positions in the whole window."""
        return math.prod(map(self.num_iterations, range(MAX_DIMENSIONS)))

    def shape(self) -> TensorShape:
        """Return the number of positions along each dimension."""
        return TensorShape(*map(self.num_iterations, range(MAX_DIMENSIONS)))

    def split_window(self, dim: int, id: int, total: int) -> "Window":
        """Return part `id` of `total` near-even parts along `dim`. The first parts take the remainder."""
        require(0 <= id < total, f"there is no part {id} of {total}")
        start, _, step = self[dim]
        count, rest = divmod(self.num_iterations(dim), total)
        first, end = (start + (part * count + min(part, rest)) * step for part in (id, id + 1))
        return self._with({dim: Dimension(first, end, step)})

    def first_slice_window(self, rank: int) -> "Window":
        """Return the first slice: the lowest `rank` dimensions whole, at the first position of the others.

        ACL's names, from `first_slice_window_1D` to `first_slice_window_4D`, supply the `rank`.
        """
        return self._with({d: _single(self[d].start()) for d in range(rank, MAX_DIMENSIONS)})

    def slide_window_slice(self, rank: int, part: "Window") -> bool:
        """Move the slice `part` to its next position, and return False if there is none.

        ACL's names, from `slide_window_slice_1D` to `slide_window_slice_4D`, supply the `rank`.
        """
        for dim in range(rank, MAX_DIMENSIONS):
            if part[dim].start() + 1 < self[dim].end():
                part.shift(dim, 1)
                for lower in range(rank, dim):
                    part.set(lower, _single(self[lower].start()))
                return True
        return False

    first_slice_window_1D = partialmethod(first_slice_window, 1)
    slide_window_slice_1D = partialmethod(slide_window_slice, 1)
    first_slice_window_2D = partialmethod(first_slice_window, 2)
    slide_window_slice_2D = partialmethod(slide_window_slice, 2)
    first_slice_window_3D = partialmethod(first_slice_window, 3)
    slide_window_slice_3D = partialmethod(slide_window_slice, 3)
    first_slice_window_4D = partialmethod(first_slice_window, 4)
    slide_window_slice_4D = partialmethod(slide_window_slice, 4)

    def collapse_if_possible(self, full: "Window", first: int, last: int = MAX_DIMENSIONS) -> "Window":
        """Return a copy with the dimensions from `first` up to `last` folded into one, if they cover `full`'s."""
        if not self._covers(full, first, last):
            return self._with({})
        end = math.prod(self[dim].end() for dim in range(first, last))
        return self._with({**dict.fromkeys(range(first, last), Dimension()), first: Dimension(0, end)})

    def collapse(self, full: "Window", first: int, last: int = MAX_DIMENSIONS) -> "Window":
        """Do as `collapse_if_possible`, but raise if the dimensions cannot be folded."""
        require(self._covers(full, first, last), f"{self} does not cover {full} from dimension {first} up")
        return self.collapse_if_possible(full, first, last)

    def set_broadcasted(self, dim: int) -> None:
        """Mark a dimension as broadcast, with a start, an end and a step of 0."""
        self.set(dim, _BROADCAST)

    def is_broadcasted(self, dim: int) -> bool:
        """Return whether a dimension is marked as broadcast."""
        return self[dim] == _BROADCAST

    def broadcast_if_dimension_le_one(self, shape: TensorShape | tuple[int, ...]) -> "Window":
        """Return a copy that is broadcast wherever `shape` has at most one element."""
        return self._with({d: _BROADCAST for d in range(MAX_DIMENSIONS) if TensorShape.of(shape)[d] <= 1})

    def shift_dimensions(self, count: int) -> "Window":
        """Return a copy without the `count` lowest dimensions."""
        return Window()._with(dict(enumerate(self._dims[count:])))

    def _covers(self, full: "Window", first: int, last: int) -> bool:
        return all(self[d] == full[d] == Dimension(0, self[d].end()) for d in range(first, last))

    def _with(self, changes: dict[int, Dimension]) -> "Window":
        window = Window()
        window._dims = [changes.get(dim, dimension) for dim, dimension in enumerate(self)]
        return window

    Dimension = Dimension  # ACL's name for it; last, so that the annotations above mean the class


def _single(position: int) -> Dimension:
    return Dimension(position, position + 1)
