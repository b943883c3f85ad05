"""Operators that use or find indices."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...core.elementwise import ELEMENTWISE, Operation
from ...core.errors import require
from ...core.types import I32, I64, Spec
from ...gl.limits import Device
from ...kernels.movement.deposit import deposit
from ...kernels.movement.gather import gather, gather_elements, out_of_range, scatter
from ...kernels.movement.search import search
from ...kernels.operand import Operand
from ...kernels.reductions.arg_extreme import arg_extreme
from ...kernels.reductions.sort import top_k
from ...runtime.kernel import GCKernel
from ...runtime.storage import View
from .op import Example, Op, require_one_type, sample, wide


@dataclass(frozen=True)
class Gather(Op):
    """A look-up in x (*batch, *outer, *extents, *inner) at indices (*batch, *count, len(extents)).

    The result is (*batch, *outer, *count, *inner). `extents` start at `axis`. A negative index counts from the end, and
    one out of range is an error.
    """

    axis: int = 0
    batch_axes: int = 0

    coordinates = (1,)

    def infer(self, x: Spec, indices: Spec) -> Spec:
        require(indices.dtype.kind in "iu", f"indices must be integers, not {indices.dtype}")
        require(
            0 <= self.batch_axes <= self.axis
            and self.batch_axes < len(indices.shape)
            and 1 <= indices.shape[-1] <= len(x.shape) - self.axis
            and indices.shape[: self.batch_axes] == x.shape[: self.batch_axes],
            f"indices {indices.shape} do not fit axis {self.axis} of {x.shape}, with {self.batch_axes} batch axes",
        )
        end = self.axis + indices.shape[-1]
        require(0 not in x.shape[self.axis : end] or not indices.size, out_of_range(x.shape[self.axis : end]))
        return Spec((*x.shape[: self.axis], *indices.shape[self.batch_axes : -1], *x.shape[end:]), x.dtype)

    def reference(self, x: np.ndarray, indices: np.ndarray) -> np.ndarray:
        end = self.axis + indices.shape[-1]
        extents = x.shape[self.axis : end]
        batch = int(np.prod(x.shape[: self.batch_axes]))
        parts = indices.astype(I64).reshape(batch, -1, len(extents))
        wrong = parts[(parts < np.negative(extents)) | (parts >= extents)]
        require(not wrong.size, f"{out_of_range(extents)}: {wrong[:1]}")
        x = x.reshape(batch, int(np.prod(x.shape[self.batch_axes : self.axis])), *extents, -1)
        picked = np.moveaxis(x, 1, -2)[(np.arange(batch)[:, None], *np.moveaxis(parts, -1, 0))]
        return picked.swapaxes(1, 2)

    def lower(self, device: Device, inputs: Sequence[View], outputs: Sequence[Operand]) -> list[GCKernel]:
        x, indices = map(Operand, inputs)
        return gather(device, x, indices, outputs[0], self.batch_axes, self.axis, indices.shape[-1])

    @classmethod
    def examples(cls) -> Iterator[Example]:
        yield Example(cls(), [sample(10, 8), sample(2, 3, 1, dtype=np.int64)], [0])
        yield Example(cls(2, 1), [sample(2, 3, 10, 11, 5, dtype=np.int8), sample(2, 4, 2, dtype=np.int32)])


def _require_in_range(indices: np.ndarray, extent: int) -> None:
    wrong = indices[(indices < -extent) | (indices >= extent)]
    require(not wrong.size, f"{out_of_range((extent,))}: {wrong[:1]}")


def _require_indices(indices: Spec, extent: int) -> None:
    require(indices.dtype.kind in "iu", f"indices must be integers, not {indices.dtype}")
    require(extent or not indices.size, out_of_range((extent,)))


@dataclass(frozen=True)
class GatherElements(Gather):
    """A gather with an index for each element, as `numpy.take_along_axis`. Every axis but `axis` is a batch axis."""

    def infer(self, x: Spec, indices: Spec) -> Spec:
        _require_indices(indices, x.shape[self.axis])
        fits = all(axis == self.axis or m == n for axis, (m, n) in enumerate(zip(x.shape, indices.shape)))
        require(fits, f"the indices {indices.shape} do not fit {x.shape}")
        return Spec(indices.shape, x.dtype)

    def reference(self, x: np.ndarray, indices: np.ndarray) -> np.ndarray:
        _require_in_range(indices.astype(I64), x.shape[self.axis])
        return np.take_along_axis(x, indices.astype(I64), self.axis)

    def lower(self, device: Device, inputs: Sequence[View], outputs: Sequence[Operand]) -> list[GCKernel]:
        x, indices = map(Operand, inputs)
        return gather_elements(device, x, indices, outputs[0], self.axis)

    @classmethod
    def examples(cls) -> Iterator[Example]:
        yield Example(cls(1), [sample(2, 10, 3), sample(2, 7, 3, dtype=np.int64)])


@dataclass(frozen=True)
class Deposit(Op):
    """A copy of x with updates at indices along `axis`, as `numpy.put_along_axis`. One index may serve a whole row.

    `combination` is "add", "min" or "max". Without one, the last update of an element replaces it. A sum is exact
    until its result is rounded.
    """

    axis: int
    combination: Operation | None = None

    coordinates = (1,)
    statistic = True

    def infer(self, x: Spec, indices: Spec, updates: Spec) -> Spec:
        _require_indices(indices, x.shape[self.axis])
        return Spec(x.shape, require_one_type(x, updates))

    def reference(self, x: np.ndarray, indices: np.ndarray, updates: np.ndarray) -> np.ndarray:
        _require_in_range(indices.astype(I64), x.shape[self.axis])
        places: list[np.ndarray] = list(np.indices(updates.shape, sparse=True))
        places[self.axis] = indices.astype(I64)
        return _scattered(wide(x), tuple(places), updates, self.combination)

    def lower(self, device: Device, inputs: Sequence[View], outputs: Sequence[Operand]) -> list[GCKernel]:
        x, indices, updates = inputs
        return deposit(device, x, indices, updates, outputs[0], self.axis, self.combination)

    @classmethod
    def examples(cls) -> Iterator[Example]:
        yield Example(
            cls(0), [sample(10, 3, dtype=np.uint8), sample(9, 1, dtype=np.int32), sample(9, 3, dtype=np.uint8)]
        )
        yield Example(cls(1, "add"), [sample(2, 10), sample(2, 330, dtype=np.int64), sample(2, 330)])
        yield Example(cls(0, "max"), [sample(11, 3), sample(20, 3, dtype=np.int32), sample(20, 3)])
        yield Example(cls(0, "add"), [sample(rows, 3, dtype=np.int32) for rows in (11, 20, 20)])


def _scattered(x: np.ndarray, places: Any, updates: np.ndarray, combination: Operation | None) -> np.ndarray:
    x = x.copy()
    if combination:
        ELEMENTWISE[combination].numpy.at(x, places, updates)  # type: ignore[attr-defined]
    else:
        x[places] = updates
    return x


@dataclass(frozen=True)
class Scatter(Op):
    """A copy of x (rows, inner) with updates (count, inner) at targets (count,), which are sorted and in range.

    `combination` is a row of the element-wise table. Without one, the last update of a target replaces it.
    """

    combination: Operation | None = None

    coordinates = (1,)

    def infer(self, x: Spec, targets: Spec, updates: Spec) -> Spec:
        return Spec(x.shape, require_one_type(x, updates))

    def reference(self, x: np.ndarray, targets: np.ndarray, updates: np.ndarray) -> np.ndarray:
        return _scattered(x, targets, updates, self.combination)

    def lower(self, device: Device, inputs: Sequence[View], outputs: Sequence[Operand]) -> list[GCKernel]:
        x, targets, updates = map(Operand, inputs)
        return scatter(device, x, targets, updates, outputs[0], self.combination)

    @classmethod
    def examples(cls) -> Iterator[Example]:
        targets = np.array([0, 2, 2, 2, 5], np.int32)
        yield Example(cls(), [sample(6, 3, dtype=np.uint8), targets, sample(5, 3, dtype=np.uint8)], [1])
        yield Example(cls("add"), [sample(7, 6), targets, sample(5, 6)])


@dataclass(frozen=True)
class TopK(Op):
    """The `count` largest or smallest along `axis`, in order, and their indices. Ties keep their order."""

    axis: int
    count: int
    largest: bool = True

    fusable = False
    statistic = True

    def infer(self, x: Spec) -> list[Spec]:
        require(0 <= self.count <= x.shape[self.axis], f"axis {self.axis} of {x.shape} has no {self.count} elements")
        shape = tuple(self.count if axis == self.axis else n for axis, n in enumerate(x.shape))
        return [Spec(shape, x.dtype), Spec(shape, I64)]

    def reference(self, x: np.ndarray) -> list[np.ndarray]:
        if self.largest:  # sorted from the far end and read backwards, ties are in their order again
            from_end = np.flip(x, self.axis).argsort(self.axis, "stable")
            order = x.shape[self.axis] - 1 - np.flip(from_end, self.axis)
        else:
            order = x.argsort(self.axis, "stable")
        order = order.take(range(self.count), self.axis)
        return [np.take_along_axis(x, order, self.axis), order]

    def lower(self, device: Device, inputs: Sequence[View], outputs: Sequence[Operand]) -> list[GCKernel]:
        return top_k(device, Operand(inputs[0]), outputs[0], outputs[1], self.axis, self.largest)

    @classmethod
    def examples(cls) -> Iterator[Example]:
        yield Example(cls(1, 37), [sample(2, 70, 3, dtype=np.int32)])
        yield Example(cls(0, 2, largest=False), [sample(5, 3)])
        yield Example(cls(0, 301), [sample(1030)])


@dataclass(frozen=True)
class ArgExtreme(Op):
    """The index of the first or `last` largest or smallest element along `axis`, which stays with size 1."""

    axis: int
    largest: bool = True
    last: bool = False

    statistic = True

    def infer(self, x: Spec) -> Spec:
        require(x.shape[self.axis], f"axis {self.axis} of {x.shape} is empty")
        return Spec(tuple(1 if axis == self.axis else n for axis, n in enumerate(x.shape)), I64)

    def reference(self, x: np.ndarray) -> np.ndarray:
        find = np.argmax if self.largest else np.argmin
        return x.shape[self.axis] - 1 - find(np.flip(x, self.axis), self.axis) if self.last else find(x, self.axis)

    def lower(self, device: Device, inputs: Sequence[View], outputs: Sequence[Operand]) -> list[GCKernel]:
        return arg_extreme(device, inputs[0], outputs[0], self.axis, self.largest, self.last)

    @classmethod
    def examples(cls) -> Iterator[Example]:
        yield Example(cls(1), [sample(2, 5, 3)])
        yield Example(cls(0, largest=False, last=True), [sample(40, 3, dtype=np.int8)])
        yield Example(cls(1), [sample(1, 7500)])  # a large GPU cuts this row into pieces


@dataclass(frozen=True)
class Search(Op):
    """The places (rows, count) of each row's first flags, and then N, from running counts of flags (rows, N)."""

    count: int

    def infer(self, counts: Spec) -> Spec:
        return Spec((counts.shape[0], self.count), I32)

    def reference(self, counts: np.ndarray) -> np.ndarray:
        return np.array([np.searchsorted(row, np.arange(int(self.count)), "right") for row in counts])

    def lower(self, device: Device, inputs: Sequence[View], outputs: Sequence[Operand]) -> list[GCKernel]:
        return search(device, Operand(inputs[0]), outputs[0])

    @classmethod
    def examples(cls) -> Iterator[Example]:
        yield Example(cls(9), [(sample(3, 21) > 0.3).cumsum(1, dtype=I32)])
