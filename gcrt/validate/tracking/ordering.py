"""Happens-before: which accesses are ordered before the present by barriers, and by releases that were acquired.

An access is recorded as one integer: the time, the work group and the local index, from the high bits to the low.
A team is an invocation, a subgroup or a work group. Atomics are only logged as they run. The log is read when two
accesses conflict and no barrier parts them, so a shader that hands nothing over pays next to nothing.
"""

from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Iterator
from itertools import chain
from operator import itemgetter
from typing import NamedTuple, TypeVar

import numpy as np

from ..spirv.opcodes import DEVICE, QUEUE_FAMILY, WORK_GROUP
from .state import RunState

LOCAL_BITS, GROUP_BITS = 12, 24
TIME_SHIFT = LOCAL_BITS + GROUP_BITS
WHO = (1 << TIME_SHIFT) - 1
GROUP = WHO >> LOCAL_BITS << LOCAL_BITS

_ACQUIRES, _RELEASES = 0x1A, 0x1C  # flags of SPIR-V's memory semantics
_SPACE_BITS = {"shared": 0x100, "buffer": 0x440, "image": 0x800}
SPACES = tuple(_SPACE_BITS)
_ANY_SPACE = sum(_SPACE_BITS.values())

Team = tuple[int, int]  # its size, and its number among the teams of that size


class Sync(NamedTuple):
    """The part that an atomic, or an access to a flag, takes in handing data over."""

    reads: bool  # it reads the word, and uses what it finds
    writes: bool
    decides: bool = False  # a branch depends on what it finds
    singles_out: bool = False  # it tests that for equality, as when the last to arrive is picked
    replaces: bool = False  # it writes without reading, which ends a release sequence
    scope: int = DEVICE
    semantics: int = 0
    needs_acquire: bool = False  # in plain GLSL, a coherent read that depends on an atomic needs no fence of its own


class _Step(NamedTuple):
    """An entry of the log: some invocations ran one instruction, in the order of their records."""

    sync: Sync
    places: list[np.ndarray]  # the memory, the word, and the latest plain write to it
    records: np.ndarray
    wrote: np.ndarray
    horizons: np.ndarray | None  # (invocation, space, for other groups or not, team): what lies before is released


class _Fence(NamedTuple):
    """An entry of the log: these groups passed an acquiring fence."""

    time: int
    groups: np.ndarray
    scope: int
    semantics: int


class _Release(NamedTuple):
    """A write that released earlier accesses, with the times before which they lie."""

    record: int
    horizons: np.ndarray


class _Sequence:
    """The releases that a read of one word may learn of."""

    def __init__(self) -> None:
        self.releases: list[_Release] = []
        self.by_team: dict[Team, list[_Release]] = defaultdict(list)


class _Acquisition(NamedTuple):
    """A read that has learnt of the releases on its word."""

    time: int  # from when it holds
    record: int  # of the read
    sequence: _Sequence
    scope: int
    semantics: int
    decides: bool


Event = TypeVar("Event", _Release, _Acquisition)
Records = TypeVar("Records", np.ndarray, int)


class Order:
    """The barriers, fences and atomics of a run, from which it tells whether two accesses are ordered."""

    def __init__(self, state: RunState) -> None:
        self._state = state
        self.time = 0
        self.memories = 0  # how many are watched
        self.last_sync = 0
        self.is_heard = False  # whether the shader has anything that can acquire
        count = int(np.prod(state.groups))
        self.barrier = np.zeros(count, np.int64)
        self.fence = {space: np.zeros(count, np.int64) for space in SPACES}  # the latest in each group
        self._sizes = 1, state.subgroup_size, 1 << LOCAL_BITS  # of the teams
        self._log: deque[_Step | _Fence] = deque()
        self._sequences: dict[tuple[int, ...], _Sequence] = defaultdict(_Sequence)
        self._acquired: dict[Team, list[_Acquisition]] = defaultdict(list)
        self._unfenced: dict[int, list[_Acquisition]] = defaultdict(list)  # by group
        self._looks: dict[tuple[int, int], dict[Team, list[tuple[int, Sync]]]] = defaultdict(dict)  # by word

    def begin(self) -> None:
        """Starts a new batch of groups."""
        self._subgroup_barrier = np.zeros(self._state.width, np.int64)
        self._fenced: np.ndarray | None = None  # the latest releasing fence: (invocation, space, for other groups)
        self._group_fenced = np.zeros((self._state.group_count, len(SPACES), 2), np.int64)

    def tick(self) -> int:
        self.time += 1 << TIME_SHIFT
        return self.time

    def _sync_tick(self) -> int:
        self.last_sync = self.tick()
        return self.last_sync

    def _active_groups(self) -> np.ndarray:
        state = self._state
        return state.group[:: state.group_size] if state.mask is None else state.group[state.mask]

    def _active(self) -> np.ndarray | slice:
        return slice(None) if self._state.mask is None else self._state.mask

    def pass_barrier(self) -> None:
        self.barrier[self._active_groups()] = self._sync_tick()

    def pass_subgroup_barrier(self) -> None:
        self._subgroup_barrier[self._active()] = self._sync_tick()

    def pass_fence(self, scope: int, semantics: int) -> None:
        state = self._state
        if scope != WORK_GROUP and not _spans_groups(scope):
            return
        time, groups = self._sync_tick(), self._active_groups()
        for space, flags in _SPACE_BITS.items():
            if semantics & flags:
                self.fence[space][groups] = time
        if self.is_heard and semantics & _RELEASES:
            if self._fenced is None:
                self._fenced = np.zeros((state.width, len(SPACES), 2), np.int64)
            fenced = time * _coverage(scope, semantics)
            for times, which in ((self._fenced, self._active()), (self._group_fenced, groups - state.first_group)):
                times[which] = np.maximum(times[which], fenced)
        if self.is_heard and semantics & _ACQUIRES:
            self._log.append(_Fence(time, groups, scope, semantics))

    def pass_atomic(
        self, sync: Sync, places: list[np.ndarray], invocations: np.ndarray, records: np.ndarray, wrote: np.ndarray
    ) -> None:
        horizons = self._horizons(sync, invocations) if sync.writes else None
        if horizons is not None or sync.reads or sync.replaces:
            self._log.append(_Step(sync, places, records, wrote, horizons))

    def _horizons(self, sync: Sync, invocations: np.ndarray) -> np.ndarray | None:
        """Returns the times before which this write releases accesses, or None if it releases nothing.

        An invocation releases what it did before its fence, and what its teams did before they last met.
        """
        state = self._state
        if self._fenced is None and not sync.semantics & _RELEASES:
            return None
        by_itself = self.time * _coverage(sync.scope, sync.semantics) * bool(sync.semantics & _RELEASES)
        in_group = np.maximum(self._group_fenced[state.batch_group[invocations]], by_itself)
        own = np.maximum(0 * in_group if self._fenced is None else self._fenced[invocations], by_itself)
        meetings = self._subgroup_barrier[invocations], self.barrier[state.group[invocations]]
        horizons = np.stack([own, *(np.minimum(in_group, met[:, None, None]) for met in meetings)], axis=-1)
        return horizons * _coverage(sync.scope, _ANY_SPACE)[..., None]

    def within_subgroup(self, earlier: np.ndarray, now: np.ndarray) -> np.ndarray:
        """Whether the two accesses are from one subgroup, with a subgroupBarrier() between them."""
        size = self._state.subgroup_size
        met = self._subgroup_barrier[self._invocation(now)]
        return ((earlier & WHO) // size == (now & WHO) // size) & (earlier < met)

    def has_looked_since(self, place: tuple[int, int], earlier: int, now: int, is_write: bool) -> bool:
        """Whether `now` follows from a later look at the word that the atomic `earlier` used.

        So the last to arrive may reset a count, or read it. A test against a bound excuses no read.
        """
        self._read_log()
        looks = self._looks.get(place, {})
        since = (sync for team, end in self._past(now) for look, sync in looks.get(team, ()) if earlier < look < end)
        return any(is_write or sync.singles_out for sync in since)

    def handed_over(self, space: str, earlier: int, now: int, is_led: bool) -> bool:
        """Whether a chain of releases and acquisitions leads from `earlier` to `now`.

        An acquisition counts only if `now` depends on it: by a branch, or by its address, which `is_led` says.
        """
        self._read_log()
        theirs = self._teams(earlier)
        searched: dict[Team | _Sequence, int] = {}  # up to which time
        pasts = deque((team, horizon, is_led) for team, horizon in self._past(now))
        while pasts:
            team, horizon, takes_any = pasts.popleft()
            start, searched[team] = searched.get(team, earlier), max(horizon, searched.get(team, earlier))
            for acquired in _between(self._acquired.get(team, []), start, horizon):
                if not (acquired.semantics & _SPACE_BITS[space] and (takes_any or acquired.decides)):
                    continue
                sequence = acquired.sequence
                unseen = _between(sequence.releases, searched.get(sequence, earlier), acquired.record)
                searched[sequence] = max(acquired.record, searched.get(sequence, earlier))
                likely = [_between(sequence.by_team.get(each, []), earlier, acquired.record) for each in theirs]
                for release in chain(*likely, unseen):
                    for giver, released in self._released(release, acquired, space):
                        if released > earlier and giver in theirs:
                            return True
                        if released > searched.get(giver, earlier):
                            pasts.append((giver, released, True))
        return False

    def _released(self, release: _Release, acquired: _Acquisition, space: str) -> list[tuple[Team, int]]:
        is_far = bool((release.record ^ acquired.record) & GROUP)
        horizons = release.horizons[SPACES.index(space), int(is_far)] * (not is_far or _spans_groups(acquired.scope))
        return list(zip(self._teams(release.record), horizons.tolist()))

    def _teams(self, record: int) -> list[Team]:
        return [(size, (record & WHO) // size) for size in self._sizes]

    def _past(self, now: int) -> Iterator[tuple[Team, int]]:
        """Yields each team of a running invocation, with the time up to which it is ordered after that team."""
        met = int(self._subgroup_barrier[self._invocation(now)]), int(self.barrier[group_of(now)])
        return zip(self._teams(now), (now, *met))

    def _invocation(self, records: Records) -> Records:
        state = self._state
        return (group_of(records) - state.first_group) * state.group_size + (records & WHO & ~GROUP)

    def _read_log(self) -> None:
        while self._log:
            entry = self._log.popleft()
            if isinstance(entry, _Step):
                self._read_step(entry)
                continue
            for group in self._unfenced.keys() & set(entry.groups.tolist()):
                for read in self._unfenced[group]:
                    scope = entry.scope if _spans_groups(read.scope) else read.scope
                    self._acquire(read._replace(time=entry.time, scope=scope, semantics=entry.semantics))
                if entry.semantics & _SPACE_BITS["buffer"] and _spans_groups(entry.scope):
                    del self._unfenced[group]

    def _read_step(self, step: _Step) -> None:
        sync = step.sync
        for k, (record, *place) in enumerate(np.stack([step.records, *step.places], axis=1).tolist()):
            if sync.replaces:
                self._sequences.pop(tuple(place), None)
            sequence = self._sequences[tuple(place)]
            teams = self._teams(record)
            for team in teams if sync.decides else ():
                self._looks[place[0], place[1]].setdefault(team, []).append((record, sync))
            if sync.reads and sequence.releases:
                read = _Acquisition(record, record, sequence, sync.scope, _ANY_SPACE, sync.decides)
                if not sync.needs_acquire:
                    self._acquire(read)
                elif sync.semantics & _ACQUIRES:  # just before its own release, so that it passes on what it learns
                    self._acquire(read._replace(time=(record & ~WHO) - 1, semantics=sync.semantics))
                else:
                    self._unfenced[int(group_of(record))].append(read)
            if step.horizons is not None and step.wrote[k]:
                release = _Release(record, step.horizons[k])
                for releases in (sequence.releases, *(sequence.by_team[team] for team in teams)):
                    releases.append(release)

    def _acquire(self, acquired: _Acquisition) -> None:
        for team in self._teams(acquired.record):
            self._acquired[team].append(acquired)


def group_of(records: Records) -> Records:
    return (records & GROUP) >> LOCAL_BITS


def _spans_groups(scope: int) -> bool:
    return scope <= DEVICE or scope == QUEUE_FAMILY


def _coverage(scope: int, semantics: int) -> np.ndarray:
    """Returns for each space whether a release reaches its own group, and whether it reaches the others."""
    reach = _spans_groups(scope) or scope == WORK_GROUP, _spans_groups(scope)
    return np.outer([bool(semantics & flags) for flags in _SPACE_BITS.values()], reach)


def _between(events: list[Event], start: int, end: int) -> Iterator[Event]:
    """Yields the events from `start` to just before `end`, the latest first. Each event begins with its time."""
    first, last = (bisect_left(events, time, key=itemgetter(0)) for time in (start, end))
    return map(events.__getitem__, range(last - 1, first - 1, -1))
