"""What a backend provides, and what it makes of a graph."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any

import numpy as np

from ...compiled.config import GraphConfig
from ...compiler.graph import Graph
from ...compiler.nodes import Node
from ...core.errors import Status, blame

NodeFunction = Callable[[Sequence[np.ndarray]], Sequence[np.ndarray]]


class Target(Enum):
    """The device for which a `Stream` is finalized.

    `GC` is the GPU and the default, and `REFERENCE` is NumPy. ACL's `NEON` and `CL` have no backend until a user
    registers one.
    """

    UNSPECIFIED = 0
    NEON = 1
    CL = 2
    GC = 3
    REFERENCE = 4


class Executable(ABC):
    """A graph that a backend has compiled. Its `graph` is the one that runs, after the backend's passes."""

    graph: Graph

    @abstractmethod
    def run(self, inputs: Sequence[Any]) -> list[np.ndarray]:
        """Return the outputs as new arrays. `inputs` have the graph's shapes and types."""


class IDeviceBackend(ABC):
    """The base of whatever runs a graph for a target.

    A backend needs only `configure_node`. One that takes whole graphs overrides `compile` too.
    """

    def is_backend_supported(self) -> bool:
        """Return whether the backend can run on this machine. If not, `finalize` raises a `DeviceError`."""
        return True

    def initialize_backend(self) -> None:
        """Get ready. A stream calls this before each graph is compiled."""
        return

    def validate_node(self, node: Node) -> Status:
        """Return a `Status` that says whether the backend can run `node`."""
        return Status()

    @abstractmethod
    def configure_node(self, node: Node) -> NodeFunction:
        """Return a function from the arrays of the node's inputs to those of its outputs."""

    def compile(self, graph: Graph, config: GraphConfig) -> Executable:
        """Return an `Executable` for `graph`, which by default runs the functions of `configure_node` in turn."""
        return NodeByNode(graph, self)


class NodeByNode(Executable):
    """An executable that runs the graph as it was written, with host arrays between the nodes."""

    def __init__(self, graph: Graph, backend: IDeviceBackend) -> None:
        self.graph = graph
        self._functions = []
        for node in graph.nodes():
            with blame(node.label):
                backend.validate_node(node).throw_if_error()
                self._functions.append(backend.configure_node(node))
        self._last_reader = {tensor: node for node in graph.nodes() for tensor in node.inputs}
        for tensor in graph.outputs():
            self._last_reader.pop(tensor, None)

    def run(self, inputs: Sequence[Any]) -> list[np.ndarray]:
        values = dict(zip(self.graph.inputs(), map(np.asarray, inputs)))
        for node, function in zip(self.graph.nodes(), self._functions):
            arrays = [values[t] if t.value is None else np.asarray(t.value) for t in node.inputs]
            values.update(zip(node.outputs, function(arrays)))
            for tensor in node.inputs:
                if self._last_reader.get(tensor) is node:
                    values.pop(tensor, None)
        return [np.array(values[t] if t.value is None else t.value) for t in self.graph.outputs()]
