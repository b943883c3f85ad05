"""Merging a node with the producer of its first input, for the passes that come after fusion."""

from collections.abc import Callable

from ...gl.limits import Device
from ..graph import Graph
from ..nodes import Node, Tensor
from ..ops import Op
from .blocks import blocks_beyond
from .fusion import Merged


def sole_fronts(graph: Graph) -> dict[Node, Node]:
    """For each node whose first input serves for nothing else: the node that makes it."""
    consumers = graph.consumers()
    outputs = set(graph.outputs())
    fronts = {}
    for node in graph.nodes():
        between = node.inputs[0]
        is_only_use = consumers[between] == {node} and between not in outputs and between not in node.inputs[1:]
        if between.producer and is_only_use:
            fronts[node] = between.producer
    return fronts


def absorb_fronts(graph: Graph, device: Device, merge: Callable[[Device, Node, Node], Merged | None]) -> None:
    """`merge` gets a producer and its only consumer, and may give what does the work of both."""
    absorbed = set()
    for node, front in sole_fronts(graph).items():
        merged = merge(device, front, node)
        if merged and not blocks_beyond(device, *merged):
            node.op, node.inputs = merged
            node.absorb(front)
            absorbed.add(front)
    drop_absorbed(graph, absorbed)


def drop_absorbed(graph: Graph, absorbed: set[Node]) -> None:
    graph.set_nodes(node for node in graph.nodes() if node not in absorbed)
    graph.declined = {pair: reason for pair, reason in graph.declined.items() if absorbed.isdisjoint(pair)}


def add_before(node: Node, earlier: list[Node], op: Op, *inputs: Tensor) -> Tensor:
    """The result of a new node in `earlier`, which takes over a part of `node`'s work."""
    spec = op.infer(*(tensor.spec for tensor in inputs))
    assert not isinstance(spec, list)
    result = Tensor(node.outputs[0].name, *spec, is_parameter=node.outputs[0].is_parameter)
    earlier.append(Node(node.name, op, list(inputs), [result], dict(node.sources)))
    return result
