"""What a module's code tells of the values that invocations pass to each other while they run.

A *listener* is an atomic or a flag's load from which an invocation can learn what another has released. A *poll* is a
listener in a loop that waits. A *peek* is a plain load that only prepares for an atomic on the same word.
"""

from functools import cached_property

from ..spirv.module import Instruction, Module
from ..spirv.opcodes import SUBGROUP
from .flow import BRANCHES, Flow

BITWISE = ("AtomicAnd", "AtomicOr", "AtomicXor")
_ADDING = ("AtomicIAdd", "AtomicISub", "AtomicFAdd", "AtomicXor")  # to repeat one of these makes a difference
_ZERO_IS_NEUTRAL = (*_ADDING, "AtomicOr", "AtomicUMax")
_ORDERINGS = tuple(f"{sign}{way}Than{end}" for sign in "US" for way in ("Less", "Greater") for end in ("", "Equal"))


def schedules(module: Module) -> tuple[str, ...]:
    """Returns the schedules of groups that are worth trying, the usual one first."""
    sharing = Sharing(module)
    if any(sharing.flow.space(at.operands[0]) != "shared" for at in sharing.polls):
        return ("serial",)
    is_steered = any(sharing.flow.space(at.operands[0]) != "shared" and sharing.decides(at) for at in sharing.listeners)
    return ("lockstep", "serial") if is_steered else ("lockstep",)


class Sharing:
    """The roles of a module's atomics, and of the plain loads and stores that work with them."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self.flow = Flow(module)
        self.atomics = module.atomics()

    def only_reads(self, at: Instruction) -> bool:
        """Whether `at` leaves its word as it is, as a load and `atomicAdd(x, 0)` do."""
        if at.name in ("Load", "AtomicLoad"):
            return True
        operand = self._module.constants.get(at.operands[-1])
        return at.name in _ZERO_IS_NEUTRAL and operand is not None and not operand.any()

    @cached_property
    def flags(self) -> list[Instruction]:
        """The plain loads that stand in for atomic ones: a wait on a coherent word, or a test of a volatile one."""
        loads = (at for at in self._module.named("Load") if at.type.kind == "scalar")
        tested = (at for at in loads if self._qualifier(at.operands[0]) and self._is_tested(at))
        return [at for at in tested if self._qualifier(at.operands[0]) == "volatile" or self._waits_plainly(at)]

    @cached_property
    def listeners(self) -> list[Instruction]:
        """The instructions that can learn of a release."""
        return [at for at in self.atomics if at.result in self._module.users] + self.flags

    @cached_property
    def polls(self) -> list[Instruction]:
        """The listeners by which a loop may wait for another invocation."""
        looking = (at for at in self.listeners if self.only_reads(at) or at.name.endswith("Exchange"))
        return [at for at in looking if self._loop_tests(at)]

    @cached_property
    def waiting_loops(self) -> set[int]:
        """The merge labels of the loops that poll."""
        tests = (test for at in self.polls for test in self._loop_tests(at))
        return {at.operands[0] for test in tests for at in self.flow.decided_by(test) if at.name == "LoopMerge"}

    @cached_property
    def heard(self) -> set[int]:
        """The values and pointers that are made from what listeners found."""
        return {value for at in self.listeners for value in self.flow.reach(at.result, through_shared=True)}

    def decides(self, at: Instruction) -> bool:
        """Whether a branch depends on what `at` finds."""
        return bool(at.result) and self._reaches(at, *BRANCHES)

    def singles_out(self, at: Instruction) -> bool:
        """Whether what `at` finds is tested for equality."""
        return self._reaches(at, "IEqual", "INotEqual")

    def is_state(self, at: Instruction) -> bool:
        """Whether what `at` finds is tested but indexes nothing, as with a lock or a count of arrivals."""
        return self.decides(at) and not self._reaches(at, "AccessChain")

    def _reaches(self, at: Instruction, *names: str) -> bool:
        """Whether what `at` finds flows into an instruction with one of these names."""
        return bool(self.flow.users(self.flow.reach(at.result, through_shared=True), *names))

    def signals(self, store: Instruction) -> bool:
        """Whether this plain store raises a flag that others look for."""
        pointer = store.operands[0]
        if not self.listeners or not self._qualifier(pointer):
            return False
        lookers = self.flags + (self.polls if self._follows_fence(store) else [])
        return any(self._member(at.operands[0]) == self._member(pointer) for at in lookers)

    @cached_property
    def image_peeks(self) -> set[int]:
        """The results of the image reads that `is_peek` holds for."""
        return {at.result for at in self._module.named("ImageRead") if self.is_peek(at)}

    def is_peek(self, load: Instruction) -> bool:
        """Whether the load only prepares for an atomic on the same word, which settles the matter."""
        flow = self.flow
        for atomic in self.atomics:
            if atomic.name in _ADDING or not self._is_on_same_word(load, atomic):
                continue
            reached = flow.reach(load.result)
            if atomic.name == "AtomicCompareExchange" and atomic.operands[-1] in reached:
                return True
            if self._only_guards(reached, atomic):
                return True
        return False

    def _only_guards(self, reached: set[int], atomic: Instruction) -> bool:
        """Whether these values decide on the atomic, and on no other effect that its result does not confirm."""
        flow = self.flow
        settled = flow.reach(atomic.result)
        guarded = [at for branch in flow.users(reached, *BRANCHES) for at in flow.decided_by(branch)]
        if atomic not in guarded or any(map(self._has_effect, flow.users(reached - settled, "Store", "ImageWrite"))):
            return False
        if atomic.name == "AtomicCompareExchange":  # it claims an empty word once, so a value that is seen there stays
            return True
        confirmed = [at for branch in flow.users(settled, *BRANCHES) for at in flow.decided_by(branch)]
        unconfirmed = [at for at in guarded if at not in confirmed and settled.isdisjoint(at.values)]
        return not any(map(self._has_effect, flow.with_callees(unconfirmed)))

    def _has_effect(self, at: Instruction) -> bool:
        """Whether others could tell how often `at` has run."""
        if at.name == "Store":
            return self.flow.space(at.operands[0]) not in ("local", "private")
        return at.name == "ImageWrite" or (at.name in _ADDING and not self.only_reads(at))

    def _is_on_same_word(self, load: Instruction, atomic: Instruction) -> bool:
        module = self._module
        if load.name == "Load":
            return self.flow.same(load.operands[0], atomic.operands[0])
        texel = module.definitions.get(atomic.operands[0])
        if not texel or texel.name != "ImageTexelPointer":
            return False
        is_same_image = module.root(load.operands[0]) == module.root(texel.operands[0])
        return is_same_image and self.flow.same(load.operands[1], texel.operands[1])

    def steered_barrier(self, at: Instruction) -> Instruction | None:
        """Returns a barrier that an invocation reaches or not, depending on what it has read itself at `at`."""
        flow = self.flow
        if any(not self.barriers(flow.decided_by(test)) for test in self._loop_tests(at)):
            return None  # each waits until the value has settled
        branches = flow.users(flow.reach(at.result, through_branches=True), *BRANCHES)
        barriers = [barrier for branch in branches for barrier in self.barriers(flow.decided_by(branch))]
        return min(barriers, key=lambda barrier: barrier.line, default=None)

    def changer(self, pointer: int) -> Instruction | None:
        """Returns an atomic that changes this word, if that is the same word of a buffer for all groups."""
        chain = self._module.definitions.get(pointer)
        if not self.atomics or not chain or self.flow.space(pointer) != "buffer":
            return None
        is_fixed = all(index in self._module.constants for index in chain.operands[1:])
        changers = (at for at in self.atomics if not self.only_reads(at) and self.flow.same(pointer, at.operands[0]))
        return next(changers, None) if is_fixed else None

    def barriers(self, code: list[Instruction]) -> list[Instruction]:
        """Returns the barriers of the whole group in `code` and in the functions that it calls."""
        barriers = (at for at in self.flow.with_callees(code) if at.name == "ControlBarrier")
        return [at for at in barriers if self._module.constants[at.operands[0]].item() != SUBGROUP]

    def _loop_tests(self, at: Instruction) -> list[Instruction]:
        """Returns the branches that repeat `at` or not, depending on what it finds."""
        flow = self.flow
        reached = flow.reach(at.result, through_shared=True, through_branches=True)
        tests = filter(flow.repeats, flow.users(reached, *BRANCHES))
        return [test for test in tests if any(each is at for each in flow.with_callees(flow.decided_by(test)))]

    def _is_tested(self, load: Instruction) -> bool:
        """Whether the loaded value is tested as a state: it decides a branch, and is no loop's bound or list's link."""
        flow = self.flow
        reached = flow.reach(load.result, through_shared=True)
        if load.type.dtype.kind == "f" or load.operands[0] in reached:
            return False
        counted = (operand for at in flow.users(reached, *_ORDERINGS) for operand in at.operands)
        return self.decides(load) and not any(self._is_counter(value) for value in counted if value not in reached)

    def _is_counter(self, value: int) -> bool:
        """Whether the value is made from its own earlier self."""
        at = self._module.definitions.get(value)
        if at and at.name == "Load":
            stores = self.flow.users(at.operands[:1], "Store")
            return any(store.operands[1] in self.flow.reach(at.operands[0]) for store in stores)
        return bool(at and at.name == "Phi")

    def _waits_plainly(self, load: Instruction) -> bool:
        """Whether a loop repeats the load until its value changes."""
        flow = self.flow
        reached = flow.reach(load.result, through_shared=True)
        return any(test.operands[0] in reached or self._sets_only(test) for test in self._loop_tests(load))

    def _sets_only(self, test: Instruction) -> bool:
        """Whether the loop's test reads a bool, as `while (!done)` does."""
        condition = self._module.definitions.get(test.operands[0])
        return bool(condition and condition.name in ("Load", "LogicalNot"))

    def _follows_fence(self, store: Instruction) -> bool:
        earlier = list(self.flow.home(store).instructions())[: self.flow.position(store)]
        return any(at.name == "MemoryBarrier" for at in earlier)

    def _member(self, pointer: int) -> tuple[object, ...]:
        """Returns the block and the member of it that a pointer leads into."""
        chain = self._module.definitions.get(pointer)
        root = self._module.root(pointer)
        return (self._module.types[root].item, *(chain.operands[1:2] if chain else ()))

    def _qualifier(self, pointer: int) -> str:
        """Returns "volatile", "coherent" or "" for the member of a buffer that a pointer leads into."""
        module = self._module
        chain = module.definitions.get(pointer)
        if not chain or chain.name != "AccessChain" or self.flow.space(pointer) != "buffer":
            return ""
        member = next((step.member for step in module.chain_steps(chain)), None)  # of the first step
        if member is None:
            return ""
        variable = module.variables.get(chain.operands[0])
        is_coherent = member.coherent or bool(variable and variable.coherent)
        return "volatile" if member.volatile else "coherent" if is_coherent else ""
