"""The checked run: interpret a shader on the CPU and report what it does wrong."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from math import prod

import numpy as np

from ..core.errors import UnsupportedError, require
from ..runtime.source import Source
from .findings import Finding
from .interpreter import Interpreter, Lacking, OutOfSteps
from .invent import ROUND, SMALL, WIDE, Trial, judge
from .launch import MAX_BUFFER_WORDS, Launch, bind
from .races import GROUP_BITS, Order
from .spirv import Module
from .state import Sighting, State
from .values import GROUPS, INVENTED, LOOSE

DEFAULT_GROUPS = (2, 1, 1)
MAX_INVOCATIONS = 1 << 26


@dataclass
class Outcome:
    findings: list[Finding]
    words: dict[int, np.ndarray] = field(default_factory=dict)  # each `Bound` array after the run, by its id


def checked_run(module: Module, source: Source, launch: Launch) -> Outcome:
    groups = launch.groups or DEFAULT_GROUPS
    require(
        prod(groups) <= 1 << GROUP_BITS and (prod(groups) * module.invocations <= MAX_INVOCATIONS or not launch.groups),
        f"{prod(groups):,} groups of {module.invocations:,} invocations are beyond the checked run's limit of "
        f"{1 << GROUP_BITS:,} groups and {MAX_INVOCATIONS:,} invocations; check a smaller launch",
    )
    try:
        if faults := _check_buffers(module, launch):
            return Outcome([_finding(source, launch, fault) for fault in faults])
        run = partial(_run_trial, module, source, launch)
        trials = [run(SMALL, lambda basis: not basis & LOOSE)]
        if trials[0].used:
            trials += [run(style, lambda basis: False) for style in (ROUND, WIDE)]
        if not any(trial.finished for trial in trials) and not trials[0].saw("step-limit"):
            trials[0] = run(SMALL, lambda basis: True)  # long whatever the data, so see it through
    except UnsupportedError as error:
        return Outcome([unsupported(source, error.line if isinstance(error, Lacking) else 1, str(error))])
    findings = [_finding(source, launch, sighting) for sighting in _distinct(list(judge(trials)))]
    return Outcome(findings, trials[0].results)


def _run_trial(module: Module, source: Source, launch: Launch, style: int, patient: Callable[[int], bool]) -> Trial:
    state = State(source, module.local_size, launch.groups or DEFAULT_GROUPS)
    trial = Trial(style, max(count * size for count, size in zip(state.groups, state.local_size)), state.sightings)
    order = Order(state)
    interpreter = Interpreter(module, state, order, trial.size)
    ranges, copies = bind(module, launch, trial, state, order)
    try:
        interpreter.run(ranges, patient)
    except OutOfSteps:
        trial.finished = False
    trial.results = {key: memory.words for key, memory in copies.items()}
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
            size = launch.size(variable, instance)
            name = f"block {block.name}"
            if max(size or 0, block.span) > MAX_BUFFER_WORDS:
                raise UnsupportedError(f"{name}, which is larger than {MAX_BUFFER_WORDS >> 18} MiB")
            if uses and size is not None and size < block.span:
                message = f"{name} needs {4 * block.span:,} bytes, but its buffer has only {4 * size:,}"
                faults.append(Sighting("out-of-range", uses[0].line, name, "", message, 0))
    return faults


def _distinct(sightings: list[Sighting]) -> list[Sighting]:
    """One for each rule, subject and pair of lines: the one that rests on least."""
    chosen: dict[tuple, Sighting] = {}
    for sighting in sorted(sightings, key=lambda sighting: sighting.basis.bit_count()):
        other = int(sighting.detail.split()[1]) if sighting.detail else sighting.line
        chosen.setdefault((sighting.rule, sighting.subject, frozenset((sighting.line, other))), sighting)
    return sorted(chosen.values(), key=lambda sighting: sighting.line)


def _finding(source: Source, launch: Launch, sighting: Sighting) -> Finding:
    doubts = []
    if sighting.basis & INVENTED:
        doubts.append("invented data (give the real data with --buffer and --uniform)")
    if sighting.basis & GROUPS and launch.groups is None:
        doubts.append(f"an invented count of {prod(DEFAULT_GROUPS)} groups (give the real count with --groups)")
    message = f"{sighting.message}. This rests on {' and on '.join(doubts)}" if doubts else sighting.message
    return Finding.at(source, sighting.line, sighting.rule, message, "warning" if doubts else "error")
