"""What ACL's quantized types stand for, and how a result is quantized when nobody says."""

import math

import numpy as np

from ..core.errors import require
from ..core.fixed_point import Encoding
from ..runtime.data_types import DataType
from ..runtime.quantization_info import QuantizationInfo
from .activation_info import ActivationFunction, ActivationLayerInfo


def encoding_of(data_type: DataType, quantization: QuantizationInfo, name: str) -> Encoding:
    """Return what the codes of a type with one scale stand for. A symmetric type ignores any offset."""
    scales = quantization.scale()
    require(
        len(scales) == 1 and 0 < scales[0] < math.inf,
        f"{name} is {data_type.name} with the scales {scales}; give it one positive, finite scale, as in "
        "QuantizationInfo(scale, offset), which a GCTensor takes through info().set_quantization_info()",
    )
    offset = quantization.uniform().offset if _has_offset(data_type) else 0
    return Encoding(scales[0], offset, data_type.dtype)


def after_softmax(data_type: DataType) -> QuantizationInfo | None:
    return _spanning(data_type, 0, 1)


def after_activation(data_type: DataType, info: ActivationLayerInfo) -> QuantizationInfo | None:
    """Return the default quantization of an activation's result, or None where that is the input's."""
    if info.activation() is ActivationFunction.LOGISTIC:
        return _spanning(data_type, 0, 1)
    if info.activation() is ActivationFunction.TANH and info.a():
        return _spanning(data_type, -abs(info.a()), abs(info.a()))
    return None


def _spanning(data_type: DataType, low: float, high: float) -> QuantizationInfo | None:
    """Spreads the codes of a quantized type over [low, high)."""
    if not data_type.is_quantized:
        return None
    if not _has_offset(data_type):
        low = -high
    codes = np.iinfo(data_type.dtype)
    scale = (high - low) / 2**codes.bits
    return QuantizationInfo(scale, codes.min - round(low / scale))


def _has_offset(data_type: DataType) -> bool:
    return data_type.name.startswith("QASYMM")
