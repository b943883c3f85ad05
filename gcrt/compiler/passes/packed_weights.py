"""Products and look-ups read packed weights as they are. Folding the constants first would unpack them."""

from functools import partial

from ...core.layout import Layout
from ...core.sizes import is_live
from ..builder import Builder
from ..graph import Graph
from ..nodes import Node, Tensor
from ..ops import Gather, MatMul
from ..ops.packed import PackedMatMul, Unpack, code_in, real_value
from ..ops.views import ViewOp
from .rewriting import rewrite


def keep_weights_packed(graph: Graph) -> None:
    if any(isinstance(node.op, Unpack) for node in graph.nodes()):
        rewrite(graph, (_multiply, _look_up))


def _unpacking(matrix: Tensor, row_axis: int) -> Node | None:
    """Return the `Unpack` behind `matrix`, if its rows lie along `row_axis`, whole but for their padding."""
    views: list[ViewOp] = []
    source = matrix
    while source.producer and isinstance(source.producer.op, ViewOp):
        views.insert(0, source.producer.op)
        source = source.producer.inputs[0]
    if not source.made_by(Unpack) or is_live(source.shape, matrix.shape):
        return None
    layout: Layout | None = Layout.dense(source.shape)
    for op in views:
        layout = layout and op.view(layout)
    rows = source.shape[0]
    if not layout or matrix.rank != 2 or layout.offset or matrix.shape[row_axis] != rows:
        return None
    has_rows_apart = rows == 1 or layout.strides[row_axis] == source.spec.size // rows
    return source.producer if has_rows_apart and layout.strides[1 - row_axis] == 1 else None


def _multiply(b: Builder, node: Node) -> Tensor | None:
    source = _unpacking(node.inputs[1], row_axis=1) if isinstance(node.op, MatMul) else None
    if source is None:
        return None
    assert isinstance(source.op, Unpack)
    x, weights = node.inputs
    depth, columns = weights.shape
    padding = source.outputs[0].spec.size // columns - depth
    padded = b.pad(x, [0] * x.rank, [0] * (x.rank - 1) + [padding])
    return b.add(PackedMatMul(source.op), padded, *source.inputs)


def _look_up(b: Builder, node: Node) -> Tensor | None:
    takes_rows = node.op == Gather() and node.inputs[1].shape[-1] == 1
    source = _unpacking(node.inputs[0], row_axis=0) if takes_rows else None
    if source is None:
        return None
    assert isinstance(source.op, Unpack)
    table, indices = node.inputs
    indices = b.reshape(indices, (-1, 1))
    data, shifts, scales, zeros = [
        b.add(node.op, part, indices) if part.rank > 1 and part.shape[0] == table.shape[0] else part
        for part in source.inputs
    ]
    codes = b.map(partial(code_in, bits=32 // shifts.shape[0]), data, shifts)
    reals = b.map(partial(real_value, levels=source.op.levels), codes, scales, zeros)
    rows = b.reshape(reals, (indices.shape[0], -1))
    return b.reshape(b.slice(rows, {1: slice(table.shape[1])}), node.outputs[0].shape)
