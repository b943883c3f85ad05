"""The files under /dev through which drivers reach a GPU."""

import os
from ctypes import c_void_p
from functools import cache
from pathlib import Path

from ..core.errors import DeviceError
from .native import load_library

DEVICES = Path("/dev")
_VENDORS_NODES = ("mali0", "kgsl-3d0", "nvidiactl", "dxg")  # of Arm's, Qualcomm's and NVIDIA's own drivers, and of WSL


def drm_nodes() -> list[Path]:
    """Return the DRM nodes, render nodes first. With Arm's own driver, GBM runs on the display's card."""
    return [*sorted(DEVICES.glob("dri/renderD*")), *sorted(DEVICES.glob("dri/card*"))]


def gpu_nodes() -> list[Path]:
    """Return the files that show that there is a GPU, whether or not its driver opens."""
    vendors = [DEVICES / name for name in _VENDORS_NODES]
    return [*sorted(DEVICES.glob("dri/renderD*")), *filter(os.path.exists, vendors)]


def access_problems() -> list[str]:
    """Return the reasons why this process can reach no GPU, as far as the files tell."""
    nodes = gpu_nodes()
    if not nodes:
        return [f"there is no GPU under {DEVICES}; in a container, pass it in with --device /dev/dri or --gpus all"]
    return [
        f"{node} is closed to this user; join the group that `ls -l {node}` shows, and log in again"
        for node in nodes
        if not os.access(node, os.R_OK | os.W_OK)
    ]


@cache
def gbm_device(node: Path) -> int:
    """Open a GBM device on `node`. It stays open for the life of the process, as its EGL display does."""
    create = load_library("libgbm.so.1").gbm_create_device
    create.restype = c_void_p
    try:
        descriptor = os.open(node, os.O_RDWR)
    except OSError as error:
        raise DeviceError(f"cannot open it: {error.strerror}") from None
    if device := create(descriptor):
        return device
    os.close(descriptor)
    raise DeviceError("GBM has no driver for it")
