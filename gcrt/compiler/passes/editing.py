"""The steps that passes share: finding neighbours that may be merged, merging them, and adding nodes.

A node's *front* is the producer of its first input.
"""

from collections.abc import Callable, Iterable, Mapping

from ...core.formula import Formula
from ...gl.limits import Device
from ..graph import Graph
from ..nodes import Node, Tensor
from ..ops import Fused, Op
from .blocks import blocks_beyond

Merged = tuple[Op, list[Tensor]]  # the operator and the inputs of a node that does the work of several


def sole_readers(graph: Graph) -> dict[Tensor, Node]:
    """Map each tensor that only one node reads, and that is no output of the graph, to that node."""
    outputs = set(graph.outputs())
    consumers = graph.consumers().items()
    return {tensor: next(iter(nodes)) for tensor, nodes in consumers if len(nodes) == 1 and tensor not in outputs}


def sole_fronts(graph: Graph) -> dict[Node, Node]:
    """Map each node to its front, if the tensor between them has no other use."""
    readers = sole_readers(graph)
    fronts = {}
    for node in graph.nodes():
        between = node.inputs[0]
        if between.producer and between in readers and between not in node.inputs[1:]:
            fronts[node] = between.producer
    return fronts


def split_inputs(node: Node) -> tuple[list[Tensor], list[Tensor]]:
    """Return the inputs of the node's operator itself, and the further inputs of the formula on its store."""
    arity = node.op.arity if isinstance(node.op, Fused) else len(node.inputs)
    return node.inputs[:arity], node.inputs[arity:]


def with_store_of(node: Node, op: Op, inputs: list[Tensor]) -> Merged:
    """Return `op` on `inputs`, followed by the formula on the store of `node`, if that has one."""
    if not isinstance(node.op, Fused):
        return op, inputs
    return Fused(op, len(inputs), node.op.formula), inputs + node.inputs[node.op.arity :]


def operand_term(tensor: Tensor, operands: list[Tensor], first: int = 1) -> Formula:
    """Return the term for `tensor` in a formula whose inputs from `first` on are `operands`. Add it if it is new."""
    if tensor not in operands:
        operands.append(tensor)
    return Formula.input(first + operands.index(tensor), tensor.dtype)


def with_operands(
    formula: Formula, inputs: list[Tensor], known: Mapping[Tensor, Formula], operands: list[Tensor], first: int
) -> Formula:
    """Rewrite a formula over `inputs`. Each `known` input becomes its term there, and any other an `operand_term`."""
    terms = [known.get(tensor) or operand_term(tensor, operands, first) for tensor in inputs]
    return formula.substitute(dict(enumerate(terms)))


def merge_if_fits(device: Device, node: Node, merged: Merged | None, absorbed: Iterable[Node] = ()) -> bool:
    """Turn `node` into `merged` if the device has the storage blocks. `absorbed` lists the nearest node first."""
    if merged is None or blocks_beyond(device, *merged):
        return False
    node.op, node.inputs = merged
    for earlier in absorbed:
        node.absorb(earlier)
    return True


def absorb_fronts(graph: Graph, device: Device, merge: Callable[[Device, Node, Node], Merged | None]) -> None:
    """Merge each node with its sole front, wherever `merge(device, front, node)` knows how."""
    absorbed = set()
    for node, front in sole_fronts(graph).items():
        if merge_if_fits(device, node, merge(device, front, node), [front]):
            absorbed.add(front)
    drop_absorbed(graph, absorbed)


def drop_absorbed(graph: Graph, absorbed: set[Node]) -> None:
    graph.set_nodes(node for node in graph.nodes() if node not in absorbed)
    graph.declined = {pair: reason for pair, reason in graph.declined.items() if absorbed.isdisjoint(pair)}


def add_before(node: Node, earlier: list[Node], op: Op, *inputs: Tensor) -> Tensor:
    """Append to `earlier` a node that takes over a part of the work of `node`, and return its result."""
    spec = op.infer(*(tensor.spec for tensor in inputs))
    assert not isinstance(spec, list)
    result = Tensor(node.outputs[0].name, *spec, is_parameter=node.outputs[0].is_parameter)
    earlier.append(Node(node.name, op, list(inputs), [result], dict(node.sources)))
    return result
