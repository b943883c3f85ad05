"""An ONNX file as plain data, checked and in an order that can run. No shape is known yet."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import onnx

from ...compiler.size_limits import require_reasonable
from ...core.errors import InvalidArgumentError, UnsupportedError, require
from ...core.types import Spec
from .values import WeightReader, dtype_of, text

OLDEST_OPSET = 7
STANDARD_DOMAINS = ("", "ai.onnx")
MAX_DEPTH = 32  # of branches and functions inside each other
MAX_CALLED_NODES = 100_000  # in all the calls of the model's own functions


@dataclass
class OnnxNode:
    """A node of the file."""

    name: str
    op_type: str  # with its domain, unless that is the standard one
    inputs: list[str]  # empty where one is left out
    outputs: list[str]
    attributes: dict[str, Any]
    opset: int  # of the standard operators, in the model or function that holds the node
    function: "Body | None" = None  # what it calls, if the model defines the operator itself

    def branches(self) -> list["Body"]:
        return [value for value in self.attributes.values() if isinstance(value, Body)]

    def with_inner_nodes(self) -> Iterator["OnnxNode"]:
        yield self
        for body in filter(None, [*self.branches(), self.function]):
            for node in body.nodes:
                yield from node.with_inner_nodes()

    def needs(self) -> list[str]:
        """Return the names that the node reads, with those that its branches take from around them."""
        return [*filter(None, self.inputs), *(name for body in self.branches() for name in body.free)]


@dataclass
class Body:
    """The nodes and weights of the model's graph, of a branch, or of a function."""

    inputs: list[str]
    weights: dict[str, np.ndarray]
    nodes: list[OnnxNode]
    outputs: list[str]
    empty_outputs: list[np.ndarray] = field(default_factory=list)  # what a loop of no trips gives for each
    free: list[str] = field(init=False)  # names that it uses but does not define

    def __post_init__(self) -> None:
        producers: dict[str, int] = {}
        given = {*self.inputs, *self.weights}
        for index, node in enumerate(self.nodes):
            for name in filter(None, node.outputs):
                require(name not in producers and name not in given, f"the model defines the tensor {name!r} twice")
                producers[name] = index
        used = dict.fromkeys([*(name for node in self.nodes for name in node.needs()), *self.outputs])
        self.free = [name for name in used if name not in producers and name not in given]
        self.nodes = _in_order(self.nodes, producers)

    def constants(self) -> dict[str, np.ndarray]:
        """Return the weights, and the tensors that Constant nodes hold, by name."""
        found = dict(self.weights)
        for node in self.nodes:
            if node.op_type == "Constant" and node.outputs and isinstance(node.attributes.get("value"), np.ndarray):
                found[node.outputs[0]] = node.attributes["value"]
        return found

    def require_closed(self) -> "Body":
        require(not self.free, f"nothing in the model produces {self.free[:5]}: weights are missing; export it again")
        return self


def _in_order(nodes: list[OnnxNode], producers: Mapping[str, int]) -> list[OnnxNode]:
    """Keep the file's order, except that a node waits for what it needs."""
    waiting = [{producers[name] for name in node.needs() if name in producers} for node in nodes]
    followers = defaultdict(list)
    for index, awaited in enumerate(waiting):
        for producer in awaited:
            followers[producer].append(index)
    ready = [index for index, awaited in enumerate(waiting) if not awaited]
    order = []
    while ready:
        order.append(done := heapq.heappop(ready))
        for follower in followers[done]:
            waiting[follower].remove(done)
            if not waiting[follower]:
                heapq.heappush(ready, follower)
    stuck = [node.name for node, awaited in zip(nodes, waiting) if awaited]
    require(not stuck, f"the graph has a cycle, on which the nodes {stuck[:5]} wait; export the model again")
    return [nodes[index] for index in order]


def _stack_of_none(info: onnx.ValueInfoProto) -> np.ndarray:
    """Return the empty array that a loop of no trips gives for this output of its body."""
    declared = info.type.tensor_type
    shape = (0, *(max(size.dim_value, 0) for size in declared.shape.dim))
    dtype = dtype_of(declared.elem_type or onnx.TensorProto.FLOAT)
    require_reasonable(Spec(shape, dtype))
    return np.empty(shape, dtype)


def _require_shallow(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise UnsupportedError(f"branches and functions are nested more than {MAX_DEPTH} deep, which is the limit")


class Scope(NamedTuple):
    """What a node takes from the model or the function call that it is in."""

    opset: int
    attributes: Mapping[str, Any]  # those of the call
    depth: int = 0

    def deeper(self) -> "Scope":
        return self._replace(depth=self.depth + 1)


def standard_opset(imports: Iterable[onnx.OperatorSetIdProto], default: int) -> int:
    return max((entry.version for entry in imports if entry.domain in STANDARD_DOMAINS), default=default)


class Reader:
    """A reader of one model's graphs, which expands the calls of the model's own functions."""

    def __init__(self, model: onnx.ModelProto, weights: WeightReader) -> None:
        self.weights = weights
        self._functions = {(f.domain, f.name, f.overload): f for f in model.functions}
        self._costs: dict[tuple, int] = {}
        if self._cost_of_calls(model.graph.node, 0) > MAX_CALLED_NODES:
            raise UnsupportedError(f"the model's functions expand past the limit of {MAX_CALLED_NODES:,} nodes")

    def _cost_of_calls(self, nodes: Iterable[onnx.NodeProto], depth: int) -> int:
        """Count the nodes that calls would add. Each call reads its function's weights anew, so those count too."""
        _require_shallow(depth)
        cost = 0
        for node in nodes if self._functions else ():
            cost += sum(self._cost_of_calls(each.g.node, depth + 1) for each in node.attribute if each.HasField("g"))
            if function := self._functions.get(key := (node.domain, node.op_type, node.overload)):
                if key not in self._costs:
                    own = 1 + max(len(function.node), function.ByteSize() // 256)
                    self._costs[key] = own + self._cost_of_calls(function.node, depth + 1)
                cost += self._costs[key]
        return cost

    def graph(self, graph: onnx.GraphProto, scope: Scope) -> Body:
        weights = {text(tensor.name): self.weights.dense(tensor) for tensor in graph.initializer}
        weights |= {text(tensor.values.name): self.weights.sparse(tensor) for tensor in graph.sparse_initializer}
        inputs, outputs = ([text(info.name) for info in infos] for infos in (graph.input, graph.output))
        return Body(
            inputs,
            weights,
            self._nodes(graph.node, scope),
            outputs,
            list(map(_stack_of_none, graph.output if scope.depth else ())),
        )

    def _nodes(self, protos: Iterable[onnx.NodeProto], scope: Scope) -> list[OnnxNode]:
        _require_shallow(scope.depth)
        nodes = []
        for proto in protos:
            inputs, outputs = list(map(text, proto.input)), list(map(text, proto.output))
            op_type = text(proto.op_type)
            if proto.domain not in STANDARD_DOMAINS:
                op_type = f"{text(proto.domain)}.{op_type}"
            name = text(proto.name) or next(filter(None, outputs), op_type)
            node = OnnxNode(name, op_type, inputs, outputs, self._attributes(proto.attribute, scope), scope.opset)
            if function := self._functions.get((proto.domain, proto.op_type, proto.overload)):
                node.function = self._call(function, node.attributes, scope)
                node.attributes = {}
            nodes.append(node)
        return nodes

    def _call(self, function: onnx.FunctionProto, given: dict[str, Any], caller: Scope) -> Body:
        scope = Scope(standard_opset(function.opset_import, caller.opset), {}, caller.depth + 1)
        defaults = self._attributes(function.attribute_proto, scope)
        nodes = self._nodes(function.node, scope._replace(attributes=defaults | given))
        return Body(list(map(text, function.input)), {}, nodes, list(map(text, function.output))).require_closed()

    def _attributes(self, attributes: Iterable[onnx.AttributeProto], scope: Scope) -> dict[str, Any]:
        values = {}
        for attribute in attributes:
            name = text(attribute.name)
            if not attribute.ref_attr_name:
                if not attribute.type:
                    raise InvalidArgumentError(f"the attribute {name!r} has no type; export the model again")
                values[name] = self._plain(onnx.helper.get_attribute_value(attribute), scope)
            elif text(attribute.ref_attr_name) in scope.attributes:
                values[name] = scope.attributes[text(attribute.ref_attr_name)]
        return values

    def _plain(self, value: Any, scope: Scope) -> Any:
        if isinstance(value, list):
            return [item if isinstance(item, onnx.GraphProto) else self._plain(item, scope) for item in value]
        if isinstance(value, onnx.TensorProto):
            return self.weights.dense(value)
        if isinstance(value, onnx.SparseTensorProto):
            return self.weights.sparse(value)
        if isinstance(value, onnx.GraphProto):
            return self.graph(value, scope.deeper())
        return text(value) if isinstance(value, bytes) else value
