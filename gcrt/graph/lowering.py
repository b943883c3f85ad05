"""From a graph to kernels: choose every tensor's layout and storage, then ask each operator for its kernels."""

from dataclasses import dataclass

import numpy as np

from ..core.errors import blame
from ..core.layout import Layout
from ..core.types import convert, storage_type
from ..gl.limits import Device
from ..kernels.operand import Operand
from ..kernels.pointwise import copy
from ..runtime.kernel import GCKernel
from ..runtime.storage import View
from .graph import Graph, Node, Tensor
from .ops import Concat, Reshape


@dataclass
class Lowered:
    """Inputs and outputs are row-major, each in a storage of its own. No storage has a place yet."""

    kernels: list[GCKernel]
    inputs: list[View]
    outputs: list[View]


def lower(graph: Graph, device: Device) -> Lowered:
    sliced = _sliced_axes(graph)
    views = {tensor: _new_view(tensor) for tensor in graph.inputs()}
    inputs, outputs = list(views.values()), [_new_view(tensor) for tensor in graph.outputs()]
    for tensor, view in zip(graph.outputs(), outputs):
        if tensor.producer:
            views.setdefault(tensor, view)
    _assign_homes(graph, views, sliced)

    kernels: list[GCKernel] = []
    for node in graph.nodes():
        with blame(node.name):
            sources = _input_views(node, views)
            if node.outputs[0] not in views and (layout := node.op.view(sources[0].layout)):
                views[node.outputs[0]] = sources[0].laid_out(layout)
                continue
            for tensor in node.outputs:
                if tensor not in views:
                    views[tensor] = _new_view(tensor, sliced[tensor])
            for kernel in node.op.lower(device, sources, [Operand(views[tensor]) for tensor in node.outputs]):
                kernel.label = node.name
                kernels.append(kernel)
    for tensor, view in zip(graph.outputs(), outputs):  # an output that is an input, a constant, or listed twice
        kernels += copy(device, views[tensor] if tensor.value is None else View.constant(_stored(tensor)), view)
    return Lowered(kernels, inputs, outputs)


def _new_view(tensor: Tensor, sliced: int | None = None) -> View:
    return View.scratch(tensor.shape, storage_type(tensor.dtype), sliced)


def _stored(tensor: Tensor) -> np.ndarray:
    return convert(tensor.value, storage_type(tensor.dtype), f"the constant {tensor.name!r}")


def _sliced_axes(graph: Graph) -> dict[Tensor, int | None]:
    """The axis on which each computed tensor would best be sliced."""
    sliced: dict[Tensor, int | None] = {}
    for node in graph.nodes():
        specs, axes = [t.spec for t in node.inputs], [sliced.get(t) for t in node.inputs]
        for tensor in node.outputs:
            axis = node.op.sliced_axis(specs, axes, tensor.spec)
            if len(specs) == 1 and (layout := node.op.view(Layout.dense(specs[0].shape, axes[0]))):
                axis = layout.sliced
            sliced[tensor] = axis if axis is not None and tensor.shape[axis] > 2 else None  # else mostly padding
    return sliced


def _assign_homes(graph: Graph, views: dict[Tensor, View], sliced: dict[Tensor, int | None]) -> None:
    """Walk backwards, and let producers write straight into the concatenation, reshape or transpose that follows."""
    for node in reversed(graph.nodes()):
        result, first = node.outputs[0], node.inputs[0]
        if result not in views:
            no_view = isinstance(node.op, Reshape) and not node.op.view(Layout.dense(first.shape, sliced.get(first)))
            if not (no_view or isinstance(node.op, Concat)):
                continue
            views[result] = _new_view(result, sliced[result])
        for tensor, home in zip(node.inputs, node.op.homes([t.spec for t in node.inputs], views[result].layout)):
            if home and tensor.producer:
                views.setdefault(tensor, views[result].laid_out(home))


def _input_views(node: Node, views: dict[Tensor, View]) -> list[View]:
    """A node's constants are packed as it likes them, in one storage."""
    indices = [i for i, tensor in enumerate(node.inputs) if tensor.value is not None]
    packed = View.constants(
        [(_stored(node.inputs[i]), node.op.constant_layout(i, node.inputs[i].shape)) for i in indices]
    )
    constants = dict(zip(indices, packed))
    return [constants.get(i) or views[tensor] for i, tensor in enumerate(node.inputs)]
