"""Translators of recurrent layers. As in LiteRT, their state lasts from run to run."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from tflite import ActivationFunctionType as Activation

from ...compiler.nodes import Tensor
from ...core.errors import InvalidArgumentError, UnsupportedError, require
from ...core.formula import Formula
from ...kernels.products.problems import Cell
from ...layers.activations import clipping
from ...layers.projected_lstm import Gate, Gates, Projection, unrolled_lstm
from ...layers.sequences import Direction, recurrent
from .builder import CLIPS, TFLiteBuilder
from .registry import Translators

translates = Translators()

CellActivation = Literal[0, 1, 2, 3, 4]
Inputs = Sequence[Tensor | None]

_X = Formula.input()
_NODES_PER_STEP = 20  # of an unrolled LSTM


class _LstmInputs(NamedTuple):
    """Where one direction of an LSTM has its parts among the operator's inputs."""

    weights: int  # four for the input, four recurrent, three peepholes, four biases, a projection and its bias
    states: int  # the hidden state and the cell
    norms: int | None = None  # four


_ONE_WAY = [_LstmInputs(1, 18, 20)]
_BOTH_WAYS = [_LstmInputs(1, 35), _LstmInputs(18, 37)]
_LSTM_AUXILIARY = 39
_RNN_AUXILIARY = 9


def _activation(code: int) -> Formula:
    return _X.apply("tanh") if code == Activation.TANH else clipping(*CLIPS[code]).formula(_X)


def _limit(bound: float) -> Formula:
    return _X.clip(-bound, bound) if bound > 0 else _X


def _real_inputs(b: TFLiteBuilder, x: Tensor, others: Inputs, count: int) -> list[Tensor | None]:
    """Dequantize the operator's inputs into a list of at least `count`. A missing or empty one is None."""
    reals = [b.real(each, index) if each and each.spec.size else None for index, each in enumerate([x, *others])]
    return reals + [None] * (count - len(reals))


def _refuse_auxiliary(inputs: Inputs) -> None:
    if any(inputs):
        raise UnsupportedError("the auxiliary input of a bidirectional layer is not implemented")


def _over_time(
    b: TFLiteBuilder, x: Tensor, time_major: bool, merge: bool, run: Callable[[Tensor], list[Tensor]]
) -> list[Tensor]:
    """Call `run`, which takes and gives (steps, batch, features), on a sequence or on a single step."""
    if "SEQUENCE" not in b.operator.type:
        require(x.rank == 2, f"a recurrent step takes (batch, inputs), not {x.shape}")
        return [b.squeeze(y, [0]) for y in run(b.unsqueeze(x, [0]))]
    require(x.rank == 3, f"a recurrent layer takes a sequence of three axes, not {x.shape}")
    results = run(x if time_major else b.move_axis(x, 0, 1))
    if merge:
        results = [b.concat(results, -1)]
    return results if time_major else [b.move_axis(y, 0, 1) for y in results]


def _gates(given: Inputs, places: _LstmInputs) -> Gates:
    layer = given[places.weights :]
    peepholes = [layer[8], layer[9], None, layer[10]]
    norms = [None] * 4 if places.norms is None else given[places.norms :]
    gates = []
    for index in range(4):
        weights = layer[index]
        recurrent_weights = layer[4 + index]
        bias = layer[11 + index]
        if weights and recurrent_weights and bias:
            require(recurrent_weights.rank == 2, f"the recurrent weights {recurrent_weights.shape} are no matrix")
            gates.append(Gate(weights, recurrent_weights, bias, peepholes[index], norms[index]))
        elif index > 0:
            raise InvalidArgumentError("an LSTM needs the weights and biases of its forget, cell and output gates")
    return Gates(*gates) if len(gates) == 4 else Gates(None, *gates)


def _as_direction(b: TFLiteBuilder, gates: Gates, cell: Cell, states: Inputs, reverse: bool) -> Direction:
    admit, forget = gates.admit, gates.forget
    if admit is None:  # coupled gates admit 1 - sigmoid(f), which is sigmoid(-f)
        weights, recurrent_weights, bias = (
            b.apply("neg", part) for part in (forget.weights, forget.recurrent, forget.bias)
        )
        admit = Gate(weights, recurrent_weights, bias, forget.peephole and b.apply("neg", forget.peephole), None)
    in_order = [admit, gates.emit, forget, gates.candidate]
    weights = b.concat([gate.weights for gate in in_order], 0)
    recurrent_weights = b.concat([gate.recurrent for gate in in_order], 0)
    bias = b.concat([gate.bias for gate in in_order], 0)
    peepholes = b.concat([gate.peephole or b.full(gate.bias.shape, 0, weights.dtype) for gate in in_order], 0)
    return Direction(cell, weights, recurrent_weights, bias, peepholes, states, reverse)


def _lstm(
    b: TFLiteBuilder, x: Tensor, given: Inputs, places: _LstmInputs, cell: Cell, limit: Formula, reverse: bool
) -> Tensor:
    gates = _gates(given, places)
    units, outputs = gates.forget.recurrent.shape
    h_index = places.states
    c_index = places.states + 1
    h = b.state(h_index, given[h_index], (x.shape[1], outputs))
    c = b.state(c_index, given[c_index], (x.shape[1], units))

    projector, projection_bias = given[places.weights + 15], given[places.weights + 16]
    if projector or any(gate and gate.norm for gate in gates):
        b.unroll(_NODES_PER_STEP * x.shape[0])
        projection = Projection(projector, projection_bias, limit) if projector else None
        y, h, c = unrolled_lstm(b, x, gates, projection, cell, h, c, reverse)
    else:
        [(y, h, c)] = recurrent(b, x, [_as_direction(b, gates, cell, [h, c], reverse)])
    b.keep_state(h_index, h)
    b.keep_state(c_index, c)
    return y


@translates("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM", "BIDIRECTIONAL_SEQUENCE_LSTM")
def lstm(
    b: TFLiteBuilder,
    x: Tensor,
    *inputs: Tensor | None,
    fused_activation_function: CellActivation,
    cell_clip: float,
    proj_clip: float,
    time_major: bool = True,
    merge_outputs: bool = False,
    diagonal_recurrent_tensors: Literal[False] = False,
    kernel_type: Literal[0] = 0,
) -> list[Tensor]:
    """Quantized layers compute in floats. An auxiliary input and the kernel type BASIC are not supported."""
    given = _real_inputs(b, x, inputs, _LSTM_AUXILIARY)
    _refuse_auxiliary(given[_LSTM_AUXILIARY:])
    activation = _activation(fused_activation_function)
    cell = Cell(4, candidate=activation, squash=activation, limit=_limit(cell_clip))
    passes = _BOTH_WAYS if b.operator.type.startswith("BI") else _ONE_WAY

    def run(x: Tensor) -> list[Tensor]:
        return [_lstm(b, x, given, places, cell, _limit(proj_clip), reverse=i > 0) for i, places in enumerate(passes)]

    return _over_time(b, x, time_major, merge_outputs, run)


@translates("RNN", "UNIDIRECTIONAL_SEQUENCE_RNN", "BIDIRECTIONAL_SEQUENCE_RNN")
def rnn(
    b: TFLiteBuilder,
    x: Tensor,
    *inputs: Tensor | None,
    fused_activation_function: CellActivation,
    time_major: bool = True,
    merge_outputs: bool = False,
) -> list[Tensor]:
    """An auxiliary input is not supported."""
    given = _real_inputs(b, x, inputs, _RNN_AUXILIARY)
    _refuse_auxiliary(given[_RNN_AUXILIARY:])
    cell = Cell(1, candidate=_activation(fused_activation_function))
    state_indices = (4, 8) if b.operator.type.startswith("BI") else (4,)  # each follows its weights and its bias

    def run(x: Tensor) -> list[Tensor]:
        directions = []
        for number, index in enumerate(state_indices):
            weights, recurrent_weights, bias = given[index - 3 : index]
            if not (weights and recurrent_weights and recurrent_weights.rank == 2):
                raise InvalidArgumentError("a recurrent layer needs a matrix for its input and one for its state")
            h = b.state(index, given[index], (x.shape[1], recurrent_weights.shape[1]))
            directions.append(Direction(cell, weights, recurrent_weights, bias, None, [h], reverse=number > 0))
        results = recurrent(b, x, directions)
        for index, (_, h) in zip(state_indices, results):
            b.keep_state(index, h)
        return [y for y, _ in results]

    return _over_time(b, x, time_major, merge_outputs, run)


@translates("SVDF")
def svdf(
    b: TFLiteBuilder,
    x: Tensor,
    feature_weights: Tensor,
    time_weights: Tensor,
    bias: Tensor | None = None,
    state: Tensor | None = None,
    *,
    rank: int,
    fused_activation_function: CellActivation,
) -> Tensor:
    """Quantized layers compute in floats.

    Each filter weighs the input, and then its own last few results. `rank` filters add up to one output.
    """
    require(
        x.rank == feature_weights.rank == time_weights.rank == 2 and time_weights.spec.size,
        f"the input {x.shape} and the weights {feature_weights.shape} and {time_weights.shape} must be matrices",
    )
    batch = x.shape[0]
    filters, memory = time_weights.shape
    require(rank >= 1 and filters % rank == 0, f"{filters} filters do not make groups of {rank}")

    earlier = b.reshape(b.state(4, state, (batch, filters * memory)), (batch, filters, memory))
    newest = b.as_state(4, b.matmul(x, b.transpose(feature_weights, (1, 0))))
    history = b.concat([b.slice(earlier, {2: slice(1, None)}), b.unsqueeze(newest, [2])], 2)
    b.keep_state(4, history)

    terms = b.reshape(b.apply("mul", history, time_weights), (batch, filters // rank, rank * memory))
    total = b.reduce("sum", terms, [2], keep=False)
    if bias:
        total = b.apply("add", total, b.along(b.real(bias, 3), 1, total))
    if b.operator.outputs[0].is_quantized:  # LiteRT leaves the activation to the range of the result
        return total
    return b.map(lambda total: _activation(fused_activation_function).substitute({0: total}), total)
