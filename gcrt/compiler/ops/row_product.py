"""A product of one row that works its row out on the way in."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ...core.formula import Formula
from ...core.layout import Layout
from ...core.types import F32, Shape, Spec
from ...gl.limits import Device
from ...kernels.operand import Operand
from ...kernels.products.packed_product import unpacked
from ...kernels.products.packed_weights import Packed
from ...kernels.products.teams import FewRows
from ...runtime.kernel import GCKernel
from ...runtime.storage import View
from .linear import MatMul
from .op import Example, Op, sample, wide
from .packed import PackedMatMul, Unpack, example_parts


@dataclass(frozen=True)
class RowProduct(Op):
    """The first `arity` inputs are `product`'s. Its row is `term` over the first input and those after them.

    With an `epsilon`, the row is also divided by the root of that plus the first input's mean square.
    """

    product: MatMul | PackedMatMul
    arity: int
    term: Formula
    epsilon: float | None = None

    def infer(self, *inputs: Spec) -> Spec:
        return self.product.infer(*inputs[: self.arity])

    def reference(self, x: np.ndarray, *others: np.ndarray) -> np.ndarray:
        weights, operands = others[: self.arity - 1], others[self.arity - 1 :]
        row = wide(self.term.evaluate(x, *operands))
        if self.epsilon is not None:
            row /= np.sqrt(np.square(wide(x)).mean() + self.epsilon)
        return self.product.reference(row, *weights)

    def sliced_axis(self, inputs: Sequence[Spec], sliced: Sequence[int | None], output: Spec) -> int | None:
        return len(output.shape) - 1

    def constant_layout(self, index: int, shape: Shape) -> Layout:
        return self.product.constant_layout(index, shape) if index < self.arity else Layout.dense(shape)

    def lower(self, device: Device, inputs: Sequence[View], outputs: Sequence[Operand]) -> list[GCKernel]:
        x, *weights = inputs[: self.arity]
        row = FewRows(Operand.of(self.term, x, *inputs[self.arity :], shape=x.shape), self.epsilon)
        if isinstance(self.product, PackedMatMul):
            unpack = self.product.unpack
            return row.times_codes(device, Packed(unpacked(unpack.formula, weights), unpack.levels), outputs[0])
        return row.times_floats(device, Operand(weights[0]), outputs[0])

    @classmethod
    def examples(cls) -> Iterator[Example]:
        scaled = Formula.input(0) * Formula.input(1)
        yield Example(cls(MatMul(), 2, scaled, 1e-5), [sample(1, 1, 276), sample(276, 10), sample(276)], [1, 2])
        gated = Formula.input(0).apply("tanh") * Formula.input(1)
        yield Example(cls(MatMul(), 2, gated), [sample(1, 8), sample(8, 3), sample(1, 8) + 1], [1])
        inputs = [sample(1, 80), *example_parts(4, 7, 5, 2), sample(80)]
        yield Example(cls(PackedMatMul(Unpack.of(4, F32)), 5, scaled, 1e-5), inputs, [1, 2, 3, 4, 5])
