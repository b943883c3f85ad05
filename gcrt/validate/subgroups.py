"""GL_KHR_shader_subgroup, for subgroups of 32 neighbouring invocations."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .computing import Computing, Step
from .spirv import Instruction
from .values import Value

SUBGROUP_SIZE = 32
_REDUCE, _INCLUSIVE, _EXCLUSIVE = range(3)

_COMBINE = {
    **dict.fromkeys(("IAdd", "FAdd"), np.add),
    **dict.fromkeys(("IMul", "FMul"), np.multiply),
    **dict.fromkeys(("SMin", "UMin", "FMin"), np.minimum),
    **dict.fromkeys(("SMax", "UMax", "FMax"), np.maximum),
    **dict.fromkeys(("BitwiseAnd", "LogicalAnd", "All"), np.bitwise_and),
    **dict.fromkeys(("BitwiseOr", "LogicalOr", "Any"), np.bitwise_or),
    **dict.fromkeys(("BitwiseXor", "LogicalXor"), np.bitwise_xor),
}
_SOURCE: dict[str, Callable[..., np.ndarray]] = {  # of a value, from the invocation's own place and the operand
    "Broadcast": lambda own, k: k + 0 * own,
    "Shuffle": lambda own, k: k + 0 * own,
    "ShuffleXor": np.bitwise_xor,
    "ShuffleUp": np.subtract,
    "ShuffleDown": np.add,
}


class Subgroups:
    """Works on arrays with the axes scalar, subgroup and place in it."""

    def __init__(self, computing: Computing) -> None:
        self.computing = computing
        self.state = computing.state
        self.registers = computing.registers
        operations: dict[str, Callable[[Instruction], Value]] = {
            **dict.fromkeys(_COMBINE, self.combine),
            **dict.fromkeys([*_SOURCE, "BroadcastFirst"], self.shuffle),
            "Elect": lambda at: ((self.first_active() == self.places()[1])[None], None, 0),
            "Ballot": self.ballot,
            "BallotBitCount": self.count,
        }
        self.decoders = {f"Subgroup{name}": partial(self.decode, run) for name, run in operations.items()}

    def decode(self, run: Callable[[Instruction], Value], at: Instruction) -> Step:
        return lambda: self.registers.__setitem__(at.result, run(at))

    def places(self) -> tuple[np.ndarray, np.ndarray]:
        """Each lane's subgroup, and its place in it."""
        state = self.state
        subgroup, place = np.divmod(state.local_index, SUBGROUP_SIZE)
        return state.batch_group * (subgroup[-1] + 1) + subgroup, place

    def spread(self, data: np.ndarray, filler: object) -> np.ndarray:
        """`filler` stands where no invocation is active."""
        subgroup, place = self.places()
        table = np.full((len(data), subgroup[-1] + 1, SUBGROUP_SIZE), filler, data.dtype)
        table[:, subgroup, place] = data if self.state.mask is None else np.where(self.state.mask, data, table[0, 0, 0])
        return table

    def first_active(self) -> np.ndarray:
        return self.spread(np.ones((1, 1), bool), False)[0].argmax(1)[self.places()[0]]

    def scan(self, function: np.ufunc, data: np.ndarray, mode: int) -> np.ndarray:
        identity = _identity(function, data.dtype)
        table = np.insert(self.spread(data, identity), 0, identity, axis=2)
        subgroup, place = self.places()
        end = {_REDUCE: SUBGROUP_SIZE, _INCLUSIVE: place + 1, _EXCLUSIVE: place}[mode]
        return function.accumulate(table, 2, data.dtype)[:, subgroup, end]

    def combine(self, at: Instruction) -> Value:
        mode, operand = at.operands[1:3] if len(at.operands) > 2 else (_REDUCE, at.operands[1])
        data, poison, basis = self.registers[operand]
        poison = None if poison is None else np.maximum(self.scan(np.maximum, poison, mode), 0)
        return self.scan(_COMBINE[at.name.removeprefix("Subgroup")], data, mode), poison, basis

    def shuffle(self, at: Instruction) -> Value:
        data, poison, basis = self.registers[at.operands[1]]
        subgroup, place = self.places()
        if len(at.operands) > 2:
            source = _SOURCE[at.name.removeprefix("Subgroup")](place, self.registers[at.operands[2]][0][0])
        else:
            source = self.first_active()
        within = source % SUBGROUP_SIZE
        poison = None if poison is None else self.spread(poison, 0)[:, subgroup, within]
        value = self.spread(data, 0)[:, subgroup, within], poison, basis
        present = self.spread(np.ones((1, 1), bool), False)[:, subgroup, within] & (source == within)
        if (bad := self.state.active(~present)) is None:
            return value
        message = "the result is undefined: the invocation that it comes from is inactive or outside the subgroup"
        return self.computing.spoil(value, bad, "undefined-result", at, message, 0)

    def ballot(self, at: Instruction) -> Value:
        votes, poison, basis = self.registers[at.operands[1]]
        data = np.zeros((4, self.state.width), np.uint32)
        data[0] = self.scan(np.bitwise_or, votes.astype(np.int64) << self.places()[1], _REDUCE)
        return data, poison, basis

    def count(self, at: Instruction) -> Value:
        data, poison, basis = self.registers[at.operands[2]]
        place = self.places()[1]
        below = {_REDUCE: SUBGROUP_SIZE, _INCLUSIVE: place + 1, _EXCLUSIVE: place}[at.operands[1]]
        counts = np.bitwise_count(data[:1].astype(np.int64) & ((1 << below) - 1))
        return counts.astype(np.uint32), None if poison is None else poison[:1], basis


def _identity(function: np.ufunc, dtype: np.dtype) -> Any:
    if function not in (np.minimum, np.maximum):
        return np.array(function.identity).astype(dtype)[()]
    low, high = (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return dtype.type(high if function is np.minimum else low)
