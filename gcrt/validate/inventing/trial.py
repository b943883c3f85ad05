"""The values that one run makes up for what the user has not described."""

from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

from ..analysis.uses import Index, Role
from ..spirv.cells import encoded
from ..tracking.state import Key, Sighting


class Style(IntEnum):
    """The kind of values that a trial makes up. The first three look for faults, and the others confirm or acquit."""

    SMALL = 0  # sizes of 4, which end inside a group; integers from 0 to 7; floats from 0 to 1
    ROUND = 1  # sizes that the launch covers exactly; integers that all differ; floats from 0 to 1
    WIDE = 2  # sizes 4 to 8 times as large; integers of any bits; floats from -8 to 8
    EDGE = 3  # as SMALL, with sizes of 6
    ONES = 4  # every integer is 1, also one that is kept in a float's bits
    TWOS = 5  # the same with 2


@dataclass
class Trial:
    """One run's made-up values, and what it saw."""

    style: Style
    turn: int  # which of its values each flag or mode takes
    extent: int  # invocations along the longest axis of the launch
    unit: int = 4  # the bytes between addresses
    is_spread: bool = False  # whether strides are so large and unlike that no two rows overlap
    has_bit_casts: bool = False  # whether the shader reads the bits of floats
    is_covering: bool = False  # whether the launch is made to get past a real length
    used: bool = False  # whether any data had to be invented
    choices: int = 1  # the most values that any flag or mode has
    finished: bool = True
    sightings: dict[Key, Sighting] = field(default_factory=dict)
    lengths: set[tuple[int, ...]] = field(default_factory=set)  # the real ones of open arrays, and sizes of images
    lines: set[int] = field(default_factory=set)
    printed: list[str] = field(default_factory=list)
    results: dict[int, np.ndarray] = field(default_factory=dict)
    images: dict[str, np.ndarray] = field(default_factory=dict)

    def saw(self, rule: str) -> bool:
        return any(sighting.rule == rule for sighting in self.sightings.values())

    @property
    def _seed(self) -> int:
        return self.style if self.style <= Style.WIDE else 0

    @property
    def _size(self) -> int:
        return (4, self.extent, 4 * self.extent, 6, 1, 2)[self.style]

    def size(self) -> int:
        self.used = True
        return self._size

    def words(self, cells: np.ndarray, codes: np.ndarray, role: Role) -> np.ndarray:
        """Invents the words at `cells`, whose types are `codes`. One address gets the same word every time."""
        self.used = True
        addresses = cells if role == "data" else cells * self.unit // 4
        floats, integers = self._data(addresses) if role == "data" else self.parameters(addresses, role)
        is_tame = self.style in (Style.ONES, Style.TWOS)
        is_bit_pattern = is_tame and self.has_bit_casts and role != "extent"
        if isinstance(role, Index) or is_bit_pattern:  # a float indexes only by its bits
            floats = integers.astype(np.uint32).view(np.float32)
        return encoded(codes, floats, integers)

    def _data(self, addresses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        noise = _hash(addresses + (self._seed << 28))
        fraction = 0.05 + 0.9 * noise / 2.0**32
        if self.style == Style.WIDE:
            return 16 * fraction - 8, noise
        if self.style == Style.ROUND:
            return fraction, addresses + 1
        if self.style in (Style.ONES, Style.TWOS):
            return fraction, np.full(len(addresses), self._size)
        return fraction, np.minimum(noise >> 29, addresses)

    def parameters(self, positions: np.ndarray, role: Role) -> tuple[np.ndarray, np.ndarray]:
        """Invents uniforms, both as floats and as integers. They rise in their order, as the ends of a range do."""
        wide = self.style == Style.WIDE
        floats = (self._seed + 1) * (1 + positions) / (8.3 + positions)
        integers = self._size + np.minimum(positions, 4) * self.extent * wide
        if isinstance(role, Index):
            integers = (positions + self._seed) % role.length
        elif isinstance(role, tuple):
            self.choices = max(self.choices, len(role))
            integers = np.full(len(positions), role[self.turn % len(role)])
        elif role == "extent":  # a size that is kept in a float
            floats = integers.astype(float)
        elif role == "counter":  # each counts from 0, or through a range of its own
            floats, integers = 0 * floats, (positions << 12) * wide
        elif role == "stride" and self.is_spread:
            integers = 64 * (4096 + _hash(positions + (3 << 28)) % 4096)
        return floats, integers


def _hash(numbers: np.ndarray) -> np.ndarray:
    x = (numbers + 1).astype(np.uint32)
    for multiplier in (0x9E3779B1, 0x85EBCA6B, 0xC2B2AE35):
        x = x * np.uint32(multiplier)
        x ^= x >> 15
    return x
