"""What each kind of device offers to a shader."""

import warnings
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from ...core.errors import require
from ...gl import limits
from ...gl.context import Context, leaves_contexts
from ...gl.discovery import open_context
from ...gl.limits import MIB, Limits

DEVICE = "device"  # the profile of this machine
TYPICAL = "desktop-typical"

GivenLimits = Mapping[str, int | Sequence[int]]


class Profile(NamedTuple):
    """The limits of a kind of device. The first seven mean what they do in `Limits`."""

    invocations: int
    group_size: tuple[int, int, int]
    group_count: tuple[int, int, int]
    shared_bytes: int
    blocks: int
    bindings: int
    block_bytes: int
    images: int = 4  # in a shader, and units to bind them to
    textures: int = 16
    counter_bindings: int = 1
    uniform_blocks: int = 12
    uniform_bytes: int = 16384
    push_bytes: int = 256
    subgroup_sizes: tuple[int, ...] = (32, 8, 64)  # the usual one first
    is_es: bool = True
    counts_unused: bool = True  # whether a block or an image that the shader never touches takes a place

    @staticmethod
    def of(device: Limits, **others: Any) -> "Profile":
        return Profile(**{name: getattr(device, name) for name in Profile._fields if hasattr(device, name)}, **others)

    def with_limits(self, given: GivenLimits) -> "Profile":
        changed: dict[str, Any] = checked_limits(given)
        if "blocks" in changed:  # each needs a binding
            changed.setdefault("bindings", max(self.bindings, changed["blocks"]))
        return self._replace(**changed)


LIMIT_NAMES = Profile._fields[: Profile._fields.index("subgroup_sizes")]
_BY_AXIS = ("group_size", "group_count")

PROFILES = {
    "es31-min": Profile.of(limits.PROFILES["es31-min"]),
    "v3d": Profile.of(limits.PROFILES["v3d"], images=32, textures=24, counter_bindings=16, subgroup_sizes=(16,)),
    "panfrost": Profile.of(
        limits.PROFILES["panfrost"], images=32, textures=32, counter_bindings=8, subgroup_sizes=(16, 4, 8)
    ),
    # What OpenGL 4.5 guarantees
    "desktop": Profile.of(
        Limits(1024, (1024, 1024, 64), shared_bytes=32768, blocks=8, bindings=8, block_bytes=128 * MIB),
        images=8,
        counter_bindings=8,
        is_es=False,
    ),
    # Groups, shared memory and the sizes of blocks are a GeForce RTX 4070's, from its gpuinfo report in Khronos's
    # Vulkan-Profiles. The counts of blocks, bindings and images are OpenGL's, from Mesa's config.h.
    TYPICAL: Profile.of(
        Limits(1024, (1024, 1024, 64), (2**31 - 1, 65535, 65535), 49152, blocks=16, bindings=96, block_bytes=2**31),
        images=32,
        textures=32,
        counter_bindings=8,
        uniform_blocks=15,
        uniform_bytes=65536,
        is_es=False,
        counts_unused=False,
    ),
    # What Vulkan 1.0 guarantees
    "vulkan-min": Profile.of(Limits(), push_bytes=128, is_es=False),
}
PROFILE_NAMES = (*PROFILES, DEVICE)

# Under Vulkan, that report has 2^20 descriptors of each kind.
_TYPICAL_FOR_VULKAN = PROFILES[TYPICAL]._replace(blocks=2**20, images=2**20, textures=2**20, uniform_blocks=2**20)

# GL's names for the limits that gcrt's own kernels never come near
_QUERIES = {
    "images": 0x91BD,
    "textures": 0x91BC,
    "counter_bindings": 0x92DC,
    "uniform_blocks": 0x91BB,
    "uniform_bytes": 0x8A30,
}


def require_profile(name: str) -> None:
    require(name in PROFILE_NAMES, f"there is no profile {name!r}; choose one of {', '.join(PROFILE_NAMES)}")


def profile_named(name: str, is_vulkan: bool = False) -> Profile:
    require_profile(name)
    if name == DEVICE:
        return _default_device()
    return _TYPICAL_FOR_VULKAN if name == TYPICAL and is_vulkan else PROFILES[name]


@leaves_contexts
def device_profile(context: Context) -> Profile:
    with context:
        queried = {name: context.api.integer(query) for name, query in _QUERIES.items()}
    profile = Profile.of(context.device.limits, is_es=context.es, **queried)
    size = context.device.limits.subgroup_size
    return profile._replace(subgroup_sizes=(size,)) if size > 1 else profile


def quiet_context() -> Context:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that a software renderer is slow does not matter to the validator
        return open_context()


@cache
def _default_device() -> Profile:
    return device_profile(quiet_context())


def option_name(limit: str) -> str:
    return limit.replace("_", "-")


def checked_limits(given: GivenLimits) -> dict[str, Any]:
    """Returns the user's limits by the names of `Profile`'s fields, each with one number or with three."""
    checked: dict[str, Any] = {}
    for key, value in given.items():
        name = key.replace("-", "_")
        known = ", ".join(map(option_name, LIMIT_NAMES))
        require(name in LIMIT_NAMES, f"there is no limit {key!r}; choose from {known}")
        numbers = tuple(value) if isinstance(value, Sequence) else (value,)
        if name in _BY_AXIS and len(numbers) == 1:
            numbers *= 3
        count, wanted = (3, "one whole number, or three") if name in _BY_AXIS else (1, "one whole number")
        is_valid = len(numbers) == count and all(isinstance(number, int) and number >= 0 for number in numbers)
        require(is_valid, f"the limit {key} takes {wanted}, not {value!r}")
        checked[name] = numbers if name in _BY_AXIS else numbers[0]
    return checked
