"""Resizing images."""

import numpy as np

from ..acl.layer_info import InterpolationPolicy, SamplingPolicy, ScaleKernelInfo
from ..core import sampling
from ..core.errors import require
from ..core.fixed_point import saturate, whole_steps
from ..core.types import require_kind
from ..runtime.border import BorderMode
from ..runtime.data_types import DataType
from ..runtime.tensor import GCTensor
from .arguments import INTEGERS, REALS, border_value, require_same_codes, tensor_of
from .feature_maps import FeatureMaps
from .function import IGCSimpleFunction

_TYPES = tuple(t for t in (*REALS, *INTEGERS) if t is not DataType.S32)  # all that float32 holds exactly


class GCScale(IGCSimpleFunction):
    """Resizes each plane to the height and width that `output` already has. Integers round to the nearest."""

    def configure(self, input: GCTensor, output: GCTensor, info: ScaleKernelInfo) -> None:
        b = self._builder()
        x = b.read(input, "input", _TYPES)
        layer = require_kind(info, ScaleKernelInfo, "info")
        wanted = tensor_of(output, "output").info()
        require(wanted.has_shape, "the output's shape sets the new size; give it one with allocator().init()")
        source = FeatureMaps.of(input.info(), layer.data_layout)
        target = FeatureMaps(wanted, source.channels_last)
        require(all(source.size + target.size), f"cannot resize {source.size} to {target.size}: a plane is empty")
        result = source.result_info(output)
        require_same_codes(input.info(), result)

        image = source.with_four_axes(b, x).tensor
        taps = {axis: _taps(layer, image.shape[axis], count) for axis, count in zip(source.size_axes, target.size)}
        y = b.resample(image, taps, border_value(layer.constant_border_value, input.info()))
        if y.dtype != image.dtype:  # integers that were weighed
            y = b.map(lambda mean: saturate(whole_steps(mean, "away"), 0, image.dtype), y)
        b.write(output, result, source.with_own_axes(b, y))
        self._configure(b)


def _taps(layer: ScaleKernelInfo, size: int, count: int) -> sampling.Taps:
    """How `count` outputs are made from `size` inputs along one axis."""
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
