"""Translators of small operators that are put together from others."""

import math
from collections.abc import Callable
from typing import Literal

import numpy as np

from ...compiler.nodes import Tensor, constant
from ...core.errors import UnsupportedError, require
from ...core.formula import Formula, widened
from ...core.types import BOOL, I32, U8, ceil_div, normalize_axis
from ...layers.activations import swish
from ...layers.casting import reinterpret
from ...layers.determinants import determinant
from ...layers.region_maxima import region_maxima
from ...segments.values import Tensors
from .builder import OnnxBuilder
from .registry import Ints, Translators
from .values import dtype_of

translates = Translators()

_CodeBits = Literal[1, 2, 3, 4, 5, 6, 7, 8]


@translates("Affine")
def affine(b: OnnxBuilder, x: Tensor, *, alpha: float = 1.0, beta: float = 0.0) -> Tensor:
    return b.map(lambda x: x * alpha + beta, x)


@translates("ImageScaler")
def image_scaler(b: OnnxBuilder, x: Tensor, *, scale: float = 1.0, bias: list[float] | None = None) -> Tensor:
    scaled = b.map(lambda x: x * scale, x)
    return b.apply("add", scaled, b.along(constant(bias, x.dtype), 1, x)) if bias else scaled


@translates("Crop")
def crop(b: OnnxBuilder, x: Tensor, *, border: list[int], scale: Ints = None) -> Tensor:
    is_well_formed = x.rank == len(border) == 4 and (not scale or len(scale) == 2)
    require(is_well_formed, f"expected 4 axes, 4 borders and 2 sizes, not {x.shape}, {border} and {scale}")
    left, top, right, bottom = border
    height, width = x.shape[2:]
    last_row, last_column = (top + scale[0], left + scale[1]) if scale else (height - bottom, width - right)
    fits = 0 <= top <= last_row <= height and 0 <= left <= last_column <= width
    require(fits, f"the borders {border} and the size {scale} do not fit the shape {x.shape}")
    return b.slice(x, {2: slice(top, last_row), 3: slice(left, last_column)})


@translates("CenterCropPad")
def center_crop_pad(b: OnnxBuilder, x: Tensor, shape: Tensor, *, axes: Ints = None) -> Tensor:
    sizes, chosen = b.ints(shape), axes or range(x.rank)
    require(len(sizes) == len(chosen), f"{sizes} is not one size for each of the axes {list(chosen)}")
    before, after = [0] * x.rank, [0] * x.rank
    for axis, size in zip(chosen, sizes):
        axis = normalize_axis(axis, x.rank)
        growth = size - x.shape[axis]
        before[axis] = growth // 2 if growth >= 0 else -(-growth // 2)
        after[axis] = growth - before[axis]
    return b.pad(x, before, after)


@translates("Shrink")
def shrink(b: OnnxBuilder, x: Tensor, *, bias: float = 0.0, lambd: float = 0.5) -> Tensor:
    def shrunk(x: Formula) -> Formula:
        above = (x - bias).apply("select", 0, (-x).apply("less", -lambd))
        return (x + bias).apply("select", above, x.apply("less", -lambd))

    return b.map(lambda x: shrunk(widened(x)).cast(x.dtype), x)


@translates("SwiGLU")
def swiglu(b: OnnxBuilder, gate: Tensor, x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return b.map(lambda gate, x: swish(gate, alpha) * x, gate, x)


@translates("GeGLU")
def geglu(b: OnnxBuilder, gate: Tensor, x: Tensor, *, approximate: Literal["none", "tanh"] = "none") -> Tensor:
    return b.map(lambda gate, x: gate.apply("gelu" if approximate == "none" else "gelu_tanh") * x, gate, x)


@translates("MeanVarianceNormalization")
def mean_variance_normalization(
    b: OnnxBuilder, x: Tensor, *, axes: Ints = None, across_channels: int = 0, normalize_variance: int = 1
) -> Tensor:
    """The attributes `across_channels` and `normalize_variance`, from before opset 9, work too."""
    axes = axes or ([0, 1, 2, 3] if across_channels else [0, 2, 3])
    if not normalize_variance:
        return b.apply("sub", x, b.reduce("mean", x, axes))
    return b.normalize(x, axes, epsilon=1e-18)  # the standard adds 1e-9 to the deviation


def _running(b: OnnxBuilder, x: Tensor, axis: int, combine: Callable[..., Formula], neutral: float) -> Tensor:
    """Combine each element with all before it along `axis`. Every step doubles how far back an element reaches."""
    reach = 1
    while reach < x.shape[axis]:
        x = b.map(combine, x, _delayed(b, x, axis, reach, neutral))
        reach *= 2
    return x


def _delayed(b: OnnxBuilder, x: Tensor, axis: int, steps: int, fill: float) -> Tensor:
    """Shift x by `steps` towards the end of `axis`, and put `fill` in the gap."""
    before = [steps if each == axis else 0 for each in range(x.rank)]
    return b.pad(x, before, [-amount for amount in before], value=fill)


@translates("CumProd")
def cumprod(b: OnnxBuilder, x: Tensor, given: Tensor, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
    axis = normalize_axis(b.integer(given), x.rank)
    direction = {axis: slice(None, None, -1 if reverse else 1)}
    x = b.slice(x, direction)
    x = _delayed(b, x, axis, 1, 1) if exclusive and x.spec.size else x
    return b.slice(_running(b, x, axis, Formula.__mul__, 1), direction)


@translates("LogCumSumExp")
def log_cum_sum_exp(b: OnnxBuilder, x: Tensor, *, axis: int = 0) -> Tensor:
    def log_add_exp(x: Formula, y: Formula) -> Formula:
        top = x.apply("max", y)
        return top.apply("select", top + (x.apply("min", y) - top).apply("softplus"), top.apply("is_inf"))

    return _running(b, x, normalize_axis(axis, x.rank), log_add_exp, -math.inf)


@translates("Det")
def det(b: OnnxBuilder, x: Tensor) -> Tensor:
    return determinant(b, x)


@translates("MaxRoiPool")
def max_roi_pool(
    b: OnnxBuilder, x: Tensor, regions: Tensor, *, pooled_shape: list[int], spatial_scale: float = 1.0
) -> Tensor:
    return region_maxima(b, x, regions, pooled_shape, spatial_scale)


@translates("GroupedMatMul")
def grouped_matmul(
    b: OnnxBuilder, x: Tensor, weights: Tensor, groups: Tensor, bias: Tensor | None = None, *, transB: int = 0
) -> Tensor:
    """Every row is multiplied by every group's weights, so it suits only a few groups."""
    require((x.rank, weights.rank, groups.rank) == (2, 3, 2), "expected a matrix, a stack of matrices and a matrix")
    products = b.matmul(x, b.move_axis(weights, 1, 2) if transB else weights)  # (group, row, column)
    chosen = b.gather(b.move_axis(products, 0, 1), groups, axis=1, batch_axes=1)
    return b.apply("add", chosen, b.gather(bias, groups)) if bias else chosen


@translates("BitCast")
def bit_cast(b: OnnxBuilder, x: Tensor, *, to: int) -> Tensor:
    """Only between integers, from bool, and between float32 and 32-bit integers."""
    source, target = x.dtype, dtype_of(to)
    require(source.itemsize == target.itemsize, f"{source} and {target} differ in their number of bits")
    return reinterpret(b, x, target)


def _regrouped(b: OnnxBuilder, x: Tensor, axis: int, old_bits: int, new_bits: int, count: int) -> Tensor:
    """Join the low `old_bits` of the bytes along `axis` into a stream, and cut it into `count` codes of `new_bits`."""
    if x.dtype != U8:
        raise UnsupportedError(f"only codes and words of uint8 are implemented, not of {x.dtype}")
    rows = b.unsqueeze(b.move_axis(x, axis, -1), [-1])
    *outer, length, _ = rows.shape
    places = constant(np.arange(old_bits), I32)
    bits = b.map(lambda x, place: x.cast(I32).apply("shift_right", place).apply("and", 1), rows, places)
    stream = b.with_length(b.reshape(bits, (*outer, length * old_bits)), -1, count * new_bits)
    weighted = b.apply("mul", b.reshape(stream, (*outer, count, new_bits)), constant(1 << np.arange(new_bits), I32))
    return b.move_axis(b.cast(b.reduce("sum", weighted, [-1], keep=False), U8), -1, axis)


@translates("Pack")
def pack(b: OnnxBuilder, x: Tensor, *, bits: _CodeBits, axis: int = -1, output_type: Literal[2] = 2) -> Tensor:
    """The width of a code must be given as `bits`, and the result must be uint8."""
    return _regrouped(b, x, axis, bits, 8, ceil_div(x.shape[normalize_axis(axis, x.rank)] * bits, 8))


@translates("Unpack")
def unpack(b: OnnxBuilder, x: Tensor, given: Tensor, *, bits: _CodeBits, axis: int = -1) -> Tensor:
    """The width of a code must be given as `bits`, and the input must be uint8."""
    count, words = b.integer(given), x.shape[normalize_axis(axis, x.rank)]
    fits = count >= 0 and (x.dtype != U8 or words == ceil_div(count * bits, 8))
    require(fits, f"{words} bytes do not hold {count} codes of {bits} bits")
    return _regrouped(b, x, axis, 8, bits, count)


@translates("Optional")
def optional(b: OnnxBuilder, x: Tensor | Tensors | None = None, *, type: object = None) -> Tensor | Tensors | None:
    """An optional cannot be a model's input or output, and an empty one cannot leave a branch or a loop."""
    return x


@translates("OptionalHasElement")
def optional_has_element(b: OnnxBuilder, x: Tensor | Tensors | None = None) -> Tensor:
    return constant(x is not None, BOOL)


@translates("OptionalGetElement")
def optional_get_element(b: OnnxBuilder, x: Tensor | Tensors | None) -> Tensor | Tensors | None:
    require(x is not None, "the optional is empty")
    return x
