"""Data for a launch that the user has not described, and the judgement of what was found with it.

Made-up values may break a promise that real callers keep: that an index is small, or a width covers the launch.
So there are three trials with very different values. A fault that depends on the range of such a value counts only if
all three have it; any other fault counts if one has it, and is certain if all do.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from .memory import Role
from .state import Sighting
from .values import INVENTED, LOOSE, SCATTERED

SMALL, ROUND, WIDE = range(3)


@dataclass
class Trial:
    """One run's made-up values.

    SMALL: sizes of 4, which end inside a group; integers from 0 to 7; floats from 0 to 1.
    ROUND: sizes that the launch covers exactly; integers that all differ; floats from 0 to 1.
    WIDE: sizes 4 to 8 times as large; integers of any bits; floats from -8 to 8.
    """

    style: int
    extent: int  # invocations along the longest axis of the launch
    sightings: dict[tuple[str, int, str, str], Sighting]
    used: bool = False  # whether anything had to be invented
    finished: bool = True
    results: dict[int, np.ndarray] = field(default_factory=dict)

    def saw(self, rule: str) -> bool:
        return any(sighting.rule == rule for sighting in self.sightings.values())

    def size(self) -> int:
        self.used = True
        return (4, self.extent, 4 * self.extent)[self.style]

    def words(self, addresses: np.ndarray, kinds: np.ndarray, role: Role) -> np.ndarray:
        """The same for one address every time."""
        size = self.size()
        noise = _hash(addresses + (self.style << 28))
        fraction = 0.05 + 0.9 * noise / 2.0**32
        if role == "data":
            integers = (np.minimum(noise >> 29, addresses), addresses + 1, noise)[self.style]
            floats = 16 * fraction - 8 if self.style == WIDE else fraction
            return np.where(kinds == "f", floats.astype(np.float32).view(np.uint32), integers).astype(np.uint32)
        if isinstance(role, tuple):
            return np.full(len(addresses), role[self.style % len(role)]).astype(np.uint32)
        wide = self.style == WIDE
        if role == "counter":  # each counts from 0, or through a range of its own
            return (addresses << 12).astype(np.uint32) * wide
        # Parameters rise in the order of their declaration, as the ends of a range do.
        integers = size + np.minimum(addresses, 4) * self.extent * wide
        floats = (self.style + 1) * (1 + addresses) / (8.3 + addresses)
        return np.where(kinds == "f", floats.astype(np.float32).view(np.uint32), integers).astype(np.uint32)


def _hash(numbers: np.ndarray) -> np.ndarray:
    x = (numbers + 1).astype(np.uint32)
    for multiplier in (0x9E3779B1, 0x85EBCA6B, 0xC2B2AE35):
        x = x * np.uint32(multiplier)
        x ^= x >> 15
    return x


def judge(trials: list[Trial]) -> Iterator[Sighting]:
    """The faults worth reporting. INVENTED is in the basis of those that other data might not have."""
    for key in dict.fromkeys(key for trial in trials for key in trial.sightings):
        seen = [trial for trial in trials if key in trial.sightings]
        best = min((trial.sightings[key] for trial in seen), key=lambda sighting: sighting.basis.bit_count())
        missed = [trial for trial in trials if key not in trial.sightings]
        if best.rule in ("loop-cap", "step-limit"):  # a trial that was cut short does not acquit
            missed = [trial for trial in missed if trial.finished]
        if best.basis & LOOSE and missed and not any(_plain_race(best, trial) for trial in seen):
            continue
        yield best._replace(basis=best.basis | INVENTED) if any(trial.finished for trial in missed) else best


def _plain_race(sighting: Sighting, trial: Trial) -> bool:
    """Whether a read races with a write for another reason than sizes that make outputs overlap."""
    if not sighting.detail.startswith("mixed"):
        return False
    overlapping = any(s.subject == sighting.subject and s.detail.startswith("writes") for s in trial.sightings.values())
    return bool(sighting.basis & SCATTERED) or not overlapping
