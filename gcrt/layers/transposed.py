"""Transposed convolution, as plain convolutions.

The outputs that lie alike within a stride, a *phase*, use the same taps. So a plain convolution computes each phase as
further channels, and `depth_to_space` interleaves them. Only phases whose taps read the same inputs share a
convolution: a tap filled in with zero would turn an infinite input into NaN.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import groupby, product
from typing import NamedTuple

import numpy as np

from ..compiler import ops
from ..compiler.builder import Builder
from ..compiler.nodes import Tensor, constant
from ..core import sampling
from ..core.errors import UnsupportedError, require
from ..core.sliding import Sliding
from ..core.spans import Span
from ..core.types import ceil_div
from .rearranging import depth_to_space, interleaved

MAX_STRIDE = 1 << 16
MAX_CONVOLUTIONS = 1024


class _Phases(NamedTuple):
    """Neighbouring phases along one axis, which read the same inputs."""

    taps: np.ndarray  # (phases, window): places in the weights, from the earliest input to the latest
    dilation: int
    reach_back: int  # how far before an output's own position its earliest input lies


def conv_transpose(
    b: Builder,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None,
    sliding: Sliding,
    groups: int = 1,
    convolve: Callable[..., Tensor] | None = None,
) -> Tensor:
    """Apply a transposed convolution with weights (C, O / groups, *window) to x (N, C, *size).

    The padding of `sliding` is cut off the full result, or added to it where negative. `convolve` adds each plain
    convolution, in place of `b.add`.
    """
    rank = len(sliding.window)
    require(
        x.rank == rank + 2 and weights.shape[2:] == sliding.window and weights.shape[0] == x.shape[1],
        f"weights {weights.shape} with the window {sliding.window} do not fit the input {x.shape}",
    )
    require(groups >= 1 and x.shape[1] % groups == 0, f"{x.shape[1]} channels do not make {groups} groups")
    if max(*sliding.stride, *sliding.window) > MAX_STRIDE:
        raise UnsupportedError(f"the stride {sliding.stride} or the window is past the limit of {MAX_STRIDE:,}")

    positions = []  # output i of an axis is phase i % stride of position i // stride
    crop = {}
    for axis, (size, stride, reach) in enumerate(zip(x.shape[2:], sliding.stride, sliding.reach)):
        start = sliding.before[axis]
        end = (size - 1) * stride + reach - sliding.after[axis]
        require(start < end, f"the padding {sliding.before}, {sliding.after} leaves no output for the input {x.shape}")
        positions.append(Span(start // stride, ceil_div(end, stride) - start // stride))
        crop[2 + axis] = slice(start % stride, start % stride + end - start)
    by_axis = list(map(_phases, sliding.window, sliding.stride, sliding.dilation))
    if math.prod(map(len, by_axis)) > MAX_CONVOLUTIONS:
        raise UnsupportedError(f"the window {sliding.window} is too sparse; use a smaller stride or dilation")

    # Each part is (N, groups, *phases, O / groups, *positions). They are joined along the last axis of phases first.
    parts = [
        _convolved(b, x, weights, bias, groups, phases, positions, convolve or b.add) for phases in product(*by_axis)
    ]
    for axis in reversed(range(rank)):
        count = len(by_axis[axis])
        parts = [b.concat(parts[first : first + count], 2 + axis) for first in range(0, len(parts), count)]

    channels = groups * math.prod(sliding.stride) * weights.shape[1]
    result = b.reshape(parts[0], (x.shape[0], channels, *(span.length for span in positions)))
    return b.slice(depth_to_space(b, result, sliding.stride, groups), crop)


def transposed_to(sliding: Sliding, size: Sequence[int], output: Sequence[int], lower: bool = False) -> Sliding:
    """Pad `sliding` so that `conv_transpose` turns `size` into `output`. With `lower`, an odd unit goes first."""
    require(len(output) == len(size) == len(sliding.window), f"{list(output)} is not one size for each of {list(size)}")
    total = [(n - 1) * s + reach - wanted for n, s, reach, wanted in zip(size, sliding.stride, sliding.reach, output)]
    before = tuple((max(t, 0) + lower) // 2 for t in total)
    return replace(sliding, before=before, after=tuple(t - first for t, first in zip(total, before)))


def _phases(window: int, stride: int, dilation: int) -> list[_Phases]:
    """Group one axis's phases. Tap t is in phase t * dilation % stride, and reads t * dilation // stride steps back."""
    taps_of: list[list[int]] = [[] for _ in range(stride)]
    for tap in reversed(range(window)):
        taps_of[tap * dilation % stride].append(tap)

    def steps_back(taps: list[int]) -> list[int]:
        return [tap * dilation // stride for tap in taps]

    spacing = dilation // math.gcd(stride, dilation)
    return [
        _Phases(np.array(list(alike), np.int64), spacing, max(steps, default=0))
        for steps, alike in groupby(taps_of, steps_back)
    ]


def _convolved(
    b: Builder,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None,
    groups: int,
    phases: Sequence[_Phases],
    positions: list[Span],
    convolve: Callable[..., Tensor],
) -> Tensor:
    """Compute the outputs of one choice of `phases` on each axis, as (N, groups, *phases, O / groups, *positions)."""
    rank = len(phases)
    batch = x.shape[0]
    inputs = x.shape[1] // groups
    outputs = weights.shape[1]
    counts = [each.taps.shape[0] for each in phases]
    window = [each.taps.shape[1] for each in phases]
    channels = groups * math.prod(counts) * outputs

    biases = []
    if bias:
        repeated = b.expand(b.reshape(bias, (groups, 1, outputs)), (groups, math.prod(counts), outputs))
        biases.append(b.reshape(repeated, [channels]))

    if 0 in window:  # no input reaches these outputs: they are a convolution of no channels
        nothing = constant(np.empty((batch, 0, *(1,) * rank), x.dtype))
        no_weights = constant(np.empty((channels, 0, *(1,) * rank), weights.dtype))
        result = convolve(ops.Conv.of((1,) * rank), nothing, no_weights, *biases)
        result = b.expand(result, (batch, channels, *(span.length for span in positions)))
    else:
        tables = {
            axis: sampling.nearest(each.taps.ravel(), weights.shape[axis]) for axis, each in enumerate(phases, start=2)
        }
        weights = b.reshape(b.resample(weights, tables), (groups, inputs, outputs, *interleaved(counts, window)))
        phase_axes, window_axes = range(3, weights.rank, 2), range(4, weights.rank, 2)
        weights = b.transpose(weights, (0, *phase_axes, 2, 1, *window_axes))
        weights = b.reshape(weights, (channels, inputs, *window))

        before, after = [], []  # negative where the first or the last inputs are not needed
        for each, taps, wanted, size in zip(phases, window, positions, x.shape[2:]):
            last_read = wanted.last - each.reach_back + (taps - 1) * each.dilation
            before.append(each.reach_back - wanted.start)
            after.append(last_read - (size - 1))
        conv = ops.Conv(Sliding.of(window, dilation=[each.dilation for each in phases], pads=before + after), groups)
        result = convolve(conv, x, weights, *biases)
    return b.reshape(result, (batch, groups, *counts, outputs, *(span.length for span in positions)))
