"""Translators of the operators that onnxruntime's optimizer writes into diffusion models."""

from typing import Any, Literal

from ...compiler.nodes import Tensor
from ...core.errors import require
from ...layers.activations import swish
from ...layers.normalization import group_norm
from .builder import OnnxBuilder
from .layers import conv
from .registry import Translators, with_attributes_of

translates = Translators()


@translates("com.microsoft.BiasAdd")
def bias_add(b: OnnxBuilder, x: Tensor, bias: Tensor, skip: Tensor) -> Tensor:
    return b.apply("add", b.apply("add", x, bias), skip)


@translates("com.microsoft.BiasSplitGelu")
def bias_split_gelu(b: OnnxBuilder, x: Tensor, bias: Tensor) -> Tensor:
    require(x.rank, "a scalar has no halves")
    value, gate = b.split(b.apply("add", x, bias), -1, [x.shape[-1] // 2] * 2)
    return b.map(lambda value, gate: value * gate.apply("gelu"), value, gate)


@translates("com.microsoft.GroupNorm", "com.microsoft.SkipGroupNorm")
def skip_group_norm(
    b: OnnxBuilder,
    x: Tensor,
    gamma: Tensor,
    beta: Tensor,
    skip: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    activation: Literal[0, 1],
    groups: int,
    channels_last: int = 1,
    epsilon: float = 1e-5,
) -> list[Tensor]:
    require(x.rank == 4, f"expected 4 axes, not the shape {x.shape}")
    axis = 3 if channels_last else 1
    if skip:  # one of (N, C) is the same for all pixels
        x = b.apply("add", x, b.unsqueeze(skip, [1, 2] if channels_last else [2, 3]) if skip.rank == 2 else skip)
    if bias:
        x = b.apply("add", x, b.along(bias, axis, x))
    y = group_norm(b, b.move_axis(x, axis, 1), gamma, beta, groups, epsilon)
    y = b.map(swish, y) if activation else y
    return [b.move_axis(b.cast(y, x.dtype), 1, axis), x]


@translates("com.microsoft.NhwcConv")
@with_attributes_of(conv)
def nhwc_conv(b: OnnxBuilder, x: Tensor, weights: Tensor, bias: Tensor | None = None, **attributes: Any) -> Tensor:
    x, weights = b.move_axis(x, -1, 1), b.move_axis(weights, -1, 1)
    return b.move_axis(conv(b, x, weights, bias, **attributes), 1, -1)
