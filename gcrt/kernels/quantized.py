"""Operands that make the convolution, matrix product and pooling kernels work on quantized tensors."""

from typing import Any

import numpy as np

from ..core import fixed_point
from ..core.formula import Formula
from ..core.layout import Layout
from ..core.sliding import Sliding
from ..core.types import I32, Shape
from ..runtime.storage import View
from .operand import Operand


def centered(view: View, zero: int) -> Operand:
    """A source less its zero point, so that a convolution's padding stands for the real number 0."""
    return Operand(view, fixed_point.centered(Formula.input(0, view.dtype), zero) if zero else None)


def requantizing(dst: Operand, out: fixed_point.Encoding, scale: Any) -> Operand:
    """A destination for int32 sums that stand for `sum * scale`. `scale` is a number, or broadcasts to dst."""
    total, scale = Formula.input(0, I32), np.asarray(scale, np.float64)
    if scale.size == 1:
        return dst.before_store(out.requantize(total, scale.item()))
    tables = View.constants(
        [(array, Layout.dense(array.shape)) for array in fixed_point.multiplier_and_shift(scale / out.scale)]
    )
    return dst.before_store(out.saturate(total.apply("rescale", Formula.input(1, I32), Formula.input(2, I32))), *tables)


def window_counts(sliding: Sliding, size: Shape) -> np.ndarray:
    """The number of real elements under each window, or a single number where all are alike."""
    counts = np.ones((), I32)
    for n, count, window, stride, dilation, before in zip(
        size, sliding.output(size), sliding.window, sliding.stride, sliding.dilation, sliding.before
    ):
        start = np.arange(count) * stride - before
        taps = np.minimum((n - 1 - start) // dilation + 1, window) - np.maximum(-(start // dilation), 0)
        counts = np.multiply.outer(counts, np.maximum(taps, 1).astype(I32))
    return np.asarray(counts.max()) if counts.min() == counts.max() else counts
