"""Where the members of a shader's storage blocks lie, as the driver tells."""

import math
import re
from typing import NamedTuple

import numpy as np


class Field(NamedTuple):
    """A scalar, vector or matrix of a block, or an array of one. If its top-level member is an array, it repeats."""

    path: tuple[str | int, ...]  # the top-level member, then the members and indices within one element of that
    dtype: np.dtype
    offsets: np.ndarray  # of its scalars in the first element, rising
    length: int = 1  # of the top-level member; 0 if the buffer's size decides
    stride: int = 0  # of the top-level member; 0 if that is no array
    shape: tuple[int, ...] = ()  # of a NumPy array over its scalars in one element, with the gaps between them

    @property
    def name(self) -> str:
        return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.path)[1:]

    def places(self, length: int) -> np.ndarray:
        """Return the offsets of the field's scalars in `length` elements, as an array (length, scalars)."""
        return self.stride * np.arange(length)[:, None] + self.offsets


class StorageBlock(NamedTuple):
    """A `buffer` block. It has no fields if gcrt does not know the type of one."""

    name: str
    binding: int
    fields: list[Field]  # by offset

    @property
    def is_one_member(self) -> bool:
        return len({field.path[0] for field in self.fields}) == 1

    @property
    def is_one_array(self) -> bool:
        first = self.fields[0]
        return self.is_one_member and first.offsets[0] < first.stride

    @property
    def is_mixed(self) -> bool:
        """Whether it has floats beside integers, or numbers of two sizes."""
        return len({(field.dtype.kind == "f", field.dtype.itemsize) for field in self.fields}) > 1

    @property
    def repeated(self) -> list[Field]:
        """The fields of its only array, or of the open array that it ends in."""
        return self.fields if self.is_one_array else [field for field in self.fields if not field.length]

    @property
    def fixed_size(self) -> int:
        """The bytes up to the last scalar that is not in an open array."""
        fixed = (field for field in self.fields if field.length)
        return max((int(f.offsets[-1]) + (f.length - 1) * f.stride + f.dtype.itemsize for f in fixed), default=0)

    @property
    def is_open(self) -> bool:
        """Whether it ends in an array whose length the buffer's size decides."""
        return not all(field.length for field in self.fields)

    def size(self, length: int) -> int:
        """Return the block's bytes with `length` elements in its open array, the last one's padding included."""
        first = self.repeated[0]
        start = 0 if self.is_one_array else int(first.offsets[0])
        return max(self.fixed_size, start + length * first.stride)

    def __str__(self) -> str:
        def described(field: Field) -> str:
            repeats = f", every {field.stride} bytes" if field.stride else ""
            return f"{field.name}: {field.offsets.size} {field.dtype} from byte {field.offsets[0]}{repeats}"

        return f"the block {self.name} ({'; '.join(map(described, self.fields[:8]))})"


def field_of(
    name: str,
    dtype: np.dtype,
    offsets: list[int],
    shape: tuple[int, ...],
    count: int,
    stride: int,
    top_count: int,
    top_stride: int,
) -> Field | None:
    """Return the field of a variable that GL reports, or None if it repeats an earlier one.

    `offsets` and `shape` are those of one item.
    """
    path: list[str | int] = [int(step) if step.isdigit() else step for step in re.findall(r"\w+", name)]
    item = np.sort(offsets)
    if path[1:] == [0]:
        return Field((path[0],), dtype, item, count, stride, shape)
    if path[-1] == 0:
        path.pop()
        item = (stride * np.arange(count)[:, None] + item).ravel()
        row = stride // dtype.itemsize
        shape = (count, *shape) if math.prod(shape) == row else (count, row)
    if len(path) == 1 or isinstance(path[1], str):
        return Field(tuple(path), dtype, item, shape=shape)
    return Field((path[0], *path[2:]), dtype, item, top_count, top_stride, shape) if path[1] == 0 else None
