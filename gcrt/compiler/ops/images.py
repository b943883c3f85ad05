"""Operators on images (H, W, C), whose channels are interleaved."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from ...core.formula import Formula
from ...core.pictures import Fill, samples, shifted
from ...core.types import F32, I32, Shape, Spec
from ...gl.limits import Device
from ...kernels.operand import Operand
from ...kernels.vision.images import FilterKind, filter_image, histogram, warp
from ...runtime.kernel import GCKernel
from ...runtime.storage import View
from .op import Example, Op, noise_bytes, sample, wide


@dataclass(frozen=True)
class Filter(Op):
    """A filter of an image. The second input has the weights of the centred `window`, by rows. Integers give int32.

    A "quotient" is the sum over one more weight, truncated. The ranks count the cells whose weight is not 0. A "peak"
    keeps a value that is at least each neighbour before it and more than each after it, and is otherwise 0.
    """

    kind: FilterKind
    window: Shape
    fill: Fill = None

    def infer(self, image: Spec, weights: Spec) -> Spec:
        return Spec(image.shape, F32 if image.dtype.kind == "f" else I32)

    def reference(self, image: np.ndarray, weights: np.ndarray) -> np.ndarray:
        offsets = product(*(range(-(side // 2), side - side // 2) for side in self.window))
        cells = [(weight, shifted(wide(image), offset, self.fill)) for weight, offset in zip(weights, offsets)]
        values = np.array([cell for weight, cell in cells if weight])
        if self.kind in ("sum", "quotient"):
            total = sum((weight * cell for weight, cell in cells if weight), np.zeros(image.shape))
            total = total / weights[-1] if self.kind == "quotient" else total
            return total if image.dtype.kind == "f" else np.trunc(total)
        if self.kind == "peak":
            middle = len(values) // 2
            return np.where((image >= values[:middle]).all(0) & (image > values[middle + 1 :]).all(0), image, 0)
        return np.sort(values, 0)[{"min": 0, "max": -1}.get(self.kind, len(values) // 2)]

    def lower(self, device: Device, inputs: Sequence[View], outputs: Sequence[Operand]) -> list[GCKernel]:
        return filter_image(device, self.kind, self.window, inputs[0], inputs[1], outputs[0], self.fill)

    @classmethod
    def examples(cls) -> Iterator[Example]:
        grey, colour, ones = noise_bytes(7, 13, 1), noise_bytes(6, 9, 3), np.ones(9, I32)
        yield Example(cls("sum", (3, 3)), [grey, sample(9, dtype=I32)], [1])
        yield Example(cls("quotient", (3, 5), fill=7), [colour, np.append(sample(15, dtype=I32), I32.type(7))], [1])
        yield Example(cls("min", (3, 3)), [sample(5, 12, 1), np.array([0, 1, 0, 1, 1, 1, 0, 1, 0], F32)], [1])
        yield Example(cls("median of nine", (3, 3)), [colour, ones], [1])
        yield Example(cls("median", (5, 3)), [sample(7, 9, 1), (sample(15) < 1).astype(F32)], [1])
        yield Example(cls("peak", (3, 3), fill=0), [grey // 64, ones], [1])


@dataclass(frozen=True)
class Warp(Op):
    """Floats sampled from an image, at places given by two maps of `size` or by a column-major 2x3 or 3x3 matrix."""

    size: Shape
    bilinear: bool
    fill: Fill = None

    coordinates = (1, 2)

    def infer(self, image: Spec, *places: Spec) -> Spec:
        return Spec((*self.size, image.shape[2]), F32)

    def reference(self, image: np.ndarray, *places: np.ndarray) -> np.ndarray:
        if len(places) == 1:
            y, x = np.indices(self.size)
            x, y, *depth = np.einsum("cr,chw->rhw", wide(places[0]).reshape(3, -1), [x, y, np.ones_like(x)])
            places = tuple(np.where(depth[0] == 0, -np.inf, each / depth[0]) if depth else each for each in (x, y))
        x, y = (np.clip(np.nan_to_num(each, nan=-2), -2, n + 1) for each, n in zip(places, image.shape[1::-1]))
        left, top = np.floor(x).astype(int), np.floor(y).astype(int)
        if not self.bilinear:
            return samples(wide(image), top, left, self.fill)
        rows, columns = ([(first, 1 - at + first), (first + 1, at - first)] for first, at in ((top, y), (left, x)))
        taps = [(v * u, samples(wide(image), j, i, self.fill)) for (j, v), (i, u) in product(rows, columns)]
        return np.sum([weight[..., None] * pixels for weight, pixels in taps], 0)

    def lower(self, device: Device, inputs: Sequence[View], outputs: Sequence[Operand]) -> list[GCKernel]:
        image, *places = inputs
        as_floats = None if image.dtype.kind == "f" else Formula.input(0, image.dtype).cast(F32)
        return warp(device, Operand(image, as_floats), places, outputs[0], self.bilinear, self.fill)

    @classmethod
    def examples(cls) -> Iterator[Example]:
        yield Example(
            cls((5, 7), True, fill=9), [noise_bytes(6, 5, 3), np.array([0.8, 0.3, -0.2, 1.1, 0.4, -1], F32)], [1]
        )
        perspective = np.array([1.1, 0.1, 0.03, -0.2, 0.9, 0.02, 0.33, 0.27, 1], F32)
        yield Example(cls((6, 5), True), [sample(4, 7, 1), perspective], [1])
        yield Example(cls((3, 5), False), [noise_bytes(4, 6, 1), 3 * sample(3, 5), 2 + sample(3, 5)[::-1]])


@dataclass(frozen=True)
class Histogram(Op):
    """The count (rows, 256) of each value in each row of bytes (rows, N)."""

    def infer(self, x: Spec) -> Spec:
        return Spec((x.shape[0], 256), I32)

    def reference(self, x: np.ndarray) -> np.ndarray:
        return np.array([np.bincount(row, minlength=256) for row in x])

    def lower(self, device: Device, inputs: Sequence[View], outputs: Sequence[Operand]) -> list[GCKernel]:
        return histogram(device, inputs[0], outputs[0])

    @classmethod
    def examples(cls) -> Iterator[Example]:
        yield Example(cls(), [noise_bytes(2, 9001)])
