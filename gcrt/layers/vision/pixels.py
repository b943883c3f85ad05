"""Formulas of one pixel."""

import math

import numpy as np

from ...core.fixed_point import saturate, saturating_cast, whole_steps
from ...core.formula import Formula
from ...core.types import F32, I32

_LARGEST = np.iinfo(I32).max
_EXACT_LENGTH = 1 << 26  # beyond it, the error of a float32 root has a square that passes 32 bits


def l1_magnitude(x: Formula, y: Formula) -> Formula:
    """Return |x| + |y|. Integers give an int32 that saturates."""
    if x.dtype.kind == "f":
        return x.apply("abs") + y.apply("abs")
    first, second = (each.cast(I32).apply("max", -_LARGEST).apply("abs") for each in (x, y))
    return first.apply("min", -second + _LARGEST) + second


def l2_magnitude(x: Formula, y: Formula) -> Formula:
    """Return the length of (x, y). For integers it is the nearest int32: a float's, corrected by its residual."""
    estimate = (x.cast(F32) * x.cast(F32) + y.cast(F32) * y.cast(F32)).apply("sqrt")
    if x.dtype.kind == "f":
        return estimate
    square = x.cast(I32) * x.cast(I32) + y.cast(I32) * y.cast(I32)
    root = (estimate.apply("min", _EXACT_LENGTH) + 0.5).cast(I32)
    if x.dtype == I32:  # one step of Newton's method
        root = root + ((square - root * root).cast(F32) / (estimate * 2).apply("max", 1)).apply("round").cast(I32)
    residual = square - root * root  # both terms may wrap, but their difference is small
    root = root + root.apply("less", residual).cast(I32) - residual.apply("less_equal", -root).cast(I32)
    return root.apply("max", 0).apply("select", saturating_cast(estimate, I32), estimate.apply("less", _EXACT_LENGTH))


def phase(x: Formula, y: Formula, is_signed: bool) -> Formula:
    """Return the angle of (x, y) as int32: in 256ths of a turn if `is_signed`, and else in degrees from 0 to 180."""
    x, y = x.cast(F32), y.cast(F32)
    if is_signed:
        return (y.apply("atan2", x) * (128 / math.pi) + 0.5).apply("floor").cast(I32).apply("and", 255)

    # Truncation would lose a degree on the axes and diagonals. So work in the first octant, and mirror whole numbers.
    run, rise = x.apply("abs"), y.apply("abs")
    short, long = run.apply("min", rise), run.apply("max", rise)
    is_slanted, is_off_diagonal = (-short).apply("less", 0), short.apply("less", long)
    has_fraction = is_slanted.apply("and", is_off_diagonal)
    degrees = (short.apply("atan2", long) * (180 / math.pi)).apply("min", 44.5).cast(I32)
    degrees = degrees.apply("select", is_slanted.cast(I32) * 45, has_fraction)
    mirrors = ((90, run.apply("less", rise)), (180, x.apply("less", 0).apply("xor", y.apply("less", 0))))
    for whole, is_mirrored in mirrors:
        degrees = (-degrees - has_fraction.cast(I32) + whole).apply("select", degrees, is_mirrored)
    return degrees


def to_float(x: Formula, source: np.dtype) -> Formula:
    """Convert an integer to float32. `source` is its true type, as a uint32 arrives as the int32 of the same bits."""
    if source != np.uint32:
        return x.cast(F32)
    return _logical_shift(x, 16).cast(F32) * 65536 + x.apply("and", 65535).cast(F32)


def to_integer(x: Formula, target: np.dtype) -> Formula:
    """Round a float to the nearest value of `target`. NaN gives 0."""
    rounded = whole_steps(x, "away")
    if target.itemsize < 4:
        return saturate(rounded, 0, target)
    is_small = x.apply("less", 2.0**31).apply("or", x.apply("is_nan"))
    if target == I32:
        is_lowest = x.apply("less_equal", -(2.0**31))
        return (rounded.apply("select", _LARGEST, is_small)).apply("select", -_LARGEST - 1, is_lowest.apply("not"))
    upper_half = whole_steps(x - 2.0**32, "away").apply("select", -_LARGEST - 1, (-x).apply("less", -(2.0**31)))
    return rounded.apply("max", 0).apply("select", upper_half.apply("select", -1, x.apply("less", 2.0**32)), is_small)


def between_integers(x: Formula, source: np.dtype, target: np.dtype, shift: int, saturates: bool) -> Formula:
    """Convert between integer types, with a left `shift` into a wider type and otherwise a right one."""
    limits = np.iinfo(target)
    stored = I32 if target == np.uint32 else target
    highest = -1 if target == np.uint32 else limits.max  # as stored
    value = x.cast(I32)
    if target.itemsize > source.itemsize:
        result = value * (1 << shift)
        low, high = -(-limits.min >> shift), limits.max >> shift
    else:
        value = result = _logical_shift(value, shift) if source == np.uint32 else value.apply("shift_right", shift)
        low, high = limits.min, limits.max
    if not saturates or source == target:
        return result.cast(stored)
    is_above = value.apply("less_equal", min(high, _LARGEST)).apply("not")
    is_below = value.apply("less", 0 if source == np.uint32 else low)
    if source == np.uint32:  # there a negative number stands for a large one
        return result.apply("select", highest, is_above.apply("or", is_below).apply("not")).cast(stored)
    held = result.apply("select", limits.min, is_below.apply("not"))
    return held.apply("select", highest, is_above.apply("not")).cast(stored)


def _logical_shift(x: Formula, shift: int) -> Formula:
    return x.apply("shift_right", shift).apply("and", _LARGEST >> (shift - 1)) if shift else x
