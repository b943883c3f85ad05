"""The functions from which a compiled graph's sizes and tables are worked out. A file refers to them by name."""

import math
import operator
from collections.abc import Callable

import numpy as np

from . import regions, resizing, sampling, sizes, tables
from .formula import Formula, TermKind
from .sliding import Sliding
from .types import Shape, next_power_of_two


def apply_operation(operation: TermKind, result: np.dtype, types: tuple[np.dtype, ...], *numbers: float) -> float:
    """Apply one element-wise operation to numbers of these `types`."""
    formula = Formula(operation, result, tuple(map(Formula.input, range(len(types)), types)))
    return plain_number(formula.evaluate(*map(np.array, numbers, types)))


def plain_number(value: np.generic | np.ndarray) -> float:
    return float(value) if value.dtype.kind == "f" else int(value)


def whole_log2(number: int) -> int:
    return number.bit_length() - 1


def float_steps(first: float, end: float, step: float) -> int:
    """Return the length of a range of floats, or -1 if there is no such range. No plan's guards admit -1."""
    steps = (end - first) / step if step else math.nan
    return max(math.ceil(steps), 0) if math.isfinite(steps) else -1


def spaced(first: float, step: float, count: int) -> np.ndarray:
    return np.arange(count) * step + first


def litert_steps(first: float, end: float, step: float, dtype: np.dtype) -> int:
    """As `float_steps`, in the arithmetic of `dtype`. A step that leads away from the end gives -1 too."""
    with np.errstate(all="ignore"):
        quotient = (dtype.type(end) - dtype.type(first)) / dtype.type(step)
    return math.ceil(quotient) if 0 <= quotient < math.inf else -1


def window_counts(fields: tuple, size: Shape, count_padding: bool) -> np.ndarray:
    """Return how many elements lie under each window of `Sliding(*fields)`."""
    sliding = Sliding(*fields)
    return np.broadcast_to(sliding.counts(size, count_padding), sliding.output(size))


_FOR_SIZES: list[Callable[..., object]] = [
    *(min, max, int, operator.floordiv, operator.truediv, operator.lshift),
    *(next_power_of_two, whole_log2, sizes.is_written_as, apply_operation, float_steps, litert_steps),
    *(resizing.is_usable_scale, resizing.scaled_size, resizing.rounded_size),
]
_FOR_TABLES: list[Callable[..., object]] = [
    *(np.arange, tables.listed, spaced, window_counts, regions.region_along),
    *(sampling.joined_indices, sampling.joined_weights, sampling.Taps, sampling.padded, sampling.picked),
    *(resizing.nearest_taps, resizing.filtered_taps, resizing.upsampling_taps),
    *(resizing.litert_nearest, resizing.litert_linear, resizing.litert_fixed_point),
]
NAMED = {function.__name__: function for function in (*_FOR_SIZES, *_FOR_TABLES)}
