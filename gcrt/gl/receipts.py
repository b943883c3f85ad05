"""Proof that dispatches ran. Many drivers skip one that they cannot compile, or kill a long job, and report nothing.

So every shader counts itself as it ends, and whenever the host has waited for the GPU it compares that count with its
own. The count is an atomic counter, which takes none of a shader's storage blocks.
"""

import re
from collections import deque
from ctypes import c_uint32
from typing import TYPE_CHECKING

from ..core.errors import DeviceError
from ..core.outcome import Outcome
from .api import Api

if TYPE_CHECKING:
    import moderngl

WAS_RESET = "the GPU was reset and its memory is lost; start the program again"

RECEIPT_COUNTER = "gcrt_receipts"  # as `_COUNTING_MAIN` declares it

_ATOMIC_COUNTER_BUFFER = 0x92C0
_COUNTERS = 32
_PITCH = 256  # bytes between them, which any driver can bind

_MAIN = re.compile(r"main\b(?<!\wmain)")  # the whole word; with a leading \b the search is many times slower
_COUNTING_MAIN = """
layout(binding = 0) uniform highp atomic_uint gcrt_receipts;
void main() {
    gcrt_main();
    if (gl_GlobalInvocationID + 1u == gl_NumWorkGroups * gl_WorkGroupSize) atomicCounterIncrement(gcrt_receipts);
}
"""


def with_receipt(text: str) -> str:
    """Return the shader with a `main` whose last invocation adds one to the counter. Lines keep their numbers."""
    return _MAIN.sub("gcrt_main", text) + _COUNTING_MAIN


class Batch(Outcome):
    """The outcome of some dispatches that are counted together, in one counter."""

    def __init__(self, counter: int) -> None:
        self.counter = counter
        self.dispatched = 0


class Receipts:
    """The counters of a context's dispatches, for use inside the context.

    Batches take turns with the counters, so one can be checked while later ones run. With `loss_is_reset`, the driver
    loses work only in a reset of the GPU, after which no result can be trusted.
    """

    def __init__(self, gl: "moderngl.Context", api: Api, can_map_persistently: bool, loss_is_reset: bool) -> None:
        size = _COUNTERS * _PITCH
        self._api = api
        self._loss_is_reset = loss_is_reset
        self._was_reset = False
        self._buffer = gl.buffer(reserve=size, dynamic=True)
        self._address = api.map_persistently(self._buffer.glo, size) if can_map_persistently else None
        self._counted = list(map(self._read, range(_COUNTERS)))  # each at its last check; none is zeroed
        self._closed: deque[Batch] = deque()  # batches that have ended but are not yet checked, the oldest first
        self._bound: int | None = None  # the counter that is bound
        self.batch = Batch(0)

    def bind(self) -> None:
        """Bind the present batch's counter, before dispatches."""
        batch = self.batch
        if self._bound != batch.counter:
            self._api.glBindBufferRange(_ATOMIC_COUNTER_BUFFER, 0, self._buffer.glo, batch.counter * _PITCH, _PITCH)
            self._bound = batch.counter

    def expect(self, dispatches: int) -> None:
        """Count dispatches after they were made, so that Ctrl-C in between raises no false alarm."""
        self.batch.dispatched += dispatches

    def close(self) -> Batch:
        """End the present batch, and start the next."""
        batch = self.batch
        self.batch = Batch((batch.counter + 1) % _COUNTERS)
        self._closed.append(batch)
        if len(self._closed) == _COUNTERS:
            self._api.glFinish()
            self.check_up_to(batch)
        return batch

    def check_up_to(self, last: Batch) -> None:
        """Make the outcome of `last` known, and of the batches before it. The GPU has finished them."""
        while self._closed and not last.is_known:
            self._check(self._closed[0])
            self._closed.popleft()
        if not self._closed and self._bound is not None:  # that counter is free again, or else the present batch's
            self.batch.counter = self._bound

    def check_all(self) -> None:
        """Check every batch, once the GPU has finished.

        Only a failure of the present batch raises here. Whoever closed an earlier batch reports its outcome.
        """
        present = self.close() if self.batch.dispatched else None
        if self._closed:
            self.check_up_to(self._closed[-1])
        if present and present.error:
            present.raise_if_failed()

    def _check(self, batch: Batch) -> None:
        if batch.is_known:
            return
        counted = self._read(batch.counter)
        ran = (counted - self._counted[batch.counter]) % (1 << 32)
        if self._was_reset or (ran < batch.dispatched and self._loss_is_reset):
            self._was_reset = True
            batch.error = DeviceError(WAS_RESET)
        elif ran < batch.dispatched:
            batch.error = DeviceError(
                f"the GPU ran only {ran} of {batch.dispatched} dispatches, so the results are lost: its driver could "
                "not compile a shader, or ended a job for taking too long. Look for a GPU fault or timeout in `dmesg`, "
                "and run `gcrt selftest`"
            )
        batch.is_known = True
        self._counted[batch.counter] = counted

    def _read(self, counter: int) -> int:
        if self._address:
            return c_uint32.from_address(self._address + counter * _PITCH).value
        return c_uint32.from_buffer_copy(self._buffer.read(4, counter * _PITCH)).value
