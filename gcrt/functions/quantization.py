"""Between floats and quantized codes, with the results of the host functions in core/quantization.py."""

import numpy as np

from ..core.errors import require
from ..core.fixed_point import Rounding, dequantize, quantize
from ..core.formula import Formula
from ..core.quantization import QuantizationInfo, RoundingPolicy, checked_scales
from ..core.tensor_info import TensorInfo
from ..core.types import DataLayout, DataType, require_kind
from ..kernels.operand import Operand
from ..kernels.pointwise import pointwise
from ..runtime.storage import View
from ..runtime.tensor import GCTensor
from .arguments import FLOATS, QUANTIZED, REALS, encoding, info_of, numpy_axis, real, result_info, tensor_of
from .arithmetic import NAN_FAULT, ElementwiseFunction
from .plan import Plan

_PER_CHANNEL = DataType.QSYMM8_PER_CHANNEL
_ROUNDING: dict[RoundingPolicy, Rounding] = {
    RoundingPolicy.TO_ZERO: "zero",
    RoundingPolicy.TO_NEAREST_UP: "away",
    RoundingPolicy.TO_NEAREST_EVEN: "even",
}


class _Conversion(ElementwiseFunction):
    """`axis`, where 0 is NumPy's last, says along which axis per-channel scales lie, where the shape does not."""

    def _configure_per_channel(
        self, formula: Formula, scales: np.ndarray, input: GCTensor, output: GCTensor, result: TensorInfo
    ) -> None:
        """Input 1 of `formula` is the channel's scale."""
        fault = NAN_FAULT if result.data_type().is_quantized else None

        def build(plan: Plan) -> None:
            values = Operand.of(formula, input.view(), View.constant(scales), shape=result.shape)
            plan.add(pointwise, values, Operand(plan.write(output, result.shape), overflow=fault))

        self._configure(build, {output: result}, input=input)


def _channel_scales(codes: TensorInfo, axis: int | None) -> np.ndarray | None:
    """Per-channel scales, shaped to broadcast. They fit the channels of a feature map or the outputs of weights."""
    if codes.data_type() is not _PER_CHANNEL:
        require(axis is None, f"axis is for QSYMM8_PER_CHANNEL, not for {codes.data_type().name}; leave it out")
        return None
    scales, shape = checked_scales(codes.quantization_info().scale()), codes.shape
    channels = len(shape) - (1 if codes.data_layout() is DataLayout.NHWC else 3)
    usual = {channels, 0} if len(shape) in (1, 2, 4) else {channels}
    candidates = usual if axis is None else {numpy_axis(axis, len(shape))}
    fitting = [n for n in candidates if n >= 0 and shape[n] == len(scales)]
    require(
        len(fitting) == 1 or (fitting and len(scales) == 1),
        f"{len(scales)} scales do not single out the channels of the shape {shape}; give one for each channel, "
        "and name their axis with axis=, where 0 is NumPy's last",
    )
    return scales.reshape(-1, *(1,) * (len(shape) - 1 - fitting[0]))


class GCQuantizationLayer(_Conversion):
    """Floats, or other codes, to the codes that `output`'s type and QuantizationInfo describe. NaN is an error."""

    def configure(
        self,
        input: GCTensor,
        output: GCTensor,
        rounding_policy: RoundingPolicy = RoundingPolicy.TO_NEAREST_UP,
        axis: int | None = None,
    ) -> None:
        x, wanted = info_of(input, "input", REALS), tensor_of(output, "output").info().data_type()
        rounding = _ROUNDING[require_kind(rounding_policy, RoundingPolicy, "rounding_policy")]
        require(
            wanted.is_quantized,
            f"the output is {wanted.name}; describe it first, as in "
            "output.allocator().init(TensorInfo(shape, 1, DataType.QASYMM8, QuantizationInfo(scale, offset)))",
        )
        result = result_info(output, x.shape, x, wanted, QuantizationInfo())
        if (scales := _channel_scales(result, axis)) is None:
            self._configure_formula(encoding(result).quantize(real(x), rounding), output, result, input=input)
        else:
            formula = quantize(real(x), Formula.input(1), 0, wanted.dtype, rounding)
            self._configure_per_channel(formula, scales, input, output, result)


class GCDequantizationLayer(_Conversion):
    """output = (input - offset) * scale, in F32 unless `output` says F16."""

    def configure(self, input: GCTensor, output: GCTensor, axis: int | None = None) -> None:
        x, wanted = info_of(input, "input", (*QUANTIZED, _PER_CHANNEL)), tensor_of(output, "output").info().data_type()
        result = result_info(output, x.shape, x, wanted if wanted in FLOATS else DataType.F32)
        if (scales := _channel_scales(x, axis)) is None:
            self._configure_formula(real(x), output, result, input=input)
        else:
            formula = dequantize(Formula.input(0, x.spec.dtype), Formula.input(1), 0)
            self._configure_per_channel(formula, scales, input, output, result)
