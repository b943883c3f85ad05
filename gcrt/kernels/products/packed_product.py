"""Rows times weights that stay packed: by teams for a few rows, and else the usual product."""

import math
from collections.abc import Sequence

from ...core.formula import Formula
from ...core.sliding import Sliding
from ...gl.limits import Device
from ...runtime.kernel import GCKernel
from ...runtime.storage import View
from ..glsl.launch import MAX_PASSES
from ..operand import Operand
from .conv import product_kernels
from .problems import Product, Sizes
from .teams import FewRows, Levels

_FEW_ROWS = 4


def unpacked(unpack: Formula, parts: Sequence[View]) -> Operand:
    """`unpack` and its `parts` are those of `ops.packed.Unpack`."""
    codes, shifts, _, _ = parts
    return Operand.of(unpack, *parts, shape=(*codes.shape[:3], shifts.shape[0]))


def packed_product(device: Device, x: View, weights: Operand, levels: Levels, dst: Operand) -> list[GCKernel]:
    """x (..., K) into dst (..., N). `weights` are (N, blocks, words in a block, codes in a word)."""
    columns, blocks, block_words, _ = weights.shape
    rows, depth = math.prod(x.shape[:-1]), x.shape[-1]
    last = len(x.shape) - 1
    if weights.oversize(device) and columns > 1:
        halves = zip(weights.halves(0), dst.halves(last))
        return [kernel for part, result in halves for kernel in packed_product(device, x, part, levels, result)]
    if rows <= _FEW_ROWS and blocks * block_words <= MAX_PASSES:
        return FewRows(Operand(x)).times_codes(device, weights, levels, dst)

    sizes = Sizes(1, 1, depth, columns, (rows,), (rows,))
    columns_first = (last, *range(last))
    src = Operand(x).transpose(columns_first)
    product = Product(src, weights, dst.transpose(columns_first), sizes, Sliding.of((1,)))
    return product_kernels(device, product)
