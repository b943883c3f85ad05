"""Where a layer's values come from, and where an output goes."""

from collections.abc import Callable
from os import PathLike, fspath
from typing import Any

import numpy as np

from ..core.errors import InvalidArgumentError, blame, require
from ..core.files import read_arrays, write_whole
from ..core.types import Shape, convert
from ..runtime.tensor import GCTensor

Accessor = np.ndarray | GCTensor | str | PathLike[str] | Callable[..., Any] | None


def fetch(accessor: Accessor, what: str) -> Any:
    """Return an accessor's value: call it if it is a function, and load it if it is a path."""
    value = accessor() if callable(accessor) else accessor
    require(value is not None, f"{what} has no values; give an array, a .npy path, or a function that returns an array")
    if not isinstance(value, str | PathLike):
        return value
    with blame(fspath(value)):
        array = read_arrays(fspath(value))
        require(isinstance(array, np.ndarray), "this is an archive of arrays; give one .npy file")
        return array


def shaped(value: Any, shape: Shape, dtype: np.dtype, what: str) -> np.ndarray:
    """Return `value` as an array of this shape and type. As in ACL, axes of size 1 may be added or left out."""
    array = convert(value, dtype, what)
    if array.shape != shape:
        _require_shape(array, shape, what)
    return array.reshape(shape)


def sink(accessor: Accessor, shape: Shape, dtype: np.dtype) -> Callable[[np.ndarray], object] | None:
    """Return the function that hands each result to an output's accessor, or None if there is no accessor."""
    if accessor is None or callable(accessor):
        return accessor
    if isinstance(accessor, str | PathLike):
        return lambda result: _save(fspath(accessor), result)
    if not isinstance(accessor, np.ndarray | GCTensor):
        raise InvalidArgumentError(f"an output goes to an array, a .npy path or a function, not {type(accessor)}")
    _require_shape(accessor, shape, "the array for the output")
    require(np.can_cast(dtype, accessor.dtype), f"an array of {accessor.dtype} cannot hold the output's {dtype}")
    if isinstance(accessor, GCTensor):
        return lambda result: accessor.write(result.reshape(accessor.shape))
    require(accessor.flags.writeable, "the array for the output is read-only")
    return lambda result: np.copyto(accessor, result.reshape(accessor.shape))


def _require_shape(array: np.ndarray | GCTensor, shape: Shape, what: str) -> None:
    require(
        [n for n in array.shape if n != 1] == [n for n in shape if n != 1],
        f"{what} must have the shape {shape} in NumPy order, not {array.shape}",
    )


def _save(path: str, array: np.ndarray) -> None:
    with write_whole(path) as file:
        np.save(file, array, allow_pickle=False)
