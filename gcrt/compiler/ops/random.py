"""Random numbers, which are a function of a seed and a count of runs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ...core.types import F32, I32, Shape, Spec
from ...gl.limits import Device
from ...kernels.dropout import dropout_mask, threshold
from ...kernels.operand import Operand
from ...runtime.kernel import GCKernel
from ...runtime.storage import View
from .op import Example, Op


@dataclass(frozen=True)
class DropoutMask(Op):
    """0 with probability `ratio`, and else 1. The input is three int32s: a seed, and a count of runs."""

    shape: Shape
    ratio: float

    def infer(self, state: Spec) -> Spec:
        return Spec(self.shape, F32)

    def reference(self, state: np.ndarray) -> np.ndarray:
        bits = np.arange(Spec(self.shape, F32).size, dtype=np.uint32)
        for word in state.astype(np.uint32):
            bits = _scramble(bits) + word
        return _scramble(bits) >> 8 >= threshold(self.ratio)

    def lower(self, device: Device, inputs: Sequence[View], outputs: Sequence[Operand]) -> list[GCKernel]:
        return dropout_mask(device, inputs[0], outputs[0], self.ratio)

    @classmethod
    def examples(cls) -> Iterator[Example]:
        yield Example(cls((3, 7), 0.4), [np.array([-5, 77, 2], I32)])


def _scramble(x: np.ndarray) -> np.ndarray:
    """As in shaders/dropout.comp."""
    x = (x ^ (x >> 16)) * np.uint32(0x7FEB352D)
    x = (x ^ (x >> 15)) * np.uint32(0x846CA68B)
    return x ^ (x >> 16)
