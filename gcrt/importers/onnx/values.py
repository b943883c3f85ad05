"""ONNX's types, tensors and attributes as NumPy and Python values."""

from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from ...core.errors import InvalidArgumentError, UnsupportedError
from ..importer import TensorDescription


def dtype_of(code: int) -> np.dtype:
    try:
        return onnx.helper.tensor_dtype_to_np_dtype(code)
    except KeyError:
        raise UnsupportedError(f"the element type {code} is unknown") from None


def array_of(tensor: onnx.TensorProto) -> np.ndarray:
    try:
        return numpy_helper.to_array(tensor)
    except (ValueError, TypeError, KeyError) as error:
        raise InvalidArgumentError(f"the weights {tensor.name!r} are damaged or missing: {error}") from None


def describe(info: onnx.ValueInfoProto) -> TensorDescription:
    if not info.type.HasField("tensor_type"):
        raise UnsupportedError(f"{info.name!r} is not a tensor; sequences, maps and optionals are not supported")
    declared = info.type.tensor_type
    sizes = tuple(
        d.dim_value if d.HasField("dim_value") and d.dim_value >= 0 else d.dim_param or None for d in declared.shape.dim
    )
    return TensorDescription(info.name, sizes if declared.HasField("shape") else None, dtype_of(declared.elem_type))


def attributes_of(node: onnx.NodeProto) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        if isinstance(value, list):
            return [plain(item) for item in value]
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    return {attribute.name: plain(onnx.helper.get_attribute_value(attribute)) for attribute in node.attribute}
