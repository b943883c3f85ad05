"""Depthwise convolution: shaders/depthwise.comp."""

import math
from typing import NamedTuple

from ..core.sliding import Sliding
from ..core.types import ceil_div
from ..gl.limits import Device
from ..runtime.kernel import GCKernel
from .access import Load, Store
from .launch import choose, launch, max_threads, value_types
from .operand import Operand
from .window import window_defines


class Depthwise(NamedTuple):
    """src reads as (N, C, *size), weights as (C, *window), and dst is (N, C, *output)."""

    src: Operand
    weights: Operand
    dst: Operand
    sliding: Sliding

    @property
    def size(self) -> tuple[int, ...]:
        return self.src.shape[-len(self.sliding.window) :]


def depthwise(device: Device, src: Operand, weights: Operand, dst: Operand, sliding: Sliding) -> list[GCKernel]:
    """Each of src's channels gives the same number of consecutive channels of dst."""
    (batch, sources, *size), (_, channels, *output) = src.shape, dst.shape
    src = src.rearranged(lambda layout: layout.unsqueeze(2).broadcast_to((batch, sources, channels // sources, *size)))
    area, height, dtype = math.prod(output), output[-2] if len(output) > 1 else 1, src.loaded_type
    vectors = batch * ceil_div(channels, 4) * area

    def candidates() -> list[tuple[int, int]]:
        """(rows, threads): taller strips once there is more than enough work for every core."""
        best = (
            1 if device.software else 4 if vectors > 4096 * device.cores else 2 if vectors > 512 * device.cores else 1
        )
        tiles = [(rows, threads) for rows in (1, 2, 4) for threads in (128, 64, 256, 512) if rows <= height]
        return sorted((tile for tile in tiles if tile[1] <= max_threads(device)), key=lambda tile: abs(tile[0] - best))

    def build(tile: tuple[int, int]) -> list[GCKernel]:
        rows, threads = tile
        defines = {
            **value_types(dtype),
            **window_defines(sliding, tuple(size), tuple(output)),
            **{"BATCH": batch, "CHANNELS": channels, "ROWS": rows},
        }
        ports = [
            Load("src", src, (batch, channels, math.prod(size)), lanes=1),
            Load("weights", weights, (channels, sliding.taps), lanes=0),
            Store("dst", dst, dtype, (batch, channels, area), lanes=1),
        ]
        groups = ceil_div(vectors // height * ceil_div(height, rows), threads)
        flops, origin = 2 * batch * channels * area * sliding.taps, Depthwise(src, weights, dst, sliding)
        return launch(device, "depthwise", defines, ports, groups, threads, flops, origin=origin)

    return choose(
        device, f"depthwise {dst.shape} {sliding.window} stride {sliding.stride} {src.view.dtype}", candidates, build
    )
