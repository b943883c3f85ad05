"""Translators of convolution, pooling and matrix products."""

import math
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from ...compiler import ops
from ...compiler.nodes import Tensor, constant
from ...core.errors import UnsupportedError, require
from ...core.sliding import Sliding
from ...core.types import I64
from ...layers import patches, pooling, products, transposed
from ...layers.coded import Coded
from ...layers.einsum import einsum
from .builder import OnnxBuilder
from .registry import Ints, Translators, with_attributes_of

translates = Translators()

AutoPad = Literal["NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER"]


def sliding_over(
    x: Tensor, window: list[int], strides: Ints, dilations: Ints, pads: Ints, auto_pad: str, ceil: int = 0
) -> Sliding:
    require(len(window) == x.rank - 2 > 0, f"the window {window} does not fit the input {x.shape}")
    explicit = auto_pad in ("NOTSET", "")
    require(not explicit or min(pads or [0]) >= 0, f"the padding {pads} is negative")
    sliding = Sliding.of(window, strides, dilations, pads if explicit else None, bool(ceil))
    return sliding.same(x.shape[2:], auto_pad == "SAME_LOWER") if auto_pad.startswith("SAME") else sliding


def conv_op(
    x: Tensor,
    weights: Tensor,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> ops.Conv:
    """Make the operator from the attributes that Conv shares with its fused and quantized forms."""
    return ops.Conv(sliding_over(x, kernel_shape or list(weights.shape[2:]), strides, dilations, pads, auto_pad), group)


@translates("Conv")
@with_attributes_of(conv_op)
def conv(b: OnnxBuilder, x: Tensor, weights: Tensor, bias: Tensor | None = None, **attributes: Any) -> Tensor:
    """It works in 1, 2 and 3 spatial dimensions."""
    return products.float_sums(b, conv_op(x, weights, **attributes), x, weights, bias)


@translates("ConvTranspose")
def conv_transpose(
    b: OnnxBuilder,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    output_padding: Ints = None,
    output_shape: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor:
    """It works in 1, 2 and 3 spatial dimensions."""
    window = kernel_shape or list(weights.shape[2:])
    size = x.shape[2:]
    sliding = sliding_over(x, window, strides, dilations, pads, "VALID" if auto_pad.startswith("SAME") else auto_pad)
    extra = output_padding or [0] * len(window)
    require(len(extra) == len(window), f"the output padding {extra} does not fit the window {window}")
    if output_shape or auto_pad.startswith("SAME"):
        wanted = output_shape[-len(window) :] if output_shape else [n * s for n, s in zip(size, sliding.stride)]
        without_extra = [n - e for n, e in zip(wanted, extra)]
        sliding = transposed.transposed_to(sliding, size, without_extra, lower=auto_pad != "SAME_UPPER")
    sliding = replace(sliding, after=tuple(pad - e for pad, e in zip(sliding.after, extra)))
    return transposed.conv_transpose(b, x, weights, bias, sliding, group)


@translates("DeformConv")
def deform_conv(
    b: OnnxBuilder,
    x: Tensor,
    weights: Tensor,
    offsets: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    *,
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    offset_group: int = 1,
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor:
    """It works in 1, 2 and 3 spatial dimensions."""
    sliding = sliding_over(x, kernel_shape or list(weights.shape[2:]), strides, dilations, pads, "NOTSET")
    return patches.deformed_convolution(b, x, weights, offsets, bias, mask, sliding, group, offset_group)


@translates("Col2Im")
def col2im(
    b: OnnxBuilder,
    x: Tensor,
    size: Tensor,
    window: Tensor,
    *,
    dilations: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor:
    sliding = Sliding.of(list(map(int, b.ints(window))), strides, dilations, pads)
    require(size.spec.size == window.spec.size, "the image and the window differ in their number of axes")
    return patches.fold(b, x, tuple(b.ints(size)), sliding)


@translates("AveragePool")
def average_pool(
    b: OnnxBuilder,
    x: Tensor,
    *,
    kernel_shape: list[int],
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor:
    """It works in 1, 2 and 3 spatial dimensions. What `ceil_mode` adds never counts in the divisor, as in PyTorch and
    onnxruntime. With `count_include_pad` and dilations too, runtimes disagree, so a window that overhangs the padding
    is refused.
    """
    sliding = sliding_over(x, kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
    padded = map(sum, zip(sliding.before, x.shape[2:], sliding.after))
    ends = ((n - 1) * s + reach for n, s, reach in zip(sliding.output(x.shape[2:]), sliding.stride, sliding.reach))
    if count_include_pad and max(sliding.dilation) > 1 and any(end > n for end, n in zip(ends, padded)):
        raise UnsupportedError(
            "runtimes disagree on the divisor of a dilated window that ceil_mode lets overhang the padding; "
            "export with count_include_pad=0 or ceil_mode=0"
        )
    return pooling.pool(b, "mean", Coded(x), sliding, count_padding=bool(count_include_pad))


@translates("MaxPool")
def max_pool(
    b: OnnxBuilder,
    x: Tensor,
    *,
    kernel_shape: list[int],
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    dilations: Ints = None,
    pads: Ints = None,
    storage_order: int = 0,
    strides: Ints = None,
) -> list[Tensor]:
    """It works in 1, 2 and 3 spatial dimensions."""
    sliding = sliding_over(x, kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
    result = pooling.pool(b, "max", Coded(x), sliding)
    if not any(b.outputs[1:]):
        return [result]
    places = pooling.max_pool_places(b, x, sliding)
    size = x.shape[2:]
    if storage_order:
        column_major = np.arange(math.prod(size), dtype=I64).reshape(size[::-1]).T
        places = b.gather(constant(column_major.ravel()), places)
    batch, channels = x.shape[:2]
    planes = b.reshape(b.iota(batch * channels, I64), (batch, channels, *(1,) * len(size)))
    return [result, b.map(lambda place, plane: plane * math.prod(size) + place, places, planes)]


@translates("LpPool")
def lp_pool(
    b: OnnxBuilder,
    x: Tensor,
    *,
    kernel_shape: list[int],
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    dilations: Ints = None,
    p: int = 2,
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor:
    """It works in 1, 2 and 3 spatial dimensions."""
    return pooling.lp_pool(b, x, sliding_over(x, kernel_shape, strides, dilations, pads, auto_pad, ceil_mode), p)


@translates("GlobalLpPool")
def global_lp_pool(b: OnnxBuilder, x: Tensor, *, p: int = 2) -> Tensor:
    return pooling.lp_pool(b, x, None, p)


@translates("GlobalAveragePool", "GlobalMaxPool")
def global_pool(b: OnnxBuilder, x: Tensor) -> Tensor:
    return pooling.global_pool(b, "max" if b.op_type == "GlobalMaxPool" else "mean", x)


@translates("MatMul")
def matmul(b: OnnxBuilder, x: Tensor, y: Tensor) -> Tensor:
    return b.matmul(x, y)


@translates("Einsum")
def einstein_sum(b: OnnxBuilder, first: Tensor, *others: Tensor, equation: str) -> Tensor:
    """The factors are multiplied from left to right."""
    return einsum(b, equation, [first, *others])


@translates("Gemm")
def gemm(
    b: OnnxBuilder,
    x: Tensor,
    y: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    require(y.rank == 2, f"the second factor must be a matrix, not {y.shape}")
    if transA and x.rank > 1:
        x = b.move_axis(x, -1, -2)
    if transB:
        y = b.transpose(y, (1, 0))
    return products.gemm(b, x, y, c, alpha, beta)
