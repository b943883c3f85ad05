"""The device's peaks, and the share of them that the main kernels reach on typical layers."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ..compiled.config import GraphConfig
from ..compiler import integer_nodes, ops
from ..compiler.builder import Builder
from ..compiler.compiling import freeze, optimize_and_lower
from ..compiler.nodes import Tensor, constant
from ..compiler.ops.attention import Attention
from ..compiler.ops.op import sample
from ..core.fixed_point import Encoding
from ..core.formula import Formula
from ..core.sliding import Sliding
from ..core.types import F32, Spec
from ..executor.plan import Plan
from ..runtime.kernel import GCKernel
from ..runtime.scheduler import GCScheduler
from .peaks import peak_bandwidth, peak_flops, sustained_seconds

_SECONDS_AT_PEAK = 0.004  # a layer is as large as the peaks could finish in this time
_SIDES = (16, 32, 64, 128, 256, 352)  # the last makes feature maps of 60 MiB
_CHANNELS = 128
_MAP_BYTES = 4 * _CHANNELS  # of one pixel
_TOKENS, _HEAD_WIDTH = 256, 64
_INT8 = np.dtype(np.int8)


class Layer(NamedTuple):
    """A layer whose work grows with the square of a side, as a feature map's does."""

    name: str
    build: Callable[[Builder, int], Tensor]  # for a side; the first input has the shape that is shown
    flops: int  # roughly, for each pixel
    precision: str = "f32"


def speed_lines(scheduler: GCScheduler) -> Iterator[str]:
    """Measures the peaks and each layer, and yields the lines of a table."""
    flops = peak_flops(scheduler, "highp")
    yield f"peak float32    {flops / 1e9:>10.2f} GFLOP/s"
    yield f"peak mediump    {peak_flops(scheduler, 'mediump') / 1e9:>10.2f} GFLOP/s"
    bandwidth = peak_bandwidth(scheduler)
    yield f"peak bandwidth  {bandwidth / 1e9:>10.2f} GB/s"
    yield "layer             input                ms  GFLOP/s  of float32    GB/s  of peak  variant and tile"
    for layer in _layers():
        pixel_seconds = max(layer.flops / flops, 2 * _MAP_BYTES / bandwidth)
        side = max((side for side in _SIDES if side * side * pixel_seconds <= _SECONDS_AT_PEAK), default=_SIDES[0])
        builder = Builder()
        builder.graph.add_output(layer.build(builder, side))
        shape = "x".join(map(str, builder.graph.inputs()[0].shape))
        kernels, seconds = _time(scheduler, builder, layer.precision)
        flop_rate = sum(kernel.flops for kernel in kernels) / seconds
        byte_rate = sum(kernel.traffic for kernel in kernels) / seconds
        yield (
            f"{layer.name:<18}{shape:<15}{1000 * seconds:>8.3f}{flop_rate / 1e9:>9.2f}{flop_rate / flops:>12.1%}"
            f"{byte_rate / 1e9:>8.2f}{byte_rate / bandwidth:>9.1%}  {', '.join(dict.fromkeys(map(_pick, kernels)))}"
        )


def _layers() -> Iterator[Layer]:
    for window in (3, 1):
        name, flops = f"conv {window}x{window}", 2 * (window * _CHANNELS) ** 2
        yield Layer(f"{name} float32", partial(_convolution, window, 1), flops)
        yield Layer(f"{name} int8", partial(_integer_convolution, window), flops)
        yield Layer(f"{name} f16", partial(_convolution, window, 1), flops, "f16")
    yield Layer("matrix product", _matrix_product, 8 * _CHANNELS**2)
    yield Layer("depthwise 3x3", partial(_convolution, 3, _CHANNELS), 18 * _CHANNELS)
    yield Layer("attention", _attention, 4 * _TOKENS * _HEAD_WIDTH)
    yield Layer("sum", _sum, _CHANNELS)


def _time(scheduler: GCScheduler, builder: Builder, precision: str) -> tuple[list[GCKernel], float]:
    """Returns the layer's kernels, without the poolings of `_inside_network`, and their seconds."""
    config = GraphConfig(precision=precision)
    inputs = [np.resize(sample(4099, dtype=x.dtype), x.shape) for x in builder.graph.inputs()]
    lowered = optimize_and_lower(builder.graph, scheduler.device, config)
    plan = Plan(scheduler, freeze(lowered, config))
    plan.watch(inputs, None, {})
    scheduler.time_steps(plan.steps)  # gives the layer its input
    timed = [index for index, kernel in enumerate(lowered.kernels) if kernel.shader != "pool"]
    seconds = sustained_seconds(scheduler, [plan.steps[index] for index in timed])
    return [lowered.kernels[index] for index in timed], seconds


def _pick(kernel: GCKernel) -> str:
    if kernel.choice is None:
        return kernel.shader
    variant, tile = kernel.choice.pick
    return f"{variant} {list(tile)}"


def _inside_network(b: Builder, side: int, dtype: np.dtype, layer: Callable[[Tensor], Tensor]) -> Tensor:
    """Builds a layer between two poolings, where its tensors get the layouts that they have in a network."""
    x = b.input("x", Spec((1, _CHANNELS, side, side), dtype))
    x = b.add(ops.Pool("max", Sliding.of((2, 2), pads=(0, 0, 1, 1))), x)
    return b.add(ops.Pool("max", Sliding.of((2, 2), stride=(2, 2))), layer(x))


def _convolution(window: int, groups: int, b: Builder, side: int) -> Tensor:
    sliding = Sliding.of((window, window), pads=(window // 2,) * 4)
    op = ops.Conv(sliding, groups, winograd=False)  # so that its rate can be set against the peak
    weights = constant(sample(_CHANNELS, _CHANNELS // groups, window, window) / _CHANNELS)
    return _inside_network(b, side, F32, lambda x: b.add(op, x, weights, constant(sample(_CHANNELS))))


def _integer_convolution(window: int, b: Builder, side: int) -> Tensor:
    op = ops.Conv.of((window, window), 1, pads=(window // 2,) * 4)
    weights = integer_nodes.Factor.of(constant(sample(_CHANNELS, _CHANNELS, window, window, dtype=_INT8)))

    def layer(x: Tensor) -> Tensor:
        sums = integer_nodes.product(b, op, integer_nodes.Factor.of(x, -3), weights)
        return integer_nodes.requantize(b, sums, constant(np.float32(0.01)), Encoding(1.0, 0, _INT8), "even")

    return _inside_network(b, side, _INT8, layer)


def _matrix_product(b: Builder, side: int) -> Tensor:
    width = 4 * _CHANNELS
    return b.matmul(b.input("x", Spec((side * side // 4, width), F32)), constant(sample(width, width)))


def _attention(b: Builder, side: int) -> Tensor:
    spec = Spec((side * side // _TOKENS, _TOKENS, _HEAD_WIDTH), F32)
    scoring = Formula.input(0) * (1 / math.sqrt(_HEAD_WIDTH))
    return b.add(Attention(scoring), *(b.input(name, spec) for name in ("query", "key", "value")))


def _sum(b: Builder, side: int) -> Tensor:
    return b.apply("add", *(b.input(name, Spec((1, _CHANNELS, side, side), F32)) for name in "xy"))
