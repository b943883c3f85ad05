"""Convolution and matrix products, cut to the device's block limit and handed to the kernel that suits them."""

import math
from dataclasses import replace

import numpy as np

from ..core.layout import Layout
from ..core.sliding import Sliding
from ..core.types import Shape, round_up
from ..gl.limits import Device
from ..runtime.kernel import GCKernel
from ..runtime.storage import Storage, View
from .depthwise import depthwise
from .launch import MAX_PASSES
from .operand import Operand
from .pointwise import pointwise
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
    if (src.oversize(device) or dst.oversize(device)) and (
        bands := _in_bands(device, src, weights, dst, sliding, groups)
    ):
        return bands
    if groups == 1 and outputs > 1 and (weights.oversize(device) or dst.oversize(device)):
        halves = zip(weights.halves(0), dst.halves(1))
        return [k for w, y in halves for k in convolution(device, src, w, y, sliding)]
    if inputs == 1 and groups > 1 and sliding.taps <= MAX_PASSES // 8:
        return depthwise(device, src, weights, dst, sliding)
    weights = weights.transpose((0, *range(2, len(weights.shape)), 1))
    sizes = Sizes(batch, groups, inputs, outputs // groups, src.shape[2:], dst.shape[2:])
    return Product(src, weights, dst, sizes, sliding).kernels(device)


def _in_bands(
    device: Device, src: Operand, weights: Operand, dst: Operand, sliding: Sliding, groups: int
) -> list[GCKernel]:
    """One image beyond the block limit, a band of rows at a time through scratch memory; nothing if no band fits."""
    limit, dtype, stride, reach = device.limits.block_bytes, src.loaded_type, sliding.stride[0], sliding.reach[0]
    rows_in, rows_out = (limit // (4 * round_up(o.shape[1], 4) * math.prod(o.shape[3:])) for o in (src, dst))
    step, height, kernels = min((rows_in - reach) // stride + 1, rows_out), src.shape[2], []
    x_memory, y_memory = Storage(limit), Storage(limit)
    for row in range(0, dst.shape[2], step) if step > 0 else ():
        result, top = dst.slice(2, row, min(step, dst.shape[2] - row)), row * stride - sliding.before[0]
        first = min(max(top, 0), height - 1)
        source = src.slice(2, first, max(min(top + (result.shape[2] - 1) * stride + reach, height) - first, 1))
        x = Operand(View(x_memory, Layout.dense(source.shape, sliced=1), dtype))
        y = Operand(View(y_memory, Layout.dense(result.shape, sliced=1), dtype))
        shifted = replace(sliding, before=(first - top, *sliding.before[1:]))
        kernels += pointwise(device, source, x) + convolution(device, x, weights, y, shifted, groups)
        kernels += pointwise(device, y, result)
    return kernels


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
