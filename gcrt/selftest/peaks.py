"""The most arithmetic and bandwidth that a shader gets from the device."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..core.errors import DeviceError
from ..core.types import F32
from ..gl.buffer_textures import EXTENSION_LINE
from ..kernels.glsl.launch import reads_textures
from ..runtime.kernel import GCKernel
from ..runtime.scheduler import GCScheduler
from ..runtime.source import ShaderFile
from ..runtime.steps import Step
from ..runtime.tensor import GCTensor
from ..runtime.timing import median_seconds

_LONG_ENOUGH = 0.01  # seconds of one dispatch, at which a probe stops growing
_TIMED_SECONDS = 1.0  # a GPU that idled while its driver compiled takes a third of that to raise its clock
_GROUP = 128
_MOST_GROUPS = 1 << 14  # several times what the largest GPUs hold at once
_CHAINS, _STEPS = 12, 64  # of one pass in peak_arithmetic.comp
_FEWEST_PASSES, _MOST_PASSES = 8, 256  # far below llvmpipe's cap
_GROUP_WORDS = 16 * _GROUP  # that a group of peak_bandwidth.comp copies


class Probe(NamedTuple):
    """A kernel that does one kind of work, and what it must leave in `result`."""

    kernel: GCKernel
    result: GCTensor
    expected: np.ndarray


def sustained_seconds(scheduler: GCScheduler, steps: list[Step]) -> float:
    """Returns the median time of `steps` when they run over and over. They must have run once already."""
    return median_seconds(partial(scheduler.time_steps, steps), _TIMED_SECONDS)


def peak_flops(scheduler: GCScheduler, precision: str) -> float:
    """Returns the operations in a second, at GLSL's `precision`. A multiply-add counts as two."""

    def probe(size: int) -> Probe:
        groups = min(size, _MOST_GROUPS)
        return arithmetic_probe(scheduler, precision, groups, _FEWEST_PASSES * size // groups)

    return _rate(scheduler, probe, _MOST_GROUPS * _MOST_PASSES // _FEWEST_PASSES)


def peak_bandwidth(scheduler: GCScheduler) -> float:
    """Returns the bytes read and written in a second. The largest copy is 128 MiB, which any device can bind."""
    return _rate(scheduler, lambda groups: copy_probe(scheduler, groups), _MOST_GROUPS)


def arithmetic_probe(scheduler: GCScheduler, precision: str, groups: int, passes: int) -> Probe:
    starts = np.arange(_CHAINS, dtype=F32)
    expected = np.full(groups * _GROUP, passes * (starts + 1).sum(), F32)
    totals = GCTensor.from_numpy(np.zeros_like(expected), ctx=scheduler)
    kernel = _kernel("peak_arithmetic", groups, PRECISION=precision)
    kernel.bind(0, totals)
    kernel.set_uniform("passes", passes)
    kernel.set_uniform("zero", 0.0)
    kernel.set_uniform("starts", starts.reshape(-1, 4))
    kernel.flops = 2 * _CHAINS * _STEPS * passes * expected.size
    return Probe(kernel, totals, expected)


def copy_probe(scheduler: GCScheduler, groups: int) -> Probe:
    """Returns a probe that copies memory. It reads through a buffer texture wherever gcrt's kernels would."""
    words = np.arange(groups * _GROUP_WORDS, dtype=np.uint32)
    words *= 0x9E3779B1  # so that no memory can compress them
    target = GCTensor.from_numpy(np.zeros(words.shape, words.dtype), ctx=scheduler)
    device = scheduler.device
    fetches = reads_textures(device, 2 * words.nbytes) and words.size // 4 <= device.limits.texels
    kernel = _kernel("peak_bandwidth", groups, EXTENSION_LINE if fetches else "", FETCHES=int(fetches))
    source = GCTensor.from_numpy(words, ctx=scheduler).binding(0, writes=False)
    kernel.bindings.append(source._replace(texels="rgba32i" if fetches else None))
    kernel.bind(1, target)
    kernel.traffic = 2 * words.nbytes
    return Probe(kernel, target, words)


def _kernel(name: str, groups: int, extension: str = "", **defines: str | int) -> GCKernel:
    file = ShaderFile(Path(__file__).with_name(f"{name}.comp"), [])
    source = file.source({"GROUP": _GROUP, **defines}, extension=extension)
    return GCKernel(name, replace(source, is_builtin=True), groups=(groups, 1, 1))


def _rate(scheduler: GCScheduler, probe_of: Callable[[int], Probe], largest: int) -> float:
    """Returns a probe's work in a second.

    Its size doubles from 1, for as long as a dispatch stays short and within the family's budget. Only the last size
    counts, as a small copy stays in a cache.
    """
    for size in _doubling(largest):
        kernel, result, expected = probe_of(size)
        steps = [scheduler.resolve(kernel)]
        scheduler.time_steps(steps)  # some drivers compile in the first run
        is_long = scheduler.time_steps(steps) >= _LONG_ENOUGH
        if is_long or 2 * kernel.work > scheduler.device.family.work_budget:
            break
    seconds = sustained_seconds(scheduler, steps)
    if not np.array_equal(result.numpy(), expected):
        raise DeviceError(f"{kernel.shader} gave wrong results, so its time means nothing")
    return kernel.work / seconds


def _doubling(largest: int) -> Iterator[int]:
    return (1 << power for power in range(largest.bit_length()))
