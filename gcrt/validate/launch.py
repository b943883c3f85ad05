"""What a shader is launched with, and how that becomes the memory of a checked run."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from ..core.errors import InvalidArgumentError, require
from ..core.types import as_array, group_counts
from .images import Image
from .invent import Trial
from .memory import Memory, Range
from .numbers import cells_of
from .ordering import Order
from .spirv import Module, Variable
from .state import RunState
from .types import Type
from .values import sparse_zeros

_KEPT_WORDS = 1 << 24  # of an array of invented length
MAX_BUFFER_WORDS = 1 << 28
SUBGROUP_SIZES = (1, 2, 4, 8, 16, 32, 64, 128)
SCHEDULES = ("lockstep", "serial")


class Bound(NamedTuple):
    """A range of an array of words. Ranges of one array alias, as those of one GL buffer do."""

    words: np.ndarray
    first: int
    size: int


@dataclass(frozen=True)
class Launch:
    """Whatever is left out is invented.

    `buffers` maps a block's name, instance name or binding to its contents, or to the length of its open array.
    That length is a number, or a formula of uniforms such as "width*height".
    `uniforms` maps the name of a uniform, of a member of a uniform block or of a push constant to its scalars.
    `images` maps the name of an image or a texture to its contents, or to its size (x, y, z).
    `constants` maps the name or the number of a specialization constant to its value.
    `local_size` is for a shader whose host supplies it.
    `schedule` says whether the groups run together or one after another. With none, both are tried.
    `print_from` is the group and the invocation whose printf calls are heard, if not all are.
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
        """A user's launch with three group counts, and an int or an array for each buffer."""
        require(
            self.subgroup_size in (None, *SUBGROUP_SIZES),
            f"subgroup_size is {self.subgroup_size!r}; give 1, 2, 4, ... 128",
        )
        require(self.schedule in (None, *SCHEDULES), f"schedule is {self.schedule!r}; give lockstep or serial")
        groups, local_size = _three_counts("groups", self.groups), _three_counts("local_size", self.local_size)
        buffers = {name: _length_or_contents(name, given) for name, given in self.buffers.items()}
        return replace(self, groups=groups, local_size=local_size, buffers=buffers)

    def buffer(self, variable: Variable, instance: int) -> int | str | np.ndarray | Bound | None:
        return next((self.buffers[key] for key in _block_names(variable, instance) if key in self.buffers), None)

    def size(self, variable: Variable, instance: int, unit: int) -> int | None:
        """The cells bound to a block, if that is known."""
        given = self.buffer(variable, instance)
        block = variable.block
        if isinstance(given, Bound):
            return 4 * given.size // unit
        if isinstance(given, np.ndarray):
            return len(_bytes(given, block)) // unit
        if not (array := block.open_array):
            return block.span
        return array.offset + given * array.type.stride if isinstance(given, int) else None


def _three_counts(what: str, given: Any) -> tuple[int, int, int] | None:
    if given is None:
        return None
    counts = group_counts(given)
    require(min(counts) > 0, f"{what} is {given!r}; give one to three positive whole numbers")
    return counts


def _length_or_contents(name: str | int, given: object) -> int | str | np.ndarray | Bound:
    if isinstance(given, str | np.ndarray | Bound):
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
    blocks = [variable for variable in module.declared("buffer", "uniform", "push") if not variable.loose]
    numbers = module.specialized.values()
    return LaunchKeys(
        {name for variable in blocks for k in range(variable.instances) for name in _block_names(variable, k)},
        {name for variable in module.declared("uniform", "push") for name, _, _ in _uniforms(variable)},
        {
            name
            for variable in module.declared("image")
            for k in range(variable.instances)
            for name in _image_names(variable, k)
        },
        {*numbers, *map(str, numbers), *(module.names[each] for each in module.specialized if each in module.names)},
    )


def refuse_unknown_names(launch: Launch, accepted: Sequence[LaunchKeys]) -> None:
    for attribute, kind in zip(LaunchKeys._fields, ("block", "uniform", "image", "constant")):
        known = {name for names in accepted for name in getattr(names, attribute)}
        for name in getattr(launch, attribute):
            if name not in known:
                listed = ", ".join(sorted({str(each) for each in known if "[" not in str(each)})) or "none"
                raise InvalidArgumentError(f"there is no {kind} {name!r}; the names are: {listed}")


def bind(
    module: Module, launch: Launch, trial: Trial, state: RunState, order: Order
) -> tuple[dict[int, list], dict[int, Memory]]:
    """What every block and image is bound to, and the memory made from each `Bound` array, by the array's id."""
    writers = (at for at in module.instructions() if at.name == "Store" or at.name.startswith("Atomic"))
    written = {module.root(at.operands[0]) for at in writers}
    copies: dict[int, Memory] = {}
    descriptors: dict[tuple, Range] = {}  # Vulkan lets several blocks describe one buffer

    def image(variable: Variable, instance: int) -> Image:
        given = next((launch.images[name] for name in _image_names(variable, instance) if name in launch.images), None)
        made = Image.of(given, variable.block, variable.name, state, trial.words)
        if variable.block.is_storage:
            made.memory.watch(order, "image", lambda word: "")
        return made

    def block(variable: Variable, instance: int) -> Range:
        bound = new_range(variable, instance)
        if module.is_vulkan and variable.space == "buffer" and launch.buffer(variable, instance) is None:
            first = descriptors.setdefault((variable.set, variable.binding, instance), bound)
            bound = bound._replace(memory=first.memory) if len(first.memory.words) >= len(bound.memory.words) else bound
        if variable.id in written:
            bound.memory.watch(order, "buffer", lambda cell: f" at byte {module.unit * cell} of the buffer")
        return bound

    def new_range(variable: Variable, instance: int) -> Range:
        given, size = launch.buffer(variable, instance), launch.size(variable, instance, module.unit)
        if isinstance(given, Bound):
            if id(given.words) not in copies:
                copies[id(given.words)] = _holding(given.words.view(np.uint8), module, state)
            return Range(copies[id(given.words)], 4 * given.first // module.unit, size)
        if isinstance(given, np.ndarray):
            return Range(_holding(_bytes(given, variable.block), module, state), 0, size)
        if variable.space in ("uniform", "push"):
            return Range(_uniform_memory(variable, launch, trial, state), 0, size)
        cells = sparse_zeros(_KEPT_WORDS if size is None else max(size, 1), module.cell)
        return Range(Memory(state, cells, trial.words), 0, size)

    variables = module.declared("buffer", "uniform", "push", "counter", "image")
    made = {v.id: [(image if v.space == "image" else block)(v, k) for k in range(v.instances)] for v in variables}
    return made, copies


def _holding(data: np.ndarray, module: Module, state: RunState) -> Memory:
    """Each cell has the bytes from its address on, as many as fit, so that a scalar of any size finds its own."""
    if module.unit == module.cell.itemsize:
        return Memory(state, data.view(module.cell).copy())
    padded = np.pad(data, (0, module.cell.itemsize))
    memory = Memory(state, np.ndarray(len(data) // module.unit, module.cell, padded.data, 0, (module.unit,)).copy())
    memory.stored = np.zeros(len(memory.words), np.uint8)
    return memory


def words_after(memory: Memory, before: np.ndarray, unit: int) -> np.ndarray:
    """A `Bound` array's words after the run."""
    if memory.stored is None:
        return memory.words
    data = before.view(np.uint8).copy()
    for byte in range(memory.words.itemsize):
        (cells,) = np.nonzero(memory.stored > byte)
        data[unit * cells + byte] = (memory.words[cells] >> 8 * byte) & 255
    return data.view(np.uint32)


def _image_names(variable: Variable, instance: int) -> list[str]:
    return [f"{variable.name}[{instance}]", variable.name]


def _block_names(variable: Variable, instance: int) -> list[str | int]:
    names = [name for name in (variable.block.name, variable.name) if name]
    if variable.type.kind == "array":
        names = [f"{name}[{instance}]" for name in names] + names
    binding = variable.binding + instance
    return [*names, binding, str(binding)] if variable.space == "buffer" else [*names]


def _bytes(array: np.ndarray, block: Type) -> np.ndarray:
    """Whole words. Unless the block has 64-bit numbers, NumPy's default types are taken by value."""
    require(array.dtype.kind in "fiubV" and array.size, f"the array for {block.name} must hold numbers")
    held = block.open_array.type.item if block.open_array else block
    if array.dtype.kind in "fiu" and array.itemsize == 8 and held.dtype.itemsize < 8:
        floats = (held.codes == "f").all() if len(block.members) == 1 else array.dtype.kind == "f"
        array = array.astype(np.float32) if floats else array.astype(np.int64).astype(np.uint32)
    data = np.ascontiguousarray(array, array.dtype.newbyteorder("=")).reshape(-1).view(np.uint8)
    return np.pad(data, (0, -len(data) % 4)) if len(data) % 4 else data


def _uniforms(variable: Variable) -> Iterator[tuple[str, Type, int]]:
    """Every name by which a part of a uniform block can be set, with its type and offset."""
    prefixes = {"", *(f"{name}." for name in (variable.block.name, variable.name) if name and not variable.loose)}
    parts = [(member.name, member.type, member.offset) for member in variable.block.members]
    while parts:
        name, held, offset = parts.pop()
        yield from ((prefix + name, held, offset) for prefix in prefixes)
        parts += [(f"{name}.{member.name}", member.type, offset + member.offset) for member in held.members]
        if held.kind == "array" and held.count <= 1024:
            parts += [(f"{name}[{k}]", held.item, offset + k * held.stride) for k in range(held.count)]


def _uniform_memory(variable: Variable, launch: Launch, trial: Trial, state: RunState) -> Memory:
    words = np.zeros(variable.block.span, state.cell)
    known = np.zeros(len(words), bool)
    for name, held, offset in _uniforms(variable) if launch.uniforms else ():
        if name in launch.uniforms:
            addresses = offset + held.offsets[:, 0]
            words[addresses] = cells_of(f"the uniform {name}", launch.uniforms[name], held)
            known[addresses] = True
    return Memory(state, words) if known.all() else Memory(state, words, trial.words, known)
