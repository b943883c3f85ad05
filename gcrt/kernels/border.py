"""Constants and borders, written by the pointwise kernel."""

import numpy as np

from ..gl.limits import Device
from ..runtime.border import BorderMode, BorderSize
from ..runtime.kernel import GCKernel
from ..runtime.storage import View
from .operand import Operand
from .pointwise import copy


def fill(device: Device, dst: View, value: float) -> list[GCKernel]:
    return copy(device, View.constant(np.array(value, dst.dtype)).broadcast_to(dst.shape), dst)


def fill_border(device: Device, planes: View, border: BorderSize, mode: BorderMode, value: float) -> list[GCKernel]:
    """Fill the outer ring of `planes`: first beside the inner rows, then whole rows, which brings the corners along."""
    rows = len(planes.shape) - 2
    height, width = planes.shape[-2:]
    inner = Operand(planes).slice(rows, border.top, height - border.top - border.bottom)
    kernels = []
    for area, axis, extent, before, after in (
        (inner, rows + 1, width, border.left, border.right),
        (Operand(planes), rows, height, border.top, border.bottom),
    ):
        for start, count, edge in ((0, before, before), (extent - after, after, extent - after - 1)):
            side = area.slice(axis, start, count).view
            if mode is BorderMode.CONSTANT:
                kernels += fill(device, side, value)
            elif mode is BorderMode.REPLICATE and count and extent > before + after:
                line = area.slice(axis, edge, 1).view
                aside = View.scratch(line.shape, line.dtype)  # narrow elements of the edge share words with the side
                kernels += copy(device, line, aside) + copy(device, aside.broadcast_to(side.shape), side)
    return kernels
