"""Sampling at computed points: grid_sample.comp."""

import math
from typing import Literal, get_args

from ...core.sizes import hint
from ...core.types import F32, ceil_div
from ...gl.limits import Device
from ...runtime.kernel import GCKernel
from ..glsl.access import Load, Store
from ..glsl.indexing import holds_quads
from ..glsl.launch import launch
from ..glsl.window import xyz
from ..operand import Operand

Padding = Literal["zeros", "border", "reflection"]

_THREADS = 128


def grid_sample(
    device: Device, src: Operand, grid: Operand, dst: Operand, taps: int, padding: Padding, align_corners: bool | None
) -> list[GCKernel]:
    """Samples src (N, C, *size) at grid (N, *points, len(size)) into dst (N, C, *points).

    `taps` is 1 for nearest, 2 for linear and 4 for cubic sampling. If `align_corners` is None, the grid counts pixels.
    """
    batch, channels = src.shape[:2]
    size = src.shape[2:]
    points = math.prod(dst.shape[2:])
    shape, output = (batch, channels, math.prod(size)), (batch, channels, points)
    lie_apart = not (holds_quads(src.view.layout, shape, 1) or holds_quads(dst.view.layout, output, 1))
    crowds_cache = hint(channels) > 4 and not (device.family.spills_if_unrolled or device.family.runs_in_turn)
    by_channel = taps == 2 and lie_apart and crowds_cache
    defines = {
        "BY_CHANNEL": int(by_channel),
        "BATCH": batch,
        "CHANNELS": channels,
        "POINTS": points,
        "RANK": len(size),
        "IN_SIZE": xyz(size),
        "TAPS": taps,
        "PADDING": get_args(Padding).index(padding),
        "ALIGN_CORNERS": bool(align_corners),
        "IN_PIXELS": align_corners is None,
    }
    ports = [
        Load("element", src, shape) if by_channel else Load("src", src, shape, quad_axis=1),
        Load("grid", grid, (batch, points, len(size))),
        Store("element", dst, F32, output) if by_channel else Store("dst", dst, F32, output, quad_axis=1),
    ]
    groups = ceil_div(batch * ceil_div(channels, 4) * points, _THREADS)
    return launch(device, "grid_sample", defines, ports, groups, _THREADS, 4 * dst.view.layout.size * taps ** len(size))
