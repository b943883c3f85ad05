"""NumPy's types for the contents of storage blocks."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..core.errors import require
from ..gl.storage_blocks import Field, StorageBlock


class _Part(NamedTuple):
    """A member of a block, or a part of one: its type and its place."""

    dtype: np.dtype
    start: int  # its first byte in the block


def dtype_of(block: StorageBlock, length: int | None = None) -> np.dtype:
    """Return the type of one element if the block is one array, or else of the whole block.

    `length` is that of the open array in which the block may end.
    """
    require(block.fields, f"the block {block.name} holds a type that gcrt does not know; lay out its bytes yourself")
    if block.is_one_array:
        require(length is None, f"the block {block.name} is one array, so this is an element's type; give no length")
        return _padded(_part(block.fields, 1).dtype, block.fields[0].stride)
    members = {}
    for name, fields in _by_step(block.fields, 0).items():
        dtype, start = _part(fields, 1)
        if stride := fields[0].stride:
            count = fields[0].length or length
            require(count is not None, f"the block {block.name} ends in the open array {name}; give its length=")
            dtype = np.dtype((_padded(dtype, stride), (count,)))
        members[name] = _Part(dtype, start)
    require(length is None or block.repeated, f"the block {block.name} has no open array; give no length")
    return _record(members, 0)


def _part(fields: Sequence[Field], depth: int) -> _Part:
    """Return the scalar, vector, struct or array that `fields` make up, whose paths agree for `depth` steps."""
    first = fields[0]
    start = int(first.offsets[0])
    if len(first.path) == depth:
        return _Part(np.dtype((first.dtype, first.shape)), start)
    parts = {step: _part(inner, depth + 1) for step, inner in _by_step(fields, depth).items()}
    if isinstance(first.path[depth], str):
        return _Part(_record(parts, start), start)
    item, *others = parts.values()
    stride = others[0].start - start if others else item.dtype.itemsize
    return _Part(np.dtype((_padded(item.dtype, stride), (len(parts),))), start)


def _by_step(fields: Sequence[Field], depth: int) -> dict[str | int, list[Field]]:
    groups = defaultdict(list)
    for field in fields:
        groups[field.path[depth]].append(field)
    return groups


def _record(members: Mapping[str | int, _Part], start: int) -> np.dtype:
    formats = [member.dtype for member in members.values()]
    offsets = [member.start - start for member in members.values()]
    return np.dtype({"names": list(map(str, members)), "formats": formats, "offsets": offsets})


def _padded(item: np.dtype, size: int) -> np.dtype:
    """Return `item` grown to `size` bytes. A struct grows at its end, and anything else becomes a longer row."""
    if item.itemsize == size:
        return item
    if item.fields:
        formats, offsets = zip(*item.fields.values())
        return np.dtype({"names": list(item.fields), "formats": formats, "offsets": offsets, "itemsize": size})
    return np.dtype((item.base, (size // item.base.itemsize,)))
