"""Rewrites concatenations and tables of indices into forms that take fewer copies."""

from collections.abc import Hashable
from itertools import groupby

import numpy as np

from ...core.sampling import OUTSIDE, Taps, only_copy
from ...core.sizes import hint, is_live, same
from ...core.spans import Span
from ...gl.limits import Device
from ..graph import Graph
from ..nodes import Node, Tensor
from ..ops import Concat, Pad, Resample, Reshape, Slice
from .editing import sole_fronts
from .folding import remove_unused
from .placement import sliced_axes

_LONGEST_TABLE = 1 << 16


def simplify_joins(graph: Graph, device: Device) -> None:
    """Apply the rewrites of this module. This runs before fusion."""
    starts = _Starts()
    sliced = sliced_axes(graph)
    for node in graph.nodes():
        if isinstance(node.op, Concat):
            _rejoin_slices(device, node, node.op.axis, sliced)
        if isinstance(node.op, Concat):  # unless that made something else of it
            starts.share(node, node.op.axis)
    remove_unused(graph)
    earlier = {}
    for node, front in sole_fronts(graph).items():
        _compose_tables(front, node)
        earlier[node] = _stack(front, node)
    graph.insert_before(earlier)


class _Starts:
    """A prefix tree of the concatenations seen so far. Each list of first inputs is a branch, which has a number."""

    def __init__(self) -> None:
        self._branches: dict[Hashable, int] = {}  # by the axis, the branch before, and the next input
        self._joined: dict[int, Tensor] = {}  # the result of the concatenation that ends at a branch

    def share(self, node: Node, axis: int) -> None:
        """Let a concatenation that starts with all inputs of an earlier one take its result.

        The two then share memory.
        """
        inputs = node.inputs
        if is_live(inputs[0].shape[axis]):  # it may be a cache, which grows in place only if it is read directly
            return
        branch = -1
        longest = None
        for count, tensor in enumerate(inputs, 1):
            branch = self._branches.setdefault((axis, branch, tensor), len(self._branches))
            if branch in self._joined:
                longest = self._joined[branch], count
        if longest:
            node.inputs = [longest[0], *inputs[longest[1] :]]
        if len(inputs) > 1:
            self._joined[branch] = node.outputs[0]


def _source_and_span(tensor: Tensor, axis: int) -> tuple[Tensor, Span]:
    """Return the tensor that this one is cut from along `axis` alone, or else itself, and the indices in it."""
    node = tensor.producer
    if node and isinstance(node.op, Slice) and not is_live(node.op.spans[axis], node.inputs[0].shape[axis]):
        (source,) = node.inputs
        if set(node.op.cut_axes(source.shape)) <= {axis}:
            return source, node.op.spans[axis]
    return tensor, Span(0, tensor.shape[axis])


def _rejoin_slices(device: Device, node: Node, axis: int, sliced: dict[Tensor, int | None]) -> None:
    """Replace slices that make up a whole tensor by that tensor, and others of one tensor by a table."""
    if is_live(node.outputs[0].shape[axis]):
        return
    parts = [(tensor, *_source_and_span(tensor, axis)) for tensor in node.inputs]
    runs = [(source, list(run)) for source, run in groupby(parts, lambda part: part[1])]
    node.inputs = []
    for source, run in runs:
        is_whole = _cover([span for _, _, span in run], source.shape[axis])
        node.inputs += [source] if is_whole else [tensor for tensor, _, _ in run]

    if len(node.inputs) == 1:
        node.op = Reshape(node.outputs[0].shape)
    elif len(runs) == 1 and _may_resample(device, node.outputs[0], axis, sliced.get(runs[0][0])):
        indices = np.concatenate([start + step * np.arange(length) for _, _, (start, length, step) in parts])
        node.op = Resample({axis: Taps(indices.astype(np.int32)[:, None])})
        node.inputs = [runs[0][0]]


def _cover(spans: list[Span], extent: int) -> bool:
    """Return whether the spans are the whole axis, in order."""
    end = 0
    for start, length, step in spans:
        if start != end or step != 1:
            return False
        end += length
    return end == extent


def _may_resample(device: Device, result: Tensor, axis: int, sliced: int | None) -> bool:
    """Return whether a table may replace the copies.

    It may not along the last axis or the source's sliced one, where copies move whole vectors and a table single
    elements. Nor may it near the block limit: later passes may slice that axis, and the table could then not be cut.
    """
    is_across_vectors = axis not in (result.rank - 1, sliced)
    is_bindable = 8 * hint(result.spec.size) <= device.limits.block_bytes
    return result.dtype == np.float32 and is_across_vectors and is_bindable and 0 < result.shape[axis] <= _LONGEST_TABLE


def _stack(front: Node, node: Node) -> list[Node]:
    """Where a reshape takes a concatenation apart again, as in a channel shuffle, join along a new axis instead.

    Each part then has a place of its own in whatever follows. Returns the nodes that give the parts that axis.
    """
    if not (isinstance(front.op, Concat) and isinstance(node.op, Reshape)) or node.is_live:
        return []
    axis, shape = front.op.axis, front.inputs[0].shape
    stacked = (*shape[:axis], len(front.inputs), *shape[axis:])
    if not same(node.op.shape, stacked) or any(t.producer is None or not same(t.shape, shape) for t in front.inputs):
        return []
    reshape = Reshape((*shape[:axis], 1, *shape[axis:]))
    parts = [Tensor(t.name, reshape.shape, t.dtype, is_parameter=t.is_parameter) for t in front.inputs]
    node.op = front.op
    node.inputs = parts
    node.sources = front.sources | node.sources
    return [Node(front.name, reshape, [old], [new]) for old, new in zip(front.inputs, parts)]


def _copying_tables(node: Node) -> tuple[dict[int, Taps], float] | None:
    """Return the fixed tables of a node that only copies by them, and what it fills in."""
    op = node.op
    if isinstance(op, Pad) and op.mode != "constant" and not node.is_live and node.inputs[0].spec.size:
        op = op.as_resample(node.inputs[0].shape)
    if isinstance(op, Resample) and not op.is_live and only_copy(op.taps.values()):
        return {axis: table.now for axis, table in op.taps.items()}, op.fill
    return None


def _compose_tables(front: Node, node: Node) -> None:
    """Make one step of two that only pick elements, such as an upsampling and a reflection."""
    if not (isinstance(front.op, Resample | Pad) and isinstance(node.op, Resample | Pad)):
        return
    earlier, later = _copying_tables(front), _copying_tables(node)
    if not (earlier and later) or any((table.indices == OUTSIDE).any() for table in later[0].values()):
        return
    taps, fill = earlier
    for axis, table in later[0].items():
        taps[axis] = Taps(taps[axis].indices[table.indices[:, 0]]) if axis in taps else table
    node.op = Resample(taps, fill)
    node.inputs = list(front.inputs)
    node.sources = front.sources | node.sources
