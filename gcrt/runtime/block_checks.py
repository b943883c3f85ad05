"""Whether a user's shader reads an array's bytes as the numbers that they are."""

import math
import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from ..core.errors import InvalidArgumentError
from ..core.types import Shape, round_up
from ..gl.storage_blocks import StorageBlock
from .source import Source

_BIT_CAST = re.compile(r"\b(floatBitsTo(Int|Uint)|u?intBitsToFloat)\b")


@lru_cache(maxsize=64)
def casts_bits(source: Source) -> bool:
    """Whether the shader casts bits, and so may well keep floats in a block of integers, or the reverse."""
    return bool(_BIT_CAST.search(source.code))


def suits(given: np.dtype, declared: np.dtype, is_cast: bool) -> bool:
    """Whether `given` numbers may lie where a block declares others. Integer words also hold bytes and halves."""
    if given.kind == "b" or given.itemsize > declared.itemsize:
        return False
    if declared.itemsize == 8:
        return given.itemsize == 8 and (given.kind == "f") == (declared.kind == "f")
    if declared.kind == "f":
        return given == declared or is_cast
    return given != np.float32 or is_cast


def lacks_padding(block: StorageBlock, dtype: np.dtype, shape: Shape) -> bool:
    """Whether the array's shape is that of the block's scalars alone, where the block has gaps between them."""
    if dtype.itemsize != block.fields[0].dtype.itemsize:
        return False
    if not block.repeated:
        scalars = sum(field.offsets.size * field.length for field in block.fields)
        return math.prod(shape) == scalars and scalars * dtype.itemsize < block.fixed_size
    scalars, padded = _element_lengths(block)
    rows = [math.prod(shape[axis:]) for axis in range(1, len(shape) + 1)]
    return scalars < padded and padded not in rows and (scalars in rows or math.prod(shape) == scalars)


def misfit(block: StorageBlock, dtype: np.dtype, shape: Shape, size: int, is_cast: bool) -> str | None:
    """Return what is wrong with binding such an array as `size` bytes, and what to do about it, or None if it fits."""
    if not block.fields:
        return None
    is_dense = size == round_up(math.prod(shape) * dtype.itemsize, 4)
    is_laid_out = dtype.kind == "u" if block.is_mixed else (dtype == np.uint8 and len(block.fields) > 1)
    if is_laid_out:
        return size_misfit(block, size) if is_dense else None
    if not all(suits(dtype, field.dtype, is_cast) for field in block.fields):
        if block.is_mixed:
            return f"give a structured array, such as one of kernel.dtype({block.name!r})"
        wanted = block.fields[0].dtype
        return f"convert it with astype(np.{wanted}), or declare its own type; if the bits are meant, use view()"
    if lacks_padding(block, dtype, shape):
        return "the block has gaps that the array lacks; pad the array, or declare plain scalars under std430"
    if is_dense and block.is_one_array and _may_lack_padding(block, dtype, shape):
        return f"the block has gaps; give each element a row of {_element_lengths(block)[1]} numbers, padding included"
    return size_misfit(block, size) if is_dense else None


def size_misfit(block: StorageBlock, size: int) -> str | None:
    if size < block.fixed_size and not block.is_one_array:
        return f"it has {size} bytes; give at least {block.fixed_size}"
    if open_fields := [field for field in block.fields if not field.length]:
        start = int(open_fields[0].offsets[0])
        stride = open_fields[0].stride
        is_whole = (size - start) % stride == 0 or (block.is_one_array and size % stride == 0)
        if size > start and not is_whole:
            return f"its {size} bytes end inside an element, which length() leaves out; pad it to whole elements"
    return None


def _may_lack_padding(block: StorageBlock, dtype: np.dtype, shape: Shape) -> bool:
    """Whether the numbers fill whole elements without the gaps, and no axis shows that they include the gaps."""
    scalars, padded = _element_lengths(block)
    if dtype.itemsize != block.fields[0].dtype.itemsize or scalars == padded:
        return False
    has_padded_rows = any(math.prod(shape[axis:]) % padded == 0 for axis in range(1, len(shape)))
    is_in_vectors = len(shape) > 1 and shape[-1] == 4
    return math.prod(shape) % scalars == 0 and not has_padded_rows and not is_in_vectors


def _element_lengths(block: StorageBlock) -> tuple[int, int]:
    """Return the number of scalars in an element of the block's array, without and with its gaps."""
    first = block.repeated[0]
    return sum(field.offsets.size for field in block.repeated), first.stride // first.dtype.itemsize


def require_fit(blocks: Sequence[StorageBlock], dtype: np.dtype, shape: Shape, size: int, is_cast: bool) -> None:
    """Raise unless the array fits one of `blocks`, which are the shader's views of one binding."""
    remedies = [misfit(block, dtype, shape, size, is_cast) for block in blocks]
    if blocks and all(remedies):
        given = f"binding {blocks[0].binding} is {dtype} of shape {tuple(shape)}"
        raise InvalidArgumentError(f"{given}, which does not fit {blocks[0]}: {remedies[0]}")
