"""What an ONNX file says of its inputs and outputs."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import onnx

from ...compiled.declaration import PixelConvention, TensorDescription
from ...core.errors import UnsupportedError
from ...core.types import storage_type
from ...runtime.quantization_info import QuantizationInfo
from .reader import Body, OnnxNode
from .values import dtype_of, text

# The mean and the std behind each name that ONNX's metadata has for a range of pixels
_PIXEL_RANGES = {
    "nominalrange_0_255": (0.0, 1.0),
    "normalized_0_1": (0.0, 255.0),
    "normalized_1_1": (127.5, 127.5),
    "nominalrange_16_235": (-16 * 255 / 219, 255 / 219),
}


def describe(info: onnx.ValueInfoProto, encodings: Mapping[str, QuantizationInfo | None]) -> TensorDescription:
    name = text(info.name)
    declared = info.type.tensor_type
    sizes = tuple(
        d.dim_value if d.HasField("dim_value") and d.dim_value >= 0 else text(d.dim_param) or None
        for d in declared.shape.dim
    )
    dtype: Any = dtype_of(declared.elem_type) if declared.elem_type else None
    return TensorDescription(name, sizes if declared.HasField("shape") else None, dtype, encodings.get(name))


def interface_lacks(info: onnx.ValueInfoProto, role: str) -> Iterator[str]:
    if not info.type.HasField("tensor_type"):
        yield f"{role} that is not a tensor, such as a sequence, a map or an optional"
    elif code := info.type.tensor_type.elem_type:
        try:
            storage_type(dtype_of(code))
        except UnsupportedError:
            yield f"{role} of type {'string' if code == onnx.TensorProto.STRING else dtype_of(code)}"
    elif role == "an input":
        yield "an input of no type"


def header(model: onnx.ModelProto) -> dict[str, Any]:
    version: dict[str, Any] = {"version": model.model_version} if model.HasField("model_version") else {}
    return version | {
        "producer_name": text(model.producer_name),
        "graph_name": text(model.graph.name),
        "domain": text(model.domain),
        "description": text(model.doc_string),
        "graph_description": text(model.graph.doc_string),
    }


def pixel_convention(model: onnx.ModelProto) -> PixelConvention:
    properties = {text(entry.key).lower(): text(entry.value).lower() for entry in model.metadata_props}
    bgr = properties.get("image.bitmappixelformat", "").startswith("bgr")
    if known := _PIXEL_RANGES.get(properties.get("image.nominalpixelrange", "")):
        mean, std = known
        return PixelConvention((mean,), (std,), bgr)
    return PixelConvention(bgr=bgr)


def encodings(body: Body) -> dict[str, QuantizationInfo | None]:
    """Find each quantized tensor's scale in the nodes that use it. The entry is None where they disagree."""
    constants = body.constants()
    found: dict[str, QuantizationInfo | None] = {}
    for node in body.nodes:
        for name, parameters in _encoded_tensors(node):
            encoding = _encoding(*(constants.get(parameter) for parameter in parameters if parameter))
            found[name] = encoding if found.get(name, encoding) == encoding else None
    return found


def _encoded_tensors(node: OnnxNode) -> Iterator[tuple[str, list[str]]]:
    """Yield the integer tensors of a node, each with the names of its scale and its zero point."""
    kind = node.op_type.removeprefix("com.microsoft.")
    is_product = kind in ("QLinearConv", "QLinearMatMul")
    if node.inputs and (is_product or kind == "DequantizeLinear"):
        yield node.inputs[0], node.inputs[1:3]
    if node.outputs and (is_product or kind == "QuantizeLinear"):
        yield node.outputs[0], node.inputs[6:8] if is_product else node.inputs[1:3]


def _encoding(scale: Any = None, zero: Any = np.int8(0)) -> QuantizationInfo | None:  # noqa: B008
    """Return None unless the scale and the zero point are both constants that serve the whole tensor."""
    for value, kinds in ((scale, "f"), (zero, "iu")):
        if not (isinstance(value, np.ndarray | np.generic) and value.size == 1 and value.dtype.kind in kinds):
            return None
    return QuantizationInfo(scale.item(), zero.item()) if abs(zero.item()) < 1 << 31 else None
