"""Choosing among a detector's boxes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ...core.errors import require
from ...core.types import F32, I32, Spec
from ...gl.limits import Device
from ...kernels.operand import Operand
from ...kernels.suppress import suppress
from ...runtime.kernel import GCKernel
from ...runtime.storage import View
from .op import Example, Op, sample


@dataclass(frozen=True)
class Suppress(Op):
    """From boxes (N, 4) and scores (rows, N), the indices (rows, count) of each row's best boxes, then -1.

    A box is its low corner and its high one. It is passed over if its intersection with an earlier pick is more than
    `max_overlap` of their union.
    """

    count: int
    min_score: float
    max_overlap: float

    statistic = True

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
                if left[best := left.argmax()] == -np.inf:
                    break
                both = area(np.maximum(low, low[best]), np.minimum(high, high[best]))
                left[both > self.max_overlap * (areas + areas[best] - both)] = left[best] = -np.inf
                row[pick] = best
        return picks

    def lower(self, device: Device, inputs: Sequence[View], outputs: Sequence[Operand]) -> list[GCKernel]:
        return suppress(device, Operand(inputs[0]), Operand(inputs[1]), outputs[0], self.min_score, self.max_overlap)

    @classmethod
    def examples(cls) -> Iterator[Example]:
        corners = sample(150, 2)
        yield Example(cls(12, 0.5, 0.1), [np.hstack([corners, corners + 2]), sample(2, 150).round()])
