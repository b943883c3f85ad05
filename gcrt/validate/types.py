"""SPIR-V types, and where their 32-bit words lie in memory."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..core.types import round_up

FLOAT, INT, UINT, BOOL = (np.dtype(name) for name in ("float32", "int32", "uint32", "bool"))


class Member(NamedTuple):
    name: str
    type: "Type"
    offset: int
    mediump: bool = False
    volatile: bool = False


@dataclass(frozen=True, eq=False)
class Type:
    """Strides and offsets count words. A value is its scalars in order; an array's or a struct's are raw bits."""

    kind: str  # void, scalar, vector, matrix, array, struct, image or pointer
    dtype: np.dtype = UINT
    element: "Type | None" = None  # of a vector, matrix or array; what a pointer points at
    count: int = 1  # of elements; 0 for an array with no declared size
    stride: int = 1
    members: tuple[Member, ...] = ()
    name: str = ""
    scalars: int = 1
    span: int = 1  # from the first word to the last

    @staticmethod
    def sequence(kind: str, element: "Type", count: int, stride: int | None = None) -> "Type":
        stride = stride or element.span
        span = (count - 1) * stride + element.span if count else 0
        dtype = UINT if kind == "array" else element.dtype
        return Type(kind, dtype, element, count, stride, scalars=count * element.scalars, span=span)

    @staticmethod
    def struct(name: str, members: tuple[Member, ...]) -> "Type":
        span = max((m.offset + m.type.span for m in members), default=0)
        return Type("struct", members=members, name=name, scalars=sum(m.type.scalars for m in members), span=span)

    @property
    def item(self) -> "Type":
        if self.element is None:
            raise TypeError(f"a {self.kind} has no elements")
        return self.element

    def with_matrix_layout(self, stride: int, row_major: bool) -> "Type":
        """SPIR-V gives the layout of matrices on the member that holds them, not on their type."""
        if self.kind == "array":
            return Type.sequence("array", self.item.with_matrix_layout(stride, row_major), self.count, self.stride)
        column = Type.sequence("vector", self.item.item, self.item.count, stride if row_major else 1)
        return Type.sequence("matrix", column, self.count, 1 if row_major else stride)

    def part(self, index: int) -> tuple["Type", int]:
        """An element or member of a value, and the number of scalars before it."""
        if self.kind == "struct":
            return self.members[index].type, sum(m.type.scalars for m in self.members[:index])
        return self.item, index * self.item.scalars

    @cached_property
    def offsets(self) -> np.ndarray:
        """The word of each scalar, as a column."""
        if self.kind == "struct":
            return np.concatenate([m.offset + m.type.offsets for m in self.members])
        if self.element is None:
            return np.zeros((1, 1), np.int64)
        return (np.arange(self.count)[:, None] * self.stride + self.element.offsets.T).reshape(-1, 1)

    @cached_property
    def kinds(self) -> np.ndarray:
        """The NumPy kind of each scalar ("f", "i", "u" or "b"), as a column."""
        if self.kind == "struct":
            return np.concatenate([m.type.kinds for m in self.members])
        if self.element is None:
            return np.array([[self.dtype.kind]])
        return np.tile(self.element.kinds, (self.count, 1))

    @cached_property
    def std430(self) -> tuple[int, int]:
        """Size and alignment in bytes under the std430 rules, by which shared memory is counted."""
        if self.kind == "struct":
            end, widest = 0, 4
            for size, alignment in (m.type.std430 for m in self.members):
                end = round_up(end, alignment) + size
                widest = max(widest, alignment)
            return round_up(end, widest), widest
        if self.element is None:
            return 4, 4
        if self.kind == "vector":
            return 4 * self.count, 8 if self.count == 2 else 16
        size, alignment = self.element.std430
        return self.count * round_up(size, alignment), alignment

    @property
    def open_array(self) -> Member | None:
        """A block's last member, if the size of the buffer decides its length."""
        last = self.members[-1] if self.members else None
        return last if last and last.type.kind == "array" and not last.type.count else None
