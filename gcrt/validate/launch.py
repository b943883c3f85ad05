"""What a shader is launched with, and how that becomes the memory of a checked run."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..core.errors import InvalidArgumentError, require
from .invent import Trial
from .memory import Memory, Range
from .races import Order
from .spirv import Module, Variable
from .state import State
from .types import Type
from .values import sparse_zeros

_KEPT_WORDS = 1 << 24  # of an array of invented length
MAX_BUFFER_WORDS = 1 << 28


class Bound(NamedTuple):
    """A range of an array of words. Ranges of one array alias, as those of one GL buffer do."""

    words: np.ndarray
    first: int
    size: int


@dataclass(frozen=True)
class Launch:
    """Whatever is left out is invented.

    `buffers` maps a block's name, instance name or binding to its contents, or to the length of its open array.
    `uniforms` maps the name of a uniform, or of a member of a uniform block, to its scalars.
    """

    groups: tuple[int, int, int] | None = None
    buffers: Mapping[str | int, int | np.ndarray | Bound] = field(default_factory=dict)
    uniforms: Mapping[str, Any] = field(default_factory=dict)

    def buffer(self, variable: Variable, instance: int) -> int | np.ndarray | Bound | None:
        return next((self.buffers[key] for key in _block_names(variable, instance) if key in self.buffers), None)

    def size(self, variable: Variable, instance: int) -> int | None:
        """The words bound to a block, if that is known."""
        given = self.buffer(variable, instance)
        block = variable.block
        if isinstance(given, Bound):
            return given.size
        if isinstance(given, np.ndarray):
            return len(_words(given, block))
        if not (array := block.open_array):
            return block.span
        return None if given is None else array.offset + given * array.type.stride


def accepted_names(module: Module) -> tuple[set[str | int], set[str]]:
    """The keys of `Launch.buffers` and of `Launch.uniforms` that mean something to this shader."""
    blocks = module.declared("buffer", "uniform")
    buffers = {name for v in blocks if not v.loose for k in range(v.instances) for name in _block_names(v, k)}
    return buffers, {name for variable in module.declared("uniform") for name, _, _ in _uniforms(variable)}


def bind(
    module: Module, launch: Launch, trial: Trial, state: State, order: Order
) -> tuple[dict[int, list[Range]], dict[int, Memory]]:
    """The ranges of every block and image, and the memory made from each `Bound` array, by the array's id."""
    writers = (at for at in module.instructions() if at.name == "Store" or at.name.startswith("Atomic"))
    written = {module.root(at.operands[0]) for at in writers}
    copies: dict[int, Memory] = {}

    def one(variable: Variable, instance: int) -> Range:
        if variable.space == "image":
            memory = Memory(state, sparse_zeros(_KEPT_WORDS, np.uint32), trial.words)
            memory.watch(order, "image", lambda word: "")
            return Range(memory, 0, None)
        given, size = launch.buffer(variable, instance), launch.size(variable, instance)
        first = given.first if isinstance(given, Bound) else 0
        if isinstance(given, Bound):
            memory = copies[id(given.words)] = copies.get(id(given.words)) or Memory(state, given.words.copy())
        elif given is not None and not isinstance(given, int):
            memory = Memory(state, _words(given, variable.block).copy())
        elif variable.space == "uniform":
            memory = _uniform_memory(variable, launch, trial, state)
        else:
            memory = Memory(state, sparse_zeros(_KEPT_WORDS if size is None else max(size, 1), np.uint32), trial.words)
        if variable.id in written:
            memory.watch(order, "buffer", lambda word: f" at byte {4 * word} of the buffer")
        return Range(memory, first, size)

    variables = module.declared("buffer", "uniform", "counter", "image")
    return {v.id: [one(v, instance) for instance in range(v.instances)] for v in variables}, copies


def _block_names(variable: Variable, instance: int) -> list[str | int]:
    names = [name for name in (variable.block.name, variable.name) if name]
    if variable.type.kind == "array":
        names = [f"{name}[{instance}]" for name in names] + names
    binding = variable.binding + instance
    return [*names, binding, str(binding)] if variable.space == "buffer" else [*names]


def _words(array: np.ndarray, block: Type) -> np.ndarray:
    """The bytes of `array`. GLSL ES has no 64-bit numbers, so NumPy's default types are taken by value."""
    require(array.dtype.kind in "fiubV" and array.size, f"the array for {block.name} must hold numbers")
    if array.dtype.kind in "fiu" and array.itemsize == 8:
        held = block.open_array.type.item if block.open_array else block
        floats = (held.kinds == "f").all() if len(block.members) == 1 else array.dtype.kind == "f"
        array = array.astype(np.float32) if floats else array.astype(np.int64).astype(np.uint32)
    data = np.ascontiguousarray(array, array.dtype.newbyteorder("=")).reshape(-1).view(np.uint8)
    if len(data) % 4:
        data = np.pad(data, (0, -len(data) % 4))
    return data.view(np.uint32)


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


def _uniform_memory(variable: Variable, launch: Launch, trial: Trial, state: State) -> Memory:
    words = np.zeros(variable.block.span, np.uint32)
    known = np.zeros(len(words), bool)
    for name, held, offset in _uniforms(variable) if launch.uniforms else ():
        if name in launch.uniforms:
            addresses = offset + held.offsets[:, 0]
            words[addresses] = _uniform_words(name, launch.uniforms[name], held)
            known[addresses] = True
    return Memory(state, words) if known.all() else Memory(state, words, trial.words, known)


def _uniform_words(name: str, value: Any, held: Type) -> np.ndarray:
    if isinstance(value, str):
        value = [{"true": "1", "false": "0"}.get(part.lower(), part) for part in re.split(r"\s*,\s*", value.strip())]
    try:
        numbers = np.array([_number(part) for part in np.ravel(value)], np.float64)
    except (TypeError, ValueError):
        raise InvalidArgumentError(f"the uniform {name} takes numbers, not {value!r}") from None
    kinds = held.kinds[:, 0]
    require(len(numbers) == len(kinds), f"the uniform {name} takes {len(kinds)} numbers, not {len(numbers)}")
    low = np.where(kinds == "i", -(1 << 31), 0)
    whole = (numbers == np.floor(numbers)) & (low <= numbers) & (numbers < low + (1 << 32))
    require((whole | (kinds == "f")).all(), f"the uniform {name} is a 32-bit int or uint, and cannot hold {value!r}")
    with np.errstate(all="ignore"):
        return np.where(kinds == "f", numbers.astype(np.float32).view(np.uint32), numbers.astype(np.int64))


def _number(part: Any) -> float:
    if isinstance(part, str) and re.fullmatch(r"-?(0x[0-9a-f]+|\d+)u?", part, re.IGNORECASE):
        return int(part.rstrip("uU"), 16 if "x" in part.lower() else 10)
    return float(part)
