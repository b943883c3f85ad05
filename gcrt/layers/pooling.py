"""Pooling, over floats and over codes."""

import math
from dataclasses import replace
from typing import Literal

import numpy as np

from ..compiler import ops
from ..compiler.builder import Builder
from ..compiler.nodes import Tensor, constant
from ..core import sampling
from ..core.errors import require
from ..core.fixed_point import Encoding, centered, rounded_mean
from ..core.formula import Formula, widened
from ..core.size_functions import window_counts
from ..core.sizes import hint, is_live
from ..core.sliding import Sliding
from ..core.tables import Table
from ..core.types import I32, I64, Shape, Spec
from .coded import Coded, stored

Pooling = Literal["max", "mean", "l2"]  # "l2" is the root mean square

_LONGEST_INTEGER_MEAN = np.iinfo(I32).max // 512  # elements; their sum then fits an int32


def pool(
    b: Builder,
    kind: Pooling,
    x: Coded,
    sliding: Sliding,
    out: Encoding | None = None,
    count_padding: bool = False,
    channels_last: bool = False,
) -> Tensor:
    """Pool each window. A mean divides by the number of real elements, and with `count_padding` of padding too."""
    if x.has_codes_of(out):
        if kind == "max":
            return b.add(ops.Pool("max", sliding, channels_last=channels_last), x.tensor)
        if kind == "mean" and out is None:
            return b.add(ops.Pool("mean", sliding, count_padding, channels_last), x.tensor)
        if kind == "mean" and out and out.dtype.itemsize == 1 and sliding.taps <= _LONGEST_INTEGER_MEAN:
            mean = integer_window_mean(b, x.tensor, out.zero, sliding, count_padding, channels_last)
            return b.map(out.saturate, mean)

    term = x.real(Formula.input(0, x.tensor.dtype))
    if kind == "l2":
        term = term * term
    op = ops.Pool("max" if kind == "max" else "mean", sliding, count_padding, channels_last, term)
    result = b.add(op, x.tensor)
    if kind == "l2":
        result = b.apply("sqrt", result)
    return stored(b, result, x, out)


def global_pool(b: Builder, kind: Literal["max", "mean"], x: Tensor, channels_last: bool = False) -> Tensor:
    """Pool each whole plane."""
    return b.reduce(kind, x, range(1, x.rank - 1) if channels_last else range(2, x.rank))


def lp_pool(b: Builder, x: Tensor, sliding: Sliding | None, p: int) -> Tensor:
    """Return the p-norm of each window, or without `sliding` of each whole plane."""
    require(p > 0, f"p is {p}; it must be positive")

    def power(x: Formula) -> Formula:
        return widened(x).apply("abs").apply("pow", p)

    if sliding is None:
        sums = b.reduce("sum", x, range(2, x.rank), term=power)
    else:
        sums = b.add(ops.Pool("sum", sliding), b.map(power, x))
    return b.map(lambda total: total.apply("pow", 1 / p).cast(x.dtype), sums)


def integer_window_mean(
    b: Builder, x: Tensor, centre: int, sliding: Sliding, count_padding: bool, channels_last: bool
) -> Tensor:
    """Return the int32 mean of `x - centre` in each window, with ties away from zero, which floats could miss."""
    op = ops.Pool("sum", sliding, channels_last=channels_last, term=centered(Formula.input(0, x.dtype), centre))
    _, _, size = op.split_shape(x.shape)
    counts = _window_counts(b, sliding, size, count_padding)
    return b.map(rounded_mean, b.add(op, x), b.unsqueeze(counts, [-1]) if channels_last else counts)


def _window_counts(b: Builder, sliding: Sliding, size: Shape, count_padding: bool) -> Tensor:
    if not is_live(size):
        return constant(sliding.counts(size, count_padding))
    fields = (sliding.window, sliding.stride, sliding.dilation, sliding.before, sliding.after, sliding.ceil)
    return b.table(Table(Spec(sliding.output(size), I32), window_counts, (fields, size, count_padding)))


def max_pool_places(b: Builder, x: Tensor, sliding: Sliding) -> Tensor:
    """For each window over x (N, C, *size), return the row-major int64 index of its first maximum in the plane."""
    size = tuple(map(int, x.shape[2:]))
    sliding = replace(sliding, before=hint(sliding.before), after=hint(sliding.after))
    output = sliding.output(size)
    sampling.require_small(math.prod(output) * sliding.taps + math.prod(size))
    pixels = np.arange(math.prod(size)).reshape(size)
    table = np.full((*output, *sliding.window), -1)
    for tap, reads, writes in sliding.overlaps(size, output):
        table[(*writes[1:], *tap[1:])] = pixels[reads]
    table = table.reshape(-1, sliding.taps)
    first_real = np.take_along_axis(table, (table >= 0).argmax(1)[:, None], 1)
    table = np.where(table >= 0, table, np.maximum(first_real, 0))  # a tap in the padding repeats a real one
    windows = b.gather(b.reshape(x, (*x.shape[:2], math.prod(size))), constant(table), 2)
    starts = constant(np.arange(0, table.size, sliding.taps), I64)
    entries = b.apply("add", b.arg_extreme(windows, 3, keep=False), starts)
    return b.reshape(b.gather(constant(table.ravel(), I64), entries), (*x.shape[:2], *output))
