"""Between floats and quantized codes, with the results of the host functions in core/quantization.py."""

import numpy as np

from ..core.errors import require
from ..core.fixed_point import Rounding, dequantize, quantize
from ..core.formula import Formula
from ..core.quantization import QuantizationInfo, RoundingPolicy, checked_scales
from ..core.tensor_info import TensorInfo
from ..core.types import DataType, require_kind
from ..kernels.operand import Operand
from ..kernels.pointwise import pointwise
from ..runtime.storage import View
from ..runtime.tensor import GCTensor
from .arguments import FLOATS, QUANTIZED, REALS, FeatureMaps, encoding, info_of, real, result_info, tensor_of
from .arithmetic import NAN_FAULT, ElementwiseFunction
from .plan import Plan

_PER_CHANNEL = DataType.QSYMM8_PER_CHANNEL
_ROUNDING: dict[RoundingPolicy, Rounding] = {
    RoundingPolicy.TO_ZERO: "zero",
    RoundingPolicy.TO_NEAREST_UP: "away",
    RoundingPolicy.TO_NEAREST_EVEN: "even",
}


class _Conversion(ElementwiseFunction):
    def _configure_per_channel(
        self, formula: Formula, input: GCTensor, output: GCTensor, result: TensorInfo, codes: TensorInfo
    ) -> None:
        """Input 1 of `formula` is the channel's scale."""
        scales, fault = _channel_scales(codes), NAN_FAULT if codes is result else None

        def build(plan: Plan) -> None:
            values = Operand.of(formula, input.view(), View.constant(scales), shape=result.shape)
            plan.add(pointwise, values, Operand(plan.write(output, result.shape), overflow=fault))

        self._configure(build, {output: result}, input=input)


def _channel_scales(info: TensorInfo) -> np.ndarray:
    """Shaped to broadcast: along the channels of a feature map, as in ACL, or else along a filter bank's first axis."""
    scales, maps, shape = checked_scales(info.quantization_info().scale()), FeatureMaps.of(info), info.shape or (1,)
    channel_axis = len(shape) - (1 if maps.channels_last else 3)
    axis = channel_axis if channel_axis >= 0 and maps.channels == len(scales) else 0
    require(
        shape[axis] == len(scales),
        f"there are {len(scales)} scales for a tensor of shape {shape}; give one for each channel",
    )
    return scales.reshape(np.shape(scales)[: len(info.shape)] + (1,) * (len(shape) - 1 - axis))


class GCQuantizationLayer(_Conversion):
    """Floats, or other codes, to the codes that `output`'s type and QuantizationInfo describe. NaN is an error."""

    def configure(
        self, input: GCTensor, output: GCTensor, rounding_policy: RoundingPolicy = RoundingPolicy.TO_NEAREST_UP
    ) -> None:
        x, wanted = info_of(input, "input", REALS), tensor_of(output, "output").info().data_type()
        rounding = _ROUNDING[require_kind(rounding_policy, RoundingPolicy, "rounding_policy")]
        require(
            wanted.is_quantized,
            f"the output is {wanted.name}; describe it first, as in "
            "output.allocator().init(TensorInfo(shape, 1, DataType.QASYMM8, QuantizationInfo(scale, offset)))",
        )
        result = result_info(output, x.shape, x, wanted, QuantizationInfo())
        if wanted is _PER_CHANNEL:
            formula = quantize(real(x), Formula.input(1), 0, wanted.dtype, rounding)
            self._configure_per_channel(formula, input, output, result, result)
        else:
            self._configure_formula(encoding(result).quantize(real(x), rounding), output, result, input=input)


class GCDequantizationLayer(_Conversion):
    """output = (input - offset) * scale, in F32 unless `output` says F16."""

    def configure(self, input: GCTensor, output: GCTensor) -> None:
        x, wanted = info_of(input, "input", (*QUANTIZED, _PER_CHANNEL)), tensor_of(output, "output").info().data_type()
        result = result_info(output, x.shape, x, wanted if wanted in FLOATS else DataType.F32)
        if x.data_type() is _PER_CHANNEL:
            formula = dequantize(Formula.input(0, x.spec.dtype), Formula.input(1), 0)
            self._configure_per_channel(formula, input, output, result, x)
        else:
            self._configure_formula(real(x), output, result, input=input)
