"""What a compiled graph assumes of the values that it is given, and which of their numbers it leaves open."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..core.symbols import Given, Numbers, SizeRules


class Assumption(Protocol):
    """What a compiled graph assumes of one value."""

    def admits(self, value: Any, given: Given) -> bool:
        """Return whether the value meets the assumption, and add its open numbers to `given`."""


class Elements(NamedTuple):
    """An assumption about a small tensor's values. Each is either open, and has a symbol's key, or is fixed."""

    keys: tuple[int | None, ...]
    assumed: tuple[str, ...]  # as text, so that NaN equals itself

    def admits(self, array: np.ndarray, given: Given) -> bool:
        for key, assumed, number in zip(self.keys, self.assumed, numbers_in(array)):
            if key is not None:
                given[key] = number
            elif repr(number) != assumed:
                return False
        return True


class DataLike(NamedTuple):
    """The assumption that a value is an array of some type and shape. It feeds an input of the graph."""

    dtype: np.dtype
    rank: int
    fixed: tuple[tuple[int, int], ...]  # axis and size
    open: tuple[tuple[int, int], ...]  # axis and key
    is_wide_half: bool = False  # as in `Held`
    elements: Elements | None = None  # if a shape depends on them
    row_sums: Elements | None = None  # if a shape depends on those, as on the lengths that a mask gives

    def admits(self, value: Any, given: Given) -> bool:
        if not hasattr(value, "dtype") or value.dtype != self.dtype:
            return False
        shape = value.shape
        if len(shape) != self.rank or getattr(value, "is_wide_half", False) != self.is_wide_half:
            return False
        for axis, size in self.fixed:
            if shape[axis] != size:
                return False
        for axis, key in self.open:
            size = shape[axis]
            if not size or given.setdefault(key, size) != size:
                return False
        if self.row_sums is not None and not self.row_sums.admits(np.asarray(value).sum(-1), given):
            return False
        return self.elements is None or self.elements.admits(np.asarray(value), given)


class Identical(NamedTuple):
    """The assumption that a value is this very constant, or is None as it was left out."""

    value: object

    def admits(self, value: Any, given: Given) -> bool:
        return value is self.value


class Conditions(NamedTuple):
    """The conditions under which a compiled graph is right. A model's inputs are named by their positions."""

    assumptions: tuple[tuple[Hashable, Assumption], ...]
    size_rules: SizeRules
    forced_by: str = ""  # the node for which every size had to be fixed

    def sizes_for(self, values: Mapping[Any, Any], latest: Numbers | None = None) -> Numbers | None:
        """Return the sizes that the values give, or None if they are not admitted. `latest` is reused if it holds."""
        given: Given = {}
        for name, assumption in self.assumptions:
            if not assumption.admits(values.get(name), given):
                return None
        if latest is not None and given == latest.given:
            return latest
        sizes = self.size_rules.numbers(given)
        return sizes if self.size_rules.admit(sizes) else None

    def fed(self) -> list[Hashable]:
        """Return the names of the values that feed the graph's inputs, in their order."""
        return [name for name, assumption in self.assumptions if isinstance(assumption, DataLike)]

    def fixing_nodes(self) -> list[str]:
        """Return the names of the nodes that fixed a size which could otherwise vary."""
        return [self.forced_by] if self.forced_by else self.size_rules.fixing_nodes()


def numbers_in(array: np.ndarray) -> list[float]:
    numbers: list[float] = (array.astype(int) if array.dtype.kind == "b" else array).ravel().tolist()
    return numbers
