"""Quantization to the range that a tensor turns out to have: dynamic_quantize.comp."""

from typing import NamedTuple

from ...core.sizes import is_live, larger, smaller
from ...core.types import F32, I32, ceil_div
from ...gl.limits import Device
from ...runtime.kernel import GCKernel
from ...runtime.storage import View
from ..glsl.access import Load, Port, Store
from ..glsl.launch import launch, max_threads
from ..operand import Operand
from ..pointwise import Elements

_MAX_PASSES = 64  # of one invocation over its blocks
_MAX_SEEN = 16  # vectors that each invocation may read to spare a dispatch
_OPERATIONS = 16  # for each element


class _Tile(NamedTuple):
    threads: int
    items: int  # vectors that an invocation loads at once
    groups: int


def _tile(device: Device, vectors: int) -> _Tile:
    """Returns a tile with few enough groups to run all at once, as each begins or ends by gathering a range."""
    threads, items = max_threads(device) if device.family.shared_memory else 128, 1
    if device.family.shared_memory and not is_live(vectors) and vectors > 4 * device.invocations_to_fill:
        threads, items = min(threads, 512), 2
    filling = max(3 * device.family.core_invocations // threads, 1) * device.cores
    blocks = ceil_div(vectors, threads * items)
    return _Tile(threads, items, larger(smaller(blocks, filling), ceil_div(blocks, _MAX_PASSES)))


def dynamic_quantize(device: Device, src: Operand, steps: Operand, encoding: Operand) -> list[GCKernel]:
    """Writes the codes of src, less their zero point, to `steps`, and the scale and that zero point to `encoding`."""
    src, steps, shape = Elements.in_order_of(src.view.layout, src, steps)
    quads, plane = ceil_div(shape[0], 4), shape[1]
    tile = _tile(device, quads * plane)

    def dispatch(ports: list[Port], **defines: int) -> list[GCKernel]:
        ports = [Load("src", src, shape, quad_axis=0), *ports]
        defines |= {"QUADS": quads, "PLANE": plane, "ITEMS": tile.items, "GROUPS": tile.groups}
        flops = _OPERATIONS * src.view.layout.size
        return launch(device, "dynamic_quantize", defines, ports, tile.groups, tile.threads, flops, shared_bytes=8)

    seen, seen_shape, kernels = src, shape, []
    passes = _MAX_SEEN if device.family.cost_model == "cycles" else 2
    if is_live(quads, plane) or quads * plane > passes * tile.threads:
        seen_shape = (4, tile.groups)
        seen = Operand(View.scratch(seen_shape, F32, sliced=0))
        kernels = dispatch([Store("range", seen, F32, seen_shape, quad_axis=0)], SURVEYS=1)
    ports = [
        Load("seen", seen, seen_shape, quad_axis=0),
        Store("steps", steps, I32, shape, quad_axis=0),
        Store("encoding", encoding, F32, (2,)),
    ]
    loops = is_live(quads, plane) or quads * plane > tile.groups * tile.threads * tile.items
    seen_quads = ceil_div(seen_shape[0], 4)
    return kernels + dispatch(ports, SURVEYS=0, LOOPS=loops, SEEN_QUADS=seen_quads, SEEN_PLANE=seen_shape[1])
