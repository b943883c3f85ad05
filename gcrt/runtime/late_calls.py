"""Calls that look up a size, or the place of a storage, only as they are made. Each can be frozen to what it is now."""

import struct
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from functools import partial

from ..core.sizes import identity, now
from ..gl.program import Program
from ..gl.receipts import Receipts
from .kernel import ROUND_UNIFORM
from .storage import Storage

Call = Callable[[], object]

_ROUNDS_IN_A_JOB = 32  # at most, as drivers hold work back until a job ends


class LateCall(ABC):
    """A GL call whose arguments may change from run to run."""

    key: Hashable  # equal for calls that always do the same

    @abstractmethod
    def frozen(self) -> Call: ...

    def receipts(self) -> int:
        """Return how many receipts the frozen call leaves."""
        return 0

    def __call__(self) -> None:
        self.frozen()()


class LateUniform(LateCall):
    """A call that sets a uniform to sizes that vary."""

    def __init__(self, program: Program, name: str, sizes: tuple[int, ...]) -> None:
        self.key = (program, name, identity(sizes))
        self._write = program.writer(name)
        self._pack = struct.Struct(f"{len(sizes)}i").pack
        self._sizes = sizes

    def frozen(self) -> Call:
        return partial(self._write, self._pack(*map(now, self._sizes)))


class LateDispatch(LateCall):
    """A dispatch whose count of groups along x varies."""

    def __init__(self, program: Program, groups: int) -> None:
        self.key = (program, identity(groups))
        self._program = program
        self._groups = groups

    def frozen(self) -> Call:
        count = now(self._groups)
        return partial(self._program.dispatch, count, 1, 1) if count else _nothing

    def receipts(self) -> int:
        return int(self._program.leaves_receipt and now(self._groups) > 0)

    def __call__(self) -> None:
        self.frozen()()
        self._program.context.receipts.expect(self.receipts())


class LateRounds(LateDispatch):
    """All the dispatches of a kernel with `rounds`. `work` is that of all the rounds together."""

    def __init__(self, program: Program, groups: int, rounds: int, work: int) -> None:
        super().__init__(program, groups)
        self.key = (program, identity((groups, rounds, work)))
        self._rounds = rounds
        self._work = work

    def frozen(self) -> Call:
        context = self._program.context
        rounds = now(self._rounds)
        affordable = context.device.family.work_budget * rounds // max(now(self._work), 1)
        in_a_job = min(max(affordable, 1), _ROUNDS_IN_A_JOB)
        dispatch = super().frozen()
        barrier = context.barrier(context.quirks.hazard_bits)
        count = self._program.writer(ROUND_UNIFORM)
        pack = struct.Struct("i").pack

        def play() -> None:
            for number in range(rounds):
                if number:
                    barrier()
                    if number % in_a_job == 0:
                        context.jobs.end()
                count(pack(number))
                dispatch()

        return play

    def receipts(self) -> int:
        return super().receipts() * int(now(self._rounds))


class LateBind(LateCall):
    """A call that binds a range of a storage that moves or, with no `size`, all of it."""

    def __init__(self, storage: Storage, slot: int, offset: int, size: int | None, texels: str | None) -> None:
        self.key = (storage, slot, offset, size, texels)
        self._storage = storage
        self._slot = slot
        self._offset = offset
        self._size = size
        self._texels = texels

    def frozen(self) -> Call:
        storage = self._storage
        assert storage.buffer
        size = self._size or storage.room
        return storage.buffer.quick_binder(self._slot, storage.offset + self._offset, size, self._texels)


class Replay:
    """Recorded calls, to be made many times. The late ones are frozen anew only when what they look up has changed."""

    def __init__(self, calls: Sequence[Call], receipts: Receipts) -> None:
        self.calls = [*calls, _nothing]
        self._receipts = receipts
        self.has_places = False
        places: dict[Hashable, tuple[LateCall, list[int]]] = {}
        for position, call in enumerate(calls):
            if isinstance(call, LateCall):
                places.setdefault(call.key, (call, []))[1].append(position)
        self._binds = [pair for pair in places.values() if isinstance(pair[0], LateBind)]
        self._others = [pair for pair in places.values() if not isinstance(pair[0], LateBind)]

    def freeze_sizes(self) -> None:
        self._freeze(self._others)
        receipts = sum(late.receipts() * len(positions) for late, positions in self._others)
        self.calls[-1] = partial(self._receipts.expect, receipts)

    def freeze_places(self) -> None:
        self.has_places = True
        self._freeze(self._binds)

    def thaw_places(self) -> None:
        """Undo `freeze_places`, as a frozen call keeps its buffer alive."""
        for late, positions in self._binds:
            for position in positions:
                self.calls[position] = late
        self.has_places = False

    def _freeze(self, pairs: list[tuple[LateCall, list[int]]]) -> None:
        calls = self.calls
        for late, positions in pairs:
            call = late.frozen()
            for position in positions:
                calls[position] = call


def _nothing() -> None:
    pass
