"""Pooling: pool.comp."""

import math
from typing import Literal, NamedTuple

from ...core.sizes import hint, same
from ...core.sliding import Sliding
from ...core.types import ceil_div
from ...gl.limits import Device
from ...runtime.kernel import GCKernel
from ...runtime.storage import View
from ..glsl.access import Load, Store
from ..glsl.launch import MAX_PASSES, launch, max_threads, powers_of_two, value_types
from ..glsl.window import window_defines, xyz
from ..operand import Operand
from ..variants import Tiles, Variant, choose
from .reduce import identity, reduce

PoolKind = Literal["max", "sum", "mean"]

# Costs, counted in loads of one tap.
_LOADS_PER_STORE = 6
_LOADS_PER_DISPATCH = 40  # for each invocation that the device runs at once


class Pooling(NamedTuple):
    """A pooling of src (N, *channels, *size) into dst (N, *channels, *output)."""

    kind: PoolKind
    src: Operand
    dst: Operand
    sliding: Sliding
    count_padding: bool


def pool(
    device: Device, kind: PoolKind, src: Operand, dst: Operand, sliding: Sliding, count_padding: bool = False
) -> list[GCKernel]:
    """Pools src (N, *channels, *size) into dst (N, *channels, *output).

    A mean divides by the number of real elements under the window. With `count_padding`, declared padding counts too.
    """
    if not dst.view.layout.size:
        return []
    first = len(src.shape) - len(sliding.window)
    size = src.shape[first:]
    output = dst.shape[first:]
    is_one_window = same(sliding.window, size) and same(math.prod(output), 1)
    if is_one_window and max(sliding.dilation) == 1 and not any(sliding.before):
        return reduce(device, kind, src, dst, range(first, len(src.shape)))
    problem = Pooling(kind, src, dst, sliding, count_padding)
    return choose(device, f"pool {dst.shape} {sliding.window}", problem, POOL_VARIANTS)


def _vectors(problem: Pooling) -> int:
    """Returns the number of vectors in the result."""
    batch, *rest = problem.dst.shape
    axes = len(problem.sliding.window)
    return batch * ceil_div(math.prod(rest[:-axes]), 4) * math.prod(rest[-axes:])


def _splits(device: Device, taps: int) -> list[int]:
    """Returns the numbers of parts into which a window may be split, so that an invocation's loop stays short."""
    return [split for split in powers_of_two(min(max_threads(device), taps)) if taps <= 4 * MAX_PASSES * split]


def _refusal(device: Device, problem: Pooling) -> str | None:
    if _splits(device, problem.sliding.taps):
        return None
    return f"a pooling window of {problem.sliding.window} is too large for this device"


def _tiles(device: Device, problem: Pooling) -> Tiles:
    """Ranks the tiles (split, threads). A window is split only as far as idle cores or the loop limit call for."""
    taps = problem.sliding.taps
    idle = 1 if device.family.runs_in_turn else device.invocations_to_fill // (2 * hint(_vectors(problem)))
    wanted = max(min(idle, taps // 16), 1, taps / 256)
    splits = sorted(_splits(device, taps), key=lambda split: abs(math.log(split / wanted)))
    return Tiles.in_order([(split, max(split, 128)) for split in splits])


def _build(device: Device, problem: Pooling, tile: tuple[int, ...]) -> list[GCKernel]:
    kind, src, dst, sliding, count_padding = problem
    first = len(src.shape) - len(sliding.window)
    batch = src.shape[0]
    channels = math.prod(src.shape[1:first])
    size = src.shape[first:]
    output = dst.shape[first:]
    vectors = _vectors(problem)
    dtype = src.loaded_type
    padding_before = sliding.before if count_padding else (0,) * len(size)
    padding_after = sliding.after if count_padding else (0,) * len(size)
    count_from = tuple(-pad for pad in padding_before)
    count_to = tuple(n + pad for n, pad in zip(size, padding_after))

    split, threads = tile
    defines = {
        **value_types(dtype),
        **window_defines(sliding, size, output),
        "BATCH": batch,
        "CHANNELS": channels,
        "SPLIT": split,
        "MAXIMUM": kind == "max",
        "MEAN": kind == "mean",
        "IDENTITY": identity(kind, src),
        "COUNT_FROM": xyz(count_from, 0),
        "COUNT_TO": xyz(count_to),
    }
    ports = [
        Load("src", src, (batch, channels, math.prod(size)), quad_axis=1),
        Store("dst", dst, dtype, (batch, channels, math.prod(output)), quad_axis=1),
    ]
    groups = ceil_div(vectors * split, threads)
    shared = 16 * threads if split > 1 else 0
    return launch(device, "pool", defines, ports, groups, threads, 4 * vectors * sliding.taps, shared_bytes=shared)


def _axis_by_axis(problem: Pooling) -> tuple[Pooling, Pooling]:
    """Returns a pooling along the last axis, and one along the others. The divisors of two means multiply rightly."""
    src, sliding = problem.src, problem.sliding
    last = len(sliding.window) - 1
    between = Operand(View.scratch((*src.shape[:-1], problem.dst.shape[-1]), src.loaded_type, src.view.layout.sliced))
    first = problem._replace(dst=between, sliding=sliding.only_along([last]))
    return first, problem._replace(src=between, sliding=sliding.only_along(range(last)))


def _separable_refusal(device: Device, problem: Pooling) -> str | None:
    if not 1 < problem.sliding.window[-1] < problem.sliding.taps:
        return "the window has one axis"
    between = _axis_by_axis(problem)[0].dst.view
    if 4 * hint(between.layout.size) * between.dtype.itemsize > device.limits.block_bytes:  # with any padding
        return "the result between the two passes could exceed the block limit"
    return None


def _separable_tiles(device: Device, problem: Pooling) -> Tiles:
    """Returns the one tile, whose cost is relative to that of a single pass."""

    def loads(problem: Pooling) -> int:
        return hint(_vectors(problem)) * (problem.sliding.taps + _LOADS_PER_STORE)

    in_two = sum(map(loads, _axis_by_axis(problem))) + _LOADS_PER_DISPATCH * device.invocations_to_fill
    return Tiles([()], [in_two / loads(problem)])


def _build_separable(device: Device, problem: Pooling, tile: tuple[int, ...]) -> list[GCKernel]:
    return [kernel for each in _axis_by_axis(problem) for kernel in pool(device, *each)]


POOL_VARIANTS = [
    Variant[Pooling]("pool", _tiles, _build, _refusal),
    Variant[Pooling]("pool_separable", _separable_tiles, _build_separable, _separable_refusal),
]
