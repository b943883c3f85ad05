"""The rows of a tensor, for the kernels that read them element by element."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from ..operand import Operand
from .walks import rows_are_adjacent


@dataclass(frozen=True)
class Rows:
    """A tensor seen as `count` rows of `length` elements."""

    order: tuple[int, ...]  # transposes an operand so that it reads as (count, length)
    count: int
    length: int
    adjacent: bool  # neighbouring rows lie closer in memory than neighbouring elements of a row

    @staticmethod
    def along(src: Operand, axes: Iterable[int]) -> "Rows":
        along = sorted(axes)
        across = [axis for axis in range(len(src.shape)) if axis not in along]
        count = math.prod(src.shape[axis] for axis in across)
        length = math.prod(src.shape[axis] for axis in along)
        return Rows((*across, *along), count, length, rows_are_adjacent(src.view.layout, across, along))

    @property
    def key(self) -> str:
        return f"{self.count} {self.length} {self.adjacent}"
