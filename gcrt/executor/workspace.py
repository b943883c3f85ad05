"""The memory that a run has to itself until it has finished, and how a plan's inputs and outputs get there."""

from collections.abc import Mapping, Sequence

import numpy as np

from ..core.layout import Layout
from ..core.outcome import Outcome
from ..core.types import Spec, convert
from ..runtime.faults import FaultWord
from ..runtime.late_calls import Call
from ..runtime.scheduler import GCScheduler
from ..runtime.storage import Storage, View
from .copies import copy_calls
from .ends import Ends, Form, Forms
from .feeds import Feed, Held, Scattered
from .run import Run
from .spares import Spares
from .staging import Staging

Kept = Mapping[int, Spares]  # the outputs that stay on the device, and where each gets its buffer


class Workspace:
    """The staging memory and the fault word of one run at a time. Use it inside the context."""

    def __init__(self, scheduler: GCScheduler, ends: Ends, spares: Spares, can_fault: bool) -> None:
        self.inputs = Staging(scheduler, uploads=True)
        self.outputs = Staging(scheduler, uploads=False, is_seldom_touched=ends.outputs_are_seldom_touched)
        self.fault_word = FaultWord(scheduler.context) if can_fault else None
        self.run: Run | None = None  # the latest
        self._scheduler = scheduler
        self._ends = ends
        self._spares = spares
        self._caches = set(ends.caches.values())
        self._forms: Forms | None = None  # with `_staged`, what the stagings were last arranged for
        self._staged: tuple[list[int], list[int]] | None = None

    def refill(self, feeds: Sequence[Feed], forms: Forms) -> bool:
        """Upload new inputs for a run like the last, which took all from the host. Return False if this run differs."""
        if forms is not self._forms or Held in map(type, feeds):
            return False
        for position, index in enumerate(self._ends.read):
            self._upload(position, index, feeds[index])
        return True

    def prepare(
        self, feeds: Sequence[Feed], forms: Forms, kept: Kept
    ) -> tuple[list[Call], dict[int, Storage], list[Outcome]]:
        """Give every input, table and output its place for one run.

        Returns the calls that bring the inputs there, the `kept` outputs' places, and the runs behind the inputs.
        """
        ends = self._ends
        uploaded = [index for index in ends.read if type(feeds[index]) is not Held]
        fetched = [index for index in range(len(ends.outputs)) if index not in kept]
        if forms is not self._forms or self._staged != (uploaded, fetched):
            self._arrange(forms, uploaded, fetched)
        for (storage, _), place in zip(ends.tables, self.inputs.storages[len(uploaded) :]):
            storage.move_to(place)
        for index, place in zip(fetched, self.outputs.storages):
            ends.output_storages[index].move_to(place)

        calls: list[Call] = []
        doubts: list[Outcome] = []
        places = {index: self._upload(position, index, feeds[index]) for position, index in enumerate(uploaded)}
        for index in ends.read:
            feed, form = feeds[index], forms.inputs[index]
            is_cache = index in self._caches
            if isinstance(feed, Held):
                doubts += [outcome for outcome in feed.view.storage.doubts if not outcome.has_succeeded]
                may_stay = (feed.is_state or not is_cache) and lies_as(feed.view, form)  # a cache is appended to
                places[index] = feed.view.storage if may_stay else self._copied(feed.view, form, calls)
            elif is_cache:
                staged = View(places[index], Layout.dense(feed.shape), form.spec.dtype)
                places[index] = self._copied(staged, form, calls)
            ends.input_storages[index].move_to(places[index])

        results = {}
        for index, spares in kept.items():
            if index in ends.caches:
                results[index] = places[ends.caches[index]]
            else:
                form = forms.outputs[index]
                results[index] = spares.take(self._scheduler.context, form.size, form.room)
                ends.output_storages[index].move_to(results[index])
        return calls, results, doubts

    def _arrange(self, forms: Forms, uploaded: list[int], fetched: list[int]) -> None:
        self._staged = None
        tables = [table.stored_values(forms.sizes) for _, table in self._ends.tables]
        inputs = [forms.inputs[index].spec for index in uploaded]
        self.inputs.arrange(inputs + [Spec(table.shape, table.dtype) for table in tables])
        for position, table in enumerate(tables, start=len(inputs)):
            self.inputs.write(position, table)
        self.outputs.arrange([forms.outputs[index].spec for index in fetched])
        self._forms = forms
        self._staged = (uploaded, fetched)

    def _upload(self, position: int, index: int, array: Feed) -> Storage:
        if not isinstance(array, np.ndarray):
            assert isinstance(array, Scattered)
            self.inputs.gather(position, array)
            return self.inputs.storages[position]
        end = self._ends.inputs[index]
        if array.dtype != end.stored_type:
            array = convert(array, end.stored_type, f"input {end.name!r}")
        self.inputs.write(position, array)
        return self.inputs.storages[position]

    def _copied(self, source: View, form: Form, calls: list[Call]) -> Storage:
        place = self._spares.take(self._scheduler.context, form.size, form.room)
        calls += copy_calls(self._scheduler, source, View(place, form.layout, form.spec.dtype))
        return place


def lies_as(view: View, form: Form) -> bool:
    """Return whether an input can be read where it is."""
    if view.dtype != form.spec.dtype or view.storage.size < form.size:
        return False
    return view.layout is form.layout or view.layout == form.layout or view.same_elements(view.laid_out(form.layout))
