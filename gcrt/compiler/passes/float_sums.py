"""Bytes are multiplied as floats wherever that is exact, as NVIDIA's integer products are slower.

The strips of other GPUs do so themselves, and a CPU gains nothing.
"""

import math
from dataclasses import replace

import numpy as np

from ...core.sizes import hint, is_live
from ...core.types import I32, ceil_div, round_up
from ...gl.limits import Device
from ...kernels.operand import EXACT_IN_FLOATS
from ..graph import Graph
from ..nodes import Node, Tensor
from ..ops import Conv
from ..ops.integer import QuantizedProduct

_LEAST_RUN = 1 << 21  # products for each core, from which a further dispatch pays
_MOST_TERMS = 1 << 14  # so many weights add up within an int32
_LARGEST_WITH_ZEROS = 1 << 17  # a byte less a zero point of up to 16 bits


def sum_bytes_in_floats(graph: Graph, device: Device) -> None:
    """Set the `float_run` of each quantized product. This runs after folding and before fusion."""
    if device.family.cost_model != "cycles":
        return
    for node in graph.nodes():
        if isinstance(node.op, QuantizedProduct):
            node.op = replace(node.op, float_run=_float_run(device, node.op, node))


def _float_run(device: Device, op: QuantizedProduct, node: Node) -> int:
    """Return how many input channels a float can sum at a time, or 0 if that takes too many runs.

    A sum of some of an output's products is furthest from 0 where its positive weights meet one end of x's span, and
    its negative ones the other. So the order of the terms does not matter.
    """
    x, weights = node.inputs[:2]
    if x.dtype.kind == "f" or weights.dtype.itemsize > 1 or is_live(weights.shape):
        return 0
    inputs = weights.shape[op.input_axis(weights.rank)]
    terms = math.prod(weights.shape[1:]) if isinstance(op.product, Conv) else inputs
    room = EXACT_IN_FLOATS // (op.x_span or _span(x, op.x_zero))
    can_be_cut = not isinstance(op.product, Conv) or op.product.groups == 1
    most_runs = hint(node.outputs[0].spec.size) * terms // (_LEAST_RUN * device.cores) if can_be_cut else 1

    run, runs = inputs, 1
    while (heaviest := _heaviest_run(op, node, run, terms // inputs, room)) > room:
        runs = max(runs + 1, ceil_div(runs * heaviest, max(room, 1)))
        if runs > min(most_runs, inputs // 16):
            return 0
        run = round_up(ceil_div(inputs, runs), 16)
    return run


def _heaviest_run(op: QuantizedProduct, node: Node, run: int, taps: int, room: int) -> int:
    """Return a bound on the sum of an output's weights of one sign within a run.

    The weights are read only if the bound that their type gives exceeds `room`.
    """
    weights, *zeros = node.inputs[1:]
    by_type = run * taps * (_LARGEST_WITH_ZEROS if zeros else max(map(abs, _ends(weights, op.weights_zero))))
    if by_type <= room or run * taps > _MOST_TERMS or any(tensor.value is None for tensor in (weights, *zeros)):
        return by_type

    steps = np.asarray(weights.value)
    if zeros or op.weights_zero:
        steps = steps.astype(I32) - op.weights_zero - sum(np.asarray(zero.value, I32) for zero in zeros)
    axis = op.input_axis(weights.rank)
    summed = tuple(range(1, weights.rank)) if isinstance(op.product, Conv) else axis
    heaviest = 0
    for part in np.split(steps, range(run, steps.shape[axis], run), axis):
        positive = np.maximum(part, 0).sum(summed, I32)
        negative = positive - part.sum(summed, I32)
        heaviest = max(heaviest, int(positive.max()), int(negative.max()))
    return heaviest


def _ends(codes: Tensor, zero: int) -> tuple[int, int]:
    limits = np.iinfo(codes.dtype)
    return limits.min - zero, limits.max - zero


def _span(codes: Tensor, zero: int) -> int:
    """Return the width of the range of the codes less their zero point. It includes 0, which padding stands for."""
    low, high = _ends(codes, zero)
    return max(high, 0) - min(low, 0)
