"""Segments on the device, and which of them serves a run."""

import threading
from collections.abc import Callable, Collection, Mapping
from itertools import count
from typing import TYPE_CHECKING, Any, NamedTuple

from ..compiled.conditions import Conditions
from ..core.symbols import Numbers
from ..executor.feeds import Feed
from ..executor.plan import Plan
from ..gl.fork import claim_driver
from .results import Naming

if TYPE_CHECKING:
    from ..segments.tracing import Trace

# How many plans are kept for each place at which a segment starts. Small ones may be more, as in a loop's body each
# size that is 0 makes another plan.
CACHED_PLANS = 8
_CACHED_SMALL_PLANS = 64
_SMALL_BYTES = 16 << 20  # plans count as small if all their arenas together fit in this

_uses = count()


class Segment:
    """A stretch of a model that is one plan, with the conditions under which that plan is right.

    - `plan` is None if the host can work out all of the segment's outputs.
    - `handed_on` are the outputs that stay on the device, for a later segment or as state.
    - `trace` is None if the segment is the whole model.
    """

    def __init__(
        self, conditions: Conditions, plan: Plan | None, handed_on: Collection[int], trace: "Trace | None" = None
    ) -> None:
        self.conditions = conditions
        self.plan = plan
        self.trace = trace
        self.is_last = trace is None or trace.is_last
        self.last_use = 0
        self.naming: Naming | None = None  # of a last segment, once the model has checked it
        self._fed = conditions.fed()
        self._latest: Numbers | None = None

        outputs = len(plan.ends.outputs) if plan else 0
        names = list(plan.variables) if plan else []
        self.variables = dict(enumerate(names, start=outputs - len(names)))  # by the outputs that replace them
        self.kept = dict.fromkeys([*handed_on, *self.variables], plan.shared.for_runs) if plan else {}

    def serve(self, values: Mapping[Any, Any]) -> "SegmentCall | None":
        """Returns a call of this segment on `values`, or None if its conditions do not admit them."""
        sizes = self.conditions.sizes_for(values, self._latest)
        if sizes is None:
            return None
        self._latest = sizes
        self.last_use = next(_uses)
        return SegmentCall(self, sizes, list(map(values.__getitem__, self._fed)))

    def finish(self) -> None:
        if self.plan:
            self.plan.finish()


class SegmentCall(NamedTuple):
    """A segment with the sizes and the feeds of one run."""

    segment: Segment
    sizes: Numbers
    feeds: list[Feed]  # of its plan; the variables are added last


class Choices:
    """The segments that start at one place of a model: those that its recent runs have needed."""

    def __init__(self, lock: threading.Lock) -> None:
        self.segments: tuple[Segment, ...] = ()  # the oldest first, as it tends to fit its sizes best
        self._is_interpreted = False
        self._lock = lock  # of the whole model, which a thread that compiles holds for long

    def call_for(
        self, values: Mapping[Any, Any], make: Callable[[Mapping[Any, Any]], Segment | None]
    ) -> SegmentCall | None:
        """Returns a call of a segment that admits `values`, which `make` compiles if there is none.

        Both return None for a step that the host must interpret.
        """
        if (call := self.find(values)) or self._is_interpreted:
            return call
        claim_driver()  # in a forked child the lock may never be released
        with self._lock:
            if call := self.find(values):
                return call
            segment = make(values)
            if segment is None:
                self._is_interpreted = True
                return None
            call = segment.serve(values)
            assert call
            self._keep(segment)
            return call

    def find(self, values: Mapping[Any, Any]) -> SegmentCall | None:
        for segment in self.segments:
            if call := segment.serve(values):
                return call
        return None

    def _keep(self, segment: Segment) -> None:
        segments = [*self.segments, segment]
        are_small = sum(sum(each.plan.memory.arenas) for each in segments if each.plan) <= _SMALL_BYTES
        while len(segments) > (_CACHED_SMALL_PLANS if are_small and not segment.is_last else CACHED_PLANS):
            stalest = min(segments, key=lambda each: each.last_use)
            segments.remove(stalest)
            stalest.finish()
        self.segments = tuple(segments)
