"""The plan of a GC function, which works on the caller's own tensors."""

from collections.abc import Collection, Sequence

from ..core.errors import require
from ..gl.context import leaves_contexts
from ..runtime.commands import record
from ..runtime.kernel import GCKernel, storages
from ..runtime.memory import MemoryGroup
from ..runtime.scheduler import GCScheduler, Recording
from ..runtime.steps import Step
from ..runtime.storage import Storage
from .arenas import Scratch


class BorrowedPlan:
    """Kernels whose inputs and outputs are `borrowed`, and may move between runs.

    The `setup` kernels pack the parameters. `scratch` has the lives of the storages that last only for a run. With a
    `pool`, those are in that group's memory, and `bind` needs the group acquired.
    """

    def __init__(
        self,
        scheduler: GCScheduler,
        kernels: Sequence[GCKernel],
        setup: Sequence[GCKernel],
        borrowed: Collection[Storage],
        scratch: dict[Storage, range],
        pool: MemoryGroup | None,
    ) -> None:
        self.kernels = kernels
        self._scheduler = scheduler
        self._setup = setup
        self._can_fault = any(kernel.fault for kernel in kernels)

        self._pooled = list(scratch) if pool else []
        if pool:
            pool.manage_together(self._pooled)
        self._scratch = Scratch({} if pool else scratch, scheduler.device.limits.block_bytes)

        self._storages = storages([*setup, *kernels])
        self._read = [storage for storage in storages(kernels, writes=False) if storage in borrowed]
        self._written = [storage for storage in storages(kernels, writes=True) if storage in borrowed]
        self._parameters = [storage for storage in storages(setup) if storage in borrowed]
        self._packed = storages(setup, writes=True)
        self._work: Sequence[Step | Recording] = []
        self._setup_steps: list[Step] = []
        self._bound_to: object = None  # the places and settings that the steps were made for
        self._packed_from: list[int] | None = None  # the versions of the parameters
        scheduler.compile([*setup, *kernels])

    @leaves_contexts
    def bind(self) -> None:
        """Allocate what has no memory yet, and fix the steps anew if anything has moved."""
        scheduler = self._scheduler
        with scheduler.context:
            scheduler.flush()  # queued steps keep the memory of dropped tensors alive
            self._allocate()
            places = [(storage.buffer, storage.offset) for storage in self._storages]
            settings = [kernel.settings for kernel in self.kernels]
            if (places, settings) != self._bound_to:
                require(
                    not self._shares_a_blob(),
                    "two of its tensors were given the same blob; call manage() before a tensor's producer is "
                    "configured, and allocate() only after its last reader is",
                )
                self._setup_steps = [scheduler.resolve(kernel) for kernel in self._setup]
                steps = [scheduler.resolve(kernel) for kernel in self.kernels]
                # A lone step is recorded with its neighbours in the queue, which may then need no barrier.
                self._work = [Recording(steps, record(scheduler.context, steps))] if len(steps) > 1 else steps
                self._bound_to = (places, settings)

    def pack(self) -> None:
        """Pack the parameters again if they have been written since."""
        versions = [storage.version for storage in self._parameters]
        if versions != self._packed_from or any(storage.is_spoiled for storage in self._packed):
            self._scheduler.note_access(self._parameters, self._packed)
            self._scheduler.enqueue(self._setup_steps, True)  # at once: Ctrl-C must not leave it undone but recorded
            self._packed_from = versions

    def enqueue(self) -> None:
        """Kernels that can fault start at once, so that this call raises and not some later one."""
        if self._parameters:
            self.pack()
        self._scheduler.note_access(self._read, self._written)
        self._scheduler.enqueue(self._work, self._can_fault)

    def _shares_a_blob(self) -> bool:
        places = [(s.buffer, s.offset) for s in self._storages if s not in self._scratch.plan.places]
        return len(set(places)) < len(places)

    def _allocate(self) -> None:
        context = self._scheduler.context
        require(
            all(storage.buffer for storage in self._pooled),
            "its scratch memory is in the group that had open lifetimes at configure(); acquire() that group first",
        )
        self._scratch.fit(context)
        for storage in self._storages:
            if storage.buffer is None and (storage.contents or storage in self._packed):
                storage.allocate(context)
                storage.contents = None
