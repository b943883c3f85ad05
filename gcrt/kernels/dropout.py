"""Random masks: shaders/dropout.comp."""

import math

from ..core.types import F32, ceil_div
from ..gl.limits import Device
from ..runtime.kernel import GCKernel
from ..runtime.storage import View
from .access import Load, Store
from .launch import launch
from .operand import Operand

_THREADS = 128


def threshold(ratio: float) -> int:
    """An element is kept if its random 24 bits are at least this."""
    return math.ceil(ratio * (1 << 24))


def dropout_mask(device: Device, state: View, mask: Operand, ratio: float, first: int = 0) -> list[GCKernel]:
    """`state` is three int32s: the seed, and a count of runs. An element's value depends on its row-major index."""
    size = mask.view.layout.size
    if mask.oversize(device):
        head, tail = mask.halves(next(axis for axis, extent in enumerate(mask.shape) if extent > 1))
        middle = first + head.view.layout.size
        return dropout_mask(device, state, head, ratio, first) + dropout_mask(device, state, tail, ratio, middle)
    defines = {"QUADS": ceil_div(size, 4), "FIRST": first, "THRESHOLD": threshold(ratio)}
    ports = [Load("state", Operand(state), (3,)), Store("mask", mask, F32, (size,), lanes=0)]
    return launch(device, "dropout", defines, ports, ceil_div(size, 4 * _THREADS), _THREADS, 32 * size)
