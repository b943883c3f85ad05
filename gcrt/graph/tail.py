"""The tensor at the end of a stream, and the builder with which a layer extends it."""

from dataclasses import dataclass, replace

import numpy as np

from ..acl.encodings import encoding_of
from ..compiler.builder import Builder
from ..compiler.nodes import Tensor, constant
from ..compiler.ops import Conv, MatMul
from ..core.errors import require
from ..core.fixed_point import Encoding
from ..core.types import F32, I32, Shape
from ..layers.coded import Coded
from ..layers.products import Weights, weighted_sum
from ..runtime.data_types import DataType
from ..runtime.quantization_info import QuantizationInfo, checked_scales
from .accessors import Accessor, fetch, shaped

UNQUANTIZED = QuantizationInfo()


@dataclass(frozen=True)
class Tail:
    """The end of a stream. Its `tensor` always has a batch axis, so layers see (N, features) or maps of four axes."""

    tensor: Tensor
    data_type: DataType
    batched: bool = True  # False where the user's shape has no batch, and outputs drop it again
    channels_last: bool = False
    quantization: QuantizationInfo = UNQUANTIZED
    is_output: bool = False

    @property
    def shape(self) -> Shape:
        """The shape that the user sees, which may lack the batch axis."""
        return self.tensor.shape if self.batched else self.tensor.shape[1:]

    @property
    def channel_axis(self) -> int:
        return self.tensor.rank - 1 if self.channels_last else 1

    @property
    def channels(self) -> int:
        return self.tensor.shape[self.channel_axis]

    @property
    def encoding(self) -> Encoding | None:
        if not self.data_type.is_quantized:
            return None
        shaped(self.quantization.uniform().offset, (), self.data_type.dtype, "the offset")  # it must be a code
        return encoding_of(self.data_type, self.quantization, "the tensor")

    @property
    def coded(self) -> Coded:
        """The tensor with its encoding, as a layer takes its input."""
        is_real = self.data_type.is_float or self.data_type.is_quantized
        require(is_real, f"the input is {self.tensor.dtype}; use a float or quantized type")
        return Coded(self.tensor, self.encoding)

    def requantized(self, quantization: QuantizationInfo | None) -> "Tail":
        """Return this tail with the quantization of a layer's result. An empty `quantization` changes nothing."""
        if quantization is None or quantization.empty():
            return self
        require(self.data_type.is_quantized, "the input is not quantized; leave out_quant_info out")
        require(len(quantization.scale()) == 1, f"a result has one scale, not {quantization}")
        return replace(self, quantization=quantization)

    def followed_by(self, tensor: Tensor) -> "Tail":
        return replace(self, tensor=tensor, is_output=False)

    def require_feature_maps(self) -> None:
        require(self.tensor.rank == 4, f"the input must be feature maps of 3 or 4 dimensions, not {self.shape}")

    def size(self) -> Shape:
        """Height and width."""
        self.require_feature_maps()
        return self.tensor.shape[1:3] if self.channels_last else self.tensor.shape[2:]


class LayerBuilder(Builder):
    """The builder of one layer's nodes, which also reads that layer's accessors."""

    def reshaped(self, tail: Tail, shape: Shape) -> Tail:
        """Return `tail` in another shape. As in ACL, the first of 2 axes, or of 4 and more, is the batch."""
        batched = len(shape) not in (1, 3)
        tensor = self.reshape(tail.tensor, shape if batched else (1, *shape))
        return replace(tail.followed_by(tensor), batched=batched)

    def vector(self, accessor: Accessor, length: int, what: str, dtype: np.dtype = F32) -> Tensor:
        values = shaped(fetch(accessor, what), (length,), dtype, what)
        return constant(values, name=f"{self.name}/{what.removeprefix('the ')}")

    def optional_vector(self, accessor: Accessor, length: int, what: str, dtype: np.dtype = F32) -> Tensor | None:
        return None if accessor is None else self.vector(accessor, length, what, dtype)

    def product(
        self,
        op: Conv | MatMul,
        tail: Tail,
        values: np.ndarray,
        bias: Accessor,
        weights_quantization: QuantizationInfo,
        out_quantization: QuantizationInfo,
    ) -> Tail:
        """Add a convolution or a matrix product. `values` are the weights, with their outputs first."""
        outputs = len(values)
        weights = Weights(constant(values.T if isinstance(op, MatMul) else values, name=f"{self.name}/weights"))
        bias_type = tail.tensor.dtype
        if tail.data_type.is_quantized:
            scales = checked_scales(weights_quantization.scale())
            require(
                len(scales) in (1, outputs),
                f"there are {len(scales)} scales for {outputs} channels; give one, or one each",
            )
            offsets = weights_quantization.offset() or [0]
            weights = Weights(weights.tensor, scales, shaped(offsets, (len(offsets),), values.dtype, "the offset"))
            bias_type = I32
        biases = self.optional_vector(bias, outputs, "the bias", bias_type)
        result = tail.requantized(out_quantization)
        return result.followed_by(weighted_sum(self, op, tail.coded, weights, biases, result.encoding))


def read_weights(accessor: Accessor, shape: Shape, tail: Tail, quantization: QuantizationInfo) -> np.ndarray:
    """Return weights in the type of the input. Quantized weights keep their own type if that has 8 bits."""
    require(
        quantization.empty() == tail.quantization.empty(),
        "the weights need a QuantizationInfo exactly when the input is quantized",
    )
    values = fetch(accessor, "the weights")
    has_own_type = not quantization.empty() and getattr(values, "dtype", None) in (np.int8, np.uint8)
    return shaped(values, shape, values.dtype if has_own_type else tail.tensor.dtype, "the weights")
