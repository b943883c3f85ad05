"""Translators of element-wise operators."""

from functools import reduce

from ...graph.graph import Tensor
from .registry import OnnxBuilder, translates

# Operators that are one row of the element-wise table.
_ROWS = {
    "Abs": "abs",
    "Add": "add",
    "Div": "div",
    "Exp": "exp",
    "Log": "log",
    "Mul": "mul",
    "Neg": "neg",
    "PRelu": "leaky_relu",
    "Sigmoid": "sigmoid",
    "Softplus": "softplus",
    "Sqrt": "sqrt",
    "Sub": "sub",
    "Tanh": "tanh",
}
_VARIADIC = {"Max": "max", "Min": "min", "Sum": "add"}


@translates(*_ROWS)
def row(b: OnnxBuilder, *inputs: Tensor) -> Tensor:
    return b.apply(_ROWS[b.op_type], *inputs)


@translates(*_VARIADIC)
def variadic(b: OnnxBuilder, first: Tensor, *others: Tensor) -> Tensor:
    op = _VARIADIC[b.op_type]
    return reduce(lambda x, y: b.apply(op, x, y), others, first)


@translates("Relu")
def relu(b: OnnxBuilder, x: Tensor) -> Tensor:
    return b.map(lambda x: x.apply("max", 0), x)


@translates("LeakyRelu")
def leaky_relu(b: OnnxBuilder, x: Tensor, *, alpha: float = 0.01) -> Tensor:
    return b.map(lambda x: x.apply("leaky_relu", alpha), x)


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
    if min is not None:
        x = b.map(lambda x: x.apply("max", min), x)
    if max is not None:
        x = b.map(lambda x: x.apply("min", max), x)
    x = b.apply("max", x, low) if low else x
    return b.apply("min", x, high) if high else x


@translates("HardSigmoid")
def hard_sigmoid(b: OnnxBuilder, x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return b.map(lambda x: (x * alpha + beta).clip(0, 1), x)


@translates("HardSwish")
def hard_swish(b: OnnxBuilder, x: Tensor) -> Tensor:
    return b.map(lambda x: x * (x * (1 / 6) + 0.5).clip(0, 1), x)
