"""Element-wise functions. Their inputs broadcast, and the output may be one of them."""

import numbers

import numpy as np

from ..core.errors import require
from ..core.formula import Formula
from ..core.layer_info import ActivationFunction, ActivationLayerInfo, ConvertPolicy
from ..core.quantization import QuantizationInfo
from ..core.tensor_info import TensorInfo
from ..core.types import F32, I32, DataLayout, DataType, broadcast_shapes, require_kind
from ..kernels.operand import Operand
from ..kernels.pointwise import pointwise
from ..runtime.tensor import GCTensor
from .arguments import FLOATS, INTEGERS, REALS, activation, info_of, real, result_info, stored, tensor_of
from .function import IGCSimpleFunction
from .plan import Plan

NAN_FAULT = "a NaN cannot be quantized; keep NaN out of the values"


class ElementwiseFunction(IGCSimpleFunction):
    def _configure_formula(self, formula: Formula, output: GCTensor, result: TensorInfo, **inputs: GCTensor) -> None:
        """output = `formula` over the inputs, in their order."""
        has_floats = any(tensor.info().data_type().is_float for tensor in inputs.values())
        meets_nan = has_floats or any(term.op == "sqrt" for term in formula.terms())
        fault = NAN_FAULT if meets_nan and result.data_type().is_quantized else None

        def build(plan: Plan) -> None:
            values = Operand.of(formula, *(tensor.view() for tensor in inputs.values()), shape=result.shape)
            plan.add(pointwise, values, Operand(plan.write(output, result.shape, element_wise=True), overflow=fault))

        self._configure(build, {output: result}, **inputs)


def _broadcast_result(a: TensorInfo, b: TensorInfo, output: GCTensor, data_type: DataType) -> TensorInfo:
    like = b if b.data_layout() is DataLayout.NHWC else a
    # The range of a sum or a product is not that of an operand, so the output must bring its own scale.
    return result_info(output, broadcast_shapes([a.shape, b.shape]), like, data_type, QuantizationInfo())


def _saturated(value: Formula, dtype: np.dtype) -> Formula:
    return value.clip(np.iinfo(dtype).min, np.iinfo(dtype).max)


class GCAbsoluteDifference(ElementwiseFunction):
    """output = |input1 - input2|. Signed integers saturate."""

    def configure(self, input1: GCTensor, input2: GCTensor, output: GCTensor) -> None:
        a = info_of(input1, "input1", (*FLOATS, *(t for t in INTEGERS if t is not DataType.S32)))
        b = info_of(input2, "input2", [a.data_type()])
        result, dtype = _broadcast_result(a, b, output, a.data_type()), F32 if a.data_type().is_float else I32
        distance = (Formula.input(0, dtype) - Formula.input(1, dtype)).apply("abs")
        formula = distance if dtype == F32 else _saturated(distance, result.spec.dtype)
        self._configure_formula(formula, output, result, input1=input1, input2=input2)


class GCArithmeticAddition(ElementwiseFunction):
    """output = act(input1 + input2). Integers of any types wrap or saturate into the output's, as `policy` says."""

    def configure(
        self,
        input1: GCTensor,
        input2: GCTensor,
        output: GCTensor,
        policy: ConvertPolicy = ConvertPolicy.SATURATE,
        act_info: ActivationLayerInfo | None = None,
    ) -> None:
        a, act = info_of(input1, "input1", (*REALS, *INTEGERS)), activation(act_info)
        saturate = require_kind(policy, ConvertPolicy, "policy") is ConvertPolicy.SATURATE
        if a.data_type() in INTEGERS:
            b, wanted = info_of(input2, "input2", INTEGERS), tensor_of(output, "output").info().data_type()
            require(not act.enabled(), f"act_info needs float or quantized tensors, not {a.data_type().name}")
            data_type = wanted if wanted in INTEGERS else DataType.of(np.promote_types(a.spec.dtype, b.spec.dtype))
            result = _broadcast_result(a, b, output, data_type)
            x, y = Formula.input(0, I32), Formula.input(1, I32)
            if saturate and I32 in (a.spec.dtype, b.spec.dtype):  # hold x where the sum cannot leave 32 bits
                low, high = (Formula.constant(end, I32) for end in (np.iinfo(I32).min, np.iinfo(I32).max))
                x = x.clip(low - y.apply("min", 0), high - y.apply("max", 0))
            formula = (_saturated(x + y, data_type.dtype) if saturate else x + y).cast(data_type.dtype)
        else:
            b = info_of(input2, "input2", [a.data_type()])
            require(saturate or a.data_type().is_float, "quantized sums cannot wrap; use ConvertPolicy.SATURATE")
            result = _broadcast_result(a, b, output, a.data_type())
            formula = stored(result, act.formula(real(a, 0) + real(b, 1)))
        self._configure_formula(formula, output, result, input1=input1, input2=input2)


class GCPixelWiseMultiplication(ElementwiseFunction):
    """output = act(input1 * input2 * scale)"""

    def configure(
        self,
        input1: GCTensor,
        input2: GCTensor,
        output: GCTensor,
        scale: float = 1.0,
        act_info: ActivationLayerInfo | None = None,
    ) -> None:
        a, limits = info_of(input1, "input1", REALS), np.finfo(F32)
        b = info_of(input2, "input2", [a.data_type()])
        require(
            isinstance(scale, numbers.Real) and float(limits.tiny) <= scale <= float(limits.max),
            f"scale is {scale!r}; it must be positive and finite in float32",
        )
        result = _broadcast_result(a, b, output, a.data_type())
        formula = stored(result, activation(act_info).formula(real(a, 0) * real(b, 1) * scale))
        self._configure_formula(formula, output, result, input1=input1, input2=input2)


class GCActivationLayer(ElementwiseFunction):
    """output = act(input), in place if `output` is None."""

    def configure(self, input: GCTensor, output: GCTensor | None, act_info: ActivationLayerInfo) -> None:
        x, act = info_of(input, "input", REALS), require_kind(act_info, ActivationLayerInfo, "act_info")
        output = input if output is None else output
        ranges = {ActivationFunction.LOGISTIC: (0, 1), ActivationFunction.TANH: (-abs(act.a()), abs(act.a()))}
        low, high = ranges.get(act.activation(), (0, 0))
        result = result_info(output, x.shape, x, quantization=spanning(x, low, high) if low < high else None)
        self._configure_formula(stored(result, act.formula(real(x))), output, result, input=input)


def spanning(like: TensorInfo, low: float, high: float) -> QuantizationInfo | None:
    """The quantization that spreads the codes of `like`'s type over [low, high), if the type is quantized."""
    if not like.data_type().is_quantized:
        return None
    codes = np.iinfo(like.spec.dtype)
    low = low if like.data_type().name.startswith("QASYMM") else -high
    scale = (high - low) / 2**codes.bits
    return QuantizationInfo(scale, codes.min - round(low / scale))
