"""Kernels over images (H, W, C): filter.comp, warp.comp and histogram.comp, and what others share with them."""

import math
from collections.abc import Sequence
from typing import Any, Literal, get_args

import numpy as np

from ...core.pictures import Fill
from ...core.sizes import same
from ...core.types import F32, I32, Shape, ceil_div
from ...gl.limits import Device
from ...runtime.kernel import GCKernel
from ...runtime.storage import View
from ..glsl.access import Load, Port, Store
from ..glsl.launch import launch, value_types
from ..operand import Operand
from ..reductions.reduce import identity, reduce

FilterKind = Literal["sum", "quotient", "min", "max", "median", "median of nine", "peak"]

THREADS = 128
_BYTES_PER_PIECE = 64 * THREADS  # of a histogram


def image_defines(shape: Shape, fill: Fill) -> dict[str, Any]:
    """Returns the macros of image.glsl."""
    height, width, *channels = shape
    return {"SIZE": (width, height), "CHANNELS": math.prod(channels), "IS_FILLED": fill is not None, "FILL": fill or 0}


def flat_load(name: str, source: View | Operand, quad_axis: int | None = None) -> Load:
    operand = source if isinstance(source, Operand) else Operand(source)
    return Load(name, operand, (operand.view.layout.size,), quad_axis)


def by_element(
    device: Device,
    shader: str,
    defines: dict[str, Any],
    loads: Sequence[Port],
    dst: Operand,
    dtype: np.dtype,
    work: int,
    pitch: int = 32,
) -> list[GCKernel]:
    """Launches a shader that includes elements.glsl. Its elements have `dtype`, and each takes `work` operations.

    With the `pitch` of dst's rows, neighbouring invocations cover a patch and not a line, and so share what they load.
    """
    count = dst.view.layout.size
    ports = [*loads, Store("dst", dst, dtype, (count,), quad_axis=0)]
    row_quads = ceil_div(pitch, 4)
    threads = min(THREADS, device.family.roomy_group)
    groups = ceil_div(row_quads, 8) * ceil_div(ceil_div(count, pitch), threads // 8)
    defines = {**value_types(dtype), **defines, "COUNT": count, "ROW_QUADS": row_quads}
    return launch(device, shader, defines, ports, groups, threads, count * work)


def filter_image(
    device: Device, kind: FilterKind, window: Shape, src: View, weights: View, dst: Operand, fill: Fill
) -> list[GCKernel]:
    """Filters src (H, W, C). `weights` are the window's, row by row, followed by the divisor of a "quotient"."""
    source = Operand(src)
    dtype = source.loaded_type
    count = src.layout.size
    key_bits = 32 if dtype == F32 else 8 * src.dtype.itemsize
    height, width, channels = src.shape
    is_grey = same(channels, 1)
    row_quads = ceil_div(width * channels, 4)
    side_quads = ceil_div(window[1] // 2 * channels + 3, 4)
    edge_quads = window[0] // 2 * 2 * row_quads + height * 2 * side_quads
    edge_groups = ceil_div(4 * edge_quads, THREADS)
    defines = {
        **value_types(dtype),
        **image_defines(src.shape, fill),
        "ROW_QUADS": row_quads,
        "IS_GREY": int(is_grey),
        "SIDE_QUADS": side_quads,
        "EDGE_GROUPS": edge_groups,
        "KIND": get_args(FilterKind).index(kind),
        "WINDOW": window[::-1],
        "IDENTITY": 0 if kind in ("sum", "quotient") else identity("max" if kind == "max" else "min", source),
        "IS_FLOAT": dtype == F32,
        "KEY_BITS": key_bits,
        "LOWEST": 0 if dtype == F32 else identity("max", source),
    }
    ports = [
        flat_load("src", src, quad_axis=None if is_grey else 0),
        flat_load("weight", weights),
        Store("dst", dst, dtype, (count,), quad_axis=0),
        Store("edge", dst, dtype, (count,)),
    ]
    work = 4 * count * math.prod(window) * (key_bits if kind == "median" else 1)
    return launch(device, "filter", defines, ports, edge_groups + ceil_div(count, 4 * THREADS), THREADS, work)


def warp(
    device: Device, src: Operand, places: Sequence[View], dst: Operand, bilinear: bool, fill: Fill
) -> list[GCKernel]:
    """Samples src, which must load floats, at `places`: either two maps, or one matrix of 6 or 9 numbers."""
    defines = {
        **image_defines(src.shape, fill),
        "OUT_SIZE": dst.shape[1::-1],
        "MAPS": int(len(places) == 2),
        "IS_PERSPECTIVE": len(places) == 1 and places[0].layout.size == 9,
        "BILINEAR": bilinear,
    }
    loads = [flat_load("src", src), *(flat_load(name, view) for name, view in zip(("x", "y"), places))]
    return by_element(device, "warp", defines, loads, dst, F32, work=60, pitch=dst.shape[1] * dst.shape[2])


def histogram(device: Device, src: View, dst: Operand) -> list[GCKernel]:
    """Counts the bytes of src (rows, N) into dst (rows, 256)."""
    rows, length = src.shape
    pieces = ceil_div(length, _BYTES_PER_PIECE)
    counts = Operand(View.scratch((rows, pieces, 256), I32))
    ports = [Load("src", Operand(src), src.shape, quad_axis=1), Store("dst", counts, I32, counts.shape)]
    defines = {"LENGTH": length, "PIECES": pieces}
    kernels = launch(
        device, "histogram", defines, ports, rows * pieces, THREADS, 8 * rows * length, shared_bytes=4 * 256
    )
    return kernels + reduce(device, "sum", counts, dst, [1])
