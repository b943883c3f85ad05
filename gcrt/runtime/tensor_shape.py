"""ACL's `TensorShape` and `Coordinates`: dimensions listed fastest first, the reverse of NumPy."""

import math
import numbers
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..core.errors import InvalidArgumentError, require
from ..core.types import Shape

MAX_DIMENSIONS = 6


class TensorShape:
    """A shape in ACL's order, fastest dimension first, which is the reverse of NumPy's.

    It has at most six dimensions. Those that are not given read as 1, and the slowest ones of size 1 do not count in
    comparisons.
    """

    def __init__(self, *dims: int) -> None:
        require(len(dims) <= MAX_DIMENSIONS, f"a tensor has at most {MAX_DIMENSIONS} dimensions, not {len(dims)}")
        require(
            all(isinstance(d, numbers.Integral) and d >= 0 for d in dims),
            f"dimensions must be whole numbers of 0 or more, not {dims}",
        )
        self._dims = [int(d) for d in dims]

    @classmethod
    def of(cls, shape: "TensorShape | Sequence[int]") -> "TensorShape":
        """Return a copy of a `TensorShape`, or the `TensorShape` of a tuple in NumPy's order."""
        return cls(*(shape._dims if isinstance(shape, TensorShape) else _fastest_first(shape, "TensorShape")))

    def numpy(self) -> Shape:
        """Return a tuple in NumPy's order, with every dimension that was given."""
        return tuple(reversed(self._dims))

    def __getitem__(self, dim: int) -> int:
        return self._dims[dim] if checked_dimension(dim) < len(self._dims) else 1

    def __iter__(self) -> Iterator[int]:
        return iter(self._dims[: self.num_dimensions()])

    def __len__(self) -> int:
        return self.num_dimensions()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TensorShape) and list(self) == list(other)

    def __repr__(self) -> str:
        return f"TensorShape({', '.join(map(str, self._dims))})"

    def x(self) -> int:
        """Return dimension 0."""
        return self[0]

    def y(self) -> int:
        """Return dimension 1."""
        return self[1]

    def z(self) -> int:
        """Return dimension 2."""
        return self[2]

    def num_dimensions(self) -> int:
        """Return the number of dimensions, without the slowest ones of size 1."""
        count = len(self._dims)
        while count > 1 and self._dims[count - 1] == 1:
            count -= 1
        return count

    def total_size(self) -> int:
        """Return the number of elements, which is 0 for the empty shape."""
        return math.prod(self._dims) if self._dims else 0

    def total_size_upper(self, dim: int) -> int:
        """Return the product of the dimensions from `dim` up."""
        return math.prod(self._dims[dim:])

    def total_size_lower(self, dim: int) -> int:
        """Return the product of the dimensions below `dim`."""
        return math.prod(self._dims[:dim])

    def set(self, dim: int, value: int) -> "TensorShape":
        """Set one dimension in place, and return the shape. A `value` of 0 empties the whole shape."""
        dims = [self[d] for d in range(max(dim + 1, len(self._dims)))]
        dims[dim] = value
        return self._become(dims if value else [])

    def remove_dimension(self, dim: int) -> "TensorShape":
        """Remove one dimension in place, and return the shape."""
        require(0 <= dim < len(self._dims), f"{self} has no dimension {dim}")
        return self._become(self._dims[:dim] + self._dims[dim + 1 :])

    def collapse(self, count: int, first: int = 0) -> "TensorShape":
        """Multiply `count` dimensions, from `first` up, into one in place, and return the shape."""
        merged = self._dims[first : first + count]
        return self._become([*self._dims[:first], math.prod(merged), *self._dims[first + count :]]) if merged else self

    def collapsed_from(self, start: int) -> "TensorShape":
        """Return a copy with all dimensions from `start` up multiplied into one."""
        return TensorShape.of(self).collapse(MAX_DIMENSIONS, start)

    def shift_right(self, step: int) -> "TensorShape":
        """Put `step` dimensions of size 1 in front, in place, and return the shape."""
        return self._become([1] * step + list(self))

    @staticmethod
    def broadcast_shape(*shapes: "TensorShape") -> "TensorShape":
        """Return the shape to which all of `shapes` broadcast, or the empty shape if there is none."""
        try:
            return TensorShape.of(np.broadcast_shapes(*(shape.numpy() for shape in shapes)))
        except ValueError:
            return TensorShape()

    def _become(self, dims: list[int]) -> "TensorShape":
        self._dims = TensorShape(*dims)._dims
        return self


class Coordinates:
    """A position in a tensor, fastest dimension first. Dimensions that are not given read as 0."""

    def __init__(self, *values: int) -> None:
        require(
            len(values) <= MAX_DIMENSIONS and all(isinstance(value, numbers.Integral) for value in values),
            f"coordinates must be at most {MAX_DIMENSIONS} whole numbers, not {values}",
        )
        self._values = tuple(map(int, values))

    @classmethod
    def of(cls, position: "Coordinates | Sequence[int]") -> "Coordinates":
        """Return `position` itself, or the `Coordinates` of a tuple in NumPy's order."""
        return position if isinstance(position, Coordinates) else cls(*_fastest_first(position, "Coordinates"))

    def numpy(self) -> Shape:
        """Return a tuple in NumPy's order."""
        return self._values[::-1]

    def __getitem__(self, dim: int) -> int:
        return self._values[dim] if dim < len(self._values) else 0

    def __iter__(self) -> Iterator[int]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Coordinates) and all(self[d] == other[d] for d in range(MAX_DIMENSIONS))

    def __repr__(self) -> str:
        return f"Coordinates({', '.join(map(str, self))})"


@dataclass
class ValidRegion:
    """The box of a tensor that holds values: its first position `anchor`, and its `shape`."""

    anchor: Coordinates
    shape: TensorShape

    def start(self, dim: int) -> int:
        """Return the first position along a dimension."""
        return self.anchor[dim]

    def end(self, dim: int) -> int:
        """Return one past the last position along a dimension."""
        return self.anchor[dim] + self.shape[dim]


def checked_dimension(dim: int) -> int:
    if not 0 <= dim < MAX_DIMENSIONS:
        raise InvalidArgumentError(f"dimension {dim} is outside 0..{MAX_DIMENSIONS - 1}")
    return dim


def _fastest_first(values: Sequence[int], kind: str) -> list[int]:
    require(isinstance(values, tuple | list | np.ndarray), f"give a {kind} or a NumPy-order tuple, not {values!r}")
    return list(values)[::-1]
