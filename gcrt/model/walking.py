"""One run of a model of several segments, up to its last."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np

from ..compiler.size_limits import require_reasonable
from ..core.layout import Layout
from ..core.symbols import Expression
from ..core.types import Spec, convert, storage_type
from ..executor.copies import copy_calls
from ..executor.feeds import Feed, Held
from ..executor.run import Run
from ..executor.spares import room_to_vary
from ..gl.context import leaves_contexts
from ..runtime.storage import View
from ..segments.routine import Routine
from ..segments.tracing import Place, SegmentRun, Trace
from ..segments.values import Data, Name, Value
from ..segments.walk import Walk
from .compilation import Compilation, Start
from .segment import SegmentCall
from .stage import Progress, Stage
from .state import Values


class Walking(Walk):
    """A `Walk` through a model's segments that runs each on the device, and stops before the last."""

    def __init__(
        self,
        compilation: Compilation,
        add_variables: Callable[[SegmentCall, Values], None],
        state: Values,
        progress: Progress,
    ) -> None:
        self._compilation = compilation
        self._add_variables = add_variables
        self._scheduler = compilation.scheduler
        self._state = state
        self._progress = progress
        self._runs: list[Run] = []  # the earlier segments' runs that may yet fail
        self._call: SegmentCall | None = None  # the latest

    def to_last_call(self, inputs: Mapping[int, Feed | None], first: SegmentCall | None) -> SegmentCall:
        """Returns the call of the last segment. `first` is None if the host must interpret the model's first step."""
        self._scheduler.flush()  # parts of the inputs may be read
        self._call = first
        self.call(self._compilation.routine, self._compilation.by_name(inputs))
        for run in self._runs:
            run.take_arrays()
        assert self._call
        return self._call

    def run_segment(
        self, routine: Routine, place: Place, values: Mapping[Name, Value]
    ) -> tuple[Trace, SegmentRun] | None:
        start = (routine, place)
        if start != self._compilation.start:
            self._call = self._compilation.call_for(start, values)
        call = self._call
        if call is None:
            return None
        self._add_variables(call, self._state)
        self._note_stage(call, start, values)
        trace = call.segment.trace
        assert trace
        return trace, SegmentRun(values, call.sizes, [] if trace.is_last else self._run(call))

    def _note_stage(self, call: SegmentCall, start: Start, values: Mapping[Name, Value]) -> None:
        stages = self._progress.stages
        if stages is not None and call.segment.plan and all(stage.segment is not call.segment for stage in stages):
            lower = partial(self._compilation.lower_again, start, dict(values), call.segment)
            stages.append(Stage(call, self._compilation.origin.options.config, lower))

    def _run(self, call: SegmentCall) -> list[Value]:
        segment, sizes, feeds = call
        if segment.plan is None:
            return []
        self._progress.has_started = True
        ends = segment.plan.ends.outputs
        is_read = len(segment.kept) < len(ends)  # by the host, which must wait for that
        run, views = segment.plan.submit(feeds, sizes, segment.kept, waits=is_read)
        self._runs = [earlier for earlier in self._runs if not earlier.has_succeeded] + [run]
        arrays = iter(run.take_arrays() if is_read else ())
        outputs: list[Value] = []
        for index, end in enumerate(ends):
            if index in views:
                varying = [axis for axis, size in enumerate(end.shape) if isinstance(size, Expression)]
                outputs.append(Held(views[index], end.dtype, varying))
            else:
                outputs.append(next(arrays).astype(end.dtype))
        for index, name in segment.variables.items():
            held = outputs[index]
            assert isinstance(held, Held)
            self._state[name] = held
        return outputs

    @leaves_contexts
    def concatenate(self, parts: Sequence[Data], axis: int, spec: Spec) -> Data:
        require_reasonable(spec)
        if not any(isinstance(part, Held) for part in parts):
            return np.concatenate(parts, axis)
        scheduler = self._scheduler
        with scheduler.context:
            scheduler.flush()
            result = self._new_view(spec)
            start = 0
            for part in parts:
                source = part.view if isinstance(part, Held) else self._uploaded(np.asarray(part))
                place = result.layout.slice(axis, start, part.shape[axis])
                assert place
                scheduler.make(copy_calls(scheduler, source, result.laid_out(place)))
                start += part.shape[axis]
            result.storage.note_write((scheduler.context.receipts.batch, *self._runs))
        return Held(result, spec.dtype, varying=[axis])

    def _new_view(self, spec: Spec) -> View:
        dtype = storage_type(spec.dtype)
        size = spec.size * dtype.itemsize
        storage = self._compilation.shared.for_runs.take(self._scheduler.context, size, room_to_vary(size))
        return View(storage, Layout.dense(spec.shape), dtype)

    def _uploaded(self, array: np.ndarray) -> View:
        view = self._new_view(Spec(array.shape, array.dtype))
        assert view.storage.buffer
        view.storage.buffer.write(convert(array, view.dtype, "a part of a sequence"))
        return view
