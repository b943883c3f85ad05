"""Translators of LSTM, GRU and RNN."""

from collections.abc import Iterator
from inspect import signature
from typing import Any, Literal

from ...compiler.nodes import Tensor
from ...core.errors import UnsupportedError, require
from ...core.formula import Formula
from ...kernels.products.problems import Cell
from ...layers.activations import affine, scaled_tanh
from ...layers.rearranging import stack
from ...layers.sequences import Direction, recurrent
from .builder import OnnxBuilder
from .elementwise import ACTIVATIONS
from .registry import Translators

translates = Translators()

Directions = Literal["forward", "reverse", "bidirectional"]

_GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
_USUAL = {"RNN": ["Tanh"], "GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}
_FUNCTIONS: dict[str, Any] = {
    **{name.lower(): function for name, function in ACTIVATIONS.items()},
    "affine": affine,
    "scaledtanh": scaled_tanh,
}


@translates(*_GATES)
def recurrent_layer(
    b: OnnxBuilder,
    x: Tensor,
    weights: Tensor,
    recurrent_weights: Tensor,
    bias: Tensor | None = None,
    lengths: Tensor | None = None,
    initial_h: Tensor | None = None,
    initial_c: Tensor | None = None,
    peepholes: Tensor | None = None,
    *,
    activation_alpha: list[float] | None = None,
    activation_beta: list[float] | None = None,
    activations: list[str] | None = None,
    clip: float | None = None,
    direction: Directions = "forward",
    hidden_size: int = 0,
    input_forget: int = 0,
    layout: Literal[0, 1] = 0,
    linear_before_reset: int = 0,
) -> list[Tensor]:
    """Even within the minimum limits of ES 3.1, a layer may have 1,024 hidden units."""
    kind = b.op_type.removeprefix("com.microsoft.DynamicQuantize")
    gates = _GATES[kind]
    usual = _USUAL[kind]
    count = 2 if direction == "bidirectional" else 1
    names = activations or usual * count
    require(len(names) >= len(usual) * count, f"the activations {names} are too few")
    functions = _activations(names, activation_alpha or [], activation_beta or [])
    if layout:
        x = b.move_axis(x, 0, 1)
        initial_h = initial_h and b.move_axis(initial_h, 0, 1)
        initial_c = initial_c and b.move_axis(initial_c, 0, 1)

    def part(tensor: Tensor, index: int) -> Tensor:
        require(tensor.shape[:1] == (count,), f"{tensor.name!r} of shape {tensor.shape} is not for {count} directions")
        return b.squeeze(b.slice(tensor, {0: slice(index, index + 1)}), [0])

    directions = []
    for i in range(count):
        matrix = part(recurrent_weights, i)
        require(matrix.rank == 2 and hidden_size in (0, matrix.shape[1]), f"{matrix.shape} is not {hidden_size} units")
        hidden = matrix.shape[1]
        chosen = [next(functions) for _ in usual]
        bounded = Formula.input() if clip is None else Formula.input().clip(-clip, clip)
        gate = chosen[0].substitute({0: bounded})
        candidate = gate if gates == 1 else chosen[1].substitute({0: bounded})
        reset_first = gates == 3 and not linear_before_reset
        cell = Cell(gates, gate, candidate, chosen[-1], coupled=bool(input_forget), reset_first=reset_first)
        shift = None
        extra = peepholes and b.pad(b.reshape(part(peepholes, i), [-1]), [0], [hidden])
        if bias:
            shift, second = b.split(b.reshape(part(bias, i), [-1]), 0, [gates * hidden] * 2)
            if gates == 3:  # the candidate's recurrent bias is subject to the reset gate
                extra = second
                second = b.pad(b.slice(second, {0: slice(2 * hidden)}), [0], [hidden])
            shift = b.apply("add", shift, second)
        initial = [state and part(state, i) for state in (initial_h, initial_c)]
        is_reversed = direction == "reverse" or i == 1
        directions.append(Direction(cell, part(weights, i), matrix, shift, extra, initial, is_reversed))

    outputs, *states = zip(*recurrent(b, x, directions, lengths))
    y = stack(b, outputs, 1)
    finals = [stack(b, each, 0) for each in states]
    return [b.move_axis(y, 2, 0), *(b.move_axis(final, 0, 1) for final in finals)] if layout else [y, *finals]


def _activations(names: list[str], alphas: list[float], betas: list[float]) -> Iterator[Formula]:
    """Yield the named formulas. Each that has an alpha or a beta takes the next one from that list."""
    lists = {"alpha": list(alphas), "beta": list(betas)}
    for name in names:
        if (function := _FUNCTIONS.get(name.lower())) is None:
            raise UnsupportedError(f"the activation {name!r} is unknown")
        given = {key: left.pop(0) for key, left in lists.items() if left and key in signature(function).parameters}
        yield function(Formula.input(), **given)
