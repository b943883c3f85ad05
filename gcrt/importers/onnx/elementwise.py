"""Translators of element-wise operators."""

from functools import reduce
from typing import Any, Literal

import numpy as np

from ...compiler.nodes import Tensor
from ...core.elementwise import Operation, operation_named
from ...core.formula import Formula, widened
from ...core.types import BOOL, I32, I64
from ...layers.activations import hard_swish, swish
from ...layers.casting import convert
from .builder import OnnxBuilder
from .registry import Translators
from .values import dtype_of

translates = Translators()

# Operators that are one row of the element-wise table, most of them under the same name.
_UNARY: dict[str, Operation] = {
    name: operation_named(name)
    for family in (
        ("Abs", "Ceil", "Floor", "Neg", "Not", "Round", "Sign", "Erf", "Exp", "Log", "Sigmoid", "Softplus", "Sqrt"),
        ("Expm1", "Log1p"),
        ("Acos", "Asin", "Atan", "Cos", "Sin", "Tan", "Acosh", "Asinh", "Atanh", "Cosh", "Sinh", "Tanh"),
    )
    for name in family
}
_UNARY["IsNaN"] = "is_nan"
_BINARY: dict[str, Operation] = {
    name: operation_named(name) for name in ("Add", "Sub", "Mul", "Div", "And", "Or", "Xor", "Equal", "Less")
}
_BINARY |= {"LessOrEqual": "less_equal", "PRelu": "leaky_relu"}
_BINARY |= {"BitwiseAnd": "and", "BitwiseOr": "or", "BitwiseXor": "xor"}
_MIRRORED: dict[str, Operation] = {"Greater": "less", "GreaterOrEqual": "less_equal"}
_VARIADIC: dict[str, Operation] = {"Max": "max", "Min": "min", "Sum": "add", "Mean": "add"}

# Each formula's parameters are its operator's attributes, with ONNX's defaults. Fused and recurrent nodes use them too.
ACTIVATIONS: dict[str, Any] = {
    "Celu": lambda x, alpha=1.0: ((x / alpha).apply("expm1") * alpha).apply("select", x, x.apply("less", 0)),
    "Elu": lambda x, alpha=1.0: x.elu(alpha),
    "HardSigmoid": lambda x, alpha=0.2, beta=0.5: (x * alpha + beta).clip(0, 1),
    "HardSwish": hard_swish,
    "LeakyRelu": lambda x, alpha=0.01: x.apply("leaky_relu", alpha),
    "Mish": lambda x: x * x.apply("softplus").apply("tanh"),
    "Reciprocal": lambda x: x.reciprocal(),
    "Relu": lambda x: x.apply("max", 0),
    "Selu": lambda x, alpha=1.6732631921768188, gamma=1.0507010221481323: x.elu(alpha) * gamma,
    "Sigmoid": lambda x: x.apply("sigmoid"),
    "Softplus": lambda x: x.apply("softplus"),
    "Softsign": lambda x: x / (x.apply("abs") + 1),
    "Swish": swish,
    "Tanh": lambda x: x.apply("tanh"),
    "ThresholdedRelu": lambda x, alpha=1.0: x.apply("select", 0, Formula.constant(alpha, x.dtype).apply("less", x)),
}


def _activate(b: OnnxBuilder, x: Tensor, **attributes: float | None) -> Tensor:
    given = {name: value for name, value in attributes.items() if value is not None}
    activation = ACTIVATIONS[b.op_type]
    return b.map(lambda x: activation(x if x.dtype.kind in "iu" else widened(x), **given).cast(x.dtype), x)


@translates(*_UNARY)
def unary(b: OnnxBuilder, x: Tensor) -> Tensor:
    return b.apply(_UNARY[b.op_type], x)


@translates(*_BINARY, *_MIRRORED)
def binary(b: OnnxBuilder, x: Tensor, y: Tensor) -> Tensor:
    return b.apply(_BINARY[b.op_type], x, y) if b.op_type in _BINARY else b.apply(_MIRRORED[b.op_type], y, x)


@translates(*_VARIADIC)
def variadic(b: OnnxBuilder, first: Tensor, *others: Tensor) -> Tensor:
    result = reduce(lambda x, y: b.apply(_VARIADIC[b.op_type], x, y), others, first)
    return b.map(lambda x: x / (1 + len(others)), result) if b.op_type == "Mean" and others else result


@translates("HardSwish", "Mish", "Reciprocal", "Relu", "Softsign")
def activation(b: OnnxBuilder, x: Tensor) -> Tensor:
    return _activate(b, x)


@translates("Celu", "Elu", "LeakyRelu", "Swish", "ThresholdedRelu")
def activation_with_alpha(b: OnnxBuilder, x: Tensor, *, alpha: float | None = None) -> Tensor:
    return _activate(b, x, alpha=alpha)


@translates("HardSigmoid")
def hard_sigmoid(b: OnnxBuilder, x: Tensor, *, alpha: float | None = None, beta: float | None = None) -> Tensor:
    return _activate(b, x, alpha=alpha, beta=beta)


@translates("Selu")
def selu(b: OnnxBuilder, x: Tensor, *, alpha: float | None = None, gamma: float | None = None) -> Tensor:
    return _activate(b, x, alpha=alpha, gamma=gamma)


@translates("Gelu")
def gelu(b: OnnxBuilder, x: Tensor, *, approximate: Literal["none", "tanh"] = "none") -> Tensor:
    return b.apply("gelu" if approximate == "none" else "gelu_tanh", x)


@translates("Clip")
def clip(
    b: OnnxBuilder,
    x: Tensor,
    low: Tensor | None = None,
    high: Tensor | None = None,
    *,
    min: float | None = None,
    max: float | None = None,
) -> Tensor:
    def is_out_of_reach(bound: Tensor, sign: int) -> bool:
        """Tell whether a bound is an int64 beyond 32 bits, which clips nothing that the GPU can hold."""
        is_on_gpu = not b.is_constant(x)
        return is_on_gpu and bound.dtype == I64 and b.is_constant(bound) and sign * b.scalar(bound) > np.iinfo(I32).max

    # The bounds are attributes before opset 11, and inputs since
    if min is not None:
        x = b.map(lambda x: x.apply("max", min), x)
    if low and not is_out_of_reach(low, -1):
        x = b.apply("max", x, b.reshape(low, ()))
    if max is not None:
        x = b.map(lambda x: x.apply("min", max), x)
    if high and not is_out_of_reach(high, 1):
        x = b.apply("min", x, b.reshape(high, ()))
    return x


@translates("Pow")
def power(b: OnnxBuilder, x: Tensor, y: Tensor) -> Tensor:
    def formula(x: Formula, y: Formula) -> Formula:
        if x.dtype.kind != "f" and y.dtype.kind != "f":
            return x.apply("pow", y.cast(x.dtype))
        real = widened(x).apply("pow", y.cast(widened(x).dtype))
        if x.dtype.kind == "f":
            return real.cast(x.dtype)
        # Truncation must not turn 99.99999 into 99.
        whole = x.apply("pow", y.cast(x.dtype))
        return whole.apply("select", (real * (1 + 2e-6)).cast(x.dtype), y.apply("equal", y.apply("floor")))

    return b.map(formula, x, y)


@translates("Mod")
def mod(b: OnnxBuilder, x: Tensor, y: Tensor, *, fmod: Literal[0, 1] = 0) -> Tensor:
    return b.apply("fmod" if fmod else "mod", x, y)


@translates("BitwiseNot")
def bitwise_not(b: OnnxBuilder, x: Tensor) -> Tensor:
    return b.map(lambda x: x.apply("xor", -1), x)


@translates("BitShift")
def bit_shift(b: OnnxBuilder, x: Tensor, count: Tensor, *, direction: Literal["LEFT", "RIGHT"]) -> Tensor:
    widest = 64 if b.is_constant(x) and b.is_constant(count) else 32  # in bits, on the host or on the GPU

    def shifted(x: Formula, count: Formula) -> Formula:
        """Shift x. A count below 0 or beyond the type's width shifts all bits out."""
        width = 8 * x.dtype.itemsize
        is_within = count.apply("equal", count.clip(0, width - 1))
        if direction == "RIGHT":
            result = x.apply("shift_right", count.clip(0, min(width, widest) - 1))
            return result.apply("select", -x.apply("less", 0).cast(x.dtype), is_within)
        # A power can overflow where the product would not, so it is only taken where it counts
        exponent = count.apply("select", 0, is_within.apply("and", x.cast(BOOL)))
        factor = Formula.constant(2, x.dtype).apply("pow", exponent)
        return (x * factor).apply("select", 0, is_within)

    return b.map(shifted, x, count)


@translates("IsInf")
def is_inf(b: OnnxBuilder, x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    if detect_negative and detect_positive:
        return b.apply("is_inf", x)
    if detect_negative or detect_positive:
        return b.map(lambda x: x.apply("is_inf").apply("and", (x if detect_negative else -x).apply("less", 0)), x)
    return b.full(x.shape, False, BOOL)


@translates("Where")
def where(b: OnnxBuilder, condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return b.apply("select", x, y, condition)


@translates("Cast")
def cast(b: OnnxBuilder, x: Tensor, *, to: int, saturate: int = 1, round_mode: str = "up") -> Tensor:
    """It cannot cast to strings, complex numbers, float8e8m0 or 6-bit floats, nor floats to integers below 8 bits."""
    return convert(b, x, dtype_of(to), bool(saturate))  # the mode of rounding concerns only float8e8m0


@translates("CastLike")
def cast_like(b: OnnxBuilder, x: Tensor, like: Tensor, *, saturate: int = 1, round_mode: str = "up") -> Tensor:
    """The limits of Cast apply."""
    return convert(b, x, like.dtype, bool(saturate))
