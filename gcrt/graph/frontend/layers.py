"""ACL's layers. Sizes are in ACL's order (width, then height), and arrays in NumPy's."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import Enum

import numpy as np

from ...core.errors import require
from ...core.layer_info import (
    ActivationFunction,
    ActivationLayerInfo,
    NormalizationLayerInfo,
    PadStrideInfo,
    PoolingLayerInfo,
    PoolingType,
)
from ...core.quantization import QuantizationInfo, checked_scales
from ...core.shape import TensorShape
from ...core.types import F32, DataLayout, DataType, Spec, require_finite, require_kind, require_whole
from .. import ops
from ..backends import Target
from ..graph import Tensor
from ..size_limits import require_reasonable
from .accessors import Accessor, sink
from .stream import ILayer, IStream
from .tail import UNQUANTIZED, LayerBuilder, Tail, read_weights

BranchMergeMethod = Enum("BranchMergeMethod", "DEPTH_CONCATENATE ADD")


@dataclass
class TensorDescriptor:
    shape: TensorShape | Sequence[int]  # a tuple is in NumPy order
    data_type: DataType = DataType.F32
    quant_info: QuantizationInfo = UNQUANTIZED
    layout: DataLayout = DataLayout.NCHW
    target: Target = Target.UNSPECIFIED


@dataclass
class InputLayer(ILayer):
    """The accessor is read on every run."""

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
        require_reasonable(spec := Spec(shape, data_type.dtype))
        tensor = b.graph.add_input(b.name, spec)
        stream.root.sources.append(self.accessor)
        return b.reshaped(Tail(tensor, channels_last=channels_last, quantization=quantization), shape)


@dataclass
class OutputLayer(ILayer):
    """`run` returns every output. It also fills an array, saves to a .npy path, or calls a function, given here."""

    accessor: Accessor = None

    def create_layer(self, stream: IStream, b: LayerBuilder) -> Tail:
        tail = stream.tail()
        stream.root.sinks.append(sink(self.accessor, tail.shape, tail.tensor.dtype))
        b.graph.add_output(b.reshape(tail.tensor, tail.shape))
        return replace(tail, is_output=True)


@dataclass
class ActivationLayer(ILayer):
    act_info: ActivationLayerInfo

    def create_layer(self, stream: IStream, b: LayerBuilder) -> Tail:
        tail, info = stream.tail(), require_kind(self.act_info, ActivationLayerInfo, "act_info")
        low = {ActivationFunction.LOGISTIC: 0, ActivationFunction.TANH: -1}.get(info.activation())
        quantization = UNQUANTIZED if low is None else _spanning(tail, low)
        return b.following(tail, b.map(info.formula, b.real(tail)), quantization)


@dataclass
class BatchNormalizationLayer(ILayer):
    mean: Accessor
    var: Accessor
    gamma: Accessor = None
    beta: Accessor = None
    epsilon: float = 0.001

    def create_layer(self, stream: IStream, b: LayerBuilder) -> Tail:
        tail, epsilon = stream.tail(), require_finite(self.epsilon, "epsilon")
        mean, var = b.per_channel(self.mean, tail, "mean"), b.per_channel(self.var, tail, "var")
        gamma = None if self.gamma is None else b.per_channel(self.gamma, tail, "gamma")
        beta = None if self.beta is None else b.per_channel(self.beta, tail, "beta")
        return b.following(tail, b.batch_norm(b.real(tail), mean, var, gamma, beta, epsilon, tail.channel_axis))


@dataclass
class ScaleLayer(ILayer):
    """`x * mul_w + add_w`, per channel. It does not resize."""

    mul_w: Accessor
    add_w: Accessor

    def create_layer(self, stream: IStream, b: LayerBuilder) -> Tail:
        tail = stream.tail()
        x = b.real(tail)
        for op, accessor in (("mul", self.mul_w), ("add", self.add_w)):
            if accessor is not None:
                x = b.apply(
                    op, x, b.along(b.cast(b.per_channel(accessor, tail, f"{op}_w"), x.dtype), tail.channel_axis, x)
                )
        return b.following(tail, x)


@dataclass
class ConvolutionLayer(ILayer):
    """Weights are (ofm, channels / num_groups, height, width); in an NHWC stream the channels come last."""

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
        tail, outputs = stream.tail(), require_whole(self.ofm, "ofm", 1)
        conv = _convolution(self, tail, require_whole(self.num_groups, "num_groups", 1))
        require(
            tail.channels % conv.groups == outputs % conv.groups == 0,
            f"{conv.groups} groups do not divide {tail.channels} input and {outputs} output channels",
        )
        shape = conv.join_shape(outputs, tail.channels // conv.groups, conv.sliding.window)
        weights = read_weights(self.weights, shape, tail, self.weights_quant_info).transpose(conv.channels_first(4))
        parameters = b.weights_and_bias(tail, weights, self.bias, self.weights_quant_info)
        return b.following(tail, b.add(conv, b.real(tail), *parameters), self.out_quant_info)


@dataclass
class DepthwiseConvolutionLayer(ILayer):
    """Weights are (channels, height, width); in an NHWC stream the channels come last. `quant_info` is theirs."""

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
        shape = conv.join_shape(1, tail.channels, conv.sliding.window)[1:]
        weights = read_weights(self.weights, shape, tail, self.quant_info)
        weights = np.moveaxis(weights, tail.channel_axis - 1, 0)[:, None]
        parameters = b.weights_and_bias(tail, weights, self.bias, self.quant_info)
        return b.following(tail, b.add(conv, b.real(tail), *parameters), self.out_quant_info)


@dataclass
class FullyConnectedLayer(ILayer):
    """Weights are (num_outputs, inputs). Each item of the batch is flattened first."""

    num_outputs: int
    weights: Accessor
    bias: Accessor = None
    weights_quant_info: QuantizationInfo = UNQUANTIZED
    out_quant_info: QuantizationInfo = UNQUANTIZED

    def create_layer(self, stream: IStream, b: LayerBuilder) -> Tail:
        tail = FlattenLayer().create_layer(stream, b)
        shape = (require_whole(self.num_outputs, "num_outputs", 1), tail.channels)
        values = read_weights(self.weights, shape, tail, self.weights_quant_info)
        weights, *bias = b.weights_and_bias(tail, values, self.bias, self.weights_quant_info)
        result = b.matmul(b.real(tail), b.transpose(weights, (1, 0)))
        return b.following(tail, b.apply("add", result, *bias) if bias else result, self.out_quant_info)


@dataclass
class FlattenLayer(ILayer):
    """Keeps the batch."""

    def create_layer(self, stream: IStream, b: LayerBuilder) -> Tail:
        tail = stream.tail()
        batch, *item = tail.tensor.shape
        return b.reshaped(tail, (batch, math.prod(item))[not tail.batched :])


@dataclass
class ReshapeLayer(ILayer):
    shape: TensorShape | Sequence[int]  # a tuple is in NumPy order

    def create_layer(self, stream: IStream, b: LayerBuilder) -> Tail:
        tail, shape = stream.tail(), TensorShape.of(self.shape).numpy()
        require(shape and math.prod(shape) == tail.tensor.spec.size, f"cannot reshape {tail.shape} to {shape}")
        return b.reshaped(tail, shape)


@dataclass
class NormalizationLayer(ILayer):
    norm_info: NormalizationLayerInfo

    def create_layer(self, stream: IStream, b: LayerBuilder) -> Tail:
        tail, info = stream.tail(), require_kind(self.norm_info, NormalizationLayerInfo, "norm_info")
        tail.size()
        lrn = ops.LRN(info.axes(tail.channels_last), info.norm_size(), info.scale_coeff(), info.beta(), info.kappa())
        return b.following(tail, b.add(lrn, b.real(tail)))


@dataclass
class PoolingLayer(ILayer):
    pool_info: PoolingLayerInfo

    def create_layer(self, stream: IStream, b: LayerBuilder) -> Tail:
        tail, info = stream.tail(), require_kind(self.pool_info, PoolingLayerInfo, "pool_info")
        layout = DataLayout.NHWC if tail.channels_last else DataLayout.NCHW
        require(
            info.data_layout in (DataLayout.UNKNOWN, layout),
            f"pool_info is for {info.data_layout.name}, but the stream is {layout.name}",
        )
        sliding, is_max = info.sliding(tail.size()), info.pool_type is PoolingType.MAX

        def pooled(x: Tensor) -> Tensor:
            if info.is_global_pooling:
                return b.reduce("max" if is_max else "mean", x, {1, 2, 3} - {tail.channel_axis})
            count_padding = not (is_max or info.exclude_padding)
            return b.add(ops.Pool("max" if is_max else "mean", sliding, count_padding, tail.channels_last), x)

        if info.pool_type is not PoolingType.L2:
            return b.following(tail, pooled(b.real(tail)))
        squares = b.map(lambda x: x * x, b.cast(b.real(tail), F32))
        return b.following(tail, b.cast(b.apply("sqrt", pooled(squares)), tail.real_type))


@dataclass
class SoftmaxLayer(ILayer):
    """Along ACL's dimension 0, which is NumPy's last axis."""

    beta: float = 1.0

    def create_layer(self, stream: IStream, b: LayerBuilder) -> Tail:
        tail, beta = stream.tail(), require_finite(self.beta, "beta")
        x = b.real(tail) if beta == 1 else b.map(lambda x: x * beta, b.real(tail))
        return b.following(tail, b.add(ops.Softmax((x.rank - 1,)), x), _spanning(tail, 0))


class BranchLayer(ILayer):
    """`(merge_method, sub1, sub2, ...)`, or one sub-stream, which becomes the tail.

    A sub-stream that ends in an `OutputLayer` is left out. A quantized result is quantized like the first branch.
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
            return b.following(first, b.concat([b.real(t) for t in tails], first.channel_axis)) if others else first
        require(len(tails) == 2, f"ADD takes exactly two branches, not {len(tails)}")
        require(first.tensor.rank == others[0].tensor.rank, f"cannot add {first.shape} and {others[0].shape}")
        return b.following(first, b.apply("add", *map(b.real, tails)))


def _convolution(layer: ConvolutionLayer | DepthwiseConvolutionLayer, tail: Tail, groups: int) -> ops.Conv:
    sliding = require_kind(layer.conv_info, PadStrideInfo, "conv_info").sliding((layer.conv_width, layer.conv_height))
    sliding.output(tail.size())
    return ops.Conv(sliding, groups, tail.channels_last)


def _spanning(tail: Tail, low: int) -> QuantizationInfo:
    """For results from `low` to 1, which ACL quantizes alike whatever the input's scale."""
    if tail.quantization.empty():
        return UNQUANTIZED
    limits = np.iinfo(tail.tensor.dtype)
    scale = (1 - low) / (1 << limits.bits)
    return QuantizationInfo(scale, limits.min - round(low / scale))
