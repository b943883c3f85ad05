"""Reading and writing at computed indices: gather.comp, pick.comp and scatter.comp."""

import math

from ...core.elementwise import Operation
from ...core.formula import Formula
from ...core.sizes import is_live, is_multiple
from ...core.types import Shape, ceil_div
from ...gl.limits import Device
from ...runtime.kernel import GCKernel
from ...runtime.storage import View
from ..glsl.access import Load, Store
from ..glsl.formulas import expression
from ..glsl.launch import MAX_TOTAL_PASSES, launch, value_types
from ..operand import Operand

_THREADS = 128
_MAX_UPDATES = MAX_TOTAL_PASSES  # per dispatch, as all of them may have one target


def out_of_range(extents: Shape) -> str:
    """Returns the fault message for an index beyond these extents."""
    if is_live(extents):
        return "an index is out of range for its axis"
    return f"an index is out of range for the size {extents[0] if len(extents) == 1 else extents}"


def gather(
    device: Device, src: Operand, indices: Operand, dst: Operand, batch_axes: int, axis: int, depth: int
) -> list[GCKernel]:
    """Gathers src (*batch, *outer, *extents, *inner) at indices (*batch, *count, depth).

    dst is (*batch, *outer, *count, *inner). `extents` are the `depth` axes from `axis` on.
    """
    if not dst.view.layout.size:
        return []
    batch = math.prod(src.shape[:batch_axes])
    outer = math.prod(src.shape[batch_axes:axis])
    extents = src.shape[axis : axis + depth]
    inner = math.prod(src.shape[axis + depth :])
    count = indices.view.layout.size // (batch * depth)
    dtype = src.loaded_type
    if depth == 1 and not is_multiple(inner, 4) and not src.oversize(device):  # its vectors would not be whole
        spread = _spread(indices.view, batch_axes, axis - batch_axes, len(src.shape) - axis - 1)
        return _pick(device, src, Operand(spread.broadcast_to(dst.shape)), dst, axis)

    kernels = []
    first = 0
    for part in _bindable_parts(device, src, axis):
        held = math.prod(part.shape[axis : axis + depth])
        defines = {
            **value_types(dtype),
            "BATCH": batch,
            "OUTER": outer,
            "COUNT": count,
            "INNER": inner,
            "FIRST": first,
            "HELD": held,
            "DEPTH": depth,
            "EXTENTS": list(extents),
        }
        ports = [
            Load("src", part, (batch, outer, held, inner), quad_axis=3),
            Load("index", indices, (batch, count, depth)),
            Store("dst", dst, dtype, (batch, outer, count, inner), quad_axis=3),
        ]
        groups = ceil_div(batch * outer * count * ceil_div(inner, 4), _THREADS)
        kernels += launch(device, "gather", defines, ports, groups, _THREADS, fault=out_of_range(extents))
        first += held
    return kernels


def _spread(indices: View, batch_axes: int, outer_axes: int, inner_axes: int) -> View:
    """Returns indices (*batch, *count, 1) as (*batch, *outer, *count, *inner), where the new axes have size 1."""
    layout = indices.layout.squeeze(len(indices.shape) - 1)
    for _ in range(outer_axes):
        layout = layout.unsqueeze(batch_axes)
    for _ in range(inner_axes):
        layout = layout.unsqueeze(len(layout.shape))
    return indices.laid_out(layout)


def gather_elements(device: Device, src: Operand, indices: Operand, dst: Operand, axis: int) -> list[GCKernel]:
    """Gathers src (*outer, extent, *inner) at indices (*outer, count, *inner), into dst of that shape."""
    if not src.oversize(device):
        return _pick(device, src, indices, dst, axis)
    others = [other for other in range(len(src.shape)) if other != axis]
    src, indices, dst = (operand.transpose([*others, axis]) for operand in (src, indices, dst))
    indices = indices.rearranged(lambda layout: layout.unsqueeze(len(layout.shape)))
    return gather(device, src, indices, dst, len(others), len(others), depth=1)


def _pick(device: Device, src: Operand, indices: Operand, dst: Operand, axis: int) -> list[GCKernel]:
    """Does what `gather_elements` does, for a src that fits one binding. `count` may be any number of axes."""
    size = dst.view.layout.size
    if not size:
        return []
    outer, extent, inner = math.prod(src.shape[:axis]), src.shape[axis], math.prod(src.shape[axis + 1 :])
    count = math.prod(dst.shape[axis : axis + 1 + len(dst.shape) - len(src.shape)])
    dtype = src.loaded_type
    defines = {**value_types(dtype), "OUTER": outer, "EXTENT": extent, "COUNT": count, "INNER": inner}
    ports = [
        Load("src", src, (outer, extent, inner)),
        Load("index", indices, (size,), quad_axis=0),
        Store("dst", dst, dtype, (size,), quad_axis=0),
    ]
    return launch(device, "pick", defines, ports, ceil_div(size, 4 * _THREADS), _THREADS, fault=out_of_range((extent,)))


def _bindable_parts(device: Device, table: Operand, axis: int) -> list[Operand]:
    """Cuts the table along `axis` into parts that each fit one binding."""
    if not table.oversize(device) or table.shape[axis] <= 1:
        return [table]
    return [part for half in table.halves(axis) for part in _bindable_parts(device, half, axis)]


def scatter(
    device: Device, src: Operand, targets: Operand, updates: Operand, dst: Operand, combination: Operation | None
) -> list[GCKernel]:
    """Writes src (rows, inner) to dst, with updates (count, inner) combined into the sorted target rows (count,).

    `combination` names an element-wise operation. Without one, the last update of a target replaces it.
    """
    rows, inner = src.shape
    (count,) = targets.shape
    dtype = src.loaded_type
    if combination and count > _MAX_UPDATES:
        early_targets, late_targets = targets.halves(0)
        early_updates, late_updates = updates.halves(0)
        middle = Operand(View.scratch(src.shape, dtype))
        kernels = scatter(device, src, early_targets, early_updates, middle, combination)
        return kernels + scatter(device, middle, late_targets, late_updates, dst, combination)
    old, new = Formula.input(0, dtype), Formula.input(1, dtype)
    defines = {
        **value_types(dtype),
        "ROWS": rows,
        "INNER": inner,
        "COUNT": count,
        "LAST_WINS": combination is None,
        "COMBINATION": expression(old.apply(combination, new) if combination else new),
    }
    ports = [
        Load("src", src, src.shape, quad_axis=1),
        Load("target", targets, targets.shape),
        Load("update", updates, updates.shape, quad_axis=1),
        Store("dst", dst, dtype, src.shape, quad_axis=1),
    ]
    return launch(device, "scatter", defines, ports, ceil_div(rows * ceil_div(inner, 4), _THREADS), _THREADS)
