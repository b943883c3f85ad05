"""Rotary position embedding, which exporters spell as x * cos + concat(-second half, first half) * sin, in one kernel.

With the last axis seen as (2, half), the swapped halves are a view: the axis of 2, read backwards.
"""

from itertools import permutations

import numpy as np

from ...core.elementwise import Operation
from ...core.formula import Formula
from ...core.sizes import is_live, same
from ...core.spans import Span
from ...gl.limits import Device
from ..builder import Builder
from ..graph import Graph
from ..nodes import Node, Tensor, constant
from ..ops import Concat, Pointwise, Reshape, Slice
from .blocks import blocks_beyond


def fuse_rotations(graph: Graph, device: Device) -> None:
    """Make each rotation one formula. This runs before fusion."""
    earlier = {}
    for node in graph.nodes():
        if operands := _operands(node):
            graph.work_on(node.name)
            earlier[node] = _replace(device, node, *operands)
    graph.insert_before(earlier)


def _arguments(tensor: Tensor, operation: Operation) -> list[tuple[Tensor, ...]]:
    """Return both orders of the two tensors whose sum or product `tensor` is, or nothing if it is neither."""
    node = tensor.producer
    if node and len(node.inputs) == 2 and node.op.is_just(operation):
        return list(permutations(node.inputs))
    return []


def _operands(node: Node) -> tuple[Tensor, Tensor, Tensor] | None:
    """Return x, cos and sin, if the node ends a rotation."""
    result = node.outputs[0]
    for plain, turned in _arguments(result, "add"):
        for x, cos in _arguments(plain, "mul"):
            for swapped, sin in _arguments(turned, "mul"):
                if _is_swapped(swapped, x) and all(same(each.shape[-1:], result.shape[-1:]) for each in (x, cos, sin)):
                    return x, cos, sin
    return None


def _is_swapped(swapped: Tensor, x: Tensor) -> bool:
    concat = swapped.producer
    if not (concat and concat.op == Concat(x.rank - 1) and len(concat.inputs) == 2):
        return False
    negation = concat.inputs[0].producer
    if not (negation and isinstance(negation.op, Pointwise)) or is_live(x.shape[-1]) or x.shape[-1] % 2:
        return False
    formula = negation.op.formula
    is_negation = formula.op == "neg" and formula.args[0].op == "input" and len(negation.inputs) == 1
    if not is_negation or x.dtype.kind != "f":
        return False
    return _is_half(negation.inputs[0], x, which=1) and _is_half(concat.inputs[1], x, which=0)


def _is_half(part: Tensor, x: Tensor, which: int) -> bool:
    node = part.producer
    half = x.shape[-1] // 2
    spans = Slice.along(x.shape, x.rank - 1, Span(which * half, half)).spans
    return bool(node and isinstance(node.op, Slice) and node.inputs[0] is x and same(node.op.spans, spans))


def _rotated(own: Formula, partner: Formula, cos: Formula, sin: Formula, sign: Formula) -> Formula:
    return own * cos + partner * sign * sin


def _replace(device: Device, node: Node, x: Tensor, cos: Tensor, sin: Tensor) -> list[Node]:
    """Turn `node` into a reshape of the rotated pairs, if the device has the blocks. Returns the nodes before it."""
    b = Builder(name=node.name)
    own, cos, sin = (_in_halves(b, each) for each in (x, cos, sin))
    partner = b.slice(own, {-2: slice(None, None, -1)})
    rotated = b.map(_rotated, own, partner, cos, sin, constant([[-1], [1]], x.dtype))
    assert rotated.producer
    if blocks_beyond(device, rotated.producer.op, rotated.producer.inputs):
        return []
    rotated.producer.sources = dict.fromkeys(_names(node))
    node.op = Reshape(node.outputs[0].shape)
    node.inputs = [rotated]
    return b.graph.nodes()


def _names(addition: Node) -> list[str]:
    """Return the names of the two products and their sum, by which timings and `keep_float32` know the kernel."""
    products = [tensor.producer for tensor in addition.inputs if tensor.producer]
    return [name for node in (*products, addition) for name in node.sources]


def _in_halves(b: Builder, x: Tensor) -> Tensor:
    shape = (*x.shape[:-1], 2, x.shape[-1] // 2)
    return b.reshape(x, shape) if x.value is None else Tensor(x.name, shape, x.dtype, np.reshape(x.value, shape))
