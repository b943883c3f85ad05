"""The dispatches of an attention, whichever its variant: a survey, the variant's own, and a merge (attention.glsl)."""

from typing import Any, NamedTuple

from ...core.sizes import guard, hint, is_live, same
from ...core.types import F32, ceil_div, round_up
from ...gl.limits import Device
from ...runtime.kernel import GCKernel
from ...runtime.storage import View
from ..glsl.access import Finish, Load, Port, Store
from ..glsl.late import LateFactor
from ..glsl.launch import launch, max_threads
from ..operand import Operand
from .problems import Attending


class Sharing(NamedTuple):
    """A variant's way to share out an attention. A *piece* is some queries with a stretch of the keys."""

    threads: int
    queries: int  # of a piece
    chunk: int = 1  # the keys that a piece takes at a time
    splits: int = 1  # the stretches into which the keys are cut
    pieces: int = 1  # in one group
    is_tiled: bool = False  # whether it fetches keys and values ahead, and finishes four queries' scores at once


def lanes(queries: int) -> int:
    """Returns the size of the vector type that holds one number for each query."""
    return 4 if queries > 2 else 2


def assume_several(rows: int, keys: int) -> None:
    """Limits the plan to more than one query, for a kernel that is slow with one.

    A decoder's single queries then get a plan apart from its prompt's.
    """
    if not same(rows, keys):
        guard(rows > 1)


def launch_attention(
    device: Device, shader: str, problem: Attending, defines: dict[str, Any], sharing: Sharing, shared_bytes: int = 0
) -> list[GCKernel]:
    """Returns the kernels of `shader`, after a survey if the problem has a `reach`, and before a merge if it splits."""
    stack, rows, keys, splits = problem.stack, problem.rows, problem.keys, sharing.splits
    is_split = not same(splits, 1)
    scoring = Finish("score", problem.scores, F32, (stack, rows, keys), quad_axis=1 if sharing.is_tiled else None)
    query, *fetched = _operand_ports(problem)
    loads_late = sharing.is_tiled and all(map(LateFactor.suits, fetched))
    ports: list[Port] = [query, *(map(LateFactor, fetched) if loads_late else fetched), scoring]
    if problem.sinks:
        ports.append(Load("sink", problem.sinks, (stack, rows)))

    before: list[GCKernel] = []
    after: list[GCKernel] = []
    surveys = 0
    if problem.reach:
        before, peaks = _survey(device, problem)
        surveys = peaks.shape[1]
        ports += [Load("reach", problem.reach, (stack, rows, 2)), Load("peak", peaks, peaks.shape)]
    if is_split:
        sums = Operand(View.scratch((stack, rows, splits, round_up(problem.width, 4) + 4), F32))
        ports.append(Store("sum", sums, F32, sums.shape, quad_axis=3))
        after = _merge(device, problem, sums)
    else:
        ports.append(_result_port(problem))

    defines = defines | _result_defines(problem, splits, sharing.queries)
    defines |= {
        "KEYS": keys,
        "DEPTH": problem.depth,
        "QUERIES": sharing.queries,
        "CHUNK": sharing.chunk,
        "IS_SPLIT": int(is_split),
        "HAS_SINKS": int(problem.sinks is not None),
        "LOADS_LATE": int(loads_late),
        "SURVEYS": surveys,
        "BOUND": 0.99 * problem.bound,  # products and lengths are rounded
        "LONGEST_FIRST": int(sharing.pieces == 1),
    }
    groups = ceil_div(stack * ceil_div(rows, sharing.queries) * splits, sharing.pieces)
    flops = 2 * stack * rows * keys * (problem.depth + problem.width)
    own = launch(device, shader, defines, ports, groups, sharing.threads, flops, shared_bytes=shared_bytes)
    return before + own + after


def _operand_ports(problem: Attending) -> list[Load]:
    stack, rows, keys, depth = problem.stack, problem.rows, problem.keys, problem.depth
    return [
        Load("query", problem.query, (stack, rows, depth), quad_axis=2),
        Load("key", problem.key, (stack, keys, depth), quad_axis=2),
        Load("value", problem.value, (stack, keys, problem.width), quad_axis=2),
    ]


def _result_port(problem: Attending) -> Port:
    return Store("dst", problem.dst, F32, (problem.stack, problem.rows, problem.width), quad_axis=2)


def _result_defines(problem: Attending, splits: int, queries: int) -> dict[str, Any]:
    return {
        "STACK": problem.stack,
        "ROWS": problem.rows,
        "WIDTH": problem.width,
        "SPLITS": splits,
        "LANES": f"vec{lanes(queries)}",
        "ZERO_IF_MASKED": problem.zero_if_masked,
        "ZERO_IF_NAN": problem.zero_if_nan,
    }


def _survey(device: Device, problem: Attending) -> tuple[list[GCKernel], Operand]:
    """Returns the kernels of attention_survey.comp, and the peaks that they find."""
    threads = 16 if device.family.runs_in_turn else min(max_threads(device), 512)
    team = 1 if device.family.runs_in_turn else 4
    surveys = 16 if device.invocations_to_fill > 4 * threads * hint(problem.stack) else 4
    peaks = Operand(View.scratch((problem.stack, surveys, 2), F32))
    defines = {"ROWS": problem.rows, "KEYS": problem.keys, "DEPTH": problem.depth, "WIDTH": problem.width}
    defines |= {"SURVEYS": surveys, "TEAM": team}
    ports = [*_operand_ports(problem), Store("peak", peaks, F32, peaks.shape)]
    return launch(device, "attention_survey", defines, ports, problem.stack * surveys, threads, shared_bytes=8), peaks


def _merge(device: Device, problem: Attending, sums: Operand) -> list[GCKernel]:
    splits, threads = sums.shape[2], 128
    at_once = device.family.loads_in_flight if is_live(splits) else min(device.family.loads_in_flight, splits)
    defines = _result_defines(problem, splits, 1) | {"AT_ONCE": at_once}
    ports = [Load("sum", sums, sums.shape, quad_axis=3), _result_port(problem)]
    groups = ceil_div(problem.stack * problem.rows * ceil_div(problem.width, 4), threads)
    return launch(device, "attention_merge", defines, ports, groups, threads)
