"""Any function of a byte, through a table: lookup.comp."""

from ...core.types import I32, ceil_div
from ...gl.limits import Device
from ...runtime.kernel import GCKernel
from ..glsl.access import Load, Store
from ..glsl.launch import launch
from ..operand import Operand

_THREADS = 128


def lookup(device: Device, src: Operand, table: Operand, dst: Operand) -> list[GCKernel]:
    """Computes dst = table[src], for a table of 256 integers and a src of bytes."""
    size, sliced = dst.view.layout.size, dst.view.layout.sliced
    if not size:
        return []
    order = sorted(range(len(dst.shape)), key=lambda axis: axis != sliced)
    quad_extent = size if sliced is None else dst.shape[sliced]
    shape = (quad_extent, size // quad_extent)
    quads = ceil_div(quad_extent, 4)
    ports = [
        Load("src", src.transpose(order), shape, quad_axis=0),
        Load("table", table, (256,)),
        Store("dst", dst.transpose(order), I32, shape, quad_axis=0),
    ]
    defines = {"QUADS": quads, "PLANE": shape[1]}
    return launch(device, "lookup", defines, ports, ceil_div(quads * shape[1], _THREADS), _THREADS)
