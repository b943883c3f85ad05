"""Softmax: softmax.comp."""

from collections.abc import Sequence

from ...gl.limits import Device
from ...runtime.kernel import GCKernel
from ..operand import Operand
from .walks import RowPass, Walk


def softmax(
    device: Device, src: Operand, dst: Operand, axes: Sequence[int], log: bool = False, zero_if_masked: bool = False
) -> list[GCKernel]:
    """Computes the softmax over `axes`, or its logarithm. If `zero_if_masked`, a row of -inf gives zeros, not NaN."""
    if not src.view.layout.size:
        return []
    defines = {"LOGARITHM": log, "ZERO_IF_MASKED": zero_if_masked}
    walk = Walk.along(src, axes)
    return RowPass("softmax", walk, src, dst, defines, keeps_rows=True, notes=3, flops=5).kernels(device)
