"""The memory planner: storages that are never live together share bytes of an arena."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate

from ..core.sizes import identity, is_live, now
from ..core.types import next_power_of_two, round_up
from ..gl.buffer import Buffer
from ..gl.context import Context
from ..runtime.storage import ALIGNMENT, Storage

_ARENA = 1 << 48  # an address is arena * _ARENA + offset
_LEAST_ROOM = 1 << 16  # bytes for a storage whose size varies


@dataclass
class MemoryPlan:
    """The arenas that some storages need, and the place of each storage in them."""

    arenas: list[int] = field(default_factory=list)  # their sizes
    places: dict[Storage, tuple[int, int]] = field(default_factory=dict)  # arena and offset
    peak: int = 0  # the most bytes that are live at one step: no plan can use fewer


class Scratch:
    """The arenas of one plan. They are planned anew, with room to spare, whenever a size that varies outgrows them."""

    def __init__(self, lives: dict[Storage, range], arena_limit: int) -> None:
        self.plan = plan_memory(lives, arena_limit)
        self.arenas: list[Buffer] = []
        self._lives = lives
        self._limit = arena_limit
        self._varying = [storage for storage in lives if is_live(storage.size)]
        self._kinds = list({identity(storage.size): storage for storage in self._varying}.values())
        self._is_placed = False

    def fit(self, context: Context) -> bool:
        """Make room for the present sizes. Returns whether anything has moved."""
        if self._is_placed and all(now(storage.size) <= storage.room for storage in self._kinds):
            return False
        growth = 2 if self._is_placed else 1
        self._is_placed = False
        for storage in self._varying:
            wanted = max(growth * now(storage.size), _LEAST_ROOM, storage.room if growth > 1 else 0)
            storage.room = max(min(wanted, self._limit), now(storage.size))
        if self._varying:
            self.plan = plan_memory(self._lives, self._limit)
        self.arenas = [Buffer(context, size) for size in self.plan.arenas]
        for storage, (arena, offset) in self.plan.places.items():
            storage.place(self.arenas[arena], offset)
        self._is_placed = True
        return True


def plan_memory(lives: dict[Storage, range], arena_limit: int) -> MemoryPlan:
    """Place the storages, largest first, each into the tightest gap among those that are live with it."""
    steps = max((life.stop for life in lives.values()), default=0)
    plan = MemoryPlan()
    occupancy = _Occupancy(steps)
    growth = [0] * (steps + 1)
    for storage in sorted(lives, key=lambda storage: -storage.room):
        life = lives[storage]
        size = round_up(max(storage.room, 1), ALIGNMENT)
        address = _tightest_gap(occupancy.during(life), size, arena_limit)
        occupancy.add(life, address, address + size)
        arena, offset = plan.places[storage] = divmod(address, _ARENA)
        if arena == len(plan.arenas):
            plan.arenas.append(0)
        plan.arenas[arena] = max(plan.arenas[arena], offset + storage.room)
        growth[life.start] += storage.room
        growth[life.stop] -= storage.room
    plan.peak = max(accumulate(growth))
    return plan


def _tightest_gap(taken: list[tuple[int, int]], size: int, arena_limit: int) -> int:
    """Return the address of the smallest gap that fits. A storage beyond the limit starts an arena."""
    gaps = []
    end = 0
    for first, last in [*taken, (_ARENA * _ARENA, 0)]:
        if first - end >= size and end % _ARENA + size > arena_limit:
            end = round_up(end, _ARENA)
        if first - end >= size:
            gaps.append((min(first - end, arena_limit), end))
        end = max(end, last)
    return min(gaps)[1]


class _Occupancy:
    """The addresses in use over time, as a segment tree of steps.

    Each tree node keeps merged address ranges, so a query stays short even when thousands of storages are live.
    """

    def __init__(self, steps: int) -> None:
        self._leaves = next_power_of_two(steps)
        self._throughout: dict[int, list[int]] = defaultdict(list)  # sorted bounds: first, end, first, end, ...
        self._at_some_step: dict[int, list[int]] = defaultdict(list)

    def add(self, life: range, first: int, end: int) -> None:
        touched = [self._at_some_step[node] for node in self._above_ends(life)]
        for node in self._covering(life):
            touched += [self._throughout[node], self._at_some_step[node]]
        for bounds in touched:
            i, j = bisect_left(bounds, first), bisect_right(bounds, end)
            # An odd place lies inside a range, which then grows and keeps that bound.
            opening = [] if i % 2 else [first]
            closing = [] if j % 2 else [end]
            bounds[i:j] = opening + closing

    def during(self, life: range) -> list[tuple[int, int]]:
        """Return the address ranges that are in use during `life`. They are sorted, and may overlap."""
        found = [self._at_some_step[node] for node in self._covering(life)]
        found += [self._throughout[node] for node in self._above_ends(life)]
        return sorted(pair for bounds in found if bounds for pair in zip(bounds[::2], bounds[1::2]))

    def _covering(self, life: range) -> Iterator[int]:
        """Yield the fewest tree nodes whose steps are together those of `life`."""
        low, high = life.start + self._leaves, life.stop + self._leaves
        while low < high:
            if low % 2:
                yield low
            if high % 2:
                yield high - 1
            low = (low + 1) // 2
            high = high // 2

    def _above_ends(self, life: range) -> set[int]:
        levels = range(1, self._leaves.bit_length())
        return {(step + self._leaves) >> level for step in (life[0], life[-1]) for level in levels}
