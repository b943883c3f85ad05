"""What `Model.submit` returns."""

import threading
from collections.abc import Callable

import numpy as np

from ..core.errors import GCError
from ..executor.run import Run
from ..gl.fork import claim_driver


class Pending:
    """A run that `Model.submit` has started, and whose results can be fetched later.

    It may be dropped at any time, and it stays valid after its model is closed.
    """

    def __init__(self, run: Run, by_name: Callable[[list[np.ndarray]], dict[str, np.ndarray]]) -> None:
        self._run = run
        self._by_name = by_name
        self._lock = threading.Lock()
        self._results: dict[str, np.ndarray] | None = None

    def done(self) -> bool:
        """Returns whether the run has ended, so that `result` would return at once."""
        return self._run.is_done()

    def result(self) -> dict[str, np.ndarray]:
        """Waits for the run, and returns its arrays by output name. If the run failed, this raises its error."""
        claim_driver()  # in a forked child the lock may never be released
        with self._lock:
            if self._results is None:
                self._results = self._by_name(self._run.arrays())
                self._run.take_arrays()  # only now, so that Ctrl-C loses nothing
            return self._results


class Failed(Pending):
    """A run that failed in a segment before its last."""

    def __init__(self, error: GCError) -> None:
        self._error = error

    def done(self) -> bool:
        return True

    def result(self) -> dict[str, np.ndarray]:
        raise self._error
