"""Scaled dot-product attention. It is built from plain nodes, which the compiler's passes fuse into one kernel."""

import math
from typing import NamedTuple

from ..compiler import ops
from ..compiler.builder import Builder
from ..compiler.nodes import Tensor, constant
from ..core.errors import require
from ..core.formula import Formula
from ..core.types import BOOL, F32, I32


class Reach(NamedTuple):
    """The keys that a query sees: from `before` places before its own to `after` places after. None is no limit."""

    first_position: Tensor  # of the first query, among the keys; it broadcasts to the scores
    before: int | None = None
    after: int | None = None
    real_keys: Tensor | None = None  # how many there are before the padding


class Stages(NamedTuple):
    """The float32 tensors on the way to attention's result, any of which a node may want as an output."""

    scaled: Tensor
    capped: Tensor
    masked: Tensor
    shares: Tensor
    result: Tensor


def split_heads(b: Builder, x: Tensor, heads: int) -> Tensor:
    """Turn (batch, length, heads * width) into (batch, heads, length, width)."""
    require(x.rank == 3 and heads > 0 and x.shape[2] % heads == 0, f"the shape {x.shape} has no {heads} heads")
    return b.transpose(b.reshape(x, (*x.shape[:2], heads, x.shape[2] // heads)), (0, 2, 1, 3))


def join_heads(b: Builder, x: Tensor) -> Tensor:
    """Undo `split_heads`."""
    batch, heads, length, width = x.shape
    return b.reshape(b.transpose(x, (0, 2, 1, 3)), (batch, length, heads * width))


def attend(
    b: Builder,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    scale: float | None,
    cap: float,
    mask: Tensor | None,
    reach: Reach | None,
    sinks: Tensor | None = None,
) -> Stages:
    """Compute attention. `query`, `key` and `value` are (batch, heads, length, width).

    If `key` and `value` have fewer heads, neighbouring heads of `query` share one. A `cap` other than 0 squashes the
    scores with tanh. A `mask` is added to the scores, or if it is bool says which count. A query that sees no key gives
    zeros. `sinks` has a score for each head, which takes its share of the softmax and has no value.
    """
    require(query.rank == key.rank == value.rank == 4, f"{query.shape}, {key.shape} and {value.shape} must have 4 axes")
    heads = query.shape[1]
    key, value = (_for_heads(b, b.cast(x, F32), heads) for x in (key, value))
    factor = 1 / math.sqrt(query.shape[3]) if scale is None else scale
    products = b.matmul(b.cast(query, F32), b.transpose(key, (0, 1, 3, 2)))

    scaled = b.map(lambda x: x * factor, products)
    capped = b.map(lambda x: (x / cap).apply("tanh") * cap, scaled) if cap else scaled
    masked = capped
    if mask and mask.dtype == BOOL:
        masked = b.map(lambda x, counts: x.apply("select", -math.inf, counts), masked, mask)
    elif mask:
        masked = b.map(lambda x, bias: x + bias.cast(F32), masked, mask)
    if reach:
        masked = _within_reach(b, masked, reach)
    scores = masked
    if sinks:
        column = b.expand(b.along(b.cast(sinks, F32), 1, masked), (*masked.shape[:3], 1))
        scores = b.concat([masked, column], 3)
    shares = b.add(ops.Softmax((3,), zero_if_masked=True), scores)
    shares = b.slice(shares, {3: slice(masked.shape[3])})
    return Stages(scaled, capped, masked, shares, b.matmul(shares, value))


def _for_heads(b: Builder, x: Tensor, heads: int) -> Tensor:
    """Repeat each head of x, so that there are `heads` in all."""
    batch, own_heads, length, width = x.shape
    require(own_heads and heads % own_heads == 0, f"{heads} heads cannot share the {own_heads} of {x.shape}")
    if heads == own_heads:
        return x
    repeated = b.expand(b.unsqueeze(x, [2]), (batch, own_heads, heads // own_heads, length, width))
    return b.reshape(repeated, (batch, heads, length, width))


def _within_reach(b: Builder, scores: Tensor, reach: Reach) -> Tensor:
    """Set the scores of the keys that a query does not see to minus infinity."""
    rows, columns = scores.shape[2:]
    positions = b.apply("add", b.unsqueeze(b.iota(rows, I32), [1]), b.cast(reach.first_position, I32))
    before, after = reach.before, reach.after
    first = None if before is None else b.map(lambda position: position - before, positions)
    ends = [] if after is None else [b.map(lambda position: position + (after + 1), positions)]
    if reach.real_keys:
        ends.append(b.cast(reach.real_keys, I32))

    def from_first(score: Formula, key: Formula, first: Formula) -> Formula:
        return score.apply("select", -math.inf, first.apply("less_equal", key))

    def before_end(score: Formula, key: Formula, end: Formula) -> Formula:
        return score.apply("select", -math.inf, key.apply("less", end))

    keys = b.iota(columns, I32)
    if first:
        scores = b.map(from_first, scores, keys, first)
    if ends:
        scores = b.map(before_end, scores, keys, b.apply("min", *ends) if len(ends) > 1 else ends[0])
    return scores


def rotate(b: Builder, x: Tensor, cosines: Tensor, sines: Tensor, interleaved: bool) -> Tensor:
    """Apply a rotary position embedding to x (batch, heads, length, width). Angles are (batch, length, pairs).

    The first `2 * pairs` numbers of a head are pairs of neighbours if `interleaved`, and else two halves.
    """
    require(
        x.rank == 4 and cosines.rank == 3 and 2 * cosines.shape[2] <= x.shape[3],
        f"heads {x.shape} cannot be turned by the angles {cosines.shape}",
    )
    pairs = cosines.shape[2]
    turning, rest = b.split(x, 3, [2 * pairs, x.shape[3] - 2 * pairs])
    axis = 4 if interleaved else 3
    paired = b.reshape(turning, (*x.shape[:3], *((pairs, 2) if interleaved else (2, pairs))))
    cosines, sines = (b.unsqueeze(each, [1, axis]) for each in (cosines, sines))
    signed_sines = b.apply("mul", sines, b.along(constant([-1, 1], sines.dtype), axis, paired))
    partners = b.slice(paired, {axis: slice(None, None, -1)})
    turned = b.apply("add", b.apply("mul", paired, cosines), b.apply("mul", partners, signed_sines))
    return b.concat([b.reshape(turned, turning.shape), rest], 3)
