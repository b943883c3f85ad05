"""Element types and shapes, with the checks and conversions of the numbers and arrays that callers pass."""

import math
import numbers
import reprlib
from collections.abc import Iterable
from enum import Enum
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .errors import InvalidArgumentError, UnsupportedError, require
from .sizes import Dim, agree, same, settled

Shape = tuple[Dim, ...]
T = TypeVar("T")

F16: np.dtype = np.dtype(np.float16)
F32: np.dtype = np.dtype(np.float32)
F64: np.dtype = np.dtype(np.float64)
U8: np.dtype = np.dtype(np.uint8)
I16: np.dtype = np.dtype(np.int16)
I32: np.dtype = np.dtype(np.int32)
I64: np.dtype = np.dtype(np.int64)
U32: np.dtype = np.dtype(np.uint32)
U64: np.dtype = np.dtype(np.uint64)
BOOL: np.dtype = np.dtype(np.bool_)


class Spec(NamedTuple):
    """The shape and the type of an array."""

    shape: Shape
    dtype: np.dtype

    @property
    def size(self) -> Dim:
        return math.prod(self.shape)


def require_kind(value: object, kind: type[T], name: str) -> T:
    if not isinstance(value, kind):
        example = f", such as {next(iter(kind))}" if issubclass(kind, Enum) else ""
        raise InvalidArgumentError(f"{name} must be of type {kind.__name__}{example}, not {reprlib.repr(value)}")
    return value


def group_counts(groups: object) -> tuple[int, int, int]:
    """A caller's one to three counts of work groups, as (x, y, z)."""
    counts = np.atleast_1d(as_array(groups, "groups"))
    require(
        counts.ndim == 1 and 1 <= len(counts) <= 3 and counts.dtype.kind in "iu",
        f"groups is {groups!r}; give one to three whole numbers",
    )
    x, y, z = [*map(int, counts), 1, 1][:3]
    return x, y, z


def require_whole(value: Any, name: str, least: int = 0) -> int:
    require(
        isinstance(value, numbers.Integral) and least <= int(value) < 1 << 31,
        f"{name} is {value!r}; it must be a whole number of {least} or more that fits 32 bits",
    )
    return int(value)


def require_finite(value: Any, name: str) -> float:
    require(
        isinstance(value, numbers.Real) and abs(float(value)) <= float(np.finfo(F32).max),
        f"{name} is {value!r}; it must be a number that is finite in float32",
    )
    return float(value)


def ceil_div(a: Dim, b: Dim) -> Dim:
    return (a + b - 1) // b


def round_up(a: Dim, multiple: Dim) -> Dim:
    return ceil_div(a, multiple) * multiple


def next_power_of_two(a: int) -> int:
    return 1 << max(a - 1, 0).bit_length()


def normalize_axis(axis: int, rank: int) -> int:
    require(-rank <= axis < rank, f"axis {axis} is outside a tensor of rank {rank}")
    return int(axis) % rank


def broadcast_shapes(shapes: Iterable[Shape]) -> Shape:
    shapes = list(shapes)
    result: list[Dim] = []  # from the right
    for shape in shapes:
        for axis, size in enumerate(reversed(settled(tuple(shape)))):
            if axis == len(result):
                result.append(size)
            elif same(size, 1) or same(size, result[axis]):
                continue
            elif same(result[axis], 1):
                result[axis] = size
            elif agree(size, result[axis]) or agree(size, 1):
                continue
            elif agree(result[axis], 1):
                result[axis] = size
            else:
                listed = " and ".join(map(str, shapes))
                raise InvalidArgumentError(
                    f"shapes {listed} do not broadcast; counted from the right, sizes must be equal or 1"
                )
    return settled(tuple(reversed(result)))


def is_storable(dtype: np.dtype) -> bool:
    return dtype.name in ("bool", "uint8", "int8", "uint16", "int16", "int32", "int64", "float16", "float32")


def storage_type(dtype: np.dtype) -> np.dtype:
    """Return the type in which the GPU holds `dtype`. GLSL ES has no 64-bit types, so int64 and float64 narrow."""
    if dtype in (I64, F64):
        return I32 if dtype == I64 else F32
    if not is_storable(dtype):
        raise UnsupportedError(f"{dtype} tensors cannot be held on the GPU; use float32 or int32")
    return dtype


def computed_type(dtype: np.dtype) -> np.dtype:
    """The type in which results of `dtype` are worked out and kept. Halves would overflow between two nodes."""
    return F32 if dtype == F16 else dtype


def as_array(values: object, what: str) -> np.ndarray:
    try:
        return np.asarray(values)
    except ValueError as error:
        raise InvalidArgumentError(f"{what} is not an array: {error}") from None


def convert(values: object, dtype: np.dtype, what: str) -> np.ndarray:
    """Return `values` as `dtype`. Floats may round; a conversion that changes an integer or overflows is refused."""
    array = as_array(values, what)
    if array.dtype == dtype:
        return array
    if array.dtype.kind not in "biuf":  # every run's int64 inputs come this way, and naming a type is slow
        raise InvalidArgumentError(f"{what} holds {array.dtype}; pass an array of {dtype}")
    with np.errstate(all="ignore"):
        result = array.astype(dtype)
        rounds = array.dtype.kind == dtype.kind == "f"
        lost = np.isinf(result) & np.isfinite(array) if rounds else result.astype(np.longdouble) != array
    if lost.any():
        raise InvalidArgumentError(
            f"{what} holds the {array.dtype} value {array[lost][0]}, which {dtype} cannot hold; pass values that fit"
        )
    return result
