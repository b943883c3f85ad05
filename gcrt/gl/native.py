"""What EGL and OSMesa contexts have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from ctypes import CDLL

from ..core.errors import DeviceError


class NativeContext(ABC):
    """A driver's context. It also serves as ModernGL's function loader."""

    es: bool

    @abstractmethod
    def load_opengl_function(self, name: str) -> int: ...

    @abstractmethod
    def bind(self) -> Callable[[], object]:
        """Make this context current on the calling thread; the result puts back what was current before."""

    @abstractmethod
    def release(self) -> None: ...

    # ModernGL requires these two of a loader. gcrt binds through `bind`, which can restore.
    def __enter__(self) -> None:
        return None

    def __exit__(self, *error: object) -> None:
        return None


def load_library(name: str) -> CDLL:
    try:
        return CDLL(name)
    except OSError:
        raise DeviceError(f"{name} is not installed") from None
