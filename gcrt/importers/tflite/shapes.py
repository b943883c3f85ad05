"""Translators of operators that make shapes and constants, or only rearrange."""

import math
from collections.abc import Sequence

import numpy as np

from ...compiler.nodes import Tensor
from ...core.errors import require
from ...core.fixed_point import Encoding, whole_steps
from ...core.formula import Formula
from ...core.size_functions import litert_steps
from ...core.sizes import derive
from ...core.types import F32, F64, broadcast_shapes, normalize_axis
from ...layers import ranges, rearranging
from ...layers.coded import Coded
from .builder import TFLiteBuilder
from .registry import Translators
from .sampling import amounts, stored_zero

translates = Translators()
exact = Translators()


@translates("DENSIFY", stored=True)
def densify(b: TFLiteBuilder, x: Tensor) -> Tensor:
    """Sparse weights are made dense when the file is read."""
    return x


@translates("SHAPE", "RANK", stored=True)
def shape_of(b: TFLiteBuilder, x: Tensor) -> Tensor:
    return b.sizes(x.shape if b.operator.type == "SHAPE" else x.rank, b.operator.outputs[0].dtype)


@translates("BROADCAST_ARGS")
def broadcast_args(b: TFLiteBuilder, first: Tensor, second: Tensor) -> Tensor:
    return b.sizes(broadcast_shapes(tuple(b.ints(shape)) for shape in (first, second)), first.dtype)


@translates("BROADCAST_TO", stored=True)
def broadcast_to(b: TFLiteBuilder, x: Tensor, shape: Tensor) -> Tensor:
    return b.expand(x, b.ints(shape))


@translates("FILL", stored=True)
def fill(b: TFLiteBuilder, shape: Tensor, value: Tensor) -> Tensor:
    return b.expand(b.reshape(value, ()), b.ints(shape))


@translates("ZEROS_LIKE")
def zeros_like(b: TFLiteBuilder, x: Tensor) -> Tensor:
    return b.full(x.shape, 0, x.dtype)


@translates("RANGE")
def arange(b: TFLiteBuilder, start: Tensor, limit: Tensor, step: Tensor) -> Tensor:
    first, end, delta = map(b.scalar, (start, limit, step))
    count = derive(litert_steps, first, end, delta, F32 if start.dtype == F32 else F64)
    require(count >= 0, f"steps of {delta} never lead from {first} to {end}")
    if start.dtype != F32:
        count = ranges.steps_before(first, end, delta)
    return ranges.arange(b, first, delta, count, start.dtype)


@translates("RESHAPE", stored=True)
def reshape(b: TFLiteBuilder, x: Tensor, shape: Tensor | None = None, *, new_shape: Sequence[int] = ()) -> Tensor:
    if shape and shape.rank == 1:
        return b.reshape(x, b.ints(shape))
    if not new_shape and x.spec.size != 1:  # some converters leave the shape to the result's declaration
        return b.reshape(x, b.operator.outputs[0].shape)
    return b.reshape(x, () if list(new_shape) == [0] and x.spec.size else new_shape)  # old files write a scalar as [0]


@translates("SQUEEZE", stored=True)
def squeeze(b: TFLiteBuilder, x: Tensor, *, squeeze_dims: Sequence[int] = ()) -> Tensor:
    return b.squeeze(x, squeeze_dims or [axis for axis, n in enumerate(x.shape) if n == 1])


@translates("EXPAND_DIMS", stored=True)
def expand_dims(b: TFLiteBuilder, x: Tensor, axis: Tensor) -> Tensor:
    return b.unsqueeze(x, b.ints(axis))


@translates("TRANSPOSE", stored=True)
def transpose(b: TFLiteBuilder, x: Tensor, order: Tensor) -> Tensor:
    return b.transpose(x, b.ints(order))


@translates("TILE", stored=True)
def tile(b: TFLiteBuilder, x: Tensor, repeats: Tensor) -> Tensor:
    return b.tile(x, b.ints(repeats))


@translates("CONCATENATION")
def concatenation(b: TFLiteBuilder, first: Tensor, *others: Tensor, axis: int = 0) -> Tensor:
    return b.concat([x if x.rank else b.reshape(x, [1]) for x in (first, *others)], axis)


@exact("CONCATENATION")
def exact_concatenation(b: TFLiteBuilder, first: Tensor, *others: Tensor, axis: int = 0) -> Tensor:
    """uint8 inputs may each have a scale of their own."""
    out = b.result_encoding()

    def rescaled(x: Tensor, source: Encoding) -> Tensor:
        if Coded(x, source).has_codes_of(out):
            return x
        ratio = np.float32(source.scale) * (1 / np.float32(out.scale))
        steps = Formula.input(0, x.dtype).cast(F32) * float(ratio) - float(source.zero * ratio)
        return b.tabulate(x, out.saturate(whole_steps(steps, "away")).evaluate)

    parts = [rescaled(x, b.encoding(index)) for index, x in enumerate([first, *others])]
    return concatenation(b, *parts, axis=axis)


@translates("PACK", stored=True)
def pack(b: TFLiteBuilder, first: Tensor, *others: Tensor, axis: int = 0) -> Tensor:
    return rearranging.stack(b, [first, *others], axis)


@translates("UNPACK", stored=True)
def unpack(b: TFLiteBuilder, x: Tensor, *, axis: int = 0) -> list[Tensor]:
    return rearranging.unstack(b, x, axis, len(b.operator.outputs))


@translates("SPLIT", stored=True)
def split(b: TFLiteBuilder, axis: Tensor, x: Tensor) -> list[Tensor]:
    along = normalize_axis(b.integer(axis), x.rank)
    count = len(b.operator.outputs)
    return b.split(x, along, [x.shape[along] // count] * count)


@translates("SPLIT_V", stored=True)
def split_sizes(b: TFLiteBuilder, x: Tensor, sizes: Tensor, axis: Tensor) -> list[Tensor]:
    along = normalize_axis(b.integer(axis), x.rank)
    given = b.ints(sizes)
    rest = x.shape[along] - sum(size for size in given if size != -1)
    return b.split(x, along, [rest if size == -1 else size for size in given])


@translates("DEPTH_TO_SPACE", "SPACE_TO_DEPTH", stored=True)
def depth_and_space(b: TFLiteBuilder, x: Tensor, *, block_size: int) -> Tensor:
    rearrange = rearranging.depth_to_space if b.operator.type == "DEPTH_TO_SPACE" else rearranging.space_to_depth
    return b.move_axis(rearrange(b, b.move_axis(x, -1, 1), (block_size, block_size)), 1, -1)


def _blocks(b: TFLiteBuilder, x: Tensor, block_shape: Tensor) -> list[int]:
    block = b.ints(block_shape)
    require(0 < len(block) < x.rank and min(block) > 0, f"blocks of {block} do not fit the shape {x.shape}")
    return block


def _on_block_axes(x: Tensor, numbers: list[int]) -> list[int]:
    """Return one number for each axis of x: `numbers` for those after the batch, and 0 for the others."""
    return [0, *numbers] + [0] * (x.rank - 1 - len(numbers))


@translates("SPACE_TO_BATCH_ND", stored=True)
def space_to_batch(b: TFLiteBuilder, x: Tensor, block_shape: Tensor, pairs: Tensor) -> Tensor:
    block = _blocks(b, x, block_shape)
    rank = len(block)
    before, after = amounts(b, pairs, rank)
    x = b.pad(x, _on_block_axes(x, before), _on_block_axes(x, after), value=stored_zero(b))
    batch = x.shape[0]
    size = [n // k for n, k in zip(x.shape[1:], block)]
    rest = x.shape[1 + rank :]
    x = b.reshape(x, (batch, *rearranging.interleaved(size, block), *rest))

    first_of_rest = 1 + 2 * rank
    size_axes = range(1, first_of_rest, 2)
    block_axes = range(2, first_of_rest, 2)
    x = b.transpose(x, (*block_axes, 0, *size_axes, *range(first_of_rest, x.rank)))
    return b.reshape(x, (batch * math.prod(block), *size, *rest))


@translates("BATCH_TO_SPACE_ND", stored=True)
def batch_to_space(b: TFLiteBuilder, x: Tensor, block_shape: Tensor, crops: Tensor) -> Tensor:
    block = _blocks(b, x, block_shape)
    rank = len(block)
    batch = x.shape[0] // math.prod(block)
    size = [n * k for n, k in zip(x.shape[1:], block)]
    rest = x.shape[1 + rank :]
    x = b.reshape(x, (*block, batch, *x.shape[1:]))

    first_of_rest = 1 + 2 * rank
    block_axes = range(rank)
    size_axes = range(rank + 1, first_of_rest)
    x = b.transpose(x, (rank, *rearranging.interleaved(size_axes, block_axes), *range(first_of_rest, x.rank)))
    x = b.reshape(x, (batch, *size, *rest))
    before, after = amounts(b, crops, rank)
    return b.pad(x, _on_block_axes(x, [-n for n in before]), _on_block_axes(x, [-n for n in after]))
