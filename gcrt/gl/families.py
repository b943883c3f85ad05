"""What OpenGL does not report about a GPU, for each family that gcrt knows by its renderer's name."""

import os
import re
from dataclasses import dataclass, replace

from ..core.errors import require


@dataclass(frozen=True)
class Family:
    """The defaults are the cautious ones, for a GPU that gcrt does not know."""

    name: str
    renderers: str  # a regular expression, found anywhere in GL_RENDERER whatever the case
    registers: int = 59  # of 32 bits, that a kernel can plan on for one invocation before the compiler spills
    weights_cost: int = 4  # of loading a 4x4 block that a whole group shares, in loads of one vector each
    shared_memory: bool = False  # whether that is on the chip; elsewhere it is ordinary memory under another name
    unified_memory: bool = False  # whether kernels reach memory that the host has mapped as fast as any other
    work_budget: int = 1 << 27  # operations and bytes in one job: a quarter of a 500 ms watchdog, at 1 GFLOP/s
    cores: int = 2  # in a small member; each takes about 512 invocations to fill
    loss_is_reset: bool = False  # whether the driver runs every dispatch unless the GPU is reset
    rounds_halves: bool = False  # whether packHalf2x16 is known to round to the nearest, which GLSL leaves open
    caches_programs: bool = False  # whether its driver is known to cache a program as soon as it is linked

    @property
    def is_frugal(self) -> bool:
        """Whether kernels must ration their registers: few sums and loads at a time, and loops that stay loops."""
        return self.registers < 255

    @property
    def is_wide(self) -> bool:
        """Whether a small network leaves most cores idle, so that sums are split and dispatches are merged."""
        return self.shared_memory and not self.is_frugal

    @property
    def loads_in_flight(self) -> int:
        """The most vectors that a kernel loads from separate places before it uses one."""
        return self.registers // 28 if self.is_frugal else 16


NVIDIA = Family(
    "nvidia",
    r"NVIDIA|/PCIe/",
    registers=255,
    shared_memory=True,
    work_budget=1 << 40,
    cores=128,
    loss_is_reset=True,
    rounds_halves=True,
    caches_programs=True,
)
SOFTWARE = Family(
    "software",
    r"llvmpipe|softpipe|SwiftShader|software|Basic Render",
    registers=255,  # to spill is to use the stack, which costs little beside a load
    unified_memory=True,
    work_budget=1 << 40,
    cores=os.cpu_count() or 1,
)
CAUTIOUS = Family("cautious", r"")

_INTEL = Family(
    "intel",
    r"Intel",
    registers=76,
    weights_cost=1,
    shared_memory=True,
    unified_memory=True,
    work_budget=1 << 31,
    cores=8,
)
_AMD = Family("amd", r"AMD|Radeon", registers=128, weights_cost=1, shared_memory=True, work_budget=1 << 31, cores=8)
_AMD_INTEGRATED = r"kaveri|kabini|carrizo|stoney|raven|renoir|vangogh|rembrandt|raphael|phoenix|gfx1103|gfx115\d"

# The first row that matches counts, so a special case stands before its general one.
FAMILIES = {
    family.name: family
    for family in (
        SOFTWARE,
        Family("videocore", r"V3D|VideoCore", weights_cost=1, unified_memory=True, cores=1),
        Family("mali-midgard", r"Mali[- ]?T\d", registers=49, unified_memory=True),
        Family("mali", r"Mali|Immortalis", registers=60, unified_memory=True),
        Family("adreno", r"Adreno|\bFD\d", registers=76, shared_memory=True, unified_memory=True, work_budget=1 << 29),
        replace(_INTEL, name="intel-discrete", renderers=r"\((DG\d|BMG)", unified_memory=False, cores=32),
        _INTEL,
        replace(_AMD, name="amd-integrated", renderers=_AMD_INTEGRATED, unified_memory=True, cores=6),
        _AMD,
        replace(NVIDIA, name="nvidia-tegra", renderers=r"Tegra", work_budget=1 << 31, cores=8),
        NVIDIA,
        CAUTIOUS,
    )
}


def family_of(renderer: str) -> Family:
    return next(family for family in FAMILIES.values() if re.search(family.renderers, renderer, re.IGNORECASE))


def family_named(name: str) -> Family:
    require(name in FAMILIES, f"there is no GPU family {name!r}; choose one of {', '.join(FAMILIES)}")
    return FAMILIES[name]
