"""A short formula that no store could take, such as a norm and an activation, joins the convolution that reads it."""

import math
from functools import partial

from ...compiled.config import GraphConfig
from ...core.sizes import hint, same
from ...core.types import F32
from ...gl.limits import Device
from ..graph import Graph
from ..nodes import Node
from ..ops import Conv, Fused, Pointwise
from ..ops.prepared import Prepared
from .editing import Merged, absorb_fronts, split_inputs, with_store_of

_CHEAP = ("add", "sub", "mul", "min", "max", "leaky_relu")
_MOST_OPERATIONS = 5
# A load with a formula cannot feed paired halves. From so many products for each core, those save more than a dispatch.
_PRODUCTS_FOR_HALVES = 1 << 21


def merge_into_loads(graph: Graph, device: Device, config: GraphConfig) -> None:
    """Merge such formulas. This runs after fusion, which gives each formula that it can to a store."""
    if device.family.cost_model == "cycles":  # other devices would work the formula out in their inner loop
        absorb_fronts(graph, device, partial(_merged, config.precision == "f16"))


def _merged(in_halves: bool, device: Device, front: Node, node: Node) -> Merged | None:
    conv = node.op.op if isinstance(node.op, Fused) else node.op
    source = front.outputs[0]
    if not (isinstance(front.op, Pointwise) and type(conv) is Conv) or source.is_parameter:
        return None
    products = hint(node.outputs[0].spec.size * math.prod(node.inputs[1].shape[1:]))
    if in_halves and device.family.pairs_halves and products > _PRODUCTS_FOR_HALVES * device.cores:
        return None
    operations = [term.op for term in front.op.formula.terms() if term.args]
    if len(operations) > _MOST_OPERATIONS or not set(operations) <= set(_CHEAP) or source.dtype != F32:
        return None
    whole = [tensor for tensor in front.inputs if same(tensor.shape, source.shape)]
    if len(whole) != 1 or whole[0].producer is None or any(tensor.dtype != F32 for tensor in front.inputs):
        return None

    operands = whole + [tensor for tensor in front.inputs if tensor is not whole[0]]
    term = front.op.formula.renumbered(lambda index: operands.index(front.inputs[index]))
    own, _ = split_inputs(node)
    return with_store_of(node, Prepared(conv, len(own), term), [operands[0], *own[1:], *operands[1:]])
