"""Finds squeeze-and-excite: the mean of each plane, and two small products after it."""

from ...core.sizes import is_live, same
from ...core.types import F32
from ...gl.limits import Device
from ...kernels.reductions.excite import pays_to_excite
from ..graph import Graph
from ..nodes import Node
from ..ops import Conv, Fused, MatMul, Reduce, Reshape
from ..ops.chained import Excite
from .editing import Merged, drop_absorbed, merge_if_fits, sole_fronts, split_inputs, with_store_of


def merge_excitations(graph: Graph, device: Device) -> None:
    """Make each such gate one node. This runs after fusion, so that each product has its formula."""
    fronts = sole_fronts(graph)
    absorbed: set[Node] = set()
    for node, first in fronts.items():
        if not (_sides(node) and _sides(first)):
            continue
        chain = [first]
        while chain[-1] in fronts and (len(chain) == 1 or isinstance(chain[-1].op, Reshape)):
            chain.append(fronts[chain[-1]])
        if merge_if_fits(device, node, _merged(device, chain[-1], first, node), chain):
            absorbed.update(chain)
    drop_absorbed(graph, absorbed)


def _sides(node: Node) -> tuple[int, int] | None:
    """Return the lengths of a row before and after the node, if it multiplies rows of floats by one matrix."""
    op = node.op.core
    if not isinstance(op, Conv | MatMul) or is_live(node.inputs[1].shape):
        return None
    weights = node.inputs[1]
    if weights.dtype != F32 or node.outputs[0].dtype != F32 or not weights.spec.size:
        return None
    if isinstance(op, MatMul):
        return (weights.shape[0], weights.shape[1]) if weights.rank == 2 else None
    return (weights.shape[1], weights.shape[0]) if op.sliding.is_pointwise and op.groups == 1 else None


def _merged(device: Device, pool: Node, first: Node, node: Node) -> Merged | None:
    x, means = pool.inputs[0], first.inputs[0]
    if not isinstance(pool.op, Reduce) or pool.op.kind != "mean" or pool.op.term or x.dtype != F32 or x.rank < 3:
        return None
    channels_last = sorted(pool.op.axes) == list(range(1, x.rank - 1))
    if not (channels_last or sorted(pool.op.axes) == list(range(2, x.rank))):
        return None
    (channels, hidden), (_, outputs) = _sides(first) or (0, 0), _sides(node) or (0, 0)
    images = x.shape[0]
    is_row_each = same(x.shape[-1 if channels_last else 1], channels) and same(means.shape[0], images)
    if not is_row_each or not same(node.outputs[0].spec.size, images * outputs) or not x.spec.size:
        return None
    if not pays_to_excite(device, images, channels, hidden, outputs):
        return None
    second = node.op.core
    assert isinstance(first.op, Conv | MatMul | Fused) and isinstance(second, Conv | MatMul)
    op = Excite(channels_last, means.shape[1:], first.op, len(first.inputs), second)
    own, _ = split_inputs(node)
    return with_store_of(node, op, [x, *first.inputs[1:], *own[1:]])
