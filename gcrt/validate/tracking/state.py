"""What every part of a checked run shares: the invocations, which of them are active, and the faults seen so far."""

from typing import NamedTuple

import numpy as np

from ...runtime.source import Source
from ..findings import place
from ..spirv.module import Module
from .values import GROUPS, NEVER_WRITTEN, Poison

Mask = np.ndarray | None  # which invocations take part; None for all


class Race(NamedTuple):
    """What a sighting of a race says of its second access."""

    other_line: int
    between_writes: bool


Key = tuple[str, int, str, Race | None]  # equal for the sightings of one fault


class Sighting(NamedTuple):
    """A fault as one run saw it, before it is weighed against other runs."""

    rule: str
    line: int
    subject: str  # a variable or an operation
    message: str
    basis: int
    race: Race | None = None

    @property
    def key(self) -> Key:
        return self.rule, self.line, self.subject, self.race


class RunState:
    """The state of one run, in which a batch of whole work groups advances in lockstep.

    The batch's invocations are numbered from 0, group after group.
    """

    def __init__(
        self, source: Source, module: Module, groups: tuple[int, ...], subgroup_size: int, schedule: str = "lockstep"
    ) -> None:
        self.source = source
        self.schedule = schedule  # under "serial", each batch is one group
        self.cell = module.cell
        self.subgroup_size = subgroup_size
        self.local_size = module.local_size
        self.groups = groups
        self.group_size = module.invocations
        self.sightings: dict[Key, Sighting] = {}
        self.calls: list[int] = []  # the lines of the calls in progress
        self.lines: set[int] = set()  # those that ran
        self.printed: list[str] = []
        self.print_from: tuple[int, int] | None = None  # the only group and invocation that print
        self.constant_basis: dict[int, int] = {}  # of the constants whose values are invented
        self._hazards: list[Sighting] = []
        self._hazard_numbers: dict[tuple[Key, int], int] = {}

    def begin(self, first_group: int, count: int) -> None:
        """Starts a batch of `count` groups."""
        self.first_group = first_group
        self.group_count = count
        self.width = count * self.group_size
        self.invocation = np.arange(self.width)
        self.batch_group, self.local_index = np.divmod(self.invocation, self.group_size)
        self.group = first_group + self.batch_group
        self.mask: Mask = None
        self.alone = True  # no other invocation waits inside the current function
        self.changes = 0  # how many instructions have changed memory that is shared
        self.control = 0  # the basis of the branches that parted the active invocations from the rest

    def active(self, among: np.ndarray) -> Mask:
        """Returns `among`, which has a row for each scalar, without the inactive invocations.

        None means nothing is left.
        """
        if self.mask is not None and np.count_nonzero(among):
            among = among * self.mask
        return among if np.count_nonzero(among) else None

    def first(self, among: np.ndarray) -> tuple[int, int]:
        """Returns the row and the invocation of the earliest invocation that `among` marks."""
        invocation, row = np.argwhere(among.T)[0]
        return int(row), int(invocation)

    def has_company(self, invocations: np.ndarray) -> bool:
        """Whether any two of these sorted invocations are in one group."""
        return not np.diff(self.group[invocations]).all()

    def name_in_group(self, group: int, local_index: int) -> str:
        return f"invocation {_coordinates(local_index, self.local_size)} of group {_coordinates(group, self.groups)}"

    def name_of(self, invocation: int) -> str:
        return self.name_in_group(self.group[invocation], self.local_index[invocation])

    def basis_of(self, invocation: int) -> int:
        """Returns what a fault in this invocation rests on. One in a later group would vanish with fewer groups."""
        return self.control | (GROUPS if self.group[invocation] else 0)

    def place(self, line: int, seen_from: int) -> str:
        return place(self.source, line, seen_from)

    def callers(self, line: int) -> str:
        return f" (called from {', '.join(self.place(at, line) for at in self.calls[::-1])})" if self.calls else ""

    def report(self, sighting: Sighting) -> None:
        """Records a fault. Of several sightings of one fault, it keeps the one that rests on the fewest inventions."""
        known = self.sightings.get(sighting.key)
        if known is None or sighting.basis.bit_count() < known.basis.bit_count():
            self.sightings[sighting.key] = sighting

    def hazard(self, sighting: Sighting) -> int:
        """Returns the number of a poison, which reports `sighting` if a value that has it ever decides something."""
        key = (sighting.key, sighting.basis)
        if key not in self._hazard_numbers:
            self._hazards.append(sighting)
            self._hazard_numbers[key] = len(self._hazards)
        return self._hazard_numbers[key]

    def loaded(self, poison: np.ndarray, name: str, line: int, basis: int) -> Poison:
        """Returns the poison of a load from memory that holds `poison`. Unwritten memory becomes a hazard here."""
        if (live := self.active(poison)) is None:
            return None
        unset = live == NEVER_WRITTEN
        if not unset.any():
            return live.copy()
        invocation = self.first(unset)[1]
        what = "an out parameter" if name == "param" else f"`{name}`"
        message = f"{what} is uninitialised when {self.name_of(invocation)} reads it"
        hazard = self.hazard(Sighting("uninitialised", line, name, message, basis | self.basis_of(invocation)))
        return np.where(unset, hazard, live)

    def decide(self, poison: np.ndarray, line: int, what: str) -> None:
        """Reports the hazards in `poison`, as its value now becomes `what`, such as "an index"."""
        if (live := self.active(poison)) is not None:
            for number in np.unique(live[live > 0]):
                hazard = self._hazards[number - 1]
                consequence = f"; the value becomes {what} at {self.place(line, hazard.line)}"
                self.report(hazard._replace(message=hazard.message + (consequence if line != hazard.line else "")))


def _coordinates(index: int, sizes: tuple[int, ...]) -> str:
    if sizes[1] == sizes[2] == 1:
        return str(index)
    x, y, z = np.unravel_index(index, sizes, order="F")
    return f"({x}, {y})" if sizes[2] == 1 else f"({x}, {y}, {z})"
