"""A TFLite subgraph as a routine, with the nodes that the host interprets: loops, branches and calls between plans."""

from collections.abc import Mapping, MutableMapping, Sequence
from typing import Any

from ...compiler.graph import Graph
from ...compiler.host_values import InputReader
from ...compiler.nodes import constant
from ...core.errors import InvalidArgumentError, UnsupportedError, blame, require
from ...segments.loops import carried_on, holds
from ...segments.routine import Flow, Host, Routine
from ...segments.values import Name, Value, weights_value
from .builder import MAX_NESTING, TFLiteBuilder
from .reader import Entry, Operator, Subgraph
from .table import EXACT, TRANSLATORS
from .variables import Initial


class TFLiteRoutine(Routine):
    """The subgraph `index` of a file, as `segments` cuts and runs it."""

    def __init__(
        self,
        subgraphs: Sequence[Subgraph],
        labels: Mapping[Entry, str],
        initial: Initial,
        index: int = 0,
        depth: int = 1,
    ) -> None:
        require(0 <= index < len(subgraphs), f"the file has no subgraph {index}")
        subgraph = subgraphs[index]
        self.inputs = subgraph.inputs
        self.outputs = subgraph.outputs
        self.flows = [Flow(list(filter(None, each.inputs)), each.outputs) for each in subgraph.operators]
        self._operators = subgraph.operators
        self._subgraphs = subgraphs
        self._labels = labels
        self._initial = initial
        self._depth = depth
        self._inner: dict[int, TFLiteRoutine] = {}
        self._weights: dict[Entry, Value] = {}
        require(self._depth <= MAX_NESTING, f"subgraphs call each other more than {MAX_NESTING} deep")

    def builder(self, read_input: InputReader, graph: Graph) -> TFLiteBuilder:
        return TFLiteBuilder(self._subgraphs, TRANSLATORS, EXACT, read_input, graph, self._initial, self._depth)

    def translate(self, b: TFLiteBuilder, index: int, scope: MutableMapping[Any, Any]) -> None:
        b.translate(self._operators[index], scope)

    def look_up(self, b: TFLiteBuilder, name: Entry, scope: MutableMapping[Any, Any]) -> Any:
        return b.look_up(scope, name)

    def finish(self, b: TFLiteBuilder, is_whole: bool) -> None:
        b.variables.finish(is_whole)
        b.random.finish()

    def label(self, name: Name) -> str:
        return self._labels.get(name, name.name) if isinstance(name, Entry) else str(name)

    def interpret(self, index: int, values: Mapping[Name, Value], host: Host) -> list[Value]:
        operator = self._operators[index]
        with blame(f"node {operator.name} ({operator.type})"):
            return self._interpret(operator, [self._value(entry, values) for entry in operator.inputs], host)

    def _interpret(self, operator: Operator, inputs: list[Value], host: Host) -> list[Value]:
        def routine(option: str) -> TFLiteRoutine:
            index = operator.options[f"{option}_subgraph_index"]
            if index not in self._inner:
                self._inner[index] = TFLiteRoutine(self._subgraphs, {}, self._initial, index, self._depth + 1)
            return self._inner[index]

        def call(option: str, arguments: list[Value]) -> list[Value]:
            taken = routine(option).inputs
            require(len(taken) == len(arguments), f"a subgraph takes {len(taken)} inputs, not {len(arguments)}")
            return host.call(routine(option), dict(zip(taken, arguments)))

        if operator.type == "IF":
            return call("then" if holds(host, inputs[0]) else "else", inputs[1:])
        if operator.type == "STABLEHLO_COMPOSITE":
            return call("decomposition", inputs)
        if operator.type != "WHILE":
            raise UnsupportedError("a shape depends on the values of a variable that the same node reads")
        trip = 0
        while True:
            inputs = carried_on(host, inputs, routine("body"), first_input=0, first_output=0)
            conditions = call("cond", inputs)
            require(len(conditions) == 1, "a condition must be a single value")
            if not (holds(host, conditions[0]) and host.another_trip(trip)):
                return inputs
            inputs = call("body", inputs)
            trip += 1

    def _value(self, entry: Entry | None, values: Mapping[Name, Value]) -> Value:
        if entry in values:
            return values[entry]
        if entry is None or entry.value is None:
            raise InvalidArgumentError("nothing earlier in the model produces one of its inputs")
        if entry.blocks:
            raise UnsupportedError(f"{entry.name!r} is quantized in blocks, and cannot be passed to a loop or a branch")
        if entry not in self._weights:
            self._weights[entry] = weights_value(constant(entry.value, name=entry.name))
        return self._weights[entry]
