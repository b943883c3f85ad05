"""The runs of one shape of launch, and the judgement of what they saw.

Made-up values may break a promise that real callers keep: that an index is small, or a width covers the launch.
So there are three trials with very different values. A fault that depends on the range of such a value counts only if
all three have it, and no further trial acquits it. Any other fault counts if one has it, and is certain if all do.
"""

from collections.abc import Callable
from typing import NamedTuple

from ..runtime.source import Source
from .binding import Binder
from .images import Image
from .interpreter import OutOfSteps, ShaderInterpreter
from .invent import Style, Trial
from .launch import Launch
from .module import VOID, Module
from .ordering import Order
from .placeholders import Placeholders
from .shapes import Counts, has_binding_lengths
from .state import RunState, Sighting
from .values import CONSTANT, INVENTED, LENGTH, LOOSE, SCATTERED, TIED

_BEYOND_A_LENGTH = ("out-of-range", "image-coordinate")

_Patience = Callable[[int], bool]  # says, from the basis of its loops, whether a long run is seen through


class Shape(NamedTuple):
    """Of one launch that is tried."""

    groups: Counts
    subgroup_size: int
    schedule: str


def _always(basis: int) -> bool:
    return True


def _never(basis: int) -> bool:
    return False


def _unless_loose(basis: int) -> bool:
    return not basis & LOOSE


class Trials:
    """The trials of one shape. A further shape ends early if its first trial shows nothing."""

    def __init__(self, module: Module, source: Source, launch: Launch, shape: Shape, is_further: bool) -> None:
        self._module = module
        self._source = source
        self._launch = launch
        self._shape = shape
        self._placeholders = Placeholders(module, launch, shape.groups, shape.subgroup_size)
        self._second_opinions: dict[tuple, Trial] = {}
        self.runs = self._further_runs() if is_further else self._first_runs()

    def _first_runs(self) -> list[Trial]:
        runs = [self._run(Style.SMALL, _unless_loose)]
        if runs[0].used or self._placeholders:
            runs += [self._run(Style.ROUND), self._run(Style.WIDE)]
        if not any(trial.finished for trial in runs) and not runs[0].saw("step-limit"):
            runs[0] = self._run(Style.SMALL, _always)  # long whatever the data, so see it through
        return runs

    def _further_runs(self) -> list[Trial]:
        first = [Style.ROUND, Style.SMALL] if has_binding_lengths(self._module, self._launch) else [Style.ROUND]
        runs = [self._run(style) for style in first]
        if (runs[0].used or self._placeholders) and any(trial.sightings for trial in runs):
            runs += [self._run(style) for style in (Style.SMALL, Style.WIDE) if style not in first]
        return runs

    def _run(
        self, style: Style, patient: _Patience = _never, is_spread: bool = False, keeps_defaults: bool = False
    ) -> Trial:
        shape = self._shape
        extent = max(count * size for count, size in zip(shape.groups, self._module.local_size))
        trial = Trial(style, extent, self._module.unit, is_spread, _reads_bits_of_floats(self._module))
        module = self._module if keeps_defaults else self._placeholders.filled(trial)
        state = RunState(self._source, module, shape.groups, shape.subgroup_size, shape.schedule)
        state.print_from = self._launch.print_from
        state.constant_basis = {} if keeps_defaults else self._placeholders.bases()
        order = Order(state)
        unnamed_texture = Image.of(None, VOID, "", state, trial.words)
        interpreter = ShaderInterpreter(module, state, order, trial.size, unnamed_texture)
        binder = Binder(module, self._launch, trial, state, order)
        try:
            interpreter.run(binder.ranges(), patient)
        except OutOfSteps:
            trial.finished = False
        trial.sightings = state.sightings
        trial.lines = state.lines
        trial.printed = state.printed
        trial.results = binder.results()
        trial.images = binder.images
        return trial

    def _second_opinion(self, style: Style, is_spread: bool = False, keeps_defaults: bool = False) -> Trial:
        key = style, is_spread, keeps_defaults
        if key not in self._second_opinions:
            self._second_opinions[key] = self._run(style, _never, is_spread, keeps_defaults)
        return self._second_opinions[key]

    def faults(self) -> list[Sighting]:
        """Those worth reporting. Their basis has INVENTED or CONSTANT if other such values might not show them."""
        found = []
        for key in dict.fromkeys(key for trial in self.runs for key in trial.sightings):
            seen = [trial for trial in self.runs if key in trial.sightings]
            fault = min((trial.sightings[key] for trial in seen), key=lambda sighting: sighting.basis.bit_count())
            missed = [trial for trial in self.runs if _acquits(fault, trial)]
            is_unguarded = fault.rule in ("out-of-range", "uninitialised") and not fault.basis & CONSTANT
            if is_unguarded and self._placeholders.size_arrays:  # the array's length may be the invented one
                fault = fault._replace(basis=fault.basis | CONSTANT | LOOSE)
            if self._counts(fault, seen, missed):
                found.append(fault._replace(basis=fault.basis | self._doubts(fault, missed)))
        return found

    def _counts(self, fault: Sighting, seen: list[Trial], missed: list[Trial]) -> bool:
        is_ranged = fault.basis & LOOSE or fault.subject.startswith("Shift")  # a count is often one field of a word
        if not is_ranged or self._passes_a_binding_length(fault, seen):
            return True
        if missed:
            plain = [trial for trial in seen if _is_plain_race(fault, trial)]
            return bool(plain) and not _acquits(fault, self._second_opinion(plain[0].style, is_spread=True))
        if not fault.basis & LOOSE:
            return True
        if _acquits(fault, self._second_opinion(Style.ROUND, is_spread=True)):
            return False
        tame = (Style.ONES, Style.TWOS) if fault.rule == "out-of-range" else ()
        opinions = map(self._second_opinion, tame)
        return not any(fault.line in trial.lines and _acquits(fault, trial) for trial in opinions)

    def _passes_a_binding_length(self, fault: Sighting, seen: list[Trial]) -> bool:
        """Only small sizes end inside the launch. A second one shows that it is no accident of the first."""
        if fault.rule not in _BEYOND_A_LENGTH or all(trial.style != Style.SMALL for trial in seen):
            return False
        if fault.basis & TIED and not fault.basis & SCATTERED:
            return True
        return bool(fault.basis & (LENGTH | TIED)) and fault.key in self._second_opinion(Style.EDGE).sightings

    def _doubts(self, fault: Sighting, missed: list[Trial]) -> int:
        """What the fault rests on, though no value that it involves says so: a branch that all invocations take."""
        acquitting = [trial for trial in missed if trial.finished]
        is_explained = fault.basis & (LENGTH | TIED | CONSTANT)
        doubts = INVENTED if any(trial.used for trial in acquitting) and not is_explained else 0
        if self._placeholders and not fault.basis & CONSTANT:
            with_defaults = self._second_opinion(Style.SMALL, keeps_defaults=True)
            if fault.key not in with_defaults.sightings or (acquitting and not is_explained):
                doubts |= CONSTANT
        return doubts


def _acquits(fault: Sighting, trial: Trial) -> bool:
    """A trial that was cut short says nothing of a long loop."""
    return fault.key not in trial.sightings and (trial.finished or fault.rule not in ("loop-cap", "step-limit"))


def _reads_bits_of_floats(module: Module) -> bool:
    casts = (at for at in module.instructions() if at.name == "Bitcast")
    return any(module.types[at.operands[0]].dtype.kind == "f" for at in casts)


def _is_plain_race(sighting: Sighting, trial: Trial) -> bool:
    """Whether a read races with a write for another reason than sizes that make outputs overlap."""
    if sighting.race is None or sighting.race.between_writes:
        return False
    races = (other.race for other in trial.sightings.values() if other.subject == sighting.subject)
    overlapping = any(race and race.between_writes for race in races)
    return bool(sighting.basis & SCATTERED) or not overlapping
