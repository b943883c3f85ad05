"""A model's plans: from memory if they are there, or else from the cache, or else from the compiler."""

import threading
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

import numpy as np

from ..cache.entries import Miss
from ..compiled.config import GraphConfig
from ..core.random_state import RANDOM_STATE, first_state
from ..executor.plan import Plan, Shared
from ..runtime.scheduler import GCScheduler
from .interface import Pairs
from .origin import Origin
from .segment import Choices, Segment, SegmentCall
from .stage import Progress, Stage
from .state import Values

if TYPE_CHECKING:
    from ..compiler.lowering import Lowered
    from .compilation import Compilation


class Plans:
    """The compiled segments of one model, and the memory that they share."""

    def __init__(self, origin: Origin, pairs: Pairs, seed: int | None, scheduler: GCScheduler) -> None:
        self.origin = origin
        self.pairs = pairs
        self.scheduler = scheduler
        self.shared = Shared()
        self.lock = threading.Lock()
        self.first = Choices(self.lock)  # the first segments, which take the model's inputs by position
        self._seed = seed
        self._compilation: Compilation | None = None
        self._opening = threading.Lock()

    @property
    def compilation(self) -> "Compilation":
        with self._opening:
            if self._compilation is None:
                from .compilation import Compilation

                self._compilation = Compilation(self.origin, self.pairs, self.scheduler, self.shared, self.lock)
            return self._compilation

    def first_call(self, inputs: Mapping[int, Any]) -> SegmentCall | None:
        """Returns the first segment for these inputs, or None if the host must interpret the model's first step."""
        return self.first.call_for(inputs, self._new_first_segment)

    def last_call(self, inputs: Mapping[int, Any], state: Values, progress: Progress | None = None) -> SegmentCall:
        """Runs all segments but the last, which updates `state`, and returns the last.

        Most models have only that one.
        """
        call = self.first_call(inputs)
        if call and call.segment.is_last:
            self.add_variables(call, state)
            return call
        from .walking import Walking

        walking = Walking(self.compilation, self.add_variables, state, progress or Progress())
        return walking.to_last_call(inputs, call)

    def only_stage(self, call: SegmentCall, inputs: Mapping[int, Any]) -> Stage:
        """Returns the stage of a model that is one segment."""

        def lower(config: GraphConfig) -> "Lowered":
            compilation = self.compilation
            return compilation.lower_again(compilation.start, compilation.by_name(inputs), call.segment, config)

        return Stage(call, self.origin.options.config, lower)

    def cache_report(self) -> str:
        if self.origin.cache is None:
            return "not used: it is off or cannot be written, or the model did not come from a file"
        if self._compilation is None:
            return "the compiled model came from the cache"
        reason = self._compilation.why_not_cached
        return f"the model cannot be cached: {reason}" if reason else "the model was compiled, and is now in the cache"

    def close(self) -> bool:
        """Finishes the runs in flight, which keep their results. Returns whether anything was on the device."""
        with self.lock:
            later = self._compilation.choices.values() if self._compilation else ()
            segments = [segment for choices in (self.first, *later) for segment in choices.segments]
        for segment in segments:
            segment.finish()
        if segments:
            self.scheduler.flush()
        self.shared.for_runs.clear()
        self.shared.for_caller.clear()
        return bool(segments)

    def add_variables(self, call: SegmentCall, state: Values) -> None:
        """Appends the plan's variables to the call's feeds.

        One whose shape has changed with the batch starts afresh.
        """
        for name, first in call.segment.plan.variables.items() if call.segment.plan else ():
            held = state.get(name)
            if held and held.shape == first.shape:
                call.feeds.append(held)
            else:
                call.feeds.append(self._first_random_state if name == RANDOM_STATE else first)

    @cached_property
    def _first_random_state(self) -> np.ndarray:
        """The generator's first state. In a plan, it would make every process that uses the cache draw alike."""
        return first_state(self._seed)

    def _new_first_segment(self, inputs: Mapping[int, Any]) -> Segment | None:
        if cache := self.origin.cache:
            if self.shared.constants is None:
                self.shared.constants = WeakValueDictionary()
            for conditions, compiled in cache.graphs_for(self.scheduler.device, inputs):
                with suppress(Miss):
                    return Segment(conditions, Plan(self.scheduler, compiled, self.shared), self.pairs)
        return self.compilation.first_segment(inputs)
