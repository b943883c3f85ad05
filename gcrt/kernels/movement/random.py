"""Random numbers: random.comp."""

from ...core.types import F32, ceil_div
from ...gl.limits import Device
from ...runtime.kernel import GCKernel
from ...runtime.storage import View
from ..glsl.access import Load, Store
from ..glsl.launch import launch
from ..operand import Operand

_THREADS = 128


def uniform(device: Device, state: View, dst: Operand, first: int = 0) -> list[GCKernel]:
    """Fills dst with uniform numbers in [0, 1).

    `state` is three int32s: two of the seed, and a count of draws. An element's value depends on those and on its
    row-major index, which counts from `first`.
    """
    size = dst.view.layout.size
    if dst.oversize(device):
        head, tail = dst.halves(next(axis for axis, extent in enumerate(dst.shape) if extent > 1))
        return uniform(device, state, head, first) + uniform(device, state, tail, first + head.view.layout.size)
    defines = {"QUADS": ceil_div(size, 4), "FIRST": first}
    ports = [Load("state", Operand(state), (3,)), Store("dst", dst, F32, (size,), quad_axis=0)]
    return launch(device, "random", defines, ports, ceil_div(size, 4 * _THREADS), _THREADS, 32 * size)
