"""Race detection: who last touched each word, and whether that is ordered before the present access."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from .ordering import GROUP, LOCAL_BITS, WHO, Order, Sync, group_of
from .state import Race, RunState, Sighting
from .values import GROUPS, sparse_zeros

READ, WRITE, ATOMIC = "reads", "writes", "atomically updates"
PEEK = "looks at"  # a read that expects atomics to change the word meanwhile
_CONFLICTS = {READ: (WRITE, ATOMIC), WRITE: (WRITE, READ, ATOMIC, PEEK), ATOMIC: (WRITE, READ), PEEK: (WRITE,)}
_MOST_REPORTS = 8  # for one access


class Access(NamedTuple):
    """One instruction's access to a memory."""

    kind: str
    line: int
    name: str
    basis: int  # of the address
    coherent: bool = True
    sync: Sync | None = None
    is_led: bool = False  # its address comes from what an atomic found
    steers: int = 0  # the line of a barrier that each invocation reaches or not by what it reads here


class _Touch(NamedTuple):
    """An access as it was made."""

    access: Access
    bits: tuple[np.ndarray, np.ndarray] | None  # if it is not to whole words: its records, and the bits of each


class Shadow:
    """The race detector of one memory.

    For each word and kind of access it remembers the latest access, the latest by another invocation, and one by
    another group.
    """

    def __init__(self, state: RunState, order: Order, space: str, size: int, where: Callable[[int], str]) -> None:
        self._state = state
        self._order = order
        self._space = space
        self._size = size
        self._where = where
        self._records: dict[str, list[np.ndarray]] = {}
        self._touches: dict[int, _Touch] = {}  # by time
        self._number = order.memories
        order.memories += 1
        self._pattern: tuple = ()  # who touched which words in the latest access
        self._repeated: set[Access] = set()  # the accesses in a row that had that pattern

    def touch(
        self,
        access: Access,
        words: np.ndarray,
        invocations: np.ndarray,
        changes: np.ndarray | None = None,
        bits: np.ndarray | None = None,
    ) -> None:
        """Records that `invocations` access `words`, pair by pair, or only these `bits` of them, and reports any race.

        A write that `changes` nothing races with no other write, and such an atomic releases nothing.
        """
        state, order = self._state, self._order
        pattern = order.last_sync, state.first_group, words.tobytes(), invocations.tobytes()
        if pattern != self._pattern:
            self._pattern = pattern
            self._repeated = set()
        elif access in self._repeated and bits is None and not (access.sync and order.is_heard):
            return  # a loop that works on the same words again can show nothing new
        self._repeated.add(access)
        groups = state.group[invocations]
        now = order.tick() | groups << LOCAL_BITS | state.local_index[invocations]
        self._touches[order.time] = _Touch(access, None if bits is None else (now, bits))
        barrier = order.barrier[groups]
        for kind in _CONFLICTS[access.kind]:
            since = barrier
            if kind == WRITE and access.kind != WRITE and self._space != "shared":
                since = np.minimum(barrier, order.fence[self._space][groups])  # barrier() orders only shared memory
            for records in self._records.get(kind, ()):
                earlier = records[words]
                apart = earlier ^ now
                racing = ((apart & WHO) != 0) & (earlier > since)
                if self._space != "shared":
                    racing |= ((apart & GROUP) != 0) & (earlier != 0)
                if kind == access.kind == WRITE and changes is not None:
                    racing &= changes
                if np.count_nonzero(racing):
                    self._report(access, words[racing], earlier[racing], now[racing])
        if access.kind == READ and not access.coherent and WRITE in self._records:
            self._check_visible(access, words, self._records[WRITE][0][words], now)
        self._record(access.kind, words, now)
        if access.sync and order.is_heard:
            written = self._records[WRITE][0][words] if WRITE in self._records else 0 * words
            wrote = changes if access.kind == ATOMIC and changes is not None else np.ones(len(words), bool)
            order.pass_atomic(access.sync, [np.full(len(words), self._number), words, written], invocations, now, wrote)

    def _check_visible(self, access: Access, words: np.ndarray, written: np.ndarray, now: np.ndarray) -> None:
        """Reports a read of another invocation's write, which without `coherent` may never be seen."""
        is_foreign = (((written ^ now) & WHO) != 0) & (written != 0)
        if not np.count_nonzero(is_foreign):
            return
        state, k = self._state, int(is_foreign.argmax())
        other = self._touches[written[k] & ~WHO].access
        message = (
            f"{self._who(now[k])} reads what {self._who(written[k])} wrote to `{access.name}` at "
            f"{state.place(other.line, access.line)}, but may not see it; declare the {self._space} coherent"
        )
        basis = access.basis | other.basis | (GROUPS if group_of(now[k] | written[k]) else 0)
        state.report(Sighting("not-coherent", access.line, access.name, message, basis))

    def collide(self, access: Access, words: np.ndarray, invocations: np.ndarray, lost: np.ndarray) -> None:
        """Reports the `lost` writes, which were just recorded and gave way to another invocation's value."""
        latest = self._records[WRITE][0][words[lost]]
        writers = invocations[lost]
        losers = latest & ~WHO | self._state.group[writers] << LOCAL_BITS | self._state.local_index[writers]
        self._report(access, words[lost], losers, latest)

    def _record(self, kind: str, words: np.ndarray, now: np.ndarray) -> None:
        """Remembers the accesses `now`. One that they displace is kept if it is from another invocation or group."""
        if kind not in self._records:
            self._records[kind] = [sparse_zeros(self._size, np.int64)]
        records = self._records[kind]
        before = records[0][words]
        records[0][words] = now
        latest = records[0][words]
        for displaced in (before, now):
            apart = (displaced ^ latest) * (displaced != 0)
            for slot, field in enumerate((WHO, GROUP), 1):
                other = (apart & field) != 0
                if not np.count_nonzero(other):
                    break
                if slot == len(records):
                    records.append(sparse_zeros(self._size, np.int64))
                records[slot][words[other]] = displaced[other]

    def _report(self, access: Access, words: np.ndarray, earlier: np.ndarray, now: np.ndarray) -> None:
        """Reports those of the pairs without a barrier between them that nothing else orders."""
        for k in islice(self._unordered(access, words, earlier, now), _MOST_REPORTS):
            self._state.report(self._sighting(access, int(words[k]), int(earlier[k]), int(now[k])))

    def _unordered(self, access: Access, words: np.ndarray, earlier: np.ndarray, now: np.ndarray) -> Iterator[int]:
        """Yields the position of one racing pair for each earlier access, from within a group where possible."""
        apart = ~self._order.within_subgroup(earlier, now)
        times = earlier & ~WHO
        for time in np.unique(times[apart]).tolist():
            other = self._touches[time].access
            kinds = {access.kind, other.kind}
            if WRITE in kinds and access.sync and other.sync and kinds != {WRITE}:
                continue  # a flag that is raised while others look
            pairs = np.flatnonzero(apart & (times == time))
            if WRITE not in kinds:
                pairs = pairs[self._bits(earlier[pairs]) & self._bits(now[pairs]) != 0]
            pairs = pairs[np.argsort((earlier[pairs] ^ now[pairs]) & GROUP != 0, kind="stable")]
            racing = (k for k in pairs if not self._follows(access, other, int(words[k]), int(earlier[k]), int(now[k])))
            yield from islice(racing, 1)

    def _bits(self, records: np.ndarray) -> np.ndarray:
        """Returns the bits that each of these records, which are all of one time, has accessed."""
        partial = self._touches[int(records[0]) & ~WHO].bits
        return ~np.zeros(len(records), np.uint64) if partial is None else partial[1][partial[0].searchsorted(records)]

    def _follows(self, access: Access, other: Access, word: int, earlier: int, now: int) -> bool:
        """Whether atomics order the access `now` after `earlier`."""
        order = self._order
        if not order.is_heard:
            return False
        is_counted = other.sync and not (access.steers or other.steers)
        if is_counted and order.has_looked_since((self._number, word), earlier, now, access.kind == WRITE):
            return True
        return order.handed_over(self._space, earlier, now, access.is_led)

    def _sighting(self, access: Access, word: int, earlier: int, now: int) -> Sighting:
        state = self._state
        other = self._touches[earlier & ~WHO].access
        between_groups = (earlier ^ now) & GROUP
        basis = access.basis | other.basis | (GROUPS if between_groups or group_of(now) else 0)
        for reader, changer in ((access, other), (other, access)):
            if reader.steers and changer.kind == ATOMIC:
                return unsteady_barrier(state, reader.steers, reader.name, reader.line, changer.line, basis)
        if between_groups and self._order.is_heard:
            fence = f"memoryBarrier{self._space.title()}()"
            remedy = f"nothing orders different work groups but {fence} and then an atomic that the other waits for"
        elif between_groups:
            remedy = "nothing orders different work groups"
        elif earlier < self._order.barrier[group_of(now)]:
            remedy = f"the barrier() between them needs a memoryBarrier{self._space.title()}() before it"
        else:
            remedy = "no barrier() lies between them"
        message = (
            f"race on `{access.name}`{self._where(word)}: {self._who(now)} {access.kind} it at "
            f"{state.place(access.line, access.line)} and {self._who(earlier)} {other.kind} it at "
            f"{state.place(other.line, access.line)}; {remedy}"
        )
        rule = "shared-race" if self._space == "shared" else "buffer-race"
        return Sighting(rule, access.line, access.name, message, basis, Race(other.line, access.kind == other.kind))

    def _who(self, record: int) -> str:
        return self._state.name_in_group(int(group_of(record)), int(record) & ((1 << LOCAL_BITS) - 1))


def unsteady_barrier(state: RunState, line: int, name: str, read_line: int, change_line: int, basis: int) -> Sighting:
    """Returns the fault of a barrier that depends on a word which another invocation may be changing."""
    message = (
        f"whether an invocation reaches this barrier depends on `{name}`, which each reads for itself at "
        f"{state.place(read_line, line)} while another may change it at {state.place(change_line, line)}; "
        "let one invocation read it into a shared variable, or guard the work instead of the barrier"
    )
    return Sighting("divergent-barrier", line, "", message, basis)
