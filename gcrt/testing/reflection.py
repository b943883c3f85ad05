"""The storage blocks of a module, described as a driver would describe them."""

from collections.abc import Iterator

import numpy as np

from ..gl.storage_blocks import Field, StorageBlock
from ..validate.spirv.types import Type

_Path = tuple[str | int, ...]


def storage_block(block: Type, binding: int, unit: int) -> StorageBlock:
    """Describes a block as a driver would. `unit` is the bytes of a cell."""
    fields = []
    for member in block.members:
        held, length, stride = member.type, 1, 0
        if held.kind == "array":
            held, length, stride = held.item, held.count, held.stride
        for path, leaf, start in _leaves(held, (member.name,), member.offset):
            offsets = unit * np.sort(start + leaf.offsets[:, 0])
            fields.append(Field(path, np.dtype(leaf.codes[0, 0]), offsets, length, unit * stride))
    return StorageBlock(block.name, binding, sorted(fields, key=lambda field: field.offsets[0]))


def _leaves(held: Type, path: _Path, start: int) -> Iterator[tuple[_Path, Type, int]]:
    """Yields the largest parts that hold no struct, each with its path and its first cell."""
    innermost = held
    while innermost.kind == "array":
        innermost = innermost.item
    if innermost.kind != "struct":
        yield path, held, start
    elif held.kind == "array":
        for index in range(held.count):
            yield from _leaves(held.item, (*path, index), start + index * held.stride)
    else:
        for member in held.members:
            yield from _leaves(member.type, (*path, member.name), start + member.offset)
