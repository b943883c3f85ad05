"""Depthwise convolution, by pixels or by columns of them: depthwise.comp and depthwise_column.comp."""

import itertools
import math
from typing import Any

from ...core.sizes import hint, is_live, same
from ...core.sliding import Sliding
from ...core.types import F32, Shape, ceil_div
from ...gl.limits import Device
from ...runtime.kernel import GCKernel
from ..glsl.access import EarlyStore, Factor, Store
from ..glsl.launch import launch, max_threads, value_types
from ..glsl.unrolling import unrolled
from ..glsl.window import window_defines
from ..operand import exact_terms
from ..variants import Tiles, Variant
from .problems import Depthwise

_SAVED_BY_BYTES = 8  # registers, as four bytes wait in one until they are used
_FOR_A_PIECE = 2  # finding a piece of a column and testing its rows costs as much as this many loads
_MOST_PARTIAL_BYTES = 16 << 10  # so that several groups fit one core


def _loads(problem: Depthwise) -> list[Factor]:
    batch, channels = problem.dst.shape[:2]
    return [Factor("src", problem.src, (batch, channels, math.prod(problem.size)), quad_axis=1), problem.load_weights()]


def _groups(problem: Depthwise, per_plane: int, threads: int) -> int:
    """Returns the work groups, where each slice of each image takes `per_plane` invocations."""
    batch, channels = problem.dst.shape[:2]
    return ceil_div(batch * ceil_div(channels, 4) * per_plane, threads)


def _launch(
    device: Device,
    problem: Depthwise,
    shader: str,
    defines: dict[str, Any],
    per_plane: int,
    threads: int,
    shared_bytes: int = 0,
) -> list[GCKernel]:
    batch, channels, *output = problem.dst.shape
    area = math.prod(output)
    flops = 2 * batch * channels * area * problem.sliding.taps
    dtype = problem.src.loaded_type
    defines = {**value_types(dtype), "BATCH": batch, "CHANNELS": channels, **defines}
    store = EarlyStore if shared_bytes else Store
    ports = [*_loads(problem), store("dst", problem.dst, dtype, (batch, channels, area), quad_axis=1)]
    groups = _groups(problem, per_plane, threads)
    return launch(device, shader, defines, ports, groups, threads, flops, shared_bytes=shared_bytes)


def _build_pixels(device: Device, problem: Depthwise, tile: tuple[int, ...]) -> list[GCKernel]:
    output = problem.dst.shape[2:]
    defines = window_defines(problem.sliding, problem.size, output)
    return _launch(device, problem, "depthwise", defines, math.prod(output), threads=tile[0])


def _upright(problem: Depthwise) -> tuple[Sliding, Shape, Shape]:
    """Returns the window, the input's size and the output's, with two axes each. A single row becomes a column."""
    sliding, size, output = problem.sliding, problem.size, problem.dst.shape[2:]
    is_one_high = same((size[0], output[0], sliding.window[0], sliding.before[0]), (1, 1, 1, 0))
    if len(size) == 2 and not is_one_high:
        return sliding, size, output
    window, stride, dilation = ((field[-1], 1) for field in (sliding.window, sliding.stride, sliding.dilation))
    turned = Sliding(window, stride, dilation, (sliding.before[-1], 0), (sliding.after[-1], 0))
    return turned, (size[-1], 1), (output[-1], 1)


def _tops(sliding: Sliding, height: int, rows: int) -> int:
    """Returns how many columns of `rows` pixels cover that height."""
    gap = sliding.dilation[0]
    return ceil_div(height, rows * gap) * gap


def _partial_bytes(threads: int, rows: int, split: int) -> int:
    return 16 * threads * rows if split > 1 else 0


def _build_columns(device: Device, problem: Depthwise, tile: tuple[int, ...]) -> list[GCKernel]:
    threads, rows, piece, split = tile
    sliding, size, output = _upright(problem)
    defines = {
        **window_defines(sliding, size, output),
        "ROWS": rows,
        "PIECE": piece,
        "SPLIT": split,
        "SUM": "vec4" if _sums_floats(device, problem) else "ivec4",
        "INPUT_STEPS": unrolled(_input_rows(sliding, rows, piece)),
        "HEIGHT_VARIES": is_live(output[0], size[0], sliding.before[0]),
    }
    per_plane = _tops(sliding, output[0], rows) * output[1] * split
    shared_bytes = _partial_bytes(threads, rows, split)
    return _launch(device, problem, "depthwise_column", defines, per_plane, threads, shared_bytes)


def _sums_floats(device: Device, problem: Depthwise) -> bool:
    """Whether the terms are floats, or integers whose sum a float holds exactly and reaches sooner."""
    is_exact = problem.sliding.taps <= exact_terms(problem.src, problem.weights)
    return problem.src.loaded_type == F32 or (is_exact and device.family.slow_integers)


def _input_rows(sliding: Sliding, rows: int, piece: int) -> int:
    return (rows - 1) * sliding.stride[0] + piece


def _group_sizes(device: Device) -> list[int]:
    """Returns the sizes of a work group that are on offer, with the preferred one first."""
    return [threads for threads in (128, 64, 256) if threads <= max_threads(device)]


def _cycles(warps: int, passes: int, inputs: float, weights: int, rows: int) -> float:
    """Returns NVIDIA's cycles: a soft maximum of a core's work with that many warps, and of one invocation's waits.

    In each pass an invocation loads that many inputs and weights, for `rows` sums.
    """
    work = warps * (passes * (9 * inputs + (1 + 0.65 * rows) * weights) + 19 * rows)
    return math.hypot(work, passes * (360 + 53 * (inputs + weights)))


def _warps(device: Device, problem: Depthwise, per_plane: int, threads: int) -> int:
    """Returns the warps of the busiest core."""
    return ceil_div(hint(_groups(problem, per_plane, threads)), device.cores) * threads // 32


def _pixel_tiles(device: Device, problem: Depthwise) -> Tiles:
    """Prices the tiles (threads, 1): in cycles on NVIDIA, and elsewhere in the loads for one slice of one image."""
    taps = problem.sliding.taps
    area = hint(math.prod(problem.dst.shape[2:]))
    sizes = _group_sizes(device)
    cost: float = 2 * taps * area
    if device.family.cost_model == "cycles":
        passes = ceil_div(taps, 9)
        cost = _cycles(_warps(device, problem, area, sizes[0]), passes, taps / passes, ceil_div(taps, passes), 1)
    return Tiles([(threads, 1) for threads in sizes], [cost] * len(sizes))


def _column_shapes(device: Device, problem: Depthwise) -> list[tuple[int, int]]:
    """Returns the pairs (rows, piece) that fit the image and the registers."""
    sliding, _, output = _upright(problem)
    window, stride, dilation = sliding.window[0], sliding.stride[0], sliding.dilation[0]
    pieces = {ceil_div(window, ceil_div(window, most)) for most in (2, 3, 4, 8, 16, 32)}
    heights = range(2, min(ceil_div(hint(output[0]), dilation), 8) + 1) if min(stride, dilation) == 1 else ()
    if device.family.cost_model == "cycles":  # its compiler keeps few inputs at a time, and one row can still be split
        overlaps_enough = window >= 2 * stride
        return list(itertools.product([1, *heights] if overlaps_enough else [1], sorted(pieces)[-3:]))

    spare = max(load.spare_registers for load in _loads(problem))
    if problem.src.view.dtype.itemsize == 1 and _sums_floats(device, problem):
        spare -= _SAVED_BY_BYTES

    def fits(rows: int, piece: int) -> bool:
        vectors = rows + _input_rows(sliding, rows, piece) + piece
        return 4 * vectors + spare <= device.family.registers

    return [(rows, piece) for rows in heights for piece in sorted(pieces) if piece > stride and fits(rows, piece)]


def _column_tiles(device: Device, problem: Depthwise) -> Tiles:
    """Prices the tiles (threads, rows, piece, split), in the units of `_pixel_tiles`."""
    sliding, _, output = _upright(problem)
    height, width = hint(output)
    tiles: list[tuple[int, ...]] = []
    costs: list[float] = []
    for rows, piece in _column_shapes(device, problem):
        columns = _tops(sliding, height, rows) * width
        passes = sliding.window[1] * ceil_div(sliding.window[0], piece)
        inputs = _input_rows(sliding, rows, piece)
        if device.family.cost_model != "cycles":
            tiles += [(threads, rows, piece, 1) for threads in _group_sizes(device)]
            loads = inputs + piece + _FOR_A_PIECE * (piece < sliding.window[0])
            costs += [columns * passes * loads] * len(_group_sizes(device))
            continue
        apart = rows * sliding.stride[0] if width == 1 else sliding.stride[1]  # the pixels that neighbours load
        for split in sorted({ceil_div(passes, ceil_div(passes, most)) for most in (1, 2, 4, 8)}):
            threads = 32 * split if split > 2 else 128
            if threads <= max_threads(device) and _partial_bytes(threads, rows, split) <= _MOST_PARTIAL_BYTES:
                warps = _warps(device, problem, columns * split, threads)
                tiles.append((threads, rows, piece, split))
                costs.append(_cycles(warps, ceil_div(passes, split), inputs * (0.8 + 0.2 * apart), piece, rows))
    return Tiles(tiles, costs)


def _column_refusal(device: Device, problem: Depthwise) -> str | None:
    if device.family.loads_in_flight == 1:
        return "the device has no registers for a column of loads"
    if len(problem.sliding.window) > 2:
        return "the window is not flat"
    return None if _column_shapes(device, problem) else "no column of pixels whose windows overlap fits the registers"


BY_PIXELS = Variant[Depthwise]("depthwise", _pixel_tiles, _build_pixels)
BY_COLUMNS = Variant[Depthwise]("depthwise_column", _column_tiles, _build_columns, _column_refusal)
