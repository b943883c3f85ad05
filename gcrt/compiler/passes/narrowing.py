"""Rows that a later slice drops are never computed.

A classifier reads one token of its last layer, and a decoder the last. Nothing after that layer's keys and values mixes
the tokens, so the slice can go that far back.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...core.sizes import hint, is_live, same
from ...core.spans import Span
from ...core.types import Shape
from ..graph import Graph
from ..nodes import Node, Tensor, constant
from ..ops import Fused, MatMul, Normalize, Pointwise, Reshape, Slice, Transpose
from ..ops.attention import Attention
from ..ops.packed import PackedMatMul
from ..ops.prepared import NormedMatMul
from .editing import add_before

_Axes = list[int | None]  # for each input, the axis that has the rows. None if each row needs all of that input


class _Rows(NamedTuple):
    """Some indices of one axis of a tensor."""

    axis: int
    span: Span


def skip_dropped_rows(graph: Graph) -> None:
    """Move slices towards the inputs. This runs after attention is fused, whose pattern a slice would hide."""
    needed: dict[Tensor, _Rows | None] = dict.fromkeys(graph.outputs())  # None stands for all
    narrowed: dict[Node, tuple[_Rows, _Axes]] = {}
    for node in reversed(graph.nodes()):  # a node is narrowed if all its readers need the same rows
        demands: list[_Rows | None] = [None] * len(node.inputs)
        rows = needed.get(node.outputs[0])
        if rows and (axes := _axes_with_rows(node, rows.axis)):
            narrowed[node] = rows, axes
            demands = [None if axis is None else _Rows(axis, rows.span) for axis in axes]
        elif isinstance(node.op, Slice):
            demands = [_kept_rows(node.op, node.inputs[0].shape)]
        for tensor, demand in zip(node.inputs, demands):
            before = needed.setdefault(tensor, demand)
            if not (before and demand and same(before, demand)):
                needed[tensor] = None

    nodes: list[Node] = []
    for node in graph.nodes():
        if node in narrowed:
            rows, axes = narrowed[node]
            for index, (tensor, axis) in enumerate(zip(node.inputs, axes)):
                if axis is not None and tensor.producer not in narrowed:
                    node.inputs[index] = _cut(node, nodes, tensor, _Rows(axis, rows.span))
            (result,) = node.outputs
            result.shape = (*result.shape[: rows.axis], rows.span.length, *result.shape[rows.axis + 1 :])
            if isinstance(node.op, Reshape):
                node.op = replace(node.op, shape=result.shape)
        elif node.inputs[0].producer in narrowed:
            node.op = Reshape(node.outputs[0].shape)  # the slice that it all started from
        nodes.append(node)
    graph.set_nodes(nodes)


def _kept_rows(op: Slice, shape: Shape) -> _Rows | None:
    """Return the rows that the slice keeps, if it cuts one axis to at most half. The last axis shares vectors."""
    cuts = [_Rows(axis, op.spans[axis]) for axis in op.cut_axes(shape)]
    if len(cuts) != 1:
        return None
    axis, span = cuts[0]
    is_few = not is_live(span.length) and 0 < 2 * span.length <= hint(shape[axis])
    return cuts[0] if is_few and axis < len(shape) - 1 else None


def _cut(node: Node, earlier: list[Node], tensor: Tensor, rows: _Rows) -> Tensor:
    op = Slice.along(tensor.shape, *rows)
    if tensor.value is not None and not op.is_live:
        return constant(op.reference(np.asarray(tensor.value)), name=tensor.name)
    return add_before(node, earlier, op, tensor)


def _axes_with_rows(node: Node, axis: int) -> _Axes | None:
    """Return each input's axis with the rows, if each row of the result follows from the same row alone."""
    op, result, first = node.op, node.outputs[0], node.inputs[0]
    if isinstance(op, Pointwise | Fused) and op.formula.faults():
        return None
    if isinstance(op, Transpose):
        return [op.order[axis]] if op.order[axis] < result.rank - 1 else None
    if isinstance(op, Reshape):
        return _before_reshape(first.shape, result.shape, axis)

    def broadcast(tensors: list[Tensor]) -> _Axes:
        axes = [axis - result.rank + tensor.rank for tensor in tensors]
        return [None if own < 0 or same(tensor.shape[own], 1) else own for tensor, own in zip(tensors, axes)]

    if isinstance(op, Pointwise):
        return broadcast(node.inputs)
    core, arity = (op.op, op.arity) if isinstance(op, Fused) else (op, len(node.inputs))
    is_row = axis == result.rank - 2
    if isinstance(core, Normalize) and axis not in core.axes and core.groups == 1:
        own = broadcast([first])
    elif isinstance(core, PackedMatMul | NormedMatMul) or (
        isinstance(core, MatMul) and (is_row or node.inputs[1].rank == 2)
    ):
        own = broadcast([first]) + [None] * (arity - 1)
    elif isinstance(core, Attention) and is_row and not core.bound:
        own = [axis, None, None, *broadcast(node.inputs[3:arity])]
    else:
        return None
    return own + broadcast(node.inputs[arity:])


def _before_reshape(before: Shape, after: Shape, axis: int) -> _Axes | None:
    """Return the axis of `before` that the reshape leaves whole and makes that axis of `after`, if there is one."""
    outer = math.prod(after[:axis])
    for own, extent in enumerate(before[:-1]):
        if same(extent, after[axis]) and same(math.prod(before[:own]), outer):
            return [own]
    return None
