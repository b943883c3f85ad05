"""Convolutions and matrix products: from the sums of products to the result, in floats or in codes."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..compiler.builder import Builder
from ..compiler.integer_nodes import Factor, Rescaling, product, requantize, sums_fit
from ..compiler.nodes import Tensor, constant
from ..compiler.ops import Conv, MatMul
from ..core.fixed_point import Encoding
from ..core.formula import Formula, widened
from ..core.types import F32, I32
from .activations import IDENTITY, Activation
from .coded import Coded
from .elementwise import has_wrapped


class Weights(NamedTuple):
    """Weights in their operator's layout. Codes have `scales` and `zeros`: one of each, or one for each output."""

    tensor: Tensor
    scales: Any = None
    zeros: Any = 0

    def factor(self, op: Conv | MatMul) -> Factor:
        zeros = np.asarray(self.zeros, I32)
        by_output = (-1, *(1,) * (self.tensor.rank - 1)) if isinstance(op, Conv) else zeros.shape
        return Factor.of(self.tensor, zeros.reshape(by_output))


def weighted_sum(
    b: Builder,
    op: Conv | MatMul,
    x: Coded,
    weights: Weights,
    bias: Tensor | None,
    out: Encoding | None = None,
    activation: Activation = IDENTITY,
    rounding: Rescaling = "twice",
    exact: bool = False,
) -> Tensor:
    """Return activation(op(x, weights) + bias). `exact` is as in `quantized_product`.

    If x holds codes, the bias is int32, and its scale is the product of those of x and the weights.
    """
    if x.encoding is None:
        total = float_sums(b, op, x.tensor, weights.tensor, bias)
        return total if activation is IDENTITY else b.map(activation.formula, total)

    assert out
    scales = x.encoding.scale * np.asarray(weights.scales, np.float64)

    def in_floats(total: Formula, scale: Formula) -> Formula:
        return out.quantize(activation.formula(total.cast(F32) * scale))

    def to_codes(total: Tensor) -> Tensor:
        if total.dtype == F32 or not activation.bounds:
            return b.map(in_floats, total, _per_output(b, op, scales.astype(F32), total))
        factor = _per_output(b, op, scales / out.scale, total)
        return requantize(b, total, factor, out.clipped(*activation.bounds), rounding)

    return quantized_product(b, op, Factor.of(x.tensor, x.encoding.zero), weights.factor(op), bias, to_codes, exact)


def quantized_product(
    b: Builder,
    op: Conv | MatMul,
    x: Factor,
    weights: Factor,
    bias: Tensor | None,
    finish: Callable[[Tensor], Tensor],
    exact: bool,
) -> Tensor:
    """Return finish(op(x, weights) + bias). The sums are int32, or float32 if they could pass 32 bits.

    A file format defines its results to the bit, and asks for `exact`. Where a sum could pass 32 bits, both kinds are
    then computed, and the float serves only where the integer has really wrapped.
    """
    if sums_fit(b, op, x, weights, bias, read_weights=exact):
        return finish(integer_sums(b, op, x, weights, bias))
    steps = b.map(lambda code, zero: code.cast(F32) - zero.cast(F32), *x)
    estimate = integer_sums(b, op, Factor.of(steps), weights, bias and b.cast(bias, F32))
    if not exact:
        return finish(estimate)

    def unless_wrapped(total: Formula, estimate: Formula, of_total: Formula, of_estimate: Formula) -> Formula:
        return of_estimate.apply("select", of_total, has_wrapped(total, estimate))

    total = integer_sums(b, op, x, weights, bias)
    return b.map(unless_wrapped, total, estimate, finish(total), finish(estimate))


def float_sums(b: Builder, op: Conv | MatMul, x: Tensor, weights: Tensor, bias: Tensor | None) -> Tensor:
    if bias and isinstance(op, Conv):
        return b.add(op, x, weights, bias)
    return _with_bias(b, op, b.add(op, x, weights), bias)


def integer_sums(b: Builder, op: Conv | MatMul, x: Factor, weights: Factor, bias: Tensor | None = None) -> Tensor:
    """Return op(x, weights) + bias, less the zero points. The sums are int32 and wrap, unless x holds floats."""
    return _with_bias(b, op, product(b, op, x, weights), bias)


def gemm(b: Builder, x: Tensor, y: Tensor, c: Tensor | None, alpha: float, beta: float) -> Tensor:
    """Return alpha * x @ y + beta * c."""
    total = b.matmul(x, y)

    def formula(total: Formula, addend: Formula) -> Formula:
        total, addend = _scaled(total, alpha), _scaled(addend, beta)
        return total + addend if total.dtype == addend.dtype else widened(total) + widened(addend)

    if c and beta:
        total = b.map(formula, total, c)
    elif alpha != 1:
        total = b.map(lambda total: _scaled(total, alpha), total)
    return b.cast(total, x.dtype)


def _scaled(x: Formula, factor: float) -> Formula:
    if factor == 1:
        return x
    stays_whole = x.dtype.kind != "f" and float(factor).is_integer() and abs(factor) < 2**31
    return (x if stays_whole else widened(x)) * factor


def _along_outputs(b: Builder, op: Conv | MatMul, vector: Tensor, total: Tensor) -> Tensor:
    return b.along(vector, 1 if isinstance(op, Conv) and not op.channels_last else -1, total)


def _with_bias(b: Builder, op: Conv | MatMul, total: Tensor, bias: Tensor | None) -> Tensor:
    return b.apply("add", total, _along_outputs(b, op, bias, total)) if bias else total


def _per_output(b: Builder, op: Conv | MatMul, values: np.ndarray, total: Tensor) -> Tensor:
    return constant(values.reshape(())) if values.size == 1 else _along_outputs(b, op, constant(values), total)
