"""Translators of operators that pick elements by index or by position."""

import math
from collections.abc import Callable
from functools import partial
from typing import Literal

from ...compiler.nodes import Tensor, constant
from ...core.errors import require
from ...core.sizes import larger, smaller
from ...core.sliding import Sliding
from ...core.types import I32, I64, normalize_axis
from ...layers import indexing, scatter
from .builder import OnnxBuilder
from .registry import Ints, Translators
from .values import dtype_of

translates = Translators()

Reduction = Literal["none", "add", "mul", "max", "min", "mean"]


@translates("Gather")
def gather(b: OnnxBuilder, x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return b.gather(x, indices, axis)


@translates("GatherElements")
def gather_elements(b: OnnxBuilder, x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return b.gather_elements(x, indices, axis)


@translates("GatherND")
def gather_nd(b: OnnxBuilder, x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    return b.gather_nd(x, indices, batch_dims)


@translates("ScatterND")
def scatter_nd(
    b: OnnxBuilder,
    x: Tensor,
    indices: Tensor,
    updates: Tensor,
    *,
    reduction: Reduction = "none",
) -> Tensor:
    """An element's last update wins. A sum is the same in every run; its terms may be added in any order."""
    return _reduced(b, partial(scatter.scatter_nd, b), x, indices, updates, reduction)


def _reduced(
    b: OnnxBuilder, write: Callable[..., Tensor], x: Tensor, indices: Tensor, updates: Tensor, reduction: Reduction
) -> Tensor:
    """Scatter with `write` under ONNX's `reduction`. A mean includes the element that x had."""
    if reduction != "mean":
        return write(x, indices, updates, combination=None if reduction == "none" else reduction)
    sums = write(x, indices, updates, combination="add")
    counts = write(b.full(x.shape, 1, I32), indices, b.full(updates.shape, 1, I32), combination="add")
    return b.map(lambda s, n: s.apply("div" if s.dtype.kind == "f" else "floor_div", n.cast(s.dtype)), sums, counts)


@translates("ScatterElements", "Scatter")
def scatter_elements(
    b: OnnxBuilder,
    x: Tensor,
    indices: Tensor,
    updates: Tensor,
    *,
    axis: int = 0,
    reduction: Reduction = "none",
) -> Tensor:
    """An element's last update wins. A sum is the same in every run; its terms may be added in any order."""
    return _reduced(b, partial(scatter.scatter_elements, b, axis=axis), x, indices, updates, reduction)


@translates("Trilu")
def triangle(b: OnnxBuilder, x: Tensor, k: Tensor | None = None, *, upper: int = 1) -> Tensor:
    require(x.rank >= 2, f"a triangle needs a matrix, not the shape {x.shape}")
    height, width = x.shape[-2:]
    shift = smaller(larger(b.integer(k) if k else 0, -height), width)
    diagonal = b.map(lambda row: row + shift, b.unsqueeze(b.iota(height, I32), [1]))
    column = b.iota(width, I32)
    low, high = (diagonal, column) if upper else (column, diagonal)
    return b.map(lambda x, low, high: x.apply("select", 0, low.apply("less_equal", high)), x, low, high)


@translates("EyeLike")
def eye_like(b: OnnxBuilder, x: Tensor, *, dtype: int = 0, k: int = 0) -> Tensor:
    require(x.rank == 2, f"the input must be a matrix, not {x.shape}")
    rows, columns = b.unsqueeze(b.iota(x.shape[0], I32), [1]), b.iota(x.shape[1], I32)
    offset = max(min(k, 2**31 - 1), -(2**31))  # as an int32
    on_diagonal = b.map(lambda row, column: (column - row).apply("equal", offset), rows, columns)
    return b.cast(on_diagonal, dtype_of(dtype) if dtype else x.dtype)


@translates("OneHot")
def one_hot(b: OnnxBuilder, indices: Tensor, depth: Tensor, values: Tensor, *, axis: int = -1) -> Tensor:
    count = b.integer(depth)
    wrapped = b.map(lambda i: (i.cast(I64) + count).apply("select", i.cast(I64), i.cast(I64).apply("less", 0)), indices)
    off, on = b.split(b.reshape(values, [-1]), 0, [1, 1])
    return indexing.one_hot(b, wrapped, count, on, off, axis)


@translates("Hardmax")
def hardmax(b: OnnxBuilder, x: Tensor, *, axis: int | None = None) -> Tensor:
    if axis is None:
        axis = -1 if b.opset >= 13 else 1
    axis = normalize_axis(axis, x.rank)
    rows = x if b.opset >= 13 else b.reshape(x, (*x.shape[:axis], math.prod(x.shape[axis:])))
    best = b.arg_extreme(rows, axis, keep=False)
    marked = indexing.one_hot(b, best, rows.shape[axis], constant(1, x.dtype), constant(0, x.dtype), axis)
    return b.reshape(marked, x.shape)


@translates("ReverseSequence")
def reverse_sequence(b: OnnxBuilder, x: Tensor, lengths: Tensor, *, batch_axis: int = 1, time_axis: int = 0) -> Tensor:
    return indexing.reverse_sequences(b, x, lengths, batch_axis, time_axis)


@translates("MaxUnpool")
def max_unpool(
    b: OnnxBuilder,
    x: Tensor,
    places: Tensor,
    given_shape: Tensor | None = None,
    *,
    kernel_shape: list[int],
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor:
    """The indices count in `output_shape` where that is given, as in PyTorch and onnxruntime."""
    require(len(kernel_shape) == x.rank - 2, f"the window {kernel_shape} does not fit the input {x.shape}")
    sliding = Sliding.of(kernel_shape, strides, None, pads)
    geometry = zip(x.shape[2:], sliding.stride, sliding.window, sliding.before, sliding.after)
    size = [(count - 1) * stride + window - before - after for count, stride, window, before, after in geometry]
    shape = b.ints(given_shape) if given_shape else [*x.shape[:2], *size]
    zeros = b.full([math.prod(shape)], 0, x.dtype)
    return b.reshape(scatter.scatter_nd(b, zeros, b.reshape(places, (-1, 1)), b.reshape(x, [-1])), shape)


@translates("Pad")
def pad(
    b: OnnxBuilder,
    x: Tensor,
    given: Tensor | None = None,
    given_value: Tensor | None = None,
    given_axes: Tensor | None = None,
    *,
    mode: Literal["constant", "edge", "reflect", "wrap"] = "constant",
    pads: Ints = None,
    value: float = 0.0,
) -> Tensor:
    pads = b.ints(given) if given else pads or []
    axes = b.ints(given_axes) if given_axes else range(x.rank)
    require(len(pads) == 2 * len(axes), f"the padding {pads} is not two amounts for each of the axes {list(axes)}")
    before, after = [0] * x.rank, [0] * x.rank
    for axis, first, last in zip(axes, pads, pads[len(axes) :]):
        axis = normalize_axis(axis, x.rank)
        before[axis], after[axis] = first, last
    return b.pad(x, before, after, mode, given_value if given_value and given_value.spec.size else value)
