"""This process's own memory: arrays at an address, and the C library's heap."""

import ctypes
import math
import sys
from collections.abc import Callable
from functools import cache

import numpy as np

from ..core.types import Shape

_Memory = ctypes.c_uint8 * sys.maxsize  # one type for all sizes: each type is a reference cycle


def bytes_at(address: int, size: int) -> np.ndarray:
    """Return the bytes at `address` as an array, which does not own them. Nothing can check that they are there."""
    return np.frombuffer(memoryview(_Memory.from_address(address)), np.uint8, size)


def array_at(address: int, shape: Shape, dtype: np.dtype) -> np.ndarray:
    return bytes_at(address, math.prod(shape) * dtype.itemsize).view(dtype).reshape(shape)


def return_freed_memory() -> None:
    """Give freed memory back to the system. glibc keeps blocks of up to 32 MiB, which a board's GPU may need."""
    if trim := _malloc_trim():
        trim(0)


@cache
def _malloc_trim() -> Callable[[int], int] | None:
    """Return glibc's malloc_trim, or None. It is not looked up on import, which must work on Windows too."""
    return getattr(ctypes.CDLL(None), "malloc_trim", None)
