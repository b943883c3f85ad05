"""Lanes: the memory that a run has to itself until it has finished, and how a plan's inputs and outputs get there."""

from collections import Counter
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from ..core.layout import Layout
from ..core.outcome import Outcome
from ..core.sizes import identity, is_live, now
from ..core.symbols import Numbers
from ..core.types import Spec, convert
from ..gl.buffer import Buffer
from ..runtime.faults import FaultWord
from ..runtime.kernel import storages
from ..runtime.late_calls import Call
from ..runtime.scheduler import GCScheduler
from ..runtime.storage import Storage, View
from .copies import copy_calls
from .feeds import Feed, Held, view_of
from .lowering import Lowered
from .run import Run
from .spares import Spares
from .staging import Staging

_FEW_BYTES = 1 << 14  # to store them across the bus is quicker than another dispatch


class Keep(Enum):
    """How an output stays on the device."""

    FOR_CALLER = auto()  # in a new buffer
    FOR_RUNS = auto()  # in a spare one


class _Form(NamedTuple):
    """A view, in one run."""

    layout: Layout
    size: int  # of its storage
    spec: Spec


class _Forms:
    """Of a list of views. Many are alike, as a decoder's caches are, and each kind is worked out once."""

    def __init__(self, views: Sequence[View]) -> None:
        keys = [(identity((v.shape, v.layout.strides, v.storage.size)), v.dtype) for v in views]
        kinds = dict(zip(keys, views))
        self._views = list(kinds.values())
        self._kinds = list(map(list(kinds).index, keys))
        self._forms: list[_Form] = []

    def update(self) -> None:
        self._forms = [_Form(v.layout.now, now(v.storage.size), Spec(now(v.shape), v.dtype)) for v in self._views]

    def __getitem__(self, index: int) -> _Form:
        return self._forms[self._kinds[index]]


def _are_only_stored(lowered: Lowered) -> bool:
    """Whether the outputs are small, and each is bound once, to be written in whole words."""
    sizes = [view.storage.size for view in lowered.outputs]
    if is_live(*sizes) or sum(sizes) > _FEW_BYTES:
        return False
    uses = Counter(binding.storage for kernel in lowered.kernels for binding in kernel.bindings)
    return all(uses[view.storage] == 1 and view.dtype.itemsize == 4 for view in lowered.outputs)


class Lane:
    """Staging and a fault word. For use inside the context."""

    def __init__(self, scheduler: GCScheduler, lowered: Lowered, spares: Spares) -> None:
        self.inputs = Staging(scheduler, uploads=True)
        self.outputs = Staging(scheduler, uploads=False, is_seldom_touched=_are_only_stored(lowered))
        can_fault = any(kernel.fault for kernel in lowered.kernels)
        self.fault_word = FaultWord(scheduler.context) if can_fault else None
        self.run: Run | None = None  # the latest
        self._scheduler = scheduler
        self._lowered = lowered
        self._spares = spares

        bound = storages(lowered.kernels)
        self._tables = [storage for storage in bound if storage.table]
        needed = {*bound, *(view.storage for view in lowered.outputs)}
        self._read = [index for index, view in enumerate(lowered.inputs) if view.storage in needed]
        self._inputs = _Forms(lowered.inputs)
        self._outputs = _Forms(lowered.outputs)
        self._caches = set(lowered.caches.values())
        self._sizes: Numbers | None = None  # what the stagings were last arranged for, with the next
        self._staged: tuple[list[int], list[int]] | None = None

    @property
    def is_free(self) -> bool:
        return self.run is None or self.run.is_known

    def refill(self, feeds: Sequence[Feed], sizes: Numbers | None) -> bool:
        """After a `prepare` in which all came from the host and went there: the same again, if it is."""
        if sizes is not self._sizes or not all(type(feeds[index]) is np.ndarray for index in self._read):
            return False
        for position, index in enumerate(self._read):
            self._upload(position, index, feeds[index])
        return True

    def prepare(
        self, feeds: Sequence[Feed], sizes: Numbers | None, kept: Mapping[int, Keep]
    ) -> tuple[list[Call], dict[int, Storage], list[Outcome]]:
        """Give every input, table and output its place for one run.

        Returns the calls that bring the inputs there, the `kept` outputs' places, and the runs behind the inputs.
        """
        lowered = self._lowered
        uploaded = [index for index in self._read if isinstance(feeds[index], np.ndarray)]
        fetched = [index for index in range(len(lowered.outputs)) if index not in kept]
        if sizes is not self._sizes or self._staged != (uploaded, fetched):
            self._arrange(sizes, uploaded, fetched)
        for table, place in zip(self._tables, self.inputs.storages[len(uploaded) :]):
            table.move_to(place)
        for index, place in zip(fetched, self.outputs.storages):
            lowered.outputs[index].storage.move_to(place)

        calls: list[Call] = []
        doubts: list[Outcome] = []
        places = {index: self._upload(position, index, feeds[index]) for position, index in enumerate(uploaded)}
        for index in self._read:
            feed = feeds[index]
            if not isinstance(feed, np.ndarray):
                source = view_of(feed, lowered.graph.inputs()[index].name, self._scheduler)
                doubts += [outcome for outcome in source.storage.doubts if not outcome.has_succeeded]
                places[index] = self._in_layout(index, source, isinstance(feed, Held) and feed.is_state, calls)
            elif index in self._caches:
                staged = View(places[index], Layout.dense(feed.shape), lowered.inputs[index].dtype)
                places[index] = self._in_layout(index, staged, False, calls)
            lowered.inputs[index].storage.move_to(places[index])

        results = {}
        for index, how in kept.items():
            if index in lowered.caches:
                results[index] = places[lowered.caches[index]]
            else:
                results[index] = self._new_place(self._outputs[index].size, how)
                lowered.outputs[index].storage.move_to(results[index])
        return calls, results, doubts

    def kept_views(self, places: Mapping[int, Storage]) -> dict[int, View]:
        """Of the places that `prepare` gave. A decoder has many, so they are made once the GPU has its work."""
        views = {}
        for index, place in places.items():
            own = place.alias() if index in self._lowered.caches else place
            views[index] = View(own, self._outputs[index].layout, self._lowered.outputs[index].dtype)
        return views

    def _arrange(self, sizes: Numbers | None, uploaded: list[int], fetched: list[int]) -> None:
        self._staged = None
        self._inputs.update()
        self._outputs.update()
        tables = [storage.table.stored_values(sizes) for storage in self._tables if storage.table and sizes is not None]
        inputs = [self._inputs[index].spec for index in uploaded]
        self.inputs.arrange(inputs + [Spec(table.shape, table.dtype) for table in tables])
        for position, table in enumerate(tables, start=len(inputs)):
            self.inputs.write(position, table)
        self.outputs.arrange([self._outputs[index].spec for index in fetched])
        self._sizes = sizes
        self._staged = (uploaded, fetched)

    def _upload(self, position: int, index: int, array: Feed) -> Storage:
        assert isinstance(array, np.ndarray)
        dtype = self._lowered.inputs[index].dtype
        if array.dtype != dtype:
            array = convert(array, dtype, f"input {self._lowered.graph.inputs()[index].name!r}")
        self.inputs.write(position, array)
        return self.inputs.storages[position]

    def _in_layout(self, index: int, source: View, is_own: bool, calls: list[Call]) -> Storage:
        """`source` as that input wants it: where it is, or else a copy. Only `is_own` memory is appended to."""
        layout, size, (_, dtype) = self._inputs[index]
        may_stay = (is_own or index not in self._caches) and source.dtype == dtype and source.storage.size >= size
        if may_stay and (source.layout == layout or source.same_elements(source.laid_out(layout))):
            return source.storage
        place = self._new_place(size, Keep.FOR_RUNS)
        calls += copy_calls(self._scheduler, source, View(place, layout, dtype))
        return place

    def _new_place(self, size: int, how: Keep) -> Storage:
        context = self._scheduler.context
        return self._spares.take(context, size) if how is Keep.FOR_RUNS else Storage.at(Buffer(context, size), 0, size)
