"""Resizing, padding, and sampling on a grid."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from ...core import sampling
from ...core.errors import UnsupportedError, require
from ...core.layout import Layout
from ...core.sampling import AnyTaps, LiveTaps, PadMode, Taps, only_copy
from ...core.sizes import same
from ...core.types import F32, I32, Shape, Spec
from ...gl.limits import Device
from ...kernels.movement.grid_sample import Padding, grid_sample
from ...kernels.movement.resample import resample
from ...kernels.operand import Operand
from ...runtime.kernel import GCKernel
from ...runtime.storage import View
from .op import Example, Op, like_input, sample, wide


@dataclass(frozen=True, eq=False)
class Resample(Op):
    """A resampling with `taps` for each axis. Weighted integers become float32, or int32 if the weights are whole."""

    taps: Mapping[int, AnyTaps]
    fill: float = 0

    sliced_axis = like_input

    @property
    def is_live(self) -> bool:
        return any(isinstance(table, LiveTaps) for table in self.taps.values())

    def infer(self, x: Spec) -> Spec:
        shape = tuple(self.taps[axis].outputs if axis in self.taps else n for axis, n in enumerate(x.shape))
        if x.dtype.kind == "f" or only_copy(self.taps.values()):
            return Spec(shape, x.dtype)
        return Spec(shape, F32 if any(table.example.fractional for table in self.taps.values()) else I32)

    def reference(self, x: np.ndarray) -> np.ndarray:
        for axis, table in self.taps.items():
            indices, weights = table.now
            x = np.moveaxis(x, axis, -1)
            x = np.concatenate([x, np.full((*x.shape[:-1], 1), self.fill, x.dtype)], -1)  # where OUTSIDE points
            if weights is None:
                x = x[..., indices[:, 0]]
            else:
                terms = [
                    np.where(weight == 0, 0, wide(x[..., tap]) * weight) for tap, weight in zip(indices.T, weights.T)
                ]
                x = np.asarray(sum(terms))
            x = np.moveaxis(x, -1, axis)
        return x

    def lower(self, device: Device, inputs: Sequence[View], outputs: Sequence[Operand]) -> list[GCKernel]:
        return resample(device, Operand(inputs[0]), outputs[0], self.taps, self.fill)

    @classmethod
    def examples(cls) -> Iterator[Example]:
        positions = np.linspace(-0.7, 4.2, 7)
        cropped = sampling.cubic(positions, 4).filled(positions > 3)
        yield Example(cls({2: sampling.linear(positions, 5), 3: cropped}, fill=9), [sample(2, 5, 5, 4)])
        yield Example(cls({1: sampling.nearest(np.floor(positions), 3)}), [sample(2, 3, 6, dtype=np.int8)])
        yield Example(
            cls({0: Taps(np.array([[0, 2], [1, 1]]), np.array([[900, 124], [-3, 0]]))}), [sample(3, 2, dtype=np.int8)]
        )
        yield Example(cls({0: sampling.area(29, 2), 1: sampling.area(23, 3)}), [sample(29, 23, dtype=np.uint8)])


@dataclass(frozen=True)
class Pad(Op):
    """Padding by one amount for each axis, none negative. A later node may show all the amounts to be 0."""

    before: Shape
    after: Shape
    mode: PadMode = "constant"
    value: float = 0

    sliced_axis = like_input

    def infer(self, x: Spec) -> Spec:
        return Spec(tuple(map(sum, zip(self.before, x.shape, self.after))), x.dtype)

    def reference(self, x: np.ndarray) -> np.ndarray:
        amounts = list(zip(self.before, self.after))
        if self.mode == "constant":
            return np.pad(x, amounts, constant_values=self.value)
        require(x.size, f"an empty tensor cannot be padded in the mode {self.mode!r}")
        return np.pad(x, amounts, self.mode)

    def as_resample(self, shape: Shape) -> Resample:
        """Return the same work, for an input of `shape`, as tables of indices."""
        axes = enumerate(zip(shape, self.before, self.after))
        taps = {
            axis: sampling.taps_for(before + n + after, sampling.padded, n, before, after, self.mode)
            for axis, (n, before, after) in axes
            if not same(before + after, 0)
        }
        return Resample(taps, self.value)

    def lower(self, device: Device, inputs: Sequence[View], outputs: Sequence[Operand]) -> list[GCKernel]:
        return self.as_resample(inputs[0].shape).lower(device, inputs, outputs)

    @classmethod
    def examples(cls) -> Iterator[Example]:
        yield Example(cls((1, 0, 2, 0), (0, 3, 1, 1), value=-3), [sample(1, 2, 3, 2, dtype=np.int32)])
        yield Example(cls((0, 7, 1), (0, 2, 1), "reflect"), [sample(5, 3, 1)])
        yield Example(cls((7,), (4,), "symmetric"), [sample(3, dtype=np.float16)])


@dataclass(frozen=True)
class GridSample(Op):
    """The sampling of x (N, C, *size) at a grid (N, *points, len(size)) of coordinates from -1 to 1, x first."""

    taps: int  # per axis: 1 is nearest, 2 linear and 4 cubic
    padding: Padding
    align_corners: bool | None  # None if the grid is in pixels instead, with their centres at whole numbers

    coordinates = (1,)

    def infer(self, x: Spec, grid: Spec) -> Spec:
        rank = len(x.shape) - 2
        require(
            rank >= 1 and len(grid.shape) == rank + 2 and (grid.shape[0], grid.shape[-1]) == (x.shape[0], rank),
            f"the grid {grid.shape} does not fit the input {x.shape}",
        )
        require(0 not in x.shape[2:], f"the input {x.shape} has no pixel to sample")
        if rank > 3 or not x.dtype.kind == grid.dtype.kind == "f":
            raise UnsupportedError(f"a grid samples floats along at most 3 axes, not {x.dtype} {x.shape}")
        return Spec((*x.shape[:2], *grid.shape[1:-1]), x.dtype)

    def reference(self, x: np.ndarray, grid: np.ndarray) -> np.ndarray:
        size = np.array(x.shape[2:], F32)
        low, span = (0.0, size - 1) if self.align_corners else (-0.5, size)

        def padded(at: np.ndarray) -> np.ndarray:
            if self.padding == "reflection":
                at = low + span - abs(abs(at - low) % np.maximum(2 * span, 1) - span)
            return at if self.padding == "zeros" else np.clip(at, 0, size - 1)

        position = grid[..., ::-1].astype(F32)
        position = position if self.align_corners is None else low + (position + 1) / 2 * span
        position = position if self.taps == 4 else padded(position)
        first = np.round(position) if self.taps == 1 else np.floor(position) - (self.taps // 2 - 1)
        images = np.arange(len(x)).reshape(-1, *(1,) * len(size))
        total = np.zeros((*grid.shape[:-1], x.shape[1]))
        for offset in product(range(self.taps), repeat=len(size)):
            at = first + offset
            d = abs(at - position)
            near = (1.25 * d - 2.25) * d * d + 1
            far = -0.75 * (d - 1) * (d - 2) ** 2
            cubic = np.where(d <= 1, near, far)
            share = {1: np.ones_like(d), 2: 1 - d, 4: cubic}[self.taps].prod(-1, keepdims=True)
            at = padded(at) if self.taps == 4 else at
            inside = ((at >= 0) & (at < size)).all(-1, keepdims=True)
            pixel = np.moveaxis(np.where(inside, at, 0).astype(int), -1, 0)
            total += np.where(inside, share * wide(np.moveaxis(x, 1, -1)[(images, *pixel)]), 0)
        return np.moveaxis(total, -1, 1)

    def sliced_axis(self, inputs: Sequence[Spec], sliced: Sequence[int | None], output: Spec) -> int | None:
        return 1

    def lower(self, device: Device, inputs: Sequence[View], outputs: Sequence[Operand]) -> list[GCKernel]:
        x, grid = map(Operand, inputs)
        return grid_sample(device, x, grid, outputs[0], self.taps, self.padding, self.align_corners)

    @classmethod
    def examples(cls) -> Iterator[Example]:
        yield Example(cls(2, "zeros", False), [sample(2, 5, 3, 4), sample(2, 3, 2, 2)])
        yield Example(cls(4, "reflection", True), [sample(1, 2, 3, 1, 4), 2 * sample(1, 2, 2, 3, 3)])


@dataclass(frozen=True)
class Margin(Pad):
    """A `Pad` whose readers mask the padding out, so that it may hold anything.

    The input's producer writes into the larger tensor, and no kernel is left to run.
    """

    fusable = False
    hosts_inputs = True

    def homes(self, inputs: Sequence[Spec], output: Layout) -> Sequence[Layout | None]:
        home: Layout | None = output
        for axis, (start, extent) in enumerate(zip(self.before, inputs[0].shape)):
            home = home and home.slice(axis, start, extent)
        return [home]

    def lower(self, device: Device, inputs: Sequence[View], outputs: Sequence[Operand]) -> list[GCKernel]:
        (src,) = inputs
        dst = outputs[0].view
        (home,) = self.homes([src.spec], dst.layout)
        return [] if home and src.same_elements(dst.laid_out(home)) else super().lower(device, inputs, outputs)

    @classmethod
    def examples(cls) -> Iterator[Example]:
        yield Example(cls((0, 0, 0), (0, 0, 3)), [sample(2, 3, 6)])
