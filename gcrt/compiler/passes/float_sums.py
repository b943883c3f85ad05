"""Bytes are multiplied as floats wherever that is exact, which is faster than integers on the GPUs that unroll.

The strips of the others do so themselves, in runs of terms.
"""

from dataclasses import replace

import numpy as np

from ...core.sizes import is_live
from ...core.types import I32
from ...gl.limits import Device
from ...kernels.operand import EXACT_IN_FLOATS
from ..graph import Graph
from ..nodes import Node, Tensor
from ..ops import Conv
from ..ops.integer import QuantizedProduct


def sum_bytes_in_floats(graph: Graph, device: Device) -> None:
    """After constants are folded and before fusion."""
    if device.family.spills_if_unrolled:
        return
    for node in graph.nodes():
        if isinstance(node.op, QuantizedProduct) and _is_exact_in_floats(node.op, node):
            node.op = replace(node.op, sums_in_floats=True)


def _is_exact_in_floats(op: QuantizedProduct, node: Node) -> bool:
    """Whether a float holds every sum of some of an output's products, so that their order does not matter.

    Such a sum is furthest from 0 where the positive weights meet one end of x's span, and the negative ones the other.
    """
    x, weights, *zeros = node.inputs
    if x.dtype.kind == "f" or weights.dtype.itemsize > 1 or is_live(weights.shape):
        return False
    room = EXACT_IN_FLOATS // (op.x_span or _span(x, op.x_zero))  # for the sum of an output's weights of one sign
    axes = tuple(range(1, weights.rank)) if isinstance(op.product, Conv) else (weights.rank - 2,)
    terms = np.prod([weights.shape[axis] for axis in axes])
    if not zeros and terms * max(map(abs, _ends(weights, op.weights_zero))) <= room:
        return True
    if any(tensor.value is None for tensor in (weights, *zeros)) or terms > 1 << 14:
        return False
    steps = np.asarray(weights.value)
    if zeros or op.weights_zero:
        steps = steps.astype(I32) - op.weights_zero - sum(np.asarray(zero.value, I32) for zero in zeros)
    positive = np.maximum(steps, 0).sum(axes, I32)
    negative = positive - steps.sum(axes, I32)
    return bool(max(positive.max(), negative.max()) <= room)


def _ends(codes: Tensor, zero: int) -> tuple[int, int]:
    limits = np.iinfo(codes.dtype)
    return limits.min - zero, limits.max - zero


def _span(codes: Tensor, zero: int) -> int:
    """Padding counts as 0."""
    low, high = _ends(codes, zero)
    return max(high, 0) - min(low, 0)
