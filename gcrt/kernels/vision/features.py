"""The steps of edge, corner, flow and HOG features that no other kernel expresses. Images are (H, W)."""

import math

from ...core.pictures import Fill
from ...core.types import F32, I32, Shape, ceil_div
from ...gl.limits import Device
from ...runtime.kernel import GCKernel
from ...runtime.storage import View
from ..glsl.access import Atomics, Load, Store
from ..glsl.launch import launch
from ..operand import Operand
from .images import THREADS, by_element, flat_load, image_defines

MAX_WINDOW = 41  # of optical flow, whose window lies in shared memory
MAX_STEPS = 1000  # of its search for one point

_TRACKERS = 16  # invocations for one point


def thin(device: Device, magnitudes: View, across: View, down: View, dst: Operand) -> list[GCKernel]:
    loads = [flat_load("src", magnitudes), flat_load("gradient_x", across), flat_load("gradient_y", down)]
    return by_element(device, "thin", image_defines(magnitudes.shape, 0), loads, dst, I32, work=60)


def hysteresis(device: Device, kinds: View, dst: Operand) -> list[GCKernel]:
    count = kinds.layout.size
    labels = Operand(View.scratch((count,), I32))
    uniting = {"STAGE": 1, "COUNT": count, "WIDTH": kinds.shape[1]}
    ports = [flat_load("src", kinds), Atomics("label", labels)]
    return [
        *by_element(device, "hysteresis", {"STAGE": 0}, [flat_load("src", kinds)], labels, I32, work=2),
        *launch(device, "hysteresis", uniting, ports, ceil_div(count, THREADS), THREADS, 100 * count),
        *by_element(device, "hysteresis", {"STAGE": 2}, [flat_load("label", labels)], dst, I32, work=20),
    ]


def corner_strengths(device: Device, image: View, dst: Operand, fill: Fill) -> list[GCKernel]:
    return by_element(device, "fast", image_defines(image.shape, fill), [flat_load("src", image)], dst, I32, work=1500)


def orientations(device: Device, magnitudes: Operand, positions: Operand, dst: Operand, cell: Shape) -> list[GCKernel]:
    """Computes HOG's histograms into dst (rows, columns, bins). Both sources must load floats."""
    rows, columns, bins = dst.shape
    defines = {"CELLS": (columns, rows), "CELL": cell[::-1], "BINS": bins}
    ports = [
        Load("magnitude", magnitudes, magnitudes.shape),
        Load("position", positions, positions.shape),
        Store("dst", dst, F32, (rows * columns, bins), quad_axis=1),
    ]
    count = rows * columns * ceil_div(bins, 4)
    work = 30 * count * math.prod(cell)
    return launch(device, "orientations", defines, ports, ceil_div(count, THREADS), THREADS, work)


def track(device: Device, old: View, new: View, points: View, dst: Operand, window: int, fill: Fill) -> list[GCKernel]:
    """Follows points (N, 8) from the old image to the new, into dst (N, 4). track.comp describes both."""
    defines = {**image_defines(old.shape, fill), "RADIUS": window // 2, "LEAST_EIGENVALUE": 1e-4 * window**2}
    ports = [
        flat_load("old", old),
        flat_load("new", new),
        Load("point", Operand(points), points.shape, quad_axis=1),
        Store("dst", dst, F32, dst.shape, quad_axis=1),
    ]
    count, shared = points.shape[0], 8 * window**2 + 16 * _TRACKERS
    return launch(device, "track", defines, ports, count, _TRACKERS, 2000 * count * window**2, shared_bytes=shared)
