"""Checks of the arguments that the functions share. None of them needs a GPU."""

import math
import numbers
from collections.abc import Collection
from typing import Any

from ..acl.activation_info import ActivationLayerInfo
from ..acl.encodings import encoding_of
from ..core.errors import require
from ..core.fixed_point import Encoding
from ..core.types import Shape, convert, require_kind
from ..layers.activations import IDENTITY, Activation
from ..layers.vision.colour import Packing
from ..runtime.data_types import DataLayout, DataType, Format
from ..runtime.quantization_info import QuantizationInfo
from ..runtime.tensor import GCTensor
from ..runtime.tensor_info import TensorInfo
from ..runtime.tensor_shape import MAX_DIMENSIONS, TensorShape

ANY = tuple(DataType)
FLOATS = (DataType.F32, DataType.F16)
INTEGERS = (DataType.U8, DataType.S8, DataType.U16, DataType.S16, DataType.S32)
QUANTIZED_8 = (DataType.QASYMM8, DataType.QASYMM8_SIGNED, DataType.QSYMM8)
QUANTIZED = (*QUANTIZED_8, DataType.QASYMM16, DataType.QSYMM16)  # with one scale
REALS = (*FLOATS, *QUANTIZED)

PACKINGS: dict[Format, Packing] = {Format.YUYV422: "yuyv", Format.UYVY422: "uyvy"}

REMEDY = "correct it, or pass an empty GCTensor() to have it inferred"


def tensor_of(tensor: Any, name: str) -> GCTensor:
    require(
        isinstance(tensor, GCTensor),
        f"{name} must be a GCTensor, not {type(tensor).__name__}; make one with GCTensor() or GCTensor.from_numpy()",
    )
    return tensor


def info_of(tensor: object, name: str, types: Collection[DataType] = ANY) -> TensorInfo:
    """Check that an input is a described tensor of one of `types`, and return its description."""
    info = tensor_of(tensor, name).info()
    require(info.initialized, f"{name} has no shape and type yet; use from_numpy() or allocator().init()")
    require(
        info.data_type() in types,
        f"{name} is {info.data_type().name}; make it {' or '.join(known.name for known in types)}",
    )
    encoding(info, name)
    return info


def encoding(info: TensorInfo, name: str = "the output") -> Encoding | None:
    """Return what the tensor's codes stand for, or None unless it is quantized with one scale."""
    if info.data_type() not in QUANTIZED:
        return None
    return encoding_of(info.data_type(), info.quantization_info(), name)


def type_of(output: object) -> DataType:
    """Return the type that an output has so far, which may be UNKNOWN."""
    return tensor_of(output, "output").info().data_type()


def result_info(
    output: object, like: TensorInfo, data_type: DataType | None = None, quantization: QuantizationInfo | None = None
) -> TensorInfo:
    """Return the description that `output` is to get, without a shape.

    What the output already says is checked. What it leaves open comes from the arguments, or else from `like`.
    """
    given = tensor_of(output, "output").info()
    data_type = data_type or like.data_type()
    require(
        given.data_type() in (DataType.UNKNOWN, data_type),
        f"the output is {given.data_type().name}, not {data_type.name}; {REMEDY}",
    )
    layout = DataLayout.NHWC if DataLayout.NHWC in (given.data_layout(), like.data_layout()) else DataLayout.NCHW
    result = TensorInfo(None, 1, data_type, layout, given.quantization_info())
    if data_type.is_quantized and given.quantization_info().empty():
        result.set_quantization_info(quantization or like.quantization_info())
    encoding(result)
    return result


def require_same_codes(info: TensorInfo, result: TensorInfo) -> None:
    require(
        not info.data_type().is_quantized or info.quantization_info() == result.quantization_info(),
        f"the output has {result.quantization_info()}, not the input's {info.quantization_info()}; make them equal",
    )


def require_unpacked(info: TensorInfo, name: str) -> None:
    require(
        info.format() not in PACKINGS,
        f"{name} is {info.format().name}, whose second channel is U and V in turn; convert it with GCColorConvert, "
        "or take one channel with GCChannelExtract",
    )


def same_shape(a: Shape, b: Shape) -> bool:
    """Whether two shapes are equal as ACL sees them, where leading axes of size 1 do not count."""
    return TensorShape.of(a or (1,)) == TensorShape.of(b or (1,))


def at_least(rank: int, shape: Shape) -> Shape:
    """Return `shape` with leading axes of size 1 added until it has `rank` axes."""
    return (1,) * (rank - len(shape)) + shape


def ranked(shape: Shape, rank: int, name: str) -> Shape:
    """Return `shape` with exactly `rank` axes, by adding or dropping leading axes of size 1."""
    full = at_least(rank, shape)
    require(math.prod(full[:-rank]) == 1, f"{name} has shape {shape}; it can have at most {rank} axes")
    return full[-rank:]


def rank_with_axis(axis: int, rank: int) -> int:
    """Return the rank that includes `axis`. As in ACL, a tensor has each of the slower axes too, with size 1."""
    is_beyond = isinstance(axis, numbers.Integral) and rank <= int(axis) < MAX_DIMENSIONS
    return int(axis) + 1 if is_beyond else rank


def numpy_axis(axis: int, rank: int) -> int:
    """Return NumPy's number for an axis of ACL, which counts from the fastest, and negative ones from the slowest."""
    require(
        hasattr(axis, "__index__") and -rank <= axis < rank,
        f"axis is {axis!r}; give one from {-rank} to {rank - 1}, where 0 is NumPy's last axis",
    )
    return rank - 1 - int(axis) % rank


def activation(act_info: object) -> Activation:
    return IDENTITY if act_info is None else require_kind(act_info, ActivationLayerInfo, "act_info").as_layer()


def border_value(value: Any, info: TensorInfo) -> float:
    """Return `value` as an element of the tensor. For a quantized tensor, `value` is a code."""
    require(isinstance(value, numbers.Real), f"constant_border_value is {value!r}; give a number")
    return convert(float(value), info.spec.dtype, "constant_border_value").item()
