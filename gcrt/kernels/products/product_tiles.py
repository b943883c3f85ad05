"""The ways in which product.glsl can share out a convolution.

A *table* of tiles is an array with one row for each field of `Tile`, so that `Tile(*table)` computes for all at once.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ...core.types import ceil_div, round_up
from ...gl.limits import Device
from ..glsl.launch import MAX_PASSES, max_threads
from .problems import Work

CORE_REGISTERS = 1 << 16  # of an NVIDIA core
CORE_SHARED_BYTES = 64 << 10  # all that OpenGL gets of a core's; each group takes a KiB more than it declares
_STEPS_TO_UNROLL = 32
_HALVES_IN_A_ROW = 24  # the most products added as halves; they err about twice as much as rounding the tensors
ANY_WORK = Work(1, 1, 1, 1, 1)  # a plain tile's memory and registers do not depend on the work


class Demand(NamedTuple):
    """The work of one invocation in one step of its sum. Loads count vectors, and steps may share one."""

    blocks: Any  # 4x4 blocks of weights that it multiplies each pixel by
    sources: Any  # vectors of the source that it multiplies
    fetched_sources: Any  # vectors that it loads from memory
    fetched_weights: Any
    distinct: Any  # different vectors among all that its part of the group fetches
    per_chunk: Any  # steps between two barriers


class Tile(NamedTuple):
    """A tile of product.glsl. Each field is an int, or an array of ints that stands for many tiles at once."""

    pixels: Any  # per invocation
    slices: Any
    pixel_threads: Any  # per work group
    slice_threads: Any
    input_split: Any  # the parts of a sum, by its input slices
    tap_split: Any  # and by its taps
    depth: Any  # steps per part that shared memory holds at a time; 0 for the kernel that stages nothing

    @property
    def in_columns(self) -> bool:
        return False

    @property
    def sums(self) -> Any:
        return self.pixels * self.slices

    @property
    def split(self) -> Any:
        return self.input_split * self.tap_split

    @property
    def threads(self) -> Any:
        return self.pixel_threads * self.slice_threads * self.split

    @property
    def width(self) -> Any:
        """The pixels of a work group."""
        return self.pixels * self.pixel_threads

    @property
    def height(self) -> Any:
        """The slices of a work group."""
        return self.slices * self.slice_threads

    @property
    def is_paired(self) -> Any:
        """Whether neighbouring invocations take turns in two slices."""
        return (self.depth > 0) & (self.pixel_threads % 2 == 0) & (self.slice_threads % 2 == 0)

    def in_halves(self, work: Work) -> Any:
        """Whether the tile multiplies pairs of halves, in which case a step takes two input slices."""
        return (self.depth > 0) & work.halves

    def is_unrolled(self, work: Work) -> Any:
        """Whether the steps of a chunk are written out. It takes time to fetch that code, so the sum must be long."""
        is_long = work.taps * work.in_slices >= _STEPS_TO_UNROLL * self.split
        return self.in_halves(work) | (self.depth > 0) & (self.sums > 8) & is_long

    def staged(self, work: Work) -> Any:
        """Returns the vectors that one chunk takes in shared memory, with their padding."""
        chunk = self.depth * self.split
        sources = chunk * (self.width | 1)
        weights = self.height * (4 * chunk + (chunk > 0))
        return sources + weights

    def registers(self, work: Work) -> Any:
        """Estimates the registers of one invocation, where the compiler may take all that it likes."""
        sums = 4 * self.sums * (1 + self.in_halves(work))
        return sums + 4 * self.pixels + 10 * self.slices + 13 * (self.staged(work) // self.threads) // 2 + 24

    def scratch(self, work: Work) -> Any:
        """Returns the vectors of shared memory, which serve for staging and then for adding up the parts."""
        at_once = np.where(self.sums > 8, 4, self.sums)
        return np.maximum(np.where(self.split > 1, at_once * self.threads, 1), self.staged(work))

    def groups(self, work: Work) -> Any:
        return work.groups * ceil_div(work.pixels, self.width) * ceil_div(work.out_slices, self.height)

    def passes(self, work: Work) -> Any:
        """Returns the steps that one invocation takes."""
        depth = np.maximum(self.depth, 1)
        direct = ceil_div(work.taps, self.tap_split) * ceil_div(work.in_slices, self.input_split)
        staged = ceil_div(work.taps * work.in_slices, depth * self.split * (1 + work.halves)) * depth  # whole chunks
        return np.where(self.depth, staged, direct)

    def demand(self, work: Work) -> Demand:
        depth = np.maximum(self.depth, 1)
        chunk = self.split * depth
        sources = np.where(self.depth, ceil_div(self.width * chunk, self.threads) / depth, self.pixels)
        weights = ceil_div(4 * self.height * chunk, self.threads) / depth
        taps = work.depthwise_taps
        distinct = self.width * ((1 + taps) / work.taps) ** 0.5 + 4 * self.height + taps  # neighbouring taps overlap
        return Demand(self.slices, self.pixels, sources, weights, distinct, depth)


CHOICES = Tile(
    pixels=(1, 2, 4, 8),
    slices=(1, 2, 4),
    pixel_threads=(1, 2, 4, 8, 16, 32),
    slice_threads=(1, 2, 4, 8, 16),
    input_split=(1, 2, 4, 6, 8, 12, 16, 24, 32, 64, 128, 256),
    tap_split=(1, 3, 9, 32, 128),
    depth=(0,),
)


@cache
def combinations(device: Device, choices: Tile) -> np.ndarray:
    """Returns the table of every tile whose fields are among the `choices` and whose group the device can run."""
    table = np.array(np.meshgrid(*choices, indexing="ij", copy=False), np.int32).reshape(len(choices), -1)
    return table[:, Tile(*table).threads <= max_threads(device)]


@cache
def fitting(device: Device, choices: Tile) -> np.ndarray:
    """Returns the table of the tiles among the `choices` whose groups fit a core."""
    table = combinations(device, choices)
    return table[:, has_room(device, Tile(*table), ANY_WORK)]


def has_room(device: Device, tile: Tile, work: Work) -> np.ndarray:
    """Returns which tiles fit a core, and add up few enough halves in a row."""
    registers = tile.registers(work) * 9 // 10  # the compiler can make do with a tenth fewer
    fits = 16 * (tile.scratch(work) + work.halves) <= device.limits.shared_bytes
    fits &= (registers * round_up(tile.threads, 128) <= CORE_REGISTERS) & (registers <= device.family.registers)
    if work.halves:
        fits &= tile.sums <= 10  # with their pairs, more take so many registers that they are no faster
        demand = tile.demand(work)
        fits &= 4 * demand.per_chunk * demand.blocks <= _HALVES_IN_A_ROW * tile.slices
    return fits


def suits(tile: Tile, work: Work) -> np.ndarray:
    """Returns which tiles keep most invocations busy, and none for too long."""
    steps = np.where(tile.depth, work.taps * work.in_slices, work.in_slices)
    mostly_busy = (
        (tile.width < 2 * work.pixels)
        & (tile.height < 2 * work.out_slices)
        & (tile.input_split * np.maximum(tile.depth, 1) < 2 * steps)
        & (tile.tap_split <= work.taps)
    )
    eligible = mostly_busy & (tile.passes(work) <= MAX_PASSES)
    if work.depthwise_taps:  # those taps take registers too
        eligible &= (tile.sums <= 8) | (tile.depth <= 2)
    return eligible
