"""The graph that every front end builds and every backend runs."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from ..core.errors import printable, require
from ..core.symbols import Symbols
from ..core.types import Spec
from .dot import to_dot
from .nodes import Node, Tensor
from .ops.op import Op


class Edge(NamedTuple):
    """A link in a graph: `tensor` is input `slot` of the node `consumer`. A constant or an input has no `producer`."""

    producer: Node | None
    consumer: Node
    slot: int
    tensor: Tensor


class Graph:
    """A network, as nodes in an order in which they can run.

    The id of a node, an edge or a tensor is its position in `nodes()`, `edges()` or `tensors()`. After the passes,
    `declined` maps each pair of a producer and a consumer that could not be fused to the reason.
    """

    def __init__(self, id: int = 0, name: str = "") -> None:
        self._id = id
        self._name = name
        self._nodes: list[Node] = []
        self._inputs: list[Tensor] = []
        self._outputs: list[Tensor] = []
        self.variables: dict[str, np.ndarray] = {}  # first values of the last inputs, which the last outputs replace
        self.symbols: Symbols | None = None  # of the sizes that vary, if any do
        self.has_sequel = False  # whether its outputs go on to another part of the model
        self.declined: dict[tuple[Node, Node], str] = {}  # why a producer was not fused into its consumer

    def id(self) -> int:
        """Return the number that the graph was made with."""
        return self._id

    def name(self) -> str:
        """Return the name that the graph was made with."""
        return self._name

    def nodes(self) -> list[Node]:
        """Return the nodes, in an order in which they can run."""
        return self._nodes

    def inputs(self) -> list[Tensor]:
        """Return the tensors that a run takes."""
        return self._inputs

    def outputs(self) -> list[Tensor]:
        """Return the tensors that a run gives."""
        return self._outputs

    def edges(self) -> list[Edge]:
        """Return one edge for each input of each node."""
        return [Edge(t.producer, node, i, t) for node in self._nodes for i, t in enumerate(node.inputs)]

    def tensors(self) -> list[Tensor]:
        """Return every tensor, constants included."""
        used = (tensor for node in self._nodes for tensor in (*node.inputs, *node.outputs))
        return list(dict.fromkeys([*self._inputs, *used, *self._outputs]))

    def node(self, key: int | str) -> Node:
        """Return the node with this id, or the last node that computes the layer of this name."""
        if not isinstance(key, str):
            return self._nodes[key]
        nodes = [node for node in self._nodes if key in node.sources]
        require(nodes, f"the graph has no node named {key!r}")
        return nodes[-1]

    def edge(self, id: int) -> Edge:
        """Return the edge with this id."""
        return self.edges()[id]

    def tensor(self, id: int) -> Tensor:
        """Return the tensor with this id."""
        return self.tensors()[id]

    def to_dot(self) -> str:
        """Return the graph in Graphviz's language."""
        return to_dot(self._name, self._inputs, self._nodes, self._outputs, self.declined)

    def add_input(self, name: str, spec: Spec) -> Tensor:
        """Append an input with the shape and the type of `spec`, and return it."""
        self._inputs.append(Tensor(name, *spec))
        return self._inputs[-1]

    def add_variable(self, name: str, first: np.ndarray, before: Tensor, after: Tensor) -> None:
        """Make the input `before` a variable: it holds `first` in the first run, and then the last run's `after`.

        Call this once all outputs have been added.
        """
        self._inputs.remove(before)
        self._inputs.append(before)
        self.add_output(after)
        self.variables[name] = first

    def add_node(self, name: str, op: Op, *inputs: Tensor) -> list[Tensor]:
        """Append a node, and return its outputs."""
        name = printable(name)
        specs = op.infer(*(tensor.spec for tensor in inputs))
        specs = specs if isinstance(specs, list) else [specs]
        variables = [tensor for tensor in inputs if tensor.value is None or not tensor.spec.size]
        is_parameter = bool(variables) and all(tensor.is_parameter for tensor in variables)
        outputs = [
            Tensor(f"{name}:{index}" if index else name, *spec, is_parameter=is_parameter)
            for index, spec in enumerate(specs)
        ]
        self._nodes.append(Node(name, op, list(inputs), outputs))
        return outputs

    def work_on(self, name: str) -> None:
        """Attribute the guards on sizes that arise from now on to the node of this name."""
        if self.symbols:
            self.symbols.node = name

    def add_output(self, tensor: Tensor) -> None:
        """Append `tensor` to the outputs."""
        self._outputs.append(tensor)

    def set_nodes(self, nodes: Iterable[Node]) -> None:
        """Replace the nodes. They must be in an order in which they can run."""
        self._nodes = list(nodes)

    def insert_before(self, earlier: Mapping[Node, Iterable[Node]]) -> None:
        """Put new nodes just in front of the nodes that they are listed under."""
        self.set_nodes(each for node in self._nodes for each in (*earlier.get(node, ()), node))

    def consumers(self) -> dict[Tensor, set[Node]]:
        """Map each tensor that some node reads to all the nodes that do."""
        consumers: dict[Tensor, set[Node]] = {}
        for node in self._nodes:
            for tensor in node.inputs:
                consumers.setdefault(tensor, set()).add(node)
        return consumers

    def nodes_behind(self, tensors: Iterable[Tensor]) -> list[Node]:
        """Return the nodes that are needed to compute `tensors`, in order."""
        needed = set(tensors)
        nodes = []
        for node in reversed(self._nodes):
            if not needed.isdisjoint(node.outputs):
                needed.update(node.inputs)
                nodes.append(node)
        return nodes[::-1]

    def copy(self) -> "Graph":
        """Return a graph that passes can change without touching this one. Constants' arrays are shared."""
        copies: dict[Tensor, Tensor] = {}

        def copy_all(tensors: list[Tensor]) -> list[Tensor]:
            return [
                copies.setdefault(t, Tensor(t.name, t.shape, t.dtype, t.value, t.is_parameter, t.table))
                for t in tensors
            ]

        graph = Graph(self._id, self._name)
        graph._nodes = [
            Node(n.name, n.op, copy_all(n.inputs), copy_all(n.outputs), dict(n.sources)) for n in self._nodes
        ]
        graph._inputs = copy_all(self._inputs)
        graph._outputs = copy_all(self._outputs)
        graph.variables = dict(self.variables)
        graph.symbols = self.symbols
        graph.has_sequel = self.has_sequel
        return graph
