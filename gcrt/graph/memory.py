"""The memory planner: storages that are never live together share bytes of an arena."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ..core.types import round_up
from ..runtime.kernel import GCKernel
from ..runtime.storage import ALIGNMENT, Storage


@dataclass
class MemoryPlan:
    arenas: list[int] = field(default_factory=list)  # their sizes
    places: dict[Storage, tuple[int, int]] = field(default_factory=dict)  # arena and offset


def lifetimes(kernels: Sequence[GCKernel]) -> dict[Storage, range]:
    """The kernels from the first to the last that touch each storage that has neither a place nor constant data."""
    lives: dict[Storage, range] = {}
    for step, kernel in enumerate(kernels):
        for storage in (binding.storage for binding in kernel.bindings):
            if storage.data is None and storage.buffer is None:
                lives[storage] = range(lives[storage].start if storage in lives else step, step + 1)
    return lives


def plan_memory(lives: dict[Storage, range], arena_limit: int) -> MemoryPlan:
    """Largest first, each into the tightest gap among the storages that are live with it."""
    plan = MemoryPlan()
    live_at: dict[int, list[Storage]] = {}
    for storage in sorted(lives, key=lambda storage: -storage.size):
        taken: dict[int, list[tuple[int, int]]] = {}
        for other in {other for step in lives[storage] for other in live_at.get(step, ())}:
            arena, offset = plan.places[other]
            taken.setdefault(arena, []).append((offset, round_up(offset + other.size, ALIGNMENT)))
        for arena in range(len(plan.arenas) + 1):
            offset = _tightest_gap(sorted(taken.get(arena, ())), storage.size)
            if arena == len(plan.arenas):
                plan.arenas.append(0)
            if offset == 0 or offset + storage.size <= arena_limit:
                break
        plan.places[storage] = arena, offset
        plan.arenas[arena] = max(plan.arenas[arena], offset + storage.size)
        for step in lives[storage]:
            live_at.setdefault(step, []).append(storage)
    return plan


def _tightest_gap(taken: list[tuple[int, int]], size: int) -> int:
    gaps, end = [], 0
    for first, last in taken:
        if first - end >= size:
            gaps.append((first - end, end))
        end = max(end, last)
    return min(gaps)[1] if gaps else end
