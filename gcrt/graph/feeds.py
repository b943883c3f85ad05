"""What a caller passes for an input, checked against what the network takes."""

from typing import Any, Protocol

import numpy as np

from ..core.errors import InvalidArgumentError, printable
from ..core.types import I32, I64, convert
from ..runtime.tensor import GCTensor

Feed = np.ndarray | GCTensor


class Declared(Protocol):
    """A size that is no number, or a shape of None, is dynamic."""

    @property
    def name(self) -> str: ...
    @property
    def shape(self) -> tuple[int | str | None, ...] | None: ...
    @property
    def dtype(self) -> np.dtype: ...


def checked_feed(value: Any, wanted: Declared) -> Feed:
    """On every run's path: a right array costs three comparisons."""
    if isinstance(value, GCTensor):
        if value.dtype != (I32 if wanted.dtype == I64 else wanted.dtype):
            raise InvalidArgumentError(f"input {wanted.name!r} takes {wanted.dtype}, but the tensor is {value.dtype}")
    elif type(value) is not np.ndarray or value.dtype != wanted.dtype:
        value = convert(value, wanted.dtype, f"input {wanted.name!r}")
    shape = wanted.shape
    if shape is None or value.shape == shape:
        return value
    if len(value.shape) != len(shape) or any(isinstance(n, int) and n != m for n, m in zip(shape, value.shape)):
        sizes = printable(", ".join("?" if n is None else str(n) for n in shape))
        raise InvalidArgumentError(f"input {wanted.name!r} takes the shape ({sizes}), but got {value.shape}")
    return value
