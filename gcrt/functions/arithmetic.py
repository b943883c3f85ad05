"""Element-wise functions. Their inputs broadcast, and the output may be one of them."""

import numbers
from collections.abc import Callable

import numpy as np

from ..acl.activation_info import ActivationLayerInfo
from ..acl.encodings import after_activation
from ..acl.layer_info import ConvertPolicy
from ..compiler.nodes import Tensor
from ..core.errors import require
from ..core.types import F32, require_kind
from ..layers import elementwise
from ..runtime.data_types import DataLayout, DataType
from ..runtime.quantization_info import QuantizationInfo
from ..runtime.tensor import GCTensor
from ..runtime.tensor_info import TensorInfo
from .arguments import FLOATS, INTEGERS, REALS, activation, encoding, result_info, type_of
from .function import IGCSimpleFunction

_NARROW_INTEGERS = tuple(data_type for data_type in INTEGERS if data_type is not DataType.S32)


def _binary_result(input1: GCTensor, input2: GCTensor, output: GCTensor, data_type: DataType) -> TensorInfo:
    like = input2 if input2.info().data_layout() is DataLayout.NHWC else input1
    # The range of a sum or a product is not that of an operand, so the output must bring its own scale.
    return result_info(output, like.info(), data_type, QuantizationInfo())


class GCAbsoluteDifference(IGCSimpleFunction):
    """A function that computes `output = |input1 - input2|`.

    All three tensors have one type: float, U8, S8, U16 or S16. Signed integers saturate, unlike in ACL.
    """

    def configure(self, input1: GCTensor, input2: GCTensor, output: GCTensor) -> None:
        """Set the tensors. The inputs broadcast against each other."""
        b = self._builder()
        x = b.read(input1, "input1", (*FLOATS, *_NARROW_INTEGERS))
        data_type = input1.info().data_type()
        y = b.read(input2, "input2", [data_type])
        result = _binary_result(input1, input2, output, data_type)
        b.write(output, result, elementwise.absolute_difference(b, x.tensor, y.tensor))
        self._configure(b)


class _SumOrDifference(IGCSimpleFunction):
    """The base of addition and subtraction, whose subclasses name a layer for integers and one for real numbers."""

    _of_integers: Callable[..., Tensor]
    _of_reals: Callable[..., Tensor]

    def configure(
        self,
        input1: GCTensor,
        input2: GCTensor,
        output: GCTensor,
        policy: ConvertPolicy = ConvertPolicy.SATURATE,
        act_info: ActivationLayerInfo | None = None,
    ) -> None:
        """Set the tensors. The inputs broadcast against each other.

        Integers may differ in type, and wrap or saturate into the output's type as `policy` says. An empty output gets
        the type that NumPy would give. `act_info` needs float or quantized tensors. Quantized values are computed in
        float32 and always saturate; the output must bring its own `QuantizationInfo`.
        """
        b = self._builder()
        x = b.read(input1, "input1", (*REALS, *INTEGERS))
        data_type = input1.info().data_type()
        act = activation(act_info)
        saturate = require_kind(policy, ConvertPolicy, "policy") is ConvertPolicy.SATURATE
        if data_type in INTEGERS:
            y = b.read(input2, "input2", INTEGERS)
            is_activated = act_info is not None and act_info.enabled()
            require(not is_activated, f"act_info needs float or quantized tensors, not {data_type.name}")
            data_type = type_of(output)
            if data_type not in INTEGERS:
                data_type = DataType.of(np.promote_types(input1.dtype, input2.dtype))
            result = _binary_result(input1, input2, output, data_type)
            total = self._of_integers(b, x.tensor, y.tensor, data_type.dtype, saturate)
        else:
            y = b.read(input2, "input2", [data_type])
            require(saturate or data_type.is_float, "quantized sums cannot wrap; use ConvertPolicy.SATURATE")
            result = _binary_result(input1, input2, output, data_type)
            total = self._of_reals(b, x, y, encoding(result), act)
        b.write(output, result, total)
        self._configure(b)


class GCArithmeticAddition(_SumOrDifference):
    """A function that computes `output = act(input1 + input2)`.

    It takes float and quantized tensors, U8, S8, U16, S16 and S32.
    """

    _of_integers = staticmethod(elementwise.add_integers)
    _of_reals = staticmethod(elementwise.add)


class GCArithmeticSubtraction(_SumOrDifference):
    """A function that computes `output = act(input1 - input2)`.

    It takes the types of `GCArithmeticAddition`. Saturated integers equal those of OpenCV's `subtract`.
    """

    _of_integers = staticmethod(elementwise.subtract_integers)
    _of_reals = staticmethod(elementwise.subtract)


class GCPixelWiseMultiplication(IGCSimpleFunction):
    """A function that computes `output = act(input1 * input2 * scale)`.

    It takes float and quantized tensors of one type. Quantized values are multiplied in float32, and the output must
    bring its own `QuantizationInfo`.
    """

    def configure(
        self,
        input1: GCTensor,
        input2: GCTensor,
        output: GCTensor,
        scale: float = 1.0,
        act_info: ActivationLayerInfo | None = None,
    ) -> None:
        """Set the tensors, which broadcast. `scale` is positive and finite, and keeps float32's precision."""
        b = self._builder()
        x = b.read(input1, "input1", REALS)
        data_type = input1.info().data_type()
        y = b.read(input2, "input2", [data_type])
        limits = np.finfo(F32)
        require(
            isinstance(scale, numbers.Real) and float(limits.tiny) <= scale <= float(limits.max),
            f"scale is {scale!r}; it must be positive and finite in float32",
        )
        result = _binary_result(input1, input2, output, data_type)
        b.write(output, result, elementwise.multiply(b, x, y, scale, encoding(result), activation(act_info)))
        self._configure(b)


class GCActivationLayer(IGCSimpleFunction):
    """A function that applies an `ActivationFunction` to each element of a float or quantized tensor.

    NaN passes on as in NumPy. Unlike in ACL, `HARD_SWISH` runs and `SOFT_RELU` does not overflow. Quantized values are
    computed in float32. An output with no quantization takes the input's, except that the codes of `LOGISTIC` and
    `TANH` are spread over the result's range.
    """

    def configure(self, input: GCTensor, output: GCTensor | None, act_info: ActivationLayerInfo) -> None:
        """Set the tensors and the activation. If `output` is None, the input is overwritten."""
        b = self._builder()
        x = b.read(input, "input", REALS)
        require_kind(act_info, ActivationLayerInfo, "act_info")
        output = input if output is None else output
        result = result_info(output, input.info(), quantization=after_activation(input.info().data_type(), act_info))
        b.write(output, result, elementwise.activate(b, x, act_info.as_layer(), encoding(result)))
        self._configure(b)
