"""Compiling a model's segments as its runs need them."""

import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from ..cache.encoding import Unstorable
from ..cache.entries import Miss
from ..compiled.conditions import Conditions
from ..compiled.config import GraphConfig
from ..compiled.graph import CompiledGraph, Packed
from ..compiler.compiling import compile_graph, optimize_and_lower
from ..compiler.graph import Graph
from ..compiler.lowering import Lowered
from ..core.errors import DeviceError, GCError
from ..core.sizes import MustBeFixed
from ..core.symbols import Symbols
from ..executor.plan import Plan, Shared
from ..gl.host_memory import return_freed_memory
from ..runtime.scheduler import GCScheduler
from ..segments.assumptions import Variation
from ..segments.routine import NeedsHost, Routine
from ..segments.tracing import Place, Trace, is_fetched, trace
from ..segments.values import Name, Value
from .interface import Pairs
from .origin import Origin
from .segment import Choices, Segment, SegmentCall

Start = tuple[Routine, Place]  # where a segment starts


class _Storing:
    """A plan's `Store`, which calls `store` on a pool's thread."""

    def __init__(self, pool: ThreadPoolExecutor, store: Callable[[], Sequence[Packed]]) -> None:
        self._pool = pool
        self._store = store

    def start(self) -> None:
        self._job = self._pool.submit(self._store)

    def constants(self) -> Sequence[Packed]:
        return self._job.result()


class Compilation:
    """The compiler's side of a model: its parsed file, and what its runs have shown of which sizes vary."""

    def __init__(
        self, origin: Origin, pairs: Pairs, scheduler: GCScheduler, shared: Shared, lock: threading.Lock
    ) -> None:
        self.routine = origin.importer.routine()
        self.start: Start = (self.routine, Place())
        self.choices: dict[Start, Choices] = {}  # for every start but the model's own
        self.why_not_cached = ""
        self.origin = origin
        self._pairs = pairs
        self.scheduler = scheduler
        self.shared = shared
        self._lock = lock
        shapes = [info.shape for info in origin.declaration.inputs]
        self._variations = {self.start: Variation(dict(zip(self.routine.inputs, shapes)))}

    def by_name(self, inputs: Mapping[int, Any]) -> dict[Name, Value]:
        return {self.routine.inputs[position]: value for position, value in inputs.items()}

    def first_segment(self, inputs: Mapping[int, Any]) -> Segment | None:
        """Compiles the model's first segment for these inputs. The caller holds the model's lock."""
        return self._compile(self.start, self.by_name(inputs))

    def call_for(self, start: Start, values: Mapping[Name, Value]) -> SegmentCall | None:
        choices = self.choices.get(start) or self.choices.setdefault(start, Choices(self._lock))
        return choices.call_for(values, partial(self._compile, start))

    def lower_again(self, start: Start, values: Mapping[Name, Value], segment: Segment, config: GraphConfig) -> Lowered:
        """Lowers a segment again with the sizes of these values, for tools that need the compiler's view of it."""
        with self._lock, self.origin.files.in_use():
            variation = None if segment.conditions.forced_by else self._variations[start]
            traced = trace(*start, values, variation, start[0] is self.routine)
            return optimize_and_lower(traced.graph, self.scheduler.device, config, self._state_of(traced))

    def _compile(self, start: Start, values: Mapping[Name, Value]) -> Segment | None:
        with self.origin.files.in_use():
            try:
                segment = self._with_sizes_open_or_fixed(start, values)
            except NeedsHost:
                return None
        if segment.is_last:
            return_freed_memory()
        return segment

    def _with_sizes_open_or_fixed(self, start: Start, values: Mapping[Name, Value]) -> Segment:
        """Compiles a segment with open sizes or, failing that, with fixed ones, as more is then constant."""
        is_model = start[0] is self.routine
        variation = self._variations.setdefault(start, Variation({}))
        try:
            return self._segment(start, values, trace(*start, values, variation, is_model))
        except DeviceError:
            raise
        except (MustBeFixed, GCError):
            symbols = variation.latest
            if not (symbols and symbols.hints.given):
                raise
        return self._segment(start, values, trace(*start, values, None, is_model), forced_by=symbols.node)

    def _segment(self, start: Start, values: Mapping[Name, Value], traced: Trace, forced_by: str = "") -> Segment:
        graph, config = traced.graph, self.origin.options.config
        is_whole = start == self.start and traced.is_last
        compiled = None
        if graph.outputs():
            compiled = compile_graph(graph, self.scheduler.device, config, self._state_of(traced))

        assumptions = traced.assumptions
        if start == self.start:
            assumptions = {self.routine.inputs.index(name): each for name, each in assumptions.items()}
        conditions = Conditions(tuple(assumptions.items()), (graph.symbols or Symbols()).rules(), forced_by)

        is_static = graph.symbols is None and all(info.is_static for info in self.origin.declaration.inputs)
        if self.shared.constants is None and not (is_whole and is_static):
            self.shared.constants = WeakValueDictionary()
        if compiled and is_whole:
            inputs = {position: values[name] for position, name in enumerate(self.routine.inputs) if name in values}
            return Segment(conditions, self._store_and_bind(inputs, conditions, compiled), self._pairs)

        self.why_not_cached = "sizes or loops in it depend on data, so it is several plans"
        handed_on = [index for index, tensor in enumerate(graph.outputs()) if not is_fetched(tensor)]
        plan = Plan(self.scheduler, compiled, self.shared) if compiled else None
        return Segment(conditions, plan, self._pairs if traced.is_last else handed_on, replace(traced, graph=Graph()))

    def _store_and_bind(self, inputs: Mapping[int, Any], conditions: Conditions, compiled: CompiledGraph) -> Plan:
        """Returns the plan of `compiled`. Its constants are packed once, into the cache, while its shaders compile."""
        cache, scheduler = self.origin.cache, self.scheduler
        if cache is None:
            return Plan(scheduler, compiled, self.shared)

        def store() -> Sequence[Packed]:
            try:
                return cache.store(scheduler.device, inputs, conditions, compiled).constants
            except (OSError, Unstorable) as error:
                self.why_not_cached = str(error)
                return compiled.constants

        with ThreadPoolExecutor(1) as pool:
            try:
                return Plan(scheduler, compiled, self.shared, _Storing(pool, store))
            except Miss:  # another process has emptied the cache already
                return Plan(scheduler, compiled, self.shared)

    def _state_of(self, traced: Trace) -> dict[int, int]:
        """Maps each state output of the traced graph to the input that it feeds at the next run."""
        if not traced.is_last:
            return {}
        names = {output: self.routine.inputs[input] for output, input in self._pairs.items()}
        return {output: traced.feeds.index(name) for output, name in names.items() if name in traced.feeds}
