"""Where tensors can lie so that no kernel has to copy them."""

from collections.abc import Callable

from ...core.layout import Layout
from ...core.sizes import is_live
from ...core.types import F16
from ...runtime.storage import View
from ..graph import Graph
from ..nodes import Tensor
from ..ops import Concat, Pointwise, Reshape
from .moves import only_rearranges


def sliced_axes(graph: Graph) -> dict[Tensor, int | None]:
    """Return the axis on which each computed tensor would best be sliced."""
    sliced: dict[Tensor, int | None] = {}
    for node in graph.nodes():
        specs = [t.spec for t in node.inputs]
        axes = [sliced.get(t) for t in node.inputs]
        for tensor in node.outputs:
            axis = node.op.sliced_axis(specs, axes, tensor.spec)
            if len(specs) == 1 and (layout := node.op.view(Layout.dense(specs[0].shape, axes[0]))):
                axis = layout.sliced
            is_mostly_padding = axis is not None and not is_live(tensor.shape[axis]) and tensor.shape[axis] <= 2
            sliced[tensor] = None if is_mostly_padding else axis
    return sliced


def assign_homes(
    graph: Graph, views: dict[Tensor, View], sliced: dict[Tensor, int | None], new_view: Callable[[Tensor], View]
) -> None:
    """Walk backwards, and let producers write straight into the concatenation, reshape or transpose that follows."""
    for node in reversed(graph.nodes()):
        result, first = node.outputs[0], node.inputs[0]
        if result not in views:
            no_view = isinstance(node.op, Reshape) and not node.op.view(Layout.dense(first.shape, sliced.get(first)))
            if not (no_view or node.op.hosts_inputs):
                continue
            views[result] = new_view(result)
        for tensor, home in zip(node.inputs, node.op.homes([t.spec for t in node.inputs], views[result].layout)):
            if not (home and tensor.producer):
                continue
            would_round = tensor.dtype == views[result].dtype == F16 and new_view(tensor).dtype != F16
            if not would_round:
                views.setdefault(tensor, views[result].laid_out(home))


def growing_axis(before: Tensor, after: Tensor) -> int | None:
    """Return the axis of varying size along which `after` is `before` with more behind it, if there is one."""
    node = after.producer
    if node and isinstance(node.op, Concat) and node.inputs[0] is before and is_live(before.shape[node.op.axis]):
        return node.op.axis
    return None


def in_place(graph: Graph) -> dict[Tensor, list[Tensor]]:
    """Map each pointwise result to the inputs that it may overwrite: nothing reads them later, even in a view."""
    last_reader = {tensor: node for node in graph.nodes() for tensor in node.inputs}
    shared = {*graph.inputs(), *graph.outputs()}
    for node in graph.nodes():
        if only_rearranges(node.op):
            shared.update(node.inputs, node.outputs)
    return {
        node.outputs[0]: [t for t in node.inputs if t.producer and t not in shared and last_reader[t] is node]
        for node in graph.nodes()
        if isinstance(node.op, Pointwise)
    }


def places_in_output(graph: Graph, output: Tensor, layout: Layout) -> dict[Tensor, Layout]:
    """Return the tensors that may already lie in the memory of `output`, and where.

    Each of their elements is read once, on its way to that very place.
    """
    consumers = graph.consumers()
    places = {output: layout}
    for node in reversed(graph.nodes()):
        result = node.outputs[0]
        if result not in places:
            continue
        homes = node.op.homes([tensor.spec for tensor in node.inputs], places[result])
        if isinstance(node.op, Pointwise):
            homes = [places[result] if tensor.shape == result.shape else None for tensor in node.inputs]
        for tensor, home in zip(node.inputs, homes):
            if home and consumers[tensor] == {node}:
                places[tensor] = home
    return places
