"""Dropout, as used in training."""

import numpy as np

from ..compiler.builder import Builder
from ..compiler.nodes import Tensor, constant
from ..compiler.ops.random import DropoutMask
from ..core.types import I32, Shape


def first_state(seed: int | None) -> np.ndarray:
    """Two words of seed, and a count of runs."""
    words = np.random.SeedSequence(seed).generate_state(2)
    return np.array([*words, 0], np.uint32).view(I32)


def draw_mask(b: Builder, state: Tensor, shape: Shape, ratio: float) -> tuple[Tensor, Tensor]:
    """A fresh mask, and the state for the next run. The GPU counts the runs, so the host has nothing to update."""
    state = b.apply("add", state, constant([0, 0, 1], I32))
    return b.add(DropoutMask(shape, ratio), state), state


def dropout(b: Builder, x: Tensor, mask: Tensor, ratio: float) -> Tensor:
    return b.map(lambda x, mask: x * mask * (1 / (1 - ratio)), x, mask)
