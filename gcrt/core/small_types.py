"""The floats and integers that NumPy itself lacks, by the names of their types."""

import math
from typing import NamedTuple

import numpy as np

from .formula import Formula

_FLOAT32_MANTISSA = 23  # bits
_FLOAT32_SMALLEST_NORMAL = 2.0**-126


class SmallFloat(NamedTuple):
    """A format of floats, all of which a float32 holds."""

    mantissa: int  # bits
    smallest_normal: float
    largest: float
    overflow: float  # what a larger number becomes, unless it saturates
    has_negative_zero: bool = True
    nan: float = math.nan  # what NaN becomes

    def nearest(self, x: Formula, saturate: bool) -> Formula:
        """The format's nearest value to a float32, ties to even, as a float32."""
        result = x.apply("round_off_bits", _FLOAT32_MANTISSA - self.mantissa)
        if self.smallest_normal > _FLOAT32_SMALLEST_NORMAL:  # or else the range is float32's own, at both ends
            step = self.smallest_normal / 2**self.mantissa
            subnormal = (x * (1 / step)).apply("round") * step
            result = subnormal.apply("select", result, x.apply("abs").apply("less", self.smallest_normal))
            beyond = x.apply("sign") * (self.largest if saturate else self.overflow)
            result = result.apply("select", beyond, result.apply("abs").apply("less_equal", self.largest))
        if not self.has_negative_zero:
            result = Formula.constant(0).apply("select", result, result.apply("equal", 0))
        return Formula.constant(self.nan).apply("select", result, x.apply("is_nan"))


SMALL_FLOATS = {
    "bfloat16": SmallFloat(7, _FLOAT32_SMALLEST_NORMAL, 255 * 2.0**120, math.inf),
    "float8_e4m3fn": SmallFloat(3, 2.0**-6, 448, math.nan),
    "float8_e4m3fnuz": SmallFloat(3, 2.0**-7, 240, math.nan, has_negative_zero=False),
    "float8_e5m2": SmallFloat(2, 2.0**-14, 57344, math.inf),
    "float8_e5m2fnuz": SmallFloat(2, 2.0**-15, 57344, math.nan, has_negative_zero=False),
    "float4_e2m1fn": SmallFloat(1, 1, 6, 6, nan=0),
}
SMALL_INTEGERS = {"int4": range(-8, 8), "uint4": range(16), "int2": range(-2, 2), "uint2": range(4)}


def ordinary_type(dtype: np.dtype) -> np.dtype:
    """Return one of NumPy's own types that holds every value of `dtype`."""
    if dtype.name in SMALL_INTEGERS:
        return np.dtype(np.int8)
    is_small_float = dtype.name.startswith(("bfloat", "float8_", "float6_", "float4_"))
    return np.dtype(np.float32) if is_small_float else dtype


def fills_words(block: int, bits: int) -> bool:
    """Whether a block of that many codes takes whole 32-bit words."""
    return block > 0 and block * bits % 32 == 0
