"""What convolution and fully connected layers share: from sums of products to the output, in floats or in codes."""

import math
from typing import Any

import numpy as np

from ..core.errors import require
from ..core.formula import Formula
from ..core.layer_info import ActivationLayerInfo
from ..core.layout import Layout
from ..core.quantization import checked_scales
from ..core.tensor_info import TensorInfo
from ..core.types import F32, I32, DataType
from ..kernels.operand import Operand
from ..kernels.quantized import centered, requantizing
from ..runtime.storage import View
from ..runtime.tensor import GCTensor
from .arguments import FLOATS, QUANTIZED_8, encoding, info_of, stored, vector_info
from .plan import Plan, with_rank

INPUT_TYPES = (*FLOATS, *QUANTIZED_8)


def weights_info_of(weights: Any, input: TensorInfo, name: str = "weights") -> TensorInfo:
    types = [input.data_type()] if input.data_type().is_float else (*QUANTIZED_8, DataType.QSYMM8_PER_CHANNEL)
    return info_of(weights, name, types)


class Product:
    """result = act(sums of input * weights + biases), with `channels` output channels.

    Codes are summed in int32 with S32 biases, whose scale is the input's times the weights'.
    """

    def __init__(
        self,
        input: TensorInfo,
        weights: TensorInfo,
        biases: GCTensor | None,
        result: TensorInfo,
        channels: int,
        act: ActivationLayerInfo,
    ) -> None:
        self._biases, self._result, self._act = biases, result, act
        self._quantized, self._zeros = input.data_type().is_quantized, (0, 0)
        if biases is not None:
            vector_info(biases, "biases", channels, DataType.S32 if self._quantized else input.data_type())
        if self._quantized:
            scales = checked_scales(weights.quantization_info().scale())
            per_channel = weights.data_type() is DataType.QSYMM8_PER_CHANNEL
            require(
                not per_channel or len(scales) == channels,
                f"the weights have {len(scales)} scales; give one for each of the {channels} output channels",
            )
            self._zeros = (encoding(input).zero, 0 if per_channel else encoding(weights).zero)
            self._scales = scales.astype(np.float64) * encoding(input).scale

    def operands(
        self,
        plan: Plan,
        x: View,
        weights: View,
        layout: Layout | None,
        y: View,
        spatial_axes: int,
        bias: View | None = None,
    ) -> tuple[Operand, Operand, Operand]:
        """A kernel's source, weights (packed into `layout`) and destination, where `spatial_axes` follow the channels.

        `bias` is for biases that lie within the weights tensor.
        """
        channel_shape = (y.shape[-1 - spatial_axes], *(1,) * spatial_axes)
        dst, dtype = self._destination(Operand(y), channel_shape), I32 if self._quantized else F32
        if self._biases is not None:
            bias = with_rank(self._biases.view(), 1)
        if bias:
            bias = plan.reshaped(plan.packed(bias), channel_shape)
            dst = dst.before_store(Formula.input(0, dtype) + Formula.input(1, dtype), bias)
        weights = plan.packed(weights, layout) if layout else weights
        return centered(x, self._zeros[0]), centered(weights, self._zeros[1]), dst

    def _destination(self, dst: Operand, channel_shape: tuple[int, ...]) -> Operand:
        act = self._act
        if not self._quantized:
            return dst.before_store(act.formula())
        if self._result.data_type() is DataType.S32:
            return dst
        scales = self._scales.reshape(channel_shape if self._scales.size > 1 else ())
        bounds = {
            "IDENTITY": (-math.inf, math.inf),
            "RELU": (0, math.inf),
            "BOUNDED_RELU": (0, act.a()),
            "LU_BOUNDED_RELU": (act.b(), act.a()),
        }.get(act.activation().name)
        if bounds:
            return requantizing(dst, encoding(self._result).clipped(*bounds), scales)
        value = act.formula(Formula.input(0, I32).cast(F32) * Formula.input(1))
        return dst.before_store(stored(self._result, value), View.constant(scales.astype(F32)))
