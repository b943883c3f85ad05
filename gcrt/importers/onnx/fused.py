"""Translators of the operators that onnxruntime's optimizers fuse. They come apart, for gcrt's passes to fuse again."""

from typing import Any, Literal

from ...compiler.nodes import Tensor
from ...core.errors import require
from ...core.formula import Formula
from ...core.types import F32, I32
from ...layers.activations import swish
from ...layers.normalization import layer_norm
from . import layers, quantize_linear
from .builder import OnnxBuilder
from .elementwise import ACTIVATIONS
from .registry import Translators, with_attributes_of

translates = Translators()

ConvActivation = Literal["Relu", "Tanh", "Sigmoid", "LeakyRelu", "Clip", "HardSigmoid", "HardSwish"]
GemmActivation = Literal[ConvActivation, "Elu", "Selu", "Softplus", "Softsign", "ThresholdedRelu"]

_FORMULAS: dict[str, Any] = ACTIVATIONS | {"Clip": Formula.clip}
_PARAMETERS = {"Clip": 2, "Elu": 1, "HardSigmoid": 2, "LeakyRelu": 1, "Selu": 2, "ThresholdedRelu": 1}


def _plus(b: OnnxBuilder, x: Tensor, *others: Tensor | None) -> Tensor:
    for other in filter(None, others):
        x = b.apply("add", x, other)
    return x


def _activated(b: OnnxBuilder, x: Tensor, activation: str | None, parameters: list[float]) -> Tensor:
    if activation is None:
        return x
    count = _PARAMETERS.get(activation, 0)
    require(len(parameters) >= count, f"{activation} needs {count} parameter(s), not {parameters}")
    return b.map(lambda x: _FORMULAS[activation](x, *parameters[:count]), x)


@translates("com.microsoft.Gelu", "com.microsoft.BiasGelu", "com.microsoft.FastGelu")
def gelu(b: OnnxBuilder, x: Tensor, bias: Tensor | None = None) -> Tensor:
    return b.apply("gelu_tanh" if "Fast" in b.op_type else "gelu", _plus(b, x, bias))


@translates("com.microsoft.QuickGelu")
def quick_gelu(b: OnnxBuilder, x: Tensor, *, alpha: float = 1.702) -> Tensor:
    return b.map(lambda x: swish(x, alpha), x)


@translates("com.microsoft.FusedConv")
@with_attributes_of(layers.conv)
def fused_conv(
    b: OnnxBuilder,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    *,
    activation: ConvActivation | None = None,
    activation_params: list[float] | None = None,
    **attributes: Any,
) -> Tensor:
    sums = layers.conv(b, x, weights, bias, **attributes)
    return _activated(b, _plus(b, sums, residual), activation, activation_params or [])


@translates("com.microsoft.FusedGemm")
@with_attributes_of(layers.gemm)
def fused_gemm(
    b: OnnxBuilder,
    x: Tensor,
    y: Tensor,
    c: Tensor | None = None,
    *,
    activation: GemmActivation,
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    activation_gamma: float | None = None,
    **attributes: Any,
) -> Tensor:
    sums = layers.gemm(b, x, y, c, **attributes)
    parameters = [each for each in (activation_alpha, activation_beta, activation_gamma) if each is not None]
    return _activated(b, sums, activation, parameters)


@translates("com.microsoft.FusedMatMul")
def fused_matmul(
    b: OnnxBuilder,
    x: Tensor,
    y: Tensor,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Tensor:
    def arranged(factor: Tensor, is_batch_inside: int, is_transposed: int) -> Tensor:
        factor = b.move_axis(factor, 0, -2) if is_batch_inside else factor
        return b.move_axis(factor, -1, -2) if is_transposed and factor.rank > 1 else factor

    product = b.matmul(arranged(x, transBatchA, transA), arranged(y, transBatchB, transB))
    return product if alpha == 1 else b.map(lambda x: x * alpha, product)


@translates("com.microsoft.MatMulIntegerToFloat")
def matmul_integer_to_float(
    b: OnnxBuilder,
    x: Tensor,
    w: Tensor,
    x_scale: Tensor,
    w_scale: Tensor,
    x_zero: Tensor | None = None,
    w_zero: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    def real(total: Formula, first: Formula, second: Formula) -> Formula:
        return (total.cast(F32) * (first.cast(F32) * second.cast(F32))).cast(x_scale.dtype)

    sums = quantize_linear.quantized_matmul(b, x, x_zero, w, w_zero, lambda total: b.map(real, total, x_scale, w_scale))
    return _plus(b, sums, bias)


@translates("com.microsoft.DynamicQuantizeMatMul")
def dynamic_quantize_matmul(
    b: OnnxBuilder, x: Tensor, w: Tensor, w_scale: Tensor, w_zero: Tensor | None = None, bias: Tensor | None = None
) -> Tensor:
    codes, scale, zero = quantize_linear.dynamic_quantize_linear(b, x)
    return matmul_integer_to_float(b, codes, w, scale, w_scale, zero, w_zero, bias)


@translates("SimplifiedLayerNormalization")
def simplified_layer_normalization(
    b: OnnxBuilder, x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> list[Tensor]:
    result, _, inverse_deviation = layer_norm(b, x, scale, None, axis, epsilon, centre=False)
    return [result, inverse_deviation]


@translates("com.microsoft.SkipLayerNormalization")
def skip_layer_normalization(
    b: OnnxBuilder,
    x: Tensor,
    skip: Tensor,
    scale: Tensor,
    shift: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
) -> list[Tensor]:
    total = _plus(b, x, bias, skip)
    return [*layer_norm(b, total, scale, shift, -1, epsilon), total]


@translates("com.microsoft.SkipSimplifiedLayerNormalization")
def skip_simplified_layer_normalization(
    b: OnnxBuilder, x: Tensor, skip: Tensor, scale: Tensor, bias: Tensor | None = None, *, epsilon: float = 1e-12
) -> list[Tensor]:
    total = _plus(b, x, bias, skip)
    return [*layer_norm(b, total, scale, None, -1, epsilon, centre=False), total]


@translates("com.microsoft.EmbedLayerNormalization")
def embed_layer_normalization(
    b: OnnxBuilder,
    tokens: Tensor,
    segments: Tensor | None,
    token_table: Tensor,
    position_table: Tensor,
    segment_table: Tensor | None,
    scale: Tensor,
    shift: Tensor,
    mask: Tensor | None = None,
    positions: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,
) -> list[Tensor]:
    require(tokens.rank == 2, f"the tokens must be (batch, length), not {tokens.shape}")
    total = _plus(
        b,
        b.gather(token_table, tokens),
        b.gather(position_table, positions or b.iota(tokens.shape[1], I32)),
        b.gather(segment_table, segments) if segment_table and segments else None,
    )
    lengths = b.reduce("sum", mask, [1], keep=False) if mask else b.full(tokens.shape[:1], 0, I32)
    return [layer_norm(b, total, scale, shift, -1, epsilon).result, lengths, total]
