"""Reductions over any axes: reduce.comp."""

import math
from collections.abc import Iterable

import numpy as np

from ...core.elementwise import INT64_OVERFLOW
from ...core.formula import Formula
from ...core.types import storage_type
from ...gl.limits import Device
from ...runtime.kernel import GCKernel
from ..operand import Operand
from ..variants import Variant, choose
from .problems import ReduceKind, Reduction
from .walks import Tile, Walk

_OPERATIONS = {"sum": 0, "prod": 1, "min": 2, "max": 3}


def identity(kind: ReduceKind, src: Operand) -> float:
    """The value that changes no result, and is the result for no elements."""
    dtype = storage_type((src.formula or src.view).dtype)
    if dtype.kind == "f":
        return {"prod": 1.0, "min": math.inf, "max": -math.inf}.get(kind, 0.0)
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return {"prod": 1, "min": high, "max": low}.get(kind, 0)


def reduce(
    device: Device, kind: ReduceKind, src: Operand, dst: Operand, axes: Iterable[int], checked: bool = False
) -> list[GCKernel]:
    """dst has the elements of src's other axes, in their order, under any shape.

    A `checked` sum or product faults where 32-bit integers would wrap.
    """
    walk = Walk.along(src, axes)
    if not walk.rows:
        return []
    if kind == "mean":
        kind = "sum"
        dst = dst.before_store(Formula.input(0, src.loaded_type) / walk.length)
    return choose(device, f"reduce {walk.key}", Reduction(walk, src, dst, kind, checked), REDUCE_VARIANTS)


def _build(device: Device, problem: Reduction, tile: tuple[int, ...]) -> list[GCKernel]:
    walk, src, dst, kind, checked = problem
    defines = {"OPERATION": _OPERATIONS[kind], "IDENTITY": identity(kind, src), "CHECKED": checked}
    fault = INT64_OVERFLOW if checked else None
    flops = 1 + (len(src.formula.terms()) // 2 if src.formula else 0)
    return walk.launch(
        device, "reduce", Tile(*tile), src, dst, defines, keeps_rows=False, notes=1, flops=flops, fault=fault
    )


REDUCE_VARIANTS = [
    Variant[Reduction]("reduce", lambda device, problem: problem.walk.tiles(device, keeps_rows=False), _build),
]
