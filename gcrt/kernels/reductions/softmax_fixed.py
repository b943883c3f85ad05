"""Softmax of 8-bit integers: softmax_fixed.comp."""

import math
from typing import NamedTuple

from ...core.sizes import capacity, hint, is_live
from ...core.types import I32, ceil_div, next_power_of_two
from ...gl.limits import Device
from ...runtime.kernel import GCKernel
from ..glsl.access import Load, Store
from ..glsl.launch import launch, max_threads, powers_of_two, value_types
from ..operand import Operand
from ..variants import Tiles, Variant, choose
from .rows import Rows

MAX_FIXED_SOFTMAX = 4095  # elements in a row; their sum has twelve whole bits

_MAX_STEPS = 512  # per invocation


class FixedSoftmax(NamedTuple):
    """The softmax of each row of 8-bit integers, through a table."""

    rows: Rows
    src: Operand
    dst: Operand
    exponentials: Operand


def fixed_softmax(device: Device, src: Operand, exponentials: Operand, dst: Operand) -> list[GCKernel]:
    """Computes the softmax along the last axis, in 256ths.

    `exponentials[d]` is the Q0.31 weight of an element that lies d below its row's maximum.
    """
    rows = Rows.along(src, [len(src.shape) - 1])
    if not rows.count * rows.length:
        return []

    problem = FixedSoftmax(rows, src, dst, exponentials)
    return choose(device, f"softmax_fixed {rows.key}", problem, FIXED_SOFTMAX_VARIANTS)


def _tiles(device: Device, problem: FixedSoftmax) -> Tiles:
    """Returns tiles (invocations along a row, threads). The best has just enough invocations to fill the device."""
    rows = problem.rows
    widest = max_threads(device)
    longest = capacity(rows.length)
    usual_length = max(hint(rows.length), 32) if is_live(rows.length) else int(rows.length)  # a short one will grow
    splits = powers_of_two(min(widest, next_power_of_two(longest)))
    splits = [n for n in splits if longest <= n * _MAX_STEPS] or splits[-1:]
    coalescing = 16 if device.family.shared_memory and not rows.adjacent else 1  # neighbours read neighbours
    wanted = 1 if device.family.runs_in_turn else max(device.invocations_to_fill / hint(rows.count), coalescing)
    best = min(wanted, max(usual_length / 2, 1), widest / 4 if rows.adjacent else widest)
    splits.sort(key=lambda n: abs(math.log(n / best)))
    least_rows = 4 if rows.adjacent else 1  # in a group
    return Tiles.in_order([(split, min(max(split * least_rows, 128), widest)) for split in splits])


def _build(device: Device, problem: FixedSoftmax, tile: tuple[int, ...]) -> list[GCKernel]:
    rows, src, dst, exponentials = problem
    split, threads = tile
    shape = (rows.count, rows.length)
    ports = [Load("src", src, shape), Load("exponential", exponentials, (256,)), Store("dst", dst, I32, shape)]
    defines = value_types(I32) | {"ROWS": rows.count, "LENGTH": rows.length}
    defines |= {"ROWS_ADJACENT": rows.adjacent, "SPLIT": split}
    groups = ceil_div(rows.count * split, threads)
    shared = 4 * threads if split > 1 else 0
    return launch(device, "softmax_fixed", defines, ports, groups, threads, 5 * math.prod(shape), shared_bytes=shared)


FIXED_SOFTMAX_VARIANTS = [
    Variant[FixedSoftmax]("softmax_fixed", _tiles, _build),
]
