"""From a graph to kernels: choose every tensor's layout and storage, then ask each operator for its kernels."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from ..compiled.config import GraphConfig
from ..core.deferred import Values, derive
from ..core.errors import blame
from ..core.formula import Formula
from ..core.sizes import derive as derive_size
from ..core.sizes import larger
from ..core.types import F16, computed_type, convert, next_power_of_two, storage_type
from ..gl.limits import Device
from ..kernels.operand import Operand
from ..kernels.pointwise import copy
from ..runtime.kernel import GCKernel
from ..runtime.storage import Storage, View
from .graph import Graph
from .nodes import Node, Tensor
from .passes.placement import assign_homes, growing_axis, in_place, places_in_output, sliced_axes
from .passes.precision import declared_halves, half_tensors, overflow_message
from .waves import side_by_side

_LEAST_CACHE_ROOM = 128  # positions along the axis that grows


class Borrowed(NamedTuple):
    """The caller's own memory for each input and output of a graph. Any may be float16 where the graph says float32."""

    inputs: Sequence[View]
    outputs: Sequence[View]


@dataclass
class Lowered:
    """A graph as kernels. Their storages have no place in a buffer yet, except those that are `borrowed`."""

    kernels: list[GCKernel]
    setup: list[GCKernel] = field(default_factory=list)  # they pack the parameters, and run when those have changed
    in_node_order: list[GCKernel] = field(default_factory=list)  # `kernels`, with those of each node together
    borrowed: set[Storage] = field(default_factory=set)
    inputs: list[View] = field(default_factory=list)  # unless borrowed: row-major, each in a storage of its own
    outputs: list[View] = field(default_factory=list)
    caches: dict[int, int] = field(default_factory=dict)  # from an output to the input that it extends in place
    graph: Graph = field(default_factory=Graph)
    views: dict[Tensor, View] = field(default_factory=dict)  # of every tensor that is no constant


def lower(
    graph: Graph,
    device: Device,
    config: GraphConfig | None = None,
    borrowed: Borrowed | None = None,
    state: Mapping[int, int] | None = None,
) -> Lowered:
    """Build the graph's kernels. `state` maps outputs to the inputs that they feed at the next run."""
    return _Lowering(graph, device, config or GraphConfig()).run(borrowed, state or {})


class _Lowering:
    """The lowering of one graph, with the views that it has chosen so far."""

    def __init__(self, graph: Graph, device: Device, config: GraphConfig) -> None:
        self.graph = graph
        self.device = replace(device, halves_allowed=config.precision == "f16")
        self.sliced = sliced_axes(graph)
        declared = declared_halves(graph)
        chosen = half_tensors(graph, device, config.keep_float32) if config.precision == "f16" else set()
        self.halves = declared | chosen
        self.narrowed = chosen - declared  # an overflow of these is gcrt's doing, and not the model's
        self.overwritable = in_place(graph) if config.use_transition_memory_manager else {}
        self.lowered = Lowered([], graph=graph)
        self.views = self.lowered.views
        self.packed: dict[tuple, list[View]] = {}  # nodes with the same constants, as in an unrolled loop, share them

    def run(self, borrowed: Borrowed | None, state: Mapping[int, int]) -> Lowered:
        graph, views, lowered = self.graph, self.views, self.lowered
        if borrowed:
            inputs, outputs = borrowed
            lowered.borrowed = {view.storage for view in (*inputs, *outputs)}
        else:
            inputs = lowered.inputs = [View.scratch(t.shape, storage_type(t.dtype)) for t in graph.inputs()]
            outputs = lowered.outputs = [View.scratch(t.shape, storage_type(t.dtype)) for t in graph.outputs()]
            self.share_caches(state)
        views.update(zip(graph.inputs(), inputs))
        self.view_tables()
        for index, tensor in enumerate(graph.outputs()):
            is_kept_wider = self.stored_type(tensor) != storage_type(tensor.dtype)
            if tensor.producer and not is_kept_wider and (not borrowed or self.spoils_nothing(borrowed, index)):
                views.setdefault(tensor, outputs[index])
        assign_homes(graph, views, self.sliced, self.new_view)

        for node in graph.nodes():
            graph.work_on(node.name)
            with blame(node.label):
                self.lower_node(node)
        self.copy_outputs(outputs)
        lowered.in_node_order = lowered.kernels
        lowered.kernels = side_by_side(lowered.kernels, self.device)
        return lowered

    def copy_outputs(self, outputs: Sequence[View]) -> None:
        """Copy the outputs that were not written in place, such as inputs, constants and repeated outputs."""
        for tensor, view in zip(self.graph.outputs(), outputs):
            if not tensor.spec.size:
                continue
            source = self.views[tensor] if tensor.value is None else View.constant(self.stored_values(tensor))
            if not source.same_elements(view) and source.overlaps(view):
                aside = View.scratch(source.shape, source.dtype)
                self.lowered.kernels += copy(self.device, source, aside)
                source = aside
            self.lowered.kernels += copy(self.device, source, view)

    def share_caches(self, state: Mapping[int, int]) -> None:
        """Give state that only grows at one end spare room there, so that a run writes just the new part."""
        graph, lowered = self.graph, self.lowered
        for output, input in state.items():
            before, after = graph.inputs()[input], graph.outputs()[output]
            axis = growing_axis(before, after)
            if axis is None or graph.outputs().count(after) > 1:
                continue
            room = derive_size(next_power_of_two, larger(after.shape[axis], _LEAST_CACHE_ROOM), least=1)
            whole = View.scratch((*after.shape[:axis], room, *after.shape[axis + 1 :]), self.stored_type(after))
            lowered.inputs[input] = whole.laid_out(replace(whole.layout, shape=before.shape))
            lowered.outputs[output] = whole.laid_out(replace(whole.layout, shape=after.shape))
            lowered.caches[output] = input

    def view_tables(self) -> None:
        """Give the tables their views. Equal ones, such as a shape that every layer works out, share one."""
        shared: dict[Hashable, View] = {}
        for tensor in self.graph.tensors():
            if tensor.table:
                key = tensor.table.key
                self.views[tensor] = shared[key] = shared.get(key) or View.of_table(tensor.table)

    def spoils_nothing(self, borrowed: Borrowed, index: int) -> bool:
        """Return whether an output can be written straight into the caller's memory, whatever else lies there."""
        target = borrowed.outputs[index]
        if any(target.overlaps(other) for other in borrowed.outputs[:index]):
            return False
        places = places_in_output(self.graph, self.graph.outputs()[index], target.layout)
        return all(
            tensor in places and view.same_elements(target.laid_out(places[tensor]))
            for tensor, view in zip(self.graph.inputs(), borrowed.inputs)
            if view.overlaps(target)
        )

    def lower_node(self, node: Node) -> None:
        result = node.outputs[0]
        sources = self.input_views(node)
        if result not in self.views and (layout := node.op.view(sources[0].layout)):
            self.views[result] = sources[0].laid_out(layout)
            return

        kernels = []
        axis = node.op.repacked_axis(self.device, sources) if sources[0].storage in self.lowered.borrowed else None
        if axis is not None:
            repacked = View.scratch(sources[0].shape, sources[0].dtype, axis)
            kernels += copy(self.device, sources[0], repacked)
            sources[0] = repacked
        kernels += node.op.lower(self.device, sources, [self.destination(node, tensor) for tensor in node.outputs])

        label = node.label
        for kernel in kernels:
            kernel.label = label
        (self.lowered.setup if result.is_parameter else self.lowered.kernels).extend(kernels)

    def destination(self, node: Node, tensor: Tensor) -> Operand:
        if tensor not in self.views:
            self.views[tensor] = self.dying_or_new_view(tensor)
        view = self.views[tensor]
        is_narrowed = tensor in self.narrowed and view.dtype == F16
        return Operand(view, overflow=overflow_message(node) if is_narrowed else None)

    def dying_or_new_view(self, tensor: Tensor) -> View:
        """Return the view of an input that the tensor may overwrite, or else a new one."""
        new = self.new_view(tensor)
        for dying in self.overwritable.get(tensor, ()):
            view = self.views[dying]
            if view.layout.is_like(new.layout) and (view.dtype, dying.is_parameter) == (new.dtype, tensor.is_parameter):
                return view
        return new

    def input_views(self, node: Node) -> list[View]:
        """Return the views of the node's inputs. Its constants are packed in one storage, its parameters in another."""
        constants = [index for index, tensor in enumerate(node.inputs) if tensor.value is not None]
        packed = dict(zip(constants, self.packed_constants(node, constants)))
        if not node.outputs[0].is_parameter:
            parameters = [index for index, t in enumerate(node.inputs) if t.is_parameter and t.value is None]
            packed.update(zip(parameters, self.packed_parameters(node, parameters)))
        return [packed.get(index) or self.views[tensor] for index, tensor in enumerate(node.inputs)]

    def packed_constants(self, node: Node, indices: list[int]) -> list[View]:
        tensors = [node.inputs[index] for index in indices]
        layouts = [node.op.constant_layout(index, tensor.shape) for index, tensor in zip(indices, tensors)]
        key = (*tensors, *(layout.now for layout in layouts))
        if key not in self.packed:
            self.packed[key] = View.constants(list(zip(map(self.stored_values, tensors), layouts)))
        return self.packed[key]

    def packed_parameters(self, node: Node, indices: list[int]) -> list[View]:
        sources = [self.views[node.inputs[index]] for index in indices]
        parts = [(view.dtype, node.op.constant_layout(index, view.shape)) for index, view in zip(indices, sources)]
        targets = View.together(parts)
        for source, target in zip(sources, targets):
            self.lowered.setup += copy(self.device, source, target)
        return targets

    def new_view(self, tensor: Tensor) -> View:
        return View.scratch(tensor.shape, self.stored_type(tensor), self.sliced[tensor])

    def stored_type(self, tensor: Tensor) -> np.dtype:
        return F16 if tensor in self.halves else storage_type(computed_type(tensor.dtype))

    def stored_values(self, tensor: Tensor) -> Values:
        assert tensor.value is not None
        if tensor.value.dtype == self.stored_type(tensor):
            return tensor.value
        if tensor in self.halves:
            return derive(Formula.input().cast(F16), [tensor.value])
        return convert(tensor.value, self.stored_type(tensor), f"the constant {tensor.name!r}")
