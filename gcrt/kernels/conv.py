"""Convolution and matrix products, cut to the device's block limit and handed to the kernel that suits them."""

import math
from dataclasses import replace

import numpy as np

from ..core.formula import Formula
from ..core.layout import Layout
from ..core.sliding import Sliding
from ..core.types import Shape, round_up
from ..gl.limits import Device
from ..runtime.kernel import GCKernel
from ..runtime.storage import View
from .depthwise import depthwise
from .launch import MAX_PASSES, beyond_block_limit
from .operand import Operand
from .product import Product, Sizes


def weights_layout(shape: Shape) -> Layout:
    """The best layout for weights (O, I, *window): 4x4 blocks of outputs and inputs, in reading order."""
    order = (0, *range(2, len(shape)), 1)
    return Layout.dense([shape[axis] for axis in order], sliced=0).transpose(np.argsort(order).tolist())


def convolution(
    device: Device, src: Operand, weights: Operand, dst: Operand, sliding: Sliding, groups: int = 1
) -> list[GCKernel]:
    """src (N, C, *size), weights (O, C / groups, *window), dst (N, O, *output). A bias belongs in dst's formula."""
    if not dst.view.layout.size:
        return []
    batch, outputs, inputs = src.shape[0], dst.shape[1], weights.shape[1]
    if any(operand.oversize(device) for operand in (src, weights, dst)):
        return _in_halves(device, src, weights, dst, sliding, groups)
    if inputs == 1 and groups > 1 and sliding.taps <= MAX_PASSES // 8:
        return depthwise(device, src, weights, dst, sliding)
    weights = weights.transpose((0, *range(2, len(weights.shape)), 1))
    sizes = Sizes(batch, groups, inputs, outputs // groups, src.shape[2:], dst.shape[2:])
    return Product(src, weights, dst, sizes, sliding).kernels(device)


def _in_halves(
    device: Device, src: Operand, weights: Operand, dst: Operand, sliding: Sliding, groups: int
) -> list[GCKernel]:
    """Cut along the first axis that shortens an operand which one binding cannot span."""
    (batch, channels, *size), outputs = src.shape, dst.shape[1]
    large_src, large_weights, large_dst = (operand.oversize(device) for operand in (src, weights, dst))

    def spread(operand: Operand, axis: int) -> bool:
        """Whether the operand is oversize, and longer along this axis than along its first spatial one."""
        view = operand.oversize(device)
        reach = [abs(each.at(each.extent - 1)) for each in view.layout.axes()] if view else [0] * 3
        return reach[axis] > reach[2]

    if batch > 1 and (spread(src, 0) or spread(dst, 0)):
        parts = [(x, weights, y, sliding, groups) for x, y in zip(src.halves(0), dst.halves(0))]
    elif groups > 1 and (large_weights or spread(src, 1) or spread(dst, 1)):
        first = round_up(groups // 2, 4) if groups > 4 else groups // 2
        if any(n > 4 and first * n // groups % 4 for n in (channels, outputs)):  # the cut would go through a slice
            raise beyond_block_limit(device, "a convolution")
        parts = []
        for start, count in ((0, first), (first, groups - first)):
            x = src.slice(1, start * channels // groups, count * channels // groups)
            span = start * outputs // groups, count * outputs // groups
            parts.append((x, weights.slice(0, *span), dst.slice(1, *span), sliding, count))
    elif outputs > 1 and (large_weights or spread(dst, 1)):
        parts = [(src, w, y, sliding, 1) for w, y in zip(weights.halves(0), dst.halves(1))]
    elif channels > 1 and (large_weights or spread(src, 1)):
        # The last channels that fit one binding add the others' sums, from scratch memory, ahead of dst's formula.
        x1, w1, dtype = src, weights, src.loaded_type
        while x1.shape[1] > 1 and (w1.oversize(device) or spread(x1, 1)):
            x1, w1 = x1.halves(1)[1], w1.halves(1)[1]
        x0, w0 = (operand.slice(1, 0, channels - x1.shape[1]) for operand in (src, weights))
        sums = View.scratch(dst.shape, dtype, 1 if outputs > 2 else None)
        total = dst.before_store(Formula.input(0, dtype) + Formula.input(1, dtype), sums)
        parts = [(x0, w0, Operand(sums), sliding, 1), (x1, w1, total, sliding, 1)]
    elif dst.shape[2] > 1 and (large_src or large_dst):
        parts, row = [], 0
        for y in dst.halves(2):
            top = row * sliding.stride[0] - sliding.before[0]
            end = top + (y.shape[2] - 1) * sliding.stride[0] + sliding.reach[0]
            start = min(max(top, 0), size[0] - 1)
            x = src.slice(2, start, max(min(end, size[0]) - start, 1))
            before, after = (start - top, *sliding.before[1:]), (end - start - x.shape[2], *sliding.after[1:])
            parts.append((x, weights, y, replace(sliding, before=before, after=after), groups))
            row += y.shape[2]
    else:
        raise beyond_block_limit(device, "a convolution")
    return [kernel for part in parts for kernel in convolution(device, *part)]


def matmul(device: Device, a: Operand, b: Operand, dst: Operand) -> list[GCKernel]:
    """a (..., M, K) times b (..., K, N) into dst (..., M, N). The leading axes broadcast."""
    if not dst.view.layout.size:
        return []
    *stack, rows, columns = dst.shape
    rank, depth = len(dst.shape), a.shape[-1]
    a = a.rearranged(lambda layout: layout.broadcast_to((*stack, rows, depth)))
    if columns > 1 and b.oversize(device):
        return [k for w, y in zip(b.halves(len(b.shape) - 1), dst.halves(rank - 1)) for k in matmul(device, a, w, y)]
    if rows > 1 and (a.oversize(device) or dst.oversize(device)):
        return [k for x, y in zip(a.halves(rank - 2), dst.halves(rank - 2)) for k in matmul(device, x, b, y)]

    if math.prod(b.shape[:-2]) == 1:  # one matrix serves the whole stack, whose rows all become pixels
        order, groups, rows = (rank - 1, *range(rank - 1)), 1, math.prod(stack) * rows
    else:
        order, groups = (*range(rank - 2), rank - 1, rank - 2), math.prod(stack)
        b = b.rearranged(lambda layout: layout.broadcast_to((*stack, depth, columns)))
    b = b.transpose((*range(len(b.shape) - 2), len(b.shape) - 1, len(b.shape) - 2))
    sizes = Sizes(1, groups, depth, columns, (rows,), (rows,))
    return Product(a.transpose(order), b, dst.transpose(order), sizes, Sliding.of((1,))).kernels(device)
