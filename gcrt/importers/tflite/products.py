"""Translators of convolutions and matrix products, on floats and on 8-bit integers."""

import struct
from dataclasses import replace
from typing import Literal

import numpy as np
from tflite import Padding

from ...compiler import ops
from ...compiler.integer_nodes import Rescaling
from ...compiler.nodes import Tensor
from ...core.errors import UnsupportedError, require
from ...core.sliding import Sliding
from ...core.types import I32, Shape
from ...layers import products
from ...layers.coded import Coded
from ...layers.products import Weights
from ...layers.transposed import conv_transpose, transposed_to
from .builder import TFLiteBuilder
from .custom import C_SAME
from .registry import Translators

translates = Translators()
exact = Translators()

SameOrValid = Literal[0, 1]


def sliding_over(x: Tensor, window: Shape, stride: Shape, dilation: Shape | None, padding: int) -> Sliding:
    require(x.rank == len(stride) + 2, f"the input must have {len(stride) + 2} axes, not the shape {x.shape}")
    sliding = Sliding.of(window, stride, dilation)
    return sliding.same(x.shape[1:-1]) if padding == Padding.SAME else sliding


def _layer(
    b: TFLiteBuilder, op: ops.Conv | ops.MatMul, x: Tensor, weights: Tensor, bias: Tensor | None, x_index: int = 0
) -> Tensor:
    """Add a product. The operator has the weights as input 1, x as input `x_index`, and the bias last."""
    if not b.is_exact:
        return products.float_sums(b, op, x, weights, bias and b.real(bias, len(b.operator.inputs) - 1))

    entry = b.entry(1)
    if entry.zero is None or entry.zero.ndim:
        raise UnsupportedError("the weights of an integer layer must share one zero point")
    if bias:
        require(bias.dtype == I32, f"the bias of an 8-bit layer is int32, not {bias.dtype}")
    scales = _weights_scales(b)
    if scales.size > 1 and isinstance(op, ops.Conv):  # a transposed one runs through the channels once for each phase
        scales = np.resize(scales, weights.shape[0])
    rounding: Rescaling = "once" if b.operator.type == "FULLY_CONNECTED" else "twice"
    factors = Coded(x, b.encoding(x_index)), Weights(weights, scales, entry.zero)
    return products.weighted_sum(b, op, *factors, bias, b.result_encoding(), rounding=rounding, exact=True)


def _weights_scales(b: TFLiteBuilder) -> np.ndarray:
    """Return the scales of the weights: one, or one for each output channel."""
    scales = b.entry(1).scale
    assert scales is not None
    axis = 0
    if b.operator.type == "DEPTHWISE_CONV_2D":
        axis = 3
    elif b.operator.type == "BATCH_MATMUL":
        axis = -2 if b.operator.options.get("adj_y") else -1
    if scales.ndim and scales.shape[axis] == 1:
        raise UnsupportedError(f"the scales {scales.shape} of the weights do not run along the output channels")
    return scales


def _convolve(b: TFLiteBuilder, x: Tensor, weights: Tensor, bias: Tensor | None, sliding: Sliding) -> Tensor:
    """Convolve x, whose channels are last, with weights (O, C / groups, *window)."""
    groups = x.shape[-1] // max(weights.shape[1], 1)
    return _layer(b, ops.Conv(sliding, groups, channels_last=True), x, weights, bias)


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
    """Add a transposed convolution by weights (C, O, *window), padded as the convolution from `output` to x is."""
    full = transposed_to(sliding, x.shape[1:-1], output)
    before = sliding.same(output).before if same else sliding.before
    after = tuple(start + end - cut for start, end, cut in zip(full.before, full.after, before))
    sliding = replace(sliding, before=before, after=after)

    def convolve(op: ops.Conv, x: Tensor, weights: Tensor, bias: Tensor | None = None) -> Tensor:
        return _layer(b, op, x, weights, bias, x_index=2)

    if bias and not b.is_exact:
        bias = b.real(bias, len(b.operator.inputs) - 1)
    result = conv_transpose(b, b.move_axis(x, -1, 1), weights, bias, sliding, convolve=convolve)
    return b.move_axis(result, 1, -1)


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
    weights = b.transpose(weights, (3, 0, 1, 2))
    same = padding == C_SAME
    sliding = Sliding.of(weights.shape[2:], (stride_h, stride_w))
    output = []
    for n, stride, window in zip(x.shape[1:], sliding.stride, sliding.window):
        last_reach = min(window, (n - 1) % stride + 1) if same else window
        output.append((n - 1) * stride + last_reach)
    return _transposed(b, x, weights, bias, sliding, tuple(output), same)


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
    if adj_x:
        x = b.move_axis(x, -1, -2)
    if adj_y:
        y = b.move_axis(y, -1, -2)
    return _layer(b, ops.MatMul(), x, y, None)
