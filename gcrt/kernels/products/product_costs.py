"""Estimates of the time that a product takes with each tile, from the shapes and the device alone."""

from typing import Any, NamedTuple

import numpy as np

from ...core.types import ceil_div, round_up
from ...gl.families import Family
from ...gl.limits import Device
from ..variants import Tiles
from .problems import Work
from .product_tiles import CORE_REGISTERS, CORE_SHARED_BYTES, Tile

_UNPACKING = 60  # cycles of a scheduler, for a warp's vectors of packed weights
_RUNS = 500  # the runs over which a software renderer's time to compile a large tile is spread
_TINY_SECONDS = 5e-5  # a quicker product stays with the plainest kernel, which compiles soonest

# Margins against tiles that are usually as quick as the fit says, and now and then far slower
_SPARE_REGISTERS = 8  # beyond the estimate, as one too many can halve the groups on a core
_LOPSIDED = 1.15  # where groups of many registers share a core, and do not divide evenly among its four schedulers
_HOARDING = 0.02  # for each vector that an invocation fetches ahead, beyond the fourth


class Cycles(NamedTuple):
    """The costs of a product's operations on an NVIDIA GPU. tools/fit_tiles.py fits them to measured times."""

    dispatch: float = 10300
    cold_weight: float = 0.0152  # per 4x4 block
    cold_instruction: float = 6.49
    # Of a core's four schedulers, per warp
    shared_load: float = 1.77
    direct_load: float = 6.38
    stage: float = 0.508
    window: float = 16.2
    depthwise_tap: float = 8.6
    store: float = 135
    meet: float = 27.5
    stall: float = 0.196  # the share of time lost at barriers, with no other group on the core to fill it
    # Of a core's one path to its cache and shared memory, per warp
    read_source: float = 3.21
    read_paired: float = 3.88
    read_weights: float = 2.42
    scattered: float = 6.68
    staging: float = 9.07
    read_tap: float = 17
    # Of the path between a core and memory, per vector
    memory: float = 0.208
    # Of one group's chain of waits
    start: float = 1420
    staged_trip: float = 585
    direct_trip: float = 754
    depthwise_trip: float = 1470
    first_fetch: float = 223  # per load of a chunk
    instruction: float = 0.043
    part: float = 30.3
    rolled: float = 1.14  # a factor on the schedulers' time, where the steps are a loop
    unzip: float = 20.9  # per sum and chunk, to move pairs of halves to their totals
    zip: float = 25.1
    column: float = 1.02  # a factor on all that varies, for the kernel that works in columns


def priced(device: Device, work: Work, table: np.ndarray, kind: type[Tile] = Tile) -> Tiles:
    """Returns the tiles of a table, with their costs in the unit of the family's `cost_model`."""
    costs = _COST_MODELS[device.family.cost_model](device, work, kind(*table.astype(np.int64)))
    return Tiles(table.T.astype(np.int16), costs)


def _cycles(device: Device, work: Work, tile: Tile) -> np.ndarray:
    # A compiler may unroll the direct kernel's whole sum, which for a large tile takes seconds.
    is_slow_to_compile = (tile.depth == 0) & (tile.sums > 4)
    return gpu_cycles(Cycles(), device.cores, work, tile) * np.where(is_slow_to_compile, 2, 1)


def gpu_cycles(c: Cycles, cores: int, work: Work, tile: Tile) -> np.ndarray:
    """Estimates NVIDIA's cycles as a fixed part, plus a soft maximum of four bounds on the busiest core."""
    passes = tile.passes(work)
    warps = ceil_div(tile.threads, 32)
    staged = tile.depth > 0
    blocks, pixels, sources, weights, distinct, depth = tile.demand(work)
    taps = work.depthwise_taps
    groups = ceil_div(tile.groups(work), cores)  # of the busiest core
    registers = round_up(tile.registers(work) + _SPARE_REGISTERS, 8)
    by_registers = 4 * (CORE_REGISTERS // (4 * 32 * registers)) // warps  # each scheduler has its own
    room = np.minimum(by_registers, CORE_SHARED_BYTES // (16 * tile.scratch(work) + 1024))
    resident = np.clip(room, 1, np.minimum(64 // warps, 16))  # groups on one core at a time

    rows = 4 * blocks  # vectors of weights in one step
    used = pixels + rows  # all the vectors that it multiplies
    meeting = tile.sums * (tile.split > 1)  # the sums that an invocation hands to the other parts

    # The schedulers
    loading = c.shared_load * used + c.stage * (sources + weights)
    step = 16 * blocks * tile.pixels + np.where(staged, loading, c.direct_load * used)
    step += _UNPACKING * work.is_packed * np.where(staged, weights, rows)
    step += sources * (c.window * (work.taps + taps > 1) + c.depthwise_tap * taps)
    step += tile.in_halves(work) * (c.unzip * tile.sums / depth + c.zip * (sources + weights))
    finish = c.store * ceil_div(tile.sums, tile.split) + c.meet * meeting
    is_unrolled = tile.is_unrolled(work)
    summing = passes * step * np.where(is_unrolled, 1, c.rolled)
    issue = ceil_div(groups * warps, 4) * (summing + finish) * (1 + c.stall / np.minimum(resident, groups))

    # The path to the cache and to shared memory
    read_source = np.where(tile.is_paired, c.read_paired, c.read_source)
    reads = read_source * pixels + c.read_weights * rows + c.read_tap * sources * taps
    reads += np.where(staged, c.staging * (sources + weights), c.scattered * used / np.minimum(tile.pixel_threads, 8))
    cache = groups * warps * (passes * reads + 8 * meeting)

    # The path to memory
    memory = c.memory * groups * passes * tile.split * distinct

    # The chain of waits, for one round of resident groups after another
    trips = np.where(staged, c.staged_trip / depth, c.direct_trip) + c.depthwise_trip * sources * ceil_div(taps, 9)
    start = c.start + c.first_fetch * staged * (sources + weights) * depth
    waits = ceil_div(groups, resident) * (start + passes * (trips + c.instruction * step) + c.part * tile.split)

    code = step * np.where(staged, np.where(is_unrolled, depth, 1), np.minimum(passes, 4)) + finish
    fixed = c.dispatch + c.cold_weight * work.groups * work.out_slices * work.in_slices * work.taps
    bound = np.cbrt(issue**3 + cache**3 + memory**3 + waits**3)
    is_lopsided = (groups > 1) & (registers > 128) & (warps % 4 > 0)
    hoarded = np.maximum(staged * (sources + weights) * depth - 4, 0)
    bound *= np.where(is_lopsided, _LOPSIDED, 1) * (1 + _HOARDING * hoarded)
    return fixed + c.cold_instruction * code + bound * np.where(tile.in_columns, c.column, 1)


def weights_cost(family: Family, is_shared: Any) -> Any:
    """Returns the cost of loading a 4x4 block, in loads of one vector. It `is_shared` if a whole group loads one."""
    return 4 - (4 - family.weights_cost) * is_shared


def _loads(device: Device, work: Work, tile: Tile) -> np.ndarray:
    """Estimates a small GPU's time in loads of one vector. `python tools/drivers tiles` has the compilers' figures."""
    loads = tile.pixels + weights_cost(device.family, tile.threads == tile.pixel_threads) * tile.slices
    misses = 16 * tile.slices / tile.pixel_threads  # the caches are small, so every group fetches its weights anew
    step = loads + misses + 0.5 * tile.sums + 1
    meeting = (tile.split > 1) * (8 * tile.sums + tile.split)
    per_invocation = tile.passes(work) * step + 2 * tile.sums + meeting
    invocations = np.maximum(tile.groups(work) * round_up(tile.threads, 64), device.invocations_to_fill)

    preference = 1 + 0.001 * np.log2(tile.threads)  # among equals, the smaller group
    last_resort = (tile.split > 1) & (not device.family.shared_memory)
    return per_invocation * invocations * preference * np.where(last_resort, 1e6, 1)


def _seconds(device: Device, work: Work, tile: Tile) -> np.ndarray:
    """Estimates llvmpipe's seconds. Loads dominate, and compiling a large tile can take longer than running it."""
    batches = tile.groups(work) * ceil_div(tile.threads, 8)
    finish = tile.sums * np.where(tile.split == 1, 2, 12) + 2
    per_batch = tile.passes(work) * (tile.pixels + 4 * tile.slices + 0.2 * tile.sums) + finish
    compiling = 0.01 * (tile.sums + tile.pixels + tile.slices + 2 * (tile.split > 1))
    return ((batches * per_batch + 20 * tile.groups(work)) * 2e-8 + compiling) * np.where(tile.depth, 3, 1)


def priced_written_out(work: Work, table: np.ndarray) -> Tiles:
    """Prices the tiles of written_out.glsl in llvmpipe's seconds. A group is one batch of eight lanes."""
    tile = Tile(*table.astype(np.int64))
    step = 4 * (tile.pixels + 4 * tile.slices) + 6.7 * tile.sums + 5  # in nanoseconds
    tap = work.in_slices * step + 2 * tile.pixels * work.slides + 5
    running = 1e-9 * tile.groups(work) * (work.taps * tap + 50 * tile.sums + 10 * tile.pixels + 100)
    compiling = 0.03 + 0.004 * tile.sums
    is_tiny = running.min(initial=np.inf) < _TINY_SECONDS
    return Tiles(table.T.astype(np.int16), running + (1 + compiling if is_tiny else compiling / _RUNS))


_COST_MODELS = {"cycles": _cycles, "loads": _loads, "seconds": _seconds}
