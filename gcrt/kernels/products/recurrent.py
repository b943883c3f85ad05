"""Recurrent layers: by whole sequences (recurrent.comp), or step by step (recurrent_step.comp)."""

from dataclasses import replace
from typing import Any

from ...core.sizes import capacity, hint, is_live, larger, same, smaller
from ...core.types import F32, ceil_div, next_power_of_two, round_up
from ...gl.limits import Device
from ...runtime.kernel import ROUND_UNIFORM, GCKernel
from ...runtime.storage import View
from ..glsl.access import Load, Port, Store
from ..glsl.launch import MAX_PASSES, MAX_TOTAL_PASSES, launch, max_threads, powers_of_two, subgroups
from ..glsl.unrolling import unrolled
from ..operand import Operand
from ..pointwise import pointwise
from ..variants import Tiles, Variant, choose
from .problems import Recurrence

# Tiles are priced in the time that one core takes to load a vector of weights from beyond its own cache.
_DISPATCH = 32000  # with its barrier
_WAIT = 1500  # for one batch of loads, or for a step's activations
_CACHED_LOAD = 0.4
_PRODUCTS = 0.1  # of a vector of weights with a vector of the state

_BESIDE_WEIGHTS = 36  # the registers that an invocation needs for everything else
_WIDEST_STEP = 512  # invocations in a group
_SLABS = (8, 16, 32, 64)  # the units that a group may take of a step


def _defines(problem: Recurrence) -> dict[str, Any]:
    """Returns the macros of recurrent.glsl."""
    return {
        **problem.cell.defines,
        "LENGTH": problem.length,
        "HIDDEN": problem.hidden,
        "DIRECTIONS": len(problem.reverse),
        "REVERSED": sum(reverse << direction for direction, reverse in enumerate(problem.reverse)),
    }


def _ports(problem: Recurrence, is_first: bool, state_quads: int | None) -> list[Port]:
    """Returns the ports. The first dispatch reads the initial state at any time, and later ones read dst."""
    src, weights, initial, dst = problem.src, problem.weights, problem.initial, problem.dst
    at_any_time = initial.layout.unsqueeze(1).broadcast_to((initial.shape[0], *dst.shape[1:]))
    state = initial.laid_out(at_any_time) if is_first else dst.view
    return [
        Load("src", Operand(src), src.shape),
        Load("weights", Operand(weights), weights.shape, quad_axis=2),
        Load("state", Operand(state), state.shape, quad_axis=state_quads),
        Store("state", dst, F32, dst.shape),
    ]


def _in_batches(count: int, most: int) -> tuple[int, int]:
    """Returns the number and size of equal batches of at most `most` that cover `count` with little left over."""
    sizes = range(max(most, 1), most // 2, -1)
    size = min(sizes, key=lambda size: ceil_div(count, size) * (size + 0.25))
    batches = ceil_div(count, size)
    return batches, ceil_div(count, max(batches, 1))


def _likely_length(problem: Recurrence) -> int:
    """Returns the length to price a tile for. One that varies must also suit the longer sequences that come later."""
    return max(hint(problem.length), 32) if is_live(problem.length) else int(problem.length)


def _splits(device: Device, problem: Recurrence, most: int, owners: int) -> list[int]:
    """Returns the numbers of invocations that may share a sum, in a group that has `owners` sums."""
    useful = 1 if device.family.runs_in_turn else next_power_of_two(ceil_div(problem.hidden, 4))
    roomy = max(device.family.roomy_group // owners, 1)
    return powers_of_two(min(most, useful, roomy))


def _in_rounds(parts: list[GCKernel], rounds: int) -> list[GCKernel]:
    """Returns kernels that run the parts of a launch `rounds` times over."""
    if len(parts) == 1:
        (kernel,) = parts
        return [replace(kernel, uniforms={ROUND_UNIFORM: 0}, rounds=rounds, flops=kernel.flops * rounds)]

    # The parts take turns, so each round is listed. Past a count that varies, they have no groups.
    kernels = []
    for number in range(capacity(rounds)):
        is_due = larger(smaller(rounds - number, 1), 0)
        for part in parts:
            uniforms = {**part.uniforms, ROUND_UNIFORM: number}
            kernels.append(replace(part, groups=(part.groups[0] * is_due, 1, 1), uniforms=uniforms))
    return kernels


# Whole sequences. A tile is (units, split, held).


def _terms(device: Device, problem: Recurrence, split: int, held: int) -> tuple[int, int]:
    """Returns the number and size of the batches of slices whose weights an invocation loads at each step."""
    slices = ceil_div(problem.hidden, 4 * split)
    return _in_batches(slices - held, device.family.loads_in_flight // problem.cell.gates)


def _shared_bytes(device: Device, problem: Recurrence, tile: tuple[int, ...]) -> int:
    units, split, held = tile
    batches, at_once = _terms(device, problem, split, held)
    state_slices = split * (held + batches * at_once) * (1 + problem.cell.reset_first)
    return 16 * (state_slices + units * split)


def _load_cost(device: Device, threads: int, loaded: int) -> float:
    """Returns the cost of each of the `loaded` vectors of weights that a group loads anew at every step."""
    if device.family.runs_in_turn:  # shared memory is no quicker there, and the state comes from it number by number
        return 4.5
    if 16 * loaded <= device.family.core_cache:
        return _CACHED_LOAD
    return float(0.62 * (max_threads(device) / threads) ** 0.6)  # a larger group has more loads in flight


def _whole_cost(device: Device, problem: Recurrence, tile: tuple[int, ...]) -> float:
    units, split, held = tile
    threads = units * split
    batches, at_once = _terms(device, problem, split, held)
    kept = threads * problem.cell.gates * held  # vectors
    loaded = threads * problem.cell.gates * batches * at_once
    product = _PRODUCTS * (kept + loaded) + _load_cost(device, threads, loaded) * loaded + 2 * threads
    step = _WAIT * (1 + problem.cell.reset_first) + product + 20 * (held + batches * at_once)
    waves = ceil_div(hint(problem.batch) * len(problem.reverse), device.cores)
    return _DISPATCH + waves * (kept + loaded + _likely_length(problem) * step)


def _whole_tiles(device: Device, problem: Recurrence) -> Tiles:
    family = device.family
    units = min(next_power_of_two(problem.hidden), round_up(problem.hidden, 32))
    tiles = []
    for split in _splits(device, problem, min(max_threads(device) // units, 16), units):
        registers = min(family.core_registers // round_up(units * split, 128) // 8 * 8, family.registers)
        room = max(registers - _BESIDE_WEIGHTS, 0) // (4 * problem.cell.gates)
        tiles.append((units, split, min(room, ceil_div(problem.hidden, 4 * split))))
    tiles = [tile for tile in tiles if _shared_bytes(device, problem, tile) <= device.limits.shared_bytes]
    return Tiles(tiles, [_whole_cost(device, problem, tile) for tile in tiles])


def _whole_refusal(device: Device, problem: Recurrence) -> str | None:
    return None if _whole_tiles(device, problem).rows else "the layer has too many units for one group"


def _build_whole(device: Device, problem: Recurrence, tile: tuple[int, ...]) -> list[GCKernel]:
    units, split, held = tile
    batches, at_once = _terms(device, problem, split, held)
    in_turn = problem.cell.gates + 1 if device.family.loads_in_flight == 1 else 0  # see products_in_turn
    passes = (1 + problem.cell.reset_first) * (batches * (at_once + 1 + in_turn) + split + 4)  # of a step's loops
    within_budget = device.family.work_budget // (device.cores * hint(problem.step_flops))
    longest = capacity(problem.length)
    steps = max(min(MAX_TOTAL_PASSES // passes, within_budget), 1)  # in one dispatch
    defines = _defines(problem) | {
        "STEPS": steps,
        "SPLIT": split,
        "HELD": held,
        "HELD_STEPS": unrolled(held),
        "BATCHES": batches,
        "AT_ONCE": at_once,
    }

    def parts(is_first: bool) -> list[GCKernel]:
        ports = _ports(problem, is_first, None)
        groups = problem.batch * len(problem.reverse)
        flops = problem.step_flops * min(steps, longest)
        shared = _shared_bytes(device, problem, tile)
        own = defines | {"IS_FIRST": int(is_first)}
        return launch(device, "recurrent", own, ports, groups, units * split, flops, shared_bytes=shared)

    later = _in_rounds(parts(is_first=False), ceil_div(problem.length, steps) - 1) if steps < longest else []
    return parts(is_first=True) + later


# A dispatch for each step. A tile is (units, teams, rows, split).


def _step_terms(device: Device, problem: Recurrence, rows: int, split: int) -> tuple[int, int]:
    """Returns the number and size of the batches of slices that an invocation goes through."""
    at_once = 2 * device.family.loads_in_flight // (problem.cell.gates + rows)
    return _in_batches(ceil_div(problem.hidden, 4 * split), at_once)


def _step_groups(problem: Recurrence, tile: tuple[int, ...]) -> int:
    units, teams, rows, _ = tile
    return ceil_div(problem.hidden, units) * len(problem.reverse) * ceil_div(problem.batch, teams * rows)


def _step_cost(device: Device, problem: Recurrence, tile: tuple[int, ...]) -> float:
    units, teams, rows, split = tile
    gates = problem.cell.gates
    batches, at_once = _step_terms(device, problem, rows, split)
    slices = batches * at_once * split
    fetched = slices * (units * gates + teams * rows)
    owned = slices * units * teams * (_CACHED_LOAD * (gates + rows) + _PRODUCTS * gates * rows)
    waves = ceil_div(hint(_step_groups(problem, tile)), device.cores)
    step = _DISPATCH + waves * (fetched + owned)
    if not device.family.runs_in_turn:
        at_one_time = max(device.family.core_invocations // (units * teams * split), 1)  # groups on one core
        chain = _WAIT * (batches + 1) + 60 * split + 180 * at_once * (gates + rows)  # of one invocation's waits
        step += ceil_div(waves, at_one_time) * chain
    return _likely_length(problem) * step * (1 + problem.cell.reset_first)


def _step_tiles(device: Device, problem: Recurrence) -> Tiles:
    batch = next_power_of_two(hint(problem.batch))
    widest = min(max_threads(device), _WIDEST_STEP)
    most_rows = max((device.family.registers - _BESIDE_WEIGHTS) // 8, 1)
    tiles = [
        (units, teams, rows, split)
        for units in _SLABS
        for rows in powers_of_two(min(batch, most_rows, 4))
        for teams in powers_of_two(min(batch // rows, 4))
        for split in _splits(device, problem, widest // (units * teams), units * teams)
        if units * teams * split >= device.family.smallest_group
        and (split == 1 or (split >= rows and 16 * units * teams * split * rows <= device.limits.shared_bytes))
        and ceil_div(problem.hidden, 4 * split) <= MAX_PASSES
    ]
    return Tiles(tiles, [_step_cost(device, problem, tile) for tile in tiles])


def _step_refusal(device: Device, problem: Recurrence) -> str | None:
    longest_split = _splits(device, problem, min(max_threads(device), _WIDEST_STEP) // _SLABS[0], _SLABS[0])[-1]
    is_too_wide = ceil_div(problem.hidden, 4 * longest_split) > MAX_PASSES
    return f"a recurrent layer of {problem.hidden} units is too wide for this device" if is_too_wide else None


def _build_steps(device: Device, problem: Recurrence, tile: tuple[int, ...]) -> list[GCKernel]:
    units, teams, rows, split = tile
    dst = problem.dst
    if problem.cell.reset_first:
        problem = problem._replace(dst=Operand(View.scratch((4, *dst.shape[1:]), F32)))
    batches, at_once = _step_terms(device, problem, rows, split)
    defines = _defines(problem) | {
        **(subgroups(device) if rows <= 2 else {"SUBGROUP": 1}),  # more rows take longer to shuffle than to share
        "BATCH": problem.batch,
        "UNITS": units,
        "TEAMS": teams,
        "ROWS": rows,
        "BATCHES": batches,
        "AT_ONCE": at_once,
    }

    def parts(is_first: bool) -> list[GCKernel]:
        ports = _ports(problem, is_first, 4)
        groups = _step_groups(problem, tile)
        threads = units * teams * split
        shared = 16 * threads * rows if split > 1 else 0
        own = defines | {"IS_FIRST": int(is_first)}
        return launch(device, "recurrent_step", own, ports, groups, threads, problem.step_flops, shared_bytes=shared)

    later = problem.length * (1 + problem.cell.reset_first) - 1
    kernels = parts(is_first=True) + ([] if same(later, 0) else _in_rounds(parts(is_first=False), later))
    if problem.cell.reset_first:
        kernels += pointwise(device, problem.dst.slice(0, 0, 1), dst)
    return kernels


RECURRENT_VARIANTS = [
    Variant[Recurrence]("recurrent", _whole_tiles, _build_whole, _whole_refusal),
    Variant[Recurrence]("recurrent_step", _step_tiles, _build_steps, _step_refusal),
]


def recurrent(device: Device, problem: Recurrence) -> list[GCKernel]:
    key = f"recurrent {hint(problem.batch)} {len(problem.reverse)} {problem.hidden} {problem.cell.gates}"
    return choose(device, key, problem, RECURRENT_VARIANTS)
