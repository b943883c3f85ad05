"""GL drivers do not survive fork, so a child process keeps away from its parent's."""

import os
from ctypes import CDLL

from ..core.errors import DeviceError

_driver_pid: int | None = None  # the process that first used the driver


def claim_driver() -> None:
    """Note that this process uses the driver. Raise in a forked child, which would hang as soon as it did."""
    global _driver_pid
    if _driver_pid is None:
        _driver_pid = os.getpid()
        if hasattr(os, "register_at_fork"):  # Windows has no fork
            os.register_at_fork(after_in_child=_skip_driver_teardown)
    elif _driver_pid != os.getpid():
        raise DeviceError(
            "this process was forked after gcrt opened the GPU, and GL drivers do not survive fork; "
            "start workers with multiprocessing.get_context('spawn')"
        )


def _skip_driver_teardown() -> None:
    """Have a child flush its files and exit before NVIDIA's exit handlers free the parent's GPU resources."""
    libc = CDLL(None)
    if hasattr(libc, "on_exit"):  # glibc, which that driver needs
        libc.on_exit(libc._exit, None)
        libc.on_exit(libc.fcloseall, None)
