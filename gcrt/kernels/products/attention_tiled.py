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

_LEAST_ROWS = 8
_CORE_REGISTERS = 1 << 16
_CORE_SHARED_BYTES = 64 << 10


class Tile(NamedTuple):
    """Each field is a number, or an array with one for each of many tiles."""

    team: Any  # invocations that share four queries
    quads: Any  # of queries, in a group
    parts: Any
    steps: Any  # of a team, in one chunk
    splits: Any

    @property
    def threads(self) -> Any:
        return self.team * self.quads * self.parts

    @property
    def chunk(self) -> Any:
        return self.team * self.parts * self.steps

    def own(self, size: int) -> Any:
        """The slices that a member holds of a vector."""
        return ceil_div(size, 4 * self.team)

    def held(self, problem: Attending) -> Any:
        return self.own(problem.depth) + self.own(problem.width)

    def staged(self, problem: Attending) -> Any:
        """The vectors of a chunk."""
        return self.chunk * self.team * self.held(problem)

    def meeting(self, problem: Attending, rows: int) -> Any:
        """The vectors in which the parts add up that many rows of each team."""
        return self.quads * self.parts * (2 + rows * (self.team * self.own(problem.width) | 1))

    def scratch(self, problem: Attending) -> Any:
        return np.maximum(self.staged(problem), self.meeting(problem, 1))

    def shared_bytes(self, device: Device, problem: Attending) -> Any:
        traded = (self.team + 1) * self.threads if device.limits.subgroup_size == 1 else 0
        return 16 * (self.scratch(problem) + traded)

    def fetched(self, problem: Attending) -> Any:
        """The vectors of a chunk that one invocation loads."""
        return ceil_div(self.staged(problem), self.threads)

    def registers(self, problem: Attending) -> Any:
        return 16 * self.held(problem) + 4 * self.fetched(problem) + 52

    def group_registers(self, problem: Attending) -> Any:
        """With those in which a compiler loads ahead."""
        unit: Any = np.where(self.threads > 256, 128, 32)  # each of a core's four schedulers has its own registers
        return np.minimum(self.registers(problem) + 36, 256) * unit * ceil_div(self.threads, unit)


class Cycles(NamedTuple):
    """What things cost, fitted to times on an NVIDIA GPU."""

    # Instructions of one warp
    trade: float = 2.53
    softmax: float = 39.5
    fetch: float = 18.1
    # Of the path to shared memory, for one warp
    read: float = 1.9
    shuffle: float = 18.3
    stage: float = 2.69
    # Waits
    alone: float = 0.968  # in the time of one more warp on each scheduler
    chunk: float = 55.7
    start: float = 495.0
    finish: float = 125.0  # for each slice held
    cold_instruction: float = 7.64
    merge: float = 9830.0
    merged_vector: float = 3.53


def cycles(c: Cycles, device: Device, problem: Attending, tile: Tile) -> np.ndarray:
    """Of the busiest core, which takes its groups in rounds."""
    stack, rows, keys = hint((problem.stack, problem.rows, problem.keys))
    held, warps = tile.held(problem), ceil_div(tile.threads, 32)
    groups = ceil_div(stack * ceil_div(rows, 4 * tile.quads) * tile.splits, device.cores)
    by_registers = _CORE_REGISTERS // tile.group_registers(problem)
    by_memory = _CORE_SHARED_BYTES // (tile.shared_bytes(device, problem) + 1024)
    resident = np.clip(np.minimum(by_registers, by_memory), 1, groups)

    chunks = ceil_div(keys, tile.chunk * tile.splits)
    steps = np.minimum(chunks * tile.steps, ceil_div(keys, tile.team * tile.parts))
    step = tile.team * held * 17 + (tile.team - 1) * c.trade + c.softmax
    instructions = steps * step + chunks * tile.fetched(problem) * c.fetch
    sharing = (
        steps * (tile.team * held * c.read + (tile.team - 1) * c.shuffle) + chunks * tile.fetched(problem) * c.stage
    )

    def one_round(count: np.ndarray) -> np.ndarray:
        issuing = instructions * (ceil_div(count * warps, 4) + c.alone)
        busy = np.cbrt(issuing**3 + (count * warps * sharing) ** 3) + c.finish * held * count * warps
        return np.where(count > 0, busy + chunks * c.chunk + c.start, 0)

    running = groups // resident * one_round(resident) + one_round(groups % resident)
    if problem.reach:  # the groups' lengths are taken to vary as under a causal mask
        running = np.maximum(0.55 * running, one_round(np.ones_like(resident)) * (1 + 0.3 * (resident > 1)))
    merging = c.merge + c.merged_vector * tile.splits * stack * rows * problem.width / 4 / device.cores
    return running + c.cold_instruction * step + (tile.splits > 1) * merging


@functools.cache
def _table() -> np.ndarray:
    quads = 2, 3, 4, 5, 6, 8, 9, 10, 12, 14, 16, 18, 20, 24, 32, 48, 64
    choices = (1, 2, 4, 8, 16), quads, (1, 2, 3, 4, 8), (1, 2, 4, 8, 16), (1, 2, 3, 4, 8, 16, 32)
    table = np.stack(np.meshgrid(*choices, indexing="ij")).reshape(len(choices), -1)
    tile = Tile(*table)
    is_paired = tile.quads * tile.parts % 2 == 0
    return table[:, is_paired & (tile.threads >= 64) & (tile.threads <= 512) & (tile.chunk >= 8) & (tile.chunk <= 128)]


def _fitting(device: Device, problem: Attending) -> Tile:
    tile = Tile(*_table())
    fits = (tile.threads <= max_threads(device)) & (tile.registers(problem) <= device.family.registers)
    fits &= tile.group_registers(problem) <= _CORE_REGISTERS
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
    sharing = Sharing(tile.threads, 4 * tile.quads, tile.chunk, tile.splits, in_quads=True)
    return launch_attention(device, "attention_tiled", problem, defines, sharing)


TILED = Variant[Attending]("attention_tiled", _tiles, _build, _refusal)
