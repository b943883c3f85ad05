"""Non-maximum suppression of any number of sorted boxes: sweep.comp."""

from typing import Literal, get_args

from ...core.errors import UnsupportedError
from ...core.sizes import capacity, larger
from ...core.types import I32, ceil_div
from ...gl.limits import Device
from ...runtime.kernel import GCKernel
from ...runtime.storage import View
from ..glsl.access import Load, Store
from ..glsl.launch import launch, max_threads, with_uniforms
from ..operand import Operand
from ..pointwise import copy

Rule = Literal["overlap above", "overlap from", "distance below"]  # by which a box suppresses another

MAX_BOXES = 1 << 17  # in a row

_BLOCK = 128
_SHARED_BYTES = _BLOCK * (16 + _BLOCK // 8) + 4 * _BLOCK // 8  # each box, a bit for each rival, and four bits more


def sweep(device: Device, boxes: View, candidates: View, settings: View, dst: View, rule: Rule) -> list[GCKernel]:
    """Suppresses among sorted boxes (rows, N, 4), of which the flags `candidates` (rows, N) mark those that compete.

    dst (rows, N) gets the running count of the boxes that are kept. `settings` holds the rule's threshold, and the most
    boxes to keep.
    """
    rows, length = dst.shape
    if length > MAX_BOXES:
        raise UnsupportedError(
            f"{length:,} boxes of one class compete; the limit is {MAX_BOXES:,}. Raise the threshold"
        )

    defines = {"LENGTH": length, "RULE": get_args(Rule).index(rule)}
    threads = min(4 * _BLOCK, max_threads(device)) if device.family.shared_memory else _BLOCK
    kernels = copy(device, candidates, dst)
    for block in range(ceil_div(min(capacity(length), MAX_BOXES), _BLOCK)):
        groups = rows * larger(ceil_div(length, _BLOCK) - block, 0)  # none, past the end of a row whose length varies
        ports = [
            Load("box", Operand(boxes), boxes.shape, quad_axis=2),
            Load("setting", Operand(settings), settings.shape),
            Load("state", Operand(dst), dst.shape),
            Store("state", Operand(dst), I32, dst.shape),
        ]
        flops = 16 * groups * _BLOCK * _BLOCK
        parts = launch(device, "sweep", defines, ports, groups, threads, flops, shared_bytes=_SHARED_BYTES)
        kernels += with_uniforms(parts, first=block * _BLOCK)
    return kernels
