"""An LSTM with a projection or with layer normalisation. The recurrent kernel has neither, so it is unrolled."""

from typing import NamedTuple

from ..compiler.builder import Builder
from ..compiler.nodes import Tensor
from ..core.formula import Formula
from ..kernels.products.problems import Cell

_NORM_EPSILON = 1e-8


class Gate(NamedTuple):
    """The weights of one gate of an LSTM."""

    weights: Tensor  # (units, inputs)
    recurrent: Tensor  # (units, outputs)
    bias: Tensor
    peephole: Tensor | None
    norm: Tensor | None  # the coefficients of layer normalisation


class Gates(NamedTuple):
    """An LSTM's input (`admit`), forget, cell (`candidate`) and output (`emit`) gates."""

    admit: Gate | None  # None where it admits what `forget` does not keep
    forget: Gate
    candidate: Gate
    emit: Gate


class Projection(NamedTuple):
    """A linear layer on each step's hidden state, and the `limit` that clips its result."""

    weights: Tensor  # (outputs, units)
    bias: Tensor | None
    limit: Formula


def unrolled_lstm(
    b: Builder, x: Tensor, gates: Gates, projection: Projection | None, cell: Cell, h: Tensor, c: Tensor, reverse: bool
) -> list[Tensor]:
    """Run over x (T, N, inputs). Return the outputs (T, N, outputs), the final hidden state and the final cell."""
    steps = x.shape[0]
    present = [gate for gate in gates if gate]
    shares = {gate: b.split(b.matmul(x, b.transpose(gate.weights, (1, 0))), 0, [1] * steps) for gate in present}
    recurrent = {gate: b.transpose(gate.recurrent, (1, 0)) for gate in present}
    projector = b.transpose(projection.weights, (1, 0)) if projection else None

    def through(formula: Formula, x: Tensor) -> Tensor:
        return b.map(lambda x: formula.substitute({0: x}), x)

    def gate_at(step: int, gate: Gate, activation: Formula = cell.gate) -> Tensor:
        """Compute a gate from the present values of h and c."""
        total = b.apply("add", b.matmul(h, recurrent[gate]), shares[gate][step])
        if gate.peephole:
            total = b.map(lambda total, c, peephole: total + c * peephole, total, c, gate.peephole)
        if gate.norm:
            total = b.apply("mul", b.normalize(total, [-1], _NORM_EPSILON), gate.norm)
        return through(activation, b.apply("add", total, gate.bias))

    history = {}
    for step in reversed(range(steps)) if reverse else range(steps):
        kept = gate_at(step, gates.forget)
        admitted = gate_at(step, gates.admit) if gates.admit else b.map(lambda kept: -kept + 1, kept)
        new = b.apply("mul", admitted, gate_at(step, gates.candidate, cell.candidate))
        c = through(cell.limit, b.map(lambda new, kept, c: new + kept * c, new, kept, c))
        h = b.apply("mul", gate_at(step, gates.emit), through(cell.squash, c))
        if projection and projector:
            h = b.matmul(h, projector)
            if projection.bias:
                h = b.apply("add", h, projection.bias)
            h = through(projection.limit, h)
        history[step] = h
    return [b.concat([history[step] for step in range(steps)], 0), h, c]
