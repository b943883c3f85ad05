"""Operands that make the other kernels work on quantized tensors; shaders/softmax_fixed.comp and lookup.comp."""

import math
from typing import Any

import numpy as np

from ..core import fixed_point
from ..core.formula import Formula
from ..core.layout import Layout
from ..core.sliding import Sliding
from ..core.types import I32, Shape, ceil_div
from ..gl.limits import Device
from ..runtime.kernel import GCKernel
from ..runtime.storage import View
from .access import Load, Store
from .launch import choose, launch, value_types
from .operand import Operand
from .rows import Rows, Tile

MAX_FIXED_SOFTMAX = 4095  # elements in a row; their sum has twelve whole bits
_THREADS = 128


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


def fixed_softmax(device: Device, src: Operand, exponentials: Operand, dst: Operand) -> list[GCKernel]:
    """Along the last axis, in 256ths. `exponentials[d]` is the Q0.31 weight of an element d below its row's maximum."""
    rows = Rows.along(src, [len(src.shape) - 1])
    shape = (rows.count, rows.length)

    def build(tile: Tile) -> list[GCKernel]:
        ports = [Load("src", src, shape), Load("exponential", exponentials, (256,)), Store("dst", dst, I32, shape)]
        defines = {**value_types(I32), **rows.defines(tile)}
        return launch(device, "softmax_fixed", defines, ports, rows.groups(tile), tile.threads, 5 * math.prod(shape))

    problem = f"softmax_fixed {rows.count} {rows.length} {rows.adjacent}"
    return choose(device, problem, lambda: rows.tiles(device, 512), build) if math.prod(shape) else []


def lookup(device: Device, src: Operand, table: Operand, dst: Operand) -> list[GCKernel]:
    """dst = table[src], for 256 integers and the bytes of src."""
    size, sliced = dst.view.layout.size, dst.view.layout.sliced
    if not size:
        return []
    order = sorted(range(len(dst.shape)), key=lambda axis: axis != sliced)
    lanes = size if sliced is None else dst.shape[sliced]
    shape, quads = (lanes, size // lanes), ceil_div(lanes, 4)
    ports = [
        Load("src", src.transpose(order), shape, lanes=0),
        Load("table", table, (256,)),
        Store("dst", dst.transpose(order), I32, shape, lanes=0),
    ]
    defines = {"QUADS": quads, "PLANE": shape[1]}
    return launch(device, "lookup", defines, ports, ceil_div(quads * shape[1], _THREADS), _THREADS)
