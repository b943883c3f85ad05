"""What a backend provides, and the registry that finds one for a target."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any, ClassVar

import numpy as np

from ...core.errors import DeviceError, Status, blame, require
from ..config import GraphConfig
from ..graph import Graph, Node

NodeFunction = Callable[[Sequence[np.ndarray]], Sequence[np.ndarray]]


class Target(Enum):
    """ACL's NEON and CL have no backend until a user registers one."""

    UNSPECIFIED = 0
    NEON = 1
    CL = 2
    GC = 3
    REFERENCE = 4


class Executable(ABC):
    graph: Graph  # as it runs, after the backend's passes

    @abstractmethod
    def run(self, inputs: Sequence[Any]) -> list[np.ndarray]:
        """`inputs` have the graph's shapes and types. The results are new arrays."""


class IDeviceBackend(ABC):
    """A backend needs only `configure_node`. One that compiles whole graphs overrides `compile` too."""

    def is_backend_supported(self) -> bool:
        return True

    def initialize_backend(self) -> None:
        """Called before each graph is compiled."""
        return

    def validate_node(self, node: Node) -> Status:
        return Status()

    @abstractmethod
    def configure_node(self, node: Node) -> NodeFunction:
        """A function from the arrays of the node's inputs to those of its outputs."""

    def compile(self, graph: Graph, config: GraphConfig) -> Executable:
        return NodeByNode(graph, self)


class NodeByNode(Executable):
    """Runs the graph as it was written, with host arrays between the nodes."""

    def __init__(self, graph: Graph, backend: IDeviceBackend) -> None:
        self.graph, self._functions = graph, []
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


class BackendRegistry:
    """A target is a `Target`, or any name that a user registers."""

    _default: ClassVar["BackendRegistry"]

    def __init__(self) -> None:
        self._backends: dict[Target | str, IDeviceBackend] = {}

    @staticmethod
    def get() -> "BackendRegistry":
        return BackendRegistry._default

    def add_backend(self, target: Target | str, backend: IDeviceBackend | type[IDeviceBackend]) -> None:
        """`backend`, an instance or a class, replaces any earlier one."""
        require(isinstance(target, Target | str), f"the target, a Target or a name, comes first, not {target!r}")
        backend = backend() if isinstance(backend, type) else backend
        require(isinstance(backend, IDeviceBackend), f"a backend derives from IDeviceBackend; {backend!r} does not")
        self._backends[target] = backend

    def contains(self, target: Target | str) -> bool:
        return target in self._backends

    def find_backend(self, target: Target | str) -> IDeviceBackend:
        if not self.contains(target):
            raise DeviceError(
                f"the target {target} has no backend; choose one of {', '.join(map(str, self._backends))}, "
                "or register one with BackendRegistrar"
            )
        return self._backends[target]

    def backends(self) -> dict[Target | str, IDeviceBackend]:
        return self._backends


BackendRegistry._default = BackendRegistry()


class BackendRegistrar:
    """Constructing one registers `backend` for `target`."""

    def __init__(self, target: Target | str, backend: IDeviceBackend | type[IDeviceBackend]) -> None:
        BackendRegistry.get().add_backend(target, backend)
