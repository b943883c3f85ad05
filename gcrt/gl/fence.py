"""A mark in the GPU's queue, for waiting on the work before it and not on what follows."""

from functools import partial
from types import SimpleNamespace

from .context import Context

_PATIENCE = 100_000_000  # nanoseconds at a time, so that Ctrl-C gets through


class Fence:
    """A mark behind the work that has been submitted so far. Make it and use it inside the context."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._sync = context.api.fence()
        context.adopt(self, SimpleNamespace(release=partial(context.api.glDeleteSync, self._sync)))
        context.jobs.flush()  # the GPU starts now, and not when somebody waits

    def has_passed(self) -> bool:
        return self._context.api.has_passed(self._sync)

    def wait(self) -> None:
        """Block, with the GIL released, until the GPU has passed the mark."""
        while not self._context.api.has_passed(self._sync, _PATIENCE):
            pass
        self._context.check("finish the GPU's work")
