"""ONNX's element types and tensors as NumPy's, with the weights that lie in files beside the model."""

import math
import os
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from ...compiler.size_limits import HOST_ELEMENTS, require_reasonable
from ...core.errors import InvalidArgumentError, UnsupportedError, blame, require
from ...core.types import Spec


def dtype_of(code: int) -> np.dtype:
    try:
        return onnx.helper.tensor_dtype_to_np_dtype(code)
    except KeyError:
        raise UnsupportedError(f"the element type {code} is unknown") from None


def text(value: str | bytes) -> str:
    """Protobuf hands over a string that is not UTF-8 as bytes."""
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else value


class Weights:
    """Reads the tensors of the model at `path`, which is None for a model given as bytes."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._pieces: dict[tuple[Path, int, int], bytes] = {}
        self._unread: dict[Path, int] = {}  # bytes of each file, so that overlapping pieces cannot multiply it
        self._sparse_elements = 0

    @property
    def files(self) -> list[Path]:
        """Those beside the model that were read so far."""
        return list(self._unread)

    def dense(self, tensor: onnx.TensorProto) -> np.ndarray:
        with blame(f"the weights {text(tensor.name)!r}"):
            if tensor.data_type == onnx.TensorProto.STRING:
                raise UnsupportedError("tensors of strings are not implemented")
            _require_shape(tuple(tensor.dims), dtype_of(tensor.data_type))
            if tensor.data_location == onnx.TensorProto.EXTERNAL:
                data = self._external({text(entry.key): text(entry.value) for entry in tensor.external_data}, tensor)
                tensor = onnx.TensorProto(dims=tensor.dims, data_type=tensor.data_type, raw_data=data)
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

    def _external(self, entries: dict[str, str], tensor: onnx.TensorProto) -> bytes:
        location = entries.get("location", "")
        path = self._resolve(location)
        whole = math.prod(tensor.dims) * dtype_of(tensor.data_type).itemsize
        try:
            offset = int(entries.get("offset") or 0)
            length = int(entries.get("length") or whole)
        except ValueError:
            raise InvalidArgumentError(f"their offset and length in {location!r} are not numbers") from None
        if (path, offset, length) not in self._pieces:
            try:
                with open(path, "rb") as file:
                    size = os.fstat(file.fileno()).st_size
                    require(
                        min(offset, length) >= 0 and offset + length <= size,
                        f"they lie at bytes {offset:,} to {offset + length:,} of {location!r}, which has {size:,}; "
                        "download it again",
                    )
                    self._unread[path] = self._unread.get(path, size) - length
                    require(length <= whole and self._unread[path] >= 0, f"they overlap other data in {location!r}")
                    file.seek(offset)
                    self._pieces[path, offset, length] = file.read(length)
            except OSError as error:
                raise InvalidArgumentError(f"cannot read {location!r}: {error.strerror}") from None
        return self._pieces[path, offset, length]

    def _resolve(self, location: str) -> Path:
        if self._path is None:
            raise InvalidArgumentError(
                f"they are in the file {location!r}; load the model from its path, not from bytes"
            )
        outside = f"their file {location!r} is outside the model's folder, from where alone weights are read"
        require("\0" not in location and not os.path.isabs(location), outside)
        folder = Path(os.path.realpath(self._path.parent))
        path = Path(os.path.realpath(self._path.parent / location))
        # A download cache links the model and its weights alike to one folder of contents.
        beside_model = path.parent == Path(os.path.realpath(self._path)).parent and ".." not in Path(location).parts
        require(path.is_relative_to(folder) or beside_model, outside)
        require(os.path.isfile(path), f"their file {location!r} is missing; put it beside the model")
        return path


def _require_shape(shape: tuple[int, ...], dtype: np.dtype) -> None:
    require(min(shape, default=0) >= 0, f"the shape {shape} has a negative size")
    require_reasonable(Spec(shape, dtype))
