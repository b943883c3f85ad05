"""Arrays that follow from the sizes alone, such as a shape, a range or the indices of a resize."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .sizes import Dim, at, identity
from .symbols import Numbers
from .types import Spec, convert, storage_type


@dataclass(frozen=True, eq=False)
class Table:
    """The array `make(*arguments)`, which the host works out and uploads whenever the sizes have changed."""

    spec: Spec
    make: Callable[..., object]
    arguments: tuple[Any, ...]  # numbers, live or not

    @staticmethod
    def of_elements(elements: np.ndarray, dtype: np.dtype) -> "Table":
        """Return the table of an object array, whose elements may be sizes that vary."""
        return Table(Spec(elements.shape, dtype), listed, tuple(elements.flat))

    @staticmethod
    def counting(count: Dim, dtype: np.dtype) -> "Table":
        return Table(Spec((count,), dtype), np.arange, (count,))

    @property
    def is_listed(self) -> bool:
        """Whether its arguments are its elements."""
        return self.make is listed

    @property
    def key(self) -> Hashable:
        """A value that is equal for tables that always have the same elements."""
        return self.make, self.spec.dtype, identity((self.spec.shape, self.arguments))

    def values(self, sizes: Numbers) -> np.ndarray:
        return np.asarray(self.make(*at(self.arguments, sizes)), self.spec.dtype).reshape(at(self.spec.shape, sizes))

    def stored_values(self, sizes: Numbers) -> np.ndarray:
        return convert(self.values(sizes), storage_type(self.spec.dtype), "a tensor that follows from the shapes")


def listed(*elements: float) -> tuple[float, ...]:
    return elements
