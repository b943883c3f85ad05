"""GL_EXT_buffer_reference in a checked run. Each reference that the host would supply gets a buffer of its own.

An address has the number of its buffer in the high bits, and the bytes from that buffer's start in the low ones.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..core.errors import UnsupportedError
from ..core.types import round_up
from .computing import Action, Computing
from .flow import Flow
from .memory import Memory, Pointer, Range, Site, both
from .module import VOID, Instruction, Module
from .ordering import Order
from .state import Sighting
from .types import Member, Type
from .values import LOOSE, Value, choose

REFERENTS = 0  # the register, which is no SPIR-V id, of the function that makes a buffer from a name and a block
_NUMBER_SHIFT = 40
_MIDDLE = 1 << _NUMBER_SHIFT - 1  # an address may lie this far before its buffer, or after its start
_MOST_BUFFERS = 4096
_LIST_LENGTH = 3  # of a chain of blocks that refer to their own kind
_CASTS = ("UConvert", "SConvert", "Bitcast", "CopyObject", "CompositeConstruct")


class _Slot(NamedTuple):
    """Where an address lies in what a load reads."""

    cell: int
    name: str
    block: Type | None = None  # if it is declared as a reference
    is_pair: bool = False  # whether it is held as a uvec2


class Addresses:
    """Where a module loads the addresses that it follows."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self._flow = Flow(module)

    def within(self, load: Instruction, held: Type) -> list[_Slot]:
        if self._flow.space(load.operands[0]) not in ("buffer", "uniform", "push"):
            return []
        if not held.references and load.result not in self._cast:
            return []
        name, parent, index = self._path(load)
        slots = [_Slot(cell, member or name, each.referent) for cell, member, each in held.references]
        if load.result not in self._cast:
            return slots
        if parent.kind == "vector" and parent.count == 2 and held.width == 4:  # one half is loaded
            return [_Slot(-index * parent.stride, name, is_pair=True)]
        is_whole = held.kind in ("scalar", "vector")
        return slots + [slot for slot in _numbers(held, name) if is_whole or slot.name in self._cast[load.result]]

    def names(self) -> set[str]:
        """Those by which `--buffer` can name a buffer."""
        loads = (at for at in self._module.instructions() if at.name == "Load" and at.type.kind != "image")
        return {slot.name for at in loads for slot in self.within(at, at.type)}

    def _path(self, load: Instruction) -> tuple[str, Type, int]:
        """The name of the last member on the way to what is loaded, and the last step: from what, to which part."""
        module, name, parent, number = self._module, "", VOID, 0
        if (chain := module.definitions.get(load.operands[0])) and chain.name == "AccessChain":
            held = module.types[chain.operands[0]].item
            for index in chain.operands[1:]:
                parent, number = held, module.constants[index].item() if index in module.constants else 0
                member = held.members[number] if held.kind == "struct" else None
                held, name = (member.type, member.name) if member else (held.item, name)
        return name, parent, number

    @cached_property
    def _cast(self) -> dict[int, set[str]]:
        """The loads of numbers that become references. For a struct, with the names of the members that do."""
        cast: dict[int, set[str]] = {}
        for at in self._module.instructions():
            for load, name in self._origins(at.operands[0], "", set()) if at.name == "Dereference" else ():
                cast.setdefault(load, set()).add(name)
        return cast

    def _origins(self, value: int, name: str, seen: set[tuple[int, str]]) -> set[tuple[int, str]]:
        """The loads from blocks that an address goes back to. Of a sum, it is the first term that has any."""
        module, at = self._module, self._module.definitions.get(value)
        if (value, name) in seen:
            return set()
        seen.add((value, name))
        if at is None:  # a variable or a parameter
            sources = self._flow.assigned(value)
        elif at.name == "Load" and self._flow.space(at.operands[0]) in ("local", "private", "shared"):
            sources, name = [module.root(at.operands[0])], self._path(at)[0] or name
        elif at.name == "Load":
            is_narrow = at.type.kind == "scalar" and at.type.width < 8 and self._path(at)[1].kind != "vector"
            return set() if is_narrow else {(value, name)}
        elif at.name in ("IAdd", "ISub", "IAddCarry"):
            return self._origins(at.operands[0], name, seen) or self._origins(at.operands[1], name, seen)
        elif at.name == "FunctionCall":
            returns = (end for end in module.functions[at.operands[0]].instructions() if end.name == "ReturnValue")
            sources = [end.operands[0] for end in returns]
        elif at.name in ("Phi", "Select"):
            sources = list(at.operands[::2] if at.name == "Phi" else at.operands[1:])
        elif at.name == "CompositeExtract":
            members = module.types[at.operands[0]].members
            sources, name = [at.operands[0]], name or (members[at.operands[1]].name if members else "")
        else:
            sources = list(at.values) if at.name in _CASTS else []
        return {origin for source in sources for origin in self._origins(source, name, seen)}


def _numbers(held: Type, name: str, cell: int = 0) -> Iterator[_Slot]:
    """Each uint64_t and uvec2 within."""
    for member in held.members:
        yield from _numbers(member.type, member.name, cell + member.offset)
    if held.kind in ("scalar", "vector") and held.dtype.kind in "iu" and held.std430[0] == 8 and not held.is_reference:
        yield _Slot(cell, name, is_pair=held.kind == "vector")


@dataclass
class _Buffer:
    name: str
    block: Type | None  # None until its address is first cast to a reference
    depth: int  # how many references lead to it
    bound: Range | None = None  # made when first used


class References:
    """Holds what all references point to. Its pointers have an address, in cells, as their offset."""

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
        """`load`, after the addresses that it is about to read have been made up."""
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

    def _supply(self, pointer: Pointer, slot: _Slot) -> None:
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
        """A pointer into each buffer that is used, while only the invocations that use it are active."""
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
