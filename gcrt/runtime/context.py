"""`GCRuntimeContext`: a device of one's own, beside the default one."""

from ..core.types import require_kind
from .library import GCKernelLibrary
from .scheduler import GCScheduler
from .storage import Storage


class GCRuntimeContext:
    """A device of one's own, with its own scheduler and kernel library.

    Pass it as `ctx` to tensors and functions. The arguments are those of `GCScheduler.default_init`. Leaving a `with`
    block closes it.
    """

    def __init__(self, device: str | int | None = None, context: str | None = None, profile: str | None = None) -> None:
        self._scheduler = GCScheduler()
        self._library = GCKernelLibrary(self._scheduler)
        self._scheduler.default_init(device, context, profile)
        self._context = self._scheduler.context

    def __enter__(self) -> "GCRuntimeContext":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def gpu_scheduler(self) -> GCScheduler:
        """Return the scheduler."""
        return self._scheduler

    def set_gpu_scheduler(self, scheduler: GCScheduler) -> None:
        """Use another scheduler for the tensors and functions that are made from now on."""
        self._scheduler = require_kind(scheduler, GCScheduler, "scheduler")

    def kernel_library(self) -> GCKernelLibrary:
        """Return the kernel library."""
        return self._library

    def close(self) -> None:
        """Free the context with all its tensors and programs. Any later use of them raises."""
        self._context.close()
        Storage.touch()


Owner = GCRuntimeContext | GCScheduler | None


def scheduler_of(ctx: Owner, name: str = "ctx") -> GCScheduler:
    """Return the scheduler that a `ctx` argument stands for. None stands for the default one."""
    if ctx is None or isinstance(ctx, GCScheduler):
        return ctx or GCScheduler.get()
    return require_kind(ctx, GCRuntimeContext, name).gpu_scheduler()
