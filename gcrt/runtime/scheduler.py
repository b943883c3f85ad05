"""`GCScheduler`: runs kernels in order on one context, and places the barriers between them."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import ClassVar

from ..core.errors import GCError, InvalidArgumentError, blame, require
from ..gl.buffer import Buffer, MappedBuffer
from ..gl.context import Context
from ..gl.discovery import open_context
from ..gl.fork import claim_driver
from ..gl.limits import Device
from .commands import Call, Range, Step, record
from .kernel import GCKernel
from .programs import ProgramCache
from .storage import Storage
from .tile_cache import load_tiles

_QUEUE_LENGTH = 128


class GCScheduler:
    """Entering a context costs several dispatches' time, so kernels queue until something needs their result."""

    _default: ClassVar["GCScheduler"]
    observer: Callable[[Step], None] | None = None  # sees each step, with its buffers ready, before it runs

    def __init__(self, context: Context | None = None) -> None:
        self._opening = threading.Lock()
        self._context: Context | None = None
        self._queue: deque[Step] = deque()
        if context:
            self._adopt(context)

    @staticmethod
    def get() -> "GCScheduler":
        return GCScheduler._default

    def default_init(
        self, device: str | int | None = None, context: str | None = None, profile: str | None = None
    ) -> None:
        """Open the device now. The arguments override GCRT_DEVICE, GCRT_CONTEXT and GCRT_PROFILE."""
        claim_driver()
        with self._opening:
            if self._context is None:
                self._adopt(open_context(device, context, profile))
            elif (device, context, profile) != (None, None, None):
                raise InvalidArgumentError(
                    f"the scheduler already runs on {self.device.name}; call default_init() before any other use, "
                    "or make a GCRuntimeContext"
                )

    def _adopt(self, context: Context) -> None:
        context.device.tiles.update(load_tiles(context.device))
        self.programs = ProgramCache(context)
        self.fault_word = (MappedBuffer if context.can_map_for_good else Buffer)(context, 16)
        self.fault_word.clear()
        self._context = context

    @property
    def context(self) -> Context:
        if self._context is None:
            self.default_init()
        assert self._context
        return self._context

    @property
    def device(self) -> Device:
        return self.context.device

    def compile(self, kernels: Iterable[GCKernel]) -> None:
        with self.context:
            for kernel in kernels:
                with blame(kernel.label or kernel.shader):
                    self.programs.get(kernel.shader, kernel.source)

    def resolve(self, kernel: GCKernel) -> Step:
        """Check `kernel` against the device, and fix its buffers and uniforms as they are now."""
        with self.context as context, blame(kernel.label or kernel.shader):
            program = self.programs.get(kernel.shader, kernel.source)
            binds: list[tuple[int, Range, Call]] = []
            reads: list[Range] = []
            writes: list[Range] = []
            for slot, storage, offset, size, written in kernel.bindings:
                if storage.buffer is None:
                    raise InvalidArgumentError(
                        f"binding {slot} has no memory; allocate the tensor or write to it first"
                    )
                require(storage.buffer.context is context, f"binding {slot} is a tensor of another context")
                first = storage.offset + offset
                span = (storage.buffer, first, first + size)
                binds.append((slot, span, storage.buffer.binder(slot, first, size)))
                (writes if written else reads).append(span)
            if kernel.fault:  # every writer stores the same value, so the word is no hazard
                binds.append(
                    (kernel.fault.slot, (self.fault_word, 0, 16), self.fault_word.binder(kernel.fault.slot, 0, 16))
                )
            calls = [program.setter(*item) for item in kernel.uniforms.items()] + [program.launcher(kernel.groups)]
            program.require_complete([slot for slot, _, _ in binds], kernel.uniforms)
            snapshot = replace(kernel, uniforms=dict(kernel.uniforms), bindings=list(kernel.bindings))
            return Step(snapshot, program, tuple(binds), tuple(reads), tuple(writes), tuple(calls))

    def dispatch(self, kernel: GCKernel, flush: bool = True) -> None:
        step = self.resolve(kernel)
        read = [binding.storage for binding in kernel.bindings if not binding.writes]
        self.note_access(read, [binding.storage for binding in kernel.bindings if binding.writes])
        self.enqueue([step], flush)

    def note_access(self, read: Sequence[Storage], written: Sequence[Storage]) -> None:
        """Of the steps that are about to be queued."""
        batch = None
        if receipts := self.context.receipts:
            batch = receipts.batch
            for storage in read:
                storage.require_intact()
        for storage in written:
            storage.note_write(batch)

    def enqueue(self, steps: Sequence[Step], flush: bool) -> None:
        claim_driver()
        self._queue.extend(steps)
        if flush or self.observer or len(self._queue) >= _QUEUE_LENGTH:
            self.flush()

    def flush(self) -> None:
        """Hand every queued kernel to the driver."""
        if not self._queue:
            return
        with self.context as context:
            steps = [self._queue.popleft() for _ in range(len(self._queue))]
            faults = {step.kernel.fault.message: None for step in steps if step.kernel.fault}
            if self.play(steps, record(context, steps), bool(faults)):
                raise InvalidArgumentError("; or ".join(faults))
            context.check("run a kernel")

    def sync(self) -> None:
        """Wait until every kernel so far has finished."""
        with self.context as context:
            self.flush()
            context.wait()

    def memory_barrier(self) -> None:
        """Orders earlier work before later work. Never needed: the scheduler places barriers itself."""
        self.flush()

    def play(self, steps: Sequence[Step], calls: list[Call], can_fault: bool, then: Sequence[Call] = ()) -> bool:
        """Inside the context, make the `calls` that were recorded for `steps`. Returns whether a kernel faulted."""
        try:
            if self.observer is None:
                for call in calls:
                    call()
            else:
                for step in steps:
                    self.observer(step)
                    self.play_one(step)
            for call in then:
                call()
            return can_fault and self.take_fault()
        except BaseException:  # Ctrl-C: what was dispatched must neither race with nor be blamed on what comes next
            self.context.gl.memory_barrier()
            self.take_fault()
            raise

    def play_one(self, step: Step) -> None:
        for call in record(self.context, [step]):
            call()

    def take_fault(self) -> bool:
        """Inside the context: wait, and tell whether a kernel has set the fault word since the last call."""
        faulted = bool(self.fault_word.first_byte())
        if faulted:
            self.fault_word.clear()
        return faulted

    def find_fault(self, steps: Sequence[Step]) -> GCError:
        """Run `steps` again one by one, to name the first that faults."""
        self.take_fault()
        for step in steps:
            self.play_one(step)
            if step.kernel.fault and self.take_fault():
                return InvalidArgumentError(f"{step.kernel.label}: {step.kernel.fault.message}")
        return GCError("a kernel reported a fault that a second run did not repeat")


GCScheduler._default = GCScheduler()
