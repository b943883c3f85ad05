"""shaders/fixed_point.glsl in NumPy, to the bit."""

import numpy as np

from .types import I32

_LARGEST_WHOLE = 2.0**31 - 128  # the largest float32 that an int32 holds


def fraction_product(a: np.ndarray | int, b: np.ndarray | int) -> np.ndarray:
    """a * b / 2^31, to the nearest with ties upwards."""
    return (np.asarray(a, np.int64) * b + (1 << 30)) >> 31


def rounding_shift(x: np.ndarray | int, bits: np.ndarray | int) -> np.ndarray:
    """x / 2^bits, to the nearest with ties away from zero."""
    x, bits = np.asarray(x, np.int64), np.asarray(bits, np.int64)
    half = (1 << bits) // 2
    return np.sign(x) * ((abs(x) + half) >> bits)


def _shiftable(x: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """x, held where shifting it left cannot pass 32 bits."""
    limit = np.iinfo(I32).max >> np.maximum(shift, 0)
    return np.clip(x, -limit, limit).astype(np.int64)


def rescale(x: np.ndarray, multiplier: np.ndarray, shift: np.ndarray) -> np.ndarray:
    shifted = _shiftable(x, shift) << np.maximum(shift, 0)
    return rounding_shift(fraction_product(shifted, multiplier), np.maximum(-shift, 0))


def rescale_once(x: np.ndarray, multiplier: np.ndarray, shift: np.ndarray) -> np.ndarray:
    return rounding_shift(_shiftable(x, shift) * multiplier, 31 - shift)


def whole_steps(x: np.ndarray, rounding: np.ndarray | int) -> np.ndarray:
    """Round floats to whole numbers. `rounding` is 0 for "even", 1 for "away" and 2 for "zero", as in `Rounding`."""
    x = np.clip(np.nan_to_num(x.astype(np.float64)), -_LARGEST_WHOLE, _LARGEST_WHOLE)
    nudge = np.where(rounding == 1, 0.5, 0.0)
    return np.where(rounding == 0, np.rint(x), np.trunc(x + np.copysign(nudge, x)))


def rounded_quotient(a: np.ndarray, b: np.ndarray, rounding: np.ndarray | int) -> np.ndarray:
    return whole_steps(a / b, rounding)
