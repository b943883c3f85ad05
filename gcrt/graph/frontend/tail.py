"""The tensor at the end of a stream, and the builder with which a layer extends it."""

from dataclasses import dataclass, replace

import numpy as np

from ...core.errors import UnsupportedError, require
from ...core.quantization import QuantizationInfo, checked_scales
from ...core.types import F32, I32, Shape
from ..builder import Builder
from ..graph import Graph, Tensor, constant
from ..quantized import dequantize, quantize
from .accessors import Accessor, fetch, shaped

UNQUANTIZED = QuantizationInfo()


@dataclass(frozen=True)
class Tail:
    """`tensor` always has a batch axis, so layers see (N, features) or feature maps of rank 4."""

    tensor: Tensor
    batched: bool = True  # False where the user's shape has no batch, and outputs drop it again
    channels_last: bool = False
    quantization: QuantizationInfo = UNQUANTIZED
    is_output: bool = False

    @property
    def shape(self) -> Shape:
        """As the user sees it."""
        return self.tensor.shape[not self.batched :]

    @property
    def channel_axis(self) -> int:
        return self.tensor.rank - 1 if self.channels_last else 1

    @property
    def channels(self) -> int:
        return self.tensor.shape[self.channel_axis]

    @property
    def real_type(self) -> np.dtype:
        return self.tensor.dtype if self.quantization.empty() else F32

    def size(self) -> Shape:
        """Height and width."""
        require(self.tensor.rank == 4, f"the input must be feature maps of 3 or 4 dimensions, not {self.shape}")
        return self.tensor.shape[1:3] if self.channels_last else self.tensor.shape[2:]


class LayerBuilder(Builder):
    """Layers compute on real values. Around a quantized one, the passes turn that into integer kernels."""

    def __init__(self, graph: Graph, name: str) -> None:
        super().__init__(_refuse_input)
        self.graph, self.name = graph, name

    def reshaped(self, tail: Tail, shape: Shape) -> Tail:
        """As in ACL, the first of 2 or of 4 and more axes is the batch."""
        batched = len(shape) not in (1, 3)
        tensor = self.reshape(tail.tensor, shape if batched else (1, *shape))
        return replace(tail, tensor=tensor, batched=batched, is_output=False)

    def real(self, tail: Tail) -> Tensor:
        if tail.quantization.empty():
            require(tail.tensor.dtype.kind == "f", f"the input is {tail.tensor.dtype}; use a float or quantized type")
            return tail.tensor
        return self._dequantized(tail.tensor, tail.quantization)

    def following(self, tail: Tail, result: Tensor, quantization: QuantizationInfo = UNQUANTIZED) -> Tail:
        """The end of the stream after the real `result`, which is quantized like `tail` or else by `quantization`."""
        if tail.quantization.empty():
            require(quantization.empty(), "the input is not quantized; leave out_quant_info out")
            return replace(tail, tensor=result, is_output=False)
        quantization, dtype = tail.quantization if quantization.empty() else quantization, tail.tensor.dtype
        require(len(quantization.scale()) == 1, f"a result has one scale, not {quantization}")
        tensor = quantize(self, result, *_parameters(quantization, dtype, result.rank), rounding="away")
        return replace(tail, tensor=tensor, quantization=quantization, is_output=False)

    def per_channel(self, accessor: Accessor, tail: Tail, what: str) -> Tensor:
        return constant(shaped(fetch(accessor, what), (tail.channels,), F32, what), name=f"{self.name}/{what}")

    def weights_and_bias(
        self, tail: Tail, weights: np.ndarray, bias: Accessor, quantization: QuantizationInfo
    ) -> list[Tensor]:
        """Real values. `weights` have their outputs first. A quantized bias is int32, in the product of the scales."""
        tensors = [constant(weights, name=f"{self.name}/weights")]
        if bias is not None:
            dtype = tail.real_type if tail.quantization.empty() else I32
            values = shaped(fetch(bias, "the bias"), weights.shape[:1], dtype, "the bias")
            tensors.append(constant(values, name=f"{self.name}/bias"))
        if tail.quantization.empty():
            return tensors
        sum_scales = np.float32(tail.quantization.uniform().scale) * np.array(quantization.scale(), F32)
        return list(map(self._dequantized, tensors, (quantization, QuantizationInfo(sum_scales.tolist()))))

    def _dequantized(self, q: Tensor, quantization: QuantizationInfo) -> Tensor:
        count = len(quantization.scale())
        require(count in (1, q.shape[0]), f"there are {count} scales for {q.shape[0]} channels; give one, or one each")
        return dequantize(self, q, *_parameters(quantization, q.dtype, q.rank))


def read_weights(accessor: Accessor, shape: Shape, tail: Tail, quantization: QuantizationInfo) -> np.ndarray:
    """In the type of the input; quantized weights keep their own if that has 8 bits."""
    require(
        quantization.empty() == tail.quantization.empty(),
        "the weights need a QuantizationInfo exactly when the input is quantized",
    )
    values = fetch(accessor, "the weights")
    own = not quantization.empty() and getattr(values, "dtype", None) in (np.int8, np.uint8)
    return shaped(values, shape, values.dtype if own else tail.tensor.dtype, "the weights")


def _refuse_input(name: str) -> np.ndarray:
    raise UnsupportedError(f"no shape in a stream can depend on the values of the input {name!r}")


def _parameters(quantization: QuantizationInfo, dtype: np.dtype, rank: int) -> tuple[Tensor, Tensor]:
    """The scale and the zero point: one of each, or one for each index of the first axis."""
    offsets = quantization.offset() or [0]
    arrays = checked_scales(quantization.scale()), shaped(offsets, (len(offsets),), dtype, "the offset")
    scale, zero = (constant(x.reshape(() if x.size == 1 else (-1, *(1,) * (rank - 1)))) for x in arrays)
    return scale, zero
