"""Random numbers. Their state is two words of seed and a count of draws, which the GPU keeps."""

import math
import weakref

import numpy as np

from ..compiler.builder import Builder
from ..compiler.nodes import Tensor, constant
from ..compiler.ops.random import STEPS, Uniform
from ..core.errors import require
from ..core.formula import Formula
from ..core.random_state import RANDOM_STATE, first_state
from ..core.types import F32, I32, Shape, Spec
from .coded import Coded
from .normalization import softmax


def advanced(b: Builder, state: Tensor) -> Tensor:
    """Return the state with one more draw counted."""
    return b.apply("add", state, constant([0, 0, 1], I32))


def draw_mask(b: Builder, state: Tensor, shape: Shape, ratio: float) -> tuple[Tensor, Tensor]:
    """Return a fresh mask that is 0 with probability `ratio`, and the state for the next run."""
    state = advanced(b, state)
    least = Formula.constant(math.ceil(ratio * STEPS) / STEPS)
    return b.map(lambda chance: least.apply("less_equal", chance).cast(F32), b.add(Uniform(shape), state)), state


def dropout(b: Builder, x: Tensor, mask: Tensor, ratio: float) -> Tensor:
    return b.map(lambda x, mask: x * mask * (1 / (1 - ratio)), x, mask)


class Generator:
    """The source of one graph's random numbers. A draw that has a `seed` uses it in place of the model's."""

    def __init__(self, b: Builder) -> None:
        self._b: Builder = weakref.proxy(b)  # b owns this, and a cycle would delay freeing the weights
        self._states: list[Tensor] = []  # the graph's input, and then one for each draw

    def uniform(self, shape: Shape, seed: int | None = None) -> Tensor:
        """Draw float32 numbers from 0 up to, but not including, 1."""
        b = self._b
        require(all(size >= 0 for size in shape), f"the shape {shape} has a negative size")
        self._states = self._states or [b.graph.add_input(RANDOM_STATE, Spec((3,), I32))]
        state = advanced(b, self._states[-1])
        self._states.append(state)
        if seed is not None:
            state = b.concat([constant(first_state(seed)[:2]), b.slice(state, {0: slice(2, None)})], 0)
        return b.add(Uniform(tuple(shape)), state)

    def normal(self, shape: Shape, seed: int | None = None) -> Tensor:
        def box_muller(first: Formula, second: Formula) -> Formula:
            radius = ((-first + 1).apply("log") * -2).apply("max", 0).apply("sqrt")
            return radius * (second * math.tau).apply("cos")

        return self._b.map(box_muller, self.uniform(shape, seed), self.uniform(shape, seed))

    def classes(self, logits: Tensor, count: int, seed: int | None = None) -> Tensor:
        """Draw `count` int32 classes for each row of `logits` (rows, classes)."""
        b = self._b
        require(logits.rank == 2 and logits.shape[1], f"the logits must be (rows, classes), not {logits.shape}")
        totals = b.unsqueeze(b.cumsum(softmax(b, Coded(b.cast(logits, F32)), [1]), 1), [1])
        targets = b.apply("mul", self.uniform((logits.shape[0], count, 1), seed), b.slice(totals, {2: slice(-1, None)}))
        is_passed = b.apply("less_equal", b.slice(totals, {2: slice(-1)}), targets)
        return b.reduce("sum", is_passed, [2], keep=False, term=lambda flag: flag.cast(I32))

    def finish(self) -> None:
        """Make the state a variable. Call this after adding the graph's outputs. The model sets its first value."""
        if self._states:
            self._b.graph.add_variable(RANDOM_STATE, np.zeros(3, I32), self._states[0], self._states[-1])
