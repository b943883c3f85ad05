"""Element types, and the shape and type that describe an array."""

import math
from collections.abc import Iterable
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from .errors import InvalidArgumentError, UnsupportedError, require

Shape = tuple[int, ...]

F16: np.dtype = np.dtype(np.float16)
F32: np.dtype = np.dtype(np.float32)
I32: np.dtype = np.dtype(np.int32)
I64: np.dtype = np.dtype(np.int64)
BOOL: np.dtype = np.dtype(np.bool_)


class Spec(NamedTuple):
    """An array without its values."""

    shape: Shape
    dtype: np.dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class DataType(Enum):
    UNKNOWN = 0
    U8 = 1
    S8 = 2
    U16 = 3
    S16 = 4
    S32 = 5
    F16 = 6
    F32 = 7

    @property
    def dtype(self) -> np.dtype:
        require(self is not DataType.UNKNOWN, "the data type is UNKNOWN; give one, such as DataType.F32")
        return np.dtype(_NUMPY_NAMES[self])

    @classmethod
    def of(cls, dtype: Any) -> "DataType":
        name = np.dtype(dtype).name
        for data_type, known in _NUMPY_NAMES.items():
            if known == name:
                return data_type
        names = ", ".join(dict.fromkeys(_NUMPY_NAMES.values()))
        raise InvalidArgumentError(f"a tensor cannot hold {name}; convert the array with astype() to one of {names}")


_NUMPY_NAMES = {
    DataType.U8: "uint8",
    DataType.S8: "int8",
    DataType.U16: "uint16",
    DataType.S16: "int16",
    DataType.S32: "int32",
    DataType.F16: "float16",
    DataType.F32: "float32",
}


class DataLayout(Enum):
    UNKNOWN = 0
    NCHW = 1
    NHWC = 2


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(a: int, multiple: int) -> int:
    return ceil_div(a, multiple) * multiple


def next_power_of_two(a: int) -> int:
    return 1 << max(a - 1, 0).bit_length()


def normalize_axis(axis: int, rank: int) -> int:
    require(-rank <= axis < rank, f"axis {axis} is outside a tensor of rank {rank}")
    return int(axis) % rank


def broadcast_shapes(shapes: Iterable[Shape]) -> Shape:
    shapes = list(shapes)
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " and ".join(map(str, shapes))
        raise InvalidArgumentError(
            f"shapes {listed} do not broadcast; counted from the right, sizes must be equal or 1"
        ) from None


def storage_type(dtype: np.dtype) -> np.dtype:
    """How the GPU holds `dtype`: GLSL ES has no 64-bit types, so int64 narrows, with a range check."""
    if dtype == I64:
        return I32
    if dtype.name not in (*_NUMPY_NAMES.values(), "bool"):
        raise UnsupportedError(f"{dtype} tensors cannot be held on the GPU; use float32 or int32")
    return dtype


def convert(array: Any, dtype: np.dtype, what: str) -> np.ndarray:
    """`array` as `dtype`. Floats may round; a conversion that changes an integer or overflows is refused."""
    try:
        array = np.asarray(array)
    except ValueError as error:
        raise InvalidArgumentError(f"{what} is not an array: {error}") from None
    if array.dtype == dtype:
        return array
    require(array.dtype.kind in "biuf", f"{what} holds {array.dtype}; pass an array of {dtype}")
    with np.errstate(all="ignore"):
        result = array.astype(dtype)
        rounds = array.dtype.kind == dtype.kind == "f"
        lost = np.isinf(result) & np.isfinite(array) if rounds else result.astype(np.longdouble) != array
    if lost.any():
        raise InvalidArgumentError(
            f"{what} holds the {array.dtype} value {array[lost][0]}, which {dtype} cannot hold; pass values that fit"
        )
    return result
