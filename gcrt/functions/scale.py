"""Resizing images."""

import numpy as np

from ..core import sampling
from ..core.border import BorderMode
from ..core.errors import require
from ..core.fixed_point import saturate, whole_steps
from ..core.formula import Formula
from ..core.layer_info import InterpolationPolicy, SamplingPolicy, ScaleKernelInfo
from ..core.types import DataType, require_kind
from ..kernels.operand import Operand
from ..kernels.resample import resample
from ..runtime.tensor import GCTensor
from .arguments import INTEGERS, REALS, FeatureMaps, border_value, info_of, require_same_codes, tensor_of
from .function import IGCSimpleFunction
from .plan import Plan

_TYPES = tuple(t for t in (*REALS, *INTEGERS) if t is not DataType.S32)  # all that float32 holds exactly


class GCScale(IGCSimpleFunction):
    """Resizes each plane to the height and width that `output` already has. Integers round to the nearest."""

    def configure(self, input: GCTensor, output: GCTensor, info: ScaleKernelInfo) -> None:
        image, layer = info_of(input, "input", _TYPES), require_kind(info, ScaleKernelInfo, "info")
        wanted, source = tensor_of(output, "output").info(), FeatureMaps.of(image, layer.data_layout)
        require(wanted.has_shape, "the output's shape sets the new size; give it one with allocator().init()")
        planes = (1, 1, 1, *wanted.shape)[-3:]
        target = source._replace(size=planes[:2] if source.channels_last else planes[1:])
        require(all(source.size + target.size), f"cannot resize {source.size} to {target.size}: a plane is empty")
        result, value = target.result(output, image), border_value(layer.constant_border_value, image)
        require_same_codes(image, result)
        taps = {axis: _taps(layer, size, count) for axis, size, count in zip((2, 3), source.size, target.size)}
        rounds = taps[2].weights is not None and not image.data_type().is_float
        rounding = saturate(whole_steps(Formula.input(), "away"), 0, image.spec.dtype) if rounds else None

        def build(plan: Plan) -> None:
            src, dst = Operand(source.read(plan, input)), Operand(target.write(plan, output), rounding)
            plan.add(resample, src, dst, taps, value)

        self._configure(build, {output: result}, input=input)


def _taps(layer: ScaleKernelInfo, size: int, count: int) -> sampling.Taps:
    """How `count` outputs are made from `size` inputs along one axis."""
    policy, centre = layer.interpolation_policy, 0.5 * (layer.sampling_policy is SamplingPolicy.CENTER)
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
