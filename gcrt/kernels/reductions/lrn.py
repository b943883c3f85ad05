"""Local response normalisation: lrn.comp, or a sum pool of squares, with the division fused into the store."""

import math
from collections.abc import Sequence

from ...core.formula import Formula
from ...core.sliding import Sliding
from ...core.types import F32, ceil_div
from ...gl.limits import Device
from ...runtime.kernel import GCKernel
from ...runtime.storage import View
from ..glsl.access import Load, Store
from ..glsl.launch import launch
from ..operand import Operand
from .pool import pool

_THREADS = 128
_LONGEST_HELD = 9  # a window that reaches no further than the neighbouring slices


def lrn(
    device: Device, src: View, dst: Operand, axes: Sequence[int], size: int, scale: float, beta: float, bias: float
) -> list[GCKernel]:
    """Computes src / (bias + scale * S) ** beta, where S sums the squares in a window of `size` along `axes`."""
    loaded = Formula.input(0)
    squares = Operand(src, loaded * loaded)
    total, element = Formula.input(0), Formula.input(1)
    dst = dst.before_store(element / (total * scale + bias).apply("pow", beta), src)
    if len(axes) == 1 and size <= _LONGEST_HELD:
        return _along_one_axis(device, squares, dst, axes[0], size)
    others = [axis for axis in range(len(src.shape)) if axis not in axes]

    def as_maps(operand: Operand) -> Operand:
        """Returns the operand as (1, *others, *axes), so that the window slides over its last axes."""
        return operand.transpose([*others, *axes]).rearranged(lambda layout: layout.unsqueeze(0))

    pads = [(size - 1) // 2] * len(axes) + [size // 2] * len(axes)
    return pool(device, "sum", as_maps(squares), as_maps(dst), Sliding.of([size] * len(axes), pads=pads))


def _along_one_axis(device: Device, src: Operand, dst: Operand, axis: int, size: int) -> list[GCKernel]:
    outer, extent, inner = shape = math.prod(src.shape[:axis]), src.shape[axis], math.prod(src.shape[axis + 1 :])
    defines = {"OUTER": outer, "EXTENT": extent, "INNER": inner, "BEFORE": (size - 1) // 2, "AFTER": size // 2}
    ports = [Load("src", src, shape, quad_axis=1), Store("dst", dst, F32, shape, quad_axis=1)]
    groups = ceil_div(outer * ceil_div(extent, 4) * inner, _THREADS)
    return launch(device, "lrn", defines, ports, groups, _THREADS, (size + 20) * math.prod(shape))
