"""ACL's layers. Sizes are in ACL's order (width, then height), and arrays in NumPy's."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import Enum

from ..acl.activation_info import ActivationLayerInfo
from ..acl.encodings import after_activation, after_softmax
from ..acl.layer_info import ConvolutionMethod, NormalizationLayerInfo
from ..acl.sliding_info import PadStrideInfo, PoolingLayerInfo
from ..compiler import ops
from ..core.errors import require
from ..core.types import Spec, require_finite, require_kind, require_whole
from ..layers import elementwise, normalization
from ..layers.coded import real, stored
from ..layers.pooling import pool
from ..layers.rearranging import concatenate
from ..runtime.data_types import DataLayout, DataType
from ..runtime.quantization_info import QuantizationInfo, checked_scales
from ..runtime.tensor_shape import TensorShape
from .accessors import Accessor, sink
from .backends.backend import Target
from .stream import ILayer, IStream
from .tail import UNQUANTIZED, LayerBuilder, Tail, read_weights


class BranchMergeMethod(Enum):
    """How a `BranchLayer` merges: it joins any number of branches along their channels, or adds exactly two."""

    DEPTH_CONCATENATE = 1
    ADD = 2


@dataclass
class TensorDescriptor:
    """The shape, type, quantization and layout of a stream's input.

    A tuple as `shape` is in NumPy's order. A shape of 2 or 4 dimensions has a batch; one of 1 or 3 has none, and
    neither do the results. With `DataLayout.NHWC` the channels come last, in convolution weights too. A quantized
    `data_type` needs a `quant_info` with one scale. A `target` becomes the default of `finalize`.
    """

    shape: TensorShape | Sequence[int]  # a tuple is in NumPy order
    data_type: DataType = DataType.F32
    quant_info: QuantizationInfo = UNQUANTIZED
    layout: DataLayout = DataLayout.NCHW
    target: Target = Target.UNSPECIFIED


@dataclass
class InputLayer(ILayer):
    """A layer that starts a stream with an input.

    The `accessor` is read at every run that gets no arguments. It is an array, a `GCTensor`, a `.npy` path, or a
    function that returns an array.
    """

    descriptor: TensorDescriptor
    accessor: Accessor = None

    def create_layer(self, stream: IStream, b: LayerBuilder) -> Tail:
        descriptor = require_kind(self.descriptor, TensorDescriptor, "descriptor")
        data_type = require_kind(descriptor.data_type, DataType, "data_type")
        quantization = require_kind(descriptor.quant_info, QuantizationInfo, "quant_info, the third argument,")
        channels_last = require_kind(descriptor.layout, DataLayout, "layout") is DataLayout.NHWC
        shape = TensorShape.of(descriptor.shape).numpy()
        require(shape and all(shape), f"the shape {descriptor.shape} has no elements")
        require(
            len(checked_scales(quantization.scale())) == data_type.is_quantized,
            f"{data_type} takes {'one' if data_type.is_quantized else 'no'} scale, but quant_info is {quantization}",
        )
        if descriptor.target is not Target.UNSPECIFIED:
            stream.root << require_kind(descriptor.target, Target, "target")
        tensor = b.input(b.name, Spec(shape, data_type.dtype))
        stream.root.sources.append(self.accessor)
        return b.reshaped(Tail(tensor, data_type, channels_last=channels_last, quantization=quantization), shape)


@dataclass
class OutputLayer(ILayer):
    """A layer that makes the stream's end an output, after which the stream may go on.

    `run` returns every output. It also fills the `accessor` if that is an array or a `GCTensor`, saves to it if it is a
    `.npy` path, or calls it.
    """

    accessor: Accessor = None

    def create_layer(self, stream: IStream, b: LayerBuilder) -> Tail:
        tail = stream.tail()
        stream.root.sinks.append(sink(self.accessor, tail.shape, tail.tensor.dtype))
        b.graph.add_output(b.reshape(tail.tensor, tail.shape))
        return replace(tail, is_output=True)


@dataclass
class ActivationLayer(ILayer):
    """A layer that applies an activation. Quantized results of `LOGISTIC` and `TANH` are spread over their range."""

    act_info: ActivationLayerInfo

    def create_layer(self, stream: IStream, b: LayerBuilder) -> Tail:
        tail = stream.tail()
        info = require_kind(self.act_info, ActivationLayerInfo, "act_info")
        result = tail.requantized(after_activation(tail.data_type, info))
        return result.followed_by(elementwise.activate(b, tail.coded, info.as_layer(), result.encoding))


@dataclass
class BatchNormalizationLayer(ILayer):
    """A layer that computes `gamma * (x - mean) / sqrt(var + epsilon) + beta` in each channel.

    `gamma` comes before `beta`, unlike in `GCBatchNormalizationLayer`.
    """

    mean: Accessor
    var: Accessor
    gamma: Accessor = None
    beta: Accessor = None
    epsilon: float = 0.001

    def create_layer(self, stream: IStream, b: LayerBuilder) -> Tail:
        tail = stream.tail()
        epsilon = require_finite(self.epsilon, "epsilon")
        mean = b.vector(self.mean, tail.channels, "mean")
        var = b.vector(self.var, tail.channels, "var")
        gamma = b.optional_vector(self.gamma, tail.channels, "gamma")
        beta = b.optional_vector(self.beta, tail.channels, "beta")
        return tail.followed_by(
            normalization.batch_norm(b, tail.coded, mean, var, gamma, beta, epsilon, tail.channel_axis, tail.encoding)
        )


@dataclass
class ScaleLayer(ILayer):
    """A layer that computes `x * mul_w + add_w` in each channel. It does not resize."""

    mul_w: Accessor
    add_w: Accessor

    def create_layer(self, stream: IStream, b: LayerBuilder) -> Tail:
        tail = stream.tail()
        scale = b.optional_vector(self.mul_w, tail.channels, "mul_w")
        shift = b.optional_vector(self.add_w, tail.channels, "add_w")
        values = normalization.scale_and_shift(b, real(b, tail.coded), scale, shift, tail.channel_axis)
        return tail.followed_by(stored(b, values, tail.coded, tail.encoding))


@dataclass
class ConvolutionLayer(ILayer):
    """A convolution with a window of `conv_width` by `conv_height`, and `ofm` output channels.

    Weights are (ofm, channels / num_groups, height, width); in an NHWC stream the channels come last.

    In a quantized stream, the weights are integers and `weights_quant_info` has one scale, or one for each output. The
    bias is int32 at the input's scale times the weights'. The result is quantized like the input unless
    `out_quant_info` is given. The arithmetic is that of `GCConvolutionLayer`.
    """

    conv_width: int
    conv_height: int
    ofm: int
    weights: Accessor
    bias: Accessor = None
    conv_info: PadStrideInfo = field(default_factory=PadStrideInfo)
    num_groups: int = 1
    weights_quant_info: QuantizationInfo = UNQUANTIZED
    out_quant_info: QuantizationInfo = UNQUANTIZED

    def create_layer(self, stream: IStream, b: LayerBuilder) -> Tail:
        tail = stream.tail()
        outputs = require_whole(self.ofm, "ofm", 1)
        conv = _convolution(self, tail, require_whole(self.num_groups, "num_groups", 1))
        method = require_kind(stream.hints().convolution_method_hint, ConvolutionMethod, "convolution_method_hint")
        conv = replace(conv, winograd=method.winograd)
        require(
            tail.channels % conv.groups == outputs % conv.groups == 0,
            f"{conv.groups} groups do not divide {tail.channels} input and {outputs} output channels",
        )
        shape = conv.join_shape(outputs, tail.channels // conv.groups, conv.sliding.window)
        weights = read_weights(self.weights, shape, tail, self.weights_quant_info).transpose(conv.channels_first(4))
        return b.product(conv, tail, weights, self.bias, self.weights_quant_info, self.out_quant_info)


@dataclass
class DepthwiseConvolutionLayer(ILayer):
    """A convolution that filters each channel on its own.

    Weights are (channels, height, width); in an NHWC stream the channels come last. `quant_info` is the weights', and
    quantization is as in `ConvolutionLayer`.
    """

    conv_width: int
    conv_height: int
    weights: Accessor
    bias: Accessor = None
    conv_info: PadStrideInfo = field(default_factory=PadStrideInfo)
    quant_info: QuantizationInfo = UNQUANTIZED
    out_quant_info: QuantizationInfo = UNQUANTIZED

    def create_layer(self, stream: IStream, b: LayerBuilder) -> Tail:
        tail = stream.tail()
        conv = _convolution(self, tail, tail.channels)
        shape = conv.join_shape(1, tail.channels, conv.sliding.window)
        planes = read_weights(self.weights, shape[1:], tail, self.quant_info).reshape(shape)
        weights = planes.transpose(conv.channels_first(4)).swapaxes(0, 1)  # (channels, 1, height, width)
        return b.product(conv, tail, weights, self.bias, self.quant_info, self.out_quant_info)


@dataclass
class FullyConnectedLayer(ILayer):
    """A layer that flattens each item of the batch, and multiplies it by weights of shape (num_outputs, inputs).

    Quantization is as in `ConvolutionLayer`.
    """

    num_outputs: int
    weights: Accessor
    bias: Accessor = None
    weights_quant_info: QuantizationInfo = UNQUANTIZED
    out_quant_info: QuantizationInfo = UNQUANTIZED

    def create_layer(self, stream: IStream, b: LayerBuilder) -> Tail:
        tail = FlattenLayer().create_layer(stream, b)
        shape = (require_whole(self.num_outputs, "num_outputs", 1), tail.channels)
        weights = read_weights(self.weights, shape, tail, self.weights_quant_info)
        return b.product(ops.MatMul(), tail, weights, self.bias, self.weights_quant_info, self.out_quant_info)


@dataclass
class FlattenLayer(ILayer):
    """A layer that makes each item of the batch a vector."""

    def create_layer(self, stream: IStream, b: LayerBuilder) -> Tail:
        tail = stream.tail()
        batch, *item = tail.tensor.shape
        features = math.prod(item)
        return b.reshaped(tail, (batch, features) if tail.batched else (features,))


@dataclass
class ReshapeLayer(ILayer):
    """A layer that gives the same elements another shape, which includes any batch."""

    shape: TensorShape | Sequence[int]  # a tuple is in NumPy order

    def create_layer(self, stream: IStream, b: LayerBuilder) -> Tail:
        tail = stream.tail()
        shape = TensorShape.of(self.shape).numpy()
        require(shape and math.prod(shape) == tail.tensor.spec.size, f"cannot reshape {tail.shape} to {shape}")
        return b.reshaped(tail, shape)


@dataclass
class NormalizationLayer(ILayer):
    """A layer for local response normalisation of feature maps."""

    norm_info: NormalizationLayerInfo

    def create_layer(self, stream: IStream, b: LayerBuilder) -> Tail:
        tail = stream.tail()
        tail.require_feature_maps()
        lrn = require_kind(self.norm_info, NormalizationLayerInfo, "norm_info").as_operator(tail.channels_last)
        return tail.followed_by(normalization.local_response_norm(b, lrn, tail.coded, tail.encoding))


@dataclass
class PoolingLayer(ILayer):
    """A layer that takes the maximum, the mean or the root mean square under each window of feature maps."""

    pool_info: PoolingLayerInfo

    def create_layer(self, stream: IStream, b: LayerBuilder) -> Tail:
        tail = stream.tail()
        info = require_kind(self.pool_info, PoolingLayerInfo, "pool_info")
        layout = DataLayout.NHWC if tail.channels_last else DataLayout.NCHW
        require(
            info.data_layout in (DataLayout.UNKNOWN, layout),
            f"pool_info is for {info.data_layout.name}, but the stream is {layout.name}",
        )
        sliding = info.sliding(tail.size())
        return tail.followed_by(
            pool(b, info.kind, tail.coded, sliding, tail.encoding, info.counts_padding, tail.channels_last)
        )


@dataclass
class SoftmaxLayer(ILayer):
    """A layer that takes the softmax of `beta * x` along NumPy's last axis.

    Quantized results are spread from 0 to 1.
    """

    beta: float = 1.0

    def create_layer(self, stream: IStream, b: LayerBuilder) -> Tail:
        tail = stream.tail()
        beta = require_finite(self.beta, "beta")
        result = tail.requantized(after_softmax(tail.data_type))
        return result.followed_by(normalization.softmax(b, tail.coded, [-1], beta, result.encoding))


class BranchLayer(ILayer):
    """A layer that merges sub-streams into the stream's new end.

    The arguments are `(merge_method, sub1, sub2, ...)`, or one sub-stream alone. A sub-stream that ends in an
    `OutputLayer` is left out. A quantized result is quantized like the first branch.
    """

    def __init__(self, merge_method: BranchMergeMethod | IStream, *sub_streams: IStream) -> None:
        if isinstance(merge_method, IStream) and not sub_streams:
            sub_streams = (merge_method,)
            merge_method = BranchMergeMethod.DEPTH_CONCATENATE
        self.merge_method = require_kind(merge_method, BranchMergeMethod, "merge_method")
        self.sub_streams = [require_kind(sub, IStream, "a branch") for sub in sub_streams]

    def create_layer(self, stream: IStream, b: LayerBuilder) -> Tail:
        require(all(sub.root is stream.root for sub in self.sub_streams), "a branch belongs to another stream")
        tails = [sub.tail() for sub in self.sub_streams]
        tails = [tail for tail in tails if len(tails) == 1 or not tail.is_output]
        require(tails, "there is no branch to go on from; give a sub-stream that does not end in an OutputLayer")
        first, *others = tails
        require(all(tail.channels_last == first.channels_last for tail in others), "the branches mix NCHW and NHWC")
        first = replace(first, batched=any(tail.batched for tail in tails))
        if self.merge_method is BranchMergeMethod.DEPTH_CONCATENATE:
            if not others:
                return first
            return first.followed_by(concatenate(b, [tail.coded for tail in tails], first.channel_axis, first.encoding))
        require(len(tails) == 2, f"ADD takes exactly two branches, not {len(tails)}")
        require(first.tensor.rank == others[0].tensor.rank, f"cannot add {first.shape} and {others[0].shape}")
        return first.followed_by(elementwise.add(b, first.coded, others[0].coded, first.encoding))


def _convolution(layer: ConvolutionLayer | DepthwiseConvolutionLayer, tail: Tail, groups: int) -> ops.Conv:
    sliding = require_kind(layer.conv_info, PadStrideInfo, "conv_info").sliding((layer.conv_width, layer.conv_height))
    sliding.output(tail.size())  # raises if the window does not fit
    return ops.Conv(sliding, groups, tail.channels_last)
