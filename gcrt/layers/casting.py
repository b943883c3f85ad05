"""The casts that a model asks for. Unlike `Builder.cast`, they always round to the target type's precision."""

import numpy as np

from ..compiler.builder import Builder
from ..compiler.nodes import Tensor, constant
from ..core.errors import UnsupportedError, require
from ..core.formula import Formula
from ..core.small_types import SMALL_FLOATS, SMALL_INTEGERS, ordinary_type
from ..core.types import F16, F32, F64, I32


def convert(b: Builder, x: Tensor, dtype: np.dtype, saturate: bool = True) -> Tensor:
    """Cast x to `dtype`. Integers wrap. With `saturate`, a number too large for an 8-bit float becomes the largest."""
    source = x.dtype
    if dtype == source:
        return x
    x = b.cast(x, ordinary_type(source))
    if dtype == F16:
        x = x if x.dtype == F64 and b.is_constant(x) else b.cast(x, F32)
        return b.map(lambda x: x.apply("round_to_half").cast(F16), x)
    if small := SMALL_FLOATS.get(dtype.name):
        return b.map(lambda x: small.nearest(x, saturate).cast(dtype), b.cast(x, F32))
    if dtype.name in SMALL_INTEGERS and x.dtype.kind != "f":  # runtimes disagree on how a float is rounded
        return b.map(lambda x: _wrapped(x.cast(I32), SMALL_INTEGERS[dtype.name]).cast(dtype), x)
    if not issubclass(dtype.type, np.integer | np.floating | np.bool_):
        raise UnsupportedError(f"casting {source} to {dtype} is not implemented; export the model without this cast")
    return b.cast(x, dtype)


def reinterpret(b: Builder, x: Tensor, dtype: np.dtype) -> Tensor:
    """Read the bits of x as another type. The narrower type has one more last axis, with the lowest bits first."""
    source = x.dtype
    if dtype == source:
        return x
    is_source_known = source == F32 or source.kind in "biu"
    is_target_known = dtype == F32 or (dtype.kind in "iu" and dtype.itemsize <= max(source.itemsize, 4))
    if not (is_source_known and is_target_known):
        raise UnsupportedError(f"reading the bits of {source} as {dtype} is not implemented")
    bits = b.apply("float_to_bits", x) if source == F32 else x
    if dtype.itemsize < source.itemsize:
        # The GPU holds an int64 in 32 bits, and all its higher ones are the sign's
        shifts = constant(np.minimum(8 * np.arange(0, source.itemsize, dtype.itemsize), 31), I32)
        bits = b.apply("shift_right", b.unsqueeze(b.cast(bits, I32), [-1]), shifts)
    elif dtype.itemsize > source.itemsize:
        count = dtype.itemsize // source.itemsize
        require(x.shape[-1:] == (count,), f"{count} of {source} make one {dtype}, but the shape is {x.shape}")
        base = 256**source.itemsize
        weights = constant(base ** np.arange(count), I32)
        terms = b.map(lambda part, weight: part.cast(I32).apply("and", base - 1) * weight, bits, weights)
        bits = b.reduce("sum", terms, [-1], keep=False)
    return b.apply("bits_to_float", b.cast(bits, I32)) if dtype == F32 else b.cast(bits, dtype)


def _wrapped(x: Formula, values: range) -> Formula:
    return (x - values.start).apply("and", len(values) - 1) + values.start
