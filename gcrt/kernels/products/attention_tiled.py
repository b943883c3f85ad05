"""Attention with the queries and the sums in registers: attention_tiled.comp."""

import functools
from typing import Any, NamedTuple

import numpy as np

from ...core.sizes import hint, is_live
from ...core.types import ceil_div
from ...gl.limits import Device
from ...runtime.kernel import GCKernel
from ..glsl.launch import max_threads, subgroups
from ..variants import Tiles, Variant
from .attention_launch import Sharing, assume_several, launch_attention
from .problems import Attending
from .product_tiles import CORE_SHARED_BYTES

_LEAST_ROWS = 8
_EASY_REGISTERS = 204  # with more, the compiler has no room to load ahead
_SCHEDULERS = 4  # of a core
_LANE_REGISTERS = 512  # of a scheduler, which its warps share


class Tile(NamedTuple):
    """A tile of attention_tiled.comp. Each field is a number, or an array with one number for each of many tiles."""

    team: Any  # invocations that share four queries
    quads: Any  # of queries, in a group
    parts: Any  # sets of teams that share out a chunk's keys
    steps: Any  # of a team, in one chunk
    splits: Any  # groups that share out all the keys

    @property
    def threads(self) -> Any:
        return self.team * self.quads * self.parts

    @property
    def chunk(self) -> Any:
        return self.team * self.parts * self.steps

    def own(self, size: int) -> Any:
        """Returns the slices that one member holds of a vector of `size` elements."""
        return ceil_div(size, 4 * self.team)

    def held(self, problem: Attending) -> Any:
        return self.own(problem.depth) + self.own(problem.width)

    def staged(self, problem: Attending) -> Any:
        """Returns the vectors of one chunk's keys and values."""
        return self.chunk * self.team * self.held(problem)

    def meeting(self, problem: Attending, rows: int) -> Any:
        """Returns the vectors of shared memory in which the parts add up that many rows of each team."""
        return self.quads * self.parts * (2 + rows * (self.team * self.own(problem.width) | 1))

    def scratch(self, problem: Attending) -> Any:
        return np.maximum(self.staged(problem), self.meeting(problem, 1))

    def shared_bytes(self, device: Device, problem: Attending) -> Any:
        traded = (self.team + 1) * self.threads if device.limits.subgroup_size == 1 else 0
        return 16 * (self.scratch(problem) + traded)

    def fetched(self, problem: Attending) -> Any:
        """Returns the vectors of a chunk that one invocation loads."""
        return ceil_div(self.staged(problem), self.threads)

    def registers(self, problem: Attending) -> Any:
        return 16 * self.held(problem) + 4 * self.fetched(problem) + 4 * len(problem.scores.extras) + 52

    def groups_by_registers(self, problem: Attending) -> Any:
        """Returns the groups that a core has registers for, counting those in which a compiler loads ahead."""
        warps = _SCHEDULERS * (_LANE_REGISTERS // np.minimum(self.registers(problem) + 36, 256))
        return warps // ceil_div(self.threads, 32)


class Cycles(NamedTuple):
    """The costs of attention_tiled.comp's operations, fitted to times on an NVIDIA GPU."""

    # Instructions of one warp
    trade: float = 8.26
    softmax: float = 22.3
    fetch: float = 20.9
    # Of the path to shared memory, for one warp
    read: float = 1.48
    shuffle: float = 15.4
    stage: float = 2.29
    # Waits
    alone: float = 0.938  # in the time of one more warp on each scheduler
    chunk: float = 62.2
    start: float = 795.0
    finish: float = 144.0  # for each slice held
    cold_instruction: float = 5.98
    longest: float = 0.839  # of a round over all the keys, where a mask hides some from most groups
    crowded: float = 0.000983  # the share that is lost for each register too many
    merge: float = 11200.0
    merged_vector: float = 2.1


def _one_round(c: Cycles, problem: Attending, tile: Tile, keys: Any, groups: Any) -> np.ndarray:
    """Returns the cycles of that many groups side by side on one core: a soft maximum of two bounds, plus waits."""
    held, warps = tile.held(problem), groups * ceil_div(tile.threads, 32)
    chunks = ceil_div(keys, tile.chunk * tile.splits)
    steps = np.minimum(chunks * tile.steps, ceil_div(keys, tile.team * tile.parts))
    fetches = chunks * tile.fetched(problem)
    issuing = (steps * _step(c, problem, tile) + fetches * c.fetch) * (ceil_div(warps, _SCHEDULERS) + c.alone)
    sharing = (steps * (tile.team * held * c.read + (tile.team - 1) * c.shuffle) + fetches * c.stage) * warps
    waiting = chunks * c.chunk + c.start + c.finish * held * warps
    return np.where(groups > 0, np.cbrt(issuing**3 + sharing**3) + waiting, 0)


def _step(c: Cycles, problem: Attending, tile: Tile) -> Any:
    """Returns the instructions of one step."""
    return tile.team * (17 * tile.held(problem) + c.trade) + c.softmax


def cycles(c: Cycles, device: Device, problem: Attending, tile: Tile) -> np.ndarray:
    """Returns the cycles of the busiest core, which takes its groups in rounds."""
    stack, rows, keys = hint((problem.stack, problem.rows, problem.keys))
    all_groups = stack * ceil_div(rows, 4 * tile.quads) * tile.splits
    groups = ceil_div(all_groups, device.cores)
    by_memory = CORE_SHARED_BYTES // (tile.shared_bytes(device, problem) + 1024)
    resident = np.clip(np.minimum(tile.groups_by_registers(problem), by_memory), 1, groups)

    full_round = _one_round(c, problem, tile, keys, resident)
    if problem.reach:  # the groups' lengths are taken to vary as under a causal mask
        usual_round = _one_round(c, problem, tile, keys // 2 + 2 * tile.quads, resident)
        evenly = usual_round * all_groups / (device.cores * resident)
        running = np.cbrt(evenly**3 + (c.longest * full_round) ** 3)
    else:
        running = groups // resident * full_round + _one_round(c, problem, tile, keys, groups % resident)
    running *= 1 + c.crowded * np.maximum(tile.registers(problem) - _EASY_REGISTERS, 0)
    merging = c.merge + c.merged_vector * tile.splits * stack * rows * problem.width / 4 / device.cores
    return running + c.cold_instruction * _step(c, problem, tile) + (tile.splits > 1) * merging


@functools.cache
def _table() -> np.ndarray:
    """Returns all the tiles that are on offer, with one row for each field of `Tile`."""
    quads = 2, 3, 4, 5, 6, 8, 9, 10, 12, 14, 16, 18, 20, 24, 32, 48, 64
    choices = (1, 2, 4, 8, 16), quads, (1, 2, 3, 4, 8), (1, 2, 4, 8, 16), (1, 2, 3, 4, 8, 16, 32)
    table = np.stack(np.meshgrid(*choices, indexing="ij")).reshape(len(choices), -1)
    tile = Tile(*table)
    is_paired = tile.quads * tile.parts % 2 == 0
    return table[:, is_paired & (tile.threads >= 64) & (tile.threads <= 512) & (tile.chunk >= 8) & (tile.chunk <= 128)]


def _fitting(device: Device, problem: Attending) -> Tile:
    tile = Tile(*_table())
    fits = (tile.threads <= max_threads(device)) & (tile.registers(problem) <= device.family.registers)
    fits &= tile.groups_by_registers(problem) > 0
    fits &= tile.shared_bytes(device, problem) <= device.limits.shared_bytes
    if device.limits.subgroup_size == 1:  # a large team would trade more through shared memory than it saves
        fits &= (tile.team <= 2) | (tile.held(problem) > 2)
    fits &= (tile.splits == 1) | (tile.splits * tile.chunk <= hint(problem.keys))
    return Tile(*_table()[:, fits])


def _refusal(device: Device, problem: Attending) -> str | None:
    if not device.family.shared_memory:
        return "it needs shared memory on the chip"
    if hint(problem.rows) < _LEAST_ROWS:
        return "there are too few queries"
    return None if _fitting(device, problem).team.size else "no tile fits the registers and the shared memory"


def _tiles(device: Device, problem: Attending) -> Tiles:
    tile = _fitting(device, problem)
    costs = cycles(Cycles(), device, problem, tile)
    return Tiles(np.transpose(tile), costs / costs.min() * 0.5)


def _build(device: Device, problem: Attending, numbers: tuple[int, ...]) -> list[GCKernel]:
    assume_several(problem.rows, problem.keys)
    tile = Tile(*numbers)
    scratch = int(tile.scratch(problem))
    defines = subgroups(device) | {
        "TEAM": tile.team,
        "IS_BRIEF": not is_live(problem.keys) and problem.keys <= tile.team * tile.parts,
        "SCRATCH": scratch,
        "ROWS_AT_ONCE": max(rows for rows in (1, 2, 4) if tile.meeting(problem, rows) <= scratch),
    }
    sharing = Sharing(tile.threads, 4 * tile.quads, tile.chunk, tile.splits, is_tiled=True)
    return launch_attention(device, "attention_tiled", problem, defines, sharing)


TILED = Variant[Attending]("attention_tiled", _tiles, _build, _refusal)
