"""Checks and shape rules that the functions share. None of them needs a GPU."""

import math
import numbers
from collections.abc import Collection
from typing import Any, NamedTuple

from ..core.errors import require
from ..core.fixed_point import Encoding
from ..core.formula import Formula
from ..core.layer_info import ActivationLayerInfo
from ..core.quantization import QuantizationInfo
from ..core.shape import TensorShape
from ..core.tensor_info import TensorInfo
from ..core.types import F32, DataLayout, DataType, Shape, convert, require_kind
from ..runtime.storage import View
from ..runtime.tensor import GCTensor
from .plan import Plan

FLOATS = (DataType.F32, DataType.F16)
INTEGERS = (DataType.U8, DataType.S8, DataType.U16, DataType.S16, DataType.S32)
QUANTIZED_8 = (DataType.QASYMM8, DataType.QASYMM8_SIGNED, DataType.QSYMM8)
QUANTIZED = (*QUANTIZED_8, DataType.QASYMM16, DataType.QSYMM16)  # with one scale
REALS = (*FLOATS, *QUANTIZED)


def tensor_of(tensor: Any, name: str) -> GCTensor:
    require(
        isinstance(tensor, GCTensor),
        f"{name} must be a GCTensor, not {type(tensor).__name__}; make one with GCTensor() or GCTensor.from_numpy()",
    )
    return tensor


def info_of(tensor: Any, name: str, types: Collection[DataType] = tuple(DataType)) -> TensorInfo:
    """A copy of an input's description, as it is now."""
    info = tensor_of(tensor, name).info().clone()
    require(info.initialized, f"{name} has no shape and type yet; use from_numpy() or allocator().init()")
    require(
        info.data_type() in types,
        f"{name} is {info.data_type().name}; make it {' or '.join(known.name for known in types)}",
    )
    if info.data_type() in QUANTIZED:
        encoding(info, name)
    return info


def vector_info(tensor: Any, name: str, length: int, data_type: DataType) -> None:
    """Check a tensor of one value for each channel."""
    shape = info_of(tensor, name, [data_type]).shape
    require(same_shape(shape, (length,)), f"{name} has shape {shape}; it needs one value per channel, ({length},)")


def same_shape(a: Shape, b: Shape) -> bool:
    """As in ACL, leading axes of size 1 do not count."""
    return TensorShape.of(a or (1,)) == TensorShape.of(b or (1,))


def ranked(shape: Shape, rank: int, name: str) -> Shape:
    """`shape` with exactly `rank` axes."""
    full = (1,) * rank + shape
    require(math.prod(full[:-rank]) == 1, f"{name} has shape {shape}; it can have at most {rank} axes")
    return full[-rank:]


def numpy_axis(axis: Any, rank: int) -> int:
    """ACL counts axes from the fastest, and negative ones from the slowest."""
    require(
        hasattr(axis, "__index__") and -rank <= axis < rank,
        f"axis is {axis!r}; give one from {-rank} to {rank - 1}, where 0 is NumPy's last axis",
    )
    return rank - 1 - int(axis) % rank


def result_info(
    output: Any,
    shape: Shape,
    like: TensorInfo,
    data_type: DataType | None = None,
    quantization: QuantizationInfo | None = None,
) -> TensorInfo:
    """What `output` is to become, checked against what it already says. By default it takes after `like`."""
    given, data_type = tensor_of(output, "output").info(), data_type or like.data_type()
    remedy = "correct it, or pass an empty GCTensor() to have it inferred"
    if given.has_shape:
        require(same_shape(given.shape, shape), f"the output has shape {given.shape}, not {shape}; {remedy}")
    require(
        given.data_type() in (DataType.UNKNOWN, data_type),
        f"the output is {given.data_type().name}, not {data_type.name}; {remedy}",
    )
    layout = DataLayout.NHWC if DataLayout.NHWC in (given.data_layout(), like.data_layout()) else DataLayout.NCHW
    result = TensorInfo(shape, 1, data_type, layout, given.quantization_info())
    if data_type.is_quantized and given.quantization_info().empty():
        result.set_quantization_info(quantization or like.quantization_info())
    if data_type in QUANTIZED:
        encoding(result, "the output")
    return result


def require_same_codes(info: TensorInfo, result: TensorInfo) -> None:
    require(
        not info.data_type().is_quantized or info.quantization_info() == result.quantization_info(),
        f"the output has {result.quantization_info()}, not the input's {info.quantization_info()}; make them equal",
    )


def activation(act_info: Any) -> ActivationLayerInfo:
    return ActivationLayerInfo() if act_info is None else require_kind(act_info, ActivationLayerInfo, "act_info")


def border_value(value: Any, info: TensorInfo) -> float:
    """`value` as an element of the tensor; for a quantized one, a code."""
    require(isinstance(value, numbers.Real), f"constant_border_value is {value!r}; give a number")
    return convert(float(value), info.spec.dtype, "constant_border_value").item()


def encoding(info: TensorInfo, name: str = "the tensor") -> Encoding:
    quantization, data_type = info.quantization_info(), info.data_type()
    require(
        len(quantization.scale()) == 1 and 0 < quantization.scale()[0] < math.inf,
        f"{name} is {data_type.name} with the scales {quantization.scale()}; give it one positive, finite scale with "
        "info().set_quantization_info(QuantizationInfo(scale, offset))",
    )
    uniform = quantization.uniform()
    return Encoding(uniform.scale, uniform.offset if data_type.name.startswith("QASYMM") else 0, data_type.dtype)


def real(info: TensorInfo, index: int = 0) -> Formula:
    """The number that input `index` stands for, as a float32."""
    if info.data_type().is_float:
        return Formula.input(index)
    code = Formula.input(index, info.spec.dtype)
    return encoding(info).dequantize(code) if info.data_type().is_quantized else code.cast(F32)


def stored(info: TensorInfo, value: Formula) -> Formula:
    """What stands for the float32 `value` in a tensor. Integers round to the nearest, and saturate."""
    if info.data_type().is_float:
        return value
    return (encoding(info) if info.data_type().is_quantized else Encoding(1, 0, info.spec.dtype)).quantize(value)


class FeatureMaps(NamedTuple):
    """A tensor read as (..., C, H, W) or (..., H, W, C). Missing leading axes have size 1."""

    batches: Shape
    channels: int
    size: Shape  # height, width
    channels_last: bool
    rank: int

    @staticmethod
    def of(info: TensorInfo, stated: DataLayout = DataLayout.UNKNOWN) -> "FeatureMaps":
        """`stated` is the layout that a layer's description names."""
        require(
            (stated, info.data_layout()) != (DataLayout.NCHW, DataLayout.NHWC),
            "the layer's data_layout is NCHW, but its input is NHWC; make them agree",
        )
        channels_last = DataLayout.NHWC in (stated, info.data_layout())
        *batches, a, b, c = (1,) * (3 - len(info.shape)) + info.shape
        channels, size = (c, (a, b)) if channels_last else (a, (b, c))
        return FeatureMaps(tuple(batches), channels, size, channels_last, len(info.shape))

    @property
    def order(self) -> Shape:
        """The transposition from four axes as stored to (N, C, H, W)."""
        return (0, 3, 1, 2) if self.channels_last else (0, 1, 2, 3)

    @property
    def planes(self) -> Shape:
        return (*self.size, self.channels) if self.channels_last else (self.channels, *self.size)

    @property
    def shape(self) -> Shape:
        shape = (*self.batches, *self.planes)
        while len(shape) > self.rank and shape[0] == 1:
            shape = shape[1:]
        return shape

    def result(self, output: Any, like: TensorInfo, quantization: QuantizationInfo | None = None) -> TensorInfo:
        result = result_info(output, self.shape, like, quantization=quantization)
        require(
            self.channels_last or result.data_layout() is not DataLayout.NHWC,
            "the output is NHWC, but the input is NCHW; give both one layout",
        )
        return result.set_data_layout(DataLayout.NHWC if self.channels_last else DataLayout.NCHW)

    def read(self, plan: Plan, tensor: GCTensor) -> View:
        """As (N, C, H, W)."""
        return plan.read(tensor, (math.prod(self.batches), *self.planes)).transpose(self.order)

    def write(self, plan: Plan, tensor: GCTensor, element_wise: bool = False) -> View:
        return plan.write(tensor, (math.prod(self.batches), *self.planes), element_wise).transpose(self.order)


def per_channel(view: View) -> View:
    """(C,) as (C, 1, 1), which broadcasts over (N, C, H, W)."""
    return view.laid_out(view.layout.unsqueeze(1).unsqueeze(1))
