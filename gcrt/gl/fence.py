"""A mark in the GPU's queue, for waiting on the work before it and not on what follows."""

from functools import partial
from types import SimpleNamespace

from .context import Context

_COMMANDS_COMPLETE = 0x9117
_FLUSH = 0x1
_TIMED_OUT, _FAILED = 0x911B, 0x911D
_PATIENCE = 100_000_000  # nanoseconds at a time, so that Ctrl-C gets through


class Fence:
    """For use inside the context."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._sync = context.api.glFenceSync(_COMMANDS_COMPLETE, 0)
        context.adopt(self, SimpleNamespace(release=partial(context.api.glDeleteSync, self._sync)))
        context.api.glFlush()  # the GPU starts now, and not when somebody waits

    def has_passed(self, nanoseconds: int = 0) -> bool:
        status = self._context.api.glClientWaitSync(self._sync, _FLUSH, nanoseconds)
        if status == _FAILED:
            self._context.wait()  # it raises the driver's reason
        return status != _TIMED_OUT

    def wait(self) -> None:
        """Block, with the GIL released."""
        while not self.has_passed(_PATIENCE):
            pass
        self._context.check("finish the GPU's work")
