"""Runs a module's functions on many invocations at once, with a mask where their paths part.

Blocks are in structured order, so always running the earliest block at which some invocations wait brings them
together again after every `if` and loop, as a GPU does.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from math import prod
from typing import Any

import numpy as np

from ...core.errors import UnsupportedError
from ...gl.limits import LOOP_CAP
from ..analysis.sharing import Sharing
from ..spirv.module import Function, Instruction, Module, Variable
from ..spirv.opcodes import SUBGROUP, BuiltIn, describe
from ..tracking.ordering import LOCAL_BITS, Order
from ..tracking.state import Mask, RunState, Sighting
from ..tracking.values import GROUPS, LOOSE, Value, choose
from .accessing import Accessing
from .computing import Action, Computing, Registers
from .images import Image, Imaging
from .memory import Composite, Memory, Scalar
from .subgroups import Subgroups, built_ins

MAX_PASSES = 2 * LOOP_CAP  # of one invocation's loops
MAX_STEPS = 10_000_000  # instructions, for one batch of work groups
_BRIEF_STEPS = 100_000
_BATCH_INVOCATIONS = 4096
_BATCH_WORDS = 1 << 24
_UNROLLED_TRIPS = 32  # a constant loop this short is unrolled, and costs nothing against the cap
_PATIENT_TRIPS = 4  # the passes that a polling loop makes before it is checked for being stuck
_NO_VALUES = ("void", "pointer", "image")
_FLOW = {"Branch", "BranchConditional", "Switch", "Return", "ReturnValue", "Unreachable", "LoopMerge", "Phi"}


class OutOfSteps(Exception):
    """The signal that a run was given up, as it took too long or would never end."""


class Lacking(UnsupportedError):
    """The error for an instruction that the interpreter lacks."""

    def __init__(self, instruction: Instruction) -> None:
        super().__init__(describe(instruction.name))
        self.line = instruction.line


@dataclass(eq=False)
class _Block:
    """A basic block of a function, with the interpreter's notes on it."""

    position: int
    code: list[Instruction]
    loop: Instruction | None  # the LoopMerge, if this block heads a loop
    actions: list[Action] | None = None  # decoded when first reached
    merges: "_Block | None" = None  # the head of the loop that this block follows
    has_phi: bool = False
    arrivals: list[tuple["_Block", Mask]] = field(default_factory=list)  # for Phi
    leavers: set[int] = field(default_factory=set)  # results that are read after a loop around the block
    trips: int = 0
    constant_bound: bool = False  # whether the loop that it heads runs to a constant
    snapshot: tuple = ()  # if it heads a polling loop, all that its latest pass started from


class ShaderInterpreter:
    """One run of a module. It follows the control flow itself, and has decoders for all other instructions."""

    def __init__(
        self, module: Module, state: RunState, order: Order, invent_size: Callable[[], int], unnamed: Image
    ) -> None:
        self.module = module
        self.state = state
        self.order = order
        self.registers: Registers = {result: (data, None, 0) for result, data in module.constants.items()}
        self.own_variables = [*module.declared("private"), *module.local_variables()]  # each invocation has its own
        computing = Computing(module, state, self.registers)
        self.sharing = Sharing(module)
        order.is_heard = bool(self.sharing.listeners)
        accessing = Accessing(computing, order, self.sharing, invent_size)
        self.afterwards = accessing.afterwards
        self.decoders: dict[str, Callable[[Instruction], Action]] = {
            **computing.decoders,
            **accessing.decoders,
            **Imaging(computing, invent_size, unnamed, self.sharing.image_peeks).decoders,
            **Subgroups(computing).decoders,
            "FunctionCall": self.decode_call,
            "ControlBarrier": lambda at: lambda: self.barrier(at),
            "MemoryBarrier": lambda at: lambda: order.pass_fence(*(module.constants[k].item() for k in at.operands)),
        }
        self.blocks: dict[int, _Block] = {}  # by label
        for function in module.functions.values():
            for position, (label, code) in enumerate(function.blocks.items()):
                loop = next((at for at in code if at.name == "LoopMerge"), None)
                self.blocks[label] = _Block(position, code, loop, has_phi=code[0].name == "Phi")
            for block in map(self.blocks.__getitem__, function.blocks):
                if block.loop:
                    self.blocks[block.loop.operands[0]].merges = block
                    self.note_leavers(function, block)
        for at in module.instructions():  # also those that this launch would not reach
            if at.name not in self.decoders and at.name not in _FLOW:
                raise Lacking(at)

    def note_leavers(self, function: Function, head: _Block) -> None:
        """Notes the values of a loop that are read after it. An invocation that leaves early must keep its own."""
        assert head.loop
        blocks = [self.blocks[label] for label in function.blocks]
        end = self.blocks[head.loop.operands[0]].position
        read_later = {operand for block in blocks[end:] for at in block.code for operand in at.operands}
        for block in blocks[head.position : end]:
            results = (at for at in block.code if at.result in read_later and at.type.kind not in _NO_VALUES)
            block.leavers.update(at.result for at in results)

    def run(self, ranges: dict[int, list], patient: Callable[[int], bool]) -> None:
        """Runs every work group of the launch. `ranges` has what each block and image is bound to.

        A long run is given up early unless `patient` holds for the basis of its loops.
        """
        state = self.state
        total = prod(self.state.groups)
        per_batch = self.groups_per_batch()
        self.registers.update(ranges)
        for constant, basis in state.constant_basis.items():
            self.registers[constant] = self.module.constants[constant], None, basis
        self.patient = patient
        for first in range(0, total, per_batch):
            state.begin(first, min(per_batch, total - first))
            self.order.begin()
            self.stuck: _Block | None = None  # the head of a loop whose latest pass changed nothing
            self.steps = self.loop_basis = 0
            self.passes = np.zeros(state.width, np.int64)
            self.most_passes = 0
            for variable in self.module.declared("input", "private", "shared"):
                self.create(variable)
            with np.errstate(all="ignore"):
                self.call(self.module.functions[self.module.entry])

    def groups_per_batch(self) -> int:
        module = self.module
        words = module.invocations * sum(v.type.span for v in self.own_variables)
        words += sum(v.type.span for v in module.declared("shared"))
        if words > 4 * _BATCH_WORDS or module.invocations > 1 << LOCAL_BITS:
            raise UnsupportedError(f"a work group of {module.invocations:,} invocations and {4 * words:,} bytes")
        if self.state.schedule == "serial":
            return 1
        if any(module.named("AtomicCompareExchange")):
            return 1  # in lockstep a retry loop takes as many passes as there are invocations
        return max(min(_BATCH_INVOCATIONS // module.invocations, _BATCH_WORDS // max(words, 1)), 1)

    def create(self, variable: Variable) -> None:
        state, held = self.state, variable.type
        if variable.space == "shared":
            memory = Memory.shared(state, self.order, held)
            self.registers[variable.id] = memory, state.batch_group * held.span, None, 0
            return
        scalar = held.kind == "scalar"
        holder = Scalar(state, held.dtype, variable.space == "local") if scalar else Composite(state, held)
        self.registers[variable.id] = holder, 0, None, 0
        if variable.space == "input":
            holder.assign(self.built_in(variable))
        elif variable.initial is not None:
            holder.assign(self.registers[variable.initial])

    def built_in(self, variable: Variable) -> Value:
        state = self.state
        local = np.array(np.unravel_index(state.local_index, state.local_size, order="F"))
        group = np.array(np.unravel_index(state.group, state.groups, order="F"))
        values: dict[int, Any] = {
            BuiltIn.NUM_WORK_GROUPS: np.array(state.groups)[:, None],
            BuiltIn.WORK_GROUP_ID: group,
            BuiltIn.LOCAL_INVOCATION_ID: local,
            BuiltIn.GLOBAL_INVOCATION_ID: group * np.array(state.local_size)[:, None] + local,
            BuiltIn.LOCAL_INVOCATION_INDEX: state.local_index,
            **built_ins(state),
        }
        if variable.built_in not in values:
            raise UnsupportedError(f"the built-in variable {variable.name}")
        value = values[variable.built_in]
        data = np.atleast_2d(value() if callable(value) else value).astype(variable.type.dtype)
        return data, None, GROUPS if variable.built_in == BuiltIn.NUM_WORK_GROUPS else 0

    def decode_call(self, at: Instruction) -> Action:
        registers = self.registers
        calls = self.state.calls
        function = self.module.callee(at)
        arguments = list(zip(function.parameters, at.operands[1:]))

        def action() -> None:
            for parameter, argument in arguments:
                registers[parameter] = registers[argument]
            calls.append(at.line)
            registers[at.result] = self.call(function)
            calls.pop()

        return action

    def call(self, function: Function) -> Value | None:
        """Runs the active invocations through `function` until each has returned."""
        state = self.state
        outside = state.mask, state.alone, state.control
        for variable in function.variables:
            self.create(variable)
        waiting: dict[_Block, Mask] = {self.blocks[next(iter(function.blocks))]: state.mask}
        partings: list[tuple[int, int]] = []  # before each branch on invented values: how many ran, and `control`
        result: Value | None = None
        while waiting:
            block = self.rescuer(self.stuck, waiting) if self.stuck in waiting else min(waiting, key=_position)
            state.mask = waiting.pop(block)
            state.alone = not waiting
            while partings and self.count(state.mask) >= partings[-1][0]:
                state.control = partings.pop()[1]
            self.execute(block)
            end = block.code[-1]
            if end.name == "Branch":
                self.jump(block, end.operands[0], state.mask, waiting)
            elif end.name == "ReturnValue":
                data, poison, basis = self.registers[end.operands[0]]
                value = data, poison, basis | state.control
                result = value if result is None or state.mask is None else choose(state.mask, value, result)
            elif end.name in ("BranchConditional", "Switch"):
                targets, basis = self.branch(block, end)
                if len(targets) > 1 and basis:
                    partings.append((self.count(state.mask), state.control))
                    state.control |= basis & ~LOOSE
                for label, mask in targets:
                    self.jump(block, label, mask, waiting)
        state.mask, state.alone, state.control = outside
        return result

    def snapshot(self, loop: _Block, mask: Mask) -> tuple:
        """Returns all that a pass of `loop` depends on. If two passes in a row start alike, the loop is stuck."""
        own = (variable.id for variable in self.own_variables if variable.id in self.registers)
        variables = [self.registers[variable][0].contents() for variable in own]
        sources = [source for at in loop.code if at.name == "Phi" for source in at.operands[::2]]
        carried = [self.registers[source][0].tobytes() for source in sources if source in self.registers]
        return self.state.changes, None if mask is None else mask.tobytes(), variables, carried

    def rescuer(self, loop: _Block, waiting: dict[_Block, Mask]) -> _Block:
        """Returns the block to run while `loop` waits in vain. Only another subgroup is sure to go on meanwhile."""
        assert loop.loop
        state, waiters = self.state, waiting[loop]
        if state.changes != loop.snapshot[0]:
            self.stuck = None
            return min(waiting, key=_position)
        subgroups = (state.group << LOCAL_BITS | state.local_index) // state.subgroup_size
        in_free_subgroup = ~np.isin(subgroups, subgroups[waiters])
        in_held_group = np.isin(state.group, state.group[waiters])
        for block in sorted(waiting.keys() - {loop}, key=_position):
            mask = waiting[block]
            assert mask is not None
            is_held = self.sharing.barriers(block.code) and (mask & in_held_group).any()
            if (mask & in_free_subgroup).any() and not is_held:
                return block
        invocation = 0 if waiters is None else int(waiters.argmax())
        message = (
            f"{state.name_of(invocation)} waits in this loop for ever: neither a later group nor the rest of its own "
            "subgroup is sure to run meanwhile; what follows is unchecked"
        )
        state.report(Sighting("step-limit", loop.loop.line, "", message, self.loop_basis | state.basis_of(invocation)))
        raise OutOfSteps

    def count(self, mask: Mask) -> int:
        return self.state.width if mask is None else int(np.count_nonzero(mask))

    def execute(self, block: _Block) -> None:
        """Runs the active invocations through `block`. The others keep their values of its `leavers`."""
        mask, registers = self.state.mask, self.registers
        earlier = {result: registers[result] for result in block.leavers if mask is not None and result in registers}
        self.run_steps(block)
        for result, old in earlier.items():
            if mask is not None and old[0].shape[1] in (1, len(mask)):
                registers[result] = choose(mask, registers[result], old)

    def run_steps(self, block: _Block) -> None:
        if block.has_phi:
            self.merge_values(block)
        if block.merges:
            self.charge(block.merges)
        if block.actions is None:
            block.actions = []
            self.state.lines |= code_lines(block.code)
            for at in block.code:
                if at.name not in _FLOW:  # one at a time: decoding looks at what the earlier actions left in registers
                    for action in (self.decoders[at.name](at), *self.afterwards.get(at.result, ())):
                        block.actions.append(action)
                        action()
        else:
            for action in block.actions:
                action()
        self.steps += len(block.code)

    def merge_values(self, block: _Block) -> None:
        merged = {}  # all are read before any is written
        for at in block.code:
            if at.name == "Phi":
                sources = {self.blocks[label]: source for source, label in zip(at.operands[::2], at.operands[1::2])}
                value = self.registers[sources[block.arrivals[0][0]]]
                for origin, mask in block.arrivals[1:]:
                    assert mask is not None
                    value = choose(mask, self.registers[sources[origin]], value)
                merged[at.result] = value
        self.registers.update(merged)
        block.arrivals.clear()

    def branch(self, block: _Block, at: Instruction) -> tuple[list[tuple[int, Mask]], int]:
        """Returns each label that is taken, with the invocations that take it, and the basis of the choice."""
        state = self.state
        data, poison, basis = self.registers[at.operands[0]]
        if poison is not None:
            state.decide(poison, at.line, "a condition")
        if at.name == "Switch":
            labels = np.full(data.shape[1], at.operands[1])
            for case, label in zip(at.operands[2::2], at.operands[3::2]):
                labels[data[0].astype(np.uint32) == case] = label
            ways = [(int(label), labels == label) for label in np.unique(labels)]
        else:
            self.note_loop_test(at, basis)
            if data.size == 1:
                return [(at.operands[1 if data.item() else 2], state.mask)], basis
            ways = [(at.operands[1], data[0]), (at.operands[2], ~data[0])]
        masks = [(label, way if state.mask is None else way & state.mask) for label, way in ways]
        taken: list[tuple[int, Mask]] = [(label, mask) for label, mask in masks if np.count_nonzero(mask)]
        return taken if len(taken) > 1 else [(taken[0][0], state.mask)], basis

    def note_loop_test(self, at: Instruction, basis: int) -> None:
        """If the branch can leave a loop, gives the condition's basis to the loop and to its counter."""
        loop = self.blocks[at.operands[2]].merges
        if not loop:
            if basis and self.leaves_loop(self.blocks[at.operands[1]].code[-1]):
                self.loop_basis |= basis
            return
        self.loop_basis |= basis
        test = self.module.definitions.get(at.operands[0])
        if test and (basis or not loop.trips):
            loop.constant_bound = not basis and any(operand in self.module.constants for operand in test.operands)
            for load in filter(None, map(self.module.definitions.get, test.operands)):
                if load.name == "Load" and isinstance(counter := self.registers[load.operands[0]][0], Scalar):
                    data, poison, own_basis = counter.value
                    counter.assign((data, poison, own_basis | basis))

    def leaves_loop(self, end: Instruction) -> bool:
        return end.name.startswith("Return") or (end.name == "Branch" and bool(self.blocks[end.operands[0]].merges))

    def jump(self, origin: _Block, label: int, mask: Mask, waiting: dict[_Block, Mask]) -> None:
        target = self.blocks[label]
        if target.has_phi:
            target.arrivals.append((origin, mask))
        if target.loop and target.position > origin.position:
            target.trips = 0
        elif target.loop:
            self.repeat(target, mask)
        if target in waiting:
            mask = mask | waiting[target]  # type: ignore[operator]
            mask = None if mask.all() else mask
        waiting[target] = mask

    def charge(self, loop: _Block, mask: Mask = None) -> None:
        """Counts one pass against llvmpipe's cap, which also counts the test that ends a loop."""
        if not loop.constant_bound or loop.trips > _UNROLLED_TRIPS:
            passes = 1
            if loop.constant_bound and loop.trips == _UNROLLED_TRIPS + 1:  # too long to unroll, so its past counts too
                passes += _UNROLLED_TRIPS
            mask = self.state.mask if mask is None else mask
            self.passes += passes if mask is None else passes * mask
            self.most_passes += passes

    def repeat(self, loop: _Block, mask: Mask) -> None:
        """Starts another pass of a loop, and gives up if the loop has run for too long."""
        assert loop.loop
        state, line = self.state, loop.loop.line
        loop.trips += 1
        self.charge(loop, mask)
        if loop.trips >= _PATIENT_TRIPS and loop.loop.operands[0] in self.sharing.waiting_loops:
            previous, loop.snapshot = loop.snapshot, self.snapshot(loop, mask)
            if previous == loop.snapshot and loop.trips > _PATIENT_TRIPS:
                self.stuck = loop
        if self.most_passes > LOOP_CAP:  # an upper bound so far, which is cheaper to keep
            self.most_passes = int(self.passes.max())
        if self.most_passes > LOOP_CAP and not any(seen.rule == "loop-cap" for seen in state.sightings.values()):
            invocation = int(self.passes.argmax())
            message = (
                f"in this loop {state.name_of(invocation)} passes the cap of {LOOP_CAP} loop passes in all, where "
                "llvmpipe before Mesa 25 silently stops looping; share the work among more invocations"
            )
            state.report(Sighting("loop-cap", line, "", message, self.loop_basis | state.basis_of(invocation)))
        if self.steps > _BRIEF_STEPS and not self.patient(self.loop_basis):
            raise OutOfSteps
        if self.steps > MAX_STEPS or self.most_passes > MAX_PASSES:
            invocation = 0 if mask is None else int(mask.argmax())
            message = (
                f"this loop is endless or too long: {state.name_of(invocation)} is still in it after "
                f"{self.most_passes:,} passes and {self.steps:,} steps, the checked run's limit; "
                "what follows is unchecked"
            )
            state.report(Sighting("step-limit", line, "", message, self.loop_basis | state.basis_of(invocation)))
            raise OutOfSteps

    def barrier(self, at: Instruction) -> None:
        state = self.state
        scope, memory_scope, semantics = (self.module.constants[operand].item() for operand in at.operands)
        self.order.pass_fence(memory_scope, semantics)
        if scope == SUBGROUP:
            self.order.pass_subgroup_barrier()
            return
        if state.mask is not None:
            present = state.mask.reshape(-1, state.group_size)
            if (partial := present.any(1) & ~present.all(1)).any():
                group = int(partial.argmax())
                absent = group * state.group_size + int(present[group].argmin())
                message = (
                    f"only {present[group].sum()} of a group's {state.group_size} invocations reach this barrier"
                    f"{state.callers(at.line)}; {state.name_of(absent)} does not"
                )
                state.report(Sighting("divergent-barrier", at.line, "", message, state.basis_of(absent)))
        self.order.pass_barrier()


def code_lines(code: Iterable[Instruction]) -> set[int]:
    """Returns the lines that hold this code. A jump or a Phi only inherits the line of whatever stands before it."""
    return {at.line for at in code if at.name not in ("Branch", "LoopMerge", "Phi", "Return", "Unreachable")}


def _position(block: _Block) -> int:
    return block.position
