"""Depthwise convolution, by pixels or by columns of them: depthwise.comp and depthwise_column.comp."""

import math

from ...core.sizes import hint, is_live
from ...core.sliding import Sliding
from ...core.types import F32, ceil_div
from ...gl.limits import Device
from ...runtime.kernel import GCKernel
from ..glsl.access import Factor, Store
from ..glsl.launch import launch, max_threads, value_types
from ..glsl.unrolling import steps
from ..glsl.window import window_defines
from ..operand import exact_terms
from ..variants import Tiles, Variant
from .problems import Depthwise

_SAVED_BY_BYTES = 8  # registers, as four bytes wait in one until they are used


def _loads(problem: Depthwise) -> list[Factor]:
    batch, channels = problem.dst.shape[:2]
    return [Factor("src", problem.src, (batch, channels, math.prod(problem.size)), quad_axis=1), problem.load_weights()]


def _build(device: Device, problem: Depthwise, tile: tuple[int, ...]) -> list[GCKernel]:
    threads, rows = tile  # an invocation owns that many rows of one column
    batch, channels, *output = problem.dst.shape
    sliding = problem.sliding
    area = math.prod(output)
    planes = batch * ceil_div(channels, 4)
    flops = 2 * batch * channels * area * sliding.taps
    dtype = problem.src.loaded_type
    defines = {
        **value_types(dtype),
        **window_defines(sliding, problem.size, tuple(output)),
        "BATCH": batch,
        "CHANNELS": channels,
    }
    ports = [*_loads(problem), Store("dst", problem.dst, dtype, (batch, channels, area), quad_axis=1)]
    if rows == 1:
        return launch(device, "depthwise", defines, ports, ceil_div(planes * area, threads), threads, flops)
    columns = ceil_div(output[0], rows) * output[1]
    groups = ceil_div(planes * columns, threads)
    defines |= {
        "ROWS": rows,
        "SUM": "vec4" if _sums_floats(device, problem) else "ivec4",
        "INPUT_STEPS": steps(_input_rows(sliding, rows)),
        "HEIGHT_VARIES": is_live(output[0], problem.size[0]),
    }
    return launch(device, "depthwise_column", defines, ports, groups, threads, flops)


def _sums_floats(device: Device, problem: Depthwise) -> bool:
    """Whether the terms are floats, or integers whose sum a float holds exactly and reaches sooner."""
    is_exact = problem.sliding.taps <= exact_terms(problem.src, problem.weights)
    return problem.src.loaded_type == F32 or (is_exact and device.family.slow_integers)


def _input_rows(sliding: Sliding, rows: int) -> int:
    return (rows - 1) * sliding.stride[0] + sliding.window[0]


def _vectors(sliding: Sliding, rows: int) -> int:
    """The inputs and weights under one column of the window."""
    return _input_rows(sliding, rows) + sliding.window[0]


def _priced(device: Device, problem: Depthwise, heights: list[int]) -> Tiles:
    """By the loads for one column of the output. Among equals, the first size of group wins."""
    sizes = [threads for threads in (128, 64, 256) if threads <= max_threads(device)]
    loads = [ceil_div(hint(problem.dst.shape[2]), rows) * _vectors(problem.sliding, rows) for rows in heights]
    return Tiles([(threads, rows) for threads in sizes for rows in heights], loads * len(sizes))


def _column_heights(device: Device, problem: Depthwise) -> list[int]:
    """Those that fit the registers."""
    spare = max(load.spare_registers for load in _loads(problem))
    if problem.src.view.dtype.itemsize == 1 and _sums_floats(device, problem):
        spare -= _SAVED_BY_BYTES
    room = device.family.registers - spare
    heights = range(2, min(hint(problem.dst.shape[2]), 8) + 1)
    return [rows for rows in heights if 4 * (rows + _vectors(problem.sliding, rows)) <= room]


def _column_refusal(device: Device, problem: Depthwise) -> str | None:
    sliding = problem.sliding
    if device.family.cost_model == "cycles":
        return "it saves only loads, which are cheap on this device"
    if device.family.loads_in_flight == 1:
        return "the device has no registers for a column of loads"
    if len(sliding.window) != 2 or sliding.dilation[0] != 1 or sliding.stride[0] >= sliding.window[0]:
        return "the windows of a column of pixels do not overlap"
    return None if _column_heights(device, problem) else "no column of two pixels fits the image and the registers"


BY_PIXELS = Variant[Depthwise]("depthwise", lambda device, problem: _priced(device, problem, [1]), _build)
BY_COLUMNS = Variant[Depthwise](
    "depthwise_column",
    lambda device, problem: _priced(device, problem, _column_heights(device, problem)),
    _build,
    _column_refusal,
)
