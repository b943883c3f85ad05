"""Tables that say, for one axis, which inputs each output is made of: resizing and padding of every kind.

A position counts in input elements, with 0 at the centre of the first.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple

import numpy as np

from .errors import UnsupportedError, require
from .sizes import Dim, hint, is_live, now

OUTSIDE = -1  # an index that reads the fill value
MAX_TABLE = 1 << 24  # entries

PadMode = Literal["constant", "edge", "reflect", "symmetric", "wrap"]


class Taps(NamedTuple):
    """The inputs of each output along one axis, with their weights.

    Output i is the sum over k of `weights[i, k] * input[indices[i, k]]`. Without weights, one tap is copied.
    """

    indices: np.ndarray
    weights: np.ndarray | None = None

    @property
    def outputs(self) -> int:
        return len(self.indices)

    @property
    def example(self) -> "Taps":
        return self

    @property
    def now(self) -> "Taps":
        return self

    @property
    def fractional(self) -> bool:
        return self.weights is not None and self.weights.dtype.kind == "f"

    def filled(self, outside: np.ndarray) -> "Taps":
        """The outputs where `outside` is true become the fill value."""
        return self._replace(indices=np.where(outside[:, None], OUTSIDE, self.indices))


class LiveTaps(NamedTuple):
    """Taps for sizes that vary, which each run gets from `make(*arguments)`.

    They are always for so many `outputs`, and have as many taps each as the `example`.
    """

    outputs: Dim
    make: Callable[..., Taps]
    arguments: tuple[object, ...]
    example: Taps

    @property
    def now(self) -> Taps:
        return self.make(*now(self.arguments))


AnyTaps = Taps | LiveTaps


def taps_for(count: Dim, make: Callable[..., Taps], *arguments: object) -> AnyTaps:
    """Return the taps `make(*arguments)` of `count` outputs, as `LiveTaps` if any of the numbers varies."""
    example = make(*hint(arguments))
    return LiveTaps(count, make, arguments, example) if is_live(arguments) else example


def recipe(taps: AnyTaps) -> tuple[Any, ...]:
    """A function that makes the taps, and then its arguments."""
    return (taps.make, *taps.arguments) if isinstance(taps, LiveTaps) else (Taps, *taps)


def joined_indices(*recipes: tuple[Any, ...]) -> np.ndarray:
    """Return the indices of several axes' taps, end to end."""
    return np.concatenate([make(*arguments).indices.ravel() for make, *arguments in recipes])


def joined_weights(*recipes: tuple[Any, ...]) -> np.ndarray:
    tables = [make(*arguments) for make, *arguments in recipes]
    return np.concatenate([np.ones(each.outputs) if each.weights is None else each.weights.ravel() for each in tables])


def only_copy(tables: Iterable[AnyTaps]) -> bool:
    """Whether each output is one input or the fill value, and never a weighed sum."""
    return all(table.example.weights is None for table in tables)


def outputs(count: int, dtype: type = np.float64) -> np.ndarray:
    """0, 1, ... count - 1, from which a table starts."""
    require_small(count)
    return np.arange(count, dtype=dtype)


def nearest(indices: np.ndarray, size: int) -> Taps:
    """Return taps that copy the `indices`, which the caller has rounded. One past an end takes the element there."""
    return Taps(np.clip(indices, 0, int(size) - 1).astype(np.int32)[:, None])


def picked(places: np.ndarray, size: int) -> Taps:
    """Return taps that copy the elements at `places`, of which negative ones count from the end."""
    return nearest(places % max(size, 1), size)


def linear(positions: np.ndarray, size: int, stretch: float = 1.0, clamp: bool = True) -> Taps:
    """Return the taps of linear interpolation at `positions`.

    A `stretch` above 1 widens the filter against aliasing. Taps past an end repeat that end or, without `clamp`, are
    dropped.
    """
    return _filtered(positions, size, lambda d: np.maximum(1 - d, 0), 1, stretch, clamp)


def cubic(positions: np.ndarray, size: int, stretch: float = 1.0, clamp: bool = True, a: float = -0.75) -> Taps:
    """Return the taps of Keys' cubic filter, whose slope at distance 1 is `a`. The rest is as in `linear`."""
    require(math.isfinite(a), f"the cubic coefficient is {a}; the usual values are -0.5 and -0.75")

    def weight(d: np.ndarray) -> np.ndarray:
        near = ((a + 2) * d - a - 3) * d * d + 1
        far = a * (d - 1) * np.minimum(d - 2, 0) ** 2
        return np.where(d <= 1, near, far)

    return _filtered(positions, size, weight, 2, stretch, clamp)


def area(size: int, count: int) -> Taps:
    """Return taps that make each of `count` outputs the mean of its share of the input, with cut elements weighed."""
    width = size // count if size % count == 0 else size // count + 2  # a share may cut an element at either end
    require_small(count * width)
    starts = np.arange(count)[:, None] * size  # in 1 / count of an element
    indices = starts // count + np.arange(width)
    overlap = np.minimum((indices + 1) * count, starts + size) - np.maximum(indices * count, starts)
    return Taps(np.minimum(indices, size - 1).astype(np.int32), np.maximum(overlap, 0) / size)


def padded(size: int, before: int, after: int, mode: PadMode) -> Taps:
    """Return the taps of a padded axis. The modes are those of `numpy.pad`."""
    at = outputs(before + size + after, np.int64) - before
    if mode == "constant":
        return Taps(at.astype(np.int32)[:, None]).filled((at < 0) | (at >= size))
    require(size, f"an empty axis cannot be padded in the mode {mode!r}")
    if mode == "wrap":
        at %= size
    elif mode != "edge":
        # Positions i and mirror - i hold the same element. "symmetric" repeats the edge, and "reflect" does not.
        mirror = 2 * size - 1 if mode == "symmetric" else 2 * size - 2
        period = mirror + 1 if mode == "symmetric" else mirror
        at %= max(period, 1)
        at = np.minimum(at, mirror - at)
    return nearest(at, size)


def _filtered(
    positions: np.ndarray, size: int, weight: Callable[..., np.ndarray], radius: int, stretch: float, clamp: bool
) -> Taps:
    reach = math.ceil(radius * stretch)
    require_small(len(positions) * 2 * reach)
    positions = positions.astype(np.float64)[:, None]
    indices = np.floor(positions) + np.arange(1 - reach, reach + 1)
    weights = weight(abs(indices - positions) / stretch)
    if not clamp:
        weights = np.where((indices >= 0) & (indices < size), weights, 0)
    total = weights.sum(1, keepdims=True)
    return Taps(np.clip(indices, 0, size - 1).astype(np.int32), weights / np.where(total == 0, 1, total))


def require_small(entries: int) -> None:
    if entries > MAX_TABLE:
        raise UnsupportedError(f"a table of {entries:,} indices is too large; the limit is {MAX_TABLE:,}")
