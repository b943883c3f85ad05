"""The runs of one shape of launch, and the judgement of what they saw.

Made-up values may break a promise that real callers keep: that an index is small, or a width covers the launch.
So there are three trials with very different values. A fault that depends on the range of such a value counts only if
all three have it, and no further trial acquits it. Any other fault counts if one has it, and is certain if all do.
"""

from collections.abc import Callable
from typing import NamedTuple

from ...runtime.source import Source
from ..interpreter.control import OutOfSteps, ShaderInterpreter
from ..interpreter.images import Image
from ..launch import Launch
from ..spirv.module import VOID, Module
from ..tracking.ordering import Order
from ..tracking.state import RunState, Sighting
from ..tracking.values import CONSTANT, COVERED, INVENTED, LENGTH, LOOSE, SCATTERED, TIED
from .binding import Binder
from .placeholders import Placeholders
from .shapes import Counts, has_binding_lengths
from .trial import Style, Trial

_BEYOND_A_LENGTH = ("out-of-range", "image-coordinate")
_MOST_CHOICES = 12  # the most values of a mode that are tried

_Patience = Callable[[int], bool]  # says, from the basis of its loops, whether a long run is seen through


class LaunchShape(NamedTuple):
    """The group counts, the subgroup size and the schedule of one launch that is tried."""

    groups: Counts
    subgroup_size: int
    schedule: str
    is_covering: bool = False  # it gets past a real length, and looks only for a guard that is off by one


def _always(basis: int) -> bool:
    return True


def _never(basis: int) -> bool:
    return False


def _unless_loose(basis: int) -> bool:
    return not basis & LOOSE


class _Recipe(NamedTuple):
    """The choices that decide which values a trial makes up."""

    style: Style
    turn: int  # which of its values each flag or mode takes
    is_spread: bool = False
    keeps_defaults: bool = False  # whether the specialization constants are left as declared


_SMALL, _ROUND, _WIDE = (_Recipe(style, turn=int(style)) for style in (Style.SMALL, Style.ROUND, Style.WIDE))


class Trials:
    """The trials of one `LaunchShape`. With `is_further`, they end early if the first one shows nothing."""

    def __init__(self, module: Module, source: Source, launch: Launch, shape: LaunchShape, is_further: bool) -> None:
        self._module = module
        self._source = source
        self._launch = launch
        self._shape = shape
        self._placeholders = Placeholders(module, launch, shape.groups, shape.subgroup_size)
        self._has_lengths = has_binding_lengths(module, launch)
        self._done: dict[_Recipe, Trial] = {}
        self.runs = self._further_runs() if is_further else self._first_runs()

    def _first_runs(self) -> list[Trial]:
        runs = [self._run(_SMALL, _unless_loose)]
        if runs[0].used or self._placeholders:
            runs += [self._run(_ROUND), self._run(_WIDE)]
        if not any(trial.finished for trial in runs) and not runs[0].saw("step-limit"):
            runs[0] = self._run(_SMALL, _always)  # long whatever the data, so see it through
        choices = min(max(trial.choices for trial in runs), _MOST_CHOICES)
        turns = range(1 if self._has_lengths else len(runs), choices)  # only small sizes reach the end of a length
        return runs + [self._run(_SMALL._replace(turn=turn)) for turn in turns]

    def _further_runs(self) -> list[Trial]:
        runs = [self._run(recipe) for recipe in ((_ROUND, _SMALL) if self._has_lengths else (_ROUND,))]
        if (runs[0].used or self._placeholders) and any(trial.sightings for trial in runs):
            return [self._trial(recipe) for recipe in (_ROUND, _SMALL, _WIDE)]
        return runs

    def _trial(self, recipe: _Recipe) -> Trial:
        return self._done.get(recipe) or self._run(recipe)

    def _run(self, recipe: _Recipe, patient: _Patience = _never) -> Trial:
        style, turn, is_spread, keeps_defaults = recipe
        shape = self._shape
        extent = max(count * size for count, size in zip(shape.groups, self._module.local_size))
        trial = Trial(
            style, turn, extent, self._module.unit, is_spread, _reads_bits_of_floats(self._module), shape.is_covering
        )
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
        sightings = state.sightings.items()
        trial.sightings = {key: seen for key, seen in sightings if not shape.is_covering or _is_at_the_end(seen)}
        trial.lines = state.lines
        trial.printed = state.printed
        trial.results = binder.results()
        trial.images = binder.images
        self._done[recipe] = trial
        return trial

    def faults(self) -> list[Sighting]:
        """Returns the faults worth reporting.

        A basis has INVENTED or CONSTANT if other such values might not show it.
        """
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
        """Whether a fault is worth reporting, given the trials that have `seen` it and those that have `missed` it."""
        is_ranged = fault.basis & LOOSE or fault.subject.startswith("Shift")  # a count is often one field of a word
        if not is_ranged or self._passes_a_binding_length(fault, seen):
            return True
        turn = seen[0].turn
        if any(self._stands_against(fault, trial, turn) for trial in missed):
            plain = [_Recipe(trial.style, trial.turn, is_spread=True) for trial in seen if _is_plain_race(fault, trial)]
            return bool(plain) and not _acquits(fault, self._trial(plain[0]))
        if not fault.basis & LOOSE:
            return True
        if _acquits(fault, self._trial(_Recipe(Style.ROUND, turn, is_spread=True))):
            return False
        styles = (Style.ONES, Style.TWOS) if fault.rule == "out-of-range" else ()
        tame = (self._trial(_Recipe(style, turn)) for style in styles)
        return not any(fault.line in trial.lines and _acquits(fault, trial) for trial in tame)

    def _stands_against(self, fault: Sighting, trial: Trial, turn: int) -> bool:
        """Whether a trial that lacks the fault still lacks it with the flags and modes of the one that has it."""
        has_choices = any(each.choices > 1 for each in self.runs)
        if not has_choices or (fault.line in trial.lines and trial.turn <= _WIDE.turn):
            return True
        return _acquits(fault, self._trial(_Recipe(trial.style, turn)))

    def _passes_a_binding_length(self, fault: Sighting, seen: list[Trial]) -> bool:
        """Whether the fault is an access beyond an invented length that the shader should keep to.

        Only small sizes end inside the launch. A second small size shows that the fault is no accident of the first.
        """
        small = [trial for trial in seen if trial.style == Style.SMALL]
        if fault.rule not in _BEYOND_A_LENGTH or not small or not fault.basis & (LENGTH | TIED):
            return False
        if fault.basis & TIED and not fault.basis & SCATTERED:
            return True
        return fault.key in self._trial(_Recipe(Style.EDGE, small[0].turn)).sightings

    def _doubts(self, fault: Sighting, missed: list[Trial]) -> int:
        """Returns what the fault rests on although its own basis does not say so, as through a branch that all take."""
        acquitting = [trial for trial in missed if trial.finished]
        is_explained = fault.basis & (LENGTH | TIED | CONSTANT)
        doubts = INVENTED if any(trial.used for trial in acquitting) and not is_explained else 0
        if self._placeholders and not fault.basis & CONSTANT:
            with_defaults = self._trial(_SMALL._replace(keeps_defaults=True))
            if fault.key not in with_defaults.sightings or (acquitting and not is_explained):
                doubts |= CONSTANT
        return doubts


def _is_at_the_end(sighting: Sighting) -> bool:
    return sighting.rule in _BEYOND_A_LENGTH and bool(sighting.basis & COVERED) and not sighting.basis & LOOSE


def _acquits(fault: Sighting, trial: Trial) -> bool:
    """Whether a trial speaks against a fault. One that was cut short says nothing of a long loop."""
    return fault.key not in trial.sightings and (trial.finished or fault.rule not in ("loop-cap", "step-limit"))


def _reads_bits_of_floats(module: Module) -> bool:
    return any(module.types[at.operands[0]].dtype.kind == "f" for at in module.named("Bitcast"))


def _is_plain_race(sighting: Sighting, trial: Trial) -> bool:
    """Whether a read races with a write for another reason than sizes that make outputs overlap."""
    if sighting.race is None or sighting.race.between_writes:
        return False
    races = (other.race for other in trial.sightings.values() if other.subject == sighting.subject)
    overlapping = any(race and race.between_writes for race in races)
    return bool(sighting.basis & SCATTERED) or not overlapping
