"""Which bits of a word a load goes on to use, and which bits an atomic may change."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..spirv.cells import bits
from ..spirv.module import Instruction, Module

_ALL = np.full(1, 2**32 - 1, np.uint64)
_Bits = Callable[[], np.ndarray]  # a mask for each invocation, or one for all


def changed_bits(name: str, operand: np.ndarray) -> np.ndarray:
    """Returns the bits that a bitwise atomic with this operand may change."""
    return bits(~operand if name == "AtomicAnd" else operand)[0].astype(np.uint64)


class UsedBits:
    """The bits of a loaded word that the masks and shifts before the next branch or barrier let through."""

    def __init__(self, module: Module, registers: dict[int, Any], load: Instruction, block: list[Instruction]) -> None:
        self._module = module
        self._registers = registers
        self._ahead = block[block.index(load) :]
        ends = (k for k, at in enumerate(self._ahead) if at.name.endswith("Barrier"))
        self._ahead = self._ahead[: next(ends, None)]
        self.last = load  # once this has run, `mask` can be called
        self.mask = self._of(load.result)  # None if the whole word may be used

    def _of(self, value: int) -> _Bits | None:
        parts = [self._by(at, value) if at in self._ahead else None for at in self._module.users.get(value, [])]
        return _union(parts)

    def _by(self, at: Instruction, value: int) -> _Bits | None:
        """Returns the bits of `value` that matter to `at`, or None if all may."""
        module = self._module
        if at.name == "Store":
            others = [user for user in module.users[at.operands[0]] if user is not at]
            is_own = at.operands[0] not in module.variables and at.operands[0] not in module.definitions
            is_copy = is_own and all(user.name == "Load" and user in self._ahead for user in others)
            return _union([self._of(user.result) for user in others]) if is_copy else None
        self.last = max(self.last, at, key=self._ahead.index)
        if at.name == "BitwiseAnd":
            other = at.operands[at.operands[0] == value]
            return lambda: self._number(other)
        if at.operands[0] != value:
            return None
        if at.name in ("BitFieldUExtract", "BitFieldSExtract"):
            return lambda: (_ALL >> (32 - self._number(at.operands[2]))) << self._number(at.operands[1])
        if at.name == "UnpackHalf2x16":
            users = module.users.get(at.result, [])
            is_low = all(user.name == "CompositeExtract" and user.operands[1] == 0 for user in users)
            return (lambda: _ALL >> 16) if is_low else None
        if at.name == "Bitcast" and at.type.kind == "scalar":
            return self._of(at.result)
        if at.name == "ShiftRightLogical":
            kept = self._of(at.result) or (lambda: _ALL)
            return lambda: kept() << self._number(at.operands[1])
        if at.name == "ShiftRightArithmetic" and (low := self._of(at.result)):
            return lambda: low() << self._number(at.operands[1])
        return None

    def _number(self, value: int) -> np.ndarray:
        return bits(self._registers[value][0])[0].astype(np.uint64)


def _union(parts: list[_Bits | None]) -> _Bits | None:
    masks = [part for part in parts if part]
    if not masks or len(masks) < len(parts):
        return None
    return lambda: np.bitwise_or.reduce(np.broadcast_arrays(*[mask() for mask in masks])) & _ALL
