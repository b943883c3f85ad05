"""What EGL and OSMesa contexts have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from ctypes import CDLL
from typing import NamedTuple

from ..core.errors import DeviceError

Undo = list[Callable[[], object] | None]

LINEAR = 0  # DRM's modifier for plain rows


class DmabufImage(NamedTuple):
    """One plane of a dma-buf, as a driver imports it. Sizes are in texels, `offset` and `pitch` in bytes."""

    fd: int
    fourcc: int
    width: int
    height: int
    offset: int
    pitch: int
    modifier: int


class NativeContext(ABC):
    """A driver's context. It also serves as ModernGL's function loader."""

    es: bool

    @abstractmethod
    def load_opengl_function(self, name: str) -> int: ...

    @abstractmethod
    def bind(self, undo: Undo) -> None:
        """Make this context current on the calling thread.

        The calls added to `undo`, made last first, put back what was current before. So that Ctrl-C cannot come
        between, they are added ahead of the change, and run no Python code.
        """

    @abstractmethod
    def release(self) -> None: ...

    def make_native_fence(self) -> bool:
        """Make and drop a fence that has a file descriptor, without waiting for it. False if the driver has none."""
        return False

    def import_dmabuf(self, image: DmabufImage, attach: Callable[[int], None]) -> bool:
        """Call `attach` with a handle of the image, which lasts only for that call. False if the driver refuses."""
        return False

    # ModernGL requires these two of a loader. gcrt binds through `bind`, which can restore.
    def __enter__(self) -> None:
        return None

    def __exit__(self, *error: object) -> None:
        return None


def load_library(*names: str) -> CDLL:
    """The first of `names` that is installed."""
    for name in names:
        with suppress(OSError):
            return CDLL(name)
    raise DeviceError(f"{names[0]} is not installed")
