"""From a graph to kernels: choose every tensor's layout and storage, then ask each operator for its kernels."""

from dataclasses import dataclass

import numpy as np

from ..core.deferred import Values, derive
from ..core.errors import blame
from ..core.formula import Formula
from ..core.types import F16, F32, convert, storage_type
from ..gl.limits import Device
from ..kernels.operand import Operand
from ..kernels.pointwise import copy
from ..kernels.separable import merge_separable
from ..runtime.kernel import GCKernel
from ..runtime.storage import View
from .config import GraphConfig
from .graph import Graph, Node, Tensor
from .passes.placement import assign_homes, in_place, sliced_axes
from .passes.precision import half_tensors, overflow_message


@dataclass
class Lowered:
    """Inputs and outputs are row-major, each in a storage of its own. No storage has a place yet."""

    kernels: list[GCKernel]
    inputs: list[View]
    outputs: list[View]
    views: dict[Tensor, View]  # of every tensor that is no constant


def lower(graph: Graph, device: Device, config: GraphConfig | None = None) -> Lowered:
    return _Lowering(graph, device, config or GraphConfig()).run()


class _Lowering:
    def __init__(self, graph: Graph, device: Device, config: GraphConfig) -> None:
        self.graph, self.device, self.config = graph, device, config
        self.sliced = sliced_axes(graph)
        self.halves = half_tensors(graph, device.limits, config.keep_float32) if config.precision == "f16" else set()
        self.overwritable = in_place(graph) if config.use_transition_memory_manager else {}
        self.views: dict[Tensor, View] = {}
        self.packed: dict[tuple, list[View]] = {}  # nodes with the same constants, as in an unrolled loop, share them

    def run(self) -> Lowered:
        graph, views = self.graph, self.views
        inputs, outputs = (
            [View.scratch(t.shape, self.stored_type(t)) for t in tensors]
            for tensors in (graph.inputs(), graph.outputs())
        )
        views.update(zip(graph.inputs(), inputs))
        for tensor, view in zip(graph.outputs(), outputs):
            if tensor.producer:
                views.setdefault(tensor, view)
        assign_homes(graph, views, self.sliced, self.new_view)

        kernels: list[GCKernel] = []
        for node in graph.nodes():
            with blame(label := node.label):
                for kernel in self.kernels_of(node):
                    kernel.label = label
                    kernels.append(kernel)
        for tensor, view in zip(graph.outputs(), outputs):  # an output that is an input, a constant, or listed twice
            source = views[tensor] if tensor.value is None else View.constant(self.stored_values(tensor))
            kernels += copy(self.device, source, view)
        if self.config.use_fusion:
            kernels = merge_separable(self.device, kernels, {view.storage for view in outputs})
        return Lowered(kernels, inputs, outputs, views)

    def kernels_of(self, node: Node) -> list[GCKernel]:
        sources = self.input_views(node)
        if node.outputs[0] not in self.views and (layout := node.op.view(sources[0].layout)):
            self.views[node.outputs[0]] = sources[0].laid_out(layout)
            return []
        return node.op.lower(self.device, sources, [self.destination(node, tensor) for tensor in node.outputs])

    def destination(self, node: Node, tensor: Tensor) -> Operand:
        if tensor not in self.views:
            new = self.new_view(tensor)
            dying = (self.views[t] for t in self.overwritable.get(tensor, ()))
            self.views[tensor] = next((v for v in dying if (v.layout, v.dtype) == (new.layout, new.dtype)), new)
        view = self.views[tensor]
        return Operand(view, overflow=overflow_message(node) if (tensor.dtype, view.dtype) == (F32, F16) else None)

    def input_views(self, node: Node) -> list[View]:
        """A node's constants are packed as it likes them, in one storage."""
        wanted = {
            index: (tensor, node.op.constant_layout(index, tensor.shape))
            for index, tensor in enumerate(node.inputs)
            if tensor.value is not None
        }
        key = tuple(wanted.values())
        if key not in self.packed:
            self.packed[key] = View.constants([(self.stored_values(tensor), layout) for tensor, layout in key])
        constants = dict(zip(wanted, self.packed[key]))
        return [constants.get(index) or self.views[tensor] for index, tensor in enumerate(node.inputs)]

    def new_view(self, tensor: Tensor) -> View:
        return View.scratch(tensor.shape, self.stored_type(tensor), self.sliced[tensor])

    def stored_type(self, tensor: Tensor) -> np.dtype:
        return F16 if tensor in self.halves else storage_type(tensor.dtype)

    def stored_values(self, tensor: Tensor) -> Values:
        assert tensor.value is not None
        if tensor in self.halves:
            return derive(Formula.input().cast(F16), [tensor.value])
        if tensor.dtype == self.stored_type(tensor):
            return tensor.value
        return convert(tensor.value, self.stored_type(tensor), f"the constant {tensor.name!r}")
