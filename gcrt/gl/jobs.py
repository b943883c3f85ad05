"""Jobs: the work that a driver hands to the operating system in one piece, and that a watchdog times."""

from collections.abc import Callable, Sequence

from .api import Api
from .native import NativeContext


class Jobs:
    """The count of the work in a context's open job, which may span many recordings. Use it inside the context."""

    def __init__(self, api: Api, native: NativeContext, merges_flushes: bool) -> None:
        self.flush_ends_job = not merges_flushes
        self.is_idle = True  # whether the GPU is known to have finished all that it was given
        self._api = api
        self._native = native
        self._work = 0

    @property
    def end(self) -> Callable[[], object]:
        """The call that ends a job."""
        return self._api.glFlush if self.flush_ends_job else self._force_submit

    def admit(self, works: Sequence[int], budget: int) -> None:
        """Count the work of the calls that come next, which end a job between each two of `works`.

        The first amount joins the open job if it fits the `budget`, and the last one's job stays open.
        """
        self.is_idle = False
        if self._work and self._work + works[0] > budget:
            self.end()
            self._work = 0
        self._work = works[-1] if len(works) > 1 else self._work + works[0]

    def flush(self) -> None:
        """Have the GPU start."""
        self._api.glFlush()
        if self.flush_ends_job:
            self._work = 0

    def note_idle(self) -> None:
        """Note that the GPU has finished all its work."""
        self.is_idle = True
        self._work = 0

    def _force_submit(self) -> None:
        """End a job on freedreno, which holds work back until somebody waits for it or asks for a native fence."""
        if self._native.make_native_fence():
            self._api.glFlush()
        else:
            self._api.glFinish()
