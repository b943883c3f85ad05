"""A 1x1 convolution commutes with a resizing, and so is done on the side that has fewer pixels.

After a concatenation it is a sum over the parts, and each part that was enlarged gets a convolution of its own.
"""

from functools import partial
from itertools import accumulate

import numpy as np

from ...core.formula import Formula
from ...core.sizes import hint, is_live
from ...core.types import F32
from ...gl.limits import Device
from ..graph import Graph
from ..nodes import Node, Tensor, constant
from ..ops import Concat, Conv, Pointwise, Resample
from .editing import add_before, sole_fronts, sole_readers

_PRODUCTS_PER_DISPATCH = 1024  # that a further dispatch must save, for each invocation that the device runs at once
_SUM = Pointwise(Formula.input(0) + Formula.input(1))


def project_before_resizing(graph: Graph, device: Device) -> None:
    """Move such convolutions. This runs before fusion, which puts the sums on the stores."""
    readers = sole_readers(graph)
    earlier = {}
    for node, front in sole_fronts(graph).items():
        conv, x = node.op, node.inputs[0]
        if not (isinstance(conv, Conv) and _is_projection(node, conv)):
            continue
        axis = conv.channel_axis(x.rank)
        is_joined = isinstance(front.op, Concat) and front.op.axis == axis
        parts, reader = (front.inputs, front) if is_joined else ([x], node)
        if is_live(*(part.shape[axis] for part in parts)):
            continue
        least = _PRODUCTS_PER_DISPATCH * device.invocations_to_fill * (len(parts) > 1)
        private = {part for part in parts if readers.get(part) is reader}
        if resized := {part for part in private if _products_saved(part, axis, node.inputs[1].shape[0]) > least}:
            node.sources = front.sources | node.sources
            earlier[node] = _part_by_part(node, conv, parts, resized)
    graph.insert_before(earlier)


def _is_projection(node: Node, conv: Conv) -> bool:
    x, *constants = node.inputs
    is_fixed = all(tensor.value is not None for tensor in constants)
    return conv.sliding.is_pointwise and conv.groups == 1 and x.dtype == F32 and is_fixed and not x.is_parameter


def _products_saved(part: Tensor, axis: int, outputs: int) -> int:
    """Return the products saved by convolving the part before its linear resizing, or 0 if that cannot pay."""
    node = part.producer
    if not (node and isinstance(node.op, Resample)) or node.op.fill != 0 or axis in node.op.taps:
        return 0
    (source,) = node.inputs
    if source.dtype != F32 or outputs > 2 * part.shape[axis]:
        return 0
    return outputs * (hint(part.spec.size) - hint(source.spec.size))


def _part_by_part(node: Node, conv: Conv, parts: list[Tensor], resized: set[Tensor]) -> list[Node]:
    """Convolve each part alone. Return the nodes that now go before `node`, which adds the last term."""
    axis = conv.channel_axis(parts[0].rank)
    weights, *bias = node.inputs[1:]
    ends = list(accumulate(part.shape[axis] for part in parts))
    columns = np.split(np.asarray(weights.value), ends[:-1], 1)
    nodes: list[Node] = []
    add = partial(add_before, node, nodes)

    terms = []
    if others := [index for index, part in enumerate(parts) if part not in resized]:
        rest = add(Concat(axis), *(parts[index] for index in others)) if len(others) > 1 else parts[others[0]]
        terms.append(add(conv, rest, constant(np.concatenate([columns[index] for index in others], 1)), *bias))
    elif bias:
        per_channel = conv.join_shape(1, -1, (1,) * len(conv.sliding.window))
        terms.append(constant(np.asarray(bias[0].value).reshape(per_channel)))
    for part, own in zip(parts, columns):
        if part in resized:
            assert part.producer
            node.sources = part.producer.sources | node.sources
            terms.append(add(part.producer.op, add(conv, part.producer.inputs[0], constant(own))))
            if len(terms) == 2:
                terms = [add(_SUM, *terms)]

    last = nodes.pop()
    node.op, node.inputs = last.op, last.inputs
    return nodes
