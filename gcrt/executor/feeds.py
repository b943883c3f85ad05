"""What a caller passes for an input, checked against what the network takes."""

from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from ..core.errors import InvalidArgumentError, printable
from ..core.types import BOOL, F16, F32, I32, I64, Shape, convert
from ..runtime.scheduler import GCScheduler
from ..runtime.storage import View
from ..runtime.tensor import GCTensor


@dataclass(slots=True, eq=False)
class Held:
    """Values on the device: a caller's tensor, or what a run has left there for a later one."""

    view: View
    dtype: np.dtype  # as the graph has it
    varying: Collection[int] = ()  # the axes that may have another size next time
    is_state: bool = False  # then nothing else has it, and a run may append to it
    tensor: GCTensor | None = None  # the caller's, for which work may still be queued

    @property
    def shape(self) -> Shape:
        return self.view.layout.shape

    @property
    def is_wide_half(self) -> bool:
        """Whether it is float16 that an earlier segment left in float32, as it would be within one."""
        return self.dtype == F16 and self.view.dtype == F32

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        """Wait for the GPU, and read the values."""
        return (self.tensor.numpy() if self.tensor else self.view.read()).astype(self.dtype)


class NeedsValues(Exception):
    """The signal that a shape depends on the values of an input that was only described."""


@dataclass(frozen=True)
class Described:
    """A stand-in for data of known shape and type. Its values are available only if it has `read`."""

    shape: Shape
    dtype: np.dtype
    read: Callable[[], np.ndarray] | None = None

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        if self.read is None:
            raise NeedsValues
        return np.asarray(self.read(), self.dtype)


@dataclass(frozen=True, eq=False)
class Scattered(Described):
    """An array of bytes that is not yet gathered from its `parts`, such as a frame with padded rows."""

    parts: Sequence[np.ndarray] = ()
    access: Callable[[], AbstractContextManager] = nullcontext  # within which the parts may be read

    def gather_into(self, target: np.ndarray) -> None:
        """Copy the parts, one after another, into the contiguous array `target`."""
        flat = target.reshape(-1)
        start = 0
        with self.access():
            for part in self.parts:
                flat[start : start + part.size].reshape(part.shape)[...] = part
                start += part.size

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        array = np.empty(self.shape, self.dtype)
        self.gather_into(array)
        return array


Feed = np.ndarray | Held | Scattered

_ON_DEVICE = {I64: I32, BOOL: np.dtype(np.uint8)}  # the types that a GCTensor has in the place of others


class Declared(Protocol):
    """The description of an input. A size that is no number, or a shape of None, may vary."""

    @property
    def name(self) -> str: ...
    @property
    def shape(self) -> tuple[int | str | None, ...] | None: ...
    @property
    def dtype(self) -> np.dtype: ...


def as_feed(value: Any, wanted: Declared, scheduler: GCScheduler) -> Feed:
    """Return a caller's value as a feed of the input's type."""
    if isinstance(value, GCTensor):
        return _held(value, wanted, scheduler)
    return convert(value, wanted.dtype, f"input {wanted.name!r}")


def require_fit(shape: Shape, wanted: Declared) -> None:
    if not fits(shape, wanted):
        raise InvalidArgumentError(wrong_shape(shape, wanted))


def wrong_shape(shape: Shape, wanted: Declared) -> str:
    sizes = printable(", ".join("?" if n is None else str(n) for n in wanted.shape or ()))
    return f"input {wanted.name!r} takes the shape ({sizes}), but got {shape}"


def fits(shape: Shape, wanted: Declared) -> bool:
    if wanted.shape is None:
        return True
    fixed_sizes_agree = all(n == m for n, m in zip(wanted.shape, shape) if isinstance(n, int))
    return len(shape) == len(wanted.shape) and fixed_sizes_agree


def _held(tensor: GCTensor, wanted: Declared, scheduler: GCScheduler) -> Held:
    if tensor.dtype != _ON_DEVICE.get(wanted.dtype, wanted.dtype):
        raise InvalidArgumentError(f"input {wanted.name!r} takes {wanted.dtype}, but the tensor is {tensor.dtype}")
    if tensor.scheduler is not scheduler:
        if tensor.scheduler.context is not scheduler.context:
            raise InvalidArgumentError(
                f"input {wanted.name!r} is a tensor of another context; pass a NumPy array (its numpy()), a GCTensor "
                "made with ctx=model.scheduler, or a result of a model that was loaded with the same scheduler"
            )
        tensor.scheduler.flush()
    if not tensor.is_ready:
        tensor.require_ready(f"input {wanted.name!r}")
    return Held(tensor.view(), wanted.dtype, tensor=tensor)
