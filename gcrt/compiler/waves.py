"""Waves: neighbouring kernels that need no barrier between them, and so can run side by side."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..core.sizes import hint, is_live
from ..gl.limits import Device
from ..runtime.kernel import GCKernel
from ..runtime.storage import Storage

_WIDEST = 32  # kernels in a wave
# A kernel that moves forward holds its result for longer. These bound the memory that this takes.
_FURTHEST = 16  # waves by which it moves
_MOST_COMPANY = 4  # kernels in the wave that it joins
_BYTES_PER_INVOCATION = 64  # that it writes, for each that the device runs at once; a larger kernel fills the GPU alone


class _Access(NamedTuple):
    """A range of a storage's bytes that a kernel reads or writes."""

    first: int
    end: float
    writes: bool

    def conflicts_with(self, other: "_Access") -> bool:
        return (self.writes or other.writes) and self.first < other.end and other.first < self.end


class _Wave:
    """Kernels that need no barrier between them, and the bytes that they touch."""

    def __init__(self) -> None:
        self.kernels: list[GCKernel] = []
        self._accesses: dict[Storage, list[_Access]] = {}

    def conflicts_with(self, kernel: GCKernel) -> bool:
        pairs = ((new, old) for storage, new in _accesses(kernel) for old in self._accesses.get(storage, ()))
        return any(new.conflicts_with(old) for new, old in pairs)

    def add(self, kernel: GCKernel) -> None:
        self.kernels.append(kernel)
        for storage, access in _accesses(kernel):
            self._accesses.setdefault(storage, []).append(access)


def _accesses(kernel: GCKernel) -> Iterator[tuple[Storage, _Access]]:
    for _, storage, offset, size, writes, *_ in kernel.bindings:
        yield storage, _Access(0, math.inf, writes) if is_live(offset, size) else _Access(offset, offset + size, writes)


def in_waves(kernels: Sequence[GCKernel], largest_moved: int = -1) -> list[list[GCKernel]]:
    """Group kernels into waves. One that writes at most `largest_moved` bytes joins the earliest wave that it can."""
    waves: list[_Wave] = []
    for kernel in kernels:
        may_move = sum(hint(binding.size) for binding in kernel.bindings if binding.writes) <= largest_moved
        found = None
        for distance, wave in enumerate(reversed(waves[-_FURTHEST if may_move else -1 :])):
            if wave.conflicts_with(kernel):
                break
            if len(wave.kernels) < (_MOST_COMPANY if distance else _WIDEST):
                found = wave
        if found is None:
            waves.append(found := _Wave())
        found.add(kernel)
    return [wave.kernels for wave in waves]


def side_by_side(kernels: Sequence[GCKernel], device: Device) -> list[GCKernel]:
    """Reorder the kernels so that a network's branches advance together, with fewer barriers."""
    if device.family.runs_in_turn:
        return list(kernels)
    return [kernel for wave in in_waves(kernels, _BYTES_PER_INVOCATION * device.invocations_to_fill) for kernel in wave]
