"""Finding flags by their running counts: search.comp."""

from ...core.sizes import hint
from ...core.types import I32, ceil_div
from ...gl.limits import Device
from ...runtime.kernel import GCKernel
from ..glsl.access import Load, Store
from ..glsl.launch import launch
from ..operand import Operand

_THREADS = 128


def search(device: Device, counts: Operand, dst: Operand) -> list[GCKernel]:
    """Writes the places of each row's first flags to dst (rows, count), from their running `counts` (rows, N)."""
    rows, length = counts.shape
    count = dst.shape[1]
    defines = {"ROWS": rows, "LENGTH": length, "COUNT": count}
    ports = [Load("src", counts, counts.shape), Store("dst", dst, I32, dst.shape)]
    work = 4 * rows * count * hint(length).bit_length()
    return launch(device, "search", defines, ports, ceil_div(rows * count, _THREADS), _THREADS, work)
