"""From a shader's name, its constants and its ports to kernels that stay within the device's limits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from ..core.errors import UnsupportedError
from ..core.types import ceil_div
from ..gl.families import Family
from ..gl.limits import Device
from ..runtime.kernel import Choice, Fault, GCKernel
from ..runtime.library import builtin_source
from ..runtime.storage import View
from .access import Port
from .blocks import declare
from .formulas import scalar_type, vector_type

Tile = TypeVar("Tile", bound=tuple)

# One invocation's loop passes. Far below llvmpipe's cap, as loops that the compiler does not unroll count as well.
MAX_PASSES = 4096


@dataclass(eq=False, repr=False)
class BuiltinKernel(GCKernel):
    results: tuple[View, ...] = ()  # what it writes, for checking one tile against another
    origin: object = None  # what it was built from, where a neighbouring kernel could take its work over


def value_types(dtype: np.dtype) -> dict[str, Any]:
    """The defines of a shader that works on floats and on integers."""
    return {"SCALAR": scalar_type(dtype), "VECTOR": vector_type(dtype)}


def launch(
    device: Device,
    shader: str,
    defines: dict[str, Any],
    ports: Sequence[Port],
    groups: int,
    threads: int,
    flops: int = 0,
    fault: str | None = None,
    origin: object = None,
) -> list[GCKernel]:
    """`groups` work groups of `shader`.comp, in as few dispatches as the device allows.

    `fault` is what the run raises if the shader calls `fault()`.
    """
    if not groups:
        return []
    limits = device.limits
    arrays = [array for port in ports for array in port.arrays]
    lines, bindings = declare(arrays, limits.block_bytes)
    in_formulas = [message for port in ports if port.operand.formula for message in port.operand.formula.faults()]
    messages = list(dict.fromkeys(filter(None, (fault, *(port.operand.overflow for port in ports), *in_formulas))))
    slots = min(limits.blocks, limits.bindings)
    if len(bindings) + bool(messages) > slots:
        raise UnsupportedError(
            f"{shader} needs {len(bindings) + bool(messages)} storage blocks; the device has {slots}"
        )
    if (largest := max(binding.size for binding in bindings)) > limits.block_bytes:
        raise UnsupportedError(
            f"{shader} needs a tensor of {largest:,} bytes in one piece, beyond the device's block limit of "
            f"{limits.block_bytes:,}; use a smaller input or batch"
        )
    flag = Fault(slots - 1, "; or ".join(messages)) if messages else None  # the last slot, so that it can stay bound
    if flag:
        lines.append(f"layout(std430, binding = {flag.slot}) buffer Faults {{ uint faulted; }};")
    lines.append(f"void fault() {{ {'atomicOr(faulted, 1u); ' if flag else ''}}}")
    for port in ports:
        lines += port.glsl(device.family.is_frugal)

    traffic = sum(
        min(a.view.layout.size * a.view.dtype.itemsize, a.view.bytes()[1] - a.view.bytes()[0]) for a in arrays
    )
    affordable = groups * device.family.work_budget // max(flops + traffic, 1)
    per_part = min(limits.group_count[0], max(affordable, 1))
    parts = ceil_div(groups, per_part)
    per_part = ceil_div(groups, parts)
    launch_defines = {"THREADS": threads, "IN_PARTS": int(parts > 1), **_family_defines(device.family)}
    source = builtin_source(shader, {**defines, **launch_defines}, "\n".join(lines))
    kernel = BuiltinKernel(shader, source, bindings, (groups, 1, 1), flops=flops // parts, traffic=traffic // parts)
    kernel.fault, kernel.results = flag, tuple(array.view for array in arrays if array.writes)
    if parts == 1:
        return [replace(kernel, origin=origin)]
    return [
        replace(kernel, groups=(min(per_part, groups - first), 1, 1), uniforms={"first_group": first})
        for first in range(0, groups, per_part)
    ]


def _family_defines(family: Family) -> dict[str, Any]:
    return {"FRUGAL": family.is_frugal, "MAX_LOADS": family.loads_in_flight, "ROUNDS_HALVES": family.rounds_halves}


def choose(
    device: Device, problem: str, candidates: Callable[[], Sequence[Tile]], build: Callable[[Tile], list[GCKernel]]
) -> list[GCKernel]:
    """Build with the tile that `device.tiles` names for `problem` if it is eligible, else with the first one."""
    return _build_with(problem, candidates, build, device.tiles.get(problem))


def _build_with(
    problem: str,
    candidates: Callable[[], Sequence[Tile]],
    build: Callable[[Tile], list[GCKernel]],
    wanted: tuple[int, ...] | None,
) -> list[GCKernel]:
    tiles = candidates()
    tile = tiles[tiles.index(wanted) if wanted and wanted in tiles else 0]
    kernels, choice = build(tile), Choice(problem, tile, candidates, partial(_build_with, problem, candidates, build))
    for kernel in kernels:
        kernel.choice = choice
    return kernels


def powers_of_two(limit: int, start: int = 1) -> list[int]:
    return [1 << k for k in range(start.bit_length() - 1, limit.bit_length())]


def max_threads(device: Device) -> int:
    """A group shares one core's registers, so a larger one would leave an invocation fewer than its family has."""
    return min(device.limits.invocations, device.limits.group_size[0], 256 if device.family.is_frugal else 1024)
