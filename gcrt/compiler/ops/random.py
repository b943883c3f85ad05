"""Random numbers, which are a function of a seed and a count of draws."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ...core.sizes import now
from ...core.types import F32, I32, Shape, Spec
from ...gl.limits import Device
from ...kernels.movement.random import uniform
from ...kernels.operand import Operand
from ...runtime.kernel import GCKernel
from ...runtime.storage import View
from .op import Example, Op

STEPS = 1 << 24


@dataclass(frozen=True)
class Uniform(Op):
    """Random multiples of 1 / STEPS, from 0 to below 1. The input is three int32s: a seed, and a count of draws."""

    shape: Shape

    statistic = True

    def infer(self, state: Spec) -> Spec:
        return Spec(self.shape, F32)

    def reference(self, state: np.ndarray) -> np.ndarray:
        bits = np.arange(now(Spec(self.shape, F32).size), dtype=np.uint32)
        for word in state.astype(np.uint32):
            bits = _scramble(bits) + word
        return (_scramble(bits) >> 8) / STEPS

    def lower(self, device: Device, inputs: Sequence[View], outputs: Sequence[Operand]) -> list[GCKernel]:
        return uniform(device, inputs[0], outputs[0])

    @classmethod
    def examples(cls) -> Iterator[Example]:
        yield Example(cls((3, 7)), [np.array([-5, 77, 2], I32)])


def _scramble(x: np.ndarray) -> np.ndarray:
    """Mix the bits of x, as random.comp does."""
    x = (x ^ (x >> 16)) * np.uint32(0x7FEB352D)
    x = (x ^ (x >> 15)) * np.uint32(0x846CA68B)
    return x ^ (x >> 16)
