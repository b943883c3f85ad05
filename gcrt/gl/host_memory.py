"""Memory of this process that is known only by its address."""

import ctypes
import math
import sys

import numpy as np

from ..core.types import Shape

_Memory = ctypes.c_uint8 * sys.maxsize  # one type for all sizes: each type is a reference cycle


def bytes_at(address: int, size: int) -> np.ndarray:
    """Return the bytes at `address` as an array, which does not own them. Nothing can check that they are there."""
    return np.frombuffer(memoryview(_Memory.from_address(address)), np.uint8, size)


def array_at(address: int, shape: Shape, dtype: np.dtype) -> np.ndarray:
    return bytes_at(address, math.prod(shape) * dtype.itemsize).view(dtype).reshape(shape)
