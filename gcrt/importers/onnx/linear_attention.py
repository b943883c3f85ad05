"""Translators of the layers of hybrid decoders: linear attention, its convolution and its gates."""

from typing import Literal

import numpy as np

from ...compiler.nodes import Tensor, constant
from ...core.errors import require
from ...core.formula import Formula
from ...core.types import F32
from ...layers.activations import swish
from ...layers.linear_attention import attend_linearly, causal_conv
from .builder import OnnxBuilder
from .registry import Translators

translates = Translators()


@translates("LinearAttention", "com.microsoft.LinearAttention")
def linear_attention(
    b: OnnxBuilder,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    state: Tensor | None = None,
    decay: Tensor | None = None,
    beta: Tensor | None = None,
    *,
    kv_num_heads: int,
    q_num_heads: int,
    chunk_size: int = 64,  # only a hint
    scale: float = 0.0,
    state_window: Literal[0] = 0,
    update_rule: Literal["linear", "gated", "delta", "gated_delta"] = "gated_delta",
    v_num_heads: int = 0,
) -> list[Tensor]:
    is_gated, is_delta = "gated" in update_rule, "delta" in update_rule
    require(decay or not is_gated, f"the rule {update_rule!r} needs a decay")
    require(beta or not is_delta, f"the rule {update_rule!r} needs a beta")
    heads = v_num_heads or kv_num_heads
    query, value = _in_heads(b, query, q_num_heads), _in_heads(b, value, heads)
    key = _in_groups_of(b, key, query.shape[3])
    decay = _in_heads(b, decay, heads) if decay and is_gated else None
    beta = _in_groups_of(b, beta, 1) if beta and is_delta else None
    result, present = attend_linearly(b, query, key, value, state, decay, beta, scale or None)
    states = [present]
    if any(b.outputs[2:]):  # the state after each token, whose rows are what unit vectors read from it
        (batch, length), depth = query.shape[:2], int(query.shape[3])
        units = b.expand(constant(np.tile(np.eye(depth), (heads, 1)), F32), (batch, length, 1, 1))
        rows, _ = attend_linearly(b, units, key, value, state, decay, beta, 1)
        states.append(b.reshape(rows, (batch, length, *present.shape[1:])))
    return [b.cast(result, query.dtype), *(b.cast(each, (state or query).dtype) for each in states)]


@translates("CausalConvWithState", "com.microsoft.CausalConvWithState")
def causal_conv_with_state(
    b: OnnxBuilder,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    state: Tensor | None = None,
    *,
    activation: Literal["none", "silu", "swish"] = "none",
    channels_last: int = 0,
    dilation: int = 1,
    ndim: Literal[1] = 1,
    state_window: Literal[0] = 0,
) -> list[Tensor]:
    """It works in 1 spatial dimension only."""

    def channels_first(x: Tensor) -> Tensor:
        require(x.rank >= 3, f"the shape {x.shape} has no channels")
        return b.transpose(b.reshape(x, (*x.shape[:2], weights.shape[0])), (0, 2, 1))

    channels = x.shape[2:]
    if channels_last:
        x, state = channels_first(x), state and channels_first(state)
    result, state = causal_conv(b, x, weights, bias, state, dilation)
    results = [result if activation == "none" else b.map(swish, result), state]
    if channels_last:
        return [b.reshape(b.transpose(y, (0, 2, 1)), (y.shape[0], y.shape[2], *channels)) for y in results]
    return results


@translates("com.microsoft.LinearAttentionGate")
def linear_attention_gate(
    b: OnnxBuilder, x: Tensor, bias: Tensor, scale: Tensor, rate: Tensor | None = None
) -> list[Tensor]:
    def decay(x: Formula, bias: Formula, scale: Formula) -> Formula:
        return (scale.cast(F32) * (x.cast(F32) + bias.cast(F32)).apply("softplus")).cast(x.dtype)

    return [b.map(decay, x, bias, scale), *([b.apply("sigmoid", rate)] if rate else [])]


@translates("com.microsoft.GatedRMSNorm")
def gated_rms_norm(
    b: OnnxBuilder,
    x: Tensor,
    scale: Tensor,
    gate: Tensor,
    *,
    activation: Literal["silu", "swish", "sigmoid"] = "silu",
    epsilon: float = 1e-5,
) -> Tensor:
    size = scale.spec.size
    require(
        x.rank and size and x.shape[-1] % size == 0 and gate.shape == x.shape,
        f"the scale {scale.shape} and the gate {gate.shape} do not fit {x.shape}",
    )

    def gated(normal: Formula, scale: Formula, gate: Formula) -> Formula:
        gate = gate.cast(F32)
        opening = gate.apply("sigmoid") if activation == "sigmoid" else swish(gate)
        return (normal * scale.cast(F32) * opening).cast(x.dtype)

    shape = (*x.shape[:-1], x.shape[-1] // size, size)
    normal = b.normalize(b.reshape(b.cast(x, F32), shape), [-1], epsilon, centre=False)
    return b.reshape(b.map(gated, normal, scale, b.reshape(gate, shape)), x.shape)


@translates("com.microsoft.GatedAdd")
def gated_add(b: OnnxBuilder, x: Tensor, y: Tensor, gate: Tensor, gate_weights: Tensor | None = None) -> Tensor:
    gate = b.apply("sigmoid", b.matmul(gate, gate_weights)) if gate_weights else gate
    return b.apply("add", x, b.apply("mul", y, gate))


def _in_heads(b: OnnxBuilder, x: Tensor, heads: int) -> Tensor:
    require(x.rank == 3 and heads > 0 and x.shape[2] % heads == 0, f"the shape {x.shape} has no {heads} heads")
    return _in_groups_of(b, x, x.shape[2] // heads)


def _in_groups_of(b: OnnxBuilder, x: Tensor, width: int) -> Tensor:
    require(x.rank == 3 and width > 0 and x.shape[2] % width == 0, f"the shape {x.shape} has no heads of {width}")
    return b.reshape(x, (*x.shape[:2], x.shape[2] // width, width))
