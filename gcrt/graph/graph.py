"""The graph that every front end builds and every backend runs."""

import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..core.deferred import Deferred, Values
from ..core.errors import blame, printable, require
from ..core.types import Shape, Spec
from .dot import to_dot
from .ops.op import Op


@dataclass(eq=False)
class Tensor:
    name: str
    shape: Shape
    dtype: np.dtype
    value: Values | None = field(default=None, repr=False)  # set for a constant; only the passes defer one
    _producer: "weakref.ref[Node] | None" = field(default=None, repr=False)

    @property
    def producer(self) -> "Node | None":
        """The graph owns its nodes. A strong link would be a cycle, and keep the weights until a full collection."""
        return self._producer() if self._producer else None

    @producer.setter
    def producer(self, node: "Node | None") -> None:
        self._producer = weakref.ref(node) if node else None

    @property
    def spec(self) -> Spec:
        return Spec(self.shape, self.dtype)

    @property
    def rank(self) -> int:
        return len(self.shape)


@dataclass(eq=False)
class Node:
    name: str
    op: Op
    inputs: list[Tensor]
    outputs: list[Tensor]
    sources: dict[str, None] = field(default_factory=dict, repr=False)  # the names of all that it computes, in order

    def __post_init__(self) -> None:
        self.sources.setdefault(self.name)
        for tensor in self.outputs:
            tensor.producer = self

    @property
    def label(self) -> str:
        return " + ".join(self.sources)

    def absorb(self, earlier: "Node") -> None:
        """Record that this node now does the work of `earlier` too, which leaves the graph."""
        earlier.sources.update(self.sources)
        self.sources = earlier.sources

    def evaluate(self, arrays: Sequence[Values]) -> list[np.ndarray]:
        """The node's results by its NumPy reference."""
        with np.errstate(all="ignore"), blame(self.name):
            results = self.op.reference(*map(np.asarray, arrays))
            results = results if isinstance(results, list) else [results]
            return [np.asarray(r).astype(t.dtype, copy=False).reshape(t.shape) for r, t in zip(results, self.outputs)]


class Edge(NamedTuple):
    """`tensor` is input `slot` of `consumer`. A constant or an input of the graph has no producer."""

    producer: Node | None
    consumer: Node
    slot: int
    tensor: Tensor


class Graph:
    """Nodes in an order in which they can run. Every shape is known. An id is a position in the list of its kind."""

    def __init__(self, id: int = 0, name: str = "") -> None:
        self._id, self._name = id, name
        self._nodes: list[Node] = []
        self._inputs: list[Tensor] = []
        self._outputs: list[Tensor] = []
        self.declined: dict[tuple[Node, Node], str] = {}  # why a producer was not fused into its consumer

    def id(self) -> int:
        return self._id

    def name(self) -> str:
        return self._name

    def nodes(self) -> list[Node]:
        return self._nodes

    def inputs(self) -> list[Tensor]:
        return self._inputs

    def outputs(self) -> list[Tensor]:
        return self._outputs

    def edges(self) -> list[Edge]:
        return [Edge(t.producer, node, i, t) for node in self._nodes for i, t in enumerate(node.inputs)]

    def tensors(self) -> list[Tensor]:
        """Constants included."""
        used = (tensor for node in self._nodes for tensor in (*node.inputs, *node.outputs))
        return list(dict.fromkeys([*self._inputs, *used, *self._outputs]))

    def node(self, key: int | str) -> Node:
        """By id, or the last one that computes the layer of this name."""
        if not isinstance(key, str):
            return self._nodes[key]
        nodes = [node for node in self._nodes if key in node.sources]
        require(nodes, f"the graph has no node named {key!r}")
        return nodes[-1]

    def edge(self, id: int) -> Edge:
        return self.edges()[id]

    def tensor(self, id: int) -> Tensor:
        return self.tensors()[id]

    def to_dot(self) -> str:
        """The graph in Graphviz's language."""
        return to_dot(self)

    def add_input(self, name: str, spec: Spec) -> Tensor:
        self._inputs.append(Tensor(name, *spec))
        return self._inputs[-1]

    def add_node(self, name: str, op: Op, *inputs: Tensor) -> list[Tensor]:
        """Append a node, and return its outputs."""
        name = printable(name)
        specs = op.infer(*(tensor.spec for tensor in inputs))
        specs = specs if isinstance(specs, list) else [specs]
        outputs = [Tensor(f"{name}:{i}" if i else name, *spec) for i, spec in enumerate(specs)]
        self._nodes.append(Node(name, op, list(inputs), outputs))
        return outputs

    def add_output(self, tensor: Tensor) -> None:
        self._outputs.append(tensor)

    def set_nodes(self, nodes: Iterable[Node]) -> None:
        self._nodes = list(nodes)

    def consumers(self) -> dict[Tensor, set[Node]]:
        consumers: dict[Tensor, set[Node]] = {}
        for node in self._nodes:
            for tensor in node.inputs:
                consumers.setdefault(tensor, set()).add(node)
        return consumers

    def copy(self) -> "Graph":
        """A graph that passes can change without touching this one. Constants' arrays are shared."""
        copies: dict[Tensor, Tensor] = {}

        def copy_all(tensors: list[Tensor]) -> list[Tensor]:
            return [copies.setdefault(t, Tensor(t.name, t.shape, t.dtype, t.value)) for t in tensors]

        graph = Graph(self._id, self._name)
        graph._nodes = [
            Node(n.name, n.op, copy_all(n.inputs), copy_all(n.outputs), dict(n.sources)) for n in self._nodes
        ]
        graph._inputs, graph._outputs = copy_all(self._inputs), copy_all(self._outputs)
        return graph


def constant(value: Any, dtype: np.dtype | None = None, name: str = "constant") -> Tensor:
    array = value if isinstance(value, Deferred) else np.asarray(value, dtype)
    return Tensor(name, array.shape, array.dtype, array)


def evaluate(tensor: Tensor, known: dict[Tensor, np.ndarray], read_input: Callable[[Tensor], np.ndarray]) -> np.ndarray:
    """The value of `tensor` by the NumPy reference. What is computed on the way is added to `known`."""
    pending = [tensor]
    while pending:
        top = pending.pop()
        if top in known:
            continue
        if top.value is not None:
            known[top] = np.asarray(top.value)
        elif top.producer is None:
            known[top] = read_input(top)
        elif missing := [t for t in top.producer.inputs if t not in known]:
            pending += [top, *missing]
        else:
            known.update(zip(top.producer.outputs, top.producer.evaluate([known[t] for t in top.producer.inputs])))
    return known[tensor]
