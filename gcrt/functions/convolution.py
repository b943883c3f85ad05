"""Convolutions. Weights are (outputs, inputs, height, width), or (outputs, height, width, inputs) in NHWC."""

import math
from collections.abc import Callable
from dataclasses import replace

from ..core.errors import require
from ..core.layer_info import ActivationLayerInfo, PadStrideInfo, WeightsInfo
from ..core.quantization import QuantizationInfo
from ..core.sliding import Sliding
from ..core.types import DataLayout, Shape, require_kind, require_whole, round_up
from ..kernels.conv import convolution, weights_layout
from ..kernels.indexing import holds_quads
from ..kernels.pointwise import copy
from ..runtime.storage import View
from ..runtime.tensor import GCTensor
from .arguments import FeatureMaps, activation, info_of, ranked, result_info, vector_info
from .function import IGCSimpleFunction
from .plan import Plan, part, with_rank
from .products import INPUT_TYPES, Product, weights_info_of

_REUSE_TO_REPACK = 64  # products per input element, from which a copy in slices of four channels pays
_WORK_TO_REPACK = 1 << 22  # products in all; below this the extra dispatch costs more

Filters = Callable[[View], tuple[View, View | None]]  # from the weights tensor to (O, I, H, W), and biases within it


class _Convolution(IGCSimpleFunction):
    def _configure_convolution(
        self,
        tensors: tuple[GCTensor, GCTensor, GCTensor | None, GCTensor],
        shape: Shape,
        filters: Filters,
        conv_info: PadStrideInfo,
        dilation: tuple[int, int],
        groups: int,
        act_info: ActivationLayerInfo | None,
    ) -> None:
        """`shape` is that of the filters, (O, I, H, W)."""
        input, weights, biases, output = tensors
        info, (outputs, inputs, height, width) = input.info(), shape
        source = FeatureMaps.of(info)
        require(
            inputs * groups == source.channels and outputs % groups == 0,
            f"weights {weights.shape} with {inputs} input and {outputs} output channels, in {groups} group(s), "
            f"do not fit an {info.data_layout().name} input {info.shape} of {source.channels} channels",
        )
        sliding = require_kind(conv_info, PadStrideInfo, "conv_info").sliding((width, height), dilation)
        sliding = _with_an_output(sliding, source.size)
        target = source._replace(channels=outputs, size=sliding.output(source.size))
        result = target.result(output, info, QuantizationInfo())
        product = Product(info, weights.info(), biases, result, outputs, activation(act_info))

        def build(plan: Plan) -> None:
            x, y = source.read(plan, input), target.write(plan, output)
            if _pays_to_repack(plan, x, y.layout.size * inputs * sliding.taps, inputs, groups):
                x = plan.copied(x, sliced=1)
            bank, own_biases = filters(weights.view())
            operands = product.operands(plan, x, bank, weights_layout(shape), y, spatial_axes=2, bias=own_biases)
            plan.add(convolution, *operands, sliding, groups)

        self._configure(build, {output: result}, input=input, weights=weights, biases=biases)


def _describe(input: GCTensor, weights: GCTensor, rank: int) -> tuple[FeatureMaps, Shape]:
    """The input, and the shape of the weights with `rank` axes."""
    info = info_of(input, "input", INPUT_TYPES)
    maps, filters = FeatureMaps.of(info), weights_info_of(weights, info)
    require(
        rank == 2 or maps.channels_last == (filters.data_layout() is DataLayout.NHWC),
        f"the input is {info.data_layout().name} and the weights are {filters.data_layout().name}; give both one "
        "layout, as in GCTensor.from_numpy(weights, DataLayout.NHWC) with the input channels last",
    )
    return maps, ranked(filters.shape, rank, "weights")


def _with_an_output(sliding: Sliding, size: Shape) -> Sliding:
    """As in ACL, a window that is larger than the padded input still gives one output."""
    short = (reach - n - before for reach, n, before in zip(sliding.reach, size, sliding.before))
    return replace(sliding, after=tuple(map(max, sliding.after, short)))


def _pays_to_repack(plan: Plan, x: View, work: int, inputs: int, groups: int) -> bool:
    batch, channels, *size = x.shape
    return (
        work >= max(_WORK_TO_REPACK, _REUSE_TO_REPACK * x.layout.size)
        and (inputs % 4 == 0 or (groups == 1 and inputs > 2))
        and not holds_quads(x.layout, x.shape, 1)
        and batch * round_up(channels, 4) * math.prod(size) * x.dtype.itemsize <= plan.device.limits.block_bytes
    )


def _filter_bank(maps: FeatureMaps, shape: Shape) -> tuple[Shape, Filters]:
    return tuple(shape[axis] for axis in maps.order), lambda view: (with_rank(view, 4).transpose(maps.order), None)


def _filter_matrix(
    maps: FeatureMaps, shape: Shape, described: WeightsInfo, groups: int, has_biases: bool
) -> tuple[Shape, Filters]:
    """Weights as `GCConvolutionLayerReshapeWeights` writes them: a column for each filter, its bias last."""
    (rows, outputs), (width, height), inputs = shape, described.kernel_size(), maps.channels // groups
    taps = inputs * height * width
    require(
        rows in (taps, taps + (not has_biases)) and outputs == described.num_kernels(),
        f"the reshaped weights have shape {shape}, but {described} calls for ({taps}, {described.num_kernels()}), "
        "with one more row only if it holds the biases",
    )
    stored_shape = (outputs, *maps._replace(channels=inputs, size=(height, width)).planes)

    def filters(view: View) -> tuple[View, View | None]:
        matrix = with_rank(view, 2)
        layout = part(matrix, 0, 0, taps).layout.transpose((1, 0)).reshape(stored_shape)
        assert layout  # splitting an axis never needs a copy
        biases = with_rank(part(matrix, 0, taps, 1), 1) if rows > taps else None
        return matrix.laid_out(layout).transpose(maps.order), biases

    return (outputs, inputs, height, width), filters


class GCConvolutionLayer(_Convolution):
    """output = act(the cross-correlation of the zero-padded input with the weights + biases)"""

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
    ) -> None:
        described = require_kind(weights_info or WeightsInfo(), WeightsInfo, "weights_info")
        groups = require_whole(num_groups, "num_groups", 1)
        weights = self._retained(weights, described.retain_internal_weights())
        if described.are_reshaped():
            has_biases = biases is not None or info_of(input, "input").data_type().is_quantized
            shape, filters = _filter_matrix(*_describe(input, weights, 2), described, groups, has_biases)
        else:
            shape, filters = _filter_bank(*_describe(input, weights, 4))
            stated = (described.num_kernels(), *described.kernel_size()[::-1])
            require(
                all(n in (0, actual) for n, actual in zip(stated, (shape[0], *shape[2:]))),
                f"{described} does not describe weights of shape {weights.shape}; correct it, or leave it out",
            )
        tensors = (input, weights, biases, output)
        self._configure_convolution(tensors, shape, filters, conv_info, dilation, groups, act_info)


class GCDirectConvolutionLayer(_Convolution):
    """`GCConvolutionLayer` with no dilation and no groups."""

    def configure(
        self,
        input: GCTensor,
        weights: GCTensor,
        biases: GCTensor | None,
        output: GCTensor,
        conv_info: PadStrideInfo,
        act_info: ActivationLayerInfo | None = None,
    ) -> None:
        shape, filters = _filter_bank(*_describe(input, weights, 4))
        self._configure_convolution((input, weights, biases, output), shape, filters, conv_info, (1, 1), 1, act_info)


class GCDepthwiseConvolutionLayer(_Convolution):
    """Output channel z filters input channel `z // depth_multiplier`. Weights are (z, H, W), or (H, W, z) in NHWC."""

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
        maps, stored_shape = _describe(input, weights, 3)
        (_, outputs, *window), planes = _filter_bank(maps, (1, *stored_shape))
        require(
            outputs == maps.channels * require_whole(depth_multiplier, "depth_multiplier", 1),
            f"weights {weights.shape} have {outputs} planes; {maps.channels} input channels at a depth_multiplier of "
            f"{depth_multiplier} need {maps.channels * depth_multiplier}",
        )

        def filters(view: View) -> tuple[View, None]:
            return planes(view)[0].transpose((1, 0, 2, 3)), None

        tensors, shape = (input, weights, biases, output), (outputs, 1, *window)
        self._configure_convolution(tensors, shape, filters, conv_info, dilation, max(maps.channels, 1), act_info)


class GCDepthwiseConvolutionLayer3x3(GCDepthwiseConvolutionLayer):
    """ACL's name for the depthwise convolution. It takes a window of any size."""


class GCConvolutionLayerReshapeWeights(IGCSimpleFunction):
    """A matrix with each filter, flattened as it is stored, in a column. Any biases are its last row."""

    def configure(self, weights: GCTensor, biases: GCTensor | None, output: GCTensor) -> None:
        info = info_of(weights, "weights")
        outputs, *filter_shape = ranked(info.shape, 4, "weights")
        taps = math.prod(filter_shape)
        if biases is not None:
            vector_info(biases, "biases", outputs, info.data_type())
        result = result_info(output, (taps + (biases is not None), outputs), info)

        def build(plan: Plan) -> None:
            matrix = plan.write(output, result.shape)
            plan.add(copy, plan.read(weights, (outputs, taps)).transpose((1, 0)), part(matrix, 0, 0, taps))
            if biases is not None:
                plan.add(copy, with_rank(biases.view(), 2), part(matrix, 0, taps, 1))

        self._configure(build, {output: result}, weights=weights, biases=biases)
