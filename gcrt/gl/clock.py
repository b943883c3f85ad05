"""The GPU's clock. Drivers list timer queries that do not work, so each reading is checked."""

from collections.abc import Callable, Sequence
from ctypes import byref, c_int, c_uint, c_uint64

import numpy as np

from .api import Api

Actions = Sequence[Callable[[], None]]

_TIMESTAMP, _COUNTER_BITS, _RESULT, _DISJOINT = 0x8E28, 0x8864, 0x8866, 0x8FBB
_ATTEMPTS = 3  # a change of the GPU's frequency may spoil one reading of a sound clock


class Clock:
    """The timer queries of a context, which are used only while their readings make sense.

    Use it inside the context.
    """

    def __init__(self, api: Api, es: bool, extensions: frozenset[str]) -> None:
        self._api = api
        self._es = es
        bits = c_int()
        if not es or "GL_EXT_disjoint_timer_query" in extensions:
            api.glGetQueryiv(_TIMESTAMP, _COUNTER_BITS, byref(bits))
            api.glGetError()  # a driver that times only intervals rejects the question
        self.is_trusted = bits.value > 0

    def durations(self, actions: Actions, wait: Callable[[], None], rounds: int) -> np.ndarray | None:
        """Return each action's median nanoseconds over `rounds` runs of them all, or None if the clock is not sound.

        A clock that has failed is not asked again, so that later times can be compared with each other.
        """
        readings: list[np.ndarray] = []
        failures = 0
        while self.is_trusted and len(readings) < rounds:
            self._was_disjoint()  # asking clears the flag
            intervals = np.diff(np.array(self._read(actions, wait), np.uint64).view(np.int64))
            if self._was_disjoint() or (intervals < 0).any():
                failures += 1
                self.is_trusted = failures < _ATTEMPTS
            else:
                readings.append(intervals)
        if not self.is_trusted:
            return None
        medians: np.ndarray = np.median(readings, axis=0)
        self.is_trusted = bool(medians.all())
        return medians if self.is_trusted else None

    def _read(self, actions: Actions, wait: Callable[[], None]) -> list[int]:
        """Return the time before the first action and after each. The GPU finishes before the queries are deleted."""
        api = self._api
        queries = (c_uint * (len(actions) + 1))()
        api.glGenQueries(len(queries), queries)
        try:
            api.glQueryCounter(queries[0], _TIMESTAMP)
            for query, action in zip(queries[1:], actions):
                action()
                api.glQueryCounter(query, _TIMESTAMP)
            wait()
            times = [c_uint64() for _ in queries]
            for query, time in zip(queries, times):
                api.glGetQueryObjectui64v(query, _RESULT, byref(time))
            return [time.value for time in times]
        finally:
            api.glDeleteQueries(len(queries), queries)

    def _was_disjoint(self) -> bool:
        """Whether the clock has jumped since the last call. Only ES tells."""
        return self._es and bool(self._api.integer(_DISJOINT))
