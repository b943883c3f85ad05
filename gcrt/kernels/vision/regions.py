"""Regions of feature maps: roi_align.comp and roi_pool.comp."""

import math
from typing import Any

from ...core.types import F32, ceil_div
from ...gl.limits import Device
from ...runtime.kernel import GCKernel
from ..glsl.access import Load, Store
from ..glsl.launch import MAX_PASSES, MAX_TOTAL_PASSES, launch
from ..operand import Operand

MAX_SAMPLES = 2 * MAX_PASSES  # in one bin
MAX_PIXELS = MAX_TOTAL_PASSES

_THREADS = 128


def roi_align(
    device: Device,
    src: Operand,
    regions: Operand,
    dst: Operand,
    samples: int,
    scale: float,
    shift: float,
    maximum: bool,
) -> list[GCKernel]:
    """Samples the regions (R, 5) of src (N, C, H, W) into dst (R, C, *bins), as roi_align.comp describes."""
    defines = {
        "SAMPLES": samples,
        "MAX_SAMPLES": MAX_SAMPLES,
        "SCALE": float(scale),
        "SHIFT": float(shift),
        "MAXIMUM": maximum,
    }
    return _by_bin(device, "roi_align", defines, src, regions, dst, 8 * (samples or 4) ** 2, f"{MAX_SAMPLES:,} samples")


def roi_pool(device: Device, src: Operand, regions: Operand, dst: Operand) -> list[GCKernel]:
    return _by_bin(device, "roi_pool", {"MAX_PIXELS": MAX_PIXELS}, src, regions, dst, 64, f"{MAX_PIXELS:,} pixels")


def _by_bin(
    device: Device,
    shader: str,
    own: dict[str, Any],
    src: Operand,
    regions: Operand,
    dst: Operand,
    work: int,
    limit: str,
) -> list[GCKernel]:
    batch, channels, height, width = src.shape
    count, _, rows, columns = dst.shape
    defines = {
        "BATCH": batch,
        "CHANNELS": channels,
        "REGIONS": count,
        "IN_SIZE": (width, height),
        "OUT_SIZE": (columns, rows),
    }
    ports = [
        Load("src", src, (batch, channels, height * width), quad_axis=1),
        Load("region", regions, regions.shape),
        Store("dst", dst, F32, (count, channels, rows * columns), quad_axis=1),
    ]
    groups = ceil_div(count * ceil_div(channels, 4) * rows * columns, _THREADS)
    fault = f"a region names an image that the batch lacks, or has more than {limit} in one bin"
    return launch(device, shader, defines | own, ports, groups, _THREADS, work * math.prod(dst.shape), fault)
