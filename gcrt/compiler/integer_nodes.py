"""Nodes for quantized tensors, which layers and passes share. Scales and zero points are tensors that broadcast."""

from typing import Literal, NamedTuple

import numpy as np

from ..core import fixed_point
from ..core.deferred import extremes
from ..core.fixed_point import Encoding, Rounding
from ..core.formula import Formula
from ..core.sizes import same
from ..core.types import F32, I16, I32, I64, U8
from .builder import Builder
from .nodes import Tensor, constant
from .ops import Conv, MatMul
from .ops.integer import Dequantize, DynamicQuantize, Quantize, QuantizedProduct, Uncenter

# How a sum times a factor becomes whole. "even" is ONNX's way: one float32 product, with ties to even. The others are
# LiteRT's: a 31-bit multiplier and then a shift, which round "twice", or together "once".
Rescaling = Literal["even", "twice", "once"]


class Factor(NamedTuple):
    """One side of a product: 8-bit codes and their zero points. The left side may instead be floats, with a 0."""

    tensor: Tensor
    zero: Tensor

    @classmethod
    def of(cls, tensor: Tensor, zero: np.ndarray | int = 0) -> "Factor":
        return cls(tensor, constant(zero))


def quantize(b: Builder, x: Tensor, scale: Tensor, zero: Tensor, rounding: Rounding = "even") -> Tensor:
    """Quantize x. The result has the type of `zero`."""
    return b.add(Quantize.of(x.dtype, scale.dtype, zero.dtype, rounding), x, scale, zero)


def quantize_dynamically(b: Builder, x: Tensor) -> list[Tensor]:
    """Return the uint8 codes that span x and 0, their scale and their zero point."""
    steps, encoding = b.add_all(DynamicQuantize(), x)
    scale, zero = (b.reshape(part, ()) for part in b.split(encoding, 0, [1, 1]))
    zero = b.cast(zero, U8)
    return [b.add(Uncenter.of(), steps, zero), b.cast(scale, x.dtype), zero]


def dequantize(b: Builder, q: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
    """Dequantize q to the type of `scale`. passes/integer_kernels.py runs products of the result on integers."""
    return b.add(Dequantize.of(q.dtype, scale.dtype, zero.dtype), q, scale, zero)


def product(b: Builder, op: Conv | MatMul, x: Factor, weights: Factor) -> Tensor:
    """Apply `op` to the factors less their zero points. The sums are int32, or floats if x is."""

    def centered(factor: Factor) -> tuple[Tensor, int]:
        if b.is_constant(factor.zero) and len(values := np.unique(b.value(factor.zero))) == 1:
            return factor.tensor, int(values[0])
        node = factor.tensor.producer
        if node and isinstance(node.op, Uncenter) and node.inputs[1] is factor.zero:
            return node.inputs[0], 0
        return b.map(lambda q, zero: fixed_point.centered(q, zero).cast(I16), *factor), 0

    left, left_zero = centered(x)
    has_one_zero = x.zero.dtype == x.tensor.dtype and same(x.zero.spec.size, 1)
    span = 255 if left is not x.tensor and has_one_zero and x.tensor.dtype.itemsize == 1 else None
    if b.is_constant(weights.zero) and len(np.unique(b.value(weights.zero))) > 1:
        return b.add(QuantizedProduct(op, left_zero, x_span=span), left, *weights)
    right, right_zero = centered(weights)
    return b.add(QuantizedProduct(op, left_zero, right_zero, span), left, right)


def requantize(b: Builder, total: Tensor, factor: Tensor, out: Encoding | Tensor, rounding: Rescaling) -> Tensor:
    """Return the codes of `total * factor`. `out` is their encoding, or their zero point where that is a tensor.

    LiteRT's roundings need int32 sums and a constant factor.
    """
    if rounding == "even":
        parameters = [b.cast(factor, F32)]
    else:
        parameters = list(map(constant, fixed_point.multiplier_and_shift(b.value(factor))))

    def steps(total: Formula, *parameters: Formula) -> Formula:
        if rounding == "even":
            return fixed_point.whole_steps(total.cast(F32) * parameters[0], "even")
        return total.apply("rescale_once" if rounding == "once" else "rescale", *parameters)

    if isinstance(out, Encoding):
        return b.map(lambda *terms: out.saturate(steps(*terms)), total, *parameters)
    return b.map(lambda *terms: fixed_point.saturate(steps(*terms[:-1]), terms[-1], out.dtype), total, *parameters, out)


def sums_fit(
    b: Builder, op: Conv | MatMul, x: Factor, weights: Factor, bias: Tensor | None = None, read_weights: bool = False
) -> bool:
    """Return whether no sum of the product can leave an int32. A bias that may change is taken to be small.

    The types decide that. Where they leave a doubt, `read_weights` settles it by the values of constant weights.
    """
    room = np.iinfo(I32).max
    if bias and b.is_constant(bias):
        low, high = extremes(b.value(bias))
        room -= int(max(high, -low))
    is_conv = isinstance(op, Conv)
    terms = weights.tensor.spec.size // max(weights.tensor.shape[0], 1) if is_conv else x.tensor.shape[-1]
    if terms * _largest_step(b, x) * _largest_step(b, weights) <= room:
        return True
    if not (read_weights and all(map(b.is_constant, weights))):
        return False
    steps = abs(np.asarray(b.value(weights.tensor), I16) - np.asarray(b.value(weights.zero), I16))
    by_output = steps.sum(tuple(range(1, steps.ndim)) if is_conv else -2, I64)
    return int(by_output.max(initial=0)) * _largest_step(b, x) <= room


def _largest_step(b: Builder, factor: Factor) -> int:
    """Return the furthest that a code can lie from its zero point."""
    limits = np.iinfo(factor.tensor.dtype)
    zero = b.value(factor.zero) if b.is_constant(factor.zero) and factor.zero.spec.size else [limits.min, limits.max]
    return max(limits.max - int(np.min(zero)), int(np.max(zero)) - limits.min)
