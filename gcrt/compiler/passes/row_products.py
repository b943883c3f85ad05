"""A product of a single row, as a decoder has, takes in the RMS norm or the formula that makes the row.

Every team of its kernel then repeats that work, which pays only where a dispatch costs more than it.
"""

from ...core.formula import Formula
from ...core.sizes import same
from ...core.types import F32
from ...gl.limits import Device
from ...kernels.products.teams import suits_teams
from ..graph import Graph
from ..nodes import Node
from ..ops import Fused, MatMul, Normalize, Pointwise
from ..ops.packed import PackedMatMul
from ..ops.prepared import RowProduct
from .editing import Merged, absorb_fronts, split_inputs, with_store_of

_SHORT_FORMULA = 12  # terms


def is_row_product(device: Device, node: Node) -> bool:
    """Return whether the node is a product that could take in what makes its row."""
    if not isinstance(node.op.core, MatMul | PackedMatMul):
        return False
    x, weights = node.inputs[:2]
    is_matrix = weights.rank == 2 or isinstance(node.op.core, PackedMatMul)
    if weights.value is None or not is_matrix or x.dtype != F32 or not suits_teams(device, x.shape):
        return False
    return 4 * x.shape[-1] * (node.outputs[0].shape[-1] + 16) <= device.limits.block_bytes  # with padding and vectors


def merge_into_row_products(graph: Graph, device: Device) -> None:
    """Merge such products. This runs after fusion, so that a norm has its gain."""
    absorb_fronts(graph, device, _merged)


def _merged(device: Device, front: Node, node: Node) -> Merged | None:
    making = _making(front) if is_row_product(device, node) else None
    if making is None:
        return None
    product = node.op.core
    assert isinstance(product, MatMul | PackedMatMul)
    own, _ = split_inputs(node)
    x, *operands = front.inputs
    return with_store_of(node, RowProduct(product, len(own), *making), [x, *own[1:], *operands])


def _making(front: Node) -> tuple[Formula, float | None] | None:
    """Return the term and the epsilon of a `RowProduct` that does the node's work, if one can."""
    op, x, row = front.op, front.inputs[0], front.outputs[0]
    if not same(x.shape, row.shape) or x.dtype != F32 or row.is_parameter:
        return None
    if isinstance(op, Pointwise):
        return None if op.formula.faults() or len(op.formula.terms()) > _SHORT_FORMULA else (op.formula, None)
    norm = op.core
    if not isinstance(norm, Normalize) or norm.centre or x.rank - 1 not in norm.axes:
        return None
    if not isinstance(op, Fused):
        return Formula.input(0), norm.epsilon
    return (op.formula, norm.epsilon) if Pointwise(op.formula).is_just("mul") else None
