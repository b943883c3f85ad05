"""Helpers that read ONNX's nodes and name new tensors."""

from collections.abc import Iterable, Iterator
from itertools import chain, count
from typing import Any

from onnx import GraphProto, NodeProto, helper


class Names:
    """The names that a graph and its inner graphs have taken. `new` makes one that is still free."""

    def __init__(self, graph: GraphProto) -> None:
        self._taken: set[str] = set()
        for each in with_inner_graphs(graph):
            self._taken.update(info.name for info in (*each.input, *each.initializer))
            self._taken.update(name for node in each.node for name in node.output)

    def new(self, wanted: str) -> str:
        candidates = chain([wanted], (f"{wanted}_{i}" for i in count(2)))
        name = next(each for each in candidates if each not in self._taken)
        self._taken.add(name)
        return name


def node_name(node: NodeProto) -> str:
    return node.name or node.output[0]


def attribute(node: NodeProto, name: str, default: Any) -> Any:
    return next((helper.get_attribute_value(a) for a in node.attribute if a.name == name), default)


def with_inner_graphs(graph: GraphProto) -> Iterator[GraphProto]:
    """Yield the graph's branches and bodies, the innermost first, and then the graph itself."""
    for node in graph.node:
        for inner in _graphs_of(node):
            yield from with_inner_graphs(inner)
    yield graph


def read_by(node: NodeProto) -> Iterator[str]:
    """Yield the names that a node reads, and all that its branches and bodies read or define."""
    yield from node.input
    for graph in _graphs_of(node):
        yield from (info.name for info in graph.output)
        for inner in graph.node:
            yield from chain(read_by(inner), inner.output)


def _graphs_of(node: NodeProto) -> Iterable[GraphProto]:
    return (a.g for a in node.attribute if a.HasField("g"))
