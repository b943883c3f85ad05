"""Formulas for quantized numbers, which give the same integers in NumPy and on every GPU (shaders/fixed_point.glsl).

Integer arithmetic follows LiteRT's reference kernels: a real factor is a 31-bit multiplier and a power of two.
"""

from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np

from .errors import require
from .formula import Formula
from .types import F32, I32, I64

Rounding = Literal["even", "away", "zero"]  # to the nearest with ties to even or away from zero; or towards zero

_LARGEST_FACTOR = 2.0**28


def multiplier_and_shift(factor: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
    """The int32 `multiplier` and `shift` with `factor = multiplier * 2^(shift - 31)`, for a number or an array.

    A huge factor, as from a tensor that was always zero in calibration, is cut to one that still saturates everything.
    """
    require(not np.isnan(factor).any(), "the scales give a factor that is not a number")
    factor = np.clip(np.asarray(factor, np.float64), -_LARGEST_FACTOR, _LARGEST_FACTOR)
    fraction, shift = np.frexp(factor)
    multiplier = np.trunc(fraction * 2.0**31 + np.copysign(0.5, fraction))
    carry = multiplier == 2.0**31
    multiplier = np.where(carry, 2.0**30, multiplier)
    shift = shift + carry
    is_negligible = shift < -31
    return np.where(is_negligible, 0, multiplier).astype(I32), np.where(is_negligible, 0, shift).astype(I32)


def rescale(x: Formula, factor: float) -> Formula:
    """An int32 times a real number, in fixed point."""
    return x.apply("rescale", *map(int, multiplier_and_shift(factor)))


def centered(q: Formula, zero: Formula | int) -> Formula:
    """q less its zero point, as an int32."""
    if isinstance(zero, Formula):
        return q.cast(I32) - zero.cast(I32)
    return q.cast(I32) - zero if zero else q.cast(I32)


def whole_steps(x: Formula, rounding: Rounding) -> Formula:
    """A float rounded to an int32. NaN gives 0."""
    return x.apply("whole_steps", get_args(Rounding).index(rounding)).cast(I32)


def steps_of(x: Formula, scale: Formula | float, rounding: Rounding) -> Formula:
    """x / scale, rounded to an int32. The quotient is float32's, correctly rounded."""
    if rounding == "zero":
        return whole_steps(x.cast(F32).apply("exact_quotient", scale), rounding)
    return x.cast(F32).apply("rounded_quotient", scale, get_args(Rounding).index(rounding)).cast(I32)


def saturate(steps: Formula, zero: Formula | int, dtype: np.dtype, bounds: tuple[int, int] | None = None) -> Formula:
    """int32 `steps` plus the zero point, held within `bounds` or else the range of `dtype`."""
    low, high = bounds or (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if isinstance(zero, Formula):  # only narrow types come with such zero points
        offset = zero.cast(I32)
        return (steps.clip(-offset + low, -offset + high) + offset).cast(dtype)
    widest = np.iinfo(I32)
    held = steps.clip(max(low - zero, widest.min), min(high - zero, widest.max))
    return (held + zero).cast(dtype)


def saturating_cast(x: Formula, dtype: np.dtype) -> Formula:
    """A float32, rounded towards zero, as the nearest integer that `dtype` holds. NaN gives the largest."""
    if dtype == I64:  # beyond 32 bits it is an error, as everywhere
        return x.cast(dtype)
    limits = np.iinfo(dtype)
    is_below_top = x.apply("less", limits.max)
    within = x.apply("max", limits.min).apply("select", 0, is_below_top)
    return within.cast(dtype).apply("select", limits.max, is_below_top)


def quantize(x: Formula, scale: Formula | float, zero: Formula | int, dtype: np.dtype, rounding: Rounding) -> Formula:
    """round(x / scale) + zero, saturated."""
    scale = scale.cast(F32) if isinstance(scale, Formula) else scale
    return saturate(steps_of(x, scale, rounding), zero, dtype)


def dequantize(q: Formula, scale: Formula | float, zero: Formula | int) -> Formula:
    if q.dtype.itemsize < 4:
        steps = centered(q, zero).cast(F32)
    else:  # neither the value nor the difference need fit an int32
        steps = q.cast(F32) - (zero.cast(F32) if isinstance(zero, Formula) else zero)
    return steps * (scale.cast(F32) if isinstance(scale, Formula) else scale)


def rounded_mean(total: Formula, count: Formula | int) -> Formula:
    """total / count for int32s, to the nearest with ties away from zero."""
    count = count if isinstance(count, Formula) else Formula.constant(count, I32)
    size = (total.apply("abs") + count / 2) / count
    return (-size).apply("select", size, total.apply("less", 0))


@dataclass(frozen=True)
class Encoding:
    """What a tensor's codes mean: the integer q of type `dtype` stands for `(q - zero) * scale`.

    Results are held within `bounds`, if those are given.
    """

    scale: float
    zero: int
    dtype: np.dtype
    bounds: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        require(0 < self.scale < np.inf, f"a quantization scale must be positive and finite, not {self.scale}")
        require(abs(self.zero) <= 1 << 16, f"the zero point {self.zero} is far outside the range of {self.dtype}")

    def clipped(self, low: float, high: float) -> "Encoding":
        """Return this encoding with the bounds of an activation that clips real values. Either may be infinite."""
        ends = self.quantize(Formula.input()).evaluate(np.array([low, high], F32))
        return replace(self, bounds=(int(ends[0]), int(ends[1])))

    def quantize(self, x: Formula, rounding: Rounding = "away") -> Formula:
        return self.saturate(steps_of(x, self.scale, rounding))

    def dequantize(self, q: Formula) -> Formula:
        return dequantize(q, self.scale, self.zero)

    def centered(self, q: Formula) -> Formula:
        return centered(q, self.zero)

    def saturate(self, steps: Formula) -> Formula:
        return saturate(steps, self.zero, self.dtype, self.bounds)

    def requantize(self, total: Formula, scale: float) -> Formula:
        """Return the codes of an int32 that stands for `total * scale`."""
        return self.saturate(rescale(total, scale / self.scale))


def aligned(a: Formula, first: Encoding, b: Formula, second: Encoding, bits: int) -> tuple[Formula, Formula, float]:
    """Return two quantized values as int32s on one scale, with `bits` more of precision, and then that scale."""
    scale = 2 * max(first.scale, second.scale)
    a = rescale(first.centered(a) * (1 << bits), first.scale / scale)
    b = rescale(second.centered(b) * (1 << bits), second.scale / scale)
    return a, b, scale / (1 << bits)


def add(a: Formula, first: Encoding, b: Formula, second: Encoding, out: Encoding, subtract: bool = False) -> Formula:
    are_8_bit = a.dtype.itemsize == b.dtype.itemsize == 1
    a, b, scale = aligned(a, first, b, second, bits=20 if are_8_bit else 15)
    return out.requantize(a - b if subtract else a + b, scale)


def multiply(a: Formula, first: Encoding, b: Formula, second: Encoding, out: Encoding, times: float = 1) -> Formula:
    factor = np.float32(first.scale) * np.float32(second.scale) * np.float32(times) / np.float32(out.scale)
    return out.saturate(rescale(first.centered(a) * second.centered(b), float(factor)))
