"""Data for a launch that the user has not described, and the judgement of what was found with it.

Made-up values may break a promise that real callers keep: that an index is small, or a width covers the launch.
So there are three trials with very different values. A fault that depends on the range of such a value counts only if
all three have it; any other fault counts if one has it, and is certain if all do.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from .memory import Index, Role
from .state import Key, Sighting
from .values import INVENTED, LOOSE, SCATTERED, encoded

SMALL, ROUND, WIDE, SPREAD = range(4)


@dataclass
class Trial:
    """One run's made-up values.

    SMALL: sizes of 4, which end inside a group; integers from 0 to 7; floats from 0 to 1.
    ROUND: sizes that the launch covers exactly; integers that all differ; floats from 0 to 1.
    WIDE: sizes 4 to 8 times as large; integers of any bits; floats from -8 to 8.
    SPREAD: as ROUND, but with strides so large and unlike that no two rows overlap. It only ever acquits.
    """

    style: int
    extent: int  # invocations along the longest axis of the launch
    sightings: dict[Key, Sighting]
    unit: int = 4  # the bytes between addresses
    used: bool = False  # whether anything had to be invented
    finished: bool = True
    results: dict[int, np.ndarray] = field(default_factory=dict)

    def saw(self, rule: str) -> bool:
        return any(sighting.rule == rule for sighting in self.sightings.values())

    def size(self) -> int:
        self.used = True
        return (4, self.extent, 4 * self.extent, self.extent)[self.style]

    def words(self, cells: np.ndarray, codes: np.ndarray, role: Role) -> np.ndarray:
        """The same for one address every time."""
        size = self.size()  # which also sets `used`
        wide = self.style == WIDE
        addresses = cells if role == "data" else cells * self.unit // 4
        noise = _hash(addresses + (self.style << 28))
        if role == "data":
            fraction = 0.05 + 0.9 * noise / 2.0**32
            if wide:
                return encoded(codes, 16 * fraction - 8, noise)
            integers = np.minimum(noise >> 29, addresses) if self.style == SMALL else addresses + 1
            return encoded(codes, fraction, integers)

        # Parameters rise in the order of their declaration, as the ends of a range do.
        floats = (self.style + 1) * (1 + addresses) / (8.3 + addresses)
        integers = size + np.minimum(addresses, 4) * self.extent * wide
        if isinstance(role, Index):
            integers = (addresses + self.style) % role.length
        elif isinstance(role, tuple):
            integers = np.full(len(addresses), role[self.style % len(role)])
        elif role == "counter":  # each counts from 0, or through a range of its own
            floats, integers = 0 * floats, (addresses << 12) * wide
        elif role == "stride" and self.style == SPREAD:
            integers = 64 * (4096 + noise % 4096)
        return encoded(codes, floats, integers)


def _hash(numbers: np.ndarray) -> np.ndarray:
    x = (numbers + 1).astype(np.uint32)
    for multiplier in (0x9E3779B1, 0x85EBCA6B, 0xC2B2AE35):
        x = x * np.uint32(multiplier)
        x ^= x >> 15
    return x


def judge(trials: list[Trial]) -> Iterator[Sighting]:
    """The faults worth reporting. INVENTED is in the basis of those that other data might not have."""
    for key in dict.fromkeys(key for trial in trials if trial.style != SPREAD for key in trial.sightings):
        seen = [trial for trial in trials if key in trial.sightings]
        best = min((trial.sightings[key] for trial in seen), key=lambda sighting: sighting.basis.bit_count())
        missed = [trial for trial in trials if key not in trial.sightings]
        if best.rule in ("loop-cap", "step-limit"):  # a trial that was cut short does not acquit
            missed = [trial for trial in missed if trial.finished]
        is_ranged = best.basis & LOOSE or best.subject.startswith("Shift")  # a count is often one field of a word
        if is_ranged and missed and not any(_plain_race(best, trial) for trial in seen):
            continue
        yield best._replace(basis=best.basis | INVENTED) if any(trial.finished for trial in missed) else best


def _plain_race(sighting: Sighting, trial: Trial) -> bool:
    """Whether a read races with a write for another reason than sizes that make outputs overlap."""
    if sighting.race is None or sighting.race.between_writes:
        return False
    races = (other.race for other in trial.sightings.values() if other.subject == sighting.subject)
    overlapping = any(race and race.between_writes for race in races)
    return bool(sighting.basis & SCATTERED) or not overlapping
