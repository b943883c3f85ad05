"""From an array to the bytes that a storage block expects, and back."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..core.errors import InvalidArgumentError, require
from ..core.types import F32, Shape, convert, round_up
from ..gl.storage_blocks import Field, StorageBlock
from .block_checks import lacks_padding, require_fit, size_misfit, suits


class BlockBytes(NamedTuple):
    """The bytes that are bound for an array, with the way back."""

    data: np.ndarray  # bytes
    unpack: Callable[[np.ndarray], np.ndarray]  # makes a new array of such bytes


def pack(array: np.ndarray, blocks: Sequence[StorageBlock], what: str, is_cast: bool) -> BlockBytes:
    """Lay out a contiguous `array` for the first of its binding's `blocks` that it fits."""
    refusals = []
    for block in blocks:
        try:
            return _for_block(array, block, what, is_cast) if block.fields else _as_it_is(array)
        except InvalidArgumentError as error:
            refusals.append(error)
    if refusals:
        raise refusals[0]
    return _as_it_is(array)


def _for_block(array: np.ndarray, block: StorageBlock, what: str, is_cast: bool) -> BlockBytes:
    if array.dtype.names:
        return _structured(array, block, what, is_cast)
    if array.dtype.kind == "V":
        return _as_it_is(array)
    if array.itemsize >= 8:
        require(not block.is_mixed, f"{what} holds {array.dtype}, which does not fit {block}: give a structured array")
        array = convert(array, _type_for(array.dtype, block, is_cast), what)
    first, *others = block.fields
    is_same_kind = array.dtype.kind in ("f" if first.dtype.kind == "f" else "iu")
    if not others and is_same_kind and lacks_padding(block, array.dtype, array.shape):
        return _scattered(array, block, lambda whole: [whole], what)
    require_fit([block], array.dtype, array.shape, round_up(array.nbytes, 4), is_cast)
    return _as_it_is(array)


def _type_for(wide: np.dtype, block: StorageBlock, is_cast: bool) -> np.dtype:
    """Return the type to which an array of NumPy's 64-bit defaults is converted, by value, for `block`."""
    declared = block.fields[0].dtype
    holds_bits = is_cast and wide.kind == "f" and declared.itemsize == 4
    return F32 if holds_bits else declared


def _as_it_is(array: np.ndarray) -> BlockBytes:
    return BlockBytes(array.reshape(-1).view(np.uint8), lambda data: data.view(array.dtype).reshape(array.shape))


def _structured(array: np.ndarray, block: StorageBlock, what: str, is_cast: bool) -> BlockBytes:
    """Lay out a structured array by its fields' names. One that lacks a name must already have the block's layout."""

    def parts(whole: np.ndarray) -> list:
        return [_part(whole, block, field) for field in block.fields]

    found = list(zip(block.fields, parts(array)))
    lacking = [field for field, part in found if part is None or not _fills(part, field)]
    if not lacking:
        return _scattered(array, block, parts, what)
    if _lies_as(array, block, is_cast):
        return _as_it_is(array)
    raise InvalidArgumentError(
        f"{what} holds {array.dtype}, which does not fit {block}: give it a field of the name, the kind of number "
        f"and the size of {', '.join(field.name for field in lacking[:8])}"
    )


def _part(array: np.ndarray, block: StorageBlock, field: Field) -> np.ndarray | None:
    """Return a view of the field's numbers, or None. The array is one record for the block, or its only member."""
    part = array.reshape(-1)
    member, *steps = field.path
    if array.size == 1 and member in (array.dtype.names or ()):
        part = part[str(member)]
        part = part[0] if field.stride and part.ndim > 1 else part
    elif not block.is_one_member:
        return None
    elif not steps and member in (array.dtype.names or ()):
        steps = [member]
    for step in steps:
        if isinstance(step, str) and step in (part.dtype.names or ()):
            part = part[step]
        elif isinstance(step, int) and part.ndim > 1 and step < np.size(part, 1):
            part = part[:, step]
        else:
            return None
    return None if part.dtype.names else part


def _fills(part: np.ndarray, field: Field) -> bool:
    """Whether `part` has the field's kind of number, and as many as it takes."""
    if part.dtype.kind not in ("f" if field.dtype.kind == "f" else "iub"):
        return False
    scalars = field.offsets.size
    if not field.stride:
        return part.size == scalars
    has_rows = part.size == len(part) * scalars or (len(field.path) == 1 and scalars == 1)
    return has_rows and (not field.length or part.size <= field.length * scalars)


def _lies_as(array: np.ndarray, block: StorageBlock, is_cast: bool) -> bool:
    """Whether a structured array has the block's layout, with each name that both have in one place."""
    found = [(field, _part(array, block, field)) for field in block.fields]
    is_in_place = all(part is None or _address(part) - _address(array) == field.offsets[0] for field, part in found)
    return is_in_place and _has_layout(array, block, is_cast)


def _address(array: np.ndarray) -> int:
    return int(array.__array_interface__["data"][0])


def _has_layout(array: np.ndarray, block: StorageBlock, is_cast: bool) -> bool:
    """Whether a suitable number starts wherever the block has one."""
    first = block.fields[0]
    if block.is_one_array and array.size > 1 and array.itemsize % first.stride:
        return False
    if size_misfit(block, round_up(array.nbytes, 4)):
        return False
    codes = _codes(array.dtype)
    for field in block.fields:
        places = field.places(field.length or array.nbytes // field.stride)
        starting = np.unique(codes[places[places < array.nbytes] % array.itemsize])
        if not all(code and suits(np.dtype(code), field.dtype, is_cast) for code in starting):
            return False
    return True


def _codes(dtype: np.dtype) -> np.ndarray:
    """Return, for each byte of `dtype`, NumPy's character for the number that starts there, or an empty string."""
    if dtype.subdtype:
        return np.tile(_codes(dtype.base), dtype.itemsize // dtype.base.itemsize)
    codes = np.zeros(dtype.itemsize, "U1")
    for held, offset, *_ in (dtype.fields or {}).values():
        codes[offset : offset + held.itemsize] = _codes(held)
    if dtype.kind in "fiub":
        codes[0] = dtype.char
    return codes


def _scattered(array: np.ndarray, block: StorageBlock, parts: Callable[[np.ndarray], list], what: str) -> BlockBytes:
    """Put an array's numbers at the block's offsets.

    `parts` gives a view of an array for each of the block's fields. Numbers that are in no field come back unchanged.
    """
    places = [field.places(part.size // field.offsets.size) for field, part in zip(block.fields, parts(array))]
    size = block.size(len(places[-1])) if block.is_open else block.fixed_size
    data = np.zeros(round_up(size, 8), np.uint8)
    for field, part, offsets in zip(block.fields, parts(array), places):
        values = _converted(part, field.dtype, f"{field.name} of {what}")
        data.view(field.dtype)[offsets.ravel() // field.dtype.itemsize] = values.ravel()

    def unpack(after: np.ndarray) -> np.ndarray:
        data[:size] = after
        result = array.copy()
        for field, part, offsets in zip(block.fields, parts(result), places):
            values = data.view(field.dtype)[offsets // field.dtype.itemsize].reshape(part.shape)
            part[...] = _converted(values, part.dtype, f"after the run, {field.name} of {what}")
        return result

    require(size, f"{what} is empty")
    return BlockBytes(data[:size], unpack)


def _converted(values: np.ndarray, dtype: np.dtype, what: str) -> np.ndarray:
    """Convert by value, except that integers of one size keep their bits, as they do in a plain array."""
    keeps_bits = {values.dtype.kind, dtype.kind} == {"i", "u"} and values.itemsize == dtype.itemsize
    return values.astype(dtype) if keeps_bits or dtype.kind == "b" else convert(values, dtype, what)


def require_records_fit(blocks: Sequence[StorageBlock], dtype: np.dtype, shape: Shape, is_cast: bool) -> None:
    """Raise unless records that are on the GPU already, and so cannot be repacked, fit one of `blocks`."""
    count = math.prod(shape)
    for block in blocks:
        if not block.fields:
            return
        sample = np.zeros(min(count, 2) if block.is_one_array else count, dtype)
        if _lies_as(sample, block, is_cast):
            return
    if blocks:
        fields = (f"{name}: {held} from byte {start}" for name, (held, start, *_) in (dtype.fields or {}).items())
        raise InvalidArgumentError(
            f"binding {blocks[0].binding} holds records of {dtype.itemsize} bytes ({'; '.join(fields)}), which do not "
            f"fit {blocks[0]}: make the array with kernel.dtype({blocks[0].name!r})"
        )
