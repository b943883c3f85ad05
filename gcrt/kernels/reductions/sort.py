"""Finding the best elements of each row: sort.comp and merge.comp."""

from typing import NamedTuple

import numpy as np

from ...core.sizes import capacity, derive, larger, smaller
from ...core.types import I32, Shape, ceil_div, next_power_of_two, round_up
from ...gl.limits import Device
from ...runtime.kernel import GCKernel
from ...runtime.storage import View
from ..glsl.access import Load, Port, Store
from ..glsl.launch import launch, max_threads, powers_of_two, value_types, with_uniforms
from ..operand import Operand
from .rows import Rows

_MERGE_THREADS = 128


class _Ranked(NamedTuple):
    """Values (rows, length), and the index in its row that each came from. With no `indices`, none has moved."""

    values: Operand
    indices: Operand | None = None

    @staticmethod
    def scratch(rows: int, length: int, dtype: np.dtype) -> "_Ranked":
        """Returns new scratch memory, in which each row starts with a whole vector."""
        views = (View.scratch((rows, round_up(length, 4)), each) for each in (dtype, I32))
        return _Ranked(*(Operand(view).slice(1, 0, length) for view in views))

    def loads(self, shape: Shape) -> list[Port]:
        return [Load(name, operand, shape) for name, operand in zip(("value", "index"), self) if operand]

    def stores(self, dtype: np.dtype, shape: Shape, quad_axis: int | None = None) -> list[Port]:
        assert self.indices
        values = Store("value", self.values, dtype, shape, quad_axis)
        return [values, Store("index", self.indices, I32, shape, quad_axis)]


def top_k(device: Device, src: Operand, values: Operand, indices: Operand, axis: int, largest: bool) -> list[GCKernel]:
    """Finds as many of the best elements along `axis` as `values` has room for, in order. Equal ones keep theirs.

    Blocks are sorted first. If few of each are wanted, those are sorted again in blocks, and otherwise they are merged.
    """
    rows = Rows.along(src, [axis])
    count, length, wanted = rows.count, rows.length, values.shape[axis]
    dtype = src.loaded_type
    source = _Ranked(src.transpose(rows.order))
    results = _Ranked(values.transpose(rows.order), indices.transpose(rows.order))
    longest, most_wanted = capacity(length), capacity(wanted)
    block = _block(device, most_wanted)
    kernels = []
    while longest > block >= 4 * most_wanted:
        survivors = length // block * wanted + smaller(length % block, wanted)
        target = _Ranked.scratch(count, survivors, dtype)
        kernels += _sort_blocks(device, source, target, (count, length), block, wanted, largest)
        source, length, longest = target, survivors, ceil_div(longest, block) * most_wanted
    if longest <= block:
        return kernels + _sort_blocks(device, source, results, (count, length), block, wanted, largest)

    runs = _Ranked.scratch(count, length, dtype)
    kernels += _sort_blocks(device, source, runs, (count, length), block, block, largest)
    for run in powers_of_two(longest - 1, start=block):
        merged = results if 2 * run >= longest else _Ranked.scratch(count, length, dtype)
        kernels += _merge(device, runs, merged, run, wanted, largest)
        runs = merged
    return kernels


def _items(device: Device) -> int:
    """Returns the number of elements that each invocation holds in registers."""
    return 8 if device.family.registers > 64 else 4


def _block(device: Device, wanted: int) -> int:
    """Returns the elements of a block. Small groups are quicker, but a block well above `wanted` saves dispatches."""
    sizes = powers_of_two(min(max_threads(device), 512 if 128 < wanted <= 1024 else 256))
    fitting = [threads for threads in sizes if _shared_bytes(device, threads) <= device.limits.shared_bytes]
    return _items(device) * max(fitting)


def _shared_bytes(device: Device, threads: int) -> int:
    return 8 * threads * (_items(device) + 1)


def _sort_blocks(
    device: Device, src: _Ranked, dst: _Ranked, shape: Shape, block: int, kept: int, largest: bool
) -> list[GCKernel]:
    count, length = shape
    dtype = src.values.loaded_type
    items = _items(device)
    widest = block // items
    split = smaller(larger(derive(next_power_of_two, ceil_div(length, items)), 1), widest)
    threads = min(max(next_power_of_two(ceil_div(capacity(length), items)), 128), widest)
    defines = {
        **value_types(dtype),
        "ROWS": count,
        "LENGTH": length,
        "KEPT": kept,
        "LARGEST": largest,
        "HAS_INDICES": int(src.indices is not None),
        "ITEMS": items,
        "SPLIT": split,
        "LONGEST": smaller(larger(derive(next_power_of_two, kept), items), split * items),
    }
    ports = src.loads(shape) + dst.stores(dtype, (count, dst.values.shape[-1]))
    groups = ceil_div(count * ceil_div(length, block) * split, threads)
    shared = _shared_bytes(device, threads)
    return launch(device, "sort", defines, ports, groups, threads, 256 * count * length, None, shared)


def _merge(device: Device, src: _Ranked, dst: _Ranked, run: int, kept: int, largest: bool) -> list[GCKernel]:
    count, length = src.values.shape
    dtype = src.values.loaded_type
    stored = dst.values.shape[-1]
    defines = {
        **value_types(dtype),
        "ROWS": count,
        "LENGTH": length,
        "STORED": stored,
        "KEPT": kept,
        "LARGEST": largest,
    }
    ports = src.loads((count, length)) + dst.stores(dtype, (count, stored), quad_axis=1)
    groups = ceil_div(count * ceil_div(stored, 4), _MERGE_THREADS)
    parts = launch(device, "merge", defines, ports, groups, _MERGE_THREADS, 64 * count * stored)
    return with_uniforms(parts, run=run)
