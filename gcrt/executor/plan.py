"""`Plan`: a compiled graph on a device, with its memory and its recorded calls."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from operator import attrgetter
from weakref import WeakValueDictionary, ref

import numpy as np

from ..compiled.graph import CompiledGraph
from ..core.errors import GCError
from ..core.outcome import Outcome
from ..core.sizes import now
from ..core.symbols import Numbers, Symbols
from ..core.types import convert
from ..gl.buffer import Buffer
from ..gl.context import leaves_contexts
from ..runtime.commands import CountedWork, record
from ..runtime.faults import fault_messages
from ..runtime.late_calls import Replay
from ..runtime.scheduler import GCScheduler
from ..runtime.steps import Step
from ..runtime.storage import Storage, View
from .arenas import MemoryPlan, Scratch
from .ends import Ends, Forms
from .feeds import Feed, Held
from .loading import Store, make_kernels, make_storages, upload
from .run import Run
from .spares import Spares
from .workspace import Kept, Workspace, lies_as

RUNS_IN_FLIGHT = 3  # of one plan, each with a workspace

_QUEUED_INPUT_BYTES = 1 << 16  # a larger array is not worth copying twice
_QUEUED_STEPS = 8
_QUEUED_WORK = 1 << 19  # for each core. With more to do than this, the GPU should start at once
_CALLERS_SPARE_BYTES = 4 << 20

_Place = tuple[Buffer | None, int, int]  # with the offset and the room
_place_of = attrgetter("buffer", "offset", "room")


@dataclass
class Shared:
    """What the plans of one model have in common."""

    constants: WeakValueDictionary[str, Buffer] | None = None  # by digest; None spares a lone plan the hashing
    for_runs: Spares = field(default_factory=Spares)  # values that pass from one run to another
    for_caller: Spares = field(default_factory=partial(Spares, _CALLERS_SPARE_BYTES))


class Plan:
    """A compiled graph on a device, ready to run."""

    def __init__(
        self,
        scheduler: GCScheduler,
        compiled: CompiledGraph,
        shared: Shared | None = None,
        store: Store | None = None,
    ) -> None:
        """With a `store`, the graph's constants come from there."""
        self.scheduler = scheduler
        self.shared = shared or Shared()
        self.variables = dict(compiled.variables)
        self.steps: list[Step] = []
        self._symbols = Symbols.following(compiled.size_rules)
        storages = make_storages(compiled, self._symbols)
        self.kernels = make_kernels(compiled, storages, self._symbols)
        self.ends = Ends(compiled, storages)
        lives = {storage: range(*info.life) for storage, info in zip(storages, compiled.storages) if info.life}
        self._scratch = Scratch(lives, scheduler.device.limits.block_bytes)

        self._can_fault = any(kernel.fault for kernel in self.kernels)
        self._fault_word = Storage(16)  # stands for that of a run's workspace
        self._fault_word.moves = True
        self._messages: dict[int, str] = {}
        self._workspaces: list[Workspace] = []
        self._standing: Workspace | None = None  # the one that every end is still bound to
        self._replays: dict[bool, Replay] = {}  # by whether the GPU is idle
        self._work = CountedWork([], 0)
        self._frozen_sizes: set[Replay] = set()
        self._is_watched = False
        self._is_brief: bool | None = None  # at the present sizes
        self._bind(compiled, storages, store)

    @property
    def memory(self) -> MemoryPlan:
        return self._scratch.plan

    @property
    def arenas(self) -> list[Buffer]:
        return self._scratch.arenas

    def run(self, inputs: Sequence[Feed], sizes: Numbers | None = None) -> list[np.ndarray]:
        """Run and wait. `inputs` have the graph's shapes and types at `sizes`, by default those it was compiled for."""
        run, _ = self.submit(inputs, self._symbols.hints if sizes is None else sizes, {}, waits=True)
        return [array.astype(end.dtype, copy=False) for array, end in zip(run.take_arrays(), self.ends.outputs)]

    @leaves_contexts
    def submit(
        self, inputs: Sequence[Feed], sizes: Numbers, kept: Kept, waits: bool = False
    ) -> tuple[Run, dict[int, View]]:
        """Hand a run to the driver. Unless it `waits` for that run, it waits only if every workspace is in use.

        The outputs in `kept` stay on the device, and are returned. The run fetches the others.
        """
        scheduler = self.scheduler
        with scheduler.context as context:
            scheduler.flush()
            space = self._free_workspace()
            forms = self.ends.forms(sizes)
            try:
                places, doubts, replay = self._prepare(space, inputs, forms, kept)
                scheduler.play(self.steps, replay.calls)
                for transfer in space.outputs.transfer:
                    transfer()
                if not waits:  # or else the error would reach whoever asks next
                    context.check("start a run")
                run = space.run = Run(context, space.outputs, space.fault_word, self._messages, doubts, not waits)
            except BaseException:
                scheduler.abandon()  # the workspace counts as free, so nothing may still be using it
                raise
            finally:
                if not self._standing:
                    self._let_go()

            views = {}  # a decoder has many, so they are made once the GPU has its work
            for index, place in places.items():
                own = place.alias() if index in self.ends.caches else place
                own.note_write((run,))
                views[index] = View(own, forms.outputs[index].layout, forms.outputs[index].spec.dtype)
            if waits:
                run.wait_in_context()
            else:
                self._collect_earlier(run)
            return run, views

    def enqueue(self, inputs: Sequence[Feed], forms: Forms) -> list[Storage] | None:
        """Queue a run whose outputs all stay with the caller, as a function is queued. Returns their storages.

        None if the run needs a workspace: for a fault word, a table, new sizes, or an input that is large or strided.
        """
        ends, scheduler = self.ends, self.scheduler
        if self._can_fault or ends.tables or ends.caches or forms.sizes is not self._symbols.now:
            return None
        context = scheduler.context
        sources, uploads = [], []
        for index in ends.read:
            feed, form = inputs[index], forms.inputs[index]
            if isinstance(feed, Held):
                if not lies_as(feed.view, form):
                    return None
                sources.append(feed.view.storage)
            elif form.size <= _QUEUED_INPUT_BYTES:
                sources.append(self.shared.for_runs.take(context, form.size, form.room))
                array = convert(feed, form.spec.dtype, f"input {ends.inputs[index].name!r}")
                uploads.append((sources[-1], array.copy()))
            else:
                return None

        results = [self.shared.for_caller.take(context, form.size, form.room) for form in forms.outputs]
        scheduler.note_access(sources, results)
        places = list(map(_place_of, (*sources, *results)))
        play = partial(self._play_queued, forms.sizes, uploads, places, list(map(ref, results)))
        scheduler.enqueue([play], flush=not self._may_wait())
        return results

    @leaves_contexts
    def watch(self, inputs: Sequence[Feed], sizes: Numbers | None, kept: Kept) -> None:
        """Bind `steps` as `submit` would, and leave them bound after each run, for a tool that replays them."""
        self._is_watched = True
        with self.scheduler.context:
            self.scheduler.flush()
            forms = self.ends.forms(self._symbols.hints if sizes is None else sizes)
            self._prepare(self._free_workspace(), inputs, forms, kept)
            self.scheduler.context.wait()

    def finish(self) -> None:
        """Wait for every run in flight. Each keeps its results, or its error."""
        for space in list(self._workspaces):
            if space.run:
                space.run.wait()

    # Binding

    @leaves_contexts
    def _bind(self, compiled: CompiledGraph, storages: Sequence[Storage], store: Store | None) -> None:
        with self.scheduler.context as context:
            self.scheduler.flush()  # queued steps keep the memory of dropped tensors alive
            self.scheduler.compile(self.kernels, store.start if store else None)
            packed = store.constants() if store else compiled.constants
            pairs = zip(storages, compiled.storages)
            constants = {storage: packed[info.constant] for storage, info in pairs if info.constant is not None}
            upload(context, constants, self.shared.constants)
            self._resize(self._symbols.hints)

    def _resize(self, sizes: Numbers) -> None:
        """Make `sizes` the present ones."""
        replays, self._replays = self._replays, {}  # an error or Ctrl-C must not leave steps with too little room
        self._frozen_sizes = set()
        self._is_brief = None
        self._symbols.now = sizes
        context = self.scheduler.context
        if self._scratch.fit(context) or not replays or self._work.is_outgrown():
            self.steps = [self.scheduler.resolve(kernel, self._fault_word) for kernel in self.kernels]
            self._messages = fault_messages(self.steps)
            self._work = CountedWork(self.steps, context.device.family.work_budget)
            replays = {idle: Replay(record(context, self.steps, idle), context.receipts) for idle in (True, False)}
        self._replays = replays

    def _replay_at(self, sizes: Numbers, gpu_is_idle: bool) -> Replay:
        if sizes is not self._symbols.now or not self._replays:
            self._resize(sizes)
        replay = self._replays[gpu_is_idle]
        if replay not in self._frozen_sizes:
            self._standing = None
            replay.freeze_sizes()
            self._frozen_sizes.add(replay)
        return replay

    def _let_go(self) -> None:
        if not self._is_watched:
            self.ends.let_go()
            for replay in self._replays.values():
                if replay.has_places:
                    replay.thaw_places()

    # Runs in a workspace

    def _prepare(
        self, space: Workspace, inputs: Sequence[Feed], forms: Forms, kept: Kept
    ) -> tuple[dict[int, Storage], list[Outcome], Replay]:
        """Bring the inputs to their places. Return kept outputs' places, the runs behind the inputs, and the replay."""
        replay = self._replay_at(forms.sizes, gpu_is_idle=space is self._workspaces[0])
        if space.fault_word:
            space.fault_word.clear()
            self._fault_word.move_to(space.fault_word.storage)
        if space is self._standing and not kept and space.refill(inputs, forms):
            return {}, [], replay

        self._standing = None
        feeding, places, doubts = space.prepare(inputs, forms, kept)
        self.scheduler.make(feeding)
        replay.freeze_places()
        if not kept and Held not in map(type, inputs):
            self._standing = space
        return places, doubts, replay

    def _collect_earlier(self, latest: Run) -> None:
        """Fetch the results of runs that have finished, which spares each `result()` its own entry into the context."""
        for space in self._workspaces:
            if space.run and space.run is not latest and space.run.is_done():
                space.run.wait()

    def _free_workspace(self) -> Workspace:
        for space in self._workspaces:
            if space.run is None or space.run.is_known:
                return space
        if len(self._workspaces) < RUNS_IN_FLIGHT:
            self._workspaces.append(Workspace(self.scheduler, self.ends, self.shared.for_runs, self._can_fault))
            return self._workspaces[-1]
        oldest = min(self._workspaces, key=lambda space: space.run.number if space.run else 0)
        assert oldest.run
        oldest.run.wait()
        return oldest

    # Queued runs

    def _may_wait(self) -> bool:
        """Return whether the GPU needs less time for a run than the host does to enter the context."""
        if self._is_brief is None:
            work = sum(now(kernel.flops) + now(kernel.traffic) for kernel in self.kernels)
            self._is_brief = len(self.kernels) <= _QUEUED_STEPS and work <= _QUEUED_WORK * self.scheduler.device.cores
        return self._is_brief

    def _play_queued(
        self, sizes: Numbers, uploads: list[tuple[Storage, np.ndarray]], places: list[_Place], results: list[ref]
    ) -> None:
        """Play a queued run, inside the context. `places` are those of the inputs that are read, then the outputs'."""
        try:
            replay = self._replay_at(sizes, gpu_is_idle=True)
            self._standing = None
            for storage, array in uploads:
                assert storage.buffer
                storage.buffer.write(array)
            for storage, place in zip(self.ends.moving, places):
                storage.buffer, storage.offset, storage.room = place
            replay.freeze_places()
            self.scheduler.play(self.steps, replay.calls)
        except GCError as error:
            for storage in filter(None, [result() for result in results]):
                storage.note_write((Outcome.of_failure(error),))
            raise
        finally:
            self._let_go()
