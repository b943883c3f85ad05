"""The kernels of one configured function, and the memory that they need beside the caller's tensors."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..core.layout import Layout
from ..core.types import Shape, round_up
from ..kernels.operand import Operand
from ..kernels.pointwise import copy, pointwise
from ..runtime.kernel import GCKernel
from ..runtime.scheduler import GCScheduler
from ..runtime.storage import Storage, View
from ..runtime.tensor import GCTensor


class Plan:
    """`setup` runs only after the tensors that it reads have changed; `kernels()` run every time."""

    def __init__(self, scheduler: GCScheduler, inputs: Sequence[GCTensor]) -> None:
        self.scheduler, self.device = scheduler, scheduler.device
        self.setup: list[GCKernel] = []
        self.parameters = Storage()  # all that `setup` derives, so that a kernel needs one binding for it
        self._inputs = inputs
        self._main: list[GCKernel] = []
        self._copies_back: list[GCKernel] = []

    def kernels(self) -> list[GCKernel]:
        return self._main + self._copies_back

    def add(self, family: Callable[..., list[GCKernel]], *arguments: Any) -> None:
        """Append the kernels of `family(device, *arguments)`."""
        self._main += family(self.device, *arguments)

    def read(self, tensor: GCTensor, shape: Shape) -> View:
        return self.reshaped(tensor.view(), shape)

    def write(self, tensor: GCTensor, shape: Shape, element_wise: bool = False) -> View:
        """Where to put `tensor`'s values under `shape`: scratch memory, if storing them directly would spoil an input.

        A kernel that is `element_wise` may store over the very element that it has read.
        """
        view = tensor.view()
        layout = view.layout.reshape(shape)
        others = (other.view() for other in self._inputs)
        if layout and not any(view.overlaps(o) and not (element_wise and view.same_elements(o)) for o in others):
            return view.laid_out(layout)
        return self.stand_in(view, shape)

    def stand_in(self, view: View, shape: Shape) -> View:
        """Dense scratch memory that is copied into `view` after every other kernel."""
        scratch = View.scratch(view.shape, view.dtype)
        self._copies_back[:0] = copy(self.device, scratch, view)
        return scratch.laid_out(Layout.dense(shape))

    def reshaped(self, view: View, shape: Shape) -> View:
        """`view` under `shape`, by way of a copy where strides cannot say that."""
        if layout := view.layout.reshape(shape):
            return view.laid_out(layout)
        return self.copied(view).laid_out(Layout.dense(shape))

    def copied(self, view: View, sliced: int | None = None) -> View:
        scratch = View.scratch(view.shape, view.dtype, sliced)
        self.add(copy, view, scratch)
        return scratch

    def derived(self, source: Operand, dtype: np.dtype, layout: Layout | None = None) -> View:
        """`source`'s values, kept from run to run. Derive the largest last, where GLSL needs no size for it."""
        layout = replace(layout or Layout.dense(source.shape), offset=self.parameters.size // dtype.itemsize)
        view = View(self.parameters, layout, dtype)
        self.parameters.size = max(self.parameters.size, round_up(layout.span()[1] * dtype.itemsize, 16))
        self.setup += pointwise(self.device, source, Operand(view))
        return view

    def packed(self, view: View, layout: Layout | None = None) -> View:
        return self.derived(Operand(view), view.dtype, layout)


def storages(kernels: Sequence[GCKernel]) -> list[Storage]:
    return list(dict.fromkeys(binding.storage for kernel in kernels for binding in kernel.bindings))


def with_rank(view: View, rank: int) -> View:
    """With leading axes of size 1 added or dropped, which ACL's shapes do not tell apart."""
    axes = view.layout.broadcast_to((1,) * (rank - len(view.shape)) + view.shape).axes()
    return view.laid_out(Layout.of(axes[len(axes) - rank :], view.layout.offset))


def part(view: View, axis: int, start: int, count: int) -> View:
    return Operand(view).slice(axis, start, count).view
