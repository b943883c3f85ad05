"""Attention, with no score in memory: attention.comp and attention_rows.comp."""

import math

from ...core.sizes import hint, is_live, larger, same
from ...core.types import F32, I32, Shape, ceil_div
from ...gl.limits import Device
from ...runtime.kernel import GCKernel
from ..glsl.access import Finish, Store
from ..glsl.launch import MAX_PASSES, MAX_TOTAL_PASSES, launch, max_threads
from ..glsl.unrolling import unrolled
from ..operand import Operand
from ..variants import Tiles, Variant, choose
from .attention_launch import Sharing, assume_several, lanes, launch_attention
from .attention_tiled import TILED
from .problems import Attending

MAX_WIDTH = 512  # the most elements of a key, and of a value
WEIGHTLESS = 104.0  # a score that is further below the highest has a weight of 0 in float32

_WIDEST_TILED = 384  # floats in a key and a value together; of wider ones, too few fit shared memory
_MANY = 64  # the count from which queries, or keys, are many
_MOST_SURVEYED = 1 << 22  # elements in one head's operands, which keeps the survey's loops short
_SURVEY_FLOPS = 14000  # what a survey must have a chance to halve, for each invocation that the device runs at once
_LEAST_SPLIT = 768  # the fewest keys that are worth splitting among groups
_MOST_SPLITS = 32
_EXPECTED_GROWTH = 3  # the factor by which a cache of keys grows while one plan serves it
_LEAST_CHUNK = 64  # keys, unless they are known to be few
_REGISTERS_FOR_FOUR = 60  # with fewer, a group takes two queries rather than four
_WIDEST_ROW = 256  # a query and its sums, in floats, for an invocation that owns them whole


def longest_keys(depth: int, width: int) -> int:
    """Returns the most keys for which an invocation's loops stay short enough, whichever the tile."""
    passes_per_chunk = ceil_div(depth, 4) + 2 * ceil_div(width, 4) + 24
    return MAX_TOTAL_PASSES // passes_per_chunk * _LEAST_CHUNK


def is_quicker_apart(device: Device, scores: Shape, head: int) -> bool:
    """Whether two products and a softmax beat one kernel, without storing far more scores than operands.

    `scores` is their shape, and `head` the size of a key plus that of a value.
    """
    *_, rows, keys = scores
    if head <= _WIDEST_TILED or hint(rows) < _MANY or not device.family.shared_memory:
        return False
    assume_several(rows, keys)
    return rows * keys <= 8 * (rows + keys) * head


def is_worth_a_survey(device: Device, scores: Shape, head: int) -> bool:
    """Whether to look for keys that can be left out. That takes a dispatch, which reads every query, key and value."""
    *_, rows, keys = scores
    flops = 2 * math.prod(hint(scores)) * head
    if min(hint(rows), hint(keys)) < _MANY or flops < _SURVEY_FLOPS * device.invocations_to_fill:
        return False
    assume_several(rows, keys)
    return larger(rows, keys) * head <= _MOST_SURVEYED


def reach(device: Device, scores: Operand, dst: Operand, bound: float) -> list[GCKernel]:
    """Writes the first key that has any weight, and the end of those keys, for each row of `scores` to dst."""
    rows, keys = math.prod(scores.shape[:-1]), scores.shape[-1]
    threads = 64
    ports = [Finish("score", scores, F32, (rows, keys)), Store("reach", dst, I32, (rows, 2))]
    defines = {"KEYS": keys, "BOUND": bound, "WEIGHTLESS": WEIGHTLESS}
    return launch(
        device, "attention_reach", defines, ports, rows, threads, 8 * rows * keys, shared_bytes=4 * threads + 8
    )


def _queries(device: Device, problem: Attending) -> int:
    """Returns the queries that one group takes."""
    rows = problem.rows
    most = 4 if device.family.registers >= _REGISTERS_FOR_FOUR else 2
    return most if is_live(rows) else min(rows, most)


def _groups(device: Device, problem: Attending) -> int:
    return problem.stack * ceil_div(problem.rows, _queries(device, problem))


def _build(device: Device, problem: Attending, tile: tuple[int, ...]) -> list[GCKernel]:
    parts, splits = tile
    queries = _queries(device, problem)
    threads = parts * ceil_div(problem.width, 4)
    shared = 16 * queries * ceil_div(problem.depth, 4) + threads * (16 + 2 * 4 * lanes(queries))
    return launch_attention(device, "attention", problem, {}, Sharing(threads, queries, threads, splits), shared)


def _tiles(device: Device, problem: Attending) -> Tiles:
    """Ranks the tiles (parts of a chunk, splits). A chunk covers all keys, unless the groups fill the device anyway."""
    groups, keys = _groups(device, problem), problem.keys
    slices = ceil_div(problem.width, 4)
    is_filled = 128 * hint(groups) >= device.invocations_to_fill or device.family.runs_in_turn
    wanted = 64 if is_filled else 256
    if not is_live(keys):
        wanted = min(keys, wanted)
    elif is_live(groups):  # the keys grow with the queries; in a decoder's cache they grow alone
        wanted = min(max(hint(keys), 64), wanted)

    # Shared memory holds up to four queries, and three vectors for each invocation.
    room = (device.limits.shared_bytes - 16 * problem.depth - 64) // 48
    most = min(max_threads(device), room, 256) // slices
    counts = [parts for parts in (1, 2, 4, 8, 16, 32, 64, 128) if parts < most] + [most]
    is_short = not is_live(keys) and keys <= 1024
    counts = [parts for parts in counts if is_short or parts * slices >= _LEAST_CHUNK]
    counts.sort(key=lambda parts: abs(math.log(parts * slices / wanted)))
    tiles = [(parts, _splits(device, problem, parts * slices)) for parts in counts]
    return Tiles.in_order(list(dict.fromkeys([*tiles, (counts[0], 1)])))


def _splits(device: Device, problem: Attending, chunk: int) -> int:
    """Returns how many groups share out the keys. Several pay for their merge only if few queries leave cores idle."""
    keys = hint(problem.keys) * (_EXPECTED_GROWTH if is_live(problem.keys) else 1)
    room = device.invocations_to_fill // max(hint(_groups(device, problem)) * chunk, 1)
    splits = min(room, ceil_div(keys, chunk), _MOST_SPLITS)
    return splits if splits >= 4 and keys >= _LEAST_SPLIT and not device.family.runs_in_turn else 1


def _rows_refusal(device: Device, problem: Attending) -> str | None:
    if not device.family.runs_in_turn:
        return "it has too few invocations for a device that runs them side by side"
    if problem.depth + problem.width > _WIDEST_ROW:
        return "a query and its sums are too many to hold"
    return "an invocation's loop over the keys would be too long" if problem.keys > MAX_PASSES else None


def _rows_tiles(device: Device, problem: Attending) -> Tiles:
    """Ranks the tiles (threads, queries), with the most queries first."""
    most = _queries(device, problem)
    return Tiles.in_order([(16, queries) for queries in range(most, 0, -1)])


def _build_rows(device: Device, problem: Attending, tile: tuple[int, ...]) -> list[GCKernel]:
    threads, queries = tile
    defines = {
        "DEPTH_STEPS": unrolled(ceil_div(problem.depth, 4)),
        "WIDTH_STEPS": unrolled(ceil_div(problem.width, 4)),
    }
    return launch_attention(device, "attention_rows", problem, defines, Sharing(threads, queries, pieces=threads))


ATTENTION_VARIANTS = [
    Variant[Attending]("attention_rows", _rows_tiles, _build_rows, _rows_refusal),
    TILED,
    Variant[Attending]("attention", _tiles, _build),
]


def _with_heads_as_rows(device: Device, problem: Attending) -> Attending:
    """Treats single queries whose heads share keys and values as rows of one matrix, so that they share each load.

    That pays only if they still fill the device.
    """
    shared = problem.key, problem.value
    if not same(problem.rows, 1) or min(len(x.shape) for x in shared) < 3 or device.family.runs_in_turn:
        return problem
    heads = problem.key.shape[-3]
    is_repeated = all(same((x.shape[-3], x.view.layout.strides[-3]), (heads, 0)) for x in shared)
    if is_live(heads) or not is_repeated or any(x.view.layout.parts for x in shared):
        return problem
    if hint(problem.stack * problem.keys) < 2 * device.invocations_to_fill:
        return problem
    key, value = (x.slice(len(x.shape) - 3, 0, 1) for x in shared)
    return problem._replace(key=key, value=value, heads=heads)


def attention(device: Device, problem: Attending) -> list[GCKernel]:
    key = f"attention {problem.scores.shape} {problem.depth} {problem.width}"
    return choose(device, key, _with_heads_as_rows(device, problem), ATTENTION_VARIANTS)
