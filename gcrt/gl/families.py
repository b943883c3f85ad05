"""What OpenGL does not report about a GPU, for each family that gcrt knows by its renderer's name."""

import os
import re
from dataclasses import dataclass, replace
from typing import Literal

from ..core.errors import require


@dataclass(frozen=True)
class Family:
    """The facts by which kernels are chosen. The defaults are the cautious ones, for a GPU that gcrt does not know."""

    name: str
    renderers: str  # a regular expression, found anywhere in GL_RENDERER whatever the case
    registers: int = 59  # how many 32-bit registers an invocation can use before the compiler spills
    lean_registers: int = 48  # the same for a loop of nothing but loads and products
    spills_if_unrolled: bool = True  # whether its compiler starts all of a loop's loads at once, with no room for them
    loads_in_flight: int = 2  # the most vectors that a kernel loads from separate places before it uses one
    spare_sums: int = 1  # vectors for which a product has registers left, to add up a long sum in blocks
    largest_group: int = 256  # the most invocations in a group; in a larger one, each would have fewer registers
    roomy_group: int = 1024  # in a group of more invocations, each gets only half of `registers`
    cost_model: Literal["loads", "cycles", "seconds"] = "loads"  # the unit of a tile's price
    weights_cost: int = 4  # how many vector loads it costs to load a 4x4 block that a whole group shares
    branches_freely: bool = True  # whether a loop that only some invocations enter is as quick as any other
    smallest_group: int = 64  # the fewest invocations that leave none of a core's lanes idle
    slow_integers: bool = True  # whether it is quicker to convert bytes and multiply them as floats
    pairs_halves: bool = False  # whether `mediump` products run two at a time, and overflow to infinity
    shared_memory: bool = False  # whether `shared` memory is on the chip, and not ordinary memory
    reuses_shared_memory: bool = False  # where it is not on the chip: whether the driver allocates it only once
    unified_memory: bool = False  # whether kernels reach memory that the host has mapped as fast as any other
    textures_from: int | None = None  # the operations and bytes from which a launch reads through buffer textures
    work_budget: int = 1 << 27  # operations and bytes in one job: a quarter of a 500 ms watchdog, at 1 GFLOP/s
    cores: int = 2  # how many cores a small GPU of the family has
    core_invocations: int = 512  # how many invocations it takes to fill one core
    core_registers: int = 0  # how many registers one group can count on, to keep weights from step to step
    core_cache: int = 0  # bytes that a core can read again and again without going further
    runs_in_turn: bool = False  # whether a group's invocations take turns, so that more of them finish no sooner
    regular_subgroups: bool = False  # whether a subgroup is known to be a run of invocations, of the reported size
    is_software: bool = False  # whether it is no GPU at all, but runs on the host's cores
    is_discrete: bool = False  # whether it has memory of its own, as the faster of a machine's two GPUs does
    loss_is_reset: bool = False  # whether the driver runs every dispatch unless the GPU is reset
    rounds_halves: bool = False  # whether packHalf2x16 is known to round to the nearest, which GLSL leaves open
    caches_programs: bool = False  # whether its driver is known to cache a program as soon as it is linked


NVIDIA = Family(
    "nvidia",
    r"NVIDIA|/PCIe/",
    registers=255,
    spills_if_unrolled=False,
    loads_in_flight=16,
    spare_sums=8,
    largest_group=1024,
    cost_model="cycles",
    pairs_halves=True,
    shared_memory=True,
    work_budget=1 << 40,
    cores=128,
    regular_subgroups=True,
    core_registers=1 << 16,
    core_cache=160 << 10,
    is_discrete=True,
    loss_is_reset=True,
    rounds_halves=True,
    caches_programs=True,
)
SOFTWARE = Family(
    "software",
    r"llvmpipe|softpipe|software|Basic Render",
    registers=255,  # to spill is to use the stack, which costs little beside a load
    spills_if_unrolled=False,
    loads_in_flight=16,
    spare_sums=32,
    largest_group=1024,
    cost_model="seconds",
    reuses_shared_memory=True,
    runs_in_turn=True,
    textures_from=1 << 18,  # it checks a storage load lane by lane
    unified_memory=True,
    work_budget=1 << 40,
    cores=os.cpu_count() or 1,
    is_software=True,
)
CAUTIOUS = Family("cautious", r"")
ADRENO = Family(
    "adreno",
    r"Adreno|\bFD[A-Z]?\d|freedreno|Qualcomm",
    registers=76,
    lean_registers=85,
    shared_memory=True,
    unified_memory=True,
    textures_from=0,  # its compiler splits the storage load of a vector into four
    work_budget=1 << 29,
)
# OpenGL on top of another interface. The renderer names the chip, but the compiler, memory and watchdog differ.
_LAYERED = Family("layered", r"\b(D3D12|zink|virgl|ANGLE|SVGA3D)\b")

_INTEL = Family(
    "intel",
    r"Intel",
    smallest_group=16,
    registers=76,
    lean_registers=85,
    weights_cost=1,
    shared_memory=True,
    unified_memory=True,
    work_budget=1 << 31,
    cores=8,
)
_AMD = Family(
    "amd",
    r"AMD|Radeon",
    registers=128,
    lean_registers=128,
    loads_in_flight=4,
    pairs_halves=True,
    weights_cost=1,
    shared_memory=True,
    work_budget=1 << 31,
    cores=8,
)
_AMD_INTEGRATED = (
    r"\b(sumo|palm|aruba|kaveri|kabini|mullins|carrizo|stoney|raven|picasso|renoir|vangogh|rembrandt|yellow_carp"
    r"|raphael|mendocino|phoenix|strix|krackan|gorgon|gfx90[29c]|gfx1013|gfx103[3567]|gfx1103|gfx115\d)"
    r"|Radeon\S* (\d{3}M|\d{4}S)\b|Radeon\(TM\) (Vega \d+ )?Graphics"  # where a name tells no chip
)
_INTEL_DISCRETE = r"\((DG\d|SG1|ATS-M|PVC|BMG)|Intel.*(Data Center GPU|Xe MAX|Arc\S* (Pro )?(A\d\d|B[5-9]\d))"
_BEFORE_VOLTA = r"\b(GTX |GeForce (GT |MX)?)(\d{3}|10\d\d)(?!\d)|\b(Quadro|Tesla) [KMP]\d|TITAN X"
_TEGRA = r"\bTegra|NVIDIA.*/integrated"

# The first row that matches counts, so a special case stands before its general one.
FAMILIES = {
    family.name: family
    for family in (
        Family("swiftshader", r"SwiftShader", is_software=True),  # it takes minutes over llvmpipe's large tiles
        SOFTWARE,
        _LAYERED,
        Family(
            "videocore",
            r"V3D|VideoCore",
            weights_cost=1,
            branches_freely=False,
            smallest_group=16,
            slow_integers=False,
            unified_memory=True,
            cores=1,
        ),
        Family(
            "mali-midgard",
            r"Mali[- ]?T\d",
            registers=49,
            lean_registers=0,
            loads_in_flight=1,
            roomy_group=64,
            unified_memory=True,
        ),
        Family("mali", r"Mali|Immortalis", registers=60, lean_registers=60, unified_memory=True),
        ADRENO,
        replace(ADRENO, name="apple", renderers=r"\bApple\b", cores=7, textures_from=None),
        replace(
            _INTEL, name="intel-discrete", renderers=_INTEL_DISCRETE, unified_memory=False, cores=32, is_discrete=True
        ),
        _INTEL,
        replace(_AMD, name="amd-integrated", renderers=_AMD_INTEGRATED, unified_memory=True, cores=6),
        replace(_AMD, is_discrete=True),
        replace(NVIDIA, name="nvidia-tegra", renderers=_TEGRA, work_budget=1 << 31, cores=8, is_discrete=False),
        replace(NVIDIA, name="nvidia-pre-volta", renderers=_BEFORE_VOLTA, pairs_halves=False),
        NVIDIA,
        CAUTIOUS,
    )
}


def family_of(renderer: str, vendor: str | None = None) -> Family:
    """Return the family that GL_RENDERER names, or failing that GL_VENDOR.

    Without a `vendor`, the driver is taken to be the chip maker's own.
    """
    family = _matches(renderer)[0]
    if vendor is None:
        return family
    if family is CAUTIOUS:
        family = _matches(vendor)[0]
    if family.name.startswith(NVIDIA.name) and not is_nvidias_driver(vendor):
        budget = min(family.work_budget, _AMD.work_budget)
        family = replace(family, work_budget=budget, pairs_halves=False)
        return replace(family, loss_is_reset=False, rounds_halves=False, caches_programs=False)
    return family


def chip_of(renderer: str) -> Family:
    """The family of the GPU itself, even under a layered driver."""
    return next(family for family in _matches(renderer) if family is not _LAYERED)


def is_nvidias_driver(vendor: str) -> bool:
    return vendor.startswith("NVIDIA")


def _matches(name: str) -> list[Family]:
    return [family for family in FAMILIES.values() if re.search(family.renderers, name, re.IGNORECASE)]


def family_named(name: str) -> Family:
    require(name in FAMILIES, f"there is no GPU family {name!r}; choose one of {', '.join(FAMILIES)}")
    return FAMILIES[name]
