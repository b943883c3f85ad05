"""What a shader is launched with, and the names by which a user sets each part."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from ..core.errors import InvalidArgumentError, require
from ..core.types import as_array, group_counts
from .analysis.addresses import Addresses
from .formulas import LengthFormula
from .spirv.module import Module, Variable
from .spirv.types import Type

MAX_BUFFER_WORDS = 1 << 28
SUBGROUP_SIZES = (1, 2, 4, 8, 16, 32, 64, 128)
SCHEDULES = ("lockstep", "serial")


class Bound(NamedTuple):
    """A range of an array of words. Ranges of one array alias, as those of one GL buffer do."""

    words: np.ndarray
    first: int
    size: int
    spare: int = 0  # the bytes of the last word that lie beyond the buffer


@dataclass(frozen=True)
class Launch:
    """A description of how the host launches a shader. The validator invents whatever is left out.

    A finding that rests on something invented is a warning. Giving the real value clears it, or makes it an error.

    - `groups` is the number of work groups along x, y and z.
    - `buffers` maps a block's name, instance name or binding to an array of its contents, or to the length of its open
      array. A length is a number, or a formula of uniforms such as `"width*height"`.
    - `uniforms` maps the name of a uniform, a member of a uniform block or a push constant to its numbers. Matrices go
      by column.
    - `images` maps the name of an image or a texture to an array of its contents, or to its size `(x, y, z)`.
    - `constants` maps the name or the number of a specialization constant to its value.
    - `subgroup_size` is a power of two up to 128. By default the profile's sizes are tried.
    - `local_size` is the size of a work group, for a shader whose host supplies it.
    - `schedule` is `"lockstep"` to run the groups side by side, or `"serial"` to run them one after another. By default
      both are tried where that can matter.
    - `print_from` is a pair of a group and an invocation, whose `debugPrintfEXT` calls are then the only ones that
      print.
    """

    groups: tuple[int, int, int] | None = None
    buffers: Mapping[str | int, int | str | np.ndarray | Bound] = field(default_factory=dict)
    uniforms: Mapping[str, object] = field(default_factory=dict)
    images: Mapping[str, tuple[int, ...] | np.ndarray] = field(default_factory=dict)
    constants: Mapping[Any, Any] = field(default_factory=dict)
    subgroup_size: int | None = None
    local_size: tuple[int, int, int] | None = None
    schedule: Literal["lockstep", "serial"] | None = None
    print_from: tuple[int, int] | None = None

    def checked(self) -> "Launch":
        """Returns this launch with three numbers for each count and a length or an array for each buffer, or raises."""
        require(
            self.subgroup_size in (None, *SUBGROUP_SIZES),
            f"subgroup_size is {self.subgroup_size!r}; give 1, 2, 4, ... 128",
        )
        require(self.schedule in (None, *SCHEDULES), f"schedule is {self.schedule!r}; give lockstep or serial")
        groups, local_size = _three_counts("groups", self.groups), _three_counts("local_size", self.local_size)
        buffers = {name: _length_or_contents(name, given) for name, given in self.buffers.items()}
        return replace(self, groups=groups, local_size=local_size, buffers=buffers)

    def buffer(self, variable: Variable, instance: int) -> int | str | np.ndarray | Bound | None:
        """Returns what is given for a block, under any of its names."""
        return next((self.buffers[key] for key in _block_names(variable, instance) if key in self.buffers), None)

    def size(self, variable: Variable, instance: int, unit: int) -> int | None:
        """Returns the number of cells that are bound to a block, or None if that is unknown."""
        given = self.buffer(variable, instance)
        block = variable.block
        if isinstance(given, Bound):
            return (4 * given.size - given.spare) // unit
        if isinstance(given, np.ndarray):
            return len(bytes_of(given, block)) // unit
        if not (array := block.open_array):
            return block.span
        return array.offset + given * array.type.stride if isinstance(given, int) else None

    @property
    def has_formulas(self) -> bool:
        """Whether any buffer's length is a formula of uniforms."""
        return any(isinstance(given, str) for given in self.buffers.values())

    @property
    def is_real(self) -> bool:
        """Whether this is a real dispatch, whose results count and whose constants keep their defaults."""
        return any(isinstance(given, Bound) for given in self.buffers.values())


def _three_counts(what: str, given: Any) -> tuple[int, int, int] | None:
    if given is None:
        return None
    counts = group_counts(given)
    require(min(counts) > 0, f"{what} is {given!r}; give one to three positive whole numbers")
    return counts


def _length_or_contents(name: str | int, given: object) -> int | str | np.ndarray | Bound:
    if isinstance(given, str):
        formula = LengthFormula(given)
        return given if formula.names else formula.value({})
    if isinstance(given, np.ndarray | Bound):
        return given
    array = as_array(given, f"the buffer {name}")
    if array.ndim:
        return array
    require(array.dtype.kind in "iu" and array >= 0, f"the buffer {name} is {given!r}; give a length or an array")
    return int(array)


class LaunchKeys(NamedTuple):
    """The keys of a `Launch` that mean something to a shader."""

    buffers: set[str | int]
    uniforms: set[str]
    images: set[str]
    constants: set[str | int]


def accepted_names(module: Module) -> LaunchKeys:
    """Returns every name by which a `Launch` can set something in this module."""
    blocks = [variable for variable in module.declared("buffer", "uniform", "push") if not variable.loose]
    numbers = module.specialized.values()
    return LaunchKeys(
        {name for variable in blocks for k in range(variable.instances) for name in _block_names(variable, k)}
        | Addresses(module).names(),
        {name for variable in module.declared("uniform", "push") for name, _, _ in uniform_parts(variable)},
        {
            name
            for variable in module.declared("image")
            for k in range(variable.instances)
            for name in image_names(variable, k)
        },
        {*numbers, *map(str, numbers), *(module.names[each] for each in module.specialized if each in module.names)},
    )


def refuse_unknown_names(launch: Launch, accepted: Sequence[LaunchKeys]) -> None:
    """Raises if the launch sets something that none of the shaders has."""
    for attribute, kind in zip(LaunchKeys._fields, ("block", "uniform", "image", "constant")):
        known = {name for names in accepted for name in getattr(names, attribute)}
        for name in getattr(launch, attribute):
            if name not in known:
                listed = ", ".join(sorted({str(each) for each in known if "[" not in str(each)})) or "none"
                raise InvalidArgumentError(f"there is no {kind} {name!r}; the names are: {listed}")


def image_names(variable: Variable, instance: int) -> list[str]:
    return [f"{variable.name}[{instance}]", variable.name]


def _block_names(variable: Variable, instance: int) -> list[str | int]:
    if variable.space == "referent":  # what a buffer reference points to
        return [variable.name]
    names = variable.names(instance)
    if variable.type.kind == "array":  # a name without an index stands for every instance
        names += filter(None, (variable.block.name, variable.name))
    binding = variable.binding + instance
    return [*names, binding, str(binding)] if variable.space == "buffer" else [*names]


def bytes_of(array: np.ndarray, block: Type) -> np.ndarray:
    """Returns an array's bytes, padded to whole words. 64-bit numbers are narrowed unless the block has such."""
    require(array.dtype.kind in "fiubV" and array.size, f"the array for {block.name} must hold numbers")
    held = block.open_array.type.item if block.open_array else block
    if array.dtype.kind in "fiu" and array.itemsize == 8 and held.dtype.itemsize < 8:
        floats = (held.codes == "f").all() if len(block.members) == 1 else array.dtype.kind == "f"
        array = array.astype(np.float32) if floats else array.astype(np.int64).astype(np.uint32)
    data = np.ascontiguousarray(array, array.dtype.newbyteorder("=")).reshape(-1).view(np.uint8)
    return np.pad(data, (0, -len(data) % 4)) if len(data) % 4 else data


def uniform_parts(variable: Variable) -> Iterator[tuple[str, Type, int]]:
    """Yields every name by which a part of a uniform block can be set, with its type and offset."""
    prefixes = {"", *(f"{name}." for name in (variable.block.name, variable.name) if name and not variable.loose)}
    parts = [(member.name, member.type, member.offset) for member in variable.block.members]
    while parts:
        name, held, offset = parts.pop()
        yield from ((prefix + name, held, offset) for prefix in prefixes)
        parts += [(f"{name}.{member.name}", member.type, offset + member.offset) for member in held.members]
        if held.kind == "array" and held.count <= 1024:
            parts += [(f"{name}[{k}]", held.item, offset + k * held.stride) for k in range(held.count)]
