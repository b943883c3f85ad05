"""Turns a shader's name, its macros and its ports into kernels that stay within the device's limits."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...core.errors import UnsupportedError
from ...core.sizes import MustBeFixed, guard, hint, is_live, larger, same, settled, smaller
from ...core.types import ceil_div, round_up
from ...gl.buffer_textures import EXTENSION_LINE
from ...gl.families import Family
from ...gl.limits import MIB, Device
from ...runtime.kernel import Binding, Fault, GCKernel
from ...runtime.library import builtin_source
from ...runtime.steps import CODE_UNIFORM
from ...runtime.storage import Storage, View
from .access import Port
from .blocks import declare, declare_textures, fit_for_textures
from .formulas import scalar_type, vector_type
from .uniforms import SizeUniforms

# The most passes of an invocation's main loop. llvmpipe stops looping after 65,535 passes in all, and inner loops that
# are not unrolled count too, so this lies far below that.
MAX_PASSES = 4096
# The most passes where a kernel counts those of all its loops.
MAX_TOTAL_PASSES = 8 * MAX_PASSES

_HEADROOM = 4  # the factor by which work that varies may grow before it needs more dispatches
_MAX_STAND_IN = 8 * MIB  # bytes of the storage block that stands in for one dispatch's shared memory


@dataclass(eq=False, repr=False)
class BuiltinKernel(GCKernel):
    """A kernel of one of gcrt's own shaders."""

    results: tuple[View, ...] = ()  # what it writes, for checking one tile against another
    optional_blocks: int = 0  # how many of its `blocks` it can do without on a device that has too few

    @property
    def blocks(self) -> int:
        """The storage blocks that the kernel binds."""
        return sum(not binding.texels for binding in self.bindings) + (1 if self.fault else 0)


def value_types(dtype: np.dtype) -> dict[str, Any]:
    """Returns the macros SCALAR and VECTOR, for a shader that works on both floats and integers."""
    return {"SCALAR": scalar_type(dtype), "VECTOR": vector_type(dtype)}


def subgroups(device: Device) -> dict[str, Any]:
    """Returns the macro that lets a shader shuffle where the device can (see kernel.glsl)."""
    return {"SUBGROUP": device.limits.subgroup_size}


def launch(
    device: Device,
    shader: str,
    defines: dict[str, Any],
    ports: Sequence[Port],
    groups: int,
    threads: int,
    flops: int = 0,
    fault: str | None = None,
    shared_bytes: int = 0,
) -> list[GCKernel]:
    """Returns kernels that run `groups` work groups of `shader`.comp, in as few dispatches as the device allows.

    A group has `threads` invocations, and uses at most `shared_bytes` of shared memory. `flops` estimates the work of
    all groups, which may have to be spread over several jobs. `fault` is the message that the run raises if the shader
    calls `fault()`.
    """
    if same(groups, 0):
        return []
    arrays = [array for port in ports for array in port.arrays]
    traffic = sum(_traffic(array.view) for array in arrays)
    fetched = fit_for_textures(arrays, device.limits) if reads_textures(device, flops + traffic) else []
    lines, bindings = declare([array for array in arrays if array not in fetched], device.limits.block_bytes)
    units = (unit for unit in itertools.count(len(bindings) + 1) if unit != device.limits.slots - 1)  # no block's
    samplers, textures = declare_textures(fetched, units)
    lines += samplers
    message = _fault_message(fault, ports)
    _require_bindable(device, shader, bindings + textures, can_fault=bool(message))
    flag = Fault(device.limits.slots - 1, message) if message else None  # the last slot, so that it can stay bound
    lines += _fault_function(flag)
    sizes = SizeUniforms()
    for port in ports:
        lines += port.glsl(device.family.spills_if_unrolled, sizes)

    groups = settled(groups)
    has_spare_slot = len(bindings) + bool(flag) < device.limits.slots
    stand_in_bytes = round_up(shared_bytes, 16) if has_spare_slot and _only_feigns_sharing(device.family) else 0
    parts = _count_parts(device, groups, flops + traffic, stand_in_bytes)
    per_part = ceil_div(groups, parts)

    shared_slot = len(bindings) if stand_in_bytes else -1
    if stand_in_bytes:
        size = settled(larger(per_part, 1) * stand_in_bytes)
        bindings.append(Binding(shared_slot, Storage(size), 0, size, writes=True))

    own_defines = {"THREADS": threads, "IN_PARTS": int(parts > 1), "SHARED_SLOT": shared_slot}
    all_defines = {"SUBGROUP": 1} | defines | _family_defines(device.family) | own_defines
    macros = {name: sizes.glsl(value) for name, value in all_defines.items()}
    extension = EXTENSION_LINE if textures else ""
    kernel = BuiltinKernel(
        shader,
        builtin_source(shader, macros | {"SIZES": sizes.declarations()}, "\n".join(lines), extension),
        bindings + textures,
        groups=(groups, 1, 1),
        flops=flops // parts,
        traffic=traffic // parts,
        fault=flag,
        sizes=sizes.values(),
        results=tuple(array.view for array in arrays if array.writes),
        optional_blocks=int(shared_slot >= 0),
    )
    if parts == 1:
        return [kernel]
    firsts = [part * per_part for part in range(parts)]
    counts = [larger(smaller(per_part, groups - first), 0) for first in firsts]
    return [
        replace(kernel, groups=(count, 1, 1), uniforms={"first_group": first})
        for first, count in zip(firsts, counts)
        if is_live(count) or count
    ]


def with_uniforms(kernels: Sequence[GCKernel], **uniforms: int) -> list[GCKernel]:
    """Returns copies of the kernels that also set these uniforms."""
    return [replace(kernel, uniforms={**kernel.uniforms, **uniforms}) for kernel in kernels]


def reads_textures(device: Device, work: int) -> bool:
    """Whether a launch with that many operations and bytes of `work` reads through buffer textures where it can.

    Work that varies always does, so that its shader is the same at every size.
    """
    least = device.family.textures_from
    return least is not None and device.limits.texels > 0 and (is_live(work) or work >= least)


def _only_feigns_sharing(family: Family) -> bool:
    """Whether the GPU's shared memory is ordinary memory, so that a storage block stands in (see kernel.glsl)."""
    return not (family.shared_memory or family.reuses_shared_memory)


def _count_parts(device: Device, groups: int, work: int, stand_in_bytes: int) -> int:
    """Returns how many dispatches keep a launch within the limits on groups, and each within the family's budget."""
    budget = device.family.work_budget
    room = min(_MAX_STAND_IN, device.limits.block_bytes) if stand_in_bytes else _MAX_STAND_IN
    limit = min(device.limits.group_count[0], max(room // max(stand_in_bytes, 1), 1))
    if not is_live(groups, work):
        affordable = max(groups * budget // max(work, 1), 1)
        return ceil_div(groups, min(affordable, limit))
    parts: int = max(ceil_div(_HEADROOM * hint(work), budget), ceil_div(_HEADROOM * hint(groups), limit))
    guard(work <= parts * budget and groups <= parts * limit)
    return parts


def _fault_message(own: str | None, ports: Sequence[Port]) -> str:
    """Returns one message for all that can go wrong in the kernel, which is empty if nothing can."""
    messages = [own]
    messages += [port.operand.overflow for port in ports]
    for port in ports:
        if port.operand.formula:
            messages += port.operand.formula.faults()
    return "; or ".join(dict.fromkeys(filter(None, messages)))


def _fault_function(flag: Fault | None) -> list[str]:
    if flag is None:
        return ["void fault() {}"]
    return [
        f"layout(std430, binding = {flag.slot}) buffer Faults {{ int faulted; }};",
        f"uniform int {CODE_UNIFORM};",
        f"void fault() {{ atomicMax(faulted, {CODE_UNIFORM}); }}",
    ]


def _require_bindable(device: Device, shader: str, bindings: list[Binding], can_fault: bool) -> None:
    limits = device.limits
    blocks = sum(not binding.texels for binding in bindings) + can_fault
    if blocks > limits.slots:
        raise UnsupportedError(f"{shader} needs {blocks} storage blocks; the device has {limits.slots}")
    oversize = [binding.size for binding in bindings if binding.size > limits.block_bytes]
    if is_live(*oversize):
        raise MustBeFixed
    if oversize:
        largest = max(oversize)
        raise UnsupportedError(
            f"{shader} needs a tensor of {largest:,} bytes in one piece, beyond the device's block limit of "
            f"{limits.block_bytes:,}; use a smaller input or batch"
        )


def _traffic(view: View) -> int:
    """Returns the bytes that a kernel moves for a view. A broadcast element counts once."""
    if view.layout.is_live:
        return math.prod(axis.extent for axis in view.layout.axes() if axis.stride) * view.dtype.itemsize
    first, end = view.bytes()
    return smaller(view.layout.size * view.dtype.itemsize, end - first)


def _family_defines(family: Family) -> dict[str, Any]:
    return {
        "FRUGAL": int(family.spills_if_unrolled),
        "MAX_LOADS": family.loads_in_flight,
        "ROUNDS_HALVES": family.rounds_halves,
    }


def powers_of_two(limit: int, start: int = 1) -> list[int]:
    return [1 << k for k in range(start.bit_length() - 1, limit.bit_length())]


def max_threads(device: Device) -> int:
    """Returns the most invocations that a work group should have on the device."""
    return min(device.limits.invocations, device.limits.group_size[0], device.family.largest_group)
