"""The checked run: interpret a shader on the CPU and report what it does wrong."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from math import prod
from typing import NamedTuple

import numpy as np

from ..core.errors import UnsupportedError, require
from ..runtime.source import Source
from .findings import Finding
from .images import Image
from .interpreter import Lacking, OutOfSteps, ShaderInterpreter
from .invent import ROUND, SMALL, SPREAD, WIDE, Trial, judge
from .launch import MAX_BUFFER_WORDS, SUBGROUP_SIZES, Bound, Launch, bind, words_after
from .ordering import GROUP_BITS, Order
from .spirv import VOID, Module
from .state import RunState, Sighting
from .uses import Uses
from .values import GROUPS, INVENTED, LOOSE

DEFAULT_GROUPS = (2, 1, 1)
MAX_INVOCATIONS = 1 << 26

_ONCE_FOR_A_VARIABLE = ("uninitialised", "not-coherent", "image-coordinate")


@dataclass
class RunResult:
    findings: list[Finding]
    words: dict[int, np.ndarray] = field(default_factory=dict)  # each `Bound` array after the run, by its id
    lines: set[int] = field(default_factory=set)  # those of the assembled source that ran in any trial
    code_lines: set[int] = field(default_factory=set)  # those that hold code
    printed: list[str] = field(default_factory=list)  # by one trial


class _Shape(NamedTuple):
    """Of one launch that is tried."""

    groups: tuple[int, ...]
    subgroup_size: int


def checked_run(module: Module, source: Source, launch: Launch, subgroup_sizes: Sequence[int] = (32,)) -> RunResult:
    groups = launch.groups or DEFAULT_GROUPS
    require(
        prod(groups) <= 1 << GROUP_BITS and (prod(groups) * module.invocations <= MAX_INVOCATIONS or not launch.groups),
        f"{prod(groups):,} groups of {module.invocations:,} invocations are beyond the checked run's limit of "
        f"{1 << GROUP_BITS:,} groups and {MAX_INVOCATIONS:,} invocations; check a smaller launch",
    )
    usual_size, *other_sizes = _subgroup_sizes(module, launch, subgroup_sizes)
    try:
        if faults := _check_buffers(module, launch):
            return RunResult([_finding(source, launch, fault) for fault in faults])
        sightings, words = _try(module, source, launch, _Shape(groups, usual_size))
        if launch.groups is None:
            for axis in sorted(Uses(module).group_axes() - {0}):  # never two at once, which x may spill into
                along_axis = tuple(2 if each == axis else 1 for each in range(3))
                sightings += _try(module, source, launch, _Shape(along_axis, usual_size), is_further=True)[0]
        for size in other_sizes:
            if sightings:
                break
            found = _distinct(_try(module, source, launch, _Shape(groups, size))[0], module)
            remark = f". That is with subgroups of {size}, and not of {usual_size}; --subgroup-size fixes their size"
            sightings = [first._replace(message=first.message + remark) for first in found[:1]]  # all have one cause
    except UnsupportedError as error:
        return RunResult([unsupported(source, error.line if isinstance(error, Lacking) else 1, str(error))])
    return RunResult([_finding(source, launch, sighting) for sighting in _distinct(sightings, module)], words)


def _subgroup_sizes(module: Module, launch: Launch, possible: Sequence[int]) -> Sequence[int]:
    """A shader that has a constant for the size gets that from its host."""
    if launch.subgroup_size:
        return [launch.subgroup_size]
    for constant in module.specialized:
        size = module.constants[constant].item()
        if re.search("(subgroup|warp|wave)_?size$", module.names.get(constant, "").lower()) and size in SUBGROUP_SIZES:
            return [size]
    asks = any(variable.name.startswith(("gl_Subgroup", "gl_NumSub")) for variable in module.declared("input"))
    return possible if asks or any(at.name.startswith("Subgroup") for at in module.instructions()) else possible[:1]


def _try(
    module: Module, source: Source, launch: Launch, shape: _Shape, is_further: bool = False
) -> tuple[list[Sighting], dict[int, np.ndarray]]:
    """The faults worth reporting, and the buffers. A further launch ends early if its first trial shows nothing."""
    run = partial(_run_trial, module, source, launch, shape)
    first, *others = (ROUND, SMALL, WIDE) if is_further else (SMALL, ROUND, WIDE)
    trials = [run(first, _never if is_further else _unless_loose)]
    if trials[0].used and (trials[0].sightings or not is_further):
        trials += [run(style, _never) for style in others]
    if not any(trial.finished for trial in trials) and not trials[0].saw("step-limit") and not is_further:
        trials[0] = run(SMALL, _always)  # long whatever the data, so see it through
    if any(sighting.basis & LOOSE for sighting in judge(trials)):
        trials.append(run(SPREAD, _never))
    return list(judge(trials)), trials[0].results


def _always(basis: int) -> bool:
    return True


def _never(basis: int) -> bool:
    return False


def _unless_loose(basis: int) -> bool:
    return not basis & LOOSE


def _run_trial(
    module: Module, source: Source, launch: Launch, shape: _Shape, style: int, patient: Callable[[int], bool]
) -> Trial:
    """`patient` says, from the basis of its loops, whether a long run is seen through."""
    state = RunState(source, module, shape.groups, shape.subgroup_size)
    extent = max(count * size for count, size in zip(state.groups, state.local_size))
    trial = Trial(style, extent, state.sightings, module.unit)
    order = Order(state)
    unnamed_texture = Image.of(None, VOID, "", state, trial.words)
    interpreter = ShaderInterpreter(module, state, order, trial.size, unnamed_texture)
    ranges, copies = bind(module, launch, trial, state, order)
    try:
        interpreter.run(ranges, patient)
    except OutOfSteps:
        trial.finished = False
    arrays = {id(given.words): given.words for given in launch.buffers.values() if isinstance(given, Bound)}
    trial.results = {key: words_after(memory, arrays[key], module.unit) for key, memory in copies.items()}
    return trial


def unsupported(source: Source, line: int, what: str) -> Finding:
    message = f"the checked run cannot interpret {what}, so the shader is unchecked"
    return Finding.at(source, line, "unsupported", message, "warning")


def _check_buffers(module: Module, launch: Launch) -> list[Sighting]:
    faults = []
    for variable in module.declared("buffer", "uniform"):
        uses = module.users.get(variable.id)
        block = variable.block
        for instance in range(variable.instances):
            size = launch.size(variable, instance, module.unit)
            name = f"block {block.name}"
            if max(size or 0, block.span) > MAX_BUFFER_WORDS:
                raise UnsupportedError(f"{name}, which is larger than {MAX_BUFFER_WORDS >> 18} MiB")
            if uses and size is not None and size < block.span:
                message = (
                    f"{name} needs {module.unit * block.span:,} bytes, but its buffer has only {module.unit * size:,}"
                )
                faults.append(Sighting("out-of-range", uses[0].line, name, message, 0))
    return faults


def _distinct(sightings: list[Sighting], module: Module) -> list[Sighting]:
    """One for each cause: the one that rests on least."""
    chosen: dict[tuple, Sighting] = {}
    for sighting in sorted(sightings, key=lambda sighting: sighting.basis.bit_count()):
        if not _follows_from_another(sighting, sightings, module):
            chosen.setdefault(_cause(sighting), sighting)
    return sorted(chosen.values(), key=lambda sighting: sighting.line)


def _cause(sighting: Sighting) -> tuple:
    if sighting.rule in _ONCE_FOR_A_VARIABLE:
        return sighting.rule, sighting.subject
    if sighting.rule == "divergent-barrier":  # the message tells which invocations have left
        return sighting.rule, sighting.message
    other_line = sighting.race.other_line if sighting.race else sighting.line
    return sighting.rule, sighting.subject, frozenset((sighting.line, other_line))


def _follows_from_another(sighting: Sighting, sightings: list[Sighting], module: Module) -> bool:
    """A race explains a value that may be stale, and invocations that left early explain unwritten shared memory."""
    if sighting.rule == "not-coherent":
        return any(other.rule.endswith("-race") and other.subject == sighting.subject for other in sightings)
    if sighting.rule == "uninitialised":
        is_shared = any(variable.name == sighting.subject for variable in module.declared("shared"))
        return is_shared and any(other.rule == "divergent-barrier" for other in sightings)
    return False


def _finding(source: Source, launch: Launch, sighting: Sighting) -> Finding:
    doubts = []
    if sighting.basis & INVENTED:
        doubts.append("invented data (give the real data with --buffer and --uniform)")
    if sighting.basis & GROUPS and launch.groups is None:
        doubts.append(f"an invented count of {prod(DEFAULT_GROUPS)} groups (give the real count with --groups)")
    is_certain = not doubts and sighting.rule != "image-coordinate"
    message = f"{sighting.message}. This rests on {' and on '.join(doubts)}" if doubts else sighting.message
    return Finding.at(source, sighting.line, sighting.rule, message, "error" if is_certain else "warning")
