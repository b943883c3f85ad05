"""A layer norm or RMS norm whose result is only multiplied by constant matrices goes into those products.

Its scale and shift go into their weights and biases. Each group of a product then measures its rows again, which
pays only where the product is so small that a dispatch costs more.
"""

import math
from typing import NamedTuple

import numpy as np

from ...core.deferred import derive
from ...core.formula import Formula
from ...core.sizes import hint, is_live, same
from ...core.types import F32
from ...gl.limits import Device
from ...kernels.products.staged import can_normalize
from ..graph import Graph
from ..nodes import Node, Tensor, constant
from ..ops import MatMul, Normalize, Pointwise, Reshape
from ..ops.prepared import NormedMatMul
from .editing import add_before
from .fusion import LARGEST_FOLDED

_MOST_PRODUCTS = 1 << 24  # for each core
_FEW_ROWS = 8  # only the staged product takes a norm, and for so few rows another may be faster


class _Affine(NamedTuple):
    """The nodes from a norm on, which give `scale` times its result plus `shift`, in rows of any arrangement."""

    nodes: list[Node]
    scale: np.ndarray
    shift: np.ndarray


def fold_norms(graph: Graph, device: Device) -> None:
    """Merge norms into their products. This runs after siblings have merged, and before fusion."""
    consumers = graph.consumers()
    outputs = set(graph.outputs())

    def readers(node: Node) -> list[Node]:
        return [] if node.outputs[0] in outputs else list(consumers.get(node.outputs[0], ()))

    folded: dict[Node, list[Node]] = {}  # the new nodes in front of each product
    for norm in graph.nodes():
        if not _suits(device, norm):
            continue
        depth = norm.inputs[0].shape[-1]
        affine = _Affine([norm], np.ones(depth, F32), np.zeros(depth, F32))
        while len(after := readers(affine.nodes[-1])) == 1 and (longer := _extended(affine, after[0])):
            affine = longer
        shares_weights = any(len(consumers[node.inputs[-1]]) > 1 for node in after)  # each would need its own copy
        if after and not shares_weights and _pays(device, affine.nodes[-1].outputs[0], after):
            folded |= {product: _fold(affine, product, readers(product)) for product in after}
    graph.insert_before(folded)


def _suits(device: Device, norm: Node) -> bool:
    x = norm.inputs[0]
    if not isinstance(norm.op, Normalize) or norm.op.axes != (x.rank - 1,) or norm.op.groups > 1:
        return False
    return x.dtype == F32 and can_normalize(device, x.shape[-1])


def _extended(affine: _Affine, node: Node) -> _Affine | None:
    """Return `affine` with `node` behind it, if that only rearranges, scales or shifts the rows."""
    nodes, scale, shift = affine
    rows = nodes[-1].outputs[0]
    if isinstance(node.op, Reshape) and same(node.op.shape[-1:], rows.shape[-1:]):
        return _Affine([*nodes, node], scale, shift)
    if node.op.is_just("mul") and (factor := _vector(node, rows)) is not None:
        return _Affine([*nodes, node], scale * factor, shift * factor)
    if node.op.is_just("add") and (term := _vector(node, rows)) is not None:
        return _Affine([*nodes, node], scale, shift + term)
    return None


def _vector(node: Node, rows: Tensor) -> np.ndarray | None:
    """Return the node's other input, if that is a constant with a moderate number for each column of `rows`."""
    other = node.inputs[node.inputs[0] is rows]
    if other.value is None or other.rank > rows.rank or other.shape != (1,) * (other.rank - 1) + rows.shape[-1:]:
        return None
    values = np.ravel(other.value)
    return values if (abs(values) < LARGEST_FOLDED).all() else None


def _pays(device: Device, rows: Tensor, products: list[Node]) -> bool:
    if not all(isinstance(node.op, MatMul) and node.inputs[1].value is not None for node in products):
        return False
    matrices = [node.inputs[1] for node in products]
    if any(matrix.rank != 2 or is_live(matrix.shape) for matrix in matrices):
        return False
    if hint(math.prod(rows.shape[:-1])) <= _FEW_ROWS:
        return False
    return hint(rows.spec.size) * sum(matrix.shape[1] for matrix in matrices) <= _MOST_PRODUCTS * device.cores


def _fold(affine: _Affine, product: Node, readers: list[Node]) -> list[Node]:
    """Put the norm into the product, and its shift into any bias that follows. Return the new nodes in front of it."""
    norm, rows, result = affine.nodes[0], product.inputs[0], product.outputs[0]
    assert isinstance(norm.op, Normalize) and product.inputs[1].value is not None
    x, weights = norm.inputs[0], product.inputs[1].value
    nodes = []
    if not same(x.shape, rows.shape):
        nodes.append(Node(norm.name, Reshape(rows.shape), [x], [Tensor(rows.name, *rows.spec)], dict(norm.sources)))
        x = nodes[0].outputs[0]

    scaled, operands = Formula.input(0) * Formula.input(1), [weights, affine.scale[:, None]]
    if norm.op.centre:  # taking each column's mean from the weights is the same as taking each row's from x
        means = affine.scale @ np.asarray(weights) / np.float32(len(affine.scale))
        scaled, operands = scaled - Formula.input(2), [*operands, means]
    product.op, product.inputs = NormedMatMul(norm.op.epsilon, norm.op.centre), [x, constant(derive(scaled, operands))]
    product.sources = {name: None for node in (*affine.nodes, product) for name in node.sources}
    if not affine.shift.any():
        return nodes

    shift = affine.shift @ np.asarray(weights)
    adder = readers[0] if len(readers) == 1 else product
    if adder.op.is_just("add") and (bias := _vector(adder, result)) is not None:
        adder.inputs = [result, constant(bias + shift)]
        return nodes
    unshifted = add_before(product, nodes, product.op, *product.inputs)
    product.op, product.inputs = Pointwise(Formula.input(0) + Formula.input(1)), [unshifted, constant(shift)]
    return nodes
