"""The checked run: interpret a shader on the CPU and report what it does wrong."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import prod

import numpy as np

from ..core.errors import UnsupportedError, require
from ..runtime.source import Source
from .analysis.sharing import schedules
from .findings import Finding, shape_text
from .interpreter.control import Lacking, code_lines
from .inventing.binding import too_large
from .inventing.placeholders import unset_constants
from .inventing.shapes import covering_counts, group_counts, local_sizes, subgroup_sizes, with_local_size
from .inventing.trials import LaunchShape, Trials
from .launch import MAX_BUFFER_WORDS, Launch
from .spirv.module import Module
from .spirv.reader import specialized
from .tracking.ordering import GROUP_BITS
from .tracking.state import Sighting
from .tracking.values import CONSTANT, GROUPS, INVENTED, LENGTH, TIED

MAX_INVOCATIONS = 1 << 26

_LISTED_NAMES = 6
_ONCE_FOR_A_VARIABLE = ("uninitialised", "not-coherent", "image-coordinate")


@dataclass
class RunResult:
    """What the checked run of one shader found and computed."""

    findings: list[Finding]
    words: dict[int, np.ndarray] = field(default_factory=dict)  # each `Bound` array after the run, by its id
    lines: set[int] = field(default_factory=set)  # those of the assembled source that ran in any trial
    code_lines: set[int] = field(default_factory=set)  # those that hold code
    printed: list[str] = field(default_factory=list)  # by one trial
    images: dict[str, np.ndarray] = field(default_factory=dict)  # the cells of each given array after the run
    invented: list[str] = field(default_factory=list)  # a phrase for a made-up local size, and one for constants


def checked_run(module: Module, source: Source, launch: Launch, possible_sizes: Sequence[int] = (32,)) -> RunResult:
    """Interprets a shader under `launch`, inventing the rest. `possible_sizes` are of subgroups, the usual first.

    Of several invented local sizes, the one with the fewest findings is taken for the host's.
    """
    try:
        module = with_local_size(module, launch)
        results = []
        for constants in [] if launch.is_real else local_sizes(module, launch.subgroup_size or possible_sizes[0]):
            sized = specialized(module, constants)
            sized.set_numbers = module.set_numbers
            size = shape_text(sized.local_size)
            doubt = f"an invented local size of {size} (give the real one with --local-size)"
            results.append(_check(sized, source, launch, possible_sizes, [doubt]))
            if not results[-1].findings:
                break
        results = results or [_check(module, source, launch, possible_sizes, [])]
        result = min(results, key=lambda each: len(each.findings))
    except UnsupportedError as error:
        result = RunResult([unsupported(source, error.line if isinstance(error, Lacking) else 1, str(error))])
    result.code_lines = code_lines(module.instructions())
    return result


def _check(
    module: Module, source: Source, launch: Launch, possible_sizes: Sequence[int], doubts: list[str]
) -> RunResult:
    """Makes the trials for a settled local size. Every finding gets these `doubts`."""
    groups, *other_groups = group_counts(module, launch)
    require(
        prod(groups) <= 1 << GROUP_BITS and (prod(groups) * module.invocations <= MAX_INVOCATIONS or not launch.groups),
        f"{prod(groups):,} groups of {module.invocations:,} invocations are beyond the checked run's limit of "
        f"{1 << GROUP_BITS:,} groups and {MAX_INVOCATIONS:,} invocations; check a smaller launch",
    )
    if faults := _check_buffers(module, launch):
        return RunResult([_finding(source, fault, []) for fault in faults])
    usual_size, *other_sizes = subgroup_sizes(module, launch, possible_sizes)
    schedule, *other_schedules = [launch.schedule] if launch.schedule else schedules(module)
    usual = LaunchShape(groups, usual_size, schedule)
    further = [usual._replace(groups=each) for each in other_groups]
    further += [usual._replace(schedule=each) for each in other_schedules if prod(groups) > 1]

    tried = [Trials(module, source, launch, shape, shape is not usual) for shape in (usual, *further)]
    lengths = set() if launch.groups or launch.is_real else tried[0].runs[0].lengths
    for counts in covering_counts(module, lengths, groups):
        tried.append(Trials(module, source, launch, usual._replace(groups=counts, is_covering=True), is_further=True))
    sightings = [fault for trials in tried for fault in trials.faults()]
    for size in other_sizes:
        if sightings:
            break
        tried.append(Trials(module, source, launch, usual._replace(subgroup_size=size), is_further=False))
        found = _distinct(tried[-1].faults(), module)
        remark = f". That is with subgroups of {size}, and not of {usual_size}; --subgroup-size fixes their size"
        sightings = [first._replace(message=first.message + remark) for first in found[:1]]  # all have one cause

    explanations = _explanations(module, launch)
    findings = []
    for sighting in _distinct(sightings, module):
        own_doubts = [text for flag, text in explanations.items() if sighting.basis & flag]
        findings.append(_finding(source, sighting, own_doubts + doubts))
    first = tried[0].runs[0]
    lines = {line for trials in tried for trial in trials.runs for line in trial.lines}
    invented = [*doubts, explanations[CONSTANT]] if CONSTANT in explanations else doubts
    return RunResult(findings, first.results, lines, printed=first.printed, images=first.images, invented=invented)


def _explanations(module: Module, launch: Launch) -> dict[int, str]:
    """Returns a phrase for each doubtful flag of a basis: what was invented, and the option that settles it."""
    texts = {
        INVENTED: "invented data (give the real data with --buffer BLOCK=FILE.npy and --uniform)",
        LENGTH: "an invented length (give the real one with --buffer or --image)",
        TIED: "a length that is tied to invented values (give the real ones with --uniform)",
    }
    if unset := unset_constants(module, launch):
        names = [module.names.get(constant) or f"constant {number}" for number, constant in unset.items()]
        listed = ", ".join(names[:_LISTED_NAMES]) + (" and others" if names[_LISTED_NAMES:] else "")
        texts[CONSTANT] = f"invented values of {listed} (give the real ones with --constant)"
    if launch.groups is None:
        texts[GROUPS] = "an invented count of groups (give the real count with --groups)"
    return texts


def unsupported(source: Source, line: int, what: str) -> Finding:
    message = f"the checked run cannot interpret {what}, so the shader is unchecked"
    return Finding.at(source, line, "unsupported", message, "warning")


def _check_buffers(module: Module, launch: Launch) -> list[Sighting]:
    """Returns a fault for each buffer that is too small for its block."""
    faults = []
    for variable in module.declared("buffer", "uniform"):
        uses = module.users.get(variable.id)
        block = variable.block
        for instance in range(variable.instances):
            size = launch.size(variable, instance, module.unit)
            name = f"block {block.name}"
            if max(size or 0, block.span) > MAX_BUFFER_WORDS:
                raise too_large(block)
            if uses and size is not None and size < block.span:
                message = (
                    f"{name} needs {module.unit * block.span:,} bytes, but its buffer has only {module.unit * size:,}"
                )
                faults.append(Sighting("out-of-range", uses[0].line, name, message, 0))
    return faults


def _distinct(sightings: list[Sighting], module: Module) -> list[Sighting]:
    """Returns one sighting for each cause: the one that rests on the fewest inventions."""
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
    """Whether another fault explains this one.

    A race explains a value that may be stale, and invocations that left early explain unwritten shared memory.
    """
    if sighting.rule == "not-coherent":
        return any(other.rule.endswith("-race") and other.subject == sighting.subject for other in sightings)
    if sighting.rule == "uninitialised":
        is_shared = any(variable.name == sighting.subject for variable in module.declared("shared"))
        return is_shared and any(other.rule == "divergent-barrier" for other in sightings)
    return False


def _finding(source: Source, sighting: Sighting, doubts: list[str]) -> Finding:
    is_certain = not doubts and sighting.rule != "image-coordinate"
    message = f"{sighting.message}. This rests on {' and on '.join(doubts)}" if doubts else sighting.message
    return Finding.at(source, sighting.line, sighting.rule, message, "error" if is_certain else "warning")
