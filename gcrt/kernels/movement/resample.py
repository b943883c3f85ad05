"""Resizing and padding by tables: resample.comp."""

import math
from collections.abc import Mapping
from itertools import accumulate

import numpy as np

from ...core.errors import UnsupportedError
from ...core.layout import Layout
from ...core.sampling import AnyTaps, LiveTaps, Taps, joined_indices, joined_weights, recipe
from ...core.sizes import hint, same
from ...core.tables import Table
from ...core.types import F32, I32, Spec, ceil_div, convert
from ...gl.limits import Device
from ...runtime.kernel import GCKernel
from ...runtime.storage import View
from ..glsl.access import Load, Store
from ..glsl.indexing import holds_quads
from ..glsl.launch import MAX_TOTAL_PASSES, launch, value_types
from ..glsl.window import xyz
from ..operand import Operand
from ..pointwise import pointwise

_MAX_TAPS = 64  # the most taps of several axes together; beyond that, one axis at a time is less work
_THREADS = 128


def resample(
    device: Device, src: Operand, dst: Operand, taps: Mapping[int, AnyTaps], fill: float = 0
) -> list[GCKernel]:
    """Apply `taps` along their axes. Without any, it is a copy.

    With any float weights, the sums are floats, also for an integer `src`: dst's formula rounds them.
    """
    if not dst.view.layout.size:
        return []
    if not taps:
        return pointwise(device, src, dst)
    axes = sorted(taps)
    widths = tuple(taps[axis].example.indices.shape[1] for axis in axes)
    weighted = any(table.example.weights is not None for table in taps.values())
    if src.loaded_type != F32 and any(table.example.fractional for table in taps.values()):
        src = src.as_floats()
    dtype = src.loaded_type
    if len(axes) > 3 or (len(axes) > 1 and math.prod(widths) > _MAX_TAPS):
        return _in_two_steps(device, src, dst, taps, fill)
    if max(widths) > MAX_TOTAL_PASSES:
        raise UnsupportedError(f"one output would sum {max(widths):,} inputs along an axis; resize in two steps")

    if large := dst.oversize(device) or src.oversize(device):
        axis = large.layout.longest_axis()
        if axis in taps and dst.shape[axis] > 1 and axis != src.view.layout.sliced:
            return _in_halves(device, src, dst, {key: table.now for key, table in taps.items()}, fill, axis)

    # The lanes run along the untouched axis that is sliced, else along the one that lies closest together.
    layout = dst.view.layout
    others = [axis for axis in range(len(src.shape)) if axis not in taps]
    others.sort(
        key=lambda axis: (not same(src.shape[axis], 1), axis == layout.sliced, -abs(hint(layout.strides[axis])))
    )
    if (src.oversize(device) or dst.oversize(device)) and others and src.shape[others[-1]] > 1:
        divisible = [axis for axis in others if src.shape[axis] > 1]
        axis = max(divisible, key=lambda axis: abs(layout.strides[axis]))
        return [k for half in zip(src.halves(axis), dst.halves(axis)) for k in resample(device, *half, taps, fill)]
    batch = math.prod(src.shape[a] for a in others[:-1])
    channels = src.shape[others[-1]] if others else 1
    size, output = (tuple(operand.shape[axis] for axis in axes) for operand in (src, dst))
    area, out_area = math.prod(size), math.prod(output)
    by_channel = dst.transpose([*others, *axes])
    store = Store("dst", by_channel, dtype, (batch, channels, out_area), quad_axis=1)
    if is_flat := _suits_flat(dst.view, axes, store, same(channels, 1) and not weighted):
        batch, channels = math.prod(src.shape[: axes[0]]), math.prod(src.shape[axes[-1] + 1 :])
        load = Load("element", src, (batch, area, channels))
        store = Store("dst", dst, dtype, (layout.size,), quad_axis=0)
        vectors = ceil_div(layout.size, 4)
    else:
        load = Load("src", src.transpose([*others, *axes]), (batch, channels, area), quad_axis=1)
        vectors = batch * ceil_div(channels, 4) * out_area

    entries = [taps[axis].outputs * width for axis, width in zip(axes, widths)]
    views = _tables([taps[axis] for axis in axes], sum(entries), [I32, dtype] if weighted else [I32])
    defines = {
        **value_types(dtype),
        "BATCH": batch,
        "CHANNELS": channels,
        "IN_SIZE": xyz(size),
        "OUT_SIZE": xyz(output),
        "TAPS": xyz(widths, 0),
        "FIRST_TAP": xyz(tuple(accumulate(entries[:-1], initial=0)), 0),
        "SLICES_ADJACENT": bool(others) and abs(hint(layout.strides[others[-1]])) == 1,
        "FLAT": int(is_flat),
        "WEIGHTED": int(weighted),
        "FILLS": any(isinstance(table, LiveTaps) or (table.indices < 0).any() for table in taps.values()),
        "FILL": convert(fill, dtype, "the fill value")[()],
    }
    tables = [Load(name, Operand(view), view.shape) for name, view in zip(("index", "weight"), views)]
    flops = 2 * layout.size * math.prod(widths)
    return launch(device, "resample", defines, [load, *tables, store], ceil_div(vectors, _THREADS), _THREADS, flops)


def _suits_flat(dst: View, axes: list[int], by_channel: Store, copies_one_channel: bool) -> bool:
    """Whether to fill dst in its own order: vectors of channels would be nearly empty, or share words with others."""
    shares_words = dst.dtype.itemsize < 4 and not by_channel.arrays[0].quads
    are_adjacent = axes[-1] - axes[0] == len(axes) - 1
    return (shares_words or copies_one_channel) and are_adjacent and holds_quads(dst.layout, (dst.layout.size,), 0)


def _tables(taps: list[AnyTaps], entries: int, types: list[np.dtype]) -> list[View]:
    """Returns a table of all the axes' indices, end to end, and with a second of `types` one of their weights."""
    recipes = tuple(map(recipe, taps))
    joins = list(zip((joined_indices, joined_weights), types))
    if any(isinstance(table, LiveTaps) for table in taps):
        return [View.of_table(Table(Spec((entries,), dtype), join, recipes)) for join, dtype in joins]
    arrays = [join(*recipes).astype(dtype) for join, dtype in joins]
    return View.constants([(array, Layout.dense(array.shape)) for array in arrays])


def _in_two_steps(
    device: Device, src: Operand, dst: Operand, taps: Mapping[int, AnyTaps], fill: float
) -> list[GCKernel]:
    """Resamples first along the axis that leaves the least for the second step, and then along the rest."""
    first = min(sorted(taps), key=lambda axis: hint(dst.shape[axis]) / hint(src.shape[axis]))
    shape = tuple(dst.shape[axis] if axis == first else n for axis, n in enumerate(src.shape))
    middle = Operand(View.scratch(shape, src.loaded_type))
    rest = {axis: table for axis, table in taps.items() if axis != first}
    return resample(device, src, middle, {first: taps[first]}, fill) + resample(device, middle, dst, rest, fill)


def _in_halves(
    device: Device, src: Operand, dst: Operand, taps: Mapping[int, Taps], fill: float, axis: int
) -> list[GCKernel]:
    """Resamples each half of dst along a resampled `axis` from just the inputs that the half reads."""
    kernels = []
    start = 0
    for half in dst.halves(axis):
        rows = slice(start, start + half.shape[axis])
        start = rows.stop
        indices = taps[axis].indices[rows]
        weights = taps[axis].weights
        last = max(int(indices.max()), 0)
        first = int(indices.min(where=indices >= 0, initial=last))
        part = Taps(np.where(indices < 0, indices, indices - first), None if weights is None else weights[rows])
        kernels += resample(device, src.slice(axis, first, last + 1 - first), half, {**taps, axis: part}, fill)
    return kernels
