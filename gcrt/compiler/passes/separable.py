"""Merges a depthwise convolution into the 1x1 convolution that follows it, where one dispatch is faster than two."""

from ...core.sizes import hint
from ...core.types import ceil_div
from ...gl.limits import Device
from ...kernels.products.conv import is_depthwise, worth_merging
from ...kernels.products.problems import Work
from ..graph import Graph
from ..nodes import Node
from ..ops import Conv, Fused
from ..ops.chained import Separable
from ..ops.integer import QuantizedProduct, conv_of
from .editing import Merged, absorb_fronts, split_inputs, with_store_of

_MOST_TAPS = 512  # as the merged kernel goes through them for each slice of its sum


def merge_separable(graph: Graph, device: Device) -> None:
    """Merge such pairs. This runs after fusion, so that each convolution has its formula."""
    absorb_fronts(graph, device, _merged)


def _pays(device: Device, front: Node, node: Node) -> bool:
    depthwise = conv_of(front.op.core)
    pointwise = conv_of(node.op.core)
    if depthwise is None or pointwise is None or depthwise.channels_last != pointwise.channels_last:
        return False
    if not is_depthwise(front.inputs[1].shape[1], depthwise.groups, depthwise.sliding):
        return False
    if not pointwise.sliding.is_pointwise or pointwise.groups > 1 or depthwise.sliding.taps > _MOST_TAPS:
        return False

    # The kernel has one type of sums. Only a formula narrows an integer as storing it would.
    source, between = front.inputs[0], front.outputs[0]
    if source.dtype.kind == "f" or between.dtype.kind == "f":
        is_exact = source.dtype.kind == between.dtype.kind
    else:
        is_exact = isinstance(front.op, Fused) or between.dtype.itemsize == 4

    outputs, inputs = map(int, node.inputs[1].shape[:2])
    pixels = hint(between.spec.size // inputs)
    work = Work(1, pixels, ceil_div(outputs, 4), ceil_div(inputs, 4), 1, depthwise.sliding.taps)
    return is_exact and worth_merging(device, work)


def _merged(device: Device, front: Node, node: Node) -> Merged | None:
    if not _pays(device, front, node):
        return None
    pointwise = node.op.core
    assert isinstance(front.op, Conv | QuantizedProduct | Fused) and isinstance(pointwise, Conv | QuantizedProduct)
    op = Separable(front.op, len(front.inputs), front.outputs[0].spec, pointwise)
    own, _ = split_inputs(node)
    return with_store_of(node, op, front.inputs + own[1:])
