"""ONNX's element types and tensors as NumPy's, with the weights that lie in files beside the model."""

import math
from collections.abc import Mapping

import numpy as np
import onnx
from onnx import numpy_helper

from ...cache.snapshots import Snapshot
from ...compiler.size_limits import HOST_ELEMENTS, require_reasonable
from ...core.errors import InvalidArgumentError, UnsupportedError, blame, require
from ...core.types import Spec
from ...inputs.model_files import ModelFiles
from .wire import LARGE_BYTES


def dtype_of(code: int) -> np.dtype:
    try:
        return onnx.helper.tensor_dtype_to_np_dtype(code)
    except KeyError:
        raise UnsupportedError(f"the element type {code} is unknown") from None


def text(value: str | bytes) -> str:
    """Return a string of the file as text. Protobuf hands over one that is not UTF-8 as bytes."""
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else value


class WeightReader:
    """A reader of a model's tensors. A large one stays where it is in its file, and may be unaligned there."""

    def __init__(self, files: ModelFiles, large_data: Mapping[bytes, memoryview] | None = None) -> None:
        """`large_data` is what `wire.split` took out of the model."""
        self._files = files
        self._large_data = large_data or {}
        self._pieces: set[tuple[Snapshot, int, int]] = set()
        self._unread: dict[Snapshot, int] = {}  # bytes of each file, so that overlapping pieces cannot multiply it
        self._sparse_elements = 0

    def dense(self, tensor: onnx.TensorProto) -> np.ndarray:
        with blame(f"the weights {text(tensor.name)!r}"):
            if tensor.data_type == onnx.TensorProto.STRING:
                raise UnsupportedError("tensors of strings are not implemented")
            shape, dtype = tuple(tensor.dims), dtype_of(tensor.data_type)
            _require_shape(shape, dtype)
            data = self._large_data.get(tensor.raw_data) if self._large_data else None
            if tensor.data_location == onnx.TensorProto.EXTERNAL:
                data = self._external({text(entry.key): text(entry.value) for entry in tensor.external_data}, tensor)
            if data is not None:
                if LARGE_BYTES <= len(data) == math.prod(shape) * dtype.itemsize and _is_stored_plainly(dtype):
                    return np.frombuffer(data, dtype).reshape(shape)
                tensor = onnx.TensorProto(dims=shape, data_type=tensor.data_type, raw_data=bytes(data))
            try:
                return numpy_helper.to_array(tensor)
            except (ValueError, TypeError, LookupError, OverflowError) as error:
                raise InvalidArgumentError(f"they are damaged or missing ({error}); export the model again") from None

    def sparse(self, tensor: onnx.SparseTensorProto) -> np.ndarray:
        values = self.dense(tensor.values)
        indices = self.dense(tensor.indices)
        shape = tuple(tensor.dims)
        with blame(f"the sparse weights {text(tensor.values.name)!r}"):
            _require_shape(shape, values.dtype)
            self._sparse_elements += math.prod(shape)
            if self._sparse_elements > HOST_ELEMENTS:
                raise UnsupportedError(f"with the shape {shape}, they pass a model's limit of {HOST_ELEMENTS:,}")
            array = np.zeros(shape, values.dtype)
            try:
                extents = shape if indices.ndim == 2 else (array.size,)
                array.flat[np.ravel_multi_index(tuple(np.atleast_2d(indices.T)), extents)] = values
            except (ValueError, TypeError, IndexError) as error:
                raise InvalidArgumentError(f"their indices do not fit the shape {shape} ({error})") from None
            return array

    def _external(self, entries: dict[str, str], tensor: onnx.TensorProto) -> memoryview:
        location = entries.get("location", "")
        file = self._files.weights(location)
        whole = math.prod(tensor.dims) * dtype_of(tensor.data_type).itemsize
        try:
            offset = int(entries.get("offset") or 0)
            length = int(entries.get("length") or whole)
        except ValueError:
            raise InvalidArgumentError(f"their offset and length in {location!r} are not numbers") from None
        data = file.contents()
        require(
            min(offset, length) >= 0 and offset + length <= len(data),
            f"they lie at bytes {offset:,} to {offset + length:,} of {location!r}, which has {len(data):,}; "
            "download it again",
        )
        if (file, offset, length) not in self._pieces:
            self._pieces.add((file, offset, length))
            self._unread[file] = self._unread.get(file, len(data)) - length
            require(length <= whole and self._unread[file] >= 0, f"they overlap other data in {location!r}")
        return memoryview(data)[offset : offset + length]


def _is_stored_plainly(dtype: np.dtype) -> bool:
    """Tell whether a file stores the type as NumPy does. In other types, several elements may share a byte."""
    return dtype.itemsize > 1 or dtype in (np.int8, np.uint8, np.bool_)


def _require_shape(shape: tuple[int, ...], dtype: np.dtype) -> None:
    require(min(shape, default=0) >= 0, f"the shape {shape} has a negative size")
    require_reasonable(Spec(shape, dtype))
