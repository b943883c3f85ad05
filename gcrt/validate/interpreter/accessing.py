"""Turns the instructions that touch memory into actions: indexing, loads, stores and atomics."""

import operator
from collections.abc import Callable

import numpy as np

from ..analysis.bitfields import UsedBits, changed_bits
from ..analysis.sharing import BITWISE, Sharing
from ..analysis.uses import Uses
from ..spirv.cells import bits
from ..spirv.module import Instruction
from ..spirv.types import Member, Type
from ..tracking.ordering import SPACES, Order, Sync
from ..tracking.races import unsteady_barrier
from ..tracking.state import Mask, Sighting
from ..tracking.values import GROUPS, INVENTED, LOOSE, Value, choose, rows
from .computing import Action, Computing
from .lengths import binds
from .memory import UNSET, Range, Site, both, exchange
from .references import References

ATOMICS: dict[str, Callable[..., int]] = {
    "AtomicExchange": exchange,
    "AtomicCompareExchange": lambda old, new, expected: new if old == expected else old,
    "AtomicLoad": lambda old: old,
    "AtomicStore": exchange,
    **dict.fromkeys(("AtomicIAdd", "AtomicFAdd"), operator.add),
    "AtomicISub": operator.sub,
    "AtomicAnd": operator.and_,
    "AtomicOr": operator.or_,
    "AtomicXor": operator.xor,
    **dict.fromkeys(("AtomicSMin", "AtomicUMin", "AtomicFMin"), min),
    **dict.fromkeys(("AtomicSMax", "AtomicUMax", "AtomicFMax"), max),
}
_CLEARED = (0,)  # the role of a flag or a lock, which a host sets to 0 before the launch
_ANY_LENGTH = 1 << 31  # only a negative index is outside an array of invented length


class Accessing:
    """The decoders of the instructions that touch memory.

    The register of a block holds a `Range` for each instance. The register of any other pointer holds a `Pointer`.
    """

    def __init__(self, computing: Computing, order: Order, sharing: Sharing, invent_size: Callable[[], int]) -> None:
        self.computing = computing
        self.order = order
        self.sharing = sharing
        self.has_bitwise_atomics = any(at.name in BITWISE for at in sharing.atomics)
        self.afterwards: dict[int, list[Action]] = {}  # further actions, by the result that they follow
        self.invent_size = invent_size
        self.module = computing.module
        self.state = computing.state
        self.registers = computing.registers
        self.chains: dict[int, tuple[Type, str, Member | None]] = {}  # what each leads to: type, name, last member
        self.coherent_chains: set[int] = set()
        self.uses = Uses(self.module)
        self.references = References(computing, order)
        simple = computing.simple
        self.decoders: dict[str, Callable[[Instruction], Action]] = {
            "AccessChain": self.chain,
            "Dereference": self.references.dereference,
            "Load": self.load,
            "Store": self.store,
            "Modf": self.modf,
            "ArrayLength": self.length,
            "VectorExtractDynamic": simple(self.component),
            "VectorInsertDynamic": simple(self.with_component),
            **dict.fromkeys(ATOMICS, self.atomic),
        }

    def target(self, pointer: int) -> tuple[Type, str, Member | None]:
        """Returns the type, the name and the last member of what a pointer leads to.

        Unlike the pointer's declared type, this type has the strides of the block that it points into.
        """
        name = self.module.names.get(self.module.root(pointer), "")
        name = "an array" if name == "indexable" else name  # glslang's copy of a constant array
        return self.chains.get(pointer) or (self.module.types[pointer].item, name, None)

    def line(self, at: Instruction) -> int:
        """Returns the line of `at`'s pointer, as glslang gives an assignment the last line of its right side."""
        chain = at if at.name == "AccessChain" else self.module.definitions.get(at.operands[0])
        indices = chain.operands[1:] if chain and chain.name == "AccessChain" else ()
        return min((self.module.definitions[k].line for k in indices if k in self.module.definitions), default=at.line)

    def in_range(
        self, index: Value, count: int, name: str, line: int, count_basis: int = 0
    ) -> tuple[np.ndarray | int, Mask]:
        """Checks an index. Returns it as one int or one for each invocation, and the invocations that may use it."""
        state = self.state
        data, poison, basis = index
        if poison is None and data.size == 1 and 0 <= (number := data.item()) < count:
            return number, None
        numbers = np.minimum(bits(data[0]), np.uint32(2**32 - 1)).astype(np.int64)
        numbers = numbers if len(numbers) == state.width else numbers.repeat(state.width)
        valid = numbers < count
        if poison is None and np.count_nonzero(valid) == state.width:
            return numbers, None
        outside = ~valid
        if poison is not None:
            state.decide(poison, line, "an index")
            valid, outside = valid & (poison[0] == 0), outside & (poison[0] == 0)
        if (bad := state.active(outside[None])) is not None:
            invocation = state.first(bad)[1]
            size = "at any length" if count == _ANY_LENGTH else f"of length {count}"
            shown = data[0, invocation % data.shape[1]]
            message = f"index {shown} is out of range for `{name}` {size} ({state.name_of(invocation)})"
            basis |= state.basis_of(invocation) | (count_basis if shown >= 0 else 0)
            state.report(Sighting("out-of-range", line, name, message + state.callers(line), basis))
        return numbers * valid, valid

    def chain(self, at: Instruction) -> Action:
        registers, constants = self.registers, self.module.constants
        base, *indices = at.operands
        held, name, member = self.target(base)
        is_block = isinstance(registers[base], list)
        instance, instances = None, 1
        if is_block and held.kind == "array":  # the first index picks one of several blocks
            instance = indices.pop(0)
            instances = held.count or _ANY_LENGTH
            held = held.item
        fixed = 0  # the offset that the constant indices give
        moves = []  # the moves that depend on a value: index, what it indexes, and the offset of that
        for index in indices:
            if held.kind == "struct":
                member = held.members[constants[index].item()]
                fixed = fixed + member.offset
                held = member.type
                name = f"{name}.{member.name}".lstrip(".")
                if member.coherent or base in self.coherent_chains:
                    self.coherent_chains.add(at.result)
                continue
            if index in constants and 0 <= constants[index].item() < held.count:
                fixed += constants[index].item() * held.stride
            else:
                moves.append((index, held, fixed, name))
            held = held.item
        self.chains[at.result] = (held, name, member)
        line = self.line(at)

        def action() -> None:
            pointer = registers[base]
            size, size_basis = None, 0
            if is_block:
                which = 0 if instance is None else self.in_range(registers[instance], instances, name, line)[0]
                chosen: Range = pointer[(which if isinstance(which, int) else self.first_active(which)) % len(pointer)]
                if not indices:
                    registers[at.result] = [chosen]
                    return
                pointer = (chosen.memory, chosen.first, None, 0)
                size, size_basis = chosen.size, chosen.basis
            holder, offset, valid, basis = pointer
            for index, array, start, array_name in moves:
                count = array.count or _fitting(array, start, size)
                if size_basis and not array.count and not binds(size_basis, count, registers[index], self.state):
                    count = _ANY_LENGTH
                number, fine = self.in_range(
                    registers[index], count, array_name, line, 0 if array.count else size_basis
                )
                offset = offset + number * array.stride
                valid = both(valid, fine)
                basis = basis | registers[index][2]
            registers[at.result] = holder, offset + fixed, valid, basis

        return action

    def first_active(self, numbers: np.ndarray) -> int:
        return int(numbers[0 if self.state.mask is None else self.state.mask.argmax()])

    def component(self, at: Instruction, vector: Value, index: Value) -> Value:
        number, _ = self.in_range(index, len(vector[0]), "a vector", at.line)
        data, poison, basis = vector
        if isinstance(number, int):
            data, poison, _ = rows(vector, [number])
        else:
            shape = (len(data), self.state.width)
            invocation = self.state.invocation
            poison = None if poison is None else np.broadcast_to(poison, shape)[number, invocation][None]
            data = np.broadcast_to(data, shape)[number, invocation][None]
        return data, poison, basis | index[2]

    def with_component(self, at: Instruction, vector: Value, new: Value, index: Value) -> Value:
        number, _ = self.in_range(index, len(vector[0]), "a vector", at.line)
        data, poison, basis = choose(np.arange(len(vector[0]))[:, None] == number, new, vector)
        return data, poison, basis | index[2]

    def length(self, at: Instruction) -> Action:
        member = self.target(at.operands[0])[0].members[at.operands[1]]

        def action() -> None:
            bound: Range = self.registers[at.operands[0]][0]
            if bound.size is None:
                count, basis = self.invent_size(), INVENTED | LOOSE
            else:
                count, basis = max(bound.size - member.offset, 0) // member.type.stride, bound.basis
            self.registers[at.result] = np.full((1, 1), count, at.type.dtype), None, basis

        return action

    def load(self, at: Instruction) -> Action:
        registers = self.registers
        result = at.result
        source = at.operands[0]
        if at.type.kind == "image":
            return self.computing.simple(lambda at, image: image)(at._replace(operands=(source,)))
        held, name, member = self.target(source)
        site = Site(held, self.line(at), name)
        if self.is_forgetting(result):
            return lambda: registers.__setitem__(result, (np.zeros((held.scalars, 1), held.dtype), UNSET, 0))
        if variable := self.module.variables.get(self.module.root(source)):
            site = site._replace(role=self.uses.role(at, member), needed=self.needed(at))
            is_cached = variable.space == "buffer" and not (variable.coherent or self.module.has_memory_model)
            site = site._replace(coherent=not is_cached or source in self.coherent_chains)
        elif self.sharing.flow.space(source) == "buffer":  # through a reference
            site = site._replace(role="size" if self.references.is_parameter(source) else "data")
            site = site._replace(
                needed=self.needed(at), coherent=self.module.has_memory_model or source in self.coherent_chains
            )

        is_shared = bool(self.sharing.atomics or self.sharing.flags) and self.sharing.flow.space(source) in SPACES
        if is_shared:
            site = self.shared_read(at, site)
        if isinstance(registers[source], list):  # a whole block
            return self.references.supplying(
                at, site, lambda: registers.__setitem__(result, _whole(registers[source][0], site))
            )

        def action() -> None:
            pointer = registers[source]
            registers[result] = pointer[0].load(pointer, site)

        def narrowing_action() -> None:
            action()
            registers[result] = self.computing.check_mediump(at, registers[result], f"`{name}`")

        loading = narrowing_action if member and member.mediump and held.kind != "array" else action
        loading = self.references.supplying(at, site, loading)
        return self.watching_barriers(at, site, loading) if is_shared else loading

    def shared_read(self, at: Instruction, site: Site) -> Site:
        """Returns the site of a plain load in a shader whose invocations may pass values to each other."""
        sharing, registers, source = self.sharing, self.registers, at.operands[0]
        site = site._replace(is_led=source in sharing.heard)
        if at in sharing.flags:
            sync = Sync(reads=True, writes=False, decides=True)
            return site._replace(role=_CLEARED, peeks=True, sync=sync, steers=self.steered_line(at))
        if sharing.is_peek(at):
            return site._replace(peeks=True, steers=self.steered_line(at))
        if self.has_bitwise_atomics and at.type.kind == "scalar" and at.type.width == 4:
            used = UsedBits(self.module, registers, at, sharing.flow.block(at))
            if mask := used.mask:
                self.afterwards.setdefault(used.last.result, []).append(
                    lambda: registers[source][0].touch_bits(registers[source], site, mask())
                )
                return site._replace(needed=[])
        return site

    def steered_line(self, at: Instruction) -> int:
        barrier = self.sharing.steered_barrier(at)
        return barrier.line if barrier else 0

    def watching_barriers(self, at: Instruction, site: Site, read: Action) -> Action:
        """Returns `read` with a check that no barrier depends on a word which another group may change.

        Invented data may never make another group raise a flag, but real data can do so at any time.
        """
        state = self.state
        changer = self.sharing.changer(at.operands[0]) if max(state.groups) > 1 else None
        if not changer or not (line := self.steered_line(at)):
            return read

        def action() -> None:
            read()
            unfenced = self.order.fence["buffer"][state.group] == 0  # after a fence, all changes may be over
            readers = np.flatnonzero(unfenced if state.mask is None else unfenced & state.mask)
            if self.registers[at.result][2] & INVENTED and state.has_company(readers):
                state.report(unsteady_barrier(state, line, site.name, site.line, changer.line, INVENTED | GROUPS))

        return action

    def is_forgetting(self, loaded: int) -> bool:
        """Whether this is the `x = (x = x)` of `rewriting.with_fresh_variables`."""
        variable = self.module.definitions[loaded].operands[0]
        users = self.module.users.get(loaded, [])
        return len(users) == 2 and all(at.name == "Store" and at.operands[0] == variable for at in users)

    def needed(self, load: Instruction) -> list[int] | None:
        """Returns the components that the shader uses, or None for all. glslang loads a whole vector for a swizzle."""
        chosen: set[int] = set()
        for user in self.module.users.get(load.result, []):
            if load.type.kind != "vector" or user.name != "VectorShuffle" or user.operands[0] != user.operands[1]:
                return None
            chosen |= {k % load.type.count for k in user.operands[2:]}
        return sorted(chosen) or None

    def store(self, at: Instruction) -> Action:
        registers = self.registers
        target, source = at.operands[:2]
        held, name, member = self.target(target)
        site = Site(held, self.line(at), name, is_led=target in self.sharing.heard)
        if held.kind == "scalar" and self.sharing.signals(at):
            site = site._replace(sync=Sync(reads=False, writes=True))

        def action() -> None:
            pointer = registers[target]
            pointer[0].store(pointer, site, registers[source])

        def narrowing_action() -> None:
            pointer = registers[target]
            what = "this argument" if name == "param" else f"`{name}`"
            pointer[0].store(pointer, site, self.computing.check_mediump(at, registers[source], what))

        mediump = member.mediump if member else self.module.root(target) in self.module.mediump
        return narrowing_action if mediump and held.kind != "array" and held.dtype.kind != "b" else action

    def modf(self, at: Instruction) -> Action:
        store = self.store(at._replace(operands=(at.operands[1], at.result)))

        def action() -> None:
            data, poison, basis = self.registers[at.operands[0]]
            fraction, whole = np.modf(data)
            self.registers[at.result] = whole, poison, basis
            store()
            self.registers[at.result] = fraction, poison, basis

        return action

    def atomic(self, at: Instruction) -> Action:
        registers = self.registers
        target = at.operands[0]
        combine = ATOMICS[at.name]
        operands = at.operands[4:] if at.name == "AtomicCompareExchange" else at.operands[3:]
        held, name, _ = self.target(target)
        sharing, only_reads = self.sharing, self.sharing.only_reads(at)
        sync = Sync(
            reads=at.result in self.module.users,
            writes=not only_reads,
            decides=sharing.decides(at),
            singles_out=sharing.singles_out(at),
            replaces=at.name == "AtomicStore",
            scope=self.module.constants[at.operands[1]].item(),
            semantics=self.module.constants[at.operands[2]].item(),
            needs_acquire=self.module.has_memory_model or at.name == "AtomicLoad",
        )
        role = _CLEARED if sharing.is_state(at) else "counter"
        site = Site(held, at.line, name, role, peeks=only_reads, sync=sync, is_led=target in sharing.heard)
        if only_reads:
            site = site._replace(steers=self.steered_line(at))
        is_partial = at.name in BITWISE and not only_reads

        def action() -> None:
            pointer, values = registers[target], [registers[k] for k in operands]
            part = changed_bits(at.name, values[0][0]) if is_partial else None
            registers[at.result] = pointer[0].update(pointer, site, combine, values, part)

        return self.watching_barriers(at, site, action) if only_reads else action


def _fitting(array: Type, start: int, size: int | None) -> int:
    """Returns how many elements of a block's open array lie within `size` cells."""
    return _ANY_LENGTH if size is None else max((size - start - array.item.span) // array.stride + 1, 0)


def _whole(block: Range, site: Site) -> Value:
    return block.memory.load((block.memory, block.first, None, 0), site)
