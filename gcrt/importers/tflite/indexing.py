"""Translators of slices, and of operators that take indices."""

from ...compiler.nodes import Tensor
from ...core.elementwise import Operation
from ...core.errors import require
from ...core.spans import Span
from ...core.types import normalize_axis
from ...layers import indexing, scatter
from ...layers.static_cache import update_slice
from .builder import TFLiteBuilder
from .registry import Translators

translates = Translators()


@translates("SLICE", stored=True)
def plain_slice(b: TFLiteBuilder, x: Tensor, begin: Tensor, size: Tensor) -> Tensor:
    starts, counts = b.ints(begin), b.ints(size)
    ends = [n if count == -1 else start + count for start, count, n in zip(starts, counts, x.shape)]
    require(
        len(starts) == len(counts) == x.rank
        and all(0 <= start <= end <= n for start, end, n in zip(starts, ends, x.shape)),
        f"a slice of {counts} from {starts} is outside the shape {x.shape}",
    )
    return b.slice(x, dict(enumerate(map(slice, starts, ends))))


@translates("STRIDED_SLICE", stored=True)
def strided_slice(
    b: TFLiteBuilder,
    x: Tensor,
    begin: Tensor,
    end: Tensor,
    strides: Tensor,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    offset: bool = False,
) -> Tensor:
    starts, stops, steps = map(b.ints, (begin, end, strides))
    ellipses = [i for i in range(len(starts)) if ellipsis_mask >> i & 1]
    named = [i for i in range(len(starts)) if not (ellipsis_mask | new_axis_mask) >> i & 1]
    require(
        len(starts) == len(stops) == len(steps) and len(ellipses) <= 1 and len(named) <= x.rank,
        f"the slice from {starts} to {stops} by {steps} does not fit the shape {x.shape}",
    )
    axis = 0
    slices = {}
    shape: list[int] = []
    for i, (start, stop, step) in enumerate(zip(starts, stops, steps)):
        if i in ellipses:
            shape += x.shape[axis : axis + x.rank - len(named)]
            axis += x.rank - len(named)
        elif i not in named:
            shape.append(1)
        else:
            extent = x.shape[axis]
            first = None if begin_mask >> i & 1 else start
            if shrink_axis_mask >> i & 1:
                require(-extent <= (first or 0) < extent, f"the index {first} is outside axis {axis} of {x.shape}")
                slices[axis] = slice(first, (first or 0) + 1 or None)
            else:
                require(step, "the step of a slice cannot be 0")
                origin = Span.of(slice(first, None, step), extent).start if offset else 0
                slices[axis] = slice(first, None if end_mask >> i & 1 else origin + stop, step)
                shape.append(Span.of(slices[axis], extent).length)
            axis += 1
    return b.reshape(b.slice(x, slices), (*shape, *x.shape[axis:]))


@translates("DYNAMIC_UPDATE_SLICE", stored=True)
def dynamic_update_slice(b: TFLiteBuilder, x: Tensor, update: Tensor, starts: Tensor) -> Tensor:
    return update_slice(b, x, update, starts)


@translates("REVERSE_V2", stored=True)
def reverse(b: TFLiteBuilder, x: Tensor, axes: Tensor) -> Tensor:
    return b.slice(x, {normalize_axis(axis, x.rank): slice(None, None, -1) for axis in b.ints(axes)})


@translates("GATHER")
def gather(b: TFLiteBuilder, x: Tensor, indices: Tensor, *, axis: int = 0, batch_dims: int = 0) -> Tensor:
    return b.gather(x, indices, axis, batch_dims + indices.rank if batch_dims < 0 else batch_dims)


@translates("EMBEDDING_LOOKUP")
def embedding_lookup(b: TFLiteBuilder, indices: Tensor, table: Tensor) -> Tensor:
    return b.gather(table, indices)


@translates("GATHER_ND", stored=True)
def gather_nd(b: TFLiteBuilder, x: Tensor, indices: Tensor) -> Tensor:
    return b.gather_nd(x, indices)


@translates("SCATTER_ND", stored=True)
def scatter_nd(b: TFLiteBuilder, indices: Tensor, updates: Tensor, shape: Tensor) -> Tensor:
    combination: Operation = "max" if updates.dtype.kind == "b" else "add"
    return scatter.scatter_nd(b, b.full(b.ints(shape), 0, updates.dtype), indices, updates, combination)


@translates("ONE_HOT", stored=True)
def one_hot(b: TFLiteBuilder, indices: Tensor, depth: Tensor, on: Tensor, off: Tensor, *, axis: int = 0) -> Tensor:
    return indexing.one_hot(b, indices, b.integer(depth), on, off, axis)


@translates("REVERSE_SEQUENCE", stored=True)
def reverse_sequence(b: TFLiteBuilder, x: Tensor, lengths: Tensor, *, batch_dim: int = 0, seq_dim: int = 0) -> Tensor:
    return indexing.reverse_sequences(b, x, lengths, batch_dim, seq_dim)
