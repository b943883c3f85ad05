"""Where each element of a tensor lies in memory."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import repeat
from typing import NamedTuple

import numpy as np

from .sizes import Dim, hint, is_live, is_multiple, now, same
from .types import Shape, ceil_div


class Axis(NamedTuple):
    """One axis of a `Layout`, with its stride in elements."""

    extent: Dim
    stride: Dim
    sliced: bool = False
    parts: tuple["Axis", ...] = ()  # of a split axis, outermost first. `stride` and `sliced` are then the last one's

    @staticmethod
    def joined(parts: Sequence["Axis"]) -> "Axis":
        if len(parts) < 2:
            return parts[0] if parts else Axis(1, 0)
        return parts[-1]._replace(extent=math.prod(part.extent for part in parts), parts=tuple(parts))

    def at(self, index: Dim) -> Dim:
        if self.parts:
            *outer, inner = self.parts
            return Axis.joined(outer).at(index // inner.extent) + inner.at(index % inner.extent)
        return index // 4 * self.stride + index % 4 if self.sliced else index * self.stride

    def plain(self) -> "Axis":
        """Return the axis as an unsliced one if its addresses allow: it has one slice, or its slices touch."""
        is_one_slice = not is_live(self.extent) and self.extent <= 4
        return Axis(self.extent, 1) if self.sliced and (is_one_slice or same(self.stride, 4)) else self


@dataclass(frozen=True)
class Layout:
    """A tensor's shape, strides and offset, in elements. It is as in NumPy, except that one axis may be *sliced*.

    A sliced axis is stored in slices of four: index i adds `i // 4 * stride + i % 4`, so four channels are one vec4.
    Any of the numbers may vary from run to run. An axis whose extent varies never counts as a single element.

    An axis that is *split* into parts has a stride for each. Only `regroup` makes one, and it cannot be cut.
    """

    shape: Shape
    strides: Shape
    offset: Dim = 0
    sliced: int | None = None
    parts: tuple[tuple[Axis, ...], ...] = ()  # for each axis, if any is split

    @staticmethod
    def dense(shape: Sequence[Dim], sliced: int | None = None) -> "Layout":
        """Return the row-major layout or, with a `sliced` axis, one row-major plane of vec4s for each slice."""
        strides = [0] * len(shape)
        step = 1 if sliced is None else 4
        for axis in reversed(range(len(shape))):
            if axis != sliced:
                strides[axis] = step
                step = step * max(shape[axis], 1)
        if sliced is not None:
            strides[sliced] = step
        return Layout(tuple(shape), tuple(strides), 0, sliced)

    @staticmethod
    def of(axes: Sequence[Axis], offset: Dim) -> "Layout":
        sliced = next((i for i, axis in enumerate(axes) if axis.sliced), None)
        parts = tuple(a.parts for a in axes) if any(a.parts for a in axes) else ()
        return Layout(tuple(a.extent for a in axes), tuple(a.stride for a in axes), offset, sliced, parts)

    @property
    def size(self) -> Dim:
        return math.prod(self.shape)

    @property
    def is_live(self) -> bool:
        return is_live(self.shape, self.strides, self.offset)

    @property
    def now(self) -> "Layout":
        """The layout with the numbers of the present run."""
        return Layout(now(self.shape), now(self.strides), now(self.offset), self.sliced, self.parts)

    def is_like(self, other: "Layout") -> bool:
        """Whether the two are equal in every run."""
        numbers = (self.shape, self.strides, self.offset)
        is_cut_alike = self.sliced == other.sliced and self.parts == other.parts
        return is_cut_alike and same(numbers, (other.shape, other.strides, other.offset))

    def axes(self) -> list[Axis]:
        numbers = zip(self.shape, self.strides, self.parts or repeat(()))
        return [Axis(extent, stride, i == self.sliced, parts) for i, (extent, stride, parts) in enumerate(numbers)]

    def runs(self) -> list[Axis]:
        """The fewest axes that visit the same addresses in the same order."""
        runs: list[Axis] = []
        axes = self._with_parts_as_axes().axes()
        for axis in (a.plain() for a in reversed(axes) if not same(a.extent, 1)):
            inner = runs[-1] if runs else None
            whole = inner and (not inner.sliced or is_multiple(inner.extent, 4))
            if inner and whole and not axis.sliced and same(axis.stride, inner.at(inner.extent)):
                runs[-1] = inner._replace(extent=inner.extent * axis.extent)
            else:
                runs.append(axis)
        return runs[::-1]

    def span(self) -> tuple[Dim, Dim]:
        """The lowest address, and one past the highest."""
        if not self.size:
            return 0, 0
        axes = self.axes()
        lowest = self.offset + sum(axis.at(axis.extent - 1) for axis in axes if axis.stride < 0)
        highest = self.offset + sum(axis.at(axis.extent - 1) for axis in axes if axis.stride >= 0)
        return lowest, highest + 1

    def longest_axis(self) -> int:
        """The axis whose ends lie furthest apart in memory."""
        reach = [abs(hint(axis.at(axis.extent - 1))) for axis in self.axes()]
        return reach.index(max(reach))

    def transpose(self, order: Sequence[int]) -> "Layout":
        axes = self.axes()
        return Layout.of([axes[i] for i in order], self.offset)

    def broadcast_to(self, shape: Shape) -> "Layout":
        axes = [Axis(1, 0)] * (len(shape) - len(self.shape)) + self.axes()
        return Layout.of([_stretched(axis, extent) for axis, extent in zip(axes, shape)], self.offset)

    def unsqueeze(self, axis: int) -> "Layout":
        axes = self.axes()
        axes.insert(axis, Axis(1, 0))
        return Layout.of(axes, self.offset)

    def squeeze(self, axis: int) -> "Layout":
        axes = self.axes()
        del axes[axis]
        return Layout.of(axes, self.offset)

    def slice(self, axis: int, start: Dim, count: Dim, step: int = 1) -> "Layout | None":
        """Return the layout of `count` indices from `start`, or None where that cuts through slices or parts."""
        axes = self.axes()
        old = axes[axis]
        if old.parts:
            return None
        if old.sliced and (not is_multiple(start, 4) or step != 1):
            old = old.plain()
            if old.sliced and (is_live(count) or count > 1):
                return None
            axes[axis] = Axis(count, step)
        else:
            axes[axis] = Axis(count, old.stride * step, old.sliced)
        return Layout.of(axes, self.offset + old.at(start))

    def reshape(self, shape: Shape) -> "Layout | None":
        """Return the layout of the same elements in row-major order under `shape`, or None if no strides give that."""
        if not self.size:
            return replace(Layout.dense(shape), offset=self.offset)
        axes = [Axis(1, 0)] * len(shape)
        for dims, runs in align(shape, self.runs()):
            if len(runs) != 1 or (runs[0].sliced and len(dims) > 1 and not is_multiple(shape[dims[-1]], 4)):
                return None
            inner = 1
            for dim in reversed(dims):
                is_innermost = dim == dims[-1]
                axes[dim] = runs[0]._replace(extent=shape[dim]) if is_innermost else Axis(shape[dim], runs[0].at(inner))
                inner *= shape[dim]
        return Layout.of(axes, self.offset)

    def regroup(self, shape: Shape) -> "Layout | None":
        """As `reshape`, but an axis may be split, if the sizes are fixed and each part divides it."""
        if (plain := self.reshape(shape)) or self.is_live or is_live(shape):
            return plain
        runs = self.runs()
        if any(run.stride < 0 for run in runs):
            return None
        axes = []
        for extent in reversed(shape):
            if (axis := _take_axis(runs, extent)) is None:
                return None
            axes.append(axis)
        return Layout.of(axes[::-1], self.offset)

    def put(self, memory: np.ndarray, array: np.ndarray) -> None:
        """Write `array` into the flat `memory` at these addresses."""
        unsplit = self._with_parts_as_axes()
        array = array.reshape(unsplit.shape) if self.parts else array
        for index, window in unsplit._windows(memory):
            window[...] = array[index]

    def take(self, memory: np.ndarray) -> np.ndarray:
        """A new array of the elements of the flat `memory` at these addresses."""
        unsplit = self._with_parts_as_axes()
        array = np.empty(unsplit.shape, memory.dtype)
        for index, window in unsplit._windows(memory):
            array[index] = window
        return array.reshape(self.shape) if self.parts else array

    def _with_parts_as_axes(self) -> "Layout":
        if not self.parts:
            return self
        return Layout.of([part for axis in self.axes() for part in axis.parts or [axis]], self.offset)

    def _windows(self, memory: np.ndarray) -> Iterator[tuple[tuple, np.ndarray]]:
        """NumPy views of `memory` that together hold the tensor: one per lane of a sliced axis."""
        if not self.size:
            return
        strides = [stride * memory.itemsize for stride in self.strides]
        if self.sliced is None:
            yield (...,), np.ndarray(self.shape, memory.dtype, memory.data, self.offset * memory.itemsize, strides)
            return
        for lane in range(min(4, self.shape[self.sliced])):
            shape = list(self.shape)
            shape[self.sliced] = ceil_div(shape[self.sliced] - lane, 4)
            index = (*[slice(None)] * self.sliced, slice(lane, None, 4))
            yield index, np.ndarray(shape, memory.dtype, memory.data, (self.offset + lane) * memory.itemsize, strides)


def _take_axis(runs: list[Axis], extent: int) -> Axis | None:
    """Take an axis of `extent` elements off the innermost `runs`, or return None if they cannot be cut there."""
    parts: list[Axis] = []
    while extent > 1:
        run = runs.pop()
        if extent % run.extent == 0:
            parts.insert(0, run)
            extent //= run.extent
        elif run.extent % extent == 0 and not (run.sliced and extent % 4):
            runs += [Axis(run.extent // extent, run.at(extent)), run._replace(extent=extent)]
        elif run.sliced and run.extent % 4 == 0:
            runs += [Axis(run.extent // 4, run.stride), Axis(4, 1)]
        else:
            return None
    return Axis.joined(parts)


def _stretched(axis: Axis, extent: Dim) -> Axis:
    is_broadcast = same(axis.extent, 1) and not same(extent, 1)
    return Axis(extent, 0) if is_broadcast or axis.extent != extent else axis


def align(shape: Shape, runs: Sequence[Axis]) -> Iterator[tuple[list[int], list[Axis]]]:
    """Pair the smallest groups of `shape`'s dimensions (those above 1) with groups of `runs` of the same size."""
    dims: list[int] = []
    group: list[Axis] = []
    remaining = iter(runs)
    wanted = 1
    held = 1
    for dim, extent in enumerate(shape):
        if same(extent, 1):
            continue
        dims.append(dim)
        wanted *= extent
        while not same(held, wanted) and hint(held) <= hint(wanted) and (run := next(remaining, None)):
            group.append(run)
            held *= run.extent
        if same(held, wanted):
            yield dims, group
            dims, group = [], []
    if dims:  # the sizes are equal only by a guard
        yield dims, [*group, *remaining]
