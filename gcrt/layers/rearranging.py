"""Layers that move elements: joining tensors, and trading depth for space."""

import math
from collections.abc import Iterable, Sequence

from ..compiler.builder import Builder
from ..compiler.nodes import Tensor
from ..core.errors import require
from ..core.fixed_point import Encoding
from .coded import Coded
from .elementwise import convert


def concatenate(b: Builder, inputs: Sequence[Coded], axis: int, out: Encoding | None) -> Tensor:
    """Join the inputs along `axis`. Codes are requantized where their encoding is not `out`."""
    return b.concat([convert(b, x, out) for x in inputs], axis)


def stack(b: Builder, inputs: Iterable[Tensor], axis: int) -> Tensor:
    """Join tensors of one shape along a new `axis`."""
    return b.concat([b.unsqueeze(x, [axis]) for x in inputs], axis)


def unstack(b: Builder, x: Tensor, axis: int, count: int) -> list[Tensor]:
    """Undo `stack`. The size of `axis` must be `count`."""
    return [b.squeeze(part, [axis]) for part in b.split(x, axis, [1] * count)]


def depth_to_space(b: Builder, x: Tensor, block: Sequence[int], groups: int = 1) -> Tensor:
    """Turn x (N, groups * blocks * C, *size) into (N, groups * C, *(size * block)). TensorFlow has one group."""
    _require_blocks(x, block)
    batch, depth, *size = x.shape
    rank = len(block)
    channels = depth // math.prod(block)
    x = b.reshape(x, (batch, groups, *block, channels // max(groups, 1), *size))

    block_axes = range(2, 2 + rank)
    channel_axis = 2 + rank
    size_axes = range(3 + rank, x.rank)
    x = b.transpose(x, (0, 1, channel_axis, *interleaved(size_axes, block_axes)))
    return b.reshape(x, (batch, channels, *(n * k for n, k in zip(size, block))))


def space_to_depth(b: Builder, x: Tensor, block: Sequence[int], groups: int = 1) -> Tensor:
    """Undo `depth_to_space`."""
    _require_blocks(x, block)
    batch, channels, *size = x.shape
    size = [n // k for n, k in zip(size, block)]
    x = b.reshape(x, (batch, groups, channels // max(groups, 1), *interleaved(size, block)))

    size_axes = range(3, x.rank, 2)
    block_axes = range(4, x.rank, 2)
    x = b.transpose(x, (0, 1, *block_axes, 2, *size_axes))
    return b.reshape(x, (batch, channels * math.prod(block), *size))


def interleaved(first: Sequence[int], second: Sequence[int]) -> list[int]:
    """Return first[0], second[0], first[1], second[1], ..."""
    return [number for pair in zip(first, second) for number in pair]


def _require_blocks(x: Tensor, block: Sequence[int]) -> None:
    require(x.rank == len(block) + 2 and min(block) >= 1, f"blocks of {list(block)} do not fit the shape {x.shape}")
