"""Resizing images."""

import numpy as np

from ..acl.layer_info import InterpolationPolicy, SamplingPolicy, ScaleKernelInfo
from ..compiler.nodes import Tensor
from ..core import sampling
from ..core.errors import require
from ..core.fixed_point import saturate, whole_steps
from ..core.types import Shape, require_kind
from ..layers.vision import colour
from ..runtime.border import BorderMode
from ..runtime.data_types import DataType, Format
from ..runtime.tensor import GCTensor
from ..runtime.tensor_info import TensorInfo
from .arguments import INTEGERS, PACKINGS, REALS, border_value, require_same_codes, result_info, same_shape, tensor_of
from .feature_maps import FeatureMaps
from .function import IGCSimpleFunction

_TYPES = tuple(t for t in (*REALS, *INTEGERS) if t is not DataType.S32)  # all that float32 holds exactly


class GCScale(IGCSimpleFunction):
    """A function that resizes planes, or an interleaved image, to the height and width that its output already has.

    It takes float and quantized tensors, U8, S8, U16 and S16. Plain bytes of shape (height, width, 3 or 4) count as an
    image. `AREA` is the mean over each output cell, with partial pixels weighed. An `UNDEFINED` border repeats the
    edge. Integers round to the nearest, with ties away from zero. Unlike in ACL, `BILINEAR`, `AREA` and `align_corners`
    run.
    """

    def configure(self, input: GCTensor, output: GCTensor, info: ScaleKernelInfo) -> None:
        """Set the tensors and the interpolation. A quantized output must have the input's quantization."""
        b = self._builder()
        x = b.read(input, "input", _TYPES)
        layer = require_kind(info, ScaleKernelInfo, "info")
        wanted = tensor_of(output, "output").info()
        require(wanted.has_shape, "the output's shape sets the new size; give it one with allocator().init()")
        format = _interleaved_format(input.info(), wanted)
        source = FeatureMaps.of(input.info(), layer.data_layout)
        if format or _are_only_images(input.info(), wanted):
            source = source._replace(channels_last=True)
        target = FeatureMaps(wanted, source.channels_last)
        require(all(source.size + target.size), f"cannot resize {source.size} to {target.size}: a plane is empty")
        result = source.result_info(output) if format is None else result_info(output, input.info()).set_format(format)
        require_same_codes(input.info(), result)
        fill = border_value(layer.constant_border_value, input.info())

        def resized(image: Tensor, axes: Shape, size: Shape) -> Tensor:
            taps = {axis: _taps(layer, image.shape[axis], count) for axis, count in zip(axes, size)}
            y = b.resample(image, taps, fill)
            if y.dtype == image.dtype:
                return y
            return b.map(lambda mean: saturate(whole_steps(mean, "away"), 0, image.dtype), y)  # weighed integers

        if format in PACKINGS:
            height, width = target.size
            require(
                source.size[1] % 2 == 0 and width % 2 == 0,
                f"{format.name} needs even widths, not {source.size[1]} and {width}",
            )
            luma, *chroma = colour.unpacked(b, b.reshape(x.tensor, source.planes), PACKINGS[format]).planes
            luma = resized(luma, (0, 1), (height, width))
            pairs = resized(colour.interleaved(b, chroma), (0, 1), (height, width // 2))
            y = colour.packed(b, luma, pairs, PACKINGS[format])
        else:
            y = source.with_own_axes(b, resized(source.with_four_axes(b, x).tensor, source.size_axes, target.size))
        require(
            same_shape(wanted.shape, y.shape),
            f"the output has shape {wanted.shape}, not {y.shape}; only height and width can change. If the channels "
            "come last, say data_layout=DataLayout.NHWC",
        )
        b.write(output, result, y)
        self._configure(b)


def _interleaved_format(input: TensorInfo, output: TensorInfo) -> Format | None:
    """Return the interleaved format that either tensor was given, if any."""
    given = [info.format() for info in (input, output) if info.num_channels() > 1]
    if not given:
        return None
    require(
        given[0] is given[-1] and input.data_type() is DataType.U8 and input.shape[2:] == (given[0].channels,),
        f"the input is {input.format().name} and the output {output.format().name}; give both one format",
    )
    return given[0]


def _are_only_images(input: TensorInfo, output: TensorInfo) -> bool:
    """Whether both are bytes (H, W, 3 or 4) that cannot be planes. At one height, both readings agree."""
    return input.format().channels > 1 and output.shape[2:] == input.shape[2:] and output.shape[0] != input.shape[0]


def _taps(layer: ScaleKernelInfo, size: int, count: int) -> sampling.Taps:
    """Return how `count` outputs are made from `size` inputs along one axis."""
    policy = layer.interpolation_policy
    centre = 0.5 if layer.sampling_policy is SamplingPolicy.CENTER else 0
    require(
        not layer.align_corners or not (centre or policy is InterpolationPolicy.AREA),
        "align_corners needs SamplingPolicy.TOP_LEFT, with nearest or bilinear interpolation",
    )
    if policy is InterpolationPolicy.AREA:
        return sampling.area(size, count)
    ratio = (size - 1) / (count - 1) if layer.align_corners and count > 1 else size / count
    if policy is InterpolationPolicy.NEAREST_NEIGHBOR:  # in float32, to pick the elements that ACL picks
        positions = (sampling.outputs(count, np.float32) + centre) * np.float32(ratio)
        return sampling.nearest(np.floor(positions.astype(np.float64) + 0.5 * layer.align_corners), size)
    positions = (sampling.outputs(count) + centre) * ratio - centre
    if layer.border_mode is not BorderMode.CONSTANT:
        return sampling.linear(positions, size)
    indices, weights = sampling.linear(positions + 1, size + 2)  # over the input with a border of one
    return sampling.Taps(np.where((indices == 0) | (indices > size), sampling.OUTSIDE, indices - 1), weights)
