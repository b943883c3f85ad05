"""From planes of bytes to pixels: colour.comp and frame.comp."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...core.layout import Layout
from ...core.pictures import Yuv
from ...core.types import F32, I32, Shape, ceil_div
from ...gl.limits import Device
from ...runtime.kernel import GCKernel
from ...runtime.storage import View
from ..glsl.access import Load, Port, Store
from ..glsl.launch import MAX_PASSES, launch
from ..operand import Operand
from ..pointwise import copy

MAX_TAPS = 4 * MAX_PASSES  # under the filter of one pixel

_THREADS = 128


class Sampling(NamedTuple):
    """The settings with which frame.comp samples a frame."""

    yuv: Yuv | None
    antialias: bool
    blends: bool
    fill: tuple[float, float, float]
    is_bgr: bool = False  # the result's order; planes that are not YUV must come in that order already


def convert_colours(
    device: Device,
    planes: Sequence[View],
    dst: Operand,
    chroma_shift: Shape,
    out_shift: Shape,
    matrix: np.ndarray | None,
    black: int,
) -> list[GCKernel]:
    """Converts planes into dst (H, W, C). Shifts are (y, x); `matrix` is (C, 4) in millionths, with C at most 3."""
    kernels: list[GCKernel] = []
    if len({plane.storage for plane in planes}) >= device.limits.slots:  # two of them must share a block
        together = View.together([(plane.dtype, Layout.dense(plane.shape)) for plane in planes[:2]])
        kernels = copy(device, planes[0], together[0]) + copy(device, planes[1], together[1])
        planes = [*together, *planes[2:]]

    height, width, channels = dst.shape
    rows = np.zeros((3, 4), int)
    if matrix is not None:
        rows[: len(matrix)] = matrix
    defines = {
        **_plane_defines(planes, chroma_shift),
        "OUT_SIZE": (width, height),
        "OUT_SHIFT": out_shift[::-1],
        "CHANNELS": int(channels),
        "BLACK": black,
        "CONVERTS": matrix is not None,
        "MATRIX": list(map(tuple, rows.tolist())),
    }
    ports = [*_plane_loads(planes), Store("dst", dst, I32, (dst.view.layout.size,), quad_axis=0)]
    work = height * width * (40 << sum(out_shift))
    return kernels + launch(device, "colour", defines, ports, ceil_div(height * width, 4 * _THREADS), _THREADS, work)


def sample_frame(
    device: Device, planes: Sequence[View], regions: View, dst: Operand, chroma_shift: Shape, sampling: Sampling
) -> list[GCKernel]:
    """Cuts the regions (N, 2, 3) out of a frame's planes, into dst (N, H, W, 1 or 3)."""
    count, height, width, channels = dst.shape
    matrix = sampling.yuv.to_rgb if sampling.yuv else np.zeros((3, 4))
    defines = {
        **_plane_defines(planes, chroma_shift),
        "REGIONS": count,
        "OUT_SIZE": (width, height),
        "IS_YUV": sampling.yuv is not None,
        "MATRIX": (matrix[::-1] if sampling.is_bgr else matrix).T.ravel().tolist(),
        "BLACK": float(sampling.yuv.black if sampling.yuv else 0),
        "IS_GREY": channels == 1,
        "ANTIALIAS": sampling.antialias,
        "BLENDS": sampling.blends,
        "FILL": list(map(float, sampling.fill)),
        "MAX_TAPS": MAX_TAPS,
    }
    ports = [
        *_plane_loads(planes),
        Load("region", Operand(regions), regions.shape),
        Store("dst", dst, F32, (count, height * width, channels), quad_axis=2),
    ]
    pixels = count * height * width
    taps = 4 * pixels + (4 * count * planes[0].layout.size if sampling.antialias else 0)
    fault = "a region is not finite, or antialiasing would shrink it by more than 64 times along each axis"
    groups = ceil_div(pixels, _THREADS)
    return launch(device, "frame", defines, ports, groups, _THREADS, 30 * taps, fault if sampling.blends else None)


def _plane_defines(planes: Sequence[View], chroma_shift: Shape) -> dict[str, Any]:
    """Returns the macros of planes.glsl."""
    return {"PLANES": len(planes), "SIZE": planes[0].shape[::-1], "CHROMA_SHIFT": chroma_shift[::-1]}


def _plane_loads(planes: Sequence[View]) -> list[Port]:
    return [Load(f"plane{index}", Operand(plane), plane.shape) for index, plane in enumerate(planes)]
