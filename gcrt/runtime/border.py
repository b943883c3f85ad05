"""The ring of elements around each plane of a tensor."""

from collections.abc import Iterator
from enum import Enum

from ..core.errors import require
from ..core.types import require_whole


class BorderMode(Enum):
    """What lies beyond the edges of an image: a constant, or the nearest pixel (`REPLICATE`).

    With `UNDEFINED`, the vision functions repeat the edge too, but find no edge or corner where that would matter.
    OpenCV's default border has no counterpart.
    """

    UNDEFINED = 0
    CONSTANT = 1
    REPLICATE = 2


class BorderSize:
    """The widths, in elements, of a ring around a plane: its `top`, `right`, `bottom` and `left`.

    The arguments are `()`, `(all)`, `(top_bottom, left_right)` or `(top, right, bottom, left)`. `PaddingSize` is
    another name for it.
    """

    def __init__(self, *sizes: int) -> None:
        require(len(sizes) in (0, 1, 2, 4), f"a BorderSize takes 0, 1, 2 or 4 numbers, not {sizes}")
        sides = [require_whole(size, "a border's width") for size in sizes or (0,)]
        self.top, self.right, self.bottom, self.left = sides * (4 // len(sides))

    @staticmethod
    def of(size: "BorderSize | int") -> "BorderSize":
        """Return a copy of `size`, or a ring of that width on every side."""
        return BorderSize(*size) if isinstance(size, BorderSize | tuple) else BorderSize(size)

    def __iter__(self) -> Iterator[int]:
        return iter((self.top, self.right, self.bottom, self.left))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BorderSize) and tuple(self) == tuple(other)

    def __repr__(self) -> str:
        return f"BorderSize{tuple(self)}"

    def __mul__(self, scale: float) -> "BorderSize":
        return BorderSize(*(int(side * scale) for side in self))

    def empty(self) -> bool:
        """Return whether every side is 0."""
        return not (self.top or self.right or self.bottom or self.left)

    def uniform(self) -> bool:
        """Return whether all sides are equal."""
        return len(set(self)) == 1

    def limit(self, other: "BorderSize") -> None:
        """Cut each side down to `other`'s."""
        self.top, self.right, self.bottom, self.left = map(min, self, other)


PaddingSize = BorderSize
