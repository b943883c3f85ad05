"""Translators of onnxruntime's own forms of attention."""

from typing import Literal

import numpy as np

from ...compiler.nodes import Tensor
from ...core.errors import UnsupportedError, require
from ...core.formula import Formula
from ...core.sizes import agree, larger
from ...core.types import F32, I32
from ...layers.attention import Reach, attend, join_heads, rotate, split_heads
from ...layers.rearranging import stack, unstack
from ...layers.static_cache import write_rows
from .builder import OnnxBuilder
from .registry import Ints, Translators

translates = Translators()

_LOWEST = float(np.finfo(F32).min)  # the score of a key in the future, where scores are an output


@translates("com.microsoft.RotaryEmbedding")
def rotary_embedding(
    b: OnnxBuilder,
    x: Tensor,
    positions: Tensor,
    cosines: Tensor,
    sines: Tensor,
    *,
    interleaved: int = 0,
    is_packed_batching: Literal[0] = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1.0,  # onnxruntime does not apply it either
) -> Tensor:
    require(x.rank in (3, 4) and cosines.rank == 2, f"{x.shape} cannot be turned by the angles {cosines.shape}")
    heads = split_heads(b, x, num_heads or x.shape[2] // (2 * cosines.shape[1])) if x.rank == 3 else x
    if positions.rank < 2:  # only the first is given
        positions = b.apply("add", b.reshape(positions, (1, 1)), b.iota(heads.shape[2], positions.dtype))
    pairs = {1: slice(rotary_embedding_dim // 2 or None)}
    turned = _turned(b, heads, positions, b.slice(cosines, pairs), b.slice(sines, pairs), interleaved)
    return join_heads(b, turned) if x.rank == 3 else turned


@translates("com.microsoft.Attention")
def attention(
    b: OnnxBuilder,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    past: Tensor | None = None,
    score_bias: Tensor | None = None,
    *,
    num_heads: int,
    do_rotary: Literal[0] = 0,
    mask_filter_value: float = -10000.0,
    past_present_share_buffer: Literal[0] = 0,
    qkv_hidden_sizes: Ints = None,
    scale: float = 0.0,
    unidirectional: int = 0,
) -> list[Tensor]:
    projected = b.apply("add", b.matmul(x, weights), bias) if bias else b.matmul(x, weights)
    parts = b.split(projected, -1, qkv_hidden_sizes or [projected.shape[-1] // 3] * 3)
    query, key, value = (split_heads(b, part, num_heads) for part in parts)
    new_keys = key.shape[2]
    if past:
        past_key, past_value = unstack(b, past, 0, 2)
        key, value = b.concat([past_key, key], 2), b.concat([past_value, value], 2)
    added = _score_offsets(b, query, key, mask, mask_filter_value, score_bias)
    reach = _causal_reach(b, query, key, new_keys) if unidirectional else None
    heads = attend(b, query, key, value, scale or None, 0, added, reach).result
    result = b.cast(join_heads(b, heads), query.dtype)
    return [result, stack(b, [key, value], 0)] if any(b.outputs[1:]) else [result]


@translates("com.microsoft.MultiHeadAttention")
def multi_head_attention(
    b: OnnxBuilder,
    query: Tensor,
    key: Tensor | None = None,
    value: Tensor | None = None,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    score_bias: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    past_length: Tensor | None = None,
    *others: Tensor | None,
    num_heads: int,
    mask_filter_value: float = -10000.0,
    scale: float = 0.0,
    unidirectional: int = 0,
) -> list[Tensor]:
    """Beam search is not supported."""
    _require_unused(others)
    parts = [part for x in (query, key, value) if x for part in _unpacked(b, x)]
    require(len(parts) == 3, "the queries, keys and values must each be given once")
    widths = [x.shape[2] if x.rank == 3 else x.shape[1] * x.shape[3] for x in parts]
    for index, own_bias in enumerate(b.split(bias, 0, widths) if bias else []):
        if parts[index].rank == 3:  # keys that come split into heads have their bias already
            parts[index] = b.apply("add", parts[index], own_bias)
    query, key, value = (split_heads(b, x, num_heads) if x.rank == 3 else x for x in parts)
    new_keys = key.shape[2]
    if past_key and past_value and past_length:  # a cache of fixed size
        if any(b.outputs[3:]):
            raise UnsupportedError("the scores of a shared cache are not implemented; export the model without them")
        held = b.reshape(b.cast(past_length, I32), [1])
        starts = b.expand(held, query.shape[:1])
        key, value = (write_rows(b, *pair, starts, 2, wraps=False) for pair in ((past_key, key), (past_value, value)))
        mask = b.with_length(mask, -1, key.shape[2]) if mask and mask.rank > 1 and mask.shape[-1] > 1 else mask
        score_bias = score_bias and b.with_length(score_bias, -1, key.shape[2])
        real_keys = b.map(lambda held: held + new_keys, held)
        reach: Reach | None = Reach(held, after=0 if unidirectional else None, real_keys=real_keys)
    else:
        if past_key and past_value:
            key, value = b.concat([past_key, key], 2), b.concat([past_value, value], 2)
        reach = _causal_reach(b, query, key, new_keys) if unidirectional else None
    added = _score_offsets(b, query, key, mask, mask_filter_value, score_bias)
    stages = attend(b, query, key, value, scale or None, 0, added, reach)
    scores = stages.masked
    if unidirectional and any(b.outputs[3:]):
        scores = b.map(lambda score: score.apply("max", _LOWEST), scores)
    return [b.cast(join_heads(b, stages.result), query.dtype), key, value, b.cast(scores, query.dtype)]


@translates("com.microsoft.DecoderMaskedMultiHeadAttention")
def decoder_masked_multi_head_attention(
    b: OnnxBuilder,
    query: Tensor,
    key: Tensor | None = None,
    value: Tensor | None = None,
    mask: Tensor | None = None,
    score_bias: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    past_length: Tensor | None = None,
    beam_width: Tensor | None = None,
    beams: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    num_heads: int,
    mask_filter_value: float = -10000.0,
    output_qk: int = 0,
    past_present_share_buffer: int = 0,
    scale: float = 0.0,
) -> list[Tensor]:
    """Beam search is not supported. The cache has the layout that onnxruntime gives it on a CPU."""
    if not key:
        query, key, value = b.split(query, -1, [query.shape[-1] // 3] * 3)
    past = past_key, past_value, past_length if past_present_share_buffer else None
    inputs = query, key, value, bias, mask, score_bias, *past, beams
    return multi_head_attention(b, *inputs, num_heads=num_heads, mask_filter_value=mask_filter_value, scale=scale)


@translates("com.microsoft.GroupQueryAttention")
def group_query_attention(
    b: OnnxBuilder,
    query: Tensor,
    key: Tensor | None,
    value: Tensor | None,
    past_key: Tensor | None,
    past_value: Tensor | None,
    last_places: Tensor,
    total: Tensor,
    cosines: Tensor | None = None,
    sines: Tensor | None = None,
    positions: Tensor | None = None,
    score_bias: Tensor | None = None,
    sinks: Tensor | None = None,
    key_scale: Tensor | None = None,
    value_scale: Tensor | None = None,
    query_norm: Tensor | None = None,
    key_norm: Tensor | None = None,
    *others: Tensor | None,
    kv_num_heads: int,
    num_heads: int,
    causal: Literal[0, 1] = 1,
    do_rotary: int = 0,
    local_window_size: int = -1,
    qk_norm_epsilon: float = 1e-6,
    qk_output: Literal[0] = 0,
    rotary_interleaved: int = 0,
    scale: float = 0.0,
    smooth_softmax: Literal[-1, 0, 1] = 0,
    softcap: float = 0.0,
) -> list[Tensor]:
    """The cache cannot be quantized, and the scores cannot be an output."""
    _require_unused((key_scale, value_scale, *others))
    if key and value:
        query = split_heads(b, query, num_heads)
        key, value = split_heads(b, key, kv_num_heads), split_heads(b, value, kv_num_heads)
    else:
        heads = [num_heads, kv_num_heads, kv_num_heads]
        query, key, value = b.split(split_heads(b, query, sum(heads)), 1, heads)
    query, key = (
        b.apply("mul", b.normalize(x, [3], qk_norm_epsilon, centre=False), norm) if norm else x
        for x, norm in ((query, query_norm), (key, key_norm))
    )

    new, held = query.shape[2], past_key.shape[2] if past_key else 0
    only_reads = bool(past_key) and key.shape[2] == 0  # another layer has written these queries' keys
    written = 0 if only_reads else new
    require(
        key.shape[2] == value.shape[2] == written,
        f"{new} queries need as many new keys and values, or none and a past; not {key.shape[2]} and {value.shape[2]}",
    )
    room = larger(b.integer(total), held)
    counts = b.reshape(b.map(lambda place: place.cast(I32) + 1, last_places), (-1, 1, 1, 1))
    # Only a cache that may grow in place needs the lengths on the host: a padded sequence writes into its middle.
    is_prompt = not held
    only_appends = room == held + written and (is_prompt or _are_full(b, last_places, room))
    if only_appends:
        starts = b.sizes(larger(held + written - new, 0), I32)
    else:
        starts = b.map(lambda count: (count - new).apply("max", 0), counts)
    if do_rotary:
        require(cosines and sines, "do_rotary needs the cosines and the sines")
        assert cosines and sines
        positions = positions or b.apply("add", b.reshape(starts, (-1, 1)), b.iota(new, I32))
        query = _turned(b, query, positions, cosines, sines, rotary_interleaved)
        key = key if only_reads else _turned(b, key, positions, cosines, sines, rotary_interleaved)

    def present(past: Tensor | None, x: Tensor) -> Tensor:
        whole = b.concat([past, x], 2) if past else x
        return whole if only_appends else _written_at(b, whole, held, counts if only_reads else starts, room)

    key, value = present(past_key, key), present(past_value, value)
    before = local_window_size - 1 if local_window_size > 0 else None
    reach = Reach(starts, before, 0 if causal else None, None if only_appends and not is_prompt else counts)
    if smooth_softmax == 1 and not sinks:
        sinks = b.full([num_heads], 0, F32)
    added = b.with_length(score_bias, -1, room) if score_bias else None
    result = attend(b, query, key, value, scale or None, softcap, added, reach, sinks).result
    return [b.cast(join_heads(b, result), query.dtype), key, value]


def _are_full(b: OnnxBuilder, last_places: Tensor, room: int) -> bool:
    """Tell whether every sequence fills all `room` places of the cache."""
    int(last_places.spec.size)  # this fixes the batch size, as each length becomes a symbol of its own
    return all(last + 1 == room for last in b.ints(last_places))


def _require_unused(inputs: tuple[Tensor | None, ...]) -> None:
    if given := [x.name for x in inputs if x]:
        raise UnsupportedError(f"the inputs {given} are not implemented; export the model without that feature")


def _turned(b: OnnxBuilder, x: Tensor, positions: Tensor, cosines: Tensor, sines: Tensor, interleaved: int) -> Tensor:
    return rotate(b, x, b.gather(cosines, positions), b.gather(sines, positions), bool(interleaved))


def _unpacked(b: OnnxBuilder, x: Tensor) -> list[Tensor]:
    """Split (batch, length, heads, parts, width) into the queries, keys or values that it holds."""
    if x.rank != 5:
        return [x]
    return [b.reshape(part, (*x.shape[:2], -1)) for part in b.split(x, 3, [1] * int(x.shape[3]))]


def _written_at(b: OnnxBuilder, whole: Tensor, held: int, starts: Tensor, room: int) -> Tensor:
    """Make a cache of `room` places from `held` old ones and the new: the old up to `starts`, the new, and zeros."""
    length = whole.shape[2]

    def source(place: Formula, start: Formula) -> Formula:
        return place.apply("select", (place - start + held).apply("min", length), place.apply("less", start))

    sources = b.map(source, b.iota(room, I32), b.reshape(starts, (-1, 1)))
    return b.gather(b.with_length(whole, 2, length + 1), sources, 2, batch_axes=1)


def _score_offsets(
    b: OnnxBuilder, query: Tensor, key: Tensor, mask: Tensor | None, lowest: float, bias: Tensor | None
) -> Tensor | None:
    """Return what the mask and the bias add to the scores.

    A mask holds a flag for each key, or each sequence's end, or all the ends and then all the starts.
    """
    batch, keys = query.shape[0], key.shape[2]
    if mask is None or (mask.rank == 2 and mask.shape[1] == 1):  # the same offset for every key changes no share
        return bias
    if mask.rank == 1:
        if mask.shape[0] == 3 * batch + 2:  # the ends, and then where the sequences would start if they were packed
            mask = b.slice(mask, {0: slice(batch)})
        require(mask.shape[0] == batch or mask.shape[0] == 2 * batch, f"the mask {mask.shape} does not fit the batch")
        bounds, places = b.reshape(b.cast(mask, I32), (-1, batch, 1)), b.iota(keys, I32)
        mask = b.apply("less", places, b.slice(bounds, {0: slice(1)}))
        if bounds.shape[0] == 2:
            mask = b.apply("and", mask, b.apply("less_equal", b.slice(bounds, {0: slice(1, 2)}), places))
    elif mask.rank > 3:
        raise UnsupportedError("a mask of four axes is not implemented; give it as an attention bias")

    def offset(flag: Formula) -> Formula:
        return Formula.constant(0).apply("select", lowest, (-flag.cast(I32)).apply("less", 0))

    offsets = b.map(offset, b.reshape(mask, (batch, 1, -1, keys)))
    return b.apply("add", offsets, b.cast(bias, F32)) if bias else offsets


def _causal_reach(b: OnnxBuilder, query: Tensor, key: Tensor, new_keys: int) -> Reach:
    """Let query i see the past and the new keys 0 to i. As in onnxruntime, the last query sees every key."""
    queries, keys = query.shape[2], key.shape[2]
    held = b.sizes(keys - new_keys, I32)
    if agree(queries, new_keys):
        return Reach(held, after=0)
    is_last = b.apply("equal", b.unsqueeze(b.iota(queries, I32), [1]), b.sizes(queries - 1, I32))
    return Reach(b.apply("select", b.sizes(keys, I32), held, is_last), after=0)
