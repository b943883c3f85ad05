"""The GPU's time for each dispatch."""

import json
import time
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ..gl.clock import Actions
from ..gl.context import Context, leaves_contexts
from ..runtime.commands import record
from ..runtime.kernel import GCKernel
from ..runtime.scheduler import GCScheduler
from ..runtime.steps import Step


class Timing(NamedTuple):
    """A kernel, and the seconds that its dispatch takes."""

    kernel: GCKernel
    seconds: float


@leaves_contexts
def has_timer(context: Context) -> bool:
    """Whether times come from the GPU's clock. The Raspberry Pi's and Mali's drivers have none."""
    with context:
        return context.clock.is_trusted


@leaves_contexts
def time_steps(scheduler: GCScheduler, steps: Sequence[Step], rounds: int = 5) -> list[Timing]:
    """Return each step's median time over `rounds` runs of them all.

    A barrier follows every step, so the times can add up to more than a run. Warm the GPU up first.
    """
    kernels = [step.kernel.now for step in steps]
    busy = [index for index, kernel in enumerate(kernels) if all(kernel.groups)]  # no clock rises over the others
    nanoseconds = np.zeros(len(steps))
    with scheduler.context as context:
        scheduler.flush()
        actions = [partial(scheduler.make, record(context, [steps[index]])) for index in busy]
        medians = context.clock.durations(actions, context.wait, rounds)
        if medians is None:
            medians = np.median([np.diff(_host_timestamps(context, actions)) for _ in range(rounds)], axis=0)
        context.check("time the kernels")
    nanoseconds[busy] = medians
    return [Timing(kernel, float(n) / 1e9) for kernel, n in zip(kernels, nanoseconds)]


def trace(timings: Sequence[Timing], device_name: str) -> str:
    """Return the dispatches end to end, in the JSON trace format that Perfetto and chrome://tracing open."""
    events: list[dict] = [{"ph": "M", "name": "process_name", "pid": 1, "tid": 1, "args": {"name": device_name}}]
    start = 0  # whole nanoseconds, so that no rounding makes neighbours overlap
    for kernel, seconds in timings:
        length = round(seconds * 1e9)
        facts = {"groups": kernel.groups, "flops": kernel.flops, "bytes": kernel.traffic}
        span = {"ph": "X", "ts": start / 1000, "dur": length / 1000, "pid": 1, "tid": 1}
        events.append({"name": kernel.label or kernel.shader, "cat": kernel.shader, **span, "args": facts})
        start += length + 1
    return json.dumps({"traceEvents": events, "displayTimeUnit": "ns"})


def _host_timestamps(context: Context, actions: Actions) -> list[int]:
    """Return the host's clock before and after each action. Each interval includes one wait for the GPU."""
    times = []
    for action in [lambda: None, *actions]:
        action()
        context.wait()
        times.append(time.perf_counter_ns())
    return times
