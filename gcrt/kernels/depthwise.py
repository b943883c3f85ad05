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
    area, dtype = math.prod(output), src.loaded_type
    defines = {
        **value_types(dtype),
        **window_defines(sliding, tuple(size), tuple(output)),
        **{"BATCH": batch, "CHANNELS": channels},
    }

    def build(tile: tuple[int]) -> list[GCKernel]:
        (threads,) = tile
        ports = [
            Load("src", src, (batch, channels, math.prod(size)), lanes=1),
            Load("depthwise_weights", weights, (channels, sliding.taps), lanes=0),
            Store("dst", dst, dtype, (batch, channels, area), lanes=1),
        ]
        groups = ceil_div(batch * ceil_div(channels, 4) * area, threads)
        flops, origin = 2 * batch * channels * area * sliding.taps, Depthwise(src, weights, dst, sliding)
        return launch(device, "depthwise", defines, ports, groups, threads, flops, origin=origin)

    tiles = [(threads,) for threads in (128, 64, 256) if threads <= max_threads(device)]
    problem = f"depthwise {dst.shape} {sliding.window} stride {sliding.stride} {src.view.dtype}"
    return choose(device, problem, lambda: tiles, build)
