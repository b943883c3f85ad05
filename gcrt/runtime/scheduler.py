"""`GCScheduler`: runs kernels in order on one context, and places the barriers between them."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import count, groupby
from time import perf_counter
from typing import Any, ClassVar, NamedTuple, cast

from ..core.errors import GCError, InvalidArgumentError, blame, require
from ..core.outcome import Outcome
from ..core.types import require_finite
from ..gl.buffer import Buffer
from ..gl.context import Context, leaves_contexts
from ..gl.discovery import open_context
from ..gl.fork import claim_driver
from ..gl.limits import Device
from .commands import record
from .faults import FaultWord, fault_messages
from .kernel import GCKernel, Runnable, Windowed, storages
from .late_calls import Call
from .programs import ProgramCache
from .steps import Step, make_step, without_freed
from .storage import Storage
from .tile_cache import load_tiles
from .timing import median_seconds

_QUEUE_LENGTH = 128
_LARGEST_CODE = (1 << 31) - 1


class Recording(NamedTuple):
    """Steps that are queued again and again, with the calls that were recorded for them once."""

    steps: list[Step]
    calls: list[Call]


class _Watch(threading.local):
    """The steps that a thread has dispatched, which are kept only while `time` asks for them."""

    steps: list[Step] | None = None


class GCScheduler:
    """The queue of one device, which runs kernels in order and places the barriers between them.

    Entering a GL context takes as long as several dispatches, so kernels wait in the queue until something needs their
    result, or until `flush` or `sync`. `get` returns the default scheduler, and a `GCRuntimeContext` has its own.
    """

    _default: ClassVar["GCScheduler"]
    observer: Callable[[Step], None] | None = None  # sees each step, with its buffers ready, before it runs

    def __init__(self, context: Context | None = None) -> None:
        self._opening = threading.Lock()
        self._context: Context | None = None
        self._queue: deque[Step | Recording | Call] = deque()  # a call is a whole run of a model
        self._fault_codes = count(1)
        self._watch = _Watch()
        if context:
            self._adopt(context)

    @staticmethod
    def get() -> "GCScheduler":
        """Return the default scheduler, which opens its device on first use."""
        return GCScheduler._default

    def default_init(
        self, device: str | int | None = None, context: str | None = None, profile: str | None = None
    ) -> None:
        """Open the device now. The arguments override `GCRT_DEVICE`, `GCRT_CONTEXT` and `GCRT_PROFILE`."""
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
        self._fault_word = FaultWord(context)
        self._receipts = context.receipts
        self._context = context

    @property
    def context(self) -> Context:
        """The GL context, which is opened on first use."""
        if self._context is None:
            self.default_init()
        assert self._context
        return self._context

    @property
    def device(self) -> Device:
        """The device's name, limits and family of GPUs."""
        return self.context.device

    @leaves_contexts
    def compile(self, kernels: Sequence[GCKernel], start_other_work: Callable[[], None] | None = None) -> None:
        """Compile the kernels' shaders now, side by side where the driver allows."""
        with self.context:
            self.programs.compile_all(kernels, start_other_work)

    @leaves_contexts
    def resolve(self, kernel: GCKernel, fault_word: Storage | None = None) -> Step:
        """Check `kernel` against the device, and fix its buffers and uniforms as they are now.

        Steps that share a `fault_word` are resolved in the order in which they run.
        """
        with self.context, blame(kernel.label or kernel.shader):
            program = self.programs.get(kernel.shader, kernel.source)
            code = _LARGEST_CODE - next(self._fault_codes) % _LARGEST_CODE if kernel.fault else 0
            for image in kernel.images.values():
                image.follow(self.flush)
            return make_step(kernel, program, fault_word or self._fault_word.storage, code)

    def dispatch(self, kernel: GCKernel | Windowed, flush: bool = True) -> None:
        """Run a `GCKernel` or an `IGCKernel`, without waiting for it. With `flush=False`, it only joins the queue."""
        if not isinstance(kernel, GCKernel):
            require(isinstance(kernel, Windowed), f"only a GCKernel or an IGCKernel is dispatched, not {kernel!r}")
            kernel.run(kernel.window())
            self.enqueue([], flush)
            return
        step = self.resolve(kernel)
        self.note_access(storages([kernel], writes=False), storages([kernel], writes=True))
        self.enqueue([step], flush)
        if self._watch.steps is not None:
            self._watch.steps.append(step)

    @leaves_contexts
    def time(self, work: GCKernel | Windowed | Runnable | Callable[[], object], seconds: float = 1.0) -> float:
        """Return the median seconds of one run of `work`.

        `work` is a kernel with its bindings and groups, a configured function, or a call with no arguments that runs
        those. It is run in batches for about `seconds`, each timed by the host's clock with one wait for the GPU. The
        first third of the batches only warm the GPU up.
        """
        require(require_finite(seconds, "seconds") >= 0, f"seconds is {seconds!r}; it must not be negative")
        with self.context:  # other threads' work would count too
            self.sync()
            receipts_before = self._receipts.batch
            if isinstance(work, GCKernel | Windowed):
                batch = partial(self.time_steps, self._dispatch_watched(work))
            else:
                run = _run_of(work)
                batch = partial(self._time_runs, run)
                run()
            self.sync()
            require(
                self._receipts.batch is not receipts_before,
                "it dispatched nothing here; give it some groups, and time it on the scheduler of its tensors",
            )
            return median_seconds(batch, seconds)

    def _dispatch_watched(self, kernel: GCKernel | Windowed) -> list[Step]:
        steps: list[Step] = []
        self._watch.steps = steps
        try:
            self.dispatch(kernel)
        finally:
            self._watch.steps = None
        return steps

    @leaves_contexts
    def time_steps(self, steps: list[Step], repeats: int = 1) -> float:
        """Return the seconds that `repeats` runs of `steps` and one wait take. Recording them is not timed."""
        with self.context as context:
            self.sync()
            recording = Recording(steps * repeats, record(context, steps * repeats))
            kernels = [step.kernel for step in steps]
            self.note_access(storages(kernels, writes=False), storages(kernels, writes=True))
            start = perf_counter()
            self.enqueue([recording], flush=True)
            context.wait()
            return perf_counter() - start

    def _time_runs(self, run: Callable[[], object], repeats: int) -> float:
        start = perf_counter()
        for _ in range(repeats):
            run()
        self.sync()
        return perf_counter() - start

    def note_access(self, read: Sequence[Storage], written: Sequence[Storage]) -> None:
        """Note what queued steps read and write. Their results stay in doubt while they or their inputs may fail."""
        doubts: tuple[Outcome, ...] = (self._receipts.batch,)
        for storage in read:
            if storage.doubts:
                doubts = tuple({*doubts, *storage.open_doubts()})
        for storage in written:
            storage.version += 1
            storage.doubts = doubts

    def enqueue(self, steps: Sequence[Step | Recording | Call], flush: bool) -> None:
        """Add resolved work to the queue, and flush it if asked to or if it is full."""
        claim_driver()
        self._queue.extend(steps)
        if flush or self.observer or len(self._queue) >= _QUEUE_LENGTH:
            self.flush()

    def flush(self) -> None:
        """Hand every queued kernel to the driver."""
        if self._queue:
            self._empty_queue()

    @leaves_contexts
    def _empty_queue(self) -> None:
        with self.context as context:
            try:
                for kind, items in groupby(list(self._queue), type):
                    if kind is Step:
                        self._play_queued_steps(context, [self._queue.popleft() for _ in items])
                    elif kind is Recording:
                        for recording in items:
                            self._queue.popleft()
                            self._play_queued_steps(context, *cast(Recording, recording))
                    else:
                        self._make_queued_calls(context, items)
            except BaseException:
                self.abandon()
                raise

    def _play_queued_steps(self, context: Context, steps: list[Any], calls: list[Call] | None = None) -> None:
        steps, refusal = without_freed(steps, set(context.freed)) if context.freed else (steps, None)
        messages = fault_messages(steps)
        if messages:
            self._fault_word.clear()
        self.play(steps, calls if calls and not refusal else record(context, steps))
        context.check("run a kernel")
        if messages:
            context.wait()
            if error := self._fault_word.error(messages):
                raise error
        if refusal:
            refusal.raise_if_failed()

    def _make_queued_calls(self, context: Context, calls: Iterable[Any]) -> None:
        """Make the runs of models. Callers hold their results already, so one that Ctrl-C cuts short stays queued."""
        for call in calls:
            try:
                call()
            except GCError:
                self._queue.popleft()
                raise
            self._queue.popleft()
        context.check("run a model")

    @leaves_contexts
    def sync(self) -> None:
        """Wait until every kernel so far has finished."""
        with self.context as context:
            self.flush()
            context.wait()

    @leaves_contexts
    def free(self, buffer: Buffer) -> None:
        """Release `buffer` behind the kernels that are queued, and have every function look at its tensors again."""
        with self.context:
            self.flush()
            Storage.touch()
            buffer.release()

    def memory_barrier(self) -> None:
        """Flush the queue. This is never needed, as the scheduler places every barrier itself."""
        self.flush()

    def play(self, steps: Sequence[Step], calls: Sequence[Call]) -> None:
        """Inside the context, make the `calls` that were recorded for `steps`."""
        if self.observer is None:
            for call in calls:
                call()
            return
        for step in steps:
            self.observer(step)
            self.play_one(step)

    def play_one(self, step: Step) -> None:
        """Inside the context, record and run a single step."""
        self.make(record(self.context, [step]))

    @staticmethod
    def make(calls: Sequence[Call]) -> None:
        """Inside the context, make recorded calls."""
        for call in calls:
            call()

    def abandon(self) -> None:
        """Wait for the GPU after Ctrl-C, so that earlier work neither races with later work nor is blamed on it."""
        self.context.barrier()()
        self.context.api.glFinish()


def _run_of(function: Runnable | Callable[[], object]) -> Callable[[], object]:
    run = function.run if isinstance(function, Runnable) else function
    require(
        callable(run) and not isinstance(function, type),
        f"time() takes a kernel, a configured function or a call with no arguments, not {type(function).__name__}",
    )
    return run


GCScheduler._default = GCScheduler()
