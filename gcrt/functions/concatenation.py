"""Joining tensors."""

from collections.abc import Sequence

from ..core.errors import blame, require
from ..layers.coded import Coded
from ..layers.rearranging import concatenate
from ..runtime.data_types import DataType
from ..runtime.tensor import GCTensor
from .arguments import (
    at_least,
    encoding,
    info_of,
    numpy_axis,
    rank_with_axis,
    require_unpacked,
    result_info,
    same_shape,
)
from .builder import FunctionBuilder
from .feature_maps import FeatureMaps
from .function import IGCSimpleFunction

_JOINABLE = tuple(t for t in DataType if t not in (DataType.UNKNOWN, DataType.QSYMM8_PER_CHANNEL))


def _read_all(b: FunctionBuilder, inputs_vector: Sequence[GCTensor]) -> list[Coded]:
    require(isinstance(inputs_vector, list | tuple) and inputs_vector, "inputs_vector must be a list of tensors")
    data_type = info_of(inputs_vector[0], "inputs_vector[0]", _JOINABLE).data_type()
    return [b.read(tensor, f"inputs_vector[{index}]", [data_type]) for index, tensor in enumerate(inputs_vector)]


class GCConcatenateLayer(IGCSimpleFunction):
    """A function that joins tensors of any one type along an axis.

    An input that is a sub-tensor already in its place in the output costs nothing. A quantized output takes the first
    input's quantization unless it has its own. Codes of another quantization are converted in float32.
    """

    def configure(self, inputs_vector: Sequence[GCTensor], output: GCTensor, axis: int) -> None:
        """Set the tensors. `axis` 0 is NumPy's last, and an axis beyond the inputs' own stacks them."""
        b = self._builder()
        inputs = _read_all(b, inputs_vector)
        rank = max(1, *(x.tensor.rank for x in inputs))
        rank = rank_with_axis(axis, rank)  # a new axis stacks the inputs
        inputs = [x._replace(tensor=b.reshape(x.tensor, at_least(rank, x.tensor.shape))) for x in inputs]
        result = result_info(output, inputs_vector[0].info())
        along = numpy_axis(axis, rank)
        with blame(f"the shapes may differ only along axis {axis}, which is NumPy's {along}"):
            joined = concatenate(b, inputs, along, encoding(result))
        b.write(output, result, joined)
        self._configure(b)


class GCDepthConcatenateLayer(IGCSimpleFunction):
    """A function that joins feature maps of any one type along their channels.

    As in ACL v18.05, a smaller plane is centred in zeros.
    """

    def configure(self, inputs_vector: Sequence[GCTensor], output: GCTensor) -> None:
        """Set the tensors. The inputs' heights and widths may differ by even numbers."""
        b = self._builder()
        inputs = _read_all(b, inputs_vector)
        for index, tensor in enumerate(inputs_vector):
            require_unpacked(tensor.info(), f"inputs_vector[{index}]")
        sources = [FeatureMaps.of(tensor.info()) for tensor in inputs_vector]
        longest = max(sources, key=lambda maps: len(maps.info.shape))
        size = [max(maps.size[axis] for maps in sources) for axis in (0, 1)]

        parts = []
        for x, maps in zip(inputs, sources):
            spare = [whole - own for whole, own in zip(size, maps.size)]
            is_alike = same_shape(maps.batches, longest.batches) and maps.channels_last == longest.channels_last
            require(
                is_alike and all(amount % 2 == 0 for amount in spare),
                f"the inputs {', '.join(str(tensor.shape) for tensor in inputs_vector)} must have one layout and one "
                "batch size, and heights and widths that differ by even numbers",
            )
            margins = [0, 0, 0, 0]
            for axis, amount in zip(maps.size_axes, spare):
                margins[axis] = amount // 2
            zero = x.encoding.zero if x.encoding else 0
            parts.append(x._replace(tensor=b.pad(maps.with_four_axes(b, x).tensor, margins, margins, value=zero)))

        result = sources[0].result_info(output)
        joined = concatenate(b, parts, longest.channel_axis, encoding(result))
        b.write(output, result, longest.with_own_axes(b, joined))
        self._configure(b)
