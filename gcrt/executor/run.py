"""One submitted run of a plan."""

from collections.abc import Mapping, Sequence
from itertools import count

import numpy as np

from ..core.errors import DeviceError, GCError
from ..core.outcome import Outcome
from ..gl.context import Context, leaves_contexts
from ..gl.fence import Fence
from ..runtime.faults import FaultWord
from .staging import Staging

_numbers = count()


class Run(Outcome):
    """A run whose work is with the driver. It is made inside the context.

    `doubts` are the runs that its inputs come from. Without a fence it waits for all that the GPU has to do.
    """

    def __init__(
        self,
        context: Context,
        outputs: Staging,
        fault_word: FaultWord | None,
        messages: Mapping[int, str],
        doubts: Sequence[Outcome],
        with_fence: bool,
    ) -> None:
        self.number = next(_numbers)
        self._context = context
        self._batch = context.receipts.close()
        self._fence = Fence(context) if with_fence else None
        self._outputs: Staging | None = outputs
        self._fault_word = fault_word
        self._messages = messages
        self._doubts = doubts
        self._arrays: list[np.ndarray] = []

    @leaves_contexts
    def is_done(self) -> bool:
        """Return whether the run has finished, without waiting."""
        if self.is_known:
            return True
        with self._context:
            return self._fence is None or self._fence.has_passed()

    @leaves_contexts
    def wait(self) -> None:
        """Wait for the run, and fetch its results. Afterwards it no longer needs its workspace."""
        if self.is_known:
            return
        try:
            with self._context:
                self.wait_in_context()
        except DeviceError as error:  # the context is closed or lost
            self._settle(DeviceError(str(error)))

    def wait_in_context(self) -> None:
        if self._outputs is None:  # another thread has just waited
            return
        try:
            if self._fence:
                self._fence.wait()
            else:
                self._context.wait()
            self._settle(self._find_error())
        except DeviceError as error:
            self._settle(DeviceError(str(error)))

    def arrays(self) -> list[np.ndarray]:
        """Wait for the run, and return the fetched outputs. Raises if the run failed."""
        if not self.is_known:
            self.wait()
        self.raise_if_failed()
        return self._arrays

    def take_arrays(self) -> list[np.ndarray]:
        """Return the `arrays`, but only once, so that the run's workspace no longer keeps them alive."""
        arrays = self._arrays if self.is_known and self.error is None else self.arrays()
        self._arrays = []
        return arrays

    def _settle(self, error: GCError | None) -> None:
        if self._outputs is None:
            return
        if error is None:
            self._arrays = self._outputs.read()
        self.error = error
        self.is_known = True
        self._outputs = self._fault_word = self._fence = None
        self._doubts = ()

    def _find_error(self) -> GCError | None:
        if not self._batch.is_known:
            self._context.receipts.check_up_to(self._batch)
        if self._batch.error:
            return self._batch.error
        for earlier in self._doubts:
            earlier.wait()
            if earlier.error:
                return earlier.as_cause()
        return self._fault_word.error(self._messages) if self._fault_word else None
