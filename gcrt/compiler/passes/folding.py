"""Work that can be done once, on the host, or not at all."""

from collections.abc import Sequence

import numpy as np

from ...core.deferred import Deferred, Values, derive
from ...core.errors import blame
from ...core.formula import Formula
from ...core.sizes import same
from ...core.types import F32, broadcast_shapes, computed_type
from ..graph import Graph
from ..nodes import Node, Tensor
from ..ops import Pointwise
from ..ops.views import ViewOp
from .editing import with_operands
from .moves import only_moves


def remove_unused(graph: Graph) -> None:
    graph.set_nodes(graph.nodes_behind(graph.outputs()))


def fold_constants(graph: Graph) -> None:
    """Evaluate the nodes whose inputs are all constants, and write single-element constants into formulas."""
    kept = []
    for node in graph.nodes():
        values = [tensor.value for tensor in node.inputs if tensor.value is not None]
        if len(values) == len(node.inputs) and not node.is_live:
            for tensor, value in zip(node.outputs, _folded(node, values)):
                tensor.value = value
                tensor.producer = None
        else:
            _inline_scalars(node)
            kept.append(node)
    graph.set_nodes(kept)


def _folded(node: Node, values: list[Values]) -> Sequence[Values]:
    """Return the node's results. What is computed of halves stays float32, as it would on the GPU."""
    if isinstance(node.op, Pointwise):
        formula = node.op.formula
        with blame(node.name):
            return [derive(formula.cast(computed_type(formula.dtype)), values)]
    if isinstance(node.op, ViewOp) and isinstance(values[0], Deferred):
        return [values[0].rearranged(node.op.reference)]
    stays_half = only_moves(node.op) and all(value.dtype != F32 for value in values)
    return node.evaluate(values, rounds_halves=stays_half)


def _inline_scalars(node: Node) -> None:
    if not isinstance(node.op, Pointwise):
        return
    scalars = {tensor: term for tensor in node.inputs if (term := _scalar(tensor))}
    remaining = list(dict.fromkeys(tensor for tensor in node.inputs if tensor not in scalars))
    if remaining and same(broadcast_shapes(tensor.shape for tensor in remaining), node.outputs[0].shape):
        node.op = Pointwise(with_operands(node.op.formula, node.inputs, scalars, remaining, first=0))
        node.inputs = remaining


def _scalar(tensor: Tensor) -> Formula | None:
    if not same(tensor.spec.size, 1):
        return None
    if tensor.value is not None:
        return Formula.constant(np.asarray(tensor.value).item(), tensor.dtype)
    if tensor.table and tensor.table.is_listed and tensor.dtype.kind != "f":
        (size,) = tensor.table.arguments
        return Formula.constant(size, tensor.dtype)
    return None
