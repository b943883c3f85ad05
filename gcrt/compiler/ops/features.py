"""The steps of edge, corner, flow and HOG features that no other operator expresses. Images are (H, W)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from ...core.pictures import Fill, samples, shifted
from ...core.types import F32, I32, U8, Shape, Spec
from ...gl.limits import Device
from ...kernels.operand import Operand
from ...kernels.vision import features
from ...runtime.kernel import GCKernel
from ...runtime.storage import View
from .op import Example, Op, noise_bytes, sample, wide

_QUARTER = [(0, -3), (1, -3), (2, -2), (3, -1)]  # of FAST's circle, as (x, y)

_TAN_22_5 = 13573 / 32768  # as in thin.comp


@dataclass(frozen=True)
class Thin(Op):
    """Edge thinning. From int32 magnitudes and the gradients along x and y, it keeps the ridges and zeroes the rest."""

    def infer(self, magnitudes: Spec, across: Spec, down: Spec) -> Spec:
        return Spec(magnitudes.shape, I32)

    def reference(self, magnitudes: np.ndarray, across: np.ndarray, down: np.ndarray) -> np.ndarray:
        rise, run = (abs(each.astype(np.int64)) for each in (down, across))
        is_flat, is_steep = rise < _TAN_22_5 * run, rise > (2 + _TAN_22_5) * run
        sector = np.select([is_flat, is_steep, (across < 0) == (down < 0)], [0, 2, 1], 3)
        step_x, step_y = np.array([[1, 1, 0, -1], [0, 1, 1, 1]])[:, sector]
        y, x = np.indices(magnitudes.shape)
        before, after = (samples(magnitudes, y + way * step_y, x + way * step_x, 0) for way in (-1, 1))
        return np.where((magnitudes > before) & (magnitudes + (sector % 2 == 0) > after), magnitudes, 0)

    def lower(self, device: Device, inputs: Sequence[View], outputs: Sequence[Operand]) -> list[GCKernel]:
        return features.thin(device, inputs[0], inputs[1], inputs[2], outputs[0])

    @classmethod
    def examples(cls) -> Iterator[Example]:
        across, down = sample(2, 6, 7, dtype=I32)
        yield Example(cls(), [abs(across) + abs(down), across, down])


@dataclass(frozen=True)
class Hysteresis(Op):
    """Edge tracing. From 0, 1 for weak and 2 for strong, it flags the pixels 8-connected to a strong one."""

    def infer(self, kinds: Spec) -> Spec:
        return Spec(kinds.shape, I32)

    def reference(self, kinds: np.ndarray) -> np.ndarray:
        reached = kinds == 2
        while True:
            beside = np.any([shifted(reached, offset, False) for offset in product((-1, 0, 1), repeat=2)], 0)
            if not (beside & (kinds > 0) & ~reached).any():
                return reached
            reached = beside & (kinds > 0)

    def lower(self, device: Device, inputs: Sequence[View], outputs: Sequence[Operand]) -> list[GCKernel]:
        return features.hysteresis(device, inputs[0], outputs[0])

    @classmethod
    def examples(cls) -> Iterator[Example]:
        yield Example(cls(), [np.digitize(sample(15, 21), [0.3, 2.2]).astype(U8)])


@dataclass(frozen=True)
class CornerStrength(Op):
    """The FAST corner strength of each pixel of an image of bytes, as fast.comp describes."""

    fill: Fill = None

    def infer(self, image: Spec) -> Spec:
        return Spec(image.shape, I32)

    def reference(self, image: np.ndarray) -> np.ndarray:
        half = [*_QUARTER, *((-y, x) for x, y in _QUARTER)]
        circle = [shifted(wide(image), (way * y, way * x), self.fill) - image for way in (1, -1) for x, y in half]
        arcs = np.array([np.roll(circle, first, 0)[:9] for first in range(16)])
        return np.maximum(np.maximum(arcs.min(1), -arcs.max(1)).max(0), 0) - 1

    def lower(self, device: Device, inputs: Sequence[View], outputs: Sequence[Operand]) -> list[GCKernel]:
        return features.corner_strengths(device, inputs[0], outputs[0], self.fill)

    @classmethod
    def examples(cls) -> Iterator[Example]:
        yield Example(cls(), [noise_bytes(9, 11)])


@dataclass(frozen=True)
class Orientations(Op):
    """The histogram (rows, columns, bins) of each whole cell, from magnitudes and positions among the `bins`."""

    cell: Shape
    bins: int

    def infer(self, magnitudes: Spec, positions: Spec) -> Spec:
        return Spec((*(size // side for size, side in zip(magnitudes.shape, self.cell)), self.bins), F32)

    def reference(self, magnitudes: np.ndarray, positions: np.ndarray) -> np.ndarray:
        rows, columns, _ = self.infer(Spec(magnitudes.shape, F32), Spec(positions.shape, F32)).shape
        height, width = self.cell
        first, share = np.divmod(wide(positions)[..., None], 1)
        bins = np.arange(self.bins)
        votes = magnitudes[..., None] * (
            (first % self.bins == bins) * (1 - share) + ((first + 1) % self.bins == bins) * share
        )
        return votes[: rows * height, : columns * width].reshape(rows, height, columns, width, -1).sum((1, 3))

    def lower(self, device: Device, inputs: Sequence[View], outputs: Sequence[Operand]) -> list[GCKernel]:
        return features.orientations(device, Operand(inputs[0]), Operand(inputs[1]), outputs[0], self.cell)

    @classmethod
    def examples(cls) -> Iterator[Example]:
        yield Example(cls((2, 3), 5), list(3 * abs(sample(2, 5, 7))))


@dataclass(frozen=True)
class Track(Op):
    """Lucas-Kanade between two images of bytes: points (N, 8) to (N, 4), as track.comp describes."""

    window: int
    fill: Fill = None

    fusable = False
    statistic = True

    def infer(self, old: Spec, new: Spec, points: Spec) -> Spec:
        return Spec((points.shape[0], 4), F32)

    def reference(self, old: np.ndarray, new: np.ndarray, points: np.ndarray) -> np.ndarray:
        def scharr(down: int, across: int) -> np.ndarray:
            offsets = product((-1, 0, 1), repeat=2)
            weights = {(j, i): (j * down + i * across) * (10 - 7 * abs(i * down + j * across)) for j, i in offsets}
            return np.sum([weight * shifted(wide(old), offset, self.fill) for offset, weight in weights.items()], 0)

        planes = np.stack([32 * wide(old), scharr(0, 1), scharr(1, 0)], -1)
        return np.array([(*self._follow(planes, 32 * wide(new)[..., None], point), 0) for point in wide(points)])

    def _follow(self, old: np.ndarray, new: np.ndarray, point: np.ndarray) -> tuple[float, float, bool]:
        origin, at, (is_wanted, least_step, most_steps, _) = point[:2], point[2:4], point[4:]
        learnt = self._window(old, origin) if is_wanted else None
        if learnt is None:
            return at[0], at[1], False
        gradients = learnt[:, 1:]
        matrix = gradients.T @ gradients / 2**20
        if np.linalg.det(matrix) < 1e-7 or np.linalg.eigvalsh(matrix)[0] < 1e-4 * self.window**2:
            return at[0], at[1], False
        last_step = np.full(2, np.inf)
        for _ in range(int(most_steps)):
            if (seen := self._window(new, at)) is None:
                return at[0], at[1], False
            step = -np.linalg.solve(matrix, (seen[:, 0] - learnt[:, 0]) @ gradients / 2**20)
            is_small, swings = step @ step <= least_step, (abs(step + last_step) < 0.01).all()
            at = at + (step / 2 if swings and not is_small else step)
            if is_small or swings:
                break
            last_step = step
        return at[0], at[1], True

    def _window(self, planes: np.ndarray, at: np.ndarray) -> np.ndarray | None:
        """Return the rounded samples (pixels, planes) around `at`, or None if the window leaves the image."""
        radius = self.window // 2
        if not all(radius <= place < size - 1 - radius for place, size in zip(at, planes.shape[1::-1])):
            return None
        (x, u), (y, v) = (divmod(place, 1) for place in at)
        weights = list(np.floor(np.array([(1 - u) * (1 - v), u * (1 - v), (1 - u) * v]) * 2**14 + 0.5))
        rows, columns = np.indices((2 * radius + 1,) * 2).reshape(2, -1) - radius
        corners = [planes[rows + int(y) + j, columns + int(x) + i] for j, i in product((0, 1), repeat=2)]
        return np.floor(sum(w * corner for w, corner in zip([*weights, 2**14 - sum(weights)], corners)) / 2**14 + 0.5)

    def lower(self, device: Device, inputs: Sequence[View], outputs: Sequence[Operand]) -> list[GCKernel]:
        return features.track(device, inputs[0], inputs[1], inputs[2], outputs[0], self.window, self.fill)

    @classmethod
    def examples(cls) -> Iterator[Example]:
        y, x = np.indices((14, 15))
        old, new = ((128 + 90 * np.sin((x - shift) / 2) * np.cos((y + shift) / 3)).astype(U8) for shift in (0, 0.6))
        points = [[6, 6.5, 6, 6.5, 1, 1e-4, 1, 0], [1, 5, 1, 5, 1, 1e-4, 9, 0], [7, 7, 7, 7, 0, 1e-4, 9, 0]]
        yield Example(cls(5), [old, new, np.array(points, F32)], [2])
