"""Softmax: softmax.comp."""

from collections.abc import Sequence

from ...gl.limits import Device
from ...runtime.kernel import GCKernel
from ..operand import Operand
from ..variants import Variant, choose
from .problems import Softmax
from .walks import Tile, Walk


def softmax(
    device: Device, src: Operand, dst: Operand, axes: Sequence[int], log: bool = False, zero_if_masked: bool = False
) -> list[GCKernel]:
    if not src.view.layout.size:
        return []
    walk = Walk.along(src, axes)
    return choose(device, f"softmax {walk.key}", Softmax(walk, src, dst, log, zero_if_masked), SOFTMAX_VARIANTS)


def _build(device: Device, problem: Softmax, tile: tuple[int, ...]) -> list[GCKernel]:
    walk, src, dst, log, zero_if_masked = problem
    defines = {"LOGARITHM": log, "ZERO_IF_MASKED": zero_if_masked}
    return walk.launch(device, "softmax", Tile(*tile), src, dst, defines, keeps_rows=True, notes=3, flops=5)


SOFTMAX_VARIANTS = [
    Variant[Softmax]("softmax", lambda device, problem: problem.walk.tiles(device, keeps_rows=True), _build),
]
