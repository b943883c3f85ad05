"""Removes padding that no kernel has to write."""

from dataclasses import replace
from operator import add

import numpy as np

from ...core.formula import Formula
from ...core.sizes import is_live, same
from ...core.types import I32
from ..graph import Graph
from ..nodes import Node, Tensor, constant
from ..ops import Pad, Pointwise, Reshape
from ..ops.integer import QuantizedProduct, conv_of
from ..ops.sampling import Margin
from .editing import sole_readers


def fold_padding(graph: Graph) -> None:
    """Fold padding into the nodes that read it. This runs after constants are folded, and before fusion."""
    readers = sole_readers(graph)
    for node in graph.nodes():
        if isinstance(node.op, Pad) and same(node.inputs[0].shape, node.outputs[0].shape):
            node.op = Reshape(node.outputs[0].shape)  # a later node has shown the amounts to be 0
        while _into_convolution(node):
            pass
        if isinstance(node.op, Pointwise):
            for tensor in list(node.inputs):
                if readers.get(tensor) is node:
                    _into_mask(node, tensor)


def _constant_pad(tensor: Tensor) -> tuple[Node, Pad] | None:
    node = tensor.producer
    return (node, node.op) if node and type(node.op) is Pad and node.op.mode == "constant" else None


def _into_convolution(node: Node) -> bool:
    """Make zeros around a convolution's feature maps its own padding. Return whether there were any."""
    conv = conv_of(node.op)
    padded = _constant_pad(node.inputs[0])
    if conv is None or padded is None or conv.sliding.ceil:
        return False
    padding, pad = padded
    order = conv.channels_first(len(pad.before))
    before = [pad.before[axis] for axis in order]
    after = [pad.after[axis] for axis in order]
    zero = node.op.x_zero if isinstance(node.op, QuantizedProduct) else 0
    if pad.value != zero or any(before[:2] + after[:2]):
        return False

    sliding = replace(
        conv.sliding,
        before=tuple(map(add, conv.sliding.before, before[2:])),
        after=tuple(map(add, conv.sliding.after, after[2:])),
    )
    conv = replace(conv, sliding=sliding)
    node.op = replace(node.op, product=conv) if isinstance(node.op, QuantizedProduct) else conv
    node.inputs[0] = padding.inputs[0]
    node.sources = padding.sources | node.sources
    return True


def _into_mask(node: Node, tensor: Tensor) -> None:
    """Read an operand that is padded with further channels, as in a residual sum, where it lies.

    A mask supplies the padding. The node can then ride on the store of its other operand.
    """
    assert isinstance(node.op, Pointwise)
    padded = _constant_pad(tensor)
    if padded is None:
        return
    padding, pad = padded
    (core,) = padding.inputs
    axes = [axis for axis, amount in enumerate(pad.after) if not same(amount, 0)]
    has_other_operand = any(other.producer and other is not tensor for other in node.inputs)
    if pad.is_live or any(pad.before) or len(axes) != 1 or not has_other_operand or is_live(core.shape[axes[0]]):
        return

    (axis,) = axes
    is_real = np.arange(tensor.shape[axis]) < core.shape[axis]
    mask = constant(is_real.reshape(-1, *(1,) * (tensor.rank - 1 - axis)), I32)
    condition = Formula.input(len(node.inputs), I32)
    masked = {
        index: Formula.input(index, tensor.dtype).apply("select", pad.value, condition)
        for index, operand in enumerate(node.inputs)
        if operand is tensor
    }
    padding.op = Margin(pad.before, pad.after)
    node.op = Pointwise(node.op.formula.substitute(masked))
    node.inputs.append(mask)
