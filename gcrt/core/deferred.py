"""Large arrays that are worked out only when they are needed, so that derived weights never all exist at once."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from operator import add
from typing import Any

import numpy as np

from .formula import Formula
from .types import Shape, broadcast_shapes

PART_ELEMENTS = 1 << 18  # how many elements are worked out at a time
_MAX_TERMS = 32  # a longer chain is worked out, rather than repeated for each array that derives from it


@dataclass(frozen=True, eq=False)
class Deferred:
    """An array that is not worked out yet: `formula` over `arrays`, which are broadcast to one shape."""

    formula: Formula
    arrays: tuple[np.ndarray, ...]

    @property
    def shape(self) -> Shape:
        return self.arrays[0].shape

    @property
    def dtype(self) -> np.dtype:
        return self.formula.dtype

    def rearranged(self, change: Callable[[np.ndarray], np.ndarray]) -> "Deferred":
        """Return the array with its elements moved by `change`, which must do no arithmetic."""
        return Deferred(self.formula, tuple(map(change, self.arrays)))

    def __getitem__(self, index: slice | tuple[slice | int, ...]) -> "Deferred":
        return self.rearranged(lambda array: array[index])

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        """Work the array out part by part, as every term of the formula takes memory."""
        result = np.empty(self.shape, dtype or self.dtype)
        flags: Any = ["external_loop", "buffered", "zerosize_ok"]
        roles: Any = [["readonly"]] * len(self.arrays) + [["writeonly"]]
        with np.nditer([*self.arrays, result], flags, roles, buffersize=PART_ELEMENTS) as parts:
            for *inputs, output in parts:
                output[...] = self.formula.evaluate(*inputs)
        return result


Values = np.ndarray | Deferred


def derive(formula: Formula, operands: Sequence[Values]) -> Values:
    """Return `formula` over the broadcast operands, deferred unless it is small or working it out can fail."""
    shape = broadcast_shapes(operand.shape for operand in operands)
    if math.prod(shape) < PART_ELEMENTS // 16 or formula.faults():
        result = formula.evaluate(*map(np.asarray, operands))
        return np.broadcast_to(result.astype(formula.dtype, copy=False), shape)

    arrays: list[np.ndarray] = []
    terms = {}
    for index, operand in enumerate(operands):
        if isinstance(operand, Deferred) and len(operand.formula.terms()) < _MAX_TERMS:
            terms[index] = operand.formula.renumbered(partial(add, len(arrays)))
            arrays += operand.arrays
        else:
            terms[index] = Formula.input(len(arrays), operand.dtype)
            arrays.append(np.asarray(operand))
    return Deferred(formula.substitute(terms), tuple(np.broadcast_to(array, shape) for array in arrays))


def extremes(values: Values) -> tuple[float, float]:
    """The least and the greatest finite value, with 0 counted in."""
    if math.prod(values.shape) > PART_ELEMENTS:
        axis = int(np.argmax(values.shape))
        before = (slice(None),) * axis
        middle = values.shape[axis] // 2
        ends = [*extremes(values[(*before, slice(middle))]), *extremes(values[(*before, slice(middle, None))])]
        return min(ends), max(ends)
    array = np.asarray(values)
    low, high = array.min(initial=0), array.max(initial=0)
    if np.isfinite(low) and np.isfinite(high):
        return float(low), float(high)
    return extremes(array[np.isfinite(array)])
