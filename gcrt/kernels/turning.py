"""Copies between tensors whose neighbours in memory lie along different axes: turn_blocks.comp and turn_shared.comp."""

import math
from itertools import takewhile
from typing import NamedTuple

from ..core.sizes import hint, is_live, same
from ..core.types import ceil_div, round_up
from ..gl.limits import Device
from ..runtime.kernel import GCKernel
from ..runtime.storage import View
from .glsl.access import Load, Store
from .glsl.indexing import holds_quads
from .glsl.launch import launch, max_threads, value_types
from .operand import Operand

_BLOCK_THREADS = 128
_PATCH_THREADS = 256
_PATCH = 2048  # elements
_SHORT_SIDE = 96


class _Turn(NamedTuple):
    """A copy of (outer, rows, columns) elements, of which src holds a row together and dst a column."""

    src: Operand
    dst: Operand
    shape: tuple[int, int, int]

    @property
    def defines(self) -> dict[str, object]:
        return {**value_types(self.src.loaded_type), **dict(zip(("OUTER", "ROWS", "COLUMNS"), self.shape))}


def turn(device: Device, src: Operand, dst: Operand) -> list[GCKernel]:
    """Returns kernels that copy src to dst and transpose it on the way, or none if a plain copy is as fast."""
    problem = _as_turn(src, dst)
    if problem is None:
        return []
    is_of_plain_words = src.view.layout.sliced is None and dst.view.dtype.itemsize == 4
    fills_device = hint(dst.view.layout.size) >= 2 * device.invocations_to_fill
    if device.family.shared_memory and is_of_plain_words and fills_device and (patch := _patch(problem)):
        return _through_shared(device, problem, *patch)
    src, dst, shape = problem
    if hint(shape[1]) >= 16 and holds_quads(src.view.layout, shape, 2) and holds_quads(dst.view.layout, shape, 1):
        return _in_blocks(device, problem)
    return []


def _as_turn(src: Operand, dst: Operand) -> _Turn | None:
    """Returns the copy as a transposition, or None if it is not one."""
    if dst.view.layout.sliced is not None:  # its order visits four rows side by side
        return None
    read, written = _nearest_first(src.view), _nearest_first(dst.view)
    if not read or read[0] == written[0] or written[0] not in read:
        return None
    if any(axes[:1] == written[:1] and read[0] in axes for axes in map(_nearest_first, src.extras)):
        return None  # another source lies as dst does
    rows = list(takewhile(lambda axis: axis != read[0], written))
    columns = list(takewhile(lambda axis: axis not in rows, read)) if src.view.layout.sliced is None else read[:1]
    outer = [axis for axis in range(len(src.shape)) if axis not in rows + columns]
    order = outer + rows[::-1] + columns[::-1]
    count, height, width = (math.prod(src.shape[axis] for axis in axes) for axes in (outer, rows, columns))
    return _Turn(src.transpose(order), dst.transpose(order), (count, height, width))


def _nearest_first(view: View) -> list[int]:
    """Returns the axes along which the address changes, with the smallest step first."""
    steps = {i: abs(hint(axis.at(1))) for i, axis in enumerate(view.layout.axes()) if not same(axis.extent, 1)}
    return sorted(filter(steps.__getitem__, steps), key=steps.__getitem__)


def _patch(problem: _Turn) -> tuple[int, int] | None:
    """Returns the height and width of a patch, or None if patches would be half empty. A short side goes whole."""
    _, rows, columns = problem.shape
    if not is_live(columns) and columns <= _SHORT_SIDE:
        height, width = _PATCH // columns // 8 * 8, columns
    else:
        height = rows if not is_live(rows) and rows <= _SHORT_SIDE else 64
        width = _PATCH // height // 8 * 8
    rows, columns = hint((rows, columns))
    return (height, width) if round_up(rows, height) * round_up(columns, width) < 2 * rows * columns else None


def _through_shared(device: Device, problem: _Turn, height: int, width: int) -> list[GCKernel]:
    src, dst, shape = problem
    outer, rows, columns = shape
    defines = {**problem.defines, "HEIGHT": height, "WIDTH": width}
    ports = [Load("src", src, shape), Store("dst", dst, src.loaded_type, shape)]
    groups = outer * ceil_div(rows, height) * ceil_div(columns, width)
    threads = min(_PATCH_THREADS, max_threads(device))
    return launch(device, "turn_shared", defines, ports, groups, threads, shared_bytes=4 * height * (width | 1))


def _in_blocks(device: Device, problem: _Turn) -> list[GCKernel]:
    src, dst, shape = problem
    outer, rows, columns = shape
    together = 8 if src.view.layout.sliced is None else 32  # in a slice, the next row follows at once
    if not is_live(rows) and rows <= 8 * together:
        together = ceil_div(rows, 4)
    ports = [Load("src", src, shape, quad_axis=2), Store("dst", dst, src.loaded_type, shape, quad_axis=1)]
    groups = ceil_div(outer * ceil_div(rows, 4 * together) * together * ceil_div(columns, 4), _BLOCK_THREADS)
    return launch(device, "turn_blocks", {**problem.defines, "TOGETHER": together}, ports, groups, _BLOCK_THREADS)
