"""Building a graph anew, node by node."""

from collections.abc import Callable, Sequence

from ..builder import Builder
from ..graph import Graph
from ..nodes import Node, Tensor
from .folding import remove_unused

Rule = Callable[[Builder, Node], Tensor | None]  # gives a better form of the node's first result, if it knows one


def rewrite(graph: Graph, rules: Sequence[Rule]) -> None:
    """Rebuild the graph. Each node gets the first rule that applies, which sees what the earlier nodes became."""
    nodes = graph.nodes()
    graph.set_nodes([])
    b = Builder(graph=graph)
    better: dict[Tensor, Tensor] = {}
    for old in nodes:
        b.name = old.name
        results = b.add_all(old.op, *(better.get(tensor, tensor) for tensor in old.inputs))
        if node := results[0].producer:
            results[0] = next(filter(None, (rule(b, node) for rule in rules)), results[0])
        better.update(zip(old.outputs, results))
    graph.outputs()[:] = [better.get(tensor, tensor) for tensor in graph.outputs()]
    remove_unused(graph)
