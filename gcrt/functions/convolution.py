"""Convolutions. Weights are (outputs, inputs, height, width), or (outputs, height, width, inputs) in NHWC."""

import math
from dataclasses import replace

from ..acl.activation_info import ActivationLayerInfo
from ..acl.layer_info import ConvolutionMethod, WeightsInfo
from ..acl.sliding_info import PadStrideInfo
from ..compiler.nodes import Tensor
from ..compiler.ops import Conv
from ..core.errors import require
from ..core.sliding import Sliding
from ..core.types import Shape, require_kind, require_whole
from ..layers.products import weighted_sum
from ..runtime.data_types import DataLayout
from ..runtime.quantization_info import QuantizationInfo
from ..runtime.tensor import GCTensor
from .arguments import FLOATS, QUANTIZED_8, activation, encoding, ranked, result_info
from .builder import FunctionBuilder
from .feature_maps import FeatureMaps
from .function import IGCSimpleFunction


class _Convolution:
    """The input and the weights of a convolution that is being configured.

    Its filters always have the shape (outputs, inputs, height, width), however the weights are stored.
    """

    def __init__(self, b: FunctionBuilder, input: GCTensor, weights: GCTensor) -> None:
        self.b = b
        self.x = b.read(input, "input", (*FLOATS, *QUANTIZED_8))
        self.maps = FeatureMaps.of(input.info())
        self.weights = b.read_weights(weights, "weights", input.info().data_type())
        self._weights_tensor = weights
        self._own_biases: Tensor | None = None  # the last row of reshaped weights

    def filters(self, rank: int = 4) -> Tensor:
        """Return the filters, from weights of `rank` axes in the layout of the input."""
        layout = self._weights_tensor.info().data_layout()
        require(
            self.maps.channels_last == (layout is DataLayout.NHWC),
            f"the input is {self.maps.info.data_layout().name} and the weights are {layout.name}; give both one "
            "layout, as in GCTensor.from_numpy(weights, DataLayout.NHWC) with the input channels last",
        )
        stored = ranked(self.weights.tensor.shape, rank, "weights")
        return self._channels_first(self.b.reshape(self.weights.tensor, ranked(stored, 4, "weights")))

    def filters_from_columns(self, described: WeightsInfo, groups: int, has_biases: bool) -> Tensor:
        """Return the filters, from the matrix that `GCConvolutionLayerReshapeWeights` writes."""
        b = self.b
        matrix = b.reshape(self.weights.tensor, ranked(self.weights.tensor.shape, 2, "weights"))
        rows, outputs = matrix.shape
        width, height = described.kernel_size()
        inputs = self.maps.channels // groups
        taps = inputs * height * width
        may_hold_biases = not has_biases and self.x.encoding is None
        require(
            (rows == taps or (may_hold_biases and rows == taps + 1)) and outputs == described.num_kernels(),
            f"the reshaped weights have shape {matrix.shape}, but {described} calls for "
            f"({taps}, {described.num_kernels()}), with one more row only if it holds the biases",
        )
        if rows > taps:
            self._own_biases = b.reshape(b.slice(matrix, {0: slice(taps, None)}), (outputs,))
        columns = b.transpose(b.slice(matrix, {0: slice(taps)}), (1, 0))
        planes = (height, width, inputs) if self.maps.channels_last else (inputs, height, width)
        return self._channels_first(b.reshape(columns, (outputs, *planes)))

    def write(
        self,
        filters: Tensor,
        biases: GCTensor | None,
        output: GCTensor,
        conv_info: PadStrideInfo,
        act_info: ActivationLayerInfo | None,
        dilation: tuple[int, int] = (1, 1),
        groups: int = 1,
        method: ConvolutionMethod = ConvolutionMethod.DIRECT,
    ) -> None:
        b, maps = self.b, self.maps
        outputs, _, height, width = filters.shape
        sliding = require_kind(conv_info, PadStrideInfo, "conv_info").sliding((width, height), dilation)
        winograd = require_kind(method, ConvolutionMethod, "method").winograd
        op = Conv(_with_an_output(sliding, maps.size), groups, maps.channels_last, winograd)
        bias = b.read_biases(biases, self._weights_tensor, outputs) or self._own_biases
        result = maps.result_info(output, QuantizationInfo())
        x = maps.with_four_axes(b, self.x)
        y = weighted_sum(b, op, x, self.weights._replace(tensor=filters), bias, encoding(result), activation(act_info))
        b.write(output, result, maps.with_own_axes(b, y))

    def _channels_first(self, filters: Tensor) -> Tensor:
        return self.b.move_axis(filters, self.maps.channel_axis, 1)


def _with_an_output(sliding: Sliding, size: Shape) -> Sliding:
    """Add padding so that, as in ACL, a window that is larger than the padded input still gives one output."""
    short = (reach - n - before for reach, n, before in zip(sliding.reach, size, sliding.before))
    return replace(sliding, after=tuple(map(max, sliding.after, short)))


class GCConvolutionLayer(IGCSimpleFunction):
    """A function that computes `output = act(cross-correlation of the zero-padded input with the weights + biases)`.

    It takes float and 8-bit quantized tensors. Weights are (outputs, channels / groups, height, width) in NCHW, and
    (outputs, height, width, channels / groups) in NHWC. They carry the input's layout, and the output takes it on.

    A quantized convolution sums in int32. Its weights may have a scale for each output channel, its biases are S32 at
    the input's scale times the weights', and its output must bring its own `QuantizationInfo`. The sums are requantized
    in fixed point, or in float32 under an activation that does more than clip.

    Beyond ACL's, it has groups, dilation in F16, reshaped weights and Winograd's method.
    """

    def configure(
        self,
        input: GCTensor,
        weights: GCTensor,
        biases: GCTensor | None,
        output: GCTensor,
        conv_info: PadStrideInfo,
        weights_info: WeightsInfo | None = None,
        dilation: tuple[int, int] = (1, 1),
        act_info: ActivationLayerInfo | None = None,
        num_groups: int = 1,
        method: ConvolutionMethod = ConvolutionMethod.DEFAULT,
    ) -> None:
        """Set the tensors and the layer.

        `biases` has one value for each output channel, or is None. `conv_info` gives strides and padding, and
        `dilation` is (x, y). `weights_info` is only needed for reshaped or retained weights. `method` says whether
        Winograd's method is used.
        """
        described = require_kind(weights_info or WeightsInfo(), WeightsInfo, "weights_info")
        groups = require_whole(num_groups, "num_groups", 1)
        weights = self._retained(weights, described.retain_internal_weights())
        convolution = _Convolution(self._builder(), input, weights)
        if described.are_reshaped():
            filters = convolution.filters_from_columns(described, groups, has_biases=biases is not None)
        else:
            filters = convolution.filters()
            outputs, _, height, width = filters.shape
            stated = (described.num_kernels(), *described.kernel_size())
            require(
                all(n in (0, actual) for n, actual in zip(stated, (outputs, width, height))),
                f"{described} does not describe weights of shape {weights.shape}; correct it, or leave it out",
            )
        convolution.write(filters, biases, output, conv_info, act_info, dilation, groups, method)
        self._configure(convolution.b)


class GCDirectConvolutionLayer(IGCSimpleFunction):
    """A `GCConvolutionLayer` with no dilation and no groups, which never uses Winograd's method.

    It takes the same types and, unlike ACL's, any window, stride and padding.
    """

    def configure(
        self,
        input: GCTensor,
        weights: GCTensor,
        biases: GCTensor | None,
        output: GCTensor,
        conv_info: PadStrideInfo,
        act_info: ActivationLayerInfo | None = None,
    ) -> None:
        """Set the tensors and the layer. The parameters are those of `GCConvolutionLayer`."""
        convolution = _Convolution(self._builder(), input, weights)
        convolution.write(convolution.filters(), biases, output, conv_info, act_info)
        self._configure(convolution.b)


class GCDepthwiseConvolutionLayer(IGCSimpleFunction):
    """A convolution in which output channel z filters only the input channel `z

    depth_multiplier`.

    Weights are (z, height, width) in NCHW, and (height, width, z) in NHWC. It takes the types of `GCConvolutionLayer`,
    and any window, stride and dilation.
    """

    def configure(
        self,
        input: GCTensor,
        weights: GCTensor,
        biases: GCTensor | None,
        output: GCTensor,
        conv_info: PadStrideInfo,
        depth_multiplier: int = 1,
        act_info: ActivationLayerInfo | None = None,
        dilation: tuple[int, int] = (1, 1),
    ) -> None:
        """Set the tensors and the layer. Each input channel gives `depth_multiplier` outputs. `dilation` is (x, y)."""
        b = self._builder()
        convolution = _Convolution(b, input, weights)
        filters = b.move_axis(convolution.filters(rank=3), 1, 0)  # (z, 1, H, W)
        channels = convolution.maps.channels
        require(
            filters.shape[0] == channels * require_whole(depth_multiplier, "depth_multiplier", 1),
            f"weights {weights.shape} have {filters.shape[0]} planes; {channels} input channels at a depth_multiplier "
            f"of {depth_multiplier} need {channels * depth_multiplier}",
        )
        convolution.write(filters, biases, output, conv_info, act_info, dilation, groups=max(channels, 1))
        self._configure(b)


class GCDepthwiseConvolutionLayer3x3(GCDepthwiseConvolutionLayer):
    """ACL's name for the depthwise convolution. It takes a window of any size."""


class GCConvolutionLayerReshapeWeights(IGCSimpleFunction):
    """A function that makes a matrix with each filter, flattened as it is stored, in a column.

    It takes any type. It exists for programs from ACL: `GCConvolutionLayer` never needs it.
    """

    def configure(self, weights: GCTensor, biases: GCTensor | None, output: GCTensor) -> None:
        """Set the tensors. Any `biases` become the last row of the output."""
        b = self._builder()
        filters = b.read(weights, "weights").tensor
        outputs, *planes = ranked(filters.shape, 4, "weights")
        rows = [b.transpose(b.reshape(filters, (outputs, math.prod(planes))), (1, 0))]
        if biases is not None:
            vector = b.read_vector(biases, "biases", outputs, weights.info().data_type(), is_parameter=False)
            rows.append(b.reshape(vector, (1, outputs)))
        b.write(output, result_info(output, weights.info()), b.concat(rows, 0))
        self._configure(b)
