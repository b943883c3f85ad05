"""Translators of recurrent layers. LiteRT carries their state from run to run; here each run starts at zero."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from tflite import ActivationFunctionType as Activation

from ...core.errors import InvalidArgumentError, UnsupportedError, require
from ...core.formula import Formula
from ...graph.graph import Tensor
from ...graph.sequences import Direction, recurrent
from ...kernels.recurrent import Cell
from .builder import CLIPS, TFLiteBuilder, clip
from .registry import translates

CellActivation = Literal[0, 1, 2, 3, 4]
Inputs = Sequence[Tensor | None]

_X = Formula.input()


class _Gate(NamedTuple):
    weights: Tensor
    recurrent: Tensor
    bias: Tensor
    peephole: Tensor | None
    norm: Tensor | None  # the coefficients of layer normalisation


def _activation(code: int) -> Formula:
    return _X.apply("tanh") if code == Activation.TANH else clip(_X, *CLIPS[code])


def _limit(bound: float) -> Formula:
    return _X.clip(-bound, bound) if bound > 0 else _X


def _over_time(
    b: TFLiteBuilder, x: Tensor, time_major: bool, merge: bool, run: Callable[[Tensor], list[Tensor]]
) -> list[Tensor]:
    """`run` takes and gives (steps, batch, features)."""
    require(x.rank == 3, f"a recurrent layer takes a sequence of three axes, not {x.shape}")
    results = run(x if time_major else b.move_axis(x, 0, 1))
    return [y if time_major else b.move_axis(y, 0, 1) for y in ([b.concat(results, -1)] if merge else results)]


def _real_inputs(b: TFLiteBuilder, inputs: Inputs, count: int) -> list[Tensor | None]:
    """`count` inputs after the sequence, None where one is missing or empty."""
    reals = [b.real(x, i) if x and x.spec.size else None for i, x in enumerate(inputs, 1)]
    return reals + [None] * (count - len(reals))


def _initial(b: TFLiteBuilder, state: Tensor | None) -> Tensor | None:
    """None for the file's variable of zeros, which is declared for one batch size only."""
    return None if state and b.is_constant(state) and not b.value(state).any() else state


def _lstm(
    b: TFLiteBuilder, x: Tensor, layer: Inputs, states: Inputs, norms: Inputs, cell: Cell, limit: Formula, reverse: bool
) -> Tensor:
    """`layer` holds the gates' weights, recurrent weights, peepholes and biases, and then the projection."""
    peepholes = [layer[8], layer[9], None, layer[10]]
    admit, forget, candidate, emit = (
        _Gate(w, r, bias, peephole, norm) if w and r and bias else None
        for w, r, bias, peephole, norm in zip(layer[:4], layer[4:8], layer[11:15], peepholes, norms)
    )
    if not (forget and candidate and emit):
        raise InvalidArgumentError("an LSTM needs the weights and biases of its forget, cell and output gates")
    states = [_initial(b, state) for state in states]
    if layer[15] or any(norms):
        return _unrolled_lstm(b, x, (admit, forget, candidate, emit), layer[15:17], states, cell, limit, reverse)

    # Coupled gates admit 1 - sigmoid(f), which is sigmoid(-f).
    gates = [admit or _Gate(*(t and b.apply("neg", t) for t in forget)), emit, forget, candidate]  # type: ignore[arg-type]
    weights, recurrent_weights, bias = (b.concat(parts, 0) for parts in list(zip(*gates))[:3])
    own = b.concat([gate.peephole or b.full(gate.bias.shape, 0, x.dtype) for gate in gates], 0)
    return recurrent(b, x, [Direction(cell, weights, recurrent_weights, bias, own, states, reverse)])[0][0]


def _unrolled_lstm(
    b: TFLiteBuilder,
    x: Tensor,
    gates: tuple[_Gate | None, _Gate, _Gate, _Gate],
    projection: Inputs,
    states: Inputs,
    cell: Cell,
    limit: Formula,
    reverse: bool,
) -> Tensor:
    """With a projection or layer normalisation, which the recurrent kernel lacks, each step is nodes of its own."""
    admit, forget, candidate, emit = gates
    b.unroll(20 * x.shape[0])
    flipped = {w: b.transpose(w, (1, 0)) for w in (projection[0], *(t for g in gates if g for t in g[:2])) if w}
    units, outputs = forget.recurrent.shape
    shares = {gate: b.split(b.matmul(x, flipped[gate.weights]), 0, [1] * x.shape[0]) for gate in gates if gate}
    h, c = (state or b.full((x.shape[1], n), 0, x.dtype) for state, n in zip(states, (outputs, units)))

    def through(formula: Formula, x: Tensor) -> Tensor:
        return b.map(lambda x: formula.substitute({0: x}), x)

    def gate_at(step: int, gate: _Gate, activation: Formula = cell.gate) -> Tensor:
        total = b.apply("add", b.matmul(h, flipped[gate.recurrent]), shares[gate][step])
        if gate.peephole:
            total = b.map(lambda total, c, peephole: total + c * peephole, total, c, gate.peephole)
        if gate.norm:
            total = b.apply("mul", b.normalize(total, [-1], 1e-8), gate.norm)
        return through(activation, b.apply("add", total, gate.bias))

    history = {}
    for step in range(x.shape[0])[:: -1 if reverse else 1]:
        kept = gate_at(step, forget)
        admitted = gate_at(step, admit) if admit else b.map(lambda kept: -kept + 1, kept)
        new = b.apply("mul", admitted, gate_at(step, candidate, cell.candidate))
        c = through(cell.limit, b.map(lambda new, kept, c: new + kept * c, new, kept, c))
        h = b.apply("mul", gate_at(step, emit), through(cell.squash, c))
        if projection[0]:
            h = b.matmul(h, flipped[projection[0]])
            h = through(limit, b.apply("add", h, projection[1]) if projection[1] else h)
        history[step] = h
    return b.concat([history[step] for step in sorted(history)], 0)


@translates("UNIDIRECTIONAL_SEQUENCE_LSTM", "BIDIRECTIONAL_SEQUENCE_LSTM")
def lstm(
    b: TFLiteBuilder,
    x: Tensor,
    *inputs: Tensor | None,
    fused_activation_function: CellActivation,
    cell_clip: float,
    proj_clip: float,
    time_major: bool,
    merge_outputs: bool = False,
    diagonal_recurrent_tensors: Literal[False] = False,
) -> list[Tensor]:
    """Each run starts from a zero state. Quantized layers compute in floats. No auxiliary input."""
    activation, given = _activation(fused_activation_function), _real_inputs(b, inputs, 47)
    cell = Cell(4, candidate=activation, squash=activation, limit=_limit(cell_clip))
    if b.operator.type.startswith("UNI"):
        passes = [(given[:17], given[17:19], given[19:23])]
    else:
        _refuse_auxiliary(given[38:])
        passes = [(given[:17], given[34:36], [None] * 4), (given[17:34], given[36:38], [None] * 4)]

    def run(x: Tensor) -> list[Tensor]:
        return [_lstm(b, x, *parts, cell, _limit(proj_clip), reverse=i > 0) for i, parts in enumerate(passes)]

    return _over_time(b, x, time_major, merge_outputs, run)


@translates("UNIDIRECTIONAL_SEQUENCE_RNN", "BIDIRECTIONAL_SEQUENCE_RNN")
def rnn(
    b: TFLiteBuilder,
    x: Tensor,
    *inputs: Tensor | None,
    fused_activation_function: CellActivation,
    time_major: bool,
    merge_outputs: bool = False,
) -> list[Tensor]:
    """Each run starts from a zero state. No auxiliary input."""
    cell, given = Cell(1, candidate=_activation(fused_activation_function)), _real_inputs(b, inputs, 11)
    _refuse_auxiliary(given[8:])
    directions = []
    for start in (0,) if b.operator.type.startswith("UNI") else (0, 4):
        weights, recurrent_weights, bias, state = given[start : start + 4]
        if not (weights and recurrent_weights):
            raise InvalidArgumentError("a recurrent layer needs weights for its input and for its state")
        directions.append(Direction(cell, weights, recurrent_weights, bias, None, [_initial(b, state)], start > 0))
    return _over_time(b, x, time_major, merge_outputs, lambda x: [y for y, _ in recurrent(b, x, directions)])


def _refuse_auxiliary(inputs: Inputs) -> None:
    if any(inputs):
        raise UnsupportedError("the auxiliary input of a bidirectional layer is not implemented")
