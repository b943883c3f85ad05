"""`OrtValue`, the stand-in's tensor, and the addresses that stand for one."""

import itertools
import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from ..core.errors import InvalidArgumentError, UnsupportedError
from ..core.types import BOOL, F64, Shape, convert, storage_type
from ..gl.host_memory import array_at
from ..runtime.tensor import GCTensor
from .devices import HOST, OrtMemoryInfo, place
from .errors import Misuse, WrongType, check
from .metadata import TYPE_CODES, dtype_of, type_name

# A GL buffer has no address. A value on the GPU gets a number in place of one, from a range that no memory has.
_FIRST_HANDLE = 1 << 62
_handles = itertools.count(_FIRST_HANDLE, 1 << 32)
_by_handle: "WeakValueDictionary[int, OrtValue]" = WeakValueDictionary()


class OrtValue:
    """A tensor on the host or on the GPU. Every device type but `"cpu"` means gcrt's GPU.

    A result that was asked for on the host stays on the GPU until the application looks at it. So a key cache that only
    goes back into the next run is never copied.
    """

    def __init__(self, data: np.ndarray | GCTensor | None, dtype: np.dtype, device: str = HOST) -> None:
        self._data = data  # None for an output that no run has filled
        self._dtype = dtype  # a GCTensor has int32 for int64, and uint8 for bool
        self._device = device  # where the application believes it to be
        self._handle = 0

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: np.ndarray, /, device_type: str = HOST, device_id: int = 0, vendor_id: int = -1
    ) -> "OrtValue":
        """Returns a value with an array's contents. On the host, it shares a contiguous array's memory."""
        _require_array(numpy_obj)
        device = place(device_type)
        array = np.asarray(numpy_obj, order="C")
        return cls(array if device == HOST else _uploaded(array), dtype_of(array.dtype), device)

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: np.ndarray, /, onnx_element_type: int) -> "OrtValue":
        """Returns a value on the host that reads an array's bytes as the type of an ONNX code."""
        dtype = dtype_of(onnx_element_type)
        check(dtype.itemsize == data.itemsize, f"an array of {data.dtype} cannot be read as {dtype}")
        return cls.ortvalue_from_numpy(data.view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: Any,
        device_type: str = HOST,
        device_id: int = 0,
        vendor_id: int = -1,
        memory_info: OrtMemoryInfo | None = None,
    ) -> "OrtValue":
        """Returns a value of zeros."""
        if memory_info is not None:
            device_type = HOST if memory_info.name == "Cpu" else "gpu"
        return cls.ortvalue_from_numpy(np.zeros(_checked_shape(shape), dtype_of(element_type)), device_type)

    @classmethod
    def from_dlpack(cls, data: Any, /) -> "OrtValue":
        """Returns a value that shares the host memory of a DLPack tensor."""
        return cls.ortvalue_from_numpy(np.from_dlpack(data))

    def numpy(self) -> np.ndarray:
        """Returns the memory of a value on the host, or a copy of a value on the GPU."""
        data = self._contents()
        if isinstance(data, np.ndarray):
            return data.view() if self._device == HOST else data.copy()
        array = data.numpy().astype(self._dtype, copy=False)
        if self._device == HOST:
            self._data = array
        return array.view()

    def update_inplace(self, data: "np.ndarray | OrtValue") -> None:
        """Overwrites the contents with `data`, which must have the same type and size."""
        source = data if isinstance(data, OrtValue) else OrtValue.ortvalue_from_numpy(data)
        shape = self._contents().shape
        check(
            source._dtype == self._dtype and source.tensor_size_in_bytes() == self.tensor_size_in_bytes(),
            f"the value is {self._dtype}{self.shape()}, and cannot take {source._dtype}{source.shape()}",
        )
        held, given = self._data, source._data
        if isinstance(held, GCTensor) and isinstance(given, GCTensor) and given.shape == shape:
            held.copy_from(given)
        elif self._device == HOST:
            self.numpy()[...] = source.numpy().reshape(shape)
        else:
            self._data = _uploaded(source.numpy().reshape(shape))

    def data_ptr(self) -> int:
        """Returns the address of a value on the host.

        For one on the GPU, it is a number that only a binding understands.
        """
        if self._device == HOST:
            return int(self.numpy().__array_interface__["data"][0])
        if not self._handle:
            self._handle = next(_handles)
            _by_handle[self._handle] = self
        return self._handle

    def device_name(self) -> str:
        """Returns the device type that the value was made for."""
        return self._device

    def shape(self) -> list[int]:
        """Returns the sizes of the axes."""
        return list(self._contents().shape)

    def data_type(self) -> str:
        """Returns the type as onnxruntime writes it, such as "tensor(float)"."""
        return type_name(self._dtype)

    def element_type(self) -> int:
        """Returns ONNX's code for the type."""
        return TYPE_CODES[self._dtype]

    def tensor_size_in_bytes(self) -> int:
        """Returns the size of the contents."""
        return math.prod(self.shape()) * self._dtype.itemsize

    def has_value(self) -> bool:
        """Returns whether it has contents. A bound output has none before the first run."""
        return self._data is not None

    is_tensor = has_value

    def is_sparse_tensor(self) -> bool:
        """Returns False, as gcrt has only dense tensors."""
        return False

    is_tensor_sequence = is_sparse_tensor

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.numpy(), dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return np.empty(0).__dlpack_device__()

    def _contents(self) -> np.ndarray | GCTensor:
        if self._data is None:
            raise Misuse("the value is empty; call run_with_iobinding first")
        return self._data

    def _feed(self, wanted: np.dtype | None) -> np.ndarray | GCTensor:
        """Returns what `Model.run` should get for an input of the type `wanted`. A model converts only arrays."""
        data = self._contents()
        return data if self._dtype == wanted and wanted != F64 else self.numpy()

    def _take(self, result: np.ndarray | GCTensor) -> None:
        """Takes a run's result of the same shape and type. Memory that the application may have seen gets a copy."""
        if self._is_in_memory():
            self.numpy()[...] = result
        else:
            self._data = result

    def _is_in_memory(self) -> bool:
        return self._device == HOST and isinstance(self._data, np.ndarray)


def value_at(pointer: int, device_type: str, element_type: Any, sizes: Sequence[int]) -> OrtValue:
    """Returns the value that a `buffer_ptr` stands for: the application's own memory, or a value on the GPU."""
    shape, dtype = _checked_shape(sizes), dtype_of(element_type)
    if value := _by_handle.get(pointer):
        check(
            (value._contents().shape, value._dtype) == (shape, dtype),
            f"buffer_ptr is of a value {value._dtype}{value.shape()}, not {dtype}{list(shape)}; bind all of it",
        )
        return value
    check(
        place(device_type) == HOST and pointer < _FIRST_HANDLE,
        "gcrt cannot reach the memory at buffer_ptr; give memory on the 'cpu', or the data_ptr() of a live OrtValue",
    )
    check(pointer > 0 or 0 in shape, "buffer_ptr is null; give the address of the tensor's memory")
    return OrtValue(np.empty(shape, dtype) if 0 in shape else array_at(pointer, shape, dtype), dtype)


def copy_tensors(src: Sequence[OrtValue], dst: Sequence[OrtValue], stream: object = None) -> None:
    """Copies each value of `src` into the one at its place in `dst`."""
    check(len(src) == len(dst), f"there are {len(src)} values to copy, and {len(dst)} to copy them to")
    for source, destination in zip(src, dst):
        destination.update_inplace(source)


def _uploaded(array: np.ndarray) -> np.ndarray | GCTensor:
    """Returns the array on the GPU. What no `GCTensor` holds exactly, such as float64, stays an array."""
    if array.dtype != F64:
        with suppress(InvalidArgumentError, UnsupportedError):
            stored = np.dtype(np.uint8) if array.dtype == BOOL else storage_type(array.dtype)
            return GCTensor.from_numpy(convert(array, stored, "the array"))
    return array.copy()


def _require_array(data: object) -> None:
    if not isinstance(data, np.ndarray):
        raise WrongType(f"give a NumPy array, not {type(data).__name__}")


def _checked_shape(sizes: Sequence[int]) -> Shape:
    check(all(hasattr(n, "__index__") and n >= 0 for n in sizes), f"the shape is {sizes}; give whole numbers from 0")
    return tuple(map(int, sizes))
