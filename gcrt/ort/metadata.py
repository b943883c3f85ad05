"""What a session says of its model, and ONNX's names for types."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..compiled.declaration import TensorDescription
from .errors import check

_NO_VERSION = 2**63 - 1
_TYPE_NAMES = {"float32": "float", "float64": "double"}
_TYPES_BY_CODE = {
    **dict(enumerate(map(np.dtype, ("float32", "uint8", "int8", "uint16", "int16", "int32", "int64")), start=1)),
    **dict(enumerate(map(np.dtype, ("bool", "float16", "float64", "uint32", "uint64")), start=9)),
}
TYPE_CODES = {dtype: code for code, dtype in _TYPES_BY_CODE.items()}


def type_name(dtype: np.dtype | None) -> str:
    return f"tensor({'undefined' if dtype is None else _TYPE_NAMES.get(dtype.name, dtype.name)})"


def dtype_of(element_type: Any) -> np.dtype:
    """Returns the type for one of ONNX's codes, or for anything that NumPy takes for a type."""
    dtype = _TYPES_BY_CODE.get(element_type) if isinstance(element_type, int) else np.dtype(element_type)
    check(dtype in TYPE_CODES, f"gcrt has no values of the type {element_type}; use one of NumPy's numbers, or bool")
    return np.dtype(dtype)


class NodeArg:
    """An input or an output of a session, with its `name`, its `type` such as "tensor(float)", and its `shape`."""

    def __init__(self, info: TensorDescription) -> None:
        self.name = info.name
        self.type = type_name(info.dtype)
        self._shape = info.shape or ()

    @property
    def shape(self) -> list[int | str | None]:
        """The sizes, of which an open one is a name or None. The list is new, as applications write into it."""
        return list(self._shape)

    def __repr__(self) -> str:
        return f"NodeArg(name={self.name!r}, type={self.type!r}, shape={self.shape})"


@dataclass
class ModelMetadata:
    """What an ONNX file says of itself. `custom_metadata_map` has its free-form entries."""

    custom_metadata_map: dict[str, Any]
    producer_name: str = ""
    graph_name: str = ""
    domain: str = ""
    description: str = ""
    graph_description: str = ""
    version: int = _NO_VERSION
