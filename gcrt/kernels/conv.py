"""Convolution and matrix products, cut to the device's block limit and handed to the kernel that suits them."""

import math

import numpy as np

from ..core.layout import Layout
from ..core.sliding import Sliding
from ..core.types import Shape
from ..gl.limits import Device
from ..runtime.kernel import GCKernel
from .depthwise import depthwise
from .launch import MAX_PASSES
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
    if batch > 1 and (src.oversize(device) or dst.oversize(device)):
        halves = zip(src.halves(0), dst.halves(0))
        return [k for x, y in halves for k in convolution(device, x, weights, y, sliding, groups)]
    if groups == 1 and outputs > 1 and (weights.oversize(device) or dst.oversize(device)):
        halves = zip(weights.halves(0), dst.halves(1))
        return [k for w, y in halves for k in convolution(device, src, w, y, sliding)]
    if inputs == 1 and groups > 1 and sliding.taps <= MAX_PASSES // 8:
        return depthwise(device, src, weights, dst, sliding)
    weights = weights.transpose((0, *range(2, len(weights.shape)), 1))
    sizes = Sizes(batch, groups, inputs, outputs // groups, src.shape[2:], dst.shape[2:])
    return Product(src, weights, dst, sizes, sliding).kernels(device)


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
