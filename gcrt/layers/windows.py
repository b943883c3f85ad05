"""Layers that lay a tensor's windows out, or put values back into them."""

from collections.abc import Sequence

import numpy as np

from ..compiler.builder import Builder
from ..compiler.nodes import Tensor
from ..core.errors import require
from ..core.formula import Formula
from ..core.sizes import larger
from ..core.sliding import Sliding
from ..core.types import I32
from ..kernels.reductions.reduce import ReduceKind
from .scatter import scatter_rows


def windows_along(b: Builder, x: Tensor, axis: int, length: int, step: int, dilation: int = 1) -> Tensor:
    """Replace `axis` with two axes, (windows, length). Only whole windows count, and there may be none."""
    require(min(length, step, dilation) > 0, f"there are no windows of {length}, {step} apart, dilated by {dilation}")
    reach = (length - 1) * dilation + 1
    count = larger((x.shape[axis] - reach) // step + 1, 0)
    if step == length and dilation == 1:
        covered = b.slice(x, {axis: slice(count * length)})
        return b.reshape(covered, (*x.shape[:axis], count, length, *x.shape[axis + 1 :]))
    starts = b.unsqueeze(b.iota(count, I32), [1])
    return b.gather(x, b.map(lambda start, tap: start * step + tap * dilation, starts, b.iota(length, I32)), axis)


def reduce_windows(
    b: Builder, kind: ReduceKind, x: Tensor, window: Sequence[int], stride: Sequence[int], dilation: Sequence[int]
) -> Tensor:
    """Reduce a window that slides along every axis. The axes are reduced one at a time, which `kind` must allow."""
    require(
        len(window) == len(stride) == len(dilation) == x.rank,
        f"the window {window}, strides {stride} and dilations {dilation} need one number for each axis of {x.shape}",
    )
    for axis, geometry in enumerate(zip(window, stride, dilation)):
        x = b.reduce(kind, windows_along(b, x, axis, *geometry), [axis + 1], keep=False)
    return x


def dilate(b: Builder, x: Tensor, factors: Sequence[int], fill: Tensor) -> Tensor:
    """Move the elements `factors` apart, with `fill` between them."""
    require(
        len(factors) == x.rank and all(factor > 0 for factor in factors),
        f"{factors} is not one dilation of 1 or more for each axis of {x.shape}",
    )
    for axis, factor in enumerate(factors):
        if factor > 1 and x.shape[axis]:
            length = x.shape[axis] * factor
            gaps = [factor - 1 if each == axis + 1 else 0 for each in range(x.rank + 1)]
            spread = b.pad(b.unsqueeze(x, [axis + 1]), [0] * len(gaps), gaps, value=fill)
            merged = b.reshape(spread, (*x.shape[:axis], length, *x.shape[axis + 1 :]))
            x = b.slice(merged, {axis: slice(length - factor + 1)})
    return x


def largest_taps(b: Builder, x: Tensor, sliding: Sliding) -> Tensor:
    """For each window over floats (N, H, W, C), return the row-major int64 place of its first maximum within it."""
    x = b.pad(x, (0, *sliding.before, 0), (0, *sliding.after, 0), value=-np.inf)
    for axis in (1, 0):
        x = windows_along(b, x, axis + 1, sliding.window[axis], sliding.stride[axis], sliding.dilation[axis])
    batch, height, _, width, _, channels = x.shape
    windows = b.reshape(b.move_axis(x, 2, 3), (batch, height, width, sliding.taps, channels))
    return b.arg_extreme(windows, 3, keep=False)


def unpool(b: Builder, x: Tensor, taps: Tensor, sliding: Sliding) -> Tensor:
    """Put each value of x (N, H, W, C) at its int32 tap of its window, among zeros.

    The result is larger by the window's size, whatever the stride. Where windows overlap, the last value stays.
    """
    require(x.shape == taps.shape, f"the values {x.shape} and their indices {taps.shape} must agree")
    batch, height, width, channels = x.shape
    tall, wide = sliding.window
    shape = (batch, height * tall, width * wide, channels)
    if sliding.stride == sliding.window:
        numbers = b.reshape(b.iota(sliding.taps, I32), (tall, 1, wide, 1))
        operands = b.unsqueeze(x, [2, 4]), b.unsqueeze(taps, [2, 4]), numbers
        return b.reshape(b.map(lambda x, tap, here: x.apply("select", 0, tap.apply("equal", here)), *operands), shape)

    def starts(axis: int) -> Tensor:
        """Return where each window starts. Windows that reach beyond the result are centred on it."""
        count = x.shape[axis + 1]
        stride = sliding.stride[axis]
        margin = larger((count - 1) * (stride - sliding.window[axis]), 0) // 2
        return b.along(b.map(lambda window: window * stride - margin, b.iota(count, I32)), axis + 1, x)

    def target(tap: Formula, image: Formula, top: Formula, left: Formula, channel: Formula) -> Formula:
        row = top + tap / wide
        column = left + tap.apply("fmod", wide)
        is_inside = is_below(row, shape[1]).apply("and", is_below(column, shape[2]))
        return (((image * shape[1] + row) * shape[2] + column) * channels + channel).apply("select", -1, is_inside)

    targets = b.map(target, taps, b.along(b.iota(batch, I32), 0, x), starts(0), starts(1), b.iota(channels, I32))
    return b.reshape(scatter_rows(b, b.full([x.spec.size * sliding.taps], 0, x.dtype), targets, x), shape)


def is_below(index: Formula, count: int) -> Formula:
    """Tell whether `index` is one of 0, 1, ... count - 1."""
    return index.apply("equal", index.clip(0, count - 1))
