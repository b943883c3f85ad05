"""Kernels that work along rows (rows.glsl): which elements form a row, and how a group shares rows out."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...core.sizes import capacity, hint, is_live, same
from ...core.types import ceil_div, next_power_of_two
from ...gl.limits import Device
from ..glsl.launch import max_threads, powers_of_two
from ..operand import Operand
from ..variants import Tiles


class Tile(NamedTuple):
    split: int  # invocations along one row
    threads: int

    @property
    def shared_bytes(self) -> int:
        return 4 * self.threads if self.split > 1 else 0


@dataclass(frozen=True)
class Rows:
    order: tuple[int, ...]  # transposes an operand so that it reads as (count, length)
    count: int
    length: int
    adjacent: bool  # neighbouring rows lie closer in memory than neighbouring elements of a row

    @staticmethod
    def along(src: Operand, axes: Iterable[int]) -> "Rows":
        along = sorted(axes)
        across = [axis for axis in range(len(src.shape)) if axis not in along]
        layout = src.view.layout

        def step(group: list[int]) -> float:
            """How far apart in memory two neighbours along these axes lie."""
            moving = [layout.axes()[axis] for axis in group if not same(layout.shape[axis], 1)]
            return abs(hint(moving[-1].at(1))) if moving else math.inf

        count = math.prod(src.shape[axis] for axis in across)
        length = math.prod(src.shape[axis] for axis in along)
        return Rows((*across, *along), count, length, step(across) < step(along))

    @property
    def usual_length(self) -> int:
        """What the tile is chosen for. A short row that varies is expected to grow."""
        return max(hint(self.length), 32) if is_live(self.length) else int(self.length)

    @property
    def key(self) -> str:
        return f"{self.count} {self.length} {self.adjacent}"

    def tiles(self, device: Device, max_steps: int) -> Tiles:
        """Enough invocations along a row to fill the device, with at most `max_steps` elements each where possible."""
        widest = max_threads(device)
        longest = capacity(self.length)
        splits = powers_of_two(min(widest, next_power_of_two(longest)))
        splits = [n for n in splits if longest <= n * max_steps] or splits[-1:]
        coalescing = 16 if device.family.shared_memory and not self.adjacent else 1  # neighbours read neighbours
        wanted = 1 if device.family.runs_in_turn else max(device.invocations_to_fill / hint(self.count), coalescing)
        best = min(wanted, max(self.usual_length / 2, 1), widest / 4 if self.adjacent else widest)
        splits.sort(key=lambda n: abs(math.log(n / best)))
        least_rows = 4 if self.adjacent else 1  # in a group
        return Tiles.in_order([Tile(split, min(max(split * least_rows, 128), widest)) for split in splits])

    def defines(self, tile: Tile) -> dict[str, Any]:
        return {
            "ROWS": self.count,
            "LENGTH": self.length,
            "ROWS_ADJACENT": self.adjacent,
            "SPLIT": tile.split,
        }

    def groups(self, tile: Tile) -> int:
        return ceil_div(self.count * tile.split, tile.threads)
