"""Translating a routine, from some place on, for as long as one plan can hold it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..compiled.conditions import Assumption, DataLike, Identical
from ..compiler.builder import Pause
from ..compiler.graph import Graph
from ..compiler.host_values import NeedsData, is_small, of_elements
from ..compiler.nodes import Tensor
from ..core.errors import InvalidArgumentError, require
from ..core.sizes import at, is_live
from ..core.symbols import Numbers
from ..core.types import F16, F32, Spec
from ..executor.feeds import Held
from .assumptions import KnownLike, Variation, open_elements, open_shape
from .routine import NeedsHost, Routine
from .values import Constant, Known, Name, Tensors, Value


class Place(NamedTuple):
    """A point in a routine, at which a segment starts or ends."""

    node: int = 0
    pauses: int = 0  # that the node has been through


class Carried(NamedTuple):
    """The name of a tensor that a node hands to itself across a pause."""

    node: int
    pause: int
    position: int


class SegmentRun(NamedTuple):
    """What one run of a segment had and gave."""

    values: Mapping[Name, Value]  # that it started from
    sizes: Numbers
    outputs: list[Value]  # of its graph


Export = Callable[[SegmentRun], Value]


@dataclass
class Trace:
    """A segment's graph, and how it connects to what comes before and after."""

    graph: Graph
    end: Place = field(default_factory=Place)
    assumptions: dict[Name, Assumption] = field(default_factory=dict)
    feeds: list[Name] = field(default_factory=list)  # one for each of the graph's inputs, before its variables
    exports: dict[Name, Export] = field(default_factory=dict)
    is_last: bool = False  # then the graph's outputs are the model's, and nothing is exported


def trace(
    routine: Routine, start: Place, values: Mapping[Name, Value], variation: Variation | None, is_model: bool
) -> Trace:
    """Translate the segment that begins at `start`. Without `variation`, every size is fixed.

    Raises NeedsHost if the very first node cannot be part of a plan.
    """
    tracer = _Tracer(routine, start, values, variation, is_model)
    try:
        return tracer.trace(len(routine.flows))
    except (NeedsData, NeedsHost):
        if tracer.node == start.node:
            raise NeedsHost from None
    # Trace once more, so that the node that did not fit leaves nothing behind
    return _Tracer(routine, start, values, variation, is_model).trace(tracer.node)


class _Tracer:
    """The translation of one segment."""

    def __init__(
        self, routine: Routine, start: Place, values: Mapping[Name, Value], variation: Variation | None, is_model: bool
    ) -> None:
        self.node = start.node
        self._routine = routine
        self._start = start
        self._values = values
        self._variation = variation
        self._is_model = is_model
        self._trace = Trace(Graph())
        self._symbols = self._trace.graph.symbols = variation.new_symbols() if variation else None
        self._scope: dict[Name, Any] = {}
        self._origins: dict[Tensor, Name] = {}  # of what came in
        self._positions: dict[Tensor, int] = {}  # among the graph's outputs
        self._b = routine.builder(partial(_read_input, self._trace, self._origins, values), self._trace.graph)

    def trace(self, stop: int) -> Trace:
        routine, trace, b = self._routine, self._trace, self._b
        if self._is_model and self._start == Place():
            self._bring_in(routine.inputs)
        carried = sorted(name for name in self._values if isinstance(name, Carried))
        self._bring_in(carried)
        for each in carried:
            b.resumed.setdefault(each.pause, []).append(self._scope[each])

        exported: dict[Name, Any] = {}
        try:
            while self.node < stop:
                self._bring_in(routine.flows[self.node].reads)
                routine.translate(b, self.node, self._scope)
                b.resumed = {}
                b.pauses = 0
                self.node += 1
        except Pause as pause:
            exported = {Carried(self.node, b.pauses, i): tensor for i, tensor in enumerate(pause.tensors)}
            trace.end = Place(self.node, b.pauses)
        else:
            trace.end = Place(self.node)

        if self.node == len(routine.flows):
            self._add_outputs(exported)
        for name, tensor in self._scope.items():
            if name not in self._values and routine.last_reads.get(name, -1) >= self.node and not trace.is_last:
                exported[name] = tensor
        trace.exports = {name: self._export(tensor, name in routine.outputs) for name, tensor in exported.items()}
        trace.graph.has_sequel = not trace.is_last
        routine.finish(b, is_whole=trace.is_last and self._start == Place())
        if self._symbols and not self._symbols.hints.given:
            trace.graph.symbols = None
        return trace

    def _add_outputs(self, exported: dict[Name, Any]) -> None:
        routine = self._routine
        if not self._is_model:
            new = [name for name in routine.outputs if name not in self._values]
            exported.update({name: routine.look_up(self._b, name, self._scope) for name in new})
            return
        self._trace.is_last = True
        for name in routine.outputs:
            require(type(self._values.get(name)) is not tuple, f"the output {routine.label(name)!r} is a sequence")
            self._bring_in([name])
            output = routine.look_up(self._b, name, self._scope)
            if not isinstance(output, Tensor):
                raise InvalidArgumentError(f"the output {routine.label(name)!r} is a sequence")
            self._trace.graph.add_output(output)

    # In

    def _bring_in(self, names: Iterable[Name]) -> None:
        for name in names:
            if name in self._values and name not in self._scope:
                self._trace.graph.work_on(self._routine.label(name))
                tensor = self._scope[name] = self._tensor_for(name, self._values[name])
                if tensor:
                    self._origins[tensor] = name

    def _tensor_for(self, name: Name, value: Value) -> Tensor | None:
        assumptions, variation = self._trace.assumptions, self._variation
        if isinstance(value, tuple):
            raise NeedsHost
        if value is None or isinstance(value, Constant):
            assumptions[name] = Identical(value)
            return self._b.adopt(value.tensor, value.nodes) if value else None
        if isinstance(value, Known):
            varies = variation.elements(name, value) if variation else False
            elements, array = open_elements(value.array, varies, self._symbols)
            assumptions[name] = KnownLike(value.array.dtype, value.array.shape, elements)
            return of_elements(array, value.array.dtype, self._routine.label(name))
        assumed, shape = open_shape(value, variation.axes(name, value) if variation else [], self._symbols)
        assumptions[name] = assumed
        self._trace.feeds.append(name)
        tensor = self._b.input(self._routine.label(name), Spec(shape, F32 if assumed.is_wide_half else value.dtype))
        self._origins[tensor] = name
        return self._b.cast(tensor, value.dtype)

    # Out

    def _export(self, tensor: Tensor | Tensors | None, is_result: bool = True) -> Export:
        """Return the function that gives the tensor's value after a run.

        Halves are rounded only in a routine's results.
        """
        host = self._b.host
        if tensor is None:
            return partial(_always, None)
        if isinstance(tensor, Tensors):
            return partial(_sequence, list(map(self._export, tensor.items)))
        if tensor in self._origins:
            return partial(_passed_on, self._origins[tensor])
        if host.is_listed(tensor):
            elements = host.elements(tensor)
            varies = np.array(list(map(is_live, elements.flat)), bool).reshape(elements.shape)
            return partial(_known, tuple(elements.flat), varies, tensor.dtype)
        if host.is_constant(tensor) and not is_live(tensor.shape):
            return partial(_always, Constant(tensor, tuple(self._trace.graph.nodes_behind([tensor]))))
        if tensor.dtype == F16 and not is_result:
            return partial(_as_halves, self._export(self._b.cast(tensor, F32)))
        if tensor not in self._positions:
            self._positions[tensor] = len(self._positions)
            self._trace.graph.add_output(tensor)
        return partial(_output, self._positions[tensor])


def is_fetched(tensor: Tensor) -> bool:
    """Return whether an output of a segment goes to the host, as a later one is likely to ask for it."""
    return is_small(tensor) and tensor.dtype.kind != "f"


def _read_input(
    trace: Trace, origins: dict[Tensor, Name], values: Mapping[Name, Value], tensor: Tensor, row_sums: bool = False
) -> np.ndarray:
    if tensor not in origins:  # a variable
        raise NeedsData
    name = origins[tensor]
    assumed = trace.assumptions[name]
    assert isinstance(assumed, DataLike)
    if row_sums:
        elements, array = open_elements(np.asarray(values[name]).sum(-1), True, trace.graph.symbols)
        trace.assumptions[name] = assumed._replace(row_sums=elements)
        return array
    for size in tensor.shape:
        int(size)  # its guard fixes the size, as each element becomes a symbol
    elements, array = open_elements(np.asarray(values[name]), True, trace.graph.symbols)
    trace.assumptions[name] = assumed._replace(elements=elements)
    return array


def _always(value: Value, run: SegmentRun) -> Value:
    return value


def _sequence(exports: list[Export], run: SegmentRun) -> Value:
    return tuple(export(run) for export in exports)


def _passed_on(name: Name, run: SegmentRun) -> Value:
    return run.values[name]


def _known(elements: tuple, varies: np.ndarray, dtype: np.dtype, run: SegmentRun) -> Value:
    numbers = at(elements, run.sizes)
    return Known(np.array(numbers, dtype).reshape(varies.shape), varies)


def _as_halves(export: Export, run: SegmentRun) -> Value:
    data = export(run)
    return replace(data, dtype=F16) if isinstance(data, Held) else np.asarray(data).astype(F16)


def _output(position: int, run: SegmentRun) -> Value:
    return run.outputs[position]
