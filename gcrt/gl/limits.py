"""What a device can do, and the profiles that stand in for smaller devices."""

from dataclasses import dataclass, field, fields, replace
from typing import NamedTuple

from ..core.errors import InvalidArgumentError
from .families import CAUTIOUS, Family

MIB = 1 << 20
LOOP_CAP = 65535  # llvmpipe before Mesa 25 silently stops looping after this many passes in one invocation


@dataclass(frozen=True)
class Limits:
    """The limits of a device or a profile. The defaults are what OpenGL ES 3.1 guarantees."""

    invocations: int = 128  # per work group
    group_size: tuple[int, int, int] = (128, 128, 64)
    group_count: tuple[int, int, int] = (65535, 65535, 65535)
    shared_bytes: int = 16384
    blocks: int = 4  # storage blocks per shader
    bindings: int = 4  # storage binding points
    block_bytes: int = 128 * MIB
    alignment: int = 256  # of a bound range's offset
    texels: int = 0  # of a buffer texture, which is an extension
    subgroup_size: int = 1  # neighbouring invocations that can shuffle values, which is an extension too

    @property
    def slots(self) -> int:
        """The storage blocks that one shader can have bound."""
        return min(self.blocks, self.bindings)

    def within(self, other: "Limits") -> "Limits":
        """The limits that satisfy both."""
        tighter: dict = {}
        for name in (f.name for f in fields(self)):
            a, b = getattr(self, name), getattr(other, name)
            stricter = max if name == "alignment" else min
            tighter[name] = tuple(map(stricter, a, b)) if isinstance(a, tuple) else stricter(a, b)
        if self.subgroup_size != other.subgroup_size:  # a smaller size is no looser bound, but another device
            tighter["subgroup_size"] = 1
        return Limits(**tighter)


# v3d (Raspberry Pi 4 and 5) and panfrost (Mali Bifrost and later) are what Mesa 25.0's drivers report.
PROFILES = {
    "es31-min": Limits(),
    "v3d": Limits(256, (256, 256, 256), shared_bytes=32768, blocks=16, bindings=16, alignment=4),
    "panfrost": Limits(256, (256, 256, 256), shared_bytes=32768, blocks=8, bindings=8, alignment=4, texels=1 << 16),
}


def profile_limits(name: str) -> Limits:
    if name not in PROFILES:
        raise InvalidArgumentError(f"there is no profile {name!r}; choose one of {', '.join(PROFILES)}")
    return PROFILES[name]


class Pick(NamedTuple):
    """One way to compute a problem: a kernel variant, by its name, and one of its tiles."""

    variant: str
    tile: tuple[int, ...]


@dataclass(frozen=True)
class Device:
    """All the facts about a device from which kernels are built. It is plain data, so that needs no GPU."""

    name: str = "OpenGL ES 3.1 minimum"
    version: str = ""
    limits: Limits = Limits()
    family: Family = CAUTIOUS  # whose kernels it gets
    cores: int = CAUTIOUS.cores  # the family's estimate, unless the driver tells
    software: bool = False  # whether it is a software renderer, whichever family's kernels it gets
    extensions: frozenset[str] = frozenset()
    halves_allowed: bool = False  # whether the plan's precision lets kernels multiply in halves
    tiles: dict[str, Pick] = field(default_factory=dict, compare=False)  # by problem; they override the costs

    @property
    def invocations_to_fill(self) -> int:
        return self.cores * self.family.core_invocations

    def of_family(self, family: Family) -> "Device":
        """The device with `family`'s kernels."""
        return replace(self, family=family, cores=family.cores, tiles={})
