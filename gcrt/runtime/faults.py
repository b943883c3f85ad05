"""How a kernel that meets a value it cannot handle tells the host, and which kernel that was."""

from collections.abc import Iterable, Mapping

import numpy as np

from ..core.errors import GCError, InvalidArgumentError
from ..gl.buffer import Buffer, MappedBuffer
from ..gl.context import Context
from .steps import Step
from .storage import Storage


class FaultWord:
    """A word on the device in which kernels report faults, for use inside the context.

    It holds 0, or the largest code of the steps that have faulted. Earlier steps have larger codes.
    """

    def __init__(self, context: Context) -> None:
        self.buffer = MappedBuffer(context, 16) if context.can_map_persistently else Buffer(context, 16)
        self.storage = Storage.at(self.buffer, 0, 16)

    def clear(self) -> None:
        """Reset the word. The GPU must have finished every step that uses it."""
        if isinstance(self.buffer, MappedBuffer):
            self.buffer.bytes[:4] = 0
        else:
            self.buffer.clear()

    def error(self, messages: Mapping[int, str]) -> GCError | None:
        """Return the error to raise, if any, once the GPU has finished the steps that have these `messages`."""
        data = self.buffer.bytes if isinstance(self.buffer, MappedBuffer) else self.buffer.read(0, 4)
        code = int(data[:4].view(np.int32)[0])
        return InvalidArgumentError(messages[code]) if code else None


def fault_messages(steps: Iterable[Step]) -> dict[int, str]:
    """Return the message of each step that can fault, by its code."""
    return {
        step.fault_code: f"{step.kernel.label or step.kernel.shader}: {step.kernel.fault.message}"
        for step in steps
        if step.kernel.fault
    }
