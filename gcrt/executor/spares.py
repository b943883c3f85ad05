"""Buffers for values that outlast a run. A new buffer costs a driver more than a small network does."""

import weakref
from collections import deque

from ..core.types import next_power_of_two, round_up
from ..gl.buffer import Buffer
from ..gl.context import Context
from ..runtime.storage import ALIGNMENT, Storage

_MOST_KEPT = 128  # of each size
_LEAST_KEPT = 2


class _Lease:
    """A claim on a buffer, which is free again once no storage refers to the claim."""

    loan: "_Loan"


class _Loan(weakref.ref):
    """A weak reference to a lease. It frees the buffer with no Python code, which could swallow a Ctrl-C."""

    buffer: Buffer


class Spares:
    """Free buffers, by size. Work runs in order, so a buffer can be taken while earlier work still reads it."""

    def __init__(self, kept_bytes: int = 1 << 40) -> None:
        """Beyond `kept_bytes` of one size, a buffer that comes back is released."""
        self._kept_bytes = kept_bytes
        self._free: dict[int, deque[_Loan]] = {}

    def take(self, context: Context, size: int, room: int) -> Storage:
        """Return a storage of `size` bytes, in a buffer of `room` bytes."""
        free = self._free.get(room)
        if free is None:
            kept = min(max(self._kept_bytes // room, _LEAST_KEPT), _MOST_KEPT)
            free = self._free[room] = deque(maxlen=kept)
        try:
            buffer = free.pop().buffer
        except IndexError:
            buffer = Buffer(context, room)
        if buffer.is_freed:  # by the caller who had it
            return self.take(context, size, room)
        storage = Storage.at(buffer, 0, size)
        storage.lease = lease = _Lease()
        lease.loan = _Loan(lease, free.append)
        lease.loan.buffer = buffer
        return storage

    def clear(self) -> None:
        for free in self._free.values():
            free.clear()
        self._free.clear()


def room_to_vary(size: int) -> int:
    """Round a size up to one of two for each doubling, so that values whose size varies can share buffers."""
    return round_up(max(size, 1), max(next_power_of_two(size) // 4, ALIGNMENT))
