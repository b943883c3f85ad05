"""A matrix product that normalises its rows on the way."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ...core.layout import Layout
from ...core.types import Shape, Spec
from ...gl.limits import Device
from ...kernels.operand import Operand
from ...kernels.products.conv import matmul
from ...kernels.products.problems import RowNorm
from ...runtime.kernel import GCKernel
from ...runtime.storage import View
from .linear import MatMul
from .op import Example, Op, sample
from .reductions import Normalize


@dataclass(frozen=True)
class NormedMatMul(Op):
    """`Normalize` along the last axis, then a product with a matrix. With `centre`, its columns add up to zero."""

    epsilon: float
    centre: bool

    def infer(self, x: Spec, weights: Spec) -> Spec:
        return MatMul().infer(x, weights)

    def reference(self, x: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return MatMul().reference(Normalize((x.ndim - 1,), self.epsilon, self.centre).reference(x), weights)

    def sliced_axis(self, inputs: Sequence[Spec], sliced: Sequence[int | None], output: Spec) -> int | None:
        return MatMul().sliced_axis(inputs, sliced, output)

    def constant_layout(self, index: int, shape: Shape) -> Layout:
        return MatMul().constant_layout(index, shape)

    def lower(self, device: Device, inputs: Sequence[View], outputs: Sequence[Operand]) -> list[GCKernel]:
        x, weights = map(Operand, inputs)
        return matmul(device, x, weights, outputs[0], RowNorm(self.epsilon, self.centre))

    @classmethod
    def examples(cls) -> Iterator[Example]:
        weights = sample(44, 10)
        yield Example(cls(1e-5, True), [sample(2, 9, 44) + 100, weights - weights.mean(0)], [1])
        yield Example(cls(1e-5, False), [sample(5, 44), weights], [1])
        yield Example(cls(1e-5, False), [sample(2, 4), sample(4, 1)], [1])  # too short to be staged
