"""Operators that only move elements. The compiler turns them into views where it can; their kernels are copies."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from ...core.errors import require
from ...core.layout import Layout
from ...core.sizes import is_live, is_multiple, same
from ...core.spans import Span
from ...core.types import Shape, Spec, broadcast_shapes
from ...gl.limits import Device
from ...kernels.operand import Operand
from ...kernels.pointwise import copy, pointwise
from ...runtime.kernel import GCKernel
from ...runtime.storage import View
from .op import Example, Op, like_input, require_one_type, sample


class ViewOp(Op):
    """An operator whose `view` succeeds at least on a row-major input."""

    fusable = False

    def lower(self, device: Device, inputs: Sequence[View], outputs: Sequence[Operand]) -> list[GCKernel]:
        src = inputs[0]
        dst = outputs[0]
        kernels = []
        if (layout := self.view(src.layout)) is None:
            dense = View.scratch(src.shape, src.dtype)
            kernels = copy(device, src, dense)
            src = dense
            layout = self.view(dense.layout)
            assert layout is not None
        return kernels + _move(device, src.laid_out(layout), dst)


def _move(device: Device, src: View, dst: Operand) -> list[GCKernel]:
    return [] if src.same_elements(dst.view) else pointwise(device, Operand(src), dst)


@dataclass(frozen=True)
class Reshape(ViewOp):
    """The same elements, in the same order, under another shape."""

    shape: Shape

    def infer(self, x: Spec) -> Spec:
        require(
            all(n >= 0 for n in self.shape) and math.prod(self.shape) == x.size,
            f"cannot reshape {x.shape} to {self.shape}",
        )
        return Spec(self.shape, x.dtype)

    def reference(self, x: np.ndarray) -> np.ndarray:
        return x.reshape(self.shape)

    def view(self, layout: Layout) -> Layout | None:
        return layout.reshape(self.shape)

    def sliced_axis(self, inputs: Sequence[Spec], sliced: Sequence[int | None], output: Spec) -> int | None:
        """Return the axis that ends where the input's sliced axis does, so that the same fours stay together."""
        if sliced[0] is None:
            return None
        inner = math.prod(inputs[0].shape[sliced[0] + 1 :])
        for axis, extent in enumerate(self.shape):
            if not same(extent, 1) and same(math.prod(self.shape[axis + 1 :]), inner):
                return axis
        return None

    def homes(self, inputs: Sequence[Spec], output: Layout) -> Sequence[Layout | None]:
        return [output.reshape(inputs[0].shape)]

    def lower(self, device: Device, inputs: Sequence[View], outputs: Sequence[Operand]) -> list[GCKernel]:
        if layout := outputs[0].view.layout.reshape(inputs[0].shape):
            return _move(device, inputs[0], outputs[0].rearranged(lambda _: layout))
        return super().lower(device, inputs, outputs)

    @classmethod
    def examples(cls) -> Iterator[Example]:
        yield Example(cls((5, 6)), [sample(2, 5, 3)])


@dataclass(frozen=True)
class Transpose(ViewOp):
    """The input with its axes in another `order`."""

    order: Shape

    def infer(self, x: Spec) -> Spec:
        require(
            sorted(self.order) == list(range(len(x.shape))), f"{self.order} is not an order of the axes of {x.shape}"
        )
        return Spec(tuple(x.shape[axis] for axis in self.order), x.dtype)

    def reference(self, x: np.ndarray) -> np.ndarray:
        return x.transpose(self.order)

    def view(self, layout: Layout) -> Layout | None:
        return layout.transpose(self.order)

    def homes(self, inputs: Sequence[Spec], output: Layout) -> Sequence[Layout | None]:
        return [output.transpose(np.argsort(self.order).tolist())]

    def sliced_axis(self, inputs: Sequence[Spec], sliced: Sequence[int | None], output: Spec) -> int | None:
        return None if sliced[0] is None else self.order.index(sliced[0])

    @classmethod
    def examples(cls) -> Iterator[Example]:
        yield Example(cls((2, 0, 1)), [sample(2, 5, 3, dtype=np.uint8)])
        yield Example(cls((1, 0)), [sample(20, 12)])
        yield Example(cls((0, 2, 1)), [sample(2, 70, 37)])


@dataclass(frozen=True)
class Slice(ViewOp):
    """A part of the input. `spans` has the indices to keep on each axis."""

    spans: tuple[Span, ...]

    sliced_axis = like_input

    @classmethod
    def along(cls, shape: Shape, axis: int, span: Span) -> "Slice":
        """Return the slice that keeps `span` of one axis of `shape`, and all of the others."""
        return cls(tuple(span if i == axis else Span(0, n) for i, n in enumerate(shape)))

    def cut_axes(self, shape: Shape) -> list[int]:
        """Return the axes that the slice does not keep as they are, for an input of `shape`."""
        return [axis for axis, span in enumerate(self.spans) if not same(span, Span(0, shape[axis]))]

    def infer(self, x: Spec) -> Spec:
        return Spec(tuple(span.length for span in self.spans), x.dtype)

    def reference(self, x: np.ndarray) -> np.ndarray:
        return x[tuple(span.as_slice() for span in self.spans)]

    def view(self, layout: Layout) -> Layout | None:
        for axis, (start, length, step) in enumerate(self.spans):
            part = layout.slice(axis, start, length, step if is_live(length) or length > 1 else 1)
            if part is None:
                return None
            layout = part
        return layout

    @classmethod
    def examples(cls) -> Iterator[Example]:
        yield Example(cls((Span(0, 2), Span(1, 3, 2), Span(2, 3, -1))), [sample(2, 7, 3)])


@dataclass(frozen=True)
class Expand(ViewOp):
    """The input, broadcast to `shape`."""

    shape: Shape

    def infer(self, x: Spec) -> Spec:
        require(broadcast_shapes([x.shape, self.shape]) == self.shape, f"cannot expand {x.shape} to {self.shape}")
        return Spec(self.shape, x.dtype)

    def reference(self, x: np.ndarray) -> np.ndarray:
        return np.broadcast_to(x, self.shape)

    def view(self, layout: Layout) -> Layout | None:
        return layout.broadcast_to(self.shape)

    @classmethod
    def examples(cls) -> Iterator[Example]:
        yield Example(cls((8, 16)), [sample(8, 1)])


@dataclass(frozen=True)
class Concat(Op):
    """The inputs, joined along `axis`."""

    axis: int

    fusable = False
    hosts_inputs = True

    def infer(self, *inputs: Spec) -> Spec:
        first, *others = [(*spec.shape[: self.axis], *spec.shape[self.axis + 1 :], len(spec.shape)) for spec in inputs]
        require(
            all(other == first for other in others),
            f"cannot join {[spec.shape for spec in inputs]} on axis {self.axis}; the other axes must match",
        )
        shape = list(inputs[0].shape)
        shape[self.axis] = sum(spec.shape[self.axis] for spec in inputs)
        return Spec(tuple(shape), require_one_type(*inputs))

    def reference(self, *inputs: np.ndarray) -> np.ndarray:
        return np.concatenate(inputs, self.axis)

    def sliced_axis(self, inputs: Sequence[Spec], sliced: Sequence[int | None], output: Spec) -> int | None:
        axis = like_input(self, inputs, sliced, output)
        cuts_slices = axis == self.axis and not all(is_multiple(spec.shape[self.axis], 4) for spec in inputs[:-1])
        return None if cuts_slices else axis

    def homes(self, inputs: Sequence[Spec], output: Layout) -> Sequence[Layout | None]:
        extents = [spec.shape[self.axis] for spec in inputs]
        return [output.slice(self.axis, start, n) for start, n in zip(accumulate(extents, initial=0), extents)]

    def lower(self, device: Device, inputs: Sequence[View], outputs: Sequence[Operand]) -> list[GCKernel]:
        (dst,) = outputs
        homes = self.homes([view.spec for view in inputs], dst.view.layout)
        if None in homes:
            dense = View.scratch(dst.shape, dst.view.dtype)
            return self.lower(device, inputs, [Operand(dense, overflow=dst.overflow)]) + copy(device, dense, dst.view)
        parts = [Operand(dst.view.laid_out(home), overflow=dst.overflow) for home in homes if home]
        return [kernel for src, part in zip(inputs, parts) for kernel in _move(device, src, part)]

    @classmethod
    def examples(cls) -> Iterator[Example]:
        yield Example(cls(1), [sample(2, 3, 3), sample(2, 1, 3), sample(2, 6, 3)])
        yield Example(cls(0), [sample(3, dtype=np.float16), sample(6, dtype=np.float16)])
