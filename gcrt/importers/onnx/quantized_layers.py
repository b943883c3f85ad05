"""Translators of the whole layers that onnxruntime's quantizer writes. Each is built on its float operator."""

from typing import Any

from ...compiler.nodes import Tensor
from ...core.errors import require
from ...core.types import F32
from .builder import OnnxBuilder
from .fused import embed_layer_normalization
from .fused_attention import attention
from .quantize_linear import dequantize_linear
from .recurrent import recurrent_layer
from .registry import Translators, with_attributes_of

translates = Translators()


@translates("com.microsoft.DynamicQuantizeLSTM")
@with_attributes_of(recurrent_layer)
def dynamic_quantize_lstm(
    b: OnnxBuilder,
    x: Tensor,
    weights: Tensor,
    recurrent_weights: Tensor,
    bias: Tensor | None,
    lengths: Tensor | None,
    initial_h: Tensor | None,
    initial_c: Tensor | None,
    peepholes: Tensor | None,
    scale: Tensor,
    zero: Tensor,
    recurrent_scale: Tensor,
    recurrent_zero: Tensor,
    **attributes: Any,
) -> list[Tensor]:
    """The inputs and the state stay floats, where onnxruntime rounds them to 8 bits for each product."""
    weights = _gate_weights(b, weights, scale, zero)
    recurrent_weights = _gate_weights(b, recurrent_weights, recurrent_scale, recurrent_zero)
    optional_inputs = bias, lengths, initial_h, initial_c, peepholes
    return recurrent_layer(b, x, weights, recurrent_weights, *optional_inputs, **attributes)


def _gate_weights(b: OnnxBuilder, codes: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
    """Dequantize transposed codes into (directions, 4 * H, inputs). A scale serves a direction, or one of its rows."""
    require(codes.rank == 3, f"the weights must be (directions, inputs, 4 * units), not {codes.shape}")
    count, depth, rows = codes.shape

    def by_row(parameter: Tensor) -> Tensor:
        require(parameter.shape in ((count,), (count, rows)), f"{parameter.shape} are no scales of {codes.shape}")
        return b.reshape(b.expand(b.reshape(parameter, (count, -1)), (count, rows)), [-1])

    matrix = b.reshape(b.move_axis(codes, 1, 2), (count * rows, depth))
    return b.reshape(dequantize_linear(b, matrix, by_row(scale), by_row(zero), axis=0), (count, rows, depth))


@translates("com.microsoft.QAttention")
@with_attributes_of(attention)
def quantized_attention(
    b: OnnxBuilder,
    x: Tensor,
    weights: Tensor,
    bias: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    mask: Tensor | None = None,
    x_zero: Tensor | None = None,
    weight_zero: Tensor | None = None,
    past: Tensor | None = None,
    **attributes: Any,
) -> list[Tensor]:
    x = dequantize_linear(b, x, x_scale, x_zero)
    weights = dequantize_linear(b, weights, weight_scale, weight_zero)
    return attention(b, x, weights, bias, mask, past, **attributes)


@translates("com.microsoft.QEmbedLayerNormalization")
def quantized_embed_layer_normalization(
    b: OnnxBuilder,
    tokens: Tensor,
    segments: Tensor | None,
    token_table: Tensor,
    position_table: Tensor,
    segment_table: Tensor | None,
    gain: Tensor,
    shift: Tensor,
    mask: Tensor | None,
    *parameters: Tensor | None,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,
) -> list[Tensor]:
    require(len(parameters) == 10, "the three tables, the gain and the shift need five scales and five zero points")

    def real(codes: Tensor, index: int) -> Tensor:
        scale, zero = parameters[index], parameters[5 + index]
        require(scale, f"{codes.name!r} has no scale")
        assert scale
        return dequantize_linear(b, codes, b.cast(scale, F32), zero)

    tables = real(token_table, 0), real(position_table, 1), segment_table and real(segment_table, 2)
    return embed_layer_normalization(b, tokens, segments, *tables, real(gain, 3), real(shift, 4), mask, epsilon=epsilon)
