"""A layer stores its result straight through the reshapes and transpositions that follow it.

That saves a dispatch where those would need a copy, as a pixel shuffle does, or where a formula follows them, which can
then run on the layer's store too.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...core.layout import Axis, Layout
from ...core.rearrangement import Move, Rearrangement
from ...core.sizes import hint, is_live, same
from ...gl.limits import Device
from ..graph import Graph
from ..nodes import Node, Tensor, constant
from ..ops import Conv, MatMul, Normalize, Pad, Pointwise, Resample, Reshape, Slice, Transpose
from ..ops.attention import Attention
from ..ops.chained import Separable
from ..ops.integer import QuantizedProduct
from ..ops.packed import PackedMatMul
from ..ops.prepared import NormedMatMul
from ..ops.rearranged import Rearranged
from .editing import Merged, drop_absorbed, sole_fronts, sole_readers, with_operands
from .fusion import as_fused, why_too_large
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
        return (self.front, *self.views)[-1].outputs[0]

    @property
    def moves(self) -> Rearrangement:
        moves = (Move(node.inputs[0].shape, node.op.order) for node in self.views if isinstance(node.op, Transpose))
        return Rearrangement(self.front.outputs[0].shape, tuple(moves), self.result.shape)


def store_through_views(graph: Graph, device: Device) -> None:
    """Merge layers with their views. This runs last, as other passes take a `Rearranged` for a `Fused`."""
    hoisted = _crop_after_formulas(graph)
    sliced = sliced_axes(graph)
    absorbed: set[Node] = set()
    for chain in reversed(_chains(graph)):  # of two chains into one formula, the later gets it
        if not chain.views and chain.reader not in hoisted:
            continue
        written = Layout.dense(chain.moves.before, sliced[chain.front.outputs[0]])  # as the front would like to store
        moved = chain.moves.of_layout(written)
        if moved is None and written.is_live:
            continue
        best = moved.sliced if moved else None
        for *earlier, last in _worth_merging(chain, written, best, sliced[chain.result]):
            merged = _in_order_of_memory(*_with_formula(chain, last, best))
            if not why_too_large(device, *merged):
                last.op, last.inputs = merged
                for node in reversed(earlier):
                    last.absorb(node)
                absorbed.update(earlier)
                break
    drop_absorbed(graph, absorbed)


def _chains(graph: Graph) -> list[_Chain]:
    readers = sole_readers(graph)
    chains = []
    for front in graph.nodes():
        if isinstance(front.op.core, STORES_ANYWHERE) and front.op.fusable and not front.outputs[0].is_parameter:
            views = []
            reader = readers.get(front.outputs[0])
            while reader and isinstance(reader.op, Reshape | Transpose):
                views.append(reader)
                reader = readers.get(reader.outputs[0])
            chains.append(_Chain(front, views, reader))
    return chains


def _crop_after_formulas(graph: Graph) -> set[Node]:
    """Swap each slice that trims a chain's result, as a transposed convolution's does, with its formula.

    The formula then follows the chain, and can join its store. Returns the nodes that now hold those formulas.
    """
    hoisted = set()
    followers = {front: node for node, front in sole_fronts(graph).items()}
    for chain in _chains(graph):
        crop = chain.reader
        if crop is None or not isinstance(crop.op, Slice) or crop not in followers:
            continue
        node, whole, part = followers[crop], chain.result, crop.outputs[0]
        keeps_most = 4 * hint(part.spec.size) > 3 * hint(whole.spec.size)
        if keeps_most and _applies_to_whole(node, crop.op, whole):
            constants = node.inputs[1:]
            result = Tensor(part.name, whole.shape, node.outputs[0].dtype)
            result.producer = crop
            crop.op, node.op = node.op, crop.op
            crop.sources, node.sources = node.sources, crop.sources
            crop.inputs, crop.outputs, node.inputs = [whole, *constants], [result], [result]
            hoisted.add(crop)
    return hoisted


def _applies_to_whole(node: Node, crop: Slice, whole: Tensor) -> bool:
    """Return whether the node is a formula of the cropped tensor and of constants uniform along the cuts."""
    part, *others = node.inputs
    if not isinstance(node.op, Pointwise) or node.op.formula.faults() or not same(node.outputs[0].shape, part.shape):
        return False
    cut = [axis - whole.rank for axis in crop.cut_axes(whole.shape)]
    return all(t.value is not None and all(t.shape[axis] == 1 for axis in cut if -axis <= t.rank) for t in others)


def _worth_merging(chain: _Chain, written: Layout, best: int | None, present: int | None) -> Iterator[list[Node]]:
    """Yield the lists of nodes that would save a dispatch by merging: with the reader, and then without it.

    The chain's result is sliced on the axis `best` if they merge, and on `present` if they do not.
    """
    moves, reader = chain.moves, chain.reader
    if moves.inverse.of_layout(Layout.dense(moves.after, best)) is None:
        return
    if reader and isinstance(reader.op, Pointwise) and same(reader.outputs[0].shape, moves.after):
        yield [chain.front, *chain.views, reader]
    home = moves.inverse.of_layout(Layout.dense(moves.after, present), Layout.reshape)
    needs_copy = not (home or moves.of_layout(written, Layout.reshape))
    if needs_copy:
        yield [chain.front, *chain.views]


def _with_formula(chain: _Chain, last: Node, sliced: int | None) -> tuple[Rearranged, list[Tensor]]:
    """Return the chain as one operator, with the formula of the `last` node if it has one."""
    fused, early = as_fused(chain.front), chain.front.inputs
    formula = fused.formula
    late: list[Tensor] = []
    if isinstance(last.op, Pointwise):
        first_number = 1 + len(early) - fused.arity
        formula = with_operands(last.op.formula, last.inputs, {chain.result: formula}, late, first_number)
    return Rearranged(fused.op, fused.arity, formula, chain.moves, len(early), sliced), early + late


def _in_order_of_memory(op: Rearranged, inputs: list[Tensor]) -> Merged:
    """Make a convolution whose channels become pixels compute them in their order in memory.

    It then stores whole vectors, and an invocation's neighbours store the vectors beside them.
    """
    conv, (before, moves, after) = op.op, op.moves
    if not isinstance(conv, Conv) or conv.groups > 1 or is_live(before) or len(after) != len(before):
        return op, inputs
    axis = conv.channel_axis(len(before))
    layout = op.moves.inverse.of_layout(Layout.dense(after, axis))
    if layout is None or not layout.axes()[axis].parts or after[axis] % 4:
        return op, inputs

    # The inputs that have the channels, and on which axis
    channel_axes = dict.fromkeys(range(1, op.arity), 0)
    for index in range(op.arity, op.first_late):
        own_axis = axis - len(before) + inputs[index].rank
        if own_axis >= 0 and inputs[index].shape[own_axis] > 1:
            channel_axes[index] = own_axis
    if any(inputs[index].value is None for index in channel_axes):
        return op, inputs

    # A channel's number has a digit for each part of the split axis. The new order sorts the digits by their strides.
    digits = []
    for part in layout.axes()[axis].parts:
        digits += [Axis(part.extent // 4, part.stride), Axis(4, 1)] if part.sliced else [part]
    order = sorted(range(len(digits)), key=lambda digit: -digits[digit].stride)
    channels = np.arange(before[axis]).reshape([digit.extent for digit in digits]).transpose(order)
    inputs = list(inputs)
    for index, own_axis in channel_axes.items():
        inputs[index] = constant(
            np.take(np.asarray(inputs[index].value), channels.ravel(), own_axis), name=inputs[index].name
        )

    # A further move puts the channels back, which cancels against the others in the layout of the store.
    shape = (math.prod(before[:axis]), *channels.shape, math.prod(before[axis + 1 :]))
    undo = Move(shape, (0, *(1 + np.argsort(order)).tolist(), len(shape) - 1))
    return replace(op, moves=op.moves._replace(moves=(undo, *moves)), sliced=axis), inputs
