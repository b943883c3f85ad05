"""Evenly spaced numbers. Their start, step and count may each vary from run to run."""

from typing import Any

import numpy as np

from ..compiler.builder import Builder
from ..compiler.nodes import Tensor
from ..core.formula import Formula
from ..core.size_functions import float_steps, spaced
from ..core.sizes import Live, Size, derive, is_live
from ..core.tables import Table
from ..core.types import I32, I64, Spec, ceil_div


def steps_before(first: Any, end: Any, step: Any) -> int:
    """Count how many of first, first + step, ... come before `end`."""
    if all(isinstance(number, int | Size) for number in (first, end, step)):
        count: int = ceil_div(end - first, step) if step > 0 else ceil_div(first - end, -step)
        return max(count, 0)
    return max(derive(float_steps, first, end, step), 0)


def arange(b: Builder, first: Any, step: Any, count: int, dtype: np.dtype) -> Tensor:
    """Return `count` numbers from `first`, `step` apart. The host works floats out, as only it has 64 bits."""
    wide = np.dtype(np.float64) if dtype.kind == "f" else I64
    if is_live(first, step, count) and (dtype.kind == "f" or any(type(n) is Live for n in (first, step))):
        return b.table(Table(Spec((count,), dtype), spaced, (first, step, count)))

    def formula(i: Formula) -> Formula:
        return (i.cast(wide) * step + first).cast(dtype)

    if is_live(count) and not is_live(first, step) and (first, step) == (0, 1):
        return b.iota(count, dtype)
    return b.map(formula, b.iota(count, I32))
