"""Choosing among a detector's boxes, and sampling the regions that they mark."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from ...core.errors import require
from ...core.types import F32, I32, Shape, Spec
from ...gl.limits import Device
from ...kernels.operand import Operand
from ...kernels.reductions.suppress import heap_select, suppress
from ...kernels.reductions.sweep import Rule, sweep
from ...kernels.vision.regions import roi_align, roi_pool
from ...runtime.kernel import GCKernel
from ...runtime.storage import View
from .op import Example, Op, sample


@dataclass(frozen=True)
class Suppress(Op):
    """Non-maximum suppression: from boxes (N, 4) and scores (rows, N) to the best boxes (rows, count), then -1.

    A box is its low corner and its high one. It is passed over if its intersection with an earlier pick is more than
    `max_overlap` of their union.

    It is one dispatch, and suits a few picks from unsorted boxes. `Sweep` needs a sort and two dispatches for every 128
    boxes, so it only pays once the host has read back how few of them compete.
    """

    count: int
    min_score: float
    max_overlap: float

    statistic = True
    coordinates = (0,)

    def infer(self, boxes: Spec, scores: Spec) -> Spec:
        require(
            len(scores.shape) == 2 and boxes.shape == (scores.shape[1], 4) and 0 < scores.shape[1] <= 1 << 24,
            f"the boxes {boxes.shape} do not fit the scores {scores.shape}",
        )
        require(boxes.dtype == scores.dtype == F32, f"boxes and scores are float32, not {boxes.dtype}, {scores.dtype}")
        return Spec((scores.shape[0], self.count), I32)

    def reference(self, boxes: np.ndarray, scores: np.ndarray) -> np.ndarray:
        def area(low: np.ndarray, high: np.ndarray) -> np.ndarray:
            return np.maximum(high - low, 0).prod(-1)

        low, high = boxes[:, :2], boxes[:, 2:]
        areas = area(low, high)
        picks = np.full((len(scores), self.count), -1)
        for row, left in zip(picks, np.where(scores >= np.float32(self.min_score), scores, -np.inf)):
            for pick in range(self.count):
                best = left.argmax()
                if left[best] == -np.inf:
                    break
                both = area(np.maximum(low, low[best]), np.minimum(high, high[best]))
                overlaps = both > self.max_overlap * (areas + areas[best] - both)
                left[overlaps] = -np.inf
                left[best] = -np.inf
                row[pick] = best
        return picks

    def lower(self, device: Device, inputs: Sequence[View], outputs: Sequence[Operand]) -> list[GCKernel]:
        return suppress(device, Operand(inputs[0]), Operand(inputs[1]), outputs[0], self.min_score, self.max_overlap)

    @classmethod
    def examples(cls) -> Iterator[Example]:
        corners = sample(150, 2)
        yield Example(cls(12, 0.5, 0.1), [np.hstack([corners, corners + 2]), sample(2, 150).round()])


@dataclass(frozen=True)
class HeapSelect(Op):
    """A selection from scores (rows, N) of the indices (rows, count) of each row's best, the best first.

    Equal scores come in the order of `std::partial_sort` in GCC's library, where `TopK` has the earliest first.
    """

    count: int

    statistic = True

    def infer(self, scores: Spec) -> Spec:
        require(
            len(scores.shape) == 2 and scores.dtype == F32 and 0 < self.count <= scores.shape[1],
            f"cannot take the best {self.count} of the scores {scores.dtype} {scores.shape}",
        )
        return Spec((scores.shape[0], self.count), I32)

    def reference(self, scores: np.ndarray) -> np.ndarray:
        return np.reshape([self._best_of(row) for row in scores], (-1, self.count))

    def _best_of(self, scores: np.ndarray) -> list[int]:
        heap = list(range(self.count))  # the worst is at its root

        def replace_root(root: int, size: int, index: int) -> None:
            hole = root
            while (left := 2 * hole + 1) < size:
                right = min(left + 1, size - 1)
                worse = left if scores[heap[right]] > scores[heap[left]] else right
                heap[hole], hole = heap[worse], worse
            while hole > root and scores[heap[parent := (hole - 1) // 2]] > scores[index]:
                heap[hole], hole = heap[parent], parent
            heap[hole] = index

        for root in reversed(range(self.count // 2)):
            replace_root(root, self.count, heap[root])
        for index in range(self.count, len(scores)):
            if scores[index] > scores[heap[0]]:
                replace_root(0, self.count, index)
        worst_first = []
        for last in reversed(range(self.count)):
            worst_first.append(heap[0])
            replace_root(0, last, heap[last])
        return worst_first[::-1]

    def lower(self, device: Device, inputs: Sequence[View], outputs: Sequence[Operand]) -> list[GCKernel]:
        return heap_select(device, Operand(inputs[0]), outputs[0])

    @classmethod
    def examples(cls) -> Iterator[Example]:
        yield Example(cls(6), [sample(19, 23).round()])


@dataclass(frozen=True)
class Sweep(Op):
    """Non-maximum suppression of sorted boxes (rows, N, 4), which gives running counts of the boxes that are kept.

    The second input flags those that compete. The third holds the limit of the `rule`, and the most that a row keeps.
    An overlap is a share of two boxes' union, and a distance is that of their low corners.
    """

    rule: Rule

    fusable = False
    statistic = True
    coordinates = (0,)

    def infer(self, boxes: Spec, candidates: Spec, settings: Spec) -> Spec:
        return candidates

    def reference(self, boxes: np.ndarray, candidates: np.ndarray, settings: np.ndarray) -> np.ndarray:
        limit, most = settings
        kept = candidates != 0
        for flags, low, high in zip(kept, boxes[..., :2], boxes[..., 2:]):
            areas = (high - low).prod(-1)
            for i in range(len(flags)):
                if flags[i]:
                    both = np.maximum(np.minimum(high, high[i]) - np.maximum(low, low[i]), 0).prod(-1)
                    share = np.where(both > 0, both / (areas + areas[i] - both), 0)
                    is_near = ((low - low[i]) ** 2).sum(-1) < limit * limit
                    rivals = {"overlap above": share > limit, "overlap from": share >= limit, "distance below": is_near}
                    flags[i + 1 :] &= ~rivals[self.rule][i + 1 :]
        return np.minimum(kept.cumsum(1), max(most, 0))

    def lower(self, device: Device, inputs: Sequence[View], outputs: Sequence[Operand]) -> list[GCKernel]:
        return sweep(device, inputs[0], inputs[1], inputs[2], outputs[0].view, self.rule)

    @classmethod
    def examples(cls) -> Iterator[Example]:
        corners = 3 * sample(2, 300, 2)
        boxes = np.concatenate([corners, corners + 2], -1)
        candidates = (sample(2, 300) < 1).astype(I32)
        yield Example(cls("overlap above"), [boxes, candidates, np.array([0.2, 1000], F32)], [2])
        yield Example(cls("distance below"), [boxes, candidates, np.array([0.3, 140], F32)], [2])


@dataclass(frozen=True)
class RoiAlign(Op):
    """The sampling of x (N, C, H, W) in regions (R, 5), which gives (R, C, *bins).

    A region is its low corner, its high one (x first) and its image. A coordinate times `scale`, less `shift`, is in
    pixels. Without a shift, a region is at least one pixel wide.
    """

    bins: Shape
    samples: int  # along each side of a bin; 0 for about one in each pixel
    scale: float
    shift: float
    maximum: bool = False

    statistic = True
    coordinates = (1,)

    def infer(self, x: Spec, regions: Spec) -> Spec:
        require(
            len(x.shape) == 4 and x.dtype.kind == "f", f"regions lie in float feature maps, not {x.dtype} {x.shape}"
        )
        require(min(self.bins) >= 1 and self.samples >= 0, f"cannot take {self.samples} samples in {self.bins} bins")
        require(
            0 not in x.shape[2:] and (x.shape[0] or not regions.size), f"the input {x.shape} has no pixel to sample"
        )
        return Spec((regions.shape[0], x.shape[1], *self.bins), x.dtype)

    def reference(self, x: np.ndarray, regions: np.ndarray) -> np.ndarray:
        result = np.zeros((len(regions), x.shape[1], *self.bins))
        for out, region in zip(result, regions):
            require(0 <= region[4] < len(x), "a region names an image that the batch lacks")
            corners = region[:4] * F32.type(self.scale) - F32.type(self.shift)
            rows, columns = (
                self._taps(corners[1 - axis], corners[3 - axis], axis, x.shape[2 + axis]) for axis in (0, 1)
            )
            terms = [
                x[int(region[4])][:, y[:, :, None, None], i] * (v[:, :, None, None] * u)
                for (y, v), (i, u) in product(rows, columns)
            ]
            if terms[0].size:
                out[...] = np.max(terms, (0, 3, 5)) if self.maximum else np.sum(terms, 0).mean((2, 4))
        return result

    def _taps(self, low: float, high: float, axis: int, extent: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return the pixels before and after the samples (bins, samples) of one axis, each with its weights."""
        bin_size = (high - low if self.shift else max(high - low, 1)) / self.bins[axis]
        count = self.samples or max(int(np.ceil(bin_size)), 0)
        at = low + (np.arange(self.bins[axis])[:, None] + (np.arange(count) + 0.5) / max(count, 1)) * bin_size
        is_inside = (at >= -1) & (at <= extent)
        at = np.clip(at, 0, extent - 1)
        before = at.astype(int)
        return [
            (before, (1 - at + before) * is_inside),
            (np.minimum(before + 1, extent - 1), (at - before) * is_inside),
        ]

    def sliced_axis(self, inputs: Sequence[Spec], sliced: Sequence[int | None], output: Spec) -> int | None:
        return 1

    def lower(self, device: Device, inputs: Sequence[View], outputs: Sequence[Operand]) -> list[GCKernel]:
        x, regions = map(Operand, inputs)
        return roi_align(device, x, regions, outputs[0], self.samples, self.scale, self.shift, self.maximum)

    @classmethod
    def examples(cls) -> Iterator[Example]:
        regions = np.array([[0.3, 1, 9.3, 7.7, 1], [-4.2, 3, 2.2, 3.4, 0], [6, 6.1, 21, 13, 1]], F32)
        yield Example(cls((2, 3), 0, 0.5, 0.5), [sample(2, 5, 6, 7), regions])
        yield Example(cls((3, 2), 2, 1.0, 0.0, maximum=True), [sample(2, 3, 9, 8), regions])


@dataclass(frozen=True)
class RoiPool(Op):
    """The pooling of x (N, C, H, W) in int32 regions (R, 5), which gives (R, C, *bins).

    A region is its image, its first pixel and its size (x first). A bin is the maximum of its pixels, of which it has
    at least one, or 0 if those lie outside the image.
    """

    bins: Shape

    statistic = True
    coordinates = (1,)

    def infer(self, x: Spec, regions: Spec) -> Spec:
        return Spec((regions.shape[0], x.shape[1], *self.bins), x.dtype)

    def reference(self, x: np.ndarray, regions: np.ndarray) -> np.ndarray:
        def pixels(anchor: int, size: int, place: int, count: int) -> slice:
            first = anchor + place * size // count
            return slice(first, max(anchor + (place + 1) * size // count, first + 1))

        result = np.zeros((len(regions), x.shape[1], *self.bins))
        for out, (image, left, top, width, height) in zip(result, regions):
            require(0 <= image < len(x), "a region names an image that the batch lacks")
            for j, i in np.ndindex(self.bins):
                inside = x[image, :, pixels(top, height, j, self.bins[0]), pixels(left, width, i, self.bins[1])]
                out[:, j, i] = inside.max((1, 2)) if inside.size else 0
        return result

    def lower(self, device: Device, inputs: Sequence[View], outputs: Sequence[Operand]) -> list[GCKernel]:
        return roi_pool(device, Operand(inputs[0]), Operand(inputs[1]), outputs[0])

    @classmethod
    def examples(cls) -> Iterator[Example]:
        regions = np.array([[1, 0, 1, 7, 4], [0, 5, 2, 6, 1], [1, 2, 2, 1, 9]], I32)
        yield Example(cls((2, 3)), [sample(2, 5, 6, 7), regions], [1])
