"""Reductions over any axes: reduce.comp."""

import math
from collections.abc import Iterable
from typing import Literal

import numpy as np

from ...core.elementwise import INT64_OVERFLOW
from ...core.formula import Formula
from ...core.types import storage_type
from ...gl.limits import Device
from ...runtime.kernel import GCKernel
from ..operand import Operand
from .walks import RowPass, Walk

ReduceKind = Literal["sum", "mean", "prod", "min", "max"]

_OPERATIONS = {"sum": 0, "prod": 1, "min": 2, "max": 3}


def identity(kind: ReduceKind, src: Operand) -> float:
    """Returns the value that changes no result, which is also the result for no elements."""
    dtype = storage_type((src.formula or src.view).dtype)
    if dtype.kind == "f":
        return {"prod": 1.0, "min": math.inf, "max": -math.inf}.get(kind, 0.0)
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return {"prod": 1, "min": high, "max": low}.get(kind, 0)


def reduce(
    device: Device, kind: ReduceKind, src: Operand, dst: Operand, axes: Iterable[int], checked: bool = False
) -> list[GCKernel]:
    """Reduces src along `axes`. dst has the elements of the other axes, in their order, under any shape.

    A `checked` sum or product faults where 32-bit integers would wrap.
    """
    walk = Walk.along(src, axes)
    if not walk.rows:
        return []
    if kind == "mean":
        kind = "sum"
        dst = dst.before_store(Formula.input(0, src.loaded_type) / walk.length)
    defines = {"OPERATION": _OPERATIONS[kind], "IDENTITY": identity(kind, src), "CHECKED": checked}
    fault = INT64_OVERFLOW if checked else None
    flops = 1 + (len(src.formula.terms()) // 2 if src.formula else 0)
    problem = RowPass("reduce", walk, src, dst, defines, keeps_rows=False, notes=1, flops=flops, fault=fault)
    return problem.kernels(device)
