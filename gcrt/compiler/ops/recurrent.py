"""The parts of recurrent layers and of linear attention that must go step by step."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ...core.formula import Formula
from ...core.layout import Layout
from ...core.types import Shape, Spec, round_up
from ...gl.limits import Device
from ...kernels.operand import Operand
from ...kernels.products.linear_attention import linear_attention
from ...kernels.products.problems import Cell, Recurrence
from ...kernels.products.recurrent import recurrent
from ...runtime.kernel import GCKernel
from ...runtime.storage import View
from .op import Example, Op, require_one_type, sample, wide


@dataclass(frozen=True)
class Recurrent(Op):
    """A recurrent layer, which gives every state (states, T, N, directions, H).

    It takes the inputs' share of each gate (T, N, directions * gates * H), the recurrent weights (directions, gates, K,
    H) and the initial states (states, N, directions, H). The K rows of the weights are H for the state, zeros up to a
    multiple of four, and one more. That holds an LSTM's peepholes, or the bias of a GRU's recurrent candidate term.
    """

    cell: Cell
    reverse: tuple[bool, ...] = (False,)  # whether each direction starts from the last time

    fusable = False
    statistic = True

    def __str__(self) -> str:
        return {1: "RNN", 3: "GRU", 4: "LSTM"}[self.cell.gates]

    def infer(self, x: Spec, weights: Spec, initial: Spec) -> Spec:
        return Spec((initial.shape[0], x.shape[0], *initial.shape[1:]), require_one_type(x, weights, initial))

    def reference(self, x: np.ndarray, weights: np.ndarray, initial: np.ndarray) -> np.ndarray:
        shares = x.reshape(*x.shape[:2], len(self.reverse), self.cell.gates, weights.shape[3])
        histories = []
        for direction, reverse in enumerate(self.reverse):
            order = slice(None, None, -1 if reverse else 1)
            history = self._history(shares[order, :, direction], weights[direction], initial[:, :, direction])
            histories.append(history[order].swapaxes(0, 1))
        return np.stack(histories, 3)

    def _history(self, x: np.ndarray, weights: np.ndarray, initial: np.ndarray) -> np.ndarray:
        """Return the states (T, states, N, H) of one direction, from x (T, N, gates, H)."""
        cell, gate, candidate = self.cell, self.cell.gate.evaluate, self.cell.candidate.evaluate
        matrices = wide(weights[:, : weights.shape[2]])
        own = weights[:, -1]
        h = wide(initial[0])
        c = wide(initial[-1])
        history = []
        for share in x.swapaxes(1, 2):
            sums = h @ matrices
            total = share + sums
            if cell.gates == 4:
                admit = gate(total[0] + own[0] * c)
                keep = 1 - admit if cell.coupled else gate(total[2] + own[2] * c)
                c = cell.limit.evaluate(keep * c + admit * candidate(total[3]))
                h = gate(total[1] + own[1] * c) * cell.squash.evaluate(c)
            elif cell.gates == 3:
                update, reset = gate(total[0]), gate(total[1])
                past = (reset * h) @ matrices[2] + own[2] if cell.reset_first else reset * (sums[2] + own[2])
                h = (1 - update) * candidate(share[2] + past) + update * h
            else:
                h = candidate(total[0])
            history.append([h, c][: cell.states])
        return np.array(history)

    def constant_layout(self, index: int, shape: Shape) -> Layout:
        return Layout.dense(shape, sliced=2 if index == 1 else None)

    def lower(self, device: Device, inputs: Sequence[View], outputs: Sequence[Operand]) -> list[GCKernel]:
        return recurrent(device, Recurrence(self.cell, self.reverse, inputs[0], inputs[1], inputs[2], outputs[0]))

    @classmethod
    def examples(cls) -> Iterator[Example]:
        def example(cell: Cell, length: int, hidden: int, *reverse: bool) -> Example:
            count = len(reverse)
            shares = sample(length, 2, count * cell.gates * hidden)
            weights = sample(count, cell.gates, round_up(hidden, 4) + 1, hidden) / np.float32(np.sqrt(hidden))
            weights[:, :, hidden:-1] = 0
            return Example(cls(cell, reverse), [shares, weights, sample(cell.states, 2, count, hidden)], [1])

        yield example(Cell(4, limit=Formula.input().clip(-1, 1)), 4, 37, False)
        yield example(Cell(3, reset_first=True), 3, 35, True)
        yield example(Cell(3), 3, 3, False, True)
        yield example(Cell(4), 1, 68, False)


@dataclass(frozen=True)
class LinearAttention(Op):
    """Linear attention, from tokens (N, T, H, ...) and a state (N, H, D, W) to (N, T, H, queries, W) and a state.

    A token holds its queries, its key and the factors of the state's rows, of D each, and its value of W. With `delta`,
    its rate follows four times. They are one tensor so that four storage blocks suffice. D and W are multiples of 4.
    """

    queries: int  # that share a head's state
    delta: bool  # a value is written less what the state already gives for its key

    fusable = False
    statistic = True

    def infer(self, tokens: Spec, state: Spec) -> list[Spec]:
        return [Spec((*tokens.shape[:3], self.queries, state.shape[3]), require_one_type(tokens, state)), state]

    def reference(self, tokens: np.ndarray, state: np.ndarray) -> list[np.ndarray]:
        depth, width = state.shape[2:]
        ends = np.cumsum([self.queries * depth, depth, depth, width])
        results = []
        for token in wide(tokens).swapaxes(0, 1):
            queries, key, decay, value, rate = np.split(token[:, :, None], ends, -1)
            state = state * decay.swapaxes(2, 3)
            if self.delta:
                value = rate[..., :1] * (value - key @ state)
            state = state + key.swapaxes(2, 3) * value
            results.append(queries.reshape(*state.shape[:2], -1, depth) @ state)
        return [np.stack(results, 1), state]

    def lower(self, device: Device, inputs: Sequence[View], outputs: Sequence[Operand]) -> list[GCKernel]:
        return linear_attention(device, inputs[0], inputs[1], outputs[0], outputs[1], self.delta)

    @classmethod
    def examples(cls) -> Iterator[Example]:
        yield Example(cls(2, delta=False), [sample(2, 3, 2, 4 * 12 + 8), sample(2, 2, 12, 8)])
        tokens = sample(1, 3, 2, 3 * 8 + 4 + 1) / np.float32(2)
        yield Example(cls(1, delta=True), [np.pad(tokens, [(0, 0)] * 3 + [(0, 3)], "edge"), sample(1, 2, 8, 4)])
