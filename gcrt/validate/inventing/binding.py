"""How a launch and a trial's inventions become the memory of a checked run."""

from typing import Any

import numpy as np

from ...core.errors import InvalidArgumentError, UnsupportedError, require
from ..analysis.uses import Role
from ..formulas import LengthFormula
from ..interpreter.images import Image
from ..interpreter.lengths import TIED_BASIS, measured_basis
from ..interpreter.memory import Memory, Range
from ..interpreter.references import REFERENTS
from ..launch import MAX_BUFFER_WORDS, Bound, Launch, bytes_of, image_names, uniform_parts
from ..spirv.cells import typed
from ..spirv.module import Module, Variable
from ..spirv.numbers import cells_of
from ..spirv.types import Type
from ..tracking.ordering import Order
from ..tracking.state import RunState
from ..tracking.values import COVERED, sparse_zeros
from .trial import Trial

_KEPT_WORDS = 1 << 24  # how much memory an array of invented length really gets


class Binder:
    """The buffers, uniforms and images of one trial."""

    def __init__(self, module: Module, launch: Launch, trial: Trial, state: RunState, order: Order) -> None:
        self._module = module
        self._launch = launch
        self._trial = trial
        self._state = state
        self._order = order
        self._written = {module.root(at.operands[0]) for at in (*module.named("Store"), *module.atomics())}
        self._measured = {module.root(at.operands[0]) for at in module.named("ArrayLength")}
        self._copies: dict[int, Memory] = {}  # of each `Bound` array, by its id
        self._descriptors: dict[tuple, Range] = {}  # Vulkan lets several blocks describe one buffer
        self.images: dict[str, np.ndarray] = {}  # the cells of those whose contents are given, by the launch's key
        self._tied: dict[int, set[int]] = {}  # for each uniform block, the cells that lengths are tied to

    def ranges(self) -> dict[int, Any]:
        """Returns what each block and image is bound to.

        Under REFERENTS is the function that makes a reference's buffer.
        """
        made: dict[int, Any] = {REFERENTS: self._referent}
        for variable in self._module.declared("buffer", "uniform", "push", "counter", "image"):
            make = self._image if variable.space == "image" else self._block
            made[variable.id] = [make(variable, instance) for instance in range(variable.instances)]
        return made

    def results(self) -> dict[int, np.ndarray]:
        """Returns the words of each `Bound` array after the run, by the array's id."""
        arrays = {id(given.words): given.words for given in self._launch.buffers.values() if isinstance(given, Bound)}
        return {key: _words_after(memory, arrays[key], self._module.unit) for key, memory in self._copies.items()}

    def _measure(self, variable: Variable) -> int:
        return measured_basis(list(self._module.variables).index(variable.id))

    def _image(self, variable: Variable, instance: int) -> Image:
        images = self._launch.images
        key = next((name for name in image_names(variable, instance) if name in images), "")
        given = images.get(key)
        made = Image.of(given, variable.block, variable.name, self._state, self._trial.words)
        if isinstance(given, np.ndarray):
            self.images[key] = made.memory.words
        if variable.block.is_storage:
            made.memory.watch(self._order, "image", lambda word: "")
        if made.size:
            self._trial.lengths.add(made.size)
        return made._replace(basis=COVERED if made.size and self._trial.is_covering else self._measure(variable))

    def _block(self, variable: Variable, instance: int) -> Range:
        module = self._module
        bound = self._new_range(variable, instance)
        if module.is_vulkan and variable.space == "buffer" and self._launch.buffer(variable, instance) is None:
            first = self._descriptors.setdefault((variable.set, variable.binding, instance), bound)
            bound = bound._replace(memory=first.memory) if len(first.memory.words) >= len(bound.memory.words) else bound
        if variable.id in self._written:
            bound.memory.watch(self._order, "buffer", lambda cell: f" at byte {module.unit * cell} of the buffer")
        return bound

    def _referent(self, name: str, block: Type) -> Range:
        return self._new_range(Variable(0, name, "referent", block, 0, None), 0)

    def _new_range(self, variable: Variable, instance: int) -> Range:
        module, state = self._module, self._state
        given = self._launch.buffer(variable, instance)
        size = self._launch.size(variable, instance, module.unit)
        if isinstance(given, Bound):
            if id(given.words) not in self._copies:
                self._copies[id(given.words)] = _holding(given.words.view(np.uint8), module, state)
            return Range(self._copies[id(given.words)], 4 * given.first // module.unit, size)
        array = variable.block.open_array
        basis = 0
        if size is None:
            size, basis = self._open_size(variable, given)
        if array and size is not None and not basis:
            self._trial.lengths.add(((size - array.offset) // array.type.stride,))
            basis = COVERED if self._trial.is_covering else 0
        if isinstance(given, np.ndarray) and not basis:
            return Range(_holding(bytes_of(given, variable.block), module, state), 0, size)
        if variable.space in ("uniform", "push"):
            return Range(self._uniform_memory(variable), 0, size)
        cells = sparse_zeros(_KEPT_WORDS if size is None or basis else max(size, 1), module.cell)
        return Range(Memory(state, cells, self._trial.words), 0, size, basis)

    def _open_size(self, variable: Variable, given: object) -> tuple[int | None, int]:
        """Returns the cells of a block whose length is not given as a number, and the basis of that size."""
        array = variable.block.open_array
        assert array
        if isinstance(given, str):
            length, basis = self._tied_length(LengthFormula(given))
            if basis and not length:  # no host would choose such uniforms
                return None, 0
        elif variable.id in self._measured:
            length, basis = self._trial.size(), self._measure(variable)
        else:
            return None, 0
        size = array.offset + length * array.type.stride
        if size > MAX_BUFFER_WORDS and not basis:
            raise too_large(variable.block)
        return min(size, MAX_BUFFER_WORDS), basis

    def _tied_length(self, formula: LengthFormula) -> tuple[int, int]:
        terms = {name: self._term(name, formula) for name in formula.names}
        length = formula.value({name: number for name, (number, _) in terms.items()})
        return length, TIED_BASIS if any(is_invented for _, is_invented in terms.values()) else 0

    def _term(self, name: str, formula: LengthFormula) -> tuple[int, bool]:
        """Returns the value of a constant or a uniform, and whether it is invented."""
        module = self._module
        for constant in module.specialized:
            if module.names.get(constant) == name:
                return int(module.constants[constant].item()), constant in self._state.constant_basis
        for variable in module.declared("uniform", "push"):
            if place := _scalar_named(variable, name):
                cell, dtype = place
                require(dtype.kind in "iu", f"the length {formula.text!r} uses {name}, which is no int or uint")
                cells, known = self._given_uniforms(variable)
                if known[cell]:
                    return int(typed(cells[cell : cell + 1], dtype)[0]), False
                self._tied.setdefault(variable.id, set()).add(cell)
                invented = self._trial.words(np.array([cell]), np.array([dtype.char]), "size")
                return int(typed(invented, dtype)[0]), True
        raise InvalidArgumentError(f"the length {formula.text!r} uses {name}, but no uniform or constant has that name")

    def _given_uniforms(self, variable: Variable) -> tuple[np.ndarray, np.ndarray]:
        """Returns a uniform block's cells, and which of them the launch sets."""
        uniforms = self._launch.uniforms
        given = self._launch.buffer(variable, 0)
        if isinstance(given, np.ndarray):
            cells = _holding(bytes_of(given, variable.block), self._module, self._state).words
            return cells, np.ones(len(cells), bool)
        cells = np.zeros(variable.block.span, self._state.cell)
        known = np.zeros(len(cells), bool)
        for name, held, offset in uniform_parts(variable) if uniforms else ():
            if name in uniforms:
                addresses = offset + held.offsets[:, 0]
                cells[addresses] = cells_of(f"the uniform {name}", uniforms[name], held)
                known[addresses] = True
        return cells, known

    def _uniform_memory(self, variable: Variable) -> Memory:
        def invent(cells: np.ndarray, codes: np.ndarray, role: Role) -> np.ndarray:
            """Invents words. A uniform that a length is tied to is a size, whatever else the shader does with it."""
            words = self._trial.words(cells, codes, role)
            if tied := self._tied.get(variable.id):
                return np.where(np.isin(cells, list(tied)), self._trial.words(cells, codes, "size"), words)
            return words

        cells, known = self._given_uniforms(variable)
        return Memory(self._state, cells) if known.all() else Memory(self._state, cells, invent, known)


def too_large(block: Type) -> UnsupportedError:
    return UnsupportedError(f"block {block.name}, which is larger than {MAX_BUFFER_WORDS >> 18} MiB")


def _scalar_named(variable: Variable, wanted: str) -> tuple[int, np.dtype] | None:
    """Returns the cell and the type of a uniform such as `n`, `p.size.x` or `size[1]`."""
    for name, held, offset in uniform_parts(variable):
        if held.kind == "scalar" and name == wanted:
            return offset, held.dtype
        for k in range(held.count) if held.kind == "vector" else ():
            if wanted in (f"{name}.{'xyzw'[k]}", f"{name}[{k}]"):
                return offset + k * held.stride, held.dtype
    return None


def _holding(data: np.ndarray, module: Module, state: RunState) -> Memory:
    """Returns a memory with these bytes.

    Each cell has as many bytes from its address on as fit, so that a scalar of any size finds its own.
    """
    if module.unit == module.cell.itemsize:
        return Memory(state, data.view(module.cell).copy())
    padded = np.pad(data, (0, module.cell.itemsize))
    memory = Memory(state, np.ndarray(len(data) // module.unit, module.cell, padded.data, 0, (module.unit,)).copy())
    memory.stored = np.zeros(len(memory.words), np.uint8)
    return memory


def _words_after(memory: Memory, before: np.ndarray, unit: int) -> np.ndarray:
    if memory.stored is None:
        return memory.words
    data = before.view(np.uint8).copy()
    for byte in range(memory.words.itemsize):
        (cells,) = np.nonzero(memory.stored > byte)
        data[unit * cells + byte] = (memory.words[cells] >> 8 * byte) & 255
    return data.view(np.uint32)
