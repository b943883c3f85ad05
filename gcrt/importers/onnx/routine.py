"""An ONNX graph as a routine. The host interprets its loops, and the branches and sequences that span plans."""

from collections.abc import Mapping, MutableMapping, Sequence
from typing import Any

from ...compiler.graph import Graph
from ...compiler.host_values import InputReader
from ...compiler.nodes import constant
from ...core.errors import UnsupportedError, blame, require
from ...segments.loops import holds
from ...segments.routine import Flow, Host, Routine
from ...segments.values import Name, Value, weights_value
from .builder import OnnxBuilder
from .loops import run_loop, run_scan
from .reader import Body, OnnxNode
from .sequences import ON_HOST
from .table import TRANSLATORS


class OnnxRoutine(Routine):
    """The model's graph, a branch or a function, as `segments` cuts and runs it."""

    def __init__(self, body: Body, inputs: Sequence[str] | None = None) -> None:
        self.inputs = body.inputs if inputs is None else inputs
        self.outputs = body.outputs
        self.flows = [Flow(node.needs(), node.outputs) for node in body.nodes]
        self._body = body
        self._weights = {name: constant(array, name=name) for name, array in body.weights.items()}
        self._weight_values: dict[str, Value] = {}
        self._inner: dict[int, OnnxRoutine] = {}  # by the identity of the body

    def builder(self, read_input: InputReader, graph: Graph) -> OnnxBuilder:
        return OnnxBuilder(TRANSLATORS, read_input, graph)

    def translate(self, b: OnnxBuilder, index: int, scope: MutableMapping[Any, Any]) -> None:
        b.scope.maps = [scope, self._weights]
        b.translate(self._body.nodes[index])

    def look_up(self, b: OnnxBuilder, name: str, scope: MutableMapping[Any, Any]) -> Any:
        b.scope.maps = [scope, self._weights]
        return b.output(name)

    def finish(self, b: OnnxBuilder, is_whole: bool) -> None:
        b.random.finish()

    def interpret(self, index: int, values: Mapping[Name, Value], host: Host) -> list[Value]:
        node = self._body.nodes[index]
        with blame(f"node {node.name} ({node.op_type})"):
            inputs = [self._value(name, values) if name else None for name in node.inputs]
            return self._interpret(node, inputs, values, host)

    def _interpret(self, node: OnnxNode, inputs: list[Value], values: Mapping[Name, Value], host: Host) -> list[Value]:
        def inner(body: Body) -> tuple[OnnxRoutine, dict[Name, Value]]:
            if id(body) not in self._inner:
                self._inner[id(body)] = OnnxRoutine(body)
            return self._inner[id(body)], {name: self._value(name, values) for name in body.free}

        if node.function:
            routine, _ = inner(node.function)
            return host.call(routine, dict.fromkeys(routine.inputs) | dict(zip(routine.inputs, inputs)))
        attributes = dict(node.attributes)
        if node.op_type == "If":
            return host.call(*inner(attributes["then_branch" if holds(host, inputs[0]) else "else_branch"]))
        if node.op_type in ("Loop", "Scan"):
            body = attributes.pop("body", None)
            require(isinstance(body, Body), "the node has no body")
            run: Any = run_loop if node.op_type == "Loop" else run_scan
            results: list[Value] = run(host, *inner(body), body.empty_outputs, inputs, **attributes)
            return results
        if node.op_type in ON_HOST:
            return [ON_HOST[node.op_type](host, *inputs, **attributes)]
        raise UnsupportedError("it cannot take a sequence, nor a shape that the same node computes")

    def _value(self, name: str, values: Mapping[Name, Value]) -> Value:
        if name in values:
            return values[name]
        if name not in self._weight_values:
            require(name in self._weights, f"nothing produces {name!r}")
            self._weight_values[name] = weights_value(self._weights[name])
        return self._weight_values[name]
