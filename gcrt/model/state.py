"""What a model keeps on the GPU from one run to the next.

No run writes over state: each leaves new values beside the old ones, which are dropped once it has succeeded.
"""

import threading
from collections import deque
from typing import NamedTuple

from ..executor.feeds import Held
from ..executor.plan import RUNS_IN_FLIGHT
from ..executor.run import Run

Values = dict[int | str, Held]  # by the position of an input, or by the name of a variable


class _Unsettled(NamedTuple):
    """A run whose outcome is not known yet."""

    run: Run
    values: Values  # all of the state, if the run succeeds


class State:
    """A model's state after each of its recent runs. A run holds `lock` from `latest` to `advance`."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._good: Values = {}
        self._unsettled: deque[_Unsettled] = deque()

    def latest(self) -> Values:
        """Returns what the next run starts from. A run that is known to have failed has left nothing."""
        unsettled = self._unsettled
        if any(each.run.error for each in unsettled):
            for each in unsettled:
                each.run.wait()
        elif len(unsettled) > RUNS_IN_FLIGHT:
            unsettled[0].run.wait()
        while unsettled and unsettled[0].run.is_known:
            if unsettled[0].run.error is None:
                self._good = unsettled[0].values
            unsettled.popleft()
        return unsettled[-1].values if unsettled else self._good

    def advance(self, run: Run, values: Values) -> None:
        self._unsettled.append(_Unsettled(run, values))

    def forget(self, prefix: str) -> None:
        """Drops the variables whose names start with `prefix`."""
        for values in (self._good, *(each.values for each in self._unsettled)):
            for name in [key for key in values if isinstance(key, str) and key.startswith(prefix)]:
                del values[name]

    def reset(self) -> None:
        self._unsettled.clear()
        self._good = {}
