"""Runs a graph with NumPy. It checks the GPU's results; it never stands in for a kernel."""

from ...compiled.config import GraphConfig
from ...compiler.graph import Graph
from ...compiler.nodes import Node
from ...core.errors import UnsupportedError
from .backend import Executable, IDeviceBackend, NodeByNode, NodeFunction


class ReferenceDeviceBackend(IDeviceBackend):
    """The backend of `Target.REFERENCE`, which runs a graph in NumPy with float64 sums, with no passes and no GPU."""

    def configure_node(self, node: Node) -> NodeFunction:
        """Return the node's own NumPy implementation."""
        return node.evaluate

    def compile(self, graph: Graph, config: GraphConfig) -> Executable:
        """Return an executable that runs node by node. A precision other than `"f32"` is refused."""
        if config.precision != "f32":
            raise UnsupportedError(f"precision={config.precision!r} needs Target.GC; the reference has only 'f32'")
        return super().compile(graph, config)


class ReferenceExecutable(NodeByNode):
    """An executable that runs a graph node by node in NumPy."""

    def __init__(self, graph: Graph) -> None:
        super().__init__(graph, ReferenceDeviceBackend())
