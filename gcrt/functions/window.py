"""ACL's `Window`: the range of positions that a kernel visits."""

import math
from collections.abc import Iterator
from functools import partialmethod

from ..core.errors import require
from ..core.types import round_up
from ..runtime.tensor_shape import MAX_DIMENSIONS, TensorShape


class Dimension:
    """The positions `range(start, end, step)`."""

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
        return self._start

    def end(self) -> int:
        return self._end

    def step(self) -> int:
        return self._step


_BROADCAST = Dimension(0, 0, 0)


class Window:
    """Six dimensions, fastest first."""

    DimX, DimY, DimZ, DimW = range(4)

    def __init__(self) -> None:
        self._dims = [Dimension()] * MAX_DIMENSIONS

    def __getitem__(self, dim: int) -> Dimension:
        return self._dims[_checked(dim)]

    def __iter__(self) -> Iterator[Dimension]:
        return iter(self._dims)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Window) and self._dims == other._dims

    def __repr__(self) -> str:
        return f"Window({', '.join(str(tuple(dim)) for dim in self)})"

    def x(self) -> Dimension:
        return self[0]

    def y(self) -> Dimension:
        return self[1]

    def z(self) -> Dimension:
        return self[2]

    def set(self, dim: int, dimension: Dimension | tuple[int, ...]) -> None:
        self._dims[_checked(dim)] = Dimension(*dimension)

    def set_dimension_step(self, dim: int, step: int) -> None:
        self.set(dim, (self[dim].start(), self[dim].end(), step))

    def use_tensor_dimensions(self, shape: TensorShape | tuple[int, ...], first_dimension: int = 0) -> None:
        shape = TensorShape.of(shape)
        for dim in range(first_dimension, shape.num_dimensions()):
            self.set(dim, (0, shape[dim]))

    def shift(self, dim: int, distance: int) -> None:
        start, end, step = self[dim]
        self.set(dim, (start + distance, end + distance, step))

    def adjust(self, dim: int, distance: int, is_at_start: bool) -> None:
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
        for dim, (start, end, step) in enumerate(self):
            require(
                self.is_broadcasted(dim) or (end >= start and step >= 1 and (end - start) % step == 0),
                f"dimension {dim} of the window runs from {start} to {end}, not in whole steps of {step}",
            )

    def num_iterations(self, dim: int) -> int:
        start, end, step = self[dim]
        return (end - start) // step if step else 1

    def num_iterations_total(self) -> int:
        return math.prod(map(self.num_iterations, range(MAX_DIMENSIONS)))

    def shape(self) -> TensorShape:
        return TensorShape(*map(self.num_iterations, range(MAX_DIMENSIONS)))

    def split_window(self, dim: int, id: int, total: int) -> "Window":
        """Part `id` of `total` near-even parts; the first parts take the remainder."""
        require(0 <= id < total, f"there is no part {id} of {total}")
        start, _, step = self[dim]
        count, rest = divmod(self.num_iterations(dim), total)
        first, end = (start + (part * count + min(part, rest)) * step for part in (id, id + 1))
        return self._with({dim: Dimension(first, end, step)})

    def first_slice_window(self, rank: int) -> "Window":
        """The lowest `rank` dimensions whole, at the first position of the others."""
        return self._with({d: _single(self[d].start()) for d in range(rank, MAX_DIMENSIONS)})

    def slide_window_slice(self, rank: int, part: "Window") -> bool:
        """Move `part` to the next position of the dimensions from `rank` up. False once there is none."""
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
        """The dimensions from `first` up to `last` folded into `first`, if they cover those of `full`."""
        if not self._covers(full, first, last):
            return self._with({})
        end = math.prod(self[dim].end() for dim in range(first, last))
        return self._with({**dict.fromkeys(range(first, last), Dimension()), first: Dimension(0, end)})

    def collapse(self, full: "Window", first: int, last: int = MAX_DIMENSIONS) -> "Window":
        require(self._covers(full, first, last), f"{self} does not cover {full} from dimension {first} up")
        return self.collapse_if_possible(full, first, last)

    def set_broadcasted(self, dim: int) -> None:
        self.set(dim, _BROADCAST)

    def is_broadcasted(self, dim: int) -> bool:
        return self[dim] == _BROADCAST

    def broadcast_if_dimension_le_one(self, shape: TensorShape | tuple[int, ...]) -> "Window":
        return self._with({d: _BROADCAST for d in range(MAX_DIMENSIONS) if TensorShape.of(shape)[d] <= 1})

    def shift_dimensions(self, count: int) -> "Window":
        """Without the `count` lowest dimensions."""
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


def _checked(dim: int) -> int:
    require(0 <= dim < MAX_DIMENSIONS, f"dimension {dim} is outside 0..{MAX_DIMENSIONS - 1}")
    return dim
