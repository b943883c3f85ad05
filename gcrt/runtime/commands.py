"""From kernels to a flat list of GL calls, with a barrier at every hazard and no call repeated needlessly."""

from collections.abc import Iterable, Iterator
from functools import partial

from ..gl.context import Context
from ..gl.program import Program
from .late_calls import Call
from .steps import Range, Step

_STORAGE_BARRIER = 0x2000
# In dispatches. Drivers hold work back, and the GPU must not run dry while the host still talks, even a slow host.
_FIRST_FLUSHES, _FLUSH_EVERY = (4, 16), 32
_TRACKED_RANGES = 64  # past this, a barrier is cheaper than more comparisons


def place_barriers(steps: Iterable[Step]) -> Iterator[Step | None]:
    """`steps` with None, a barrier, before each one that conflicts with a step since the last barrier."""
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


def record(context: Context, steps: Iterable[Step], gpu_is_idle: bool = True) -> list[Call]:
    """Calls that assume no GL state, and end with every write visible to shaders, copies and the host."""
    barrier = context.barrier(_STORAGE_BARRIER)
    budget = context.device.family.work_budget
    calls: list[Call] = [context.receipts.bind]
    bound: dict[int, Range] = {}
    uniforms: dict[tuple[Program, str], object] = {}
    previous = None
    dispatches = 0
    receipts = 0
    job = 0  # the work since the last flush: the watchdog times whole jobs
    for step in place_barriers(steps):
        if step is None:
            calls.append(barrier)
            continue
        if job and job + step.work > budget:
            calls.append(context.api.glFlush)
            job = 0
        if step is not previous:
            for slot, span, bind in step.binds:
                if bound.get(slot) != span:
                    bound[slot] = span
                    calls.append(bind)
        previous = step
        for name, value, setter in step.uniforms:
            if uniforms.get((step.program, name)) != value:
                uniforms[step.program, name] = value
                calls.append(setter)
        calls += step.resources
        calls.append(step.dispatch)
        job += step.work
        dispatches += 1
        receipts += step.receipts
        if gpu_is_idle and (dispatches in _FIRST_FLUSHES or dispatches % _FLUSH_EVERY == 0):
            calls.append(context.api.glFlush)
            job = 0
    return [*calls, partial(context.receipts.expect, receipts), context.barrier()]
