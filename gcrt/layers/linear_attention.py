"""The layers of hybrid decoders, whose state has the same size after any number of tokens."""

import math

from ..compiler import ops
from ..compiler.builder import Builder
from ..compiler.nodes import Tensor
from ..core.errors import require
from ..core.sliding import Sliding
from ..core.types import F32, round_up
from .products import float_sums


def attend_linearly(
    b: Builder,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    state: Tensor | None,
    log_decay: Tensor | None,
    rate: Tensor | None,
    scale: float | None,
) -> tuple[Tensor, Tensor]:
    """Return the results (batch, length, heads * width) and the new state (batch, heads, depth, width), in float32.

    All inputs but the state are (batch, length, heads, ...). Where one has fewer heads than `value`, neighbouring heads
    share its data. Where `query` has more, neighbouring queries share a state. A `rate` selects the delta rule.
    """
    batch, length, heads, width = value.shape
    depth = query.shape[3]
    state = b.cast(state, F32) if state else b.full((batch, heads, depth, width), 0, F32)
    require(
        state.shape == (batch, heads, depth, width),
        f"the state {state.shape} does not fit the queries {query.shape} and the values {value.shape}",
    )
    queries = max(query.shape[2] // heads, 1)
    if not length:
        return b.full((batch, 0, heads * queries * width), 0, F32), state
    rows, columns = round_up(depth, 4), round_up(width, 4)

    def part(x: Tensor, size: int, count: int = 1) -> Tensor:
        """Arrange x as `count` vectors for each head, each padded to a multiple of 4."""
        own_heads, wanted = x.shape[2], heads * count
        require(
            x.shape[:2] == (batch, length) and own_heads and wanted % own_heads == 0,
            f"the shape {x.shape} does not fit the values {value.shape}",
        )
        shared = b.expand(b.unsqueeze(b.cast(x, F32), [3]), (batch, length, own_heads, wanted // own_heads, size))
        return b.reshape(b.with_length(shared, 4, round_up(size, 4)), (batch, length, heads, count * round_up(size, 4)))

    decay = b.apply("exp", b.cast(log_decay, F32)) if log_decay else b.full((batch, length, 1, 1), 1, F32)
    factor = 1 / math.sqrt(depth) if scale is None else scale
    scaled = b.map(lambda x: x.cast(F32) * factor, query)
    parts = [part(scaled, depth, queries), part(key, depth), part(decay, depth), part(value, width)]
    tokens = b.concat([*parts, part(rate, 4)] if rate else parts, 3)
    state = b.pad(state, [0] * 4, [0, 0, rows - depth, columns - width])
    results, state = b.add_all(ops.LinearAttention(queries, delta=bool(rate)), tokens, state)
    results = b.reshape(b.slice(results, {4: slice(width)}), (batch, length, heads * queries * width))
    return results, b.slice(state, {2: slice(depth), 3: slice(width)})


def causal_conv(
    b: Builder, x: Tensor, weights: Tensor, bias: Tensor | None, state: Tensor | None, dilation: int
) -> tuple[Tensor, Tensor]:
    """Convolve x (batch, channels, length) depthwise. Also return the last inputs, as the next call's `state`."""
    require(
        x.rank == weights.rank == 3 and weights.shape[:2] == (x.shape[1], 1),
        f"the weights {weights.shape} are not one filter for each channel of {x.shape}",
    )
    batch, channels, length = x.shape
    sliding = Sliding.of(weights.shape[2:], dilation=[dilation])
    shape = (batch, channels, (weights.shape[2] - 1) * dilation)
    state = state or b.full(shape, 0, x.dtype)
    require(state.shape == shape, f"the state must have the shape {shape}, not {state.shape}")
    if not length:
        return x, state
    history = b.concat([state, x], 2)
    result = float_sums(b, ops.Conv(sliding, channels), history, weights, bias)
    return result, b.slice(history, {2: slice(length, length + shape[2])})
