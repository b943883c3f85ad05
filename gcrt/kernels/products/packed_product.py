"""Rows times weights that stay packed: by teams for a few rows, and else the usual product."""

import math
from collections.abc import Sequence

from ...core.formula import Formula
from ...core.layout import Layout
from ...core.sliding import Sliding
from ...core.types import F32
from ...gl.limits import MIB, Device
from ...runtime.kernel import GCKernel
from ...runtime.storage import View
from ..glsl.launch import MAX_PASSES
from ..operand import Operand
from ..pointwise import pointwise
from .conv import matmul, product_kernels
from .packed_weights import Levels, Packed
from .problems import Product, Sizes
from .teams import FewRows

_MANY_ROWS = 16
_MAX_UNPACKED = 8 * MIB  # bytes of floats at a time


def unpacked(unpack: Formula, parts: Sequence[View]) -> Operand:
    """Returns an operand that loads the weights as floats. `unpack` and `parts` are those of `ops.packed.Unpack`."""
    codes, shifts, _, _ = parts
    return Operand.of(unpack, *parts, shape=(*codes.shape[:3], shifts.shape[0]))


def packed_product(device: Device, x: View, weights: Operand, levels: Levels, dst: Operand) -> list[GCKernel]:
    """Multiplies x (..., K) by weights (N, blocks, words in a block, codes in a word) into dst (..., N)."""
    matrix = Packed(weights, levels)
    rows, depth = math.prod(x.shape[:-1]), x.shape[-1]
    last = len(x.shape) - 1
    # Where no group stages them, each invocation would unpack its weights for only the few rows of its own tile.
    unpacks_ahead = device.family.cost_model != "cycles" and rows > _MANY_ROWS
    floats_fit = 4 * weights.view.layout.size <= min(_MAX_UNPACKED, device.limits.block_bytes)
    can_be_cut = matrix.columns > 4 and all(view.layout.slice(last, 0, 4) for view in dst.views)
    if (unpacks_ahead and not floats_fit and can_be_cut) or (weights.oversize(device) and matrix.columns > 1):
        halves = zip(weights.halves(0), dst.halves(last))
        return [kernel for part, result in halves for kernel in packed_product(device, x, part, levels, result)]
    if unpacks_ahead and floats_fit:
        return _through_floats(device, x, weights, dst)
    if rows <= _rows_for_teams(device) and matrix.words <= MAX_PASSES:
        return FewRows(Operand(x)).times_codes(device, matrix, dst)

    sizes = Sizes(1, 1, depth, matrix.columns, (rows,), (rows,))
    columns_first = (last, *range(last))
    src = Operand(x).transpose(columns_first)
    product = Product(src, weights, dst.transpose(columns_first), sizes, Sliding.of((1,)), packed=matrix)
    return product_kernels(device, product)


def _rows_for_teams(device: Device) -> int:
    """Returns the most rows to leave to teams.

    They unpack the weights anew for each row, which pays until the usual product's tiles are full.
    """
    if device.family.cost_model == "cycles":
        return 1
    return _MANY_ROWS if device.family.runs_in_turn else 4


def _through_floats(device: Device, x: View, weights: Operand, dst: Operand) -> list[GCKernel]:
    """Unpacks all the weights into scratch memory, and multiplies by those floats."""
    floats = View.scratch(weights.shape, F32, sliced=0)
    matrix = floats.laid_out(Layout.dense((weights.shape[0], x.shape[-1]), sliced=0).transpose((1, 0)))
    unpacking = pointwise(device, weights, Operand(floats))
    return unpacking + matmul(device, Operand(x), Operand(matrix), dst)
