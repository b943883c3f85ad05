"""Determinants of small matrices."""

import math

import numpy as np

from ..compiler.builder import Builder
from ..compiler.nodes import Tensor, constant
from ..core.errors import UnsupportedError, require
from ..core.formula import Formula
from ..core.types import BOOL, F32, I64

_LARGEST = 64  # each row costs several kernels


def determinant(b: Builder, x: Tensor) -> Tensor:
    """Return the determinant of each matrix of x (*batch, n, n), by Gaussian elimination with partial pivoting."""
    require(x.rank >= 2 and x.shape[-1] == x.shape[-2], f"the shape {x.shape} is not one of square matrices")
    size, count = int(x.shape[-1]), math.prod(x.shape[:-2])
    if size > _LARGEST:
        raise UnsupportedError(f"determinants are implemented up to {_LARGEST} rows, not {size}")
    matrices = b.reshape(b.cast(x, F32), (count, size, size))
    result = b.full((count, 1, 1), 1, F32)
    for rows in range(size, 0, -1):
        place = b.arg_extreme(b.apply("abs", b.slice(matrices, {2: slice(1)})), 1)
        pivot_row = b.gather(matrices, b.squeeze(place, [2]), axis=1, batch_axes=1)
        pivot, pivot_tail = b.split(pivot_row, 2, [1, rows - 1])
        result = b.map(_times_pivot, result, pivot, place)

        first, others = b.split(matrices, 1, [1, rows - 1])
        is_pivot = b.apply("equal", constant(np.arange(1, rows)[:, None], I64), place)
        heads, tails = b.split(b.apply("select", first, others, is_pivot), 2, [1, rows - 1])
        factors = b.map(lambda head, pivot: head / pivot.apply("select", 1, pivot.cast(BOOL)), heads, pivot)
        matrices = b.map(lambda tail, factor, pivot_tail: tail - factor * pivot_tail, tails, factors, pivot_tail)
    return b.cast(b.reshape(result, x.shape[:-2]), x.dtype)


def _times_pivot(product: Formula, pivot: Formula, place: Formula) -> Formula:
    """Multiply by the pivot, and turn the sign if it came from another row than the first."""
    return product * (-pivot).apply("select", pivot, place.cast(BOOL))
