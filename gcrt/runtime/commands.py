"""From kernels to a flat list of GL calls, with a barrier at every hazard and no call repeated needlessly."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from ..core.sizes import identity, is_live, now
from ..gl.buffer_textures import FETCH_BARRIER
from ..gl.context import Context, owning
from ..gl.program import Program
from .late_calls import Call
from .steps import Range, Step

# After how many dispatches to flush. Drivers hold work back, and the GPU must not idle while the host makes calls.
_FIRST_FLUSHES, _FLUSH_EVERY = (4, 16), 32
_UNKNOWN_WORK = 1 << 24  # assumed for a kernel that states no work, such as a user's own
_TRACKED_RANGES = 64  # past this, a barrier is cheaper than more comparisons


def place_barriers(steps: Iterable[Step]) -> Iterator[Step | None]:
    """Yield `steps`, with None for a barrier before each one that conflicts with a step since the last barrier."""
    read: list[Range] = []
    written: list[Range] = []
    for step in steps:
        if (
            _overlap(step.writes, written)
            or _overlap(step.reads, written)
            or _overlap(step.writes, read)
            or len(read) + len(written) > _TRACKED_RANGES
        ):
            yield None
            read, written = [], []
        read += step.reads
        written += step.writes
        yield step


def _overlap(ranges: tuple[Range, ...], others: list[Range]) -> bool:
    for buffer, first, end in ranges:
        for other, other_first, other_end in others:
            if buffer is other and first < other_end and other_first < end:
                return True
    return False


class CountedWork:
    """The work that steps were assumed to do when they were cut into jobs, where that work varies with the sizes."""

    def __init__(self, steps: Sequence[Step], budget: int) -> None:
        pairs = [(step.kernel.work, step.work) for step in steps]
        kinds = {identity(work): (work, counted) for work, counted in pairs}
        repeats = Counter(identity(work) for work, _ in pairs)
        self._total = sum(repeats[kind] * work for kind, (work, _) in kinds.items())
        self._varying = [(work, counted) for work, counted in kinds.values() if is_live(work)]
        self._budget = budget

    def is_outgrown(self) -> bool:
        """Whether a job may exceed the budget at the present sizes, so that the steps must be resolved anew."""
        return now(self._total) > self._budget and any(now(work) > counted for work, counted in self._varying)


def record(context: Context, steps: Sequence[Step], gpu_is_idle: bool = True) -> list[Call]:
    """Return the calls that run `steps`.

    The calls assume no GL state, and end with every write visible to shaders, copies and the host. They keep the steps'
    programs and buffers alive, and each job within the family's budget.
    """
    fetch_bit = FETCH_BARRIER if any(step.program.interface.buffer_textures for step in steps) else 0
    barrier = context.barrier(context.quirks.hazard_bits | fetch_bit)
    budget = context.device.family.work_budget
    jobs = context.jobs
    calls: list[Call] = [context.receipts.bind]
    bound: dict[int, tuple[Range, str | None]] = {}  # with the format, for a buffer texture
    uniforms: dict[tuple[Program, str], object] = {}
    previous = None
    dispatches = 0
    receipts = 0
    ended: list[int] = []  # the work of each job before the present one
    job = 0
    for step in place_barriers(steps):
        if step is None:
            calls.append(barrier)
            continue
        work = step.work or _UNKNOWN_WORK
        if job and job + work > budget:
            calls.append(jobs.end)
            ended.append(job)
            job = 0
        if step is not previous:
            texels = step.texels
            for slot, span, bind in step.binds:
                if bound.get(slot) != (span, texels.get(slot)):
                    bound[slot] = span, texels.get(slot)
                    calls.append(bind)
        previous = step
        for name, value, setter in step.uniforms:
            if uniforms.get((step.program, name)) != value:
                uniforms[step.program, name] = value
                calls.append(setter)
        calls += step.resources
        calls.append(step.dispatch)
        job += work
        dispatches += 1
        receipts += step.receipts
        if gpu_is_idle and (dispatches in _FIRST_FLUSHES or dispatches % _FLUSH_EVERY == 0):
            calls.append(context.api.glFlush)
            if jobs.flush_ends_job:
                ended.append(job)
                job = 0
    admit = owning(partial(jobs.admit, (*ended, job), budget), tuple(steps))
    return [admit, *calls, partial(context.receipts.expect, receipts), context.barrier()]
