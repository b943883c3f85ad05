"""Translators of quantized operators."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from ...compiler import ops
from ...compiler.integer_nodes import Factor, dequantize, quantize, quantize_dynamically, requantize
from ...compiler.nodes import Tensor, constant
from ...core import sampling
from ...core.errors import UnsupportedError, require
from ...core.small_types import SMALL_FLOATS, SMALL_INTEGERS, fills_words, ordinary_type
from ...core.types import F32, U8, ceil_div, normalize_axis
from ...layers.casting import convert
from ...layers.products import integer_sums, quantized_product
from .block_quantized import BITS, in_blocks
from .builder import OnnxBuilder
from .layers import conv_op
from .registry import Translators, with_attributes_of
from .values import dtype_of

translates = Translators()


def _spread(b: OnnxBuilder, parameter: Tensor, x: Tensor, axis: int, block_size: int = 0) -> Tensor:
    """Shape a scale or zero point to broadcast to x. It is one for all, one per index of `axis`, or one per block."""
    if parameter.spec.size == 1:
        return b.reshape(parameter, ())
    if not block_size:
        return b.along(parameter, axis, x)
    axis = normalize_axis(axis, x.rank)
    blocks = tuple(ceil_div(n, max(block_size, 1)) if i == axis else n for i, n in enumerate(x.shape))
    require(
        block_size > 0 and parameter.shape == blocks, f"{parameter.shape} are not blocks of {block_size} of {x.shape}"
    )
    block_of_each = sampling.outputs(int(x.shape[axis])) // block_size
    return b.resample(parameter, {axis: sampling.nearest(block_of_each, blocks[axis])})


def _checked(b: OnnxBuilder, scale: Tensor) -> Tensor:
    """Return a scale, after checking that it can be divided by."""
    require(scale.dtype.kind == "f", f"a scale is a float, not {scale.dtype}")
    if b.is_constant(scale):
        values = b.value(scale)
        require(np.isfinite(values).all() and values.all(), f"the scale {scale.name!r} is zero or not finite")
    return scale


def _require_integers(dtype: np.dtype, widest: int = 1) -> None:
    if dtype.kind not in "iu" or dtype.itemsize > widest:
        raise UnsupportedError(f"quantization to {dtype} is not implemented; use 8-bit integers")


@translates("QuantizeLinear", "com.microsoft.QuantizeLinear")
def quantize_linear(
    b: OnnxBuilder,
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: Literal[0, 1] = 0,
    saturate: int = 1,
) -> Tensor:
    """The result may be integers of 2 to 16 bits, float8 or float4."""
    zero = zero or constant(0, dtype_of(output_dtype) if output_dtype else U8)
    dtype = zero.dtype
    zero = b.cast(zero, ordinary_type(dtype))
    scale, zero = (_spread(b, t, x, axis, block_size) for t in (_checked(b, scale), zero))
    if dtype.name in SMALL_FLOATS:  # their zero point is always 0
        steps = b.map(lambda x, scale: x.cast(F32).apply("exact_quotient", scale.cast(F32)), x, scale)
        return convert(b, steps, dtype, bool(saturate))
    _require_integers(zero.dtype, 2)
    codes = quantize(b, x, scale, zero)
    if values := SMALL_INTEGERS.get(dtype.name):
        return convert(b, b.map(lambda code: code.clip(values[0], values[-1]), codes), dtype)
    return codes


@translates("DequantizeLinear", "com.microsoft.DequantizeLinear")
def dequantize_linear(
    b: OnnxBuilder,
    q: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:
    """The input may be integers of 2 to 32 bits, float8 or float4. A matrix in blocks stays packed on the GPU."""
    require(scale.dtype.kind == "f", f"a scale is a float, not {scale.dtype}")
    real = _from_packed(b, q, scale, zero, axis, block_size)
    if q.dtype.name in SMALL_FLOATS:
        steps = _spread(b, scale, q, axis, block_size)
        real = b.map(lambda q, step: (q * step.cast(F32)).cast(scale.dtype), b.cast(q, F32), steps)
    elif real is None:
        if q.dtype.name in SMALL_INTEGERS:
            q, zero = _as_int8(b, q), zero and _as_int8(b, zero)
        _require_integers(q.dtype, 4)
        real = dequantize(b, q, *(_spread(b, t, q, axis, block_size) for t in (scale, zero or constant(0, q.dtype))))
    return convert(b, real, dtype_of(output_dtype)) if output_dtype else real


def _as_int8(b: OnnxBuilder, x: Tensor) -> Tensor:
    int8 = np.dtype(np.int8)
    return constant(b.value(x).astype(int8), name=x.name) if b.is_constant(x) else b.cast(x, int8)


def _from_packed(b: OnnxBuilder, q: Tensor, scale: Tensor, zero: Tensor | None, axis: int, block: int) -> Tensor | None:
    """Dequantize constant weights that can stay packed, as their blocks fill words. Otherwise return None.

    Below 8 bits, a scale for each row makes each row one block.
    """
    bits = BITS.get(q.dtype.name)
    if not (bits and q.rank == 2 and q.spec.size and all(map(b.is_constant, filter(None, (q, zero))))):
        return None
    axis = normalize_axis(axis, 2)
    if bits < 8 and not block and scale.shape == (q.shape[axis],):
        axis = 1 - axis
        block = q.shape[axis]
        scale, zero = b.unsqueeze(scale, [axis]), zero and b.unsqueeze(zero, [axis])
    return in_blocks(b, q, scale, zero, axis, block) if fills_words(block, bits) else None


@translates("DynamicQuantizeLinear")
def dynamic_quantize_linear(b: OnnxBuilder, x: Tensor) -> list[Tensor]:
    return quantize_dynamically(b, x)


def _factor(codes: Tensor, zero: Tensor | None) -> Factor:
    _require_integers(codes.dtype)
    return Factor(codes, zero or constant(0))


def _conv_factors(
    b: OnnxBuilder, x: Tensor, x_zero: Tensor | None, w: Tensor, w_zero: Tensor | None
) -> tuple[Factor, Factor]:
    """Pair both factors with their zero points. x has one; the weights may have one for each output channel."""
    return _factor(x, x_zero and b.reshape(x_zero, ())), _factor(w, w_zero and _spread(b, w_zero, w, 0))


def _requantized(b: OnnxBuilder, total: Tensor, scales: list[Tensor], zero: Tensor) -> Tensor:
    """Turn sums into the result's codes. `scales` are those of the two factors and of the result."""
    x_scale, w_scale, y_scale = scales
    _require_integers(zero.dtype)
    _checked(b, y_scale)
    sum_scale = b.map(lambda x, w: x.cast(F32) * w.cast(F32), x_scale, w_scale)
    factor = b.map(lambda own, wanted: own.apply("exact_quotient", wanted.cast(F32)), sum_scale, y_scale)
    return requantize(b, total, factor, zero, "even")


@translates("ConvInteger")
@with_attributes_of(conv_op)
def conv_integer(
    b: OnnxBuilder, x: Tensor, w: Tensor, x_zero: Tensor | None = None, w_zero: Tensor | None = None, **attributes: Any
) -> Tensor:
    op = conv_op(x, w, **attributes)
    return integer_sums(b, op, *_conv_factors(b, x, x_zero, w, w_zero))


@translates("QLinearConv")
@with_attributes_of(conv_op)
def qlinear_conv(
    b: OnnxBuilder,
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    w: Tensor,
    w_scale: Tensor,
    w_zero: Tensor,
    y_scale: Tensor,
    y_zero: Tensor,
    bias: Tensor | None = None,
    **attributes: Any,
) -> Tensor:
    def to_codes(total: Tensor) -> Tensor:
        scales = [b.reshape(x_scale, ()), _spread(b, w_scale, total, 1), b.reshape(y_scale, ())]
        return _requantized(b, total, scales, b.reshape(y_zero, ()))

    op = conv_op(x, w, **attributes)
    return quantized_product(b, op, *_conv_factors(b, x, x_zero, w, w_zero), bias, to_codes, exact=True)


def _by_row(b: OnnxBuilder, parameter: Tensor) -> Tensor:
    """Shape a scale or zero point of the left factor or of the result, where a vector has one value per row."""
    if parameter.spec.size == 1:
        return b.reshape(parameter, ())
    return b.unsqueeze(parameter, [1]) if parameter.rank == 1 else parameter


def quantized_matmul(
    b: OnnxBuilder,
    x: Tensor,
    x_zero: Tensor | None,
    w: Tensor,
    w_zero: Tensor | None,
    finish: Callable[[Tensor], Tensor] | None,
) -> Tensor:
    """Multiply matrices of codes, and return `finish` of the sums, or without it the int32 sums themselves."""

    def multiply(left: Tensor, right: Tensor) -> Tensor:
        factors = _factor(left, x_zero and _by_row(b, x_zero)), _factor(right, w_zero)
        if finish is None:
            return integer_sums(b, ops.MatMul(), *factors)
        return quantized_product(b, ops.MatMul(), *factors, None, finish, exact=True)

    return b.matmul(x, w, multiply)


@translates("MatMulInteger")
def matmul_integer(
    b: OnnxBuilder, x: Tensor, w: Tensor, x_zero: Tensor | None = None, w_zero: Tensor | None = None
) -> Tensor:
    return quantized_matmul(b, x, x_zero, w, w_zero, None)


@translates("QLinearMatMul")
def qlinear_matmul(
    b: OnnxBuilder,
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    w: Tensor,
    w_scale: Tensor,
    w_zero: Tensor,
    y_scale: Tensor,
    y_zero: Tensor,
) -> Tensor:
    w_scale = b.reshape(w_scale, ()) if w_scale.spec.size == 1 else w_scale
    scales = [_by_row(b, x_scale), w_scale, _by_row(b, y_scale)]
    return quantized_matmul(b, x, x_zero, w, w_zero, lambda total: _requantized(b, total, scales, _by_row(b, y_zero)))
