"""Reshapes and transpositions that need a copy, or that stand before a formula, join the store in front of them."""

from collections.abc import Iterator
from typing import NamedTuple

from ...core.formula import Formula
from ...core.layout import Layout
from ...core.rearrangement import Move, Rearrangement
from ...core.sizes import same
from ...gl.limits import Device
from ..graph import Graph
from ..nodes import Node, Tensor
from ..ops import Conv, MatMul, Normalize, Pad, Pointwise, Resample, Reshape, Transpose
from ..ops.attention import Attention
from ..ops.integer import QuantizedProduct
from ..ops.normed_product import NormedMatMul
from ..ops.packed import PackedMatMul
from ..ops.rearranged import Rearranged
from ..ops.separable import Separable
from .absorbing import drop_absorbed
from .fusion import Merged, as_fused, why_too_large
from .placement import sliced_axes

# Their kernels reach the output only through ports, so its axes may be split.
STORES_ANYWHERE = (
    Conv | Separable | MatMul | NormedMatMul | PackedMatMul | QuantizedProduct | Attention | Normalize | Resample | Pad
)


class _Chain(NamedTuple):
    """A node, the views that are all that follows from it, and the only node that reads their result, if one does."""

    front: Node
    views: list[Node]
    reader: Node | None

    @property
    def result(self) -> Tensor:
        return self.views[-1].outputs[0]

    @property
    def moves(self) -> Rearrangement:
        moves = (Move(node.inputs[0].shape, node.op.order) for node in self.views if isinstance(node.op, Transpose))
        return Rearrangement(self.front.outputs[0].shape, tuple(moves), self.result.shape)


def store_through_views(graph: Graph, device: Device) -> None:
    """The last pass: no other knows its result."""
    sliced = sliced_axes(graph)
    absorbed: set[Node] = set()
    for chain in reversed(_chains(graph)):  # of two chains into one formula, the later gets it
        for *earlier, last in _worth_merging(chain, sliced[chain.front.outputs[0]]):
            merged = _with_formula(chain, last)
            if not why_too_large(device, *merged):
                last.op, last.inputs = merged
                for node in reversed(earlier):
                    last.absorb(node)
                absorbed.update(earlier)
                break
    drop_absorbed(graph, absorbed)


def _chains(graph: Graph) -> list[_Chain]:
    consumers = graph.consumers()
    outputs = set(graph.outputs())

    def only_reader(node: Node) -> Node | None:
        readers = consumers.get(node.outputs[0], set())
        return next(iter(readers)) if len(readers) == 1 and node.outputs[0] not in outputs else None

    chains = []
    for front in graph.nodes():
        if isinstance(front.op.core, STORES_ANYWHERE) and front.op.fusable and not front.outputs[0].is_parameter:
            views = []
            reader = only_reader(front)
            while reader and isinstance(reader.op, Reshape | Transpose):
                views.append(reader)
                reader = only_reader(reader)
            chains.append(_Chain(front, views, reader))
    return [chain for chain in chains if chain.views]


def _worth_merging(chain: _Chain, sliced: int | None) -> Iterator[list[Node]]:
    """The nodes that would save a dispatch as one: with the reader, and failing that without it."""
    moves, reader = chain.moves, chain.reader
    written = Layout.dense(moves.before, sliced)
    moved = moves.of_layout(written)
    read = Layout.dense(moves.after, moved.sliced if moved else None)
    if (moved is None and written.is_live) or moves.inverse.of_layout(read) is None:
        return
    if reader and isinstance(reader.op, Pointwise) and same(reader.outputs[0].shape, moves.after):
        yield [chain.front, *chain.views, reader]
    if not (moves.of_layout(written, Layout.reshape) or moves.inverse.of_layout(read, Layout.reshape)):
        yield [chain.front, *chain.views]


def _with_formula(chain: _Chain, last: Node) -> Merged:
    """The chain as one operator, with the formula of the `last` node if it has one."""
    fused, early = as_fused(chain.front), chain.front.inputs
    formula = fused.formula
    late = []
    if isinstance(last.op, Pointwise):
        late = [tensor for tensor in dict.fromkeys(last.inputs) if tensor is not chain.result]
        first_number = 1 + len(early) - fused.arity
        terms = {
            index: formula if t is chain.result else Formula.input(first_number + late.index(t), t.dtype)
            for index, t in enumerate(last.inputs)
        }
        formula = last.op.formula.substitute(terms)
    return Rearranged(fused.op, fused.arity, formula, chain.moves, len(early)), early + late
