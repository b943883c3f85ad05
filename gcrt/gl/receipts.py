"""Proof that dispatches ran. Many drivers skip one that they cannot compile, or kill a long job, and report nothing.

So every shader counts itself as it ends, and whenever the host has waited for the GPU it compares that count with its
own. The count is an atomic counter, which takes none of a shader's storage blocks.
"""

import re
import struct
from collections.abc import Callable
from ctypes import string_at
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from ..core.errors import DeviceError
from .api import Api

if TYPE_CHECKING:
    import moderngl

_ATOMIC_COUNTER_BUFFER = 0x92C0
_COUNTER = struct.Struct("=I")

_COUNTING_MAIN = """
layout(binding = 0) uniform highp atomic_uint gcrt_receipts;
void main() {
    gcrt_main();
    if (gl_GlobalInvocationID + 1u == gl_NumWorkGroups * gl_WorkGroupSize) atomicCounterIncrement(gcrt_receipts);
}
"""


def with_receipt(text: str) -> str:
    """A shader whose last invocation adds one to the counter. Its lines keep their numbers."""
    return re.sub(r"\bmain\b", "gcrt_main", text) + _COUNTING_MAIN


@dataclass
class Batch:
    """The work between two waits for the GPU."""

    lost: bool = False  # whether any of it did not run


class Receipts:
    """For use inside the context."""

    def __init__(self, gl: "moderngl.Context", api: Api, can_map_for_good: bool) -> None:
        self.batch = Batch()
        self._counter = gl.buffer(reserve=_COUNTER.size, dynamic=True)
        self._read: Callable[[], bytes] = self._counter.read
        if can_map_for_good:  # reading then takes no call to the driver
            self._read = partial(string_at, api.map_for_good(self._counter.glo, _COUNTER.size), _COUNTER.size)
        (self._counted,) = _COUNTER.unpack(self._read())  # the counter at the last check; it starts anywhere
        self._dispatched = 0  # since then
        api.glBindBufferBase(_ATOMIC_COUNTER_BUFFER, 0, self._counter.glo)

    def expect(self, dispatch: Callable[[], None]) -> None:
        dispatch()
        self._dispatched += 1  # afterwards, so that Ctrl-C in between raises no false alarm

    def check(self) -> None:
        """Raise if a dispatch since the last check did not run. The GPU has finished."""
        if not self._dispatched:
            return
        (counted,) = _COUNTER.unpack(self._read())
        dispatched, self._dispatched = self._dispatched, 0
        ran = (counted - self._counted) % (1 << 32)
        self._counted = counted
        batch, self.batch = self.batch, Batch()
        if ran < dispatched:
            batch.lost = True
            raise DeviceError(
                f"the GPU ran only {ran} of {dispatched} dispatches, so the results are lost: its driver could not "
                "compile a shader, or ended a job for taking too long. Look for a GPU fault or timeout in `dmesg`, and "
                "run `gcrt selftest`"
            )
