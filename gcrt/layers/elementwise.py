"""Element-wise layers. Their inputs broadcast."""

from collections.abc import Callable, Sequence

import numpy as np

from ..compiler.builder import Builder
from ..compiler.nodes import Tensor, constant
from ..core import fixed_point
from ..core.fixed_point import Encoding, Rounding
from ..core.formula import Formula
from ..core.types import F32, I32
from .activations import IDENTITY, Activation
from .coded import Coded

_I32_LIMITS = np.iinfo(I32)


def compute(
    b: Builder,
    formula: Callable[..., Formula],
    inputs: Sequence[Coded],
    out: Encoding | None,
    rounding: Rounding = "away",
) -> Tensor:
    """Apply `formula` to the real values, in float32. No code stands for NaN, so to quantize one is an error."""
    has_floats = any(x.encoding is None for x in inputs)

    def whole(*elements: Formula) -> Formula:
        value = formula(*(x.real(element) for x, element in zip(inputs, elements)))
        if out is None:
            return inputs[0].stored(value, None)
        if has_floats or any(term.op == "sqrt" for term in value.terms()):
            value = value.apply("refuse_nan")
        return out.quantize(value, rounding)

    return b.map(whole, *(x.tensor for x in inputs))


def convert(b: Builder, x: Coded, out: Encoding | None) -> Tensor:
    """Return the same real values as codes of `out`, or as floats if `out` is None."""
    return x.tensor if x.has_codes_of(out) else compute(b, IDENTITY.formula, [x], out)


def quantize_channels(b: Builder, x: Coded, scales: np.ndarray, dtype: np.dtype, rounding: Rounding) -> Tensor:
    """Quantize x with no zero point, and with `scales` that broadcast to it."""

    def formula(element: Formula, scale: Formula) -> Formula:
        return fixed_point.quantize(x.real(element).apply("refuse_nan"), scale, 0, dtype, rounding)

    return b.map(formula, x.tensor, constant(scales))


def dequantize_channels(b: Builder, codes: Tensor, scales: np.ndarray) -> Tensor:
    """Undo `quantize_channels`."""
    return b.map(lambda code, scale: fixed_point.dequantize(code, scale, 0), codes, constant(scales))


def activate(b: Builder, x: Coded, activation: Activation, out: Encoding | None) -> Tensor:
    if activation is IDENTITY:
        return convert(b, x, out)
    return compute(b, activation.formula, [x], out)


def add(b: Builder, x: Coded, y: Coded, out: Encoding | None, activation: Activation = IDENTITY) -> Tensor:
    return compute(b, lambda x, y: activation.formula(x + y), [x, y], out)


def subtract(b: Builder, x: Coded, y: Coded, out: Encoding | None, activation: Activation = IDENTITY) -> Tensor:
    return compute(b, lambda x, y: activation.formula(x - y), [x, y], out)


def multiply(b: Builder, x: Coded, y: Coded, scale: float, out: Encoding | None, activation: Activation) -> Tensor:
    return compute(b, lambda x, y: activation.formula(x * y * scale), [x, y], out)


def add_integers(b: Builder, x: Tensor, y: Tensor, dtype: np.dtype, saturate: bool) -> Tensor:
    """Add integers of any types into `dtype`. A sum that does not fit saturates if `saturate`, and else wraps."""

    def formula(first: Formula, second: Formula) -> Formula:
        first, second = first.cast(I32), second.cast(I32)
        if not saturate:
            return (first + second).cast(dtype)
        if I32 in (x.dtype, y.dtype):  # clip the first term, so that the sum cannot leave 32 bits
            lowest = Formula.constant(_I32_LIMITS.min, I32) - second.apply("min", 0)
            highest = Formula.constant(_I32_LIMITS.max, I32) - second.apply("max", 0)
            first = first.clip(lowest, highest)
        return fixed_point.saturate(first + second, 0, dtype)

    return b.map(formula, x, y)


def subtract_integers(b: Builder, x: Tensor, y: Tensor, dtype: np.dtype, saturate: bool) -> Tensor:
    """Subtract integers, by the rules of `add_integers`."""

    def formula(first: Formula, second: Formula) -> Formula:
        first, second = first.cast(I32), second.cast(I32)
        if not saturate:
            return (first - second).cast(dtype)
        if I32 in (x.dtype, y.dtype):
            first = first.clip(second.apply("max", 0) + _I32_LIMITS.min, second.apply("min", 0) + _I32_LIMITS.max)
        return fixed_point.saturate(first - second, 0, dtype)

    return b.map(formula, x, y)


def has_wrapped(total: Formula, estimate: Formula) -> Formula:
    """Tell whether an int32 `total` has wrapped, by comparing it with the same result in floats."""
    distance = (estimate - total.cast(F32)).apply("abs")
    return Formula.constant(2.0**31).apply("less", distance)


def absolute_difference(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    """Return |x - y| of floats, or of integers of up to 16 bits, which saturate."""

    def formula(first: Formula, second: Formula) -> Formula:
        if x.dtype.kind == "f":
            return (first - second).apply("abs")
        distance = (first.cast(I32) - second.cast(I32)).apply("abs")
        return fixed_point.saturate(distance, 0, x.dtype)

    return b.map(formula, x, y)
