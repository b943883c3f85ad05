"""Softmax of 8-bit integers: shaders/softmax_fixed.comp."""

import math

from ..core.types import I32
from ..gl.limits import Device
from ..runtime.kernel import GCKernel
from .access import Load, Store
from .launch import choose, launch, value_types
from .operand import Operand
from .rows import Rows, Tile

MAX_FIXED_SOFTMAX = 4095  # elements in a row; their sum has twelve whole bits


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
