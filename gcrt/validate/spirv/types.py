"""SPIR-V types, and where their scalars lie in memory.

Memory is cells, one for each `Module.unit` bytes. A scalar is held whole in the first cell that it covers.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...core.types import round_up

FLOAT, INT, UINT, BOOL = (np.dtype(name) for name in ("float32", "int32", "uint32", "bool"))


class Member(NamedTuple):
    """A member of a struct or a block. Its offset counts cells."""

    name: str
    type: "Type"
    offset: int
    mediump: bool = False
    volatile: bool = False
    coherent: bool = False


@dataclass(frozen=True, eq=False)
class Type:
    """A SPIR-V type with its layout in memory.

    Strides and offsets count cells. A value is its scalars in order, and those of an array or a struct are raw bits.
    """

    kind: str  # void, scalar, vector, matrix, array, struct, image or pointer
    dtype: np.dtype = UINT
    element: "Type | None" = None  # of a vector, matrix or array; what a pointer points at
    count: int = 1  # of elements; 0 for an array with no declared size
    stride: int = 1
    members: tuple[Member, ...] = ()
    name: str = ""
    scalars: int = 1
    span: int = 1  # from the first cell to the last
    width: int = 4  # of a scalar, in bytes
    axes: int = 0  # of an image's coordinates; none for a sampler by itself
    is_storage: bool = False  # whether it is an image rather than a texture
    rests_on: frozenset[int] = frozenset()  # the numbers of the specialization constants that decide `count`
    is_reference: bool = False  # whether this scalar is the address of a buffer
    referents: list["Type"] = field(default_factory=list, repr=False)  # filled later: a block may refer to itself

    @staticmethod
    def reference(unit: int) -> "Type":
        return Type("scalar", np.dtype(np.uint64), span=8 // unit, width=8, is_reference=True)

    @staticmethod
    def sequence(kind: str, element: "Type", count: int, stride: int | None = None) -> "Type":
        stride = stride or element.span
        span = (count - 1) * stride + element.span if count else 0
        dtype = _raw([element]) if kind == "array" else element.dtype
        return Type(kind, dtype, element, count, stride, scalars=count * element.scalars, span=span)

    @staticmethod
    def struct(name: str, members: tuple[Member, ...]) -> "Type":
        span = max((m.offset + m.type.span for m in members), default=0)
        scalars = sum(m.type.scalars for m in members)
        return Type("struct", _raw([m.type for m in members]), members=members, name=name, scalars=scalars, span=span)

    @property
    def item(self) -> "Type":
        if self.element is None:
            raise TypeError(f"a {self.kind} has no elements")
        return self.element

    @property
    def referent(self) -> "Type":
        return self.referents[0]

    @cached_property
    def references(self) -> list[tuple[int, str, "Type"]]:
        """The cell, the member's name and the type of each reference within. An open array counts as one element."""
        if self.kind == "struct":
            return [(m.offset + at, name or m.name, held) for m in self.members for at, name, held in m.type.references]
        if self.kind == "array":
            within = self.item.references
            return [(k * self.stride + at, name, held) for at, name, held in within for k in range(self.count or 1)]
        return [(0, "", self)] if self.is_reference else []

    def with_matrix_layout(self, stride: int, row_major: bool) -> "Type":
        """Returns this type with a matrix layout, which SPIR-V gives on the member that holds the matrix."""
        if self.kind == "array":
            return Type.sequence("array", self.item.with_matrix_layout(stride, row_major), self.count, self.stride)
        column = Type.sequence("vector", self.item.item, self.item.count, stride if row_major else None)
        return Type.sequence("matrix", column, self.count, self.item.item.span if row_major else stride)

    def part(self, index: int) -> tuple["Type", int]:
        """Returns the type of an element or a member, and the number of scalars before it."""
        if self.kind == "struct":
            return self.members[index].type, sum(m.type.scalars for m in self.members[:index])
        return self.item, index * self.item.scalars

    def scalars_of(self, path: tuple[int, ...]) -> slice:
        """Returns which scalars of a value belong to the nested part that `path` leads to."""
        held, start = self, 0
        for index in path:
            held, before = held.part(index)
            start += before
        return slice(start, start + held.scalars)

    @cached_property
    def offsets(self) -> np.ndarray:
        """The cell of each scalar, as a column."""
        if self.kind == "struct":
            return np.concatenate([m.offset + m.type.offsets for m in self.members])
        if self.element is None:
            return np.zeros((1, 1), np.int64)
        return (np.arange(self.count)[:, None] * self.stride + self.element.offsets.T).reshape(-1, 1)

    @cached_property
    def codes(self) -> np.ndarray:
        """The character by which NumPy knows each scalar's type, as a column."""
        if self.kind == "struct":
            return np.concatenate([m.type.codes for m in self.members])
        if self.element is None:
            return np.array([[self.dtype.char]])
        return np.tile(self.element.codes, (self.count, 1))

    @cached_property
    def std430(self) -> tuple[int, int]:
        """Size and alignment in bytes under the std430 rules, by which shared memory is counted."""
        if self.kind == "struct":
            end, widest = 0, 1
            for size, alignment in (m.type.std430 for m in self.members):
                end = round_up(end, alignment) + size
                widest = max(widest, alignment)
            return round_up(end, widest), widest
        if self.element is None:
            return self.width, self.width
        if self.kind == "vector":
            return self.item.width * self.count, self.item.width * (2 if self.count == 2 else 4)
        size, alignment = self.element.std430
        return self.count * round_up(size, alignment), alignment

    @property
    def open_array(self) -> Member | None:
        """A block's last member, if the size of the buffer decides its length."""
        last = self.members[-1] if self.members else None
        return last if last and last.type.kind == "array" and not last.type.count else None


def _raw(parts: list[Type]) -> np.dtype:
    return np.dtype(np.uint64) if any(part.dtype.itemsize == 8 for part in parts) else UINT
