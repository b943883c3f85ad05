"""What an operator provides: a shape rule, a NumPy reference, a lowering to kernels, and awkward examples."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import is_dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ...core.elementwise import Operation
from ...core.errors import require
from ...core.formula import Formula
from ...core.layout import Layout
from ...core.sizes import is_live, settled
from ...core.types import F32, U64, Shape, Spec
from ...gl.limits import Device
from ...kernels.operand import Operand
from ...runtime.kernel import GCKernel
from ...runtime.storage import View


class Example(NamedTuple):
    """A small case, which tests and the validator run through every kernel variant."""

    op: "Op"
    inputs: Sequence[np.ndarray]
    constants: Sequence[int] = ()  # the inputs that are constants of the graph


class Op(ABC):
    """An operator's attributes. An operator with several outputs returns lists from `infer` and `reference`."""

    fusable: ClassVar[bool] = True  # its one output is stored once per element, so a formula can ride on the store
    hosts_inputs: ClassVar[bool] = False  # its inputs are best computed inside its output, at their `homes`
    statistic: ClassVar[bool] = False  # a reduction or a normalisation, whose values half precision would wreck
    coordinates: ClassVar[tuple[int, ...]] = ()  # the inputs that say where: indices, grids and boxes

    infer: Callable[..., Spec | list[Spec]]  # from the inputs' specs; raises InvalidArgumentError
    reference: Callable[..., Any]  # from the inputs' arrays; the caller casts the result to the inferred type

    @abstractmethod
    def lower(self, device: Device, inputs: Sequence[View], outputs: Sequence[Operand]) -> list[GCKernel]:
        """Return kernels that compute `outputs`. They must work for any layouts."""

    @classmethod
    @abstractmethod
    def examples(cls) -> Iterator[Example]: ...

    def __str__(self) -> str:
        return type(self).__name__

    @property
    def is_live(self) -> bool:
        """Whether an attribute depends on a size that varies."""
        attributes = tuple(vars(self).values())
        return is_live(attributes) or any(each.is_live for each in attributes if isinstance(each, Formula | Op))

    def settled(self) -> "Op":
        """Return the operator with an int in place of each size that has turned out to be constant."""
        op: Op = _settled(self)
        return op

    @property
    def core(self) -> "Op":
        """The operator without whatever was fused onto its store."""
        return self

    def is_just(self, *rows: Operation) -> bool:
        """Return whether the operator is one of these rows of the element-wise table, straight on two inputs."""
        return False

    def sliced_axis(self, inputs: Sequence[Spec], sliced: Sequence[int | None], output: Spec) -> int | None:
        """Return the axis on which the output is best sliced, given those of the inputs, or None for row-major."""
        return None

    def constant_layout(self, index: int, shape: Shape) -> Layout:
        """Return the best layout for input `index` when it is a constant or a parameter."""
        return Layout.dense(shape)

    def repacked_axis(self, device: Device, inputs: Sequence[View]) -> int | None:
        """Return the axis on which a sliced copy of a caller's first input would pay, or None if none would."""
        return None

    def view(self, layout: Layout) -> Layout | None:
        """Return the output's layout as a view of the one input, if the operator only re-indexes."""
        return None

    def homes(self, inputs: Sequence[Spec], output: Layout) -> Sequence[Layout | None]:
        """Return where in the output each input ends up unchanged. A producer that writes there saves the copy."""
        return ()


def _settled(value: Any) -> Any:
    """Settle the sizes in an attribute, through tuples and dataclasses. What has none stays the same object."""
    if isinstance(value, tuple):
        parts = list(map(_settled, value))
        if all(map(operator.is_, parts, value)):
            return value
        return getattr(value, "_make", tuple)(parts)
    if is_dataclass(value) and not isinstance(value, type | Formula):  # a formula looks its sizes up as it runs
        changes = {name: new for name, old in vars(value).items() if (new := _settled(old)) is not old}
        return replace(value, **changes) if changes else value
    return settled(value)


def like_input(self: Op, inputs: Sequence[Spec], sliced: Sequence[int | None], output: Spec) -> int | None:
    """Follow the first sliced input of the output's rank. This is the `sliced_axis` where axes stay in place."""
    for spec, axis in zip(inputs, sliced):
        if axis is not None and len(spec.shape) == len(output.shape):
            return axis
    return None


def last_axis(self: Op, inputs: Sequence[Spec], sliced: Sequence[int | None], output: Spec) -> int | None:
    """Slice the output's last axis. This is the `sliced_axis` of a matrix product."""
    return len(output.shape) - 1


def require_one_type(*specs: Spec) -> np.dtype:
    types = dict.fromkeys(str(spec.dtype) for spec in specs)
    require(len(types) == 1, f"the inputs must have one type, not {' and '.join(types)}")
    return specs[0].dtype


def wide(array: np.ndarray) -> np.ndarray:
    """Return the array in 64 bits, in which references compute their sums."""
    return array if array.dtype == U64 else array.astype(np.float64 if array.dtype.kind == "f" else np.int64)


def sample(*shape: int, dtype: np.dtype | type = F32) -> np.ndarray:
    """Return seeded values for an example."""
    random = np.random.default_rng(shape)
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        return random.standard_normal(shape).astype(dtype)
    return random.integers(0 if dtype.kind in "ub" else -9, 2 if dtype.kind == "b" else 10, shape).astype(dtype)


def noise_bytes(*shape: int) -> np.ndarray:
    return np.random.default_rng(shape).integers(0, 256, shape, np.uint8)
