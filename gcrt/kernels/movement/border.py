"""Constants and borders, written by the pointwise kernel."""

import numpy as np

from ...gl.limits import Device
from ...runtime.border import BorderMode, BorderSize
from ...runtime.kernel import GCKernel
from ...runtime.storage import View
from ..operand import Operand
from ..pointwise import copy


def fill(device: Device, dst: View, value: float) -> list[GCKernel]:
    """Sets every element of dst to `value`."""
    return copy(device, View.constant(np.array(value, dst.dtype)).broadcast_to(dst.shape), dst)


def fill_border(device: Device, planes: View, border: BorderSize, mode: BorderMode, value: float) -> list[GCKernel]:
    """Fill the outer ring of `planes`: first beside the inner rows, then whole rows, which brings the corners along."""
    y_axis = len(planes.shape) - 2
    whole = Operand(planes)
    inner_rows = whole.slice(y_axis, border.top, planes.shape[y_axis] - border.top - border.bottom)
    beside = _fill_ends(device, inner_rows, y_axis + 1, border.left, border.right, mode, value)
    return beside + _fill_ends(device, whole, y_axis, border.top, border.bottom, mode, value)


def _fill_ends(
    device: Device, area: Operand, axis: int, before: int, after: int, mode: BorderMode, value: float
) -> list[GCKernel]:
    """Fills the first `before` and the last `after` elements along `axis`."""
    end = area.shape[axis] - after  # of the elements between the two sides
    kernels = []
    for start, count, edge in ((0, before, before), (end, after, end - 1)):
        side = area.slice(axis, start, count).view
        if mode is BorderMode.CONSTANT:
            kernels += fill(device, side, value)
        elif mode is BorderMode.REPLICATE and count and end > before:
            line = area.slice(axis, edge, 1).view
            aside = View.scratch(line.shape, line.dtype)  # narrow elements of the edge share words with the side
            kernels += copy(device, line, aside) + copy(device, aside.broadcast_to(side.shape), side)
    return kernels
