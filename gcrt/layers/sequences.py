"""Recurrent layers: a matrix product for the inputs of all steps, then `ops.Recurrent`."""

from collections.abc import Sequence
from typing import NamedTuple

from ..compiler import ops
from ..compiler.builder import Builder
from ..compiler.nodes import Tensor
from ..core.errors import require
from ..core.sizes import agree
from ..core.types import I32, round_up
from ..kernels.products.problems import Cell


class Direction(NamedTuple):
    """One pass over a sequence. The rows of the weights are gate by gate, in the order of `Cell`."""

    cell: Cell
    weights: Tensor  # (gates * H, inputs)
    recurrent: Tensor  # (gates * H, H)
    bias: Tensor | None = None  # (gates * H,)
    extra: Tensor | None = None  # (gates * H,): an LSTM's peepholes, or in its last third a GRU's recurrent bias
    initial: Sequence[Tensor | None] = (None, None)  # (N, H) each: the hidden state, and an LSTM's cell
    reverse: bool = False


def recurrent(
    b: Builder, x: Tensor, directions: Sequence[Direction], lengths: Tensor | None = None
) -> list[list[Tensor]]:
    """Run over x (T, N, inputs). For each direction, return the outputs (T, N, H) and each final state (N, H).

    With `lengths` (N,), a sequence ends early, and its later outputs are zero.
    """
    require(x.rank == 3 and x.shape[0], f"a recurrent layer takes (steps, batch, inputs), not {x.shape}")
    for each in directions:
        rows = each.cell.gates * each.recurrent.shape[-1] if each.recurrent.rank == 2 else None
        require(
            each.weights.shape == (rows, x.shape[2]) and each.recurrent.shape[0] == rows,
            f"weights {each.weights.shape} and {each.recurrent.shape} do not fit {each.cell.gates} gates and {x.shape}",
        )
    if lengths:
        require(
            lengths.shape == x.shape[1:2], f"the lengths {lengths.shape} are not one for each sequence of {x.shape}"
        )
        full = b.host.is_listed(lengths) and all(agree(length, x.shape[0]) for length in b.ints(lengths))
        lengths = None if full else b.cast(lengths, I32)
    first = directions[0]
    if all(
        each.cell.defines == first.cell.defines and each.recurrent.shape == first.recurrent.shape for each in directions
    ):
        return _side_by_side(b, x, directions, lengths)
    return [_side_by_side(b, x, [each], lengths)[0] for each in directions]


def _side_by_side(b: Builder, x: Tensor, directions: Sequence[Direction], lengths: Tensor | None) -> list[list[Tensor]]:
    """Run directions that have the same kind of cell in one node."""
    steps, batch, _ = x.shape
    cell = directions[0].cell
    hidden = directions[0].recurrent.shape[1]
    step = b.unsqueeze(b.iota(steps, I32), [1])

    def pick(tensor: Tensor, at: Tensor) -> Tensor:
        """Return tensor[at[t, n], n]."""
        return b.move_axis(b.gather(b.move_axis(tensor, 0, 1), b.move_axis(at, 0, 1), 1, 1), 1, 0)

    def in_order(tensor: Tensor, direction: Direction) -> Tensor:
        """Reverse sequences that have `lengths`. That is done before and after the node, which runs them forwards."""
        if direction.reverse and lengths:
            return pick(tensor, b.map(lambda n, t: (n - t - 1).apply("max", 0), lengths, step))
        return tensor

    def until_end(tensor: Tensor, at: Tensor) -> Tensor:
        assert lengths
        real = b.unsqueeze(b.apply("less", at, lengths), [-1])
        return b.map(lambda x, real: x.apply("select", 0, real), tensor, real)

    def shares(direction: Direction) -> Tensor:
        """Return what the inputs and the bias add to the gates, for all steps at once."""
        product = b.matmul(in_order(x, direction), b.transpose(direction.weights, (1, 0)))
        return b.apply("add", product, b.reshape(direction.bias, [cell.gates * hidden])) if direction.bias else product

    def weights(direction: Direction) -> Tensor:
        extra = b.reshape(direction.extra or b.full([cell.gates * hidden], 0, x.dtype), (cell.gates * hidden, 1))
        matrix = b.pad(direction.recurrent, [0, 0], [0, round_up(hidden, 4) - hidden])
        rows = b.concat([matrix, extra], 1)
        return b.transpose(b.reshape(rows, (1, cell.gates, hidden, rows.shape[1])), (0, 1, 3, 2))

    def initial(direction: Direction) -> Tensor:
        states = [state or b.full((batch, hidden), 0, x.dtype) for state in direction.initial[: cell.states]]
        return b.concat([b.reshape(state, (1, batch, 1, hidden)) for state in states], 0)

    def results(history: Tensor, direction: Direction) -> list[Tensor]:
        parts = [b.squeeze(part, [0, 3]) for part in b.split(history, 0, [1] * cell.states)]
        if not lengths:
            end = slice(1) if direction.reverse else slice(-1, None)
            return [parts[0], *(b.squeeze(b.slice(part, {0: end}), [0]) for part in parts)]
        last = b.map(lambda n: (n - 1).apply("max", 0), b.unsqueeze(lengths, [0]))
        finals = [b.squeeze(until_end(pick(part, last), last), [0]) for part in parts]
        return [until_end(in_order(parts[0], direction), step), *finals]

    history = b.add(
        ops.Recurrent(cell, tuple(each.reverse and not lengths for each in directions)),
        b.concat(list(map(shares, directions)), 2),
        b.concat(list(map(weights, directions)), 0),
        b.concat(list(map(initial, directions)), 2),
    )
    return list(map(results, b.split(history, 3, [1] * len(directions)), directions))
