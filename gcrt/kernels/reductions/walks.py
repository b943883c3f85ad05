"""Kernels that walk along rows in vectors (row_batches.glsl): in which order, and who takes which part."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from ...core.layout import Layout
from ...core.sizes import capacity, hint, is_live, same
from ...core.types import ceil_div, next_power_of_two
from ...gl.limits import Device
from ...runtime.kernel import GCKernel
from ...runtime.storage import View
from ..glsl.access import Load, Port, Store
from ..glsl.indexing import holds_quads
from ..glsl.launch import launch, max_threads, powers_of_two, subgroups, value_types
from ..operand import Operand
from ..variants import Tiles, Variant, choose

_MAX_STEPS = 256  # per invocation; a longer chain of float additions would lose digits
_MAX_HELD = 8  # vectors
_CPU_LANES = 8  # invocations that a software renderer runs at once


class Tile(NamedTuple):
    """A way to share out the rows of a `Walk`."""

    split: int  # invocations along one piece of a row
    threads: int
    pieces: int  # of a row; more than one take a second dispatch


@dataclass(frozen=True)
class Walk:
    """The order in which a kernel reads the rows of a tensor, as vectors. row_batches.glsl explains the `lanes`."""

    order: tuple[int, ...]  # transposes an operand so that it reads as `shape`
    shape: tuple[int, int, int, int]  # the lanes run along its second axis; a row is its last axis, or its last three
    lanes: Literal["ACROSS", "ALONG", "APART"]
    adjacent: bool  # neighbouring rows lie closer in memory than neighbouring vectors of a row

    @staticmethod
    def along(src: Operand, axes: Iterable[int]) -> "Walk":
        """Returns the walk whose rows run along `axes`. It follows src's memory, and loads vectors where it can."""
        layout = src.view.layout
        along = sorted(axes, key=lambda axis: (axis != layout.sliced, -abs(hint(layout.strides[axis]))))
        across = [axis for axis in range(len(src.shape)) if axis not in along]

        def size(group: Sequence[int]) -> int:
            return math.prod(src.shape[axis] for axis in group)

        order, count, length = (*across, *along), size(across), size(along)
        shapes: list[tuple[Any, tuple[int, int, int, int]]] = []
        if layout.sliced in along:
            shapes.append(("ALONG", (count, size(along[:1]), size(along[1:]), 1)))
        elif layout.sliced in across:
            at = across.index(layout.sliced)
            shapes.append(("ACROSS", (size(across[:at]), src.shape[across[at]], size(across[at + 1 :]), length)))
        shapes += [("ALONG", (count, length, 1, 1)), ("ACROSS", (1, count, 1, length))]
        for lanes, shape in shapes:
            if holds_quads(layout.transpose(order), shape, 1):
                lane_axis = _lane_axis(layout, along if lanes == "ALONG" else across)
                return Walk(order, shape, lanes, rows_are_adjacent(layout, across, along, lane_axis))
        return Walk(order, (count, length, 1, 1), "APART", rows_are_adjacent(layout, across, along))

    @staticmethod
    def of_groups(src: Operand, groups: int) -> "Walk":
        """Returns the walk with a row for each of `groups` runs of the channels of each image in src (N, C, *size)."""
        layout, (batch, channels, *size) = src.view.layout, src.shape
        order, rows, width, area = tuple(range(len(src.shape))), batch * groups, channels // groups, math.prod(size)
        if layout.sliced == 1:  # even where a run cuts through slices, its lanes then lie close together
            return Walk(order, (rows, width, area, 1), "ALONG", adjacent=False)
        shape = (rows, width * area, 1, 1)
        return Walk(order, shape, "ALONG" if holds_quads(layout, shape, 1) else "APART", adjacent=False)

    @property
    def length(self) -> int:
        return self.shape[3] if self.lanes == "ACROSS" else self.shape[1] * self.shape[2]

    @property
    def rows(self) -> int:
        """The number of rows, where four that share their vectors count as one."""
        outer, extent, plane, _ = self.shape
        return outer * ceil_div(extent, 4) * plane if self.lanes == "ACROSS" else outer

    @property
    def items(self) -> int:
        """The vectors of a row."""
        _, extent, plane, columns = self.shape
        return columns if self.lanes == "ACROSS" else ceil_div(extent, 4) * plane

    @property
    def usual_items(self) -> int:
        """The vectors of a row that the tile is chosen for. A short row that varies is expected to grow."""
        return max(hint(self.items), 8) if is_live(self.items) else max(int(self.items), 1)

    @property
    def key(self) -> str:
        return f"{self.rows} {self.items} {self.lanes} {self.adjacent}"

    def tiles(self, device: Device, keeps_rows: bool) -> Tiles:
        """Ranks the tiles. The best has enough invocations to fill the device.

        A kernel that `keeps_rows` needs each element twice, so it also gets enough invocations to hold a row in
        registers.
        """
        family, widest, rows, items = device.family, max_threads(device), hint(self.rows), self.usual_items
        enough = _CPU_LANES if family.runs_in_turn else device.invocations_to_fill
        wanted = min(enough / rows, items)
        line = min(32, widest // 16) if self.lanes == "APART" else 8  # invocations whose loads fill a line of the cache
        if family.shared_memory:
            side_by_side = 1 if self.adjacent else min(line, items / 2)  # so that neighbours read neighbours
            wanted = max(wanted, side_by_side, items / _MAX_HELD if keeps_rows else 1)
        most_abreast = 4 if not family.shared_memory else line if rows >= line * device.cores else 8
        abreast = min(most_abreast, next_power_of_two(rows)) if self.adjacent else 1  # rows in a group
        largest = widest if items * abreast > 2 * widest else min(widest, 512)
        best, pieces = min(wanted, largest / abreast), 1

        # A few long rows leave cores idle. Cutting them up must save more than its second dispatch costs.
        idle = 1 - rows / abreast / device.cores
        steps_saved = idle * items * abreast / widest
        if family.shared_memory and steps_saved > (6 if keeps_rows else 14):
            best = min(widest, 256) / abreast
            # Where rows are kept, every piece's team reads the notes of all the others.
            most = min(4 * best, 256) if keeps_rows else 2 * device.invocations_to_fill / (rows * best)
            pieces = math.ceil(min(items / (best * _MAX_HELD), most))

        longest = max(capacity(self.items), 1)
        splits = powers_of_two(min(widest, next_power_of_two(longest)))
        splits = [split for split in splits if longest <= split * pieces * _MAX_STEPS] or splits[-1:]
        splits.sort(key=lambda split: abs(math.log(split / best)))

        def tile(split: int) -> Tile:
            cuts = max(pieces, ceil_div(longest, split * _MAX_STEPS))
            threads = min(max(split * abreast, 128), widest)
            if family.runs_in_turn and not is_live(self.rows):  # an invocation without a row takes as long as any
                threads = min(threads, split * next_power_of_two(rows * cuts))
            return Tile(split, threads, cuts)

        return Tiles.in_order([tile(split) for split in splits])


class RowPass(NamedTuple):
    """A run of a shader that includes row_batches.glsl over all the rows of `src`."""

    shader: str
    walk: Walk
    src: Operand
    dst: Operand
    defines: dict[str, Any]  # the shader's own
    keeps_rows: bool  # whether dst has src's shape; otherwise it has one element for each row, under any shape
    notes: int  # the values that the shader leaves on each piece of a row
    flops: int  # for each element
    fault: str | None = None

    def kernels(self, device: Device) -> list[GCKernel]:
        return choose(device, f"{self.shader} {self.walk.key}", self, WALK_VARIANTS)


def _build(device: Device, problem: RowPass, numbers: tuple[int, ...]) -> list[GCKernel]:
    """Returns one launch, or two where the rows are cut into pieces."""
    shader, walk, src, dst, defines, keeps_rows, notes, flops, fault = problem
    tile = Tile(*numbers)
    dtype = src.loaded_type
    shape, quad_axis = (walk.shape[:2], None) if walk.lanes == "APART" else (walk.shape, 1)
    load = Load("src", src.transpose(walk.order), shape, quad_axis)
    if keeps_rows:
        store = Store("dst", dst.transpose(walk.order), dtype, shape, quad_axis)
    elif walk.lanes == "ACROSS":
        store = Store("dst", dst, dtype, (*walk.shape[:3], 1), quad_axis=1)
    else:
        store = Store("dst", dst, dtype, (walk.rows, 1))
    defines = defines | value_types(dtype) | subgroups(device)
    defines |= {
        "LANES": walk.lanes,
        "ROWS": walk.rows,
        "ITEMS": walk.items,
        "USUAL_ITEMS": walk.usual_items,
        "LENGTH": walk.length,
        "EXTENT": walk.shape[1],
        "PLANE": walk.shape[2],
        "IS_FIXED": not is_live(walk.items, walk.length),
        "MAX_HELD": min(ceil_div(device.family.loads_in_flight, 2), _MAX_HELD),
        "KEEPS_ROWS": int(keeps_rows),
        "PIECES": tile.pieces,
    }

    def stage(tile: Tile, ports: list[Port], adjacent: bool, measures: bool, finishes: bool) -> list[GCKernel]:
        split, threads, pieces = tile
        own = {"SPLIT": split, "ROWS_ADJACENT": adjacent, "MEASURES": int(measures), "FINISHES": int(finishes)}
        groups = ceil_div(walk.rows * pieces * split, threads)
        work = flops * math.prod(walk.shape) if load in ports else 0
        shared = (16 if walk.lanes == "ACROSS" else 4) * threads if split > 1 else 0
        return launch(device, shader, defines | own, ports, groups, threads, work, fault, shared)

    if tile.pieces == 1:
        return stage(tile, [load, store], walk.adjacent, measures=True, finishes=True)
    book = Operand(View.scratch((walk.rows, notes, tile.pieces, 4), dtype))
    leave, read = Store("note", book, dtype, book.shape, quad_axis=3), Load("note", book, book.shape, quad_axis=3)
    kernels = stage(tile, [load, leave], walk.adjacent, measures=True, finishes=False)
    if keeps_rows:
        return kernels + stage(tile, [load, read, store], walk.adjacent, measures=False, finishes=True)
    over_notes = Tile(min(next_power_of_two(tile.pieces), 128), 128, 1)
    return kernels + stage(over_notes, [read, store], adjacent=False, measures=False, finishes=True)


WALK_VARIANTS = [
    Variant[RowPass]("walk", lambda device, problem: problem.walk.tiles(device, problem.keeps_rows), _build),
]


def _lane_axis(layout: Layout, axes: Sequence[int]) -> int | None:
    return layout.sliced if layout.sliced in axes else next(iter(_moving(layout, axes)[::-1]), None)


def _moving(layout: Layout, axes: Sequence[int]) -> list[int]:
    return [axis for axis in axes if not same(layout.shape[axis], 1)]


def rows_are_adjacent(
    layout: Layout, across: Sequence[int], along: Sequence[int], lane_axis: int | None = None
) -> bool:
    """Whether neighbouring rows lie closer in memory than neighbours within a row, which runs `along` those axes."""
    return _step(layout, across, lane_axis) < _step(layout, along, lane_axis)


def _step(layout: Layout, axes: Sequence[int], lane_axis: int | None = None) -> float:
    """Returns how far apart in memory two neighbours along these axes lie. Along `lane_axis`, those are vectors."""
    moving = [axis for axis in _moving(layout, axes) if axis != lane_axis or hint(layout.shape[axis]) > 4]
    if not moving:
        return math.inf
    return abs(hint(layout.axes()[moving[-1]].at(4 if moving[-1] == lane_axis else 1)))
