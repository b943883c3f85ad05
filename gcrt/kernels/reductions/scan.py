"""Running sums: scan.comp."""

from enum import IntEnum
from typing import NamedTuple

from ...core.elementwise import INT64_OVERFLOW
from ...core.sizes import capacity, hint, is_live
from ...core.types import ceil_div, next_power_of_two
from ...gl.limits import Device
from ...runtime.kernel import GCKernel
from ...runtime.storage import View
from ..glsl.access import Load, Store
from ..glsl.launch import launch, max_threads, value_types
from ..operand import Operand
from ..variants import Tiles, Variant, choose
from .rows import Rows

_LONE_PIECE = 128  # elements, for an invocation that has no team
_TOTALS_EACH = 32  # the most that an invocation adds up to find its piece's start


class Scan(NamedTuple):
    """The running sums of each row."""

    rows: Rows
    src: Operand
    dst: Operand
    exclusive: bool  # an element's sum leaves out the element itself
    checked: bool  # it faults where 32-bit integers would wrap


class Tile(NamedTuple):
    """A tile of scan.comp."""

    split: int  # invocations in a team
    items: int  # vectors that each loads in a step
    steps: int  # in a piece


class Starts(IntEnum):
    """The ways in which a piece of a row finds the sum of those before it; see scan.comp."""

    FROM_ZERO = 0
    FROM_TOTALS = 1
    FROM_SUMS_OF_TOTALS = 2


def scan(device: Device, src: Operand, dst: Operand, axis: int, exclusive: bool, checked: bool) -> list[GCKernel]:
    """Computes the running sums of src along `axis`."""
    rows = Rows.along(src, [axis])
    problem = Scan(rows, src.transpose(rows.order), dst.transpose(rows.order), exclusive, checked)
    return choose(device, f"scan {rows.key}", problem, SCAN_VARIANTS)


def _tiles(device: Device, problem: Scan) -> Tiles:
    """Ranks a team against a lone invocation. A team's loads lie together, which pays if its sums meet on the chip."""
    rows = problem.rows
    longest = capacity(rows.length)
    items = 1 if device.family.spills_if_unrolled else min(4, ceil_div(longest, 4))
    alone = Tile(1, items, ceil_div(min(longest, _LONE_PIECE), 4 * items))

    items = min(4, device.family.loads_in_flight, ceil_div(longest, 8))
    split = min(next_power_of_two(ceil_div(longest, 4 * items)), max_threads(device), 256)
    steps = ceil_div(longest, 4 * items * split)
    has_enough_rows = hint(rows.count) * split >= device.invocations_to_fill
    in_one_piece = steps <= (64 if has_enough_rows and not is_live(rows.length) else 2)
    together = Tile(split, items, steps if in_one_piece else 1)

    lanes_take_rows = rows.adjacent and hint(rows.count) >= 16
    wants_teams = device.family.shared_memory and not lanes_take_rows
    return Tiles.in_order(list(dict.fromkeys([together, alone] if wants_teams else [alone, together])))


def _build(device: Device, problem: Scan, tile: tuple[int, ...]) -> list[GCKernel]:
    rows, src, dst, exclusive, checked = problem
    split, items, steps = tile
    dtype = src.loaded_type
    shape = (rows.count, rows.length)
    piece = 4 * split * items * steps
    most_pieces = ceil_div(capacity(rows.length), piece)
    pieces = ceil_div(rows.length, piece) if most_pieces > 1 else 1
    threads = max(split, 128)

    def run(store: Store, starts: Starts, start: Operand | None = None) -> list[GCKernel]:
        is_last = store.operand is dst
        defines = {
            **value_types(dtype),
            "ROWS": rows.count,
            "LENGTH": rows.length,
            "PIECES": pieces,
            "SPLIT": split,
            "ITEMS": items,
            "STEPS": steps,
            "EXCLUSIVE": exclusive,
            "TOTALS": int(not is_last),
            "STARTS": int(starts),
            "CHECKED": checked and is_last,
        }
        ports = [Load("src", src, shape, quad_axis=1), *([Load("start", start, start.shape)] if start else []), store]
        groups = ceil_div(rows.count * pieces * split, threads)
        fault = INT64_OVERFLOW if checked and is_last else None
        shared_bytes = 32 * threads if split > 1 else 0
        return launch(device, "scan", defines, ports, groups, threads, rows.count * rows.length, fault, shared_bytes)

    results = Store("dst", dst, dtype, shape, quad_axis=1)
    if most_pieces == 1:
        return run(results, Starts.FROM_ZERO)
    totals = Operand(View.scratch((rows.count, pieces), dtype))
    kernels = run(Store("total", totals, dtype, totals.shape), Starts.FROM_ZERO)
    if most_pieces <= _TOTALS_EACH * split:
        return kernels + run(results, Starts.FROM_TOTALS, totals)
    sums = Operand(View.scratch(totals.shape, dtype))
    kernels += scan(device, totals, sums, axis=1, exclusive=True, checked=False)
    return kernels + run(results, Starts.FROM_SUMS_OF_TOTALS, sums)


SCAN_VARIANTS = [
    Variant[Scan]("scan", _tiles, _build),
]
