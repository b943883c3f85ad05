"""The GPU as a target of graphs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...compiled.config import GraphConfig
from ...compiler.compiling import freeze, optimize_and_lower
from ...compiler.graph import Graph
from ...compiler.lowering import lower
from ...compiler.nodes import Node, Tensor, constant
from ...core.errors import DeviceError, GCError, Status
from ...core.symbols import Numbers
from ...core.types import storage_type
from ...executor.feeds import as_feed, require_fit
from ...executor.plan import Plan
from ...runtime.memory import GCBufferAllocator, MemoryManagerOnDemand
from ...runtime.scheduler import GCScheduler
from ...runtime.tensor import GCTensor
from .backend import Executable, IDeviceBackend, NodeFunction


class GCExecutable(Plan, Executable):
    """The plan of a graph, which also shows that graph after the passes."""

    def __init__(self, graph: Graph, config: GraphConfig | None = None, scheduler: GCScheduler | None = None) -> None:
        config = config or GraphConfig()
        scheduler = scheduler or GCScheduler.get()
        lowered = optimize_and_lower(graph, scheduler.device, config)
        super().__init__(scheduler, freeze(lowered, config))
        self.graph = lowered.graph
        for tensor in self.graph.tensors():  # the device holds the weights now
            tensor.value = None

    def run(self, inputs: Sequence[Any], sizes: Numbers | None = None) -> list[np.ndarray]:
        feeds = list(inputs)
        for index, (value, tensor) in enumerate(zip(inputs, self.graph.inputs())):
            if isinstance(value, GCTensor):
                require_fit(value.shape, tensor)
                feeds[index] = as_feed(value, tensor, self.scheduler)
        return super().run(feeds, sizes)


class GCDeviceBackend(IDeviceBackend):
    """The backend of `Target.GC`, which runs graphs on the GPU.

    For another device or profile, register one with the `scheduler` of a `GCRuntimeContext`.
    """

    def __init__(self, scheduler: GCScheduler | None = None) -> None:
        self.scheduler = scheduler or GCScheduler.get()

    def is_backend_supported(self) -> bool:
        """Return whether the device opens."""
        try:
            self.scheduler.default_init()
        except DeviceError:
            return False
        return True

    def initialize_backend(self) -> None:
        """Open the device."""
        self.scheduler.default_init()

    def backend_allocator(self) -> GCBufferAllocator:
        """Return an allocator of buffers on this backend's device."""
        return GCBufferAllocator(self.scheduler)

    def create_memory_manager(self) -> MemoryManagerOnDemand:
        """Return a new manager for functions that run beside a graph. The graph plans its own memory."""
        return MemoryManagerOnDemand()

    def create_tensor(self, tensor: Tensor) -> GCTensor:
        """Return a zeroed tensor on the device that can feed the graph's input `tensor`."""
        return GCTensor.from_numpy(np.zeros(tensor.shape, storage_type(tensor.dtype)), ctx=self.scheduler)

    def validate_node(self, node: Node) -> Status:
        """Return a `Status` that says whether the device has kernels for `node`."""
        try:
            lower(_alone(node), self.scheduler.device)
        except GCError as error:
            return Status(error)
        return Status()

    def configure_node(self, node: Node) -> NodeFunction:
        """Return a function that runs `node` alone, for a backend that hands single nodes to the GPU."""
        executable = self.compile(_alone(node), GraphConfig())
        return lambda arrays: executable.run([x for x, tensor in zip(arrays, node.inputs) if tensor.value is None])

    def compile(self, graph: Graph, config: GraphConfig) -> GCExecutable:
        """Optimise and compile the whole graph, and upload its weights."""
        executable = GCExecutable(graph, config, self.scheduler)
        zeros = [np.zeros(tensor.shape, tensor.dtype) for tensor in graph.inputs()]
        executable.watch(zeros, None, {})  # gives the inputs a place, so that `time_steps` can run the steps
        return executable


def _alone(node: Node) -> Graph:
    graph = Graph()
    inputs = [graph.add_input(t.name, t.spec) if t.value is None else constant(t.value) for t in node.inputs]
    for output in graph.add_node(node.name, node.op, *inputs):
        graph.add_output(output)
    return graph
