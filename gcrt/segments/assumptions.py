"""How a value enters a segment: what the segment assumes of it, and which of its numbers it leaves open."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..compiled.conditions import DataLike, Elements, numbers_in
from ..compiler.shape_arithmetic import objects
from ..core.sizes import capacity, symbol
from ..core.symbols import Given, Symbols
from ..core.types import Shape
from ..executor.feeds import Held
from .values import Data, Known, Name, Value


class OpenAxis(NamedTuple):
    """An axis whose size varies. Axes of one `name` share a size in a plan that first finds them equal."""

    name: str | None = None


class Variation:
    """A record of which numbers at one place of a routine vary: they are declared to, or have been seen to."""

    def __init__(self, declared: Mapping[Name, tuple | None]) -> None:
        self._declared = declared
        self._shapes = dict(declared)  # a size that varies is no int
        self._elements: dict[Name, Known] = {}
        self.latest: Symbols | None = None  # of the last trace

    def new_symbols(self) -> Symbols:
        self.latest = Symbols()
        return self.latest

    def axes(self, name: Name, data: Data) -> list[OpenAxis | None]:
        """Note the shape of a value, and return for each axis an `OpenAxis`, or None if its size has not varied."""
        shape = data.shape
        before = self._shapes.setdefault(name, shape)
        if before is None or len(before) != len(shape):
            before = (None,) * len(shape)
        varying = getattr(data, "varying", ())
        pattern = [size if size == before[axis] and axis not in varying else None for axis, size in enumerate(shape)]
        self._shapes[name] = tuple(pattern)
        labels = {axis: size for axis, size in enumerate(self._declared.get(name) or ()) if isinstance(size, str)}
        return [OpenAxis(labels.get(axis)) if size is None else None for axis, size in enumerate(pattern)]

    def elements(self, name: Name, known: Known) -> np.ndarray:
        """Note the elements of a value, and return for each whether it varies."""
        before = self._elements.setdefault(name, known)
        varies = np.broadcast_to(known.varies, known.array.shape)
        if before.array.shape == known.array.shape:
            varies = varies | before.varies | (before.array != known.array)
        self._elements[name] = Known(known.array, varies)
        return np.asarray(varies)


def open_elements(array: np.ndarray, varies: Any, symbols: Symbols | None) -> tuple[Elements, np.ndarray]:
    """Return the assumption about `array`, and its elements with a symbol for each that `varies`."""
    numbers = numbers_in(array)
    pairs = [
        symbol(symbols, number) if symbols and is_open else (None, number)
        for number, is_open in zip(numbers, np.broadcast_to(varies, array.shape).flat)
    ]
    elements = Elements(tuple(key for key, _ in pairs), tuple(map(repr, numbers)))
    return elements, objects([element for _, element in pairs], array.shape)


def open_shape(data: Data, axes: Sequence[OpenAxis | None], symbols: Symbols | None) -> tuple[DataLike, Shape]:
    """Return the assumption about `data`, and its shape. Sizes of 0 and 1 stay fixed, as they make another graph."""
    sizes = list(data.shape)
    fixed, opened = [], []
    for axis, size in enumerate(data.shape):
        if symbols and (open_axis := axes[axis]) and size > 1:
            key, sizes[axis] = symbol(symbols, size, least=1, name=open_axis.name)
            capacity(sizes[axis])  # for its guard
            opened.append((axis, key))
        else:
            fixed.append((axis, size))
    is_wide_half = isinstance(data, Held) and data.is_wide_half
    return DataLike(data.dtype, len(sizes), tuple(fixed), tuple(opened), is_wide_half), tuple(sizes)


class KnownLike(NamedTuple):
    """The assumption that a value is a small constant or a shape, on the host."""

    dtype: np.dtype
    shape: Shape
    elements: Elements

    def admits(self, value: Value, given: Given) -> bool:
        if not isinstance(value, Known):
            return False
        is_alike = (value.array.dtype, value.array.shape) == (self.dtype, self.shape)
        return is_alike and self.elements.admits(value.array, given)
