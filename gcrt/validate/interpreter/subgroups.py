"""GL_KHR_shader_subgroup. A subgroup is neighbouring invocations."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..spirv.module import Instruction
from ..spirv.opcodes import BuiltIn
from ..tracking.state import RunState
from ..tracking.values import Value
from .computing import Action, Computing

_REDUCE, _INCLUSIVE, _EXCLUSIVE, _CLUSTERED = range(4)
_BALLOT_BITS = np.arange(128)[:, None]
_MASKS = {
    BuiltIn.SUBGROUP_EQ_MASK: np.equal,
    BuiltIn.SUBGROUP_GE_MASK: np.greater_equal,
    BuiltIn.SUBGROUP_GT_MASK: np.greater,
    BuiltIn.SUBGROUP_LE_MASK: np.less_equal,
    BuiltIn.SUBGROUP_LT_MASK: np.less,
}

_COMBINE = {
    **dict.fromkeys(("IAdd", "FAdd"), np.add),
    **dict.fromkeys(("IMul", "FMul"), np.multiply),
    **dict.fromkeys(("SMin", "UMin", "FMin"), np.minimum),
    **dict.fromkeys(("SMax", "UMax", "FMax"), np.maximum),
    **dict.fromkeys(("BitwiseAnd", "LogicalAnd", "All"), np.bitwise_and),
    **dict.fromkeys(("BitwiseOr", "LogicalOr", "Any"), np.bitwise_or),
    **dict.fromkeys(("BitwiseXor", "LogicalXor"), np.bitwise_xor),
}
# The place that a shuffled value comes from, given the invocation's own place and the operand
_SOURCE: dict[str, Callable[..., np.ndarray]] = {
    "Broadcast": lambda own, k: k + 0 * own,
    "Shuffle": lambda own, k: k + 0 * own,
    "ShuffleXor": np.bitwise_xor,
    "ShuffleUp": np.subtract,
    "ShuffleDown": np.add,
    "QuadBroadcast": lambda own, k: (own & ~3) + k,
    "QuadSwap": lambda own, direction: own ^ (direction + 1),
}


def built_ins(state: RunState) -> dict[int, np.ndarray | int | Callable[[], np.ndarray]]:
    """Returns the subgroups' built-in variables. A mask is costly, so it comes as a function that makes it."""
    size = state.subgroup_size
    subgroup, place = np.divmod(state.local_index, size)
    return {
        BuiltIn.SUBGROUP_SIZE: size,
        BuiltIn.NUM_SUBGROUPS: subgroup[-1] + 1,
        BuiltIn.SUBGROUP_ID: subgroup,
        BuiltIn.SUBGROUP_INVOCATION_ID: place,
        **{built_in: partial(_mask, test, place, size) for built_in, test in _MASKS.items()},
    }


class Subgroups:
    """The decoders of the subgroup instructions."""

    def __init__(self, computing: Computing) -> None:
        self.computing = computing
        self.state = computing.state
        self.size = self.state.subgroup_size
        self.registers = computing.registers
        operations: dict[str, Callable[[Instruction], Value]] = {
            **dict.fromkeys(_COMBINE, self.combine),
            **dict.fromkeys([*_SOURCE, "BroadcastFirst"], self.shuffle),
            "Elect": lambda at: ((self.first_active() == self.places()[1])[None], None, 0),
            "AllEqual": self.all_equal,
            "Ballot": self.ballot,
            **dict.fromkeys(("InverseBallot", "BallotBitExtract", "BallotBitCount"), self.read_ballot),
            **dict.fromkeys(("BallotFindLSB", "BallotFindMSB"), self.read_ballot),
        }
        self.decoders = {f"Subgroup{name}": partial(self.decode, run) for name, run in operations.items()}

    def decode(self, run: Callable[[Instruction], Value], at: Instruction) -> Action:
        return lambda: self.registers.__setitem__(at.result, run(at))

    def places(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns each invocation's subgroup, and its place in that."""
        state = self.state
        subgroup, place = np.divmod(state.local_index, self.size)
        return state.batch_group * (subgroup[-1] + 1) + subgroup, place

    def spread(self, data: np.ndarray, filler: object) -> np.ndarray:
        """Returns `data` as a table (scalar, subgroup, place), with `filler` where no invocation is active."""
        subgroup, place = self.places()
        table = np.full((len(data), subgroup[-1] + 1, self.size), filler, data.dtype)
        table[:, subgroup, place] = data if self.state.mask is None else np.where(self.state.mask, data, table[0, 0, 0])
        return table

    def first_active(self) -> np.ndarray:
        return self.spread(np.ones((1, 1), bool), False)[0].argmax(1)[self.places()[0]]

    def scan(self, function: np.ufunc, data: np.ndarray, mode: int, cluster: int = 0) -> np.ndarray:
        identity = _identity(function, data.dtype)
        table = self.spread(data, identity)
        subgroup, place = self.places()
        if mode in (_REDUCE, _CLUSTERED):
            width = min(cluster or self.size, self.size)
            clusters = table.reshape(*table.shape[:2], -1, width)
            return function.reduce(clusters, 3, data.dtype)[:, subgroup, place // width]
        table = np.insert(table, 0, identity, axis=2)
        return function.accumulate(table, 2, data.dtype)[:, subgroup, place + (mode == _INCLUSIVE)]

    def combine(self, at: Instruction) -> Value:
        mode, operand = at.operands[1:3] if len(at.operands) > 2 else (_REDUCE, at.operands[1])
        cluster = self.registers[at.operands[3]][0].item() if mode == _CLUSTERED else 0
        data, poison, basis = self.registers[operand]
        poison = None if poison is None else np.maximum(self.scan(np.maximum, poison, mode, cluster), 0)
        value = self.scan(_COMBINE[at.name.removeprefix("Subgroup")], data, mode, cluster), poison, basis
        return self.undefined(at, value, np.full((1, 1), cluster > self.size), "the cluster is larger than a subgroup")

    def shuffle(self, at: Instruction) -> Value:
        data, poison, basis = self.registers[at.operands[1]]
        subgroup, place = self.places()
        source, source_basis = self.first_active(), 0
        if len(at.operands) > 2:
            operand, _, source_basis = self.registers[at.operands[2]]
            source = _SOURCE[at.name.removeprefix("Subgroup")](place, operand[0].astype(np.int64))
        within = source % self.size
        poison = None if poison is None else self.spread(poison, 0)[:, subgroup, within]
        value = self.spread(data, 0)[:, subgroup, within], poison, basis | source_basis
        present = self.spread(np.ones((1, 1), bool), False)[:, subgroup, within] & (source == within)
        reason = "the invocation that it comes from is inactive or outside the subgroup"
        return self.undefined(at, value, ~present, reason, source_basis)

    def all_equal(self, at: Instruction) -> Value:
        data, poison, basis = self.registers[at.operands[1]]
        first = self.spread(data, 0)[:, self.places()[0], self.first_active()]
        poison = None if poison is None else self.scan(np.maximum, poison.max(0, keepdims=True), _REDUCE)
        return self.scan(np.bitwise_and, (data == first).all(0, keepdims=True), _REDUCE), poison, basis

    def ballot(self, at: Instruction) -> Value:
        votes, poison, basis = self.registers[at.operands[1]]
        return _packed(self.spread(votes, False)[0].T)[:, self.places()[0]], poison, basis

    def read_ballot(self, at: Instruction) -> Value:
        is_count = at.name == "SubgroupBallotBitCount"
        is_search = at.name.startswith("SubgroupBallotFind")
        words, poison, basis = self.registers[at.operands[2 if is_count else 1]]
        words = np.broadcast_to(words, (4, self.state.width))
        places = _BALLOT_BITS[: self.size]
        flags = (words[places[:, 0] // 32] >> (places % 32)) & 1  # (place, invocation)
        own = self.places()[1]
        if is_count:
            end = {_REDUCE: self.size, _INCLUSIVE: own + 1, _EXCLUSIVE: own}[at.operands[1]]
            data = (flags * (places < end)).sum(0)
        elif is_search:
            data = flags.argmax(0) if at.name.endswith("LSB") else self.size - 1 - flags[::-1].argmax(0)
        else:
            wanted = self.registers[at.operands[2]][0][0] if at.name == "SubgroupBallotBitExtract" else own
            data = (flags * (places == wanted)).any(0)
        value = data[None].astype(at.type.dtype), None if poison is None else poison.max(0, keepdims=True), basis
        if is_search:
            return self.undefined(at, value, ~flags.any(0)[None], "the ballot has no bit set", basis)
        return value

    def undefined(self, at: Instruction, value: Value, where: np.ndarray, reason: str, basis: int = 0) -> Value:
        if (bad := self.state.active(where)) is None:
            return value
        return self.computing.spoil(value, bad, "undefined-result", at, f"the result is undefined: {reason}", basis)


def _mask(test: np.ufunc, place: np.ndarray, size: int) -> np.ndarray:
    return _packed(test(_BALLOT_BITS[:size], place))


def _packed(flags: np.ndarray) -> np.ndarray:
    """Packs a row of flags for each place into the four words of a ballot."""
    shifted = np.pad(flags, [(0, 128 - len(flags)), (0, 0)]).astype(np.int64) << (_BALLOT_BITS % 32)
    return shifted.reshape(4, 32, -1).sum(1).astype(np.uint32)


def _identity(function: np.ufunc, dtype: np.dtype) -> Any:
    if function not in (np.minimum, np.maximum):
        return np.array(function.identity).astype(dtype)[()]
    low, high = (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return dtype.type(high if function is np.minimum else low)
