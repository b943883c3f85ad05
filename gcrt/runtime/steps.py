"""From a kernel to a step: the GL calls that run it, checked against the device."""

import math
from collections.abc import Collection, Sequence, Sized
from dataclasses import replace
from typing import Any, NamedTuple

from ..core.errors import InvalidArgumentError, require
from ..core.outcome import Outcome
from ..core.sizes import Size, identity, is_live, now, same, settled
from ..gl import loop_cap
from ..gl.buffer import Buffer
from ..gl.program import Program
from .block_checks import casts_bits, require_fit
from .kernel import ROUND_UNIFORM, Binding, Fault, GCKernel, storages
from .late_calls import Call, LateBind, LateDispatch, LateRounds, LateUniform
from .packing import require_records_fit
from .resources import resource_calls
from .storage import Storage
from .unused import without_unused

Range = tuple[Buffer | Storage, int, float]  # first byte, and one past the last; in a storage, if that moves

CODE_UNIFORM = "fault_code"


class Step(NamedTuple):
    """A kernel whose buffers are settled, as the GL calls that run it.

    It keeps those buffers alive. Its calls look up what may change from run to run as they are made: a size, or the
    place of a storage that moves.
    """

    kernel: GCKernel
    program: Program
    binds: tuple[tuple[int, Range, Call], ...]  # slot, range, and the call that binds it
    reads: tuple[Range, ...]
    writes: tuple[Range, ...]
    dispatch: Call
    uniforms: tuple[tuple[str, object, Call], ...] = ()  # name, what tells its value from others, and the call
    receipts: int = 0  # how many it leaves; 0 if `dispatch` announces them itself
    work: int = 0  # the kernel's, for a family's `work_budget`
    fault_code: int = 0  # what it stores if it faults
    resources: tuple[Call, ...] = ()  # they bind its uniform blocks, images and textures

    @property
    def texels(self) -> dict[int, str]:
        """The format of each slot that is a buffer texture's."""
        return {binding.slot: binding.texels for binding in self.kernel.bindings if binding.texels}

    def bound(self) -> list[tuple[int, Buffer, int, int]]:
        """Return each slot with its buffer, its first byte and its end in the present run."""
        bound = []
        for slot, (place, first, end), _ in self.binds:
            if isinstance(place, Storage):
                assert place.buffer
                bound.append((slot, place.buffer, place.offset + first, place.offset + int(min(end, place.room))))
            else:
                bound.append((slot, place, first, int(end)))
        return bound


def make_step(kernel: GCKernel, program: Program, fault_word: Storage, fault_code: int) -> Step:
    """Check `kernel` against its program, and prepare its calls. For use inside the context."""
    if not kernel.source.is_builtin:
        require_fitting_tensors(kernel, program)
        kernel = without_unused(kernel, program)
    binds = [_bind(binding, program) for binding in kernel.bindings]
    reads = tuple(span for binding, (_, span, _) in zip(kernel.bindings, binds) if not binding.writes)
    writes = tuple(span for binding, (_, span, _) in zip(kernel.bindings, binds) if binding.writes)

    uniforms = {name: sizes for name, sizes in kernel.sizes.items() if name in program.uniforms} | {**kernel.uniforms}
    if cut := loop_fault(program):
        kernel = replace(kernel, fault=cut)
        fault_code = uniforms[loop_cap.CODE_UNIFORM] = fault_code or program.number  # below the scheduler's codes
    if kernel.fault:  # the word is written atomically, so it is no hazard
        binds.append(_bind(Binding(kernel.fault.slot, fault_word, 0, fault_word.size, True), program))
        if CODE_UNIFORM in program.uniforms and not cut:  # unless the compiler has found that it never faults
            uniforms[CODE_UNIFORM] = fault_code
    resources = resource_calls(kernel, program, uniforms)
    in_blocks = program.interface.members - program.uniforms
    setters = tuple(_setter(program, name, value) for name, value in uniforms.items() if name not in in_blocks)

    has_three = isinstance(kernel.groups, Sized) and len(kernel.groups) == 3
    require(has_three, "a kernel's groups are three counts, as in (x, 1, 1)")
    groups = settled(kernel.groups)
    dispatch = program.launcher(now(groups))
    receipts = int(program.leaves_receipt and 0 not in now(groups))
    if not same(kernel.rounds, 1):
        can_count = ROUND_UNIFORM in program.uniforms and now(groups)[1:] == (1, 1)
        require(can_count, f"a kernel with rounds uses `uniform int {ROUND_UNIFORM}`, and has groups along x alone")
        uniforms[ROUND_UNIFORM] = 0
        dispatch = LateRounds(program, groups[0], kernel.rounds, kernel.work)
        setters = tuple(setter for setter in setters if setter[0] != ROUND_UNIFORM)
        receipts = 0
    elif isinstance(groups[0], Size):
        dispatch = LateDispatch(program, groups[0])
        receipts = 0
    program.require_complete([slot for slot, _, _ in binds], uniforms)

    work = now(kernel.work) * (4 if is_live(kernel.work) else 1)  # as sizes grow before a plan is bound anew
    snapshot = replace(
        kernel,
        uniforms=uniforms,
        bindings=[*kernel.bindings],
        images={**kernel.images},
        textures={**kernel.textures},
        arguments={**kernel.arguments},
    )
    return Step(
        snapshot, program, tuple(binds), reads, writes, dispatch, setters, receipts, work, fault_code, resources
    )


def loop_fault(program: Program) -> Fault | None:
    """Return the fault by which the program reports that the driver has cut its loops short, or None if it has none."""
    return None if program.loop_fault_slot is None else Fault(program.loop_fault_slot, loop_cap.CUT_SHORT)


def require_fitting_tensors(kernel: GCKernel, program: Program) -> None:
    for binding in kernel.bindings:
        if not binding.holds:
            continue
        dtype, shape = binding.holds
        blocks = program.blocks_at(binding.slot)
        if dtype.names:
            require_records_fit(blocks, dtype, shape, casts_bits(kernel.source))
        else:
            require_fit(blocks, dtype, shape, binding.size, casts_bits(kernel.source))


def _bind(binding: Binding, program: Program) -> tuple[int, Range, Call]:
    slot, storage, offset, size, *_ = binding
    if storage.moves:
        if is_live(size):
            return slot, (storage, 0, math.inf), LateBind(storage, slot, 0, None, binding.texels)
        return slot, (storage, offset, offset + int(size)), LateBind(storage, slot, offset, int(size), binding.texels)
    if storage.buffer is None:
        raise InvalidArgumentError(f"binding {slot} has no memory; allocate the tensor or write to it first")
    require(storage.buffer.context is program.context, f"binding {slot} is a tensor of another context")
    first = storage.offset + offset
    size = storage.room if is_live(size) else int(size)
    is_gcrts = slot == program.loop_fault_slot  # which lies beyond a profile's bindings
    binder = storage.buffer.quick_binder if is_gcrts else storage.buffer.binder
    return slot, (storage.buffer, first, first + size), binder(slot, first, size, binding.texels)


def _setter(program: Program, name: str, value: Any) -> tuple[str, object, Call]:
    if not is_live(value):
        return name, repr(value), program.setter(name, now(value))
    sizes = value if isinstance(value, tuple) else (value,)
    return name, identity(sizes), LateUniform(program, name, sizes)


def without_freed(steps: list[Step], freed: Collection[object]) -> tuple[list[Step], Outcome | None]:
    """Return the steps that can still run, and the failure of the others if there are any.

    A step cannot run if its memory was freed after it was resolved, as by another thread; GL would run it in silence.
    What it would have written is marked as spoiled, and so is all that follows from that.
    """
    if not _binds_any(steps, freed):
        return steps, None
    refusal = Outcome.of_failure(
        InvalidArgumentError("a kernel did not run, as the memory of one of its tensors was freed")
    )
    runnable = []
    spoiled: set[Storage] = set()
    for step in steps:
        if _binds_any([step], freed) or spoiled.intersection(storages([step.kernel])):
            spoiled.update(storages([step.kernel], writes=True))
        else:
            runnable.append(step)
    for storage in spoiled:
        storage.note_write((refusal,))
    return runnable, refusal


def _binds_any(steps: Sequence[Step], buffers: Collection[object]) -> bool:
    return any(place in buffers for step in steps for _, (place, _, _), _ in step.binds)
