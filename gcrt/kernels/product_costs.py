"""The rule that picks a convolution's tile: an estimate of each one's time, from the shapes and the device alone."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..core.types import ceil_div, round_up
from ..gl.families import SOFTWARE
from ..gl.limits import Device
from .product_tiles import CORE_REGISTERS, Tile, Tiles, Work, eligible_tiles

_CORE_SHARED_BYTES = 48 << 10


class Cycles(NamedTuple):
    """What things cost on an NVIDIA GPU. tools/fit_tiles.py fits these to measured times."""

    dispatch: float = 10500
    cold_weight: float = 0.0287  # per 4x4 block
    cold_instruction: float = 5.47
    # Of a core's four schedulers, per warp
    shared_load: float = 1.89
    direct_load: float = 5.68
    stage_source: float = 31.6
    stage_weights: float = 27.1
    window: float = 19.8
    depthwise_tap: float = 24.5
    store: float = 97.9
    meet: float = 18.5
    stall: float = 0.301  # the share of time lost at barriers, with no other group on the core to fill it
    # Of a core's one path to its cache and shared memory, per warp
    read_source: float = 4.36
    read_weights: float = 1.78
    scattered: float = 16.1
    staging: float = 8.73
    read_tap: float = 14.4
    # Of the path between a core and memory, per vector
    memory: float = 0.114
    # Of one group's chain of waits
    start: float = 1780
    staged_trip: float = 769
    direct_trip: float = 762
    depthwise_trip: float = 1090
    instruction: float = 0.395
    part: float = 14.2


@lru_cache(maxsize=256)
def ranked_tiles(device: Device, work: Work) -> Tiles:
    """Every eligible tile: the cheapest first, and then the two kernels in turn, so that a search meets both."""
    table = eligible_tiles(device, work)
    table = table[:, np.argsort(_cost(device, work, Tile(*table)), kind="stable")]
    staged = Tile(*table).depth > 0
    place_in_kernel = np.where(staged, np.cumsum(staged), np.cumsum(~staged))
    return Tiles(table.T[np.argsort(place_in_kernel, kind="stable")].astype(np.int16))


def worth_merging(device: Device, work: Work) -> bool:
    """Whether a depthwise convolution is better computed inside the product that follows it than ahead of it."""
    if device.family is SOFTWARE or device.family.is_frugal:  # unstaged, it would be computed again for every slice
        return False
    plain = work._replace(depthwise_taps=0)
    merged, apart = (_cost(device, each, ranked_tiles(device, each)[0]) for each in (work, plain))
    taps = work.pixels * work.in_slices * work.depthwise_taps
    return bool(merged < apart + 12000 + 0.25 * taps / device.cores)  # cycles of the depthwise kernel


def _cost(device: Device, work: Work, tile: Tile) -> np.ndarray:
    if device.family is SOFTWARE:
        return software_seconds(work, tile)
    if device.family.is_frugal:
        return frugal_loads(device, work, tile)
    # A compiler may unroll the direct kernel's whole sum, which for a large tile takes seconds.
    return gpu_cycles(Cycles(), device.cores, work, tile) * np.where((tile.depth == 0) & (tile.sums > 4), 2, 1)


def gpu_cycles(c: Cycles, cores: int, work: Work, tile: Tile) -> np.ndarray:
    """A fixed part, and a soft maximum of four bounds on the busiest core."""
    passes = tile.passes(work)
    warps = ceil_div(tile.threads, 32)
    staged = tile.depth > 0
    depth = np.maximum(tile.depth, 1)
    taps = work.depthwise_taps
    groups = ceil_div(tile.groups(work), cores)
    room = np.minimum(CORE_REGISTERS // (tile.registers * warps * 32), _CORE_SHARED_BYTES // (16 * tile.scratch))
    resident = np.clip(room, 1, np.minimum(64 // warps, 16))  # groups on one core at a time

    # The vectors that an invocation uses in one step, and those that it fetches from memory.
    used = tile.pixels + 4 * tile.slices
    rows = 4 * tile.slices
    sources = np.where(staged, ceil_div(tile.width * tile.split * depth, tile.threads) / depth, tile.pixels)
    weights = ceil_div(4 * tile.height * tile.split * depth, tile.threads) / depth
    meeting = tile.sums * (tile.split > 1)

    loading = c.shared_load * used + c.stage_source * sources + c.stage_weights * weights
    step = 16 * tile.sums + np.where(staged, loading, c.direct_load * used)
    step += sources * (c.window * (work.taps + taps > 1) + c.depthwise_tap * taps)
    finish = c.store * ceil_div(tile.sums, tile.split) + c.meet * meeting
    issue = ceil_div(groups * warps, 4) * (passes * step + finish) * (1 + c.stall / np.minimum(resident, groups))

    reads = c.read_source * tile.pixels + c.read_weights * rows + c.read_tap * sources * taps
    reads += np.where(staged, c.staging * (sources + weights), c.scattered * used / np.minimum(tile.pixel_threads, 8))
    cache = groups * warps * (passes * reads + 8 * meeting)

    distinct = tile.width * ((1 + taps) / work.taps) ** 0.5 + 4 * tile.height + taps  # neighbouring taps overlap
    memory = c.memory * groups * passes * tile.split * distinct

    trips = np.where(staged, c.staged_trip / depth, c.direct_trip) + c.depthwise_trip * sources * ceil_div(taps, 9)
    waits = ceil_div(groups, resident) * (c.start + passes * (trips + c.instruction * step) + c.part * tile.split)

    code = step * np.where(staged, depth, np.minimum(passes, 4)) + finish
    fixed = c.dispatch + c.cold_weight * work.groups * work.out_slices * work.in_slices * work.taps
    return fixed + c.cold_instruction * code + np.cbrt(issue**3 + cache**3 + memory**3 + waits**3)


def frugal_loads(device: Device, work: Work, tile: Tile) -> np.ndarray:
    """For shaders/conv_frugal.comp, in loads of one vector. `python tools/drivers tiles` has the compilers' figures."""
    loads = tile.pixels + device.family.weights_cost * tile.slices
    misses = 16 * tile.slices / tile.pixel_threads  # the caches are small, so every group fetches its weights anew
    step = loads + misses + 0.5 * tile.sums + 1
    meeting = (tile.split > 1) * (8 * tile.sums + tile.split)
    per_invocation = tile.passes(work) * step + 2 * tile.sums + meeting
    invocations = np.maximum(tile.groups(work) * round_up(tile.threads, 64), 512 * device.cores)

    preference = 1 + 0.001 * np.log2(tile.threads)  # among equals, the smaller group
    last_resort = (tile.split > 1) & (not device.family.shared_memory)
    return per_invocation * invocations * preference * np.where(last_resort, 1e6, 1)


def software_seconds(work: Work, tile: Tile) -> np.ndarray:
    """On llvmpipe, where loads dominate and compiling a large tile can take longer than running it."""
    batches = tile.groups(work) * ceil_div(tile.threads, 8)
    finish = tile.sums * np.where(tile.split == 1, 2, 12) + 2
    per_batch = tile.passes(work) * (tile.pixels + 4 * tile.slices + 0.2 * tile.sums) + finish
    compiling = 0.01 * (tile.sums + tile.pixels + tile.slices + 2 * (tile.split > 1))
    return ((batches * per_batch + 20 * tile.groups(work)) * 2e-8 + compiling) * np.where(tile.depth, 3, 1)
