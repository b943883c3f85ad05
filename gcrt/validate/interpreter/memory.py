"""Where variables live during a checked run: in each invocation, in each work group, or in a buffer."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from ..analysis.uses import Role
from ..spirv.cells import bits, typed
from ..spirv.types import Type
from ..tracking.ordering import Order, Sync
from ..tracking.races import ATOMIC, PEEK, READ, WRITE, Access, Shadow
from ..tracking.state import Mask, RunState
from ..tracking.values import INVENTED, LOOSE, NEVER_WRITTEN, SCATTERED, Value, choose, sparse_zeros

# A pointer is the holder of the memory, an offset in cells (one for all invocations, or one each), the invocations
# whose indices were in range, and the basis of those indices.
Pointer = tuple[Any, Any, Mask, int]


Inventor = Callable[[np.ndarray, np.ndarray, Role], np.ndarray]  # cells from their addresses and types

UNSET = np.full((1, 1), NEVER_WRITTEN, np.int32)


class Site(NamedTuple):
    """What is known about a load or a store before it runs."""

    type: Type
    line: int
    name: str
    role: Role = "data"  # what the value is used as, in case it must be invented
    needed: list[int] | None = None  # the scalars that the shader goes on to use, if not all
    coherent: bool = True
    peeks: bool = False  # it only reads, and expects atomics to change the word meanwhile
    sync: Sync | None = None  # for this and the next two, see Access
    is_led: bool = False
    steers: int = 0


class Scalar:
    """An invocation's own scalar variable. It stays one column wide as long as all invocations agree."""

    def __init__(self, state: RunState, dtype: np.dtype, in_function: bool) -> None:
        self._state = state
        self._in_function = in_function
        self.value: Value = (np.zeros((1, 1), dtype), UNSET, 0)

    def assign(self, value: Value) -> None:
        """Sets the value for every invocation, active or not."""
        self.value = value

    def contents(self) -> bytes:
        return self.value[0].tobytes()

    def load(self, pointer: Pointer, site: Site) -> Value:
        data, poison, basis = value = self.value
        return value if poison is None else (data, self._state.loaded(poison, site.name, site.line, 0), basis)

    def store(self, pointer: Pointer, site: Site, value: Value) -> None:
        state = self._state
        if not (state.mask is None or (state.alone and self._in_function)):
            value = choose(state.mask, value, self.value)
        self.value = (value[0], value[1], value[2] | state.control) if state.control else value


class Composite:
    """An invocation's own vector, matrix, array or struct."""

    def __init__(self, state: RunState, held: Type) -> None:
        self._state = state
        self._held = held
        self._basis = 0
        self._placed = 0  # the basis of where it was written
        self._words = np.zeros((held.span, state.width), state.cell)
        self._poison = np.full((held.span, state.width), NEVER_WRITTEN, np.int32)

    def assign(self, value: Value) -> None:
        """Sets the value for every invocation, active or not."""
        self._words[self._index(0, self._held)] = bits(value[0])
        self._poison[:] = 0
        self._basis = value[2]

    def contents(self) -> bytes:
        return self._words.tobytes()

    def _index(self, offset: np.ndarray | int, held: Type) -> Any:
        if isinstance(offset, int):
            return slice(offset, offset + held.span) if held.span == held.scalars else offset + held.offsets[:, 0]
        return np.minimum(offset + held.offsets, len(self._words) - 1), self._state.invocation

    def load(self, pointer: Pointer, site: Site) -> Value:
        _, offset, valid, basis = pointer
        index = self._index(offset, site.type)
        poison = self._poison[index] if valid is None else self._poison[index] * valid
        data = typed(self._words[index].copy(), site.type.dtype)
        return data, self._state.loaded(poison, site.name, site.line, basis | self._placed), self._basis | basis

    def store(self, pointer: Pointer, site: Site, value: Value) -> None:
        _, offset, valid, placed = pointer
        data, poison, basis = value
        index = self._index(offset, site.type)
        mask = both(self._state.mask, valid)
        for memory, new in ((self._words, bits(data)), (self._poison, 0 if poison is None else poison)):
            memory[index] = new if mask is None else np.where(mask, new, memory[index])
        self._placed |= placed
        self._basis |= basis | placed | self._state.control


class Memory:
    """Words that several invocations can reach: a buffer, an image or shared memory.

    With `invent`, the words that `known` does not mark are invented when they are first read.
    """

    def __init__(
        self, state: RunState, words: np.ndarray, invent: Inventor | None = None, known: np.ndarray | None = None
    ) -> None:
        self.state = state
        self.words = words
        self._invent = invent
        self._known = sparse_zeros(len(words), bool) if invent and known is None else known
        self._given = None if known is None else known.copy()
        self._basis = 0  # of what was stored
        self._placed = 0  # the basis of the addresses that were stored to
        self.stored: np.ndarray | None = None  # if wanted, the bytes of the scalar that each cell was given
        self._shadow: Shadow | None = None
        self._poison: np.ndarray | None = None

    @staticmethod
    def shared(state: RunState, order: Order, held: Type) -> "Memory":
        memory = Memory(state, np.zeros(state.group_count * held.span, state.cell))
        memory._poison = np.full(len(memory.words), NEVER_WRITTEN, np.int32)
        memory.watch(order, "shared", lambda word: _element(held, word % held.span))
        return memory

    def watch(self, order: Order, space: str, where: Callable[[int], str]) -> None:
        """Starts to look for races. `where` describes a word for a message."""
        self._shadow = self._shadow or Shadow(self.state, order, space, len(self.words), where)

    def _reach(self, pointer: Pointer, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the invocations that take part, and their words with a row for each scalar."""
        state = self.state
        _, offset, valid, _ = pointer
        words = np.full(state.width, offset) + offsets if isinstance(offset, int) else offset + offsets
        if self._invent and np.count_nonzero(beyond := words >= len(self.words)):  # an invented length has no end
            valid = both(valid, ~np.logical_or.reduce(beyond))
        if (mask := both(state.mask, valid)) is None:
            return state.invocation, words
        (invocations,) = mask.nonzero()
        return invocations, words.take(invocations, 1)

    def _touch(
        self,
        kind: str,
        placed: int,
        site: Site,
        invocations: np.ndarray,
        words: np.ndarray,
        changes: Mask = None,
        part: np.ndarray | None = None,
    ) -> Access:
        """Tells the race detector of an access. `placed` is the basis of the address, and `part` has the bits used."""
        state = self.state
        steers = site.steers if site.steers and state.has_company(invocations) else 0
        if site.peeks:
            kind = READ if steers else PEEK  # all must find the same value, or they part before the barrier
        basis = placed | state.control
        access = Access(kind, site.line, site.name, basis, site.coherent, site.sync, site.is_led, steers)
        if self._shadow and len(invocations):
            by_word = np.tile(invocations, len(words)) if len(words) > 1 else invocations
            part = None if part is None else np.broadcast_to(part, state.width)[invocations]
            self._shadow.touch(access, words.ravel(), by_word, changes, part)
        return access

    def touch_bits(self, pointer: Pointer, site: Site, part: np.ndarray) -> None:
        """Tells the race detector of a load that uses only some bits, once it is known which."""
        self._touch(READ, pointer[3], site, *self._reach(pointer, site.type.offsets), part=part)

    def _fill(self, words: np.ndarray, site: Site, scattered: bool) -> int:
        """Invents what is missing of `words`, and returns their basis."""
        if self._invent is None or self._known is None:
            return self._basis
        if np.count_nonzero(known := self._known[words]) < words.size:
            missing = ~known
            codes = np.broadcast_to(site.type.codes, words.shape)[missing]
            self.words[words[missing]] = self._invent(words[missing], codes, site.role)
            self._known[words] = True
        if self._given is not None and self._given[words].all():
            return self._basis
        return self._basis | INVENTED | LOOSE | (SCATTERED if scattered else 0)

    def missing(self, pointer: Pointer, cell: int) -> np.ndarray:
        """Returns those of the words at `cell` after the pointer that have yet to be invented."""
        words = np.unique(self._reach(pointer, np.full((1, 1), cell))[1])
        return words[:0] if self._known is None else words[~self._known[words]]

    def give(self, cells: dict[int, int]) -> None:
        """Fills these words as if the user had given them."""
        assert self._known is not None
        self._given = sparse_zeros(len(self.words), bool) if self._given is None else self._given
        self.words[list(cells)] = list(cells.values())
        self._known[list(cells)] = self._given[list(cells)] = True

    def load(self, pointer: Pointer, site: Site) -> Value:
        _, offset, valid, placed = pointer
        basis = placed
        addresses = offset + site.type.offsets
        if self._shadow or self._invent:
            invocations, words = self._reach(pointer, site.type.offsets)
            basis |= self._fill(words, site, not isinstance(offset, int))
            if site.needed != []:
                self._touch(READ, placed, site, invocations, words[site.needed] if site.needed else words)
        poison = None
        if self._poison is not None:
            poison = self._poison.take(addresses, mode="clip")
            poison = self.state.loaded(
                poison if valid is None else poison * valid, site.name, site.line, placed | self._placed
            )
        return typed(self.words.take(addresses, mode="clip"), site.type.dtype), poison, basis

    def store(self, pointer: Pointer, site: Site, value: Value) -> None:
        *_, placed = pointer
        data, poison, basis = value
        invocations, words = self._reach(pointer, site.type.offsets)
        new = self._columns(bits(data), invocations, words)
        changes = (self.words[words] != new).ravel()
        access = self._touch(WRITE, placed, site, invocations, words, changes)
        self.state.changes += bool(np.count_nonzero(changes))
        self.words[words.ravel()] = new.ravel()
        if self._shadow and np.count_nonzero(lost := self.words[words] != new):
            self._shadow.collide(access, words.ravel(), np.tile(invocations, len(words)), lost.ravel())
        self._placed |= placed
        self._basis |= basis | placed | self.state.control
        self._note_sizes(words, site)
        if self._known is not None:
            self._known[words] = True
        if self._poison is not None:
            self._poison[words] = 0 if poison is None else self._columns(poison, invocations, words)
        elif poison is not None:
            self.state.decide(poison, site.line, "an output")

    def update(
        self,
        pointer: Pointer,
        site: Site,
        combine: Callable[..., int],
        operands: list[Value],
        part: np.ndarray | None = None,
    ) -> Value:
        """Carries out an atomic operation, one invocation after another, and returns what each found."""
        state, dtype = self.state, site.type.dtype
        *_, placed = pointer
        invocations, words = self._reach(pointer, site.type.offsets)
        if len(operands) == 2 and self._known is not None:  # a compare-and-swap: invent the "empty" that it expects
            unknown = ~self._known[words]
            self.words[words[unknown]] = self._columns(bits(operands[1][0]), invocations, words)[unknown]
            self._known[words] = True
        basis = self._fill(words, site, True) | placed
        poisons = [poison for _, poison, _ in operands]
        if self._poison is not None:
            if combine is not exchange:
                held = np.zeros((1, state.width), np.int32)
                held[:, invocations] = self._poison[words]
                poisons.append(state.loaded(held, site.name, site.line, placed))
            self._poison[words] = 0
        for poison in poisons:
            if poison is not None:
                state.decide(poison, site.line, "an operand of an atomic")

        addresses = words[0].tolist()
        columns = [self._columns(data, invocations, words)[0].tolist() for data, _, _ in operands]
        found = []
        current = dict(zip(addresses, typed(self.words[words[0]], dtype).tolist()))
        for address, *arguments in zip(addresses, *columns):
            found.append(current[address])
            current[address] = combine(found[-1], *arguments)
        before = self.words[words[0]]
        self.words[list(current)] = _cells(current.values(), dtype)
        state.changes += not np.array_equal(before, self.words[words[0]])
        swapped = np.equal(found, columns[1]) if len(operands) == 2 else None
        self._touch(ATOMIC, placed, site, invocations, words, swapped, part)
        self._note_sizes(words, site)
        for _, _, operand_basis in operands:
            self._basis |= operand_basis | placed | state.control
        data = np.zeros((1, state.width), np.uint64)
        data[0, invocations] = _cells(found, dtype)
        return typed(data, dtype), None, basis | self._basis

    def _note_sizes(self, words: np.ndarray, site: Site) -> None:
        if self.stored is not None:
            self.stored[words] = [[np.dtype(code).itemsize] for code in site.type.codes[:, 0]]

    def _columns(self, data: np.ndarray, invocations: np.ndarray, words: np.ndarray) -> np.ndarray:
        if data.shape[1] > len(invocations):
            data = data[:, invocations] if data.shape[1] > 1 else data
        return data if data.shape == words.shape else np.broadcast_to(data, words.shape)


class Range(NamedTuple):
    """The words of a memory that one block is bound to."""

    memory: Memory
    first: int
    size: int | None  # None if the validator has to invent it
    basis: int = 0  # not 0 if the size is invented, and some indices must keep to it all the same


def _cells(numbers: Iterable[float], dtype: np.dtype) -> np.ndarray:
    if dtype.kind == "f":
        return bits(np.array(list(numbers), dtype))
    return np.array([number % 256**dtype.itemsize for number in numbers], np.uint64)


def exchange(old: int, new: int) -> int:
    return new


def both(a: Mask, b: Mask) -> Mask:
    if a is None:
        return b
    return a if b is None else a & b


def _element(held: Type, word: int) -> str:
    indices = ""
    while held.kind == "array":
        index, word = divmod(int(word), held.stride)
        indices = f"{indices}[{index}]"
        held = held.item
    return f" at {indices}" if indices else ""
