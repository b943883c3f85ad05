"""Translators of convolutions and matrix products, on floats and on 8-bit integers."""

import struct
from dataclasses import replace
from typing import Literal

import numpy as np
from tflite import Padding

from ...core.errors import UnsupportedError, require
from ...core.fixed_point import multiplier_and_shift
from ...core.sliding import Sliding
from ...core.types import I32, Shape
from ...graph import ops
from ...graph.graph import Tensor, constant
from ...graph.quantized import product
from ...graph.transposed import conv_transpose, transposed_to
from .builder import TFLiteBuilder, is_exact
from .registry import exact, translates

SameOrValid = Literal[0, 1]


def sliding_over(x: Tensor, window: Shape, stride: Shape, dilation: Shape | None, padding: int) -> Sliding:
    require(x.rank == len(stride) + 2, f"the input must have {len(stride) + 2} axes, not the shape {x.shape}")
    sliding = Sliding.of(window, stride, dilation)
    return sliding.same(x.shape[1:-1]) if padding == Padding.SAME else sliding


def _layer(
    b: TFLiteBuilder, op: ops.Conv | ops.MatMul, x: Tensor, weights: Tensor, bias: Tensor | None, x_index: int = 0
) -> Tensor:
    """The weights are the operator's input 1, rearranged for `op`; x is its input `x_index`, and the bias its last."""
    if not is_exact(b.operator):
        bias = bias and b.real(bias, len(b.operator.inputs) - 1)
        if bias and isinstance(op, ops.MatMul):
            return b.apply("add", b.add(op, x, weights), b.along(bias, -1, weights))
        return b.add(op, x, weights, *filter(None, [bias]))
    total = product(b, op, x, constant(b.encoding(x_index).zero), weights, _weights_zero(b))
    return _requantized(b, total, bias, -1, x_index)


def _weights_zero(b: TFLiteBuilder) -> Tensor:
    zero = b.entry(1).zero
    if zero is None or zero.ndim:
        raise UnsupportedError("the weights of an integer layer must share one zero point")
    return constant(zero)


def _requantized(b: TFLiteBuilder, total: Tensor, bias: Tensor | None, axis: int, x_index: int) -> Tensor:
    """From int32 sums whose `axis` runs through the output channels, perhaps several times."""
    kind, entry, out = b.operator.type, b.entry(1), b.result_encoding()
    assert entry.scale is not None
    channels = {"DEPTHWISE_CONV_2D": 3, "BATCH_MATMUL": len(entry.shape) - 1 - b.operator.options.get("adj_y", 0)}
    if entry.scale.ndim and entry.scale.shape[channels.get(kind, 0)] == 1:
        raise UnsupportedError(f"the scales {entry.scale.shape} of the weights do not run along the output channels")

    # LiteRT multiplies the two scales in float64, and its fully connected kernel rounds only once.
    scales = b.encoding(x_index).scale * entry.scale.astype(np.float64)
    row = "rescale_once" if kind == "FULLY_CONNECTED" else "rescale"
    factors = [
        b.along(constant(np.resize(part, total.shape[axis])), axis, total) if part.ndim else constant(part)
        for part in multiplier_and_shift(scales / out.scale)
    ]
    if bias:
        require(bias.dtype == I32, f"the bias of an 8-bit layer is int32, not {bias.dtype}")
        total = b.apply("add", total, b.along(bias, axis, total))
    return b.map(lambda total, *factor: out.saturate(total.apply(row, *factor)), total, *factors)


def _convolve(b: TFLiteBuilder, x: Tensor, weights: Tensor, bias: Tensor | None, sliding: Sliding) -> Tensor:
    """Weights are (O, C / groups, *window). Zeros that were put around the input become the convolution's padding."""
    padded = b.padded.get(x)
    if padded and not any(amounts[axis] for amounts in (padded.before, padded.after) for axis in (0, -1)):
        before, after = (
            tuple(map(sum, zip(own, amounts[1:-1])))
            for own, amounts in ((sliding.before, padded.before), (sliding.after, padded.after))
        )
        x, sliding = padded.core, replace(sliding, before=before, after=after)
    return _layer(b, ops.Conv(sliding, x.shape[-1] // max(weights.shape[1], 1), True), x, weights, bias)


@translates("CONV_2D", "DEPTHWISE_CONV_2D")
@exact("CONV_2D", "DEPTHWISE_CONV_2D")
def conv(
    b: TFLiteBuilder,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    *,
    padding: SameOrValid,
    stride_h: int,
    stride_w: int,
    dilation_h_factor: int,
    dilation_w_factor: int,
) -> Tensor:
    weights = b.transpose(weights, (0, 3, 1, 2) if b.operator.type == "CONV_2D" else (3, 0, 1, 2))
    dilation = (dilation_h_factor, dilation_w_factor)
    return _convolve(b, x, weights, bias, sliding_over(x, weights.shape[2:], (stride_h, stride_w), dilation, padding))


def _transposed(
    b: TFLiteBuilder, x: Tensor, weights: Tensor, bias: Tensor | None, sliding: Sliding, output: Shape, same: bool
) -> Tensor:
    """Weights are (C, O, *window). The padding is that of the convolution from `output` back to the input."""
    full = transposed_to(sliding, x.shape[1:-1], output)
    before = sliding.same(output).before if same else sliding.before
    after = tuple(start + end - cut for start, end, cut in zip(full.before, full.after, before))
    x, sliding = b.move_axis(x, -1, 1), replace(sliding, before=before, after=after)
    if not is_exact(b.operator):
        bias = bias and b.real(bias, len(b.operator.inputs) - 1)
        return b.move_axis(conv_transpose(b, x, weights, bias, sliding), 1, -1)

    def convolve(op: ops.Conv, x: Tensor, weights: Tensor, bias: Tensor | None = None) -> Tensor:
        total = product(b, op, x, constant(b.encoding(2).zero), weights, _weights_zero(b))
        return _requantized(b, total, bias, 1, 2)

    return b.move_axis(conv_transpose(b, x, weights, bias, sliding, convolve=convolve), 1, -1)


@translates("TRANSPOSE_CONV")
@exact("TRANSPOSE_CONV")
def transpose_conv(
    b: TFLiteBuilder,
    shape: Tensor,
    weights: Tensor,
    x: Tensor,
    bias: Tensor | None = None,
    *,
    padding: SameOrValid,
    stride_h: int,
    stride_w: int,
) -> Tensor:
    weights = b.transpose(weights, (3, 0, 1, 2))
    sliding = Sliding.of(weights.shape[2:], (stride_h, stride_w))
    return _transposed(b, x, weights, bias, sliding, tuple(b.ints(shape)[1:-1]), padding == Padding.SAME)


@translates("CONV_3D")
def conv_3d(
    b: TFLiteBuilder,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    *,
    padding: SameOrValid,
    stride_d: int,
    stride_h: int,
    stride_w: int,
    dilation_d_factor: int,
    dilation_h_factor: int,
    dilation_w_factor: int,
) -> Tensor:
    weights = b.transpose(weights, (4, 3, 0, 1, 2))
    stride, dilation = (stride_d, stride_h, stride_w), (dilation_d_factor, dilation_h_factor, dilation_w_factor)
    return _convolve(b, x, weights, bias, sliding_over(x, weights.shape[2:], stride, dilation, padding))


@translates("CONV_3D_TRANSPOSE")
def conv_3d_transpose(
    b: TFLiteBuilder,
    shape: Tensor,
    weights: Tensor,
    x: Tensor,
    bias: Tensor | None = None,
    *,
    padding: SameOrValid,
    stride_d: int,
    stride_h: int,
    stride_w: int,
    dilation_d_factor: int,
    dilation_h_factor: int,
    dilation_w_factor: int,
) -> Tensor:
    weights = b.transpose(weights, (4, 3, 0, 1, 2))
    dilation = (dilation_d_factor, dilation_h_factor, dilation_w_factor)
    sliding = Sliding.of(weights.shape[2:], (stride_d, stride_h, stride_w), dilation)
    return _transposed(b, x, weights, bias, sliding, tuple(b.ints(shape)[1:-1]), padding == Padding.SAME)


@translates("Convolution2DTransposeBias")
def mediapipe_transpose_conv(
    b: TFLiteBuilder, x: Tensor, weights: Tensor, bias: Tensor, *, custom_options: bytes
) -> Tensor:
    """MediaPipe's custom operator."""
    require(len(custom_options) >= 12, "the custom options must hold the padding and two strides")
    padding, stride_w, stride_h = struct.unpack_from("<3i", custom_options)
    weights, same = b.transpose(weights, (3, 0, 1, 2)), padding == 1
    sliding = Sliding.of(weights.shape[2:], (stride_h, stride_w))
    output = tuple(
        (n - 1) * stride + (min(window, (n - 1) % stride + 1) if same else window)
        for n, stride, window in zip(x.shape[1:], sliding.stride, sliding.window)
    )
    return _transposed(b, x, weights, bias, sliding, output, same)


@translates("FULLY_CONNECTED")
@exact("FULLY_CONNECTED")
def fully_connected(
    b: TFLiteBuilder,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    *,
    keep_num_dims: bool = False,
    weights_format: Literal[0] = 0,
) -> Tensor:
    """Shuffled weights are not supported."""
    weights = b.transpose(weights, (1, 0))
    rows = x if keep_num_dims and x.rank > 1 else b.reshape(x, (-1, weights.shape[0]))
    result = _layer(b, ops.MatMul(), rows, weights, bias)
    return b.reshape(result, (*x.shape[:-1], weights.shape[1])) if keep_num_dims else result


@translates("BATCH_MATMUL")
@exact("BATCH_MATMUL")
def batch_matmul(b: TFLiteBuilder, x: Tensor, y: Tensor, *, adj_x: bool = False, adj_y: bool = False) -> Tensor:
    x, y = (b.move_axis(matrices, -1, -2) if flipped else matrices for matrices, flipped in ((x, adj_x), (y, adj_y)))
    return _layer(b, ops.MatMul(), x, y, None)
