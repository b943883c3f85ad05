"""Products that work their first operand out as they load it. Only passes make them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ...core.formula import Formula
from ...core.layout import Layout
from ...core.types import F32, Shape, Spec
from ...gl.limits import Device
from ...kernels.operand import Operand
from ...kernels.products.conv import matmul
from ...kernels.products.packed_product import unpacked
from ...kernels.products.packed_weights import Packed
from ...kernels.products.problems import RowNorm
from ...kernels.products.teams import FewRows
from ...runtime.kernel import GCKernel
from ...runtime.storage import View
from .linear import Conv, MatMul
from .op import Example, Op, last_axis, sample, wide
from .packed import PackedMatMul, Unpack, example_parts
from .reductions import Normalize


@dataclass(frozen=True)
class Prepared(Op):
    """A `conv` of the first `arity` inputs, whose source is `term` over the first input and those after `arity`.

    The padding lies around that source, and is zero whatever `term` makes of a zero.
    """

    conv: Conv
    arity: int
    term: Formula

    def __str__(self) -> str:
        return f"{self.term}+{self.conv}"

    @property
    def core(self) -> Op:
        return self.conv

    def infer(self, *inputs: Spec) -> Spec:
        return self.conv.infer(*inputs[: self.arity])

    def reference(self, x: np.ndarray, *others: np.ndarray) -> np.ndarray:
        weights, operands = others[: self.arity - 1], others[self.arity - 1 :]
        return self.conv.reference(self.term.evaluate(x, *operands), *weights)

    def sliced_axis(self, inputs: Sequence[Spec], sliced: Sequence[int | None], output: Spec) -> int | None:
        return self.conv.sliced_axis(inputs, sliced, output)

    def constant_layout(self, index: int, shape: Shape) -> Layout:
        return self.conv.constant_layout(index, shape) if index < self.arity else Layout.dense(shape)

    def lower(self, device: Device, inputs: Sequence[View], outputs: Sequence[Operand]) -> list[GCKernel]:
        x = inputs[0]
        source = Operand.of(self.term, x, *inputs[self.arity :], shape=x.shape)
        convolution = self.conv.convolution(inputs[: self.arity], outputs[0])
        return convolution._replace(src=source.transpose(self.conv.channels_first(len(x.shape)))).kernels(device)

    @classmethod
    def examples(cls) -> Iterator[Example]:
        term = (Formula.input(0) * Formula.input(1) + Formula.input(2)).apply("max", 0)
        inputs = [sample(2, 6, 5, 4), sample(9, 6, 3, 3), sample(9), sample(2, 6, 1, 1), sample(6, 1, 1) + 1]
        yield Example(cls(Conv.of((3, 3), pads=(1, 1, 1, 1)), 3, term), inputs, [1, 2, 4])


@dataclass(frozen=True)
class RowProduct(Op):
    """A `product` of the first `arity` inputs, whose one row is `term` over the first and those after `arity`.

    With an `epsilon`, the row is also divided by the root of that plus the first input's mean square.
    """

    product: MatMul | PackedMatMul
    arity: int
    term: Formula
    epsilon: float | None = None

    sliced_axis = last_axis

    def infer(self, *inputs: Spec) -> Spec:
        return self.product.infer(*inputs[: self.arity])

    def reference(self, x: np.ndarray, *others: np.ndarray) -> np.ndarray:
        weights, operands = others[: self.arity - 1], others[self.arity - 1 :]
        row = wide(self.term.evaluate(x, *operands))
        if self.epsilon is not None:
            row /= np.sqrt(np.square(wide(x)).mean() + self.epsilon)
        return self.product.reference(row, *weights)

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


@dataclass(frozen=True)
class NormedMatMul(Op):
    """A `Normalize` along the last axis and a matrix product. With `centre`, each column must add up to zero."""

    epsilon: float
    centre: bool

    sliced_axis = last_axis

    def infer(self, x: Spec, weights: Spec) -> Spec:
        return MatMul().infer(x, weights)

    def reference(self, x: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return MatMul().reference(Normalize((x.ndim - 1,), self.epsilon, self.centre).reference(x), weights)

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
