"""Turns the instructions that touch no memory into actions: closures that read and write registers."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..spirv.arithmetic import (
    ELEMENTWISE,
    MEDIUMP_RANGE,
    MIXING,
    SHAPED,
    ArrayFunction,
    Undefined,
    operand_kind,
    recast,
    undefined_cases,
    with_signs,
)
from ..spirv.cells import bits, typed
from ..spirv.module import Instruction, Module
from ..tracking.state import RunState, Sighting
from ..tracking.values import LOOSE, Value, choose, join, rows, worst
from .printing import print_values

Action = Callable[[], None]  # a decoded instruction
Registers = dict[int, Any]

# The operands that bound the result, whatever the other ones hold.
_BOUNDS = {"BitwiseAnd": (0, 1), "UMin": (0, 1), "UMod": (1,), "SMod": (1,), "BitFieldUExtract": (2,)}
_BOUNDS |= dict.fromkeys(("FClamp", "UClamp", "SClamp"), (2,))
_ABSORBING = {"LogicalAnd": False, "LogicalOr": True, "BitwiseAnd": 0, "IMul": 0}  # the other operand has no say


class Computing:
    """The decoders of the instructions that touch no memory."""

    def __init__(self, module: Module, state: RunState, registers: Registers) -> None:
        self.module = module
        self.state = state
        self.registers = registers
        self.decoders: dict[str, Callable[[Instruction], Action]] = {
            **dict.fromkeys([*ELEMENTWISE, *MIXING, *SHAPED], self.arithmetic),
            "Bitcast": self.simple(_bitcast),
            "CompositeConstruct": self.simple(lambda at, *parts: join(parts, at.type.dtype)),
            "Select": self.simple(_select),
            "Undef": self.simple(self.missing_value),
            "VectorShuffle": self.shuffle,
            "CompositeExtract": self.extract,
            "CompositeInsert": self.insert,
            "DebugPrintf": self.printf,
        }

    def simple(self, function: Callable[..., Value]) -> Callable[[Instruction], Action]:
        """Returns a decoder whose actions call `function` with the instruction and its operands' values."""
        registers = self.registers

        def decode(at: Instruction) -> Action:
            def action() -> None:
                registers[at.result] = function(at, *[registers[operand] for operand in at.operands])

            return action

        return decode

    def formula_of(self, at: Instruction) -> ArrayFunction:
        types = [self.module.types[operand] for operand in at.operands]
        if at.name in SHAPED:
            return partial(SHAPED[at.name], columns=types[0].count)
        formula = ELEMENTWISE.get(at.name) or MIXING[at.name]
        has_its_signs = all(held.dtype.kind == operand_kind(at.name) for held in types)  # as is usual, and quicker
        return formula if has_its_signs else with_signs(at.name, formula)

    def arithmetic(self, at: Instruction) -> Action:
        registers, result, dtype = self.registers, at.result, at.type.dtype
        formula = self.formula_of(at)
        cases = undefined_cases(at.name, dtype)
        mediump = result in self.module.mediump and dtype.kind != "b" and not at.name.startswith("Unpack")

        def general(at: Instruction, *values: Value) -> Value:
            data = formula(*[value[0] for value in values]).astype(dtype, copy=False)
            poison = worst(value[1] for value in values)
            basis = 0
            for value in values:
                basis |= value[2]
            if poison is not None and at.name not in ELEMENTWISE:
                poison = poison.max(0, keepdims=True)
            if poison is not None and at.name in _ABSORBING:
                for operand, spoilt, _ in values:
                    poison = poison * ((operand != _ABSORBING[at.name]) | (False if spoilt is None else spoilt != 0))
            if basis & LOOSE and _narrows(at.name, values):
                basis &= ~LOOSE
            value = self.check_defined(at, cases, values, (data, poison, basis))
            return self.check_mediump(at, value, "this result") if mediump else value

        slow = self.simple(general)(at)
        if len(at.operands) != 2 or mediump or cases or at.name in _BOUNDS:
            return slow
        first, second = at.operands

        def action() -> None:  # most instructions are these
            x, x_poison, x_basis = registers[first]
            y, y_poison, y_basis = registers[second]
            if x_poison is None and y_poison is None:
                data = formula(x, y)
                registers[result] = data if data.dtype is dtype else data.astype(dtype), None, x_basis | y_basis
            else:
                slow()

        return action

    def check_defined(
        self, at: Instruction, cases: tuple[Undefined, ...], operands: tuple[Value, ...], result: Value
    ) -> Value:
        for case in cases:
            if (bad := self.state.active(case.when(*[operand[0] for operand in operands]))) is not None:
                row, invocation = self.state.first(bad)
                shown = [_show(data[row % len(data), invocation % data.shape[1]]) for data, _, _ in operands]
                basis = int(np.bitwise_or.reduce([operands[k][2] for k in case.culprits]))
                if case.any_data:
                    basis &= ~LOOSE
                result = self.spoil(result, bad, "undefined-result", at, case.text.format(*shown), basis)
        return result

    def check_mediump(self, at: Instruction, value: Value, what: str) -> Value:
        data, _, basis = value
        if not self.module.is_es and not self.module.is_vulkan:  # desktop GLSL ignores precision
            return value
        low, high = MEDIUMP_RANGE[data.dtype.kind]
        if (bad := self.state.active(((data < low) | (data > high)) & np.isfinite(data))) is None:
            return value
        row, invocation = self.state.first(bad)
        shown = _show(data[row, invocation % data.shape[1]])
        message = f"{what} is mediump, which is only sure to hold {low} to {high}, but is {shown}; declare it highp"
        return self.spoil(value, bad, "mediump-range", at, message, basis)

    def spoil(self, value: Value, bad: np.ndarray, rule: str, at: Instruction, message: str, basis: int) -> Value:
        """Poisons the `bad` scalars of `value`. Those that are poisoned already keep their first cause."""
        state = self.state
        data, poison, own_basis = value
        invocation = state.first(bad)[1]
        subject = at.name if rule == "undefined-result" else ""
        message = f"{message} ({state.name_of(invocation)})"
        fresh = bad * state.hazard(Sighting(rule, at.line, subject, message, basis | state.basis_of(invocation)))
        return data, fresh if poison is None else np.where(poison != 0, poison, fresh), own_basis

    def missing_value(self, at: Instruction) -> Value:
        zeros = np.zeros((at.type.scalars, 1), at.type.dtype)
        message = "the function ends without a return, so its result is uninitialised"
        invocations = np.ones((1, 1), bool) if self.state.mask is None else self.state.mask[None]
        return self.spoil((zeros, None, 0), invocations, "uninitialised", at, message, 0)

    def printf(self, at: Instruction) -> Action:
        template = self.module.formats[at.result]
        return lambda: print_values(self.state, at.line, template, [self.registers[each] for each in at.operands])

    def shuffle(self, at: Instruction) -> Action:
        registers = self.registers
        first, second, *chosen = at.operands
        if first == second:
            chosen = [k % self.module.types[first].count for k in chosen]

        def action() -> None:
            both = registers[first] if first == second else join([registers[first], registers[second]], at.type.dtype)
            registers[at.result] = rows(both, chosen)

        return action

    def extract(self, at: Instruction) -> Action:
        registers = self.registers
        composite = at.operands[0]
        dtype = at.type.dtype
        part = self.module.types[composite].scalars_of(at.operands[1:])

        def action() -> None:
            data, poison, basis = rows(registers[composite], part)
            registers[at.result] = data if data.dtype is dtype else typed(bits(data), dtype), poison, basis

        return action

    def insert(self, at: Instruction) -> Action:
        registers = self.registers
        new, composite, *path = at.operands
        part = self.module.types[composite].scalars_of(tuple(path))

        def action() -> None:
            old = registers[composite]
            pieces = [rows(old, slice(part.start)), registers[new], rows(old, slice(part.stop, None))]
            registers[at.result] = join(pieces, at.type.dtype)

        return action


def _bitcast(at: Instruction, x: Value) -> Value:
    data, poison, basis = x
    if data.itemsize == at.type.dtype.itemsize:
        return data.view(at.type.dtype), poison, basis
    return recast(data, at.type.dtype), None if poison is None else poison.max(0, keepdims=True), basis


def _select(at: Instruction, condition: Value, a: Value, b: Value) -> Value:
    data, poison, basis = choose(condition[0], a, b)
    return data, worst([poison, condition[1]]), basis | (condition[2] & ~LOOSE)


def _narrows(name: str, values: tuple[Value, ...]) -> bool:
    """Whether the shader's own constants keep the result small."""
    if name == "ShiftRightLogical":
        distance, _, basis = values[1]
        return not basis and bool(distance.min() >= 16)
    bounds = (values[index] for index in _BOUNDS.get(name, ()))
    return any(not basis & LOOSE and np.abs(data).max() <= 1 << 16 for data, _, basis in bounds)


def _show(number: np.generic) -> str:
    return f"{number:.6g}" if number.dtype.kind == "f" else str(number)
