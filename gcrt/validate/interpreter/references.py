"""GL_EXT_buffer_reference in a checked run. Each reference that the host would supply gets a buffer of its own.

An address has the number of its buffer in the high bits, and the bytes from that buffer's start in the low ones.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ...core.errors import UnsupportedError
from ...core.types import round_up
from ..analysis.addresses import Addresses, Slot
from ..spirv.module import Instruction
from ..spirv.types import Member, Type
from ..tracking.ordering import Order
from ..tracking.state import Sighting
from ..tracking.values import LOOSE, Value, choose
from .computing import Action, Computing
from .memory import Memory, Pointer, Range, Site, both

REFERENTS = 0  # the register, which is no SPIR-V id, of the function that makes a buffer from a name and a block
_NUMBER_SHIFT = 40
_MIDDLE = 1 << _NUMBER_SHIFT - 1  # an address may lie this far before its buffer, or after its start
_MOST_BUFFERS = 4096
_LIST_LENGTH = 3  # of a chain of blocks that refer to their own kind


@dataclass
class _Buffer:
    """A buffer that an address has been made up for."""

    name: str
    block: Type | None  # None until its address is first cast to a reference
    depth: int  # how many references lead to it
    bound: Range | None = None  # made when first used


class References:
    """The memory behind all buffer references. A pointer into it has an address, in cells, as its offset."""

    def __init__(self, computing: Computing, order: Order) -> None:
        self._module = computing.module
        self._state = computing.state
        self._registers = computing.registers
        self._order = order
        self._addresses = Addresses(self._module)
        self._buffers: list[_Buffer] = []  # the first has the number 1
        self._depths: dict[Memory, int] = {}
        self._has_ended_list = False

    def is_parameter(self, pointer: int) -> bool:
        """Whether this is a plain member of a block that a uniform or a push constant refers to."""
        module = self._module
        chain, address = module.definitions[pointer], module.definitions[module.root(pointer)].operands[0]
        load = module.definitions.get(address)
        holder = module.variables.get(module.root(load.operands[0])) if load and load.name == "Load" else None
        return len(chain.operands) == 2 and holder is not None and holder.space in ("uniform", "push")

    def supplying(self, at: Instruction, site: Site, load: Action) -> Action:
        """Returns an action that makes up the addresses which `load` is about to read, and then runs it."""
        within = self._addresses.within(at, site.type)

        def action() -> None:
            pointer = self._registers[at.operands[0]]
            if isinstance(pointer, list):  # a whole block
                pointer = pointer[0].memory, pointer[0].first, None, 0
            for part in self._parts(pointer, site) if pointer[0] is self else [pointer]:
                for slot in within:
                    self._supply(part, slot)
            load()

        return action if within else load

    def _supply(self, pointer: Pointer, slot: Slot) -> None:
        cell, name, block, is_pair = slot
        memory: Memory = pointer[0]
        depth = self._depths.get(memory, 0) + 1
        is_link = block is not None and any(each.referent is block for _, _, each in block.references)
        for word in memory.missing(pointer, cell).tolist():
            address = 0
            if is_link and depth > _LIST_LENGTH:
                self._has_ended_list = True
            elif len(self._buffers) == _MOST_BUFFERS:
                raise UnsupportedError(f"more than {_MOST_BUFFERS:,} buffer references")
            else:
                self._buffers.append(_Buffer(name, block, depth))
                address = len(self._buffers) << _NUMBER_SHIFT
            halves = {word: 0, word + 4 // self._module.unit: address >> 32}
            memory.give(halves if is_pair else {word: address})

    def dereference(self, at: Instruction) -> Action:
        state, block = self._state, at.type.item

        def action() -> None:
            data, poison, basis = self._registers[at.operands[0]]
            if poison is not None:
                state.decide(poison, at.line, "an address")
            addresses = np.broadcast_to(data[0].astype(np.int64), state.width)
            valid = None if poison is None else np.broadcast_to(poison[0] == 0, state.width)
            active = both(state.mask, valid)
            for number in np.unique(_number(addresses if active is None else addresses[active])).tolist():
                if 0 < number <= len(self._buffers):
                    self._bind(self._buffers[number - 1], block)
                elif not number and basis & LOOSE and not self._has_ended_list:
                    raise UnsupportedError("an address that comes from no reference, uint64_t or uvec2 of a block")
                elif number and not basis & LOOSE:
                    raise UnsupportedError("an address that was given as data, and so leads to no known buffer")
            self._registers[at.result] = self, addresses // self._module.unit, valid, basis

        return action

    def _bind(self, buffer: _Buffer, block: Type) -> None:
        if buffer.bound:
            return
        block, unit = buffer.block or block, self._module.unit
        if not block.open_array:  # the buffer is an array of such blocks
            stride = max(round_up(*block.std430) // unit, block.span)
            block = Type.struct(block.name, (Member("", Type.sequence("array", block, 0, stride), 0),))
        bound: Range = self._registers[REFERENTS](buffer.name, block)
        bound.memory.watch(self._order, "buffer", lambda cell: f" at byte {unit * cell} of the buffer")
        buffer.bound = bound
        self._depths[bound.memory] = buffer.depth

    def _parts(self, pointer: Pointer, site: Site) -> Iterator[Pointer]:
        """Yields a pointer into each buffer that is used.

        Meanwhile, only the invocations that use that one are active.
        """
        state, unit = self._state, self._module.unit
        _, offset, valid, basis = pointer
        numbers = _number(offset * unit)
        outside, active = state.mask, both(state.mask, valid)
        for number in np.unique(numbers if active is None else numbers[active]).tolist():
            users = numbers == number if active is None else active & (numbers == number)
            buffer = self._buffers[number - 1] if 0 < number <= len(self._buffers) else None
            if not buffer or not buffer.bound:
                if not self._has_ended_list:  # a real list may be longer
                    self._report(site, users, f"`{site.name}` is reached through a null reference", basis)
                continue
            memory, first, size, size_basis = buffer.bound
            cells = offset - (number << _NUMBER_SHIFT) // unit
            beyond = users & (cells + site.type.span > size) if size is not None else users & False
            for bad, doubt in ((users & (cells < 0), 0), (beyond, size_basis)):
                if bad.any():
                    length = "at any length" if size is None else f"of {unit * size:,} bytes"
                    message = f"byte {unit * cells[bad.argmax()]} is out of range for `{buffer.name}` {length}"
                    self._report(site, bad, message, basis | doubt)
                    users = users & ~bad
            state.mask = users
            yield memory, (first + cells) * users, None, basis
            state.mask = outside

    def _report(self, site: Site, bad: np.ndarray, what: str, basis: int) -> None:
        state, invocation = self._state, int(bad.argmax())
        message = f"{what} ({state.name_of(invocation)}){state.callers(site.line)}"
        state.report(Sighting("out-of-range", site.line, site.name, message, basis | state.basis_of(invocation)))

    def _gathered(self, pointer: Pointer, site: Site, read: Callable[[Pointer], Value]) -> Value:
        value: Value = np.zeros((site.type.scalars, 1), site.type.dtype), None, 0
        for part in self._parts(pointer, site):
            assert self._state.mask is not None
            value = choose(self._state.mask, read(part), value)
        return value

    def load(self, pointer: Pointer, site: Site) -> Value:
        return self._gathered(pointer, site, lambda part: part[0].load(part, site))

    def update(self, pointer: Pointer, site: Site, *operation: object) -> Value:
        return self._gathered(pointer, site, lambda part: part[0].update(part, site, *operation))

    def store(self, pointer: Pointer, site: Site, value: Value) -> None:
        for part in self._parts(pointer, site):
            part[0].store(part, site, value)

    def touch_bits(self, pointer: Pointer, site: Site, bits: np.ndarray) -> None:
        for part in self._parts(pointer, site):
            part[0].touch_bits(part, site, bits)


def _number(addresses: np.ndarray) -> np.ndarray:
    return (addresses + _MIDDLE) >> _NUMBER_SHIFT
