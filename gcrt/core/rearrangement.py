"""Any chain of reshapes and transpositions, as one value."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .layout import Layout
from .types import Shape


class Move(NamedTuple):
    """A reshape to `shape`, and then a transposition."""

    shape: Shape
    order: Shape

    @property
    def result(self) -> Shape:
        return tuple(self.shape[axis] for axis in self.order)


class Rearrangement(NamedTuple):
    """A chain that starts from the shape `before`, goes through the `moves`, and ends in a reshape to `after`."""

    before: Shape
    moves: tuple[Move, ...]
    after: Shape

    @property
    def inverse(self) -> "Rearrangement":
        moves = (Move(move.result, tuple(np.argsort(move.order).tolist())) for move in reversed(self.moves))
        return Rearrangement(self.after, tuple(moves), self.before)

    def of_array(self, x: np.ndarray) -> np.ndarray:
        for shape, order in self.moves:
            x = x.reshape(shape).transpose(order)
        return x.reshape(self.after)

    def of_layout(
        self, layout: Layout, reshape: Callable[[Layout, Shape], Layout | None] = Layout.regroup
    ) -> Layout | None:
        """Return the layout of the result, or None if the result is no view of the same memory."""
        for shape, order in self.moves:
            if (reshaped := reshape(layout, shape)) is None:
                return None
            layout = reshaped.transpose(order)
        return reshape(layout, self.after)
