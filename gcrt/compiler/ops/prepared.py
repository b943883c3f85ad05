"""A convolution that works its source out as it loads it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ...core.formula import Formula
from ...core.layout import Layout
from ...core.types import Shape, Spec
from ...gl.limits import Device
from ...kernels.operand import Operand
from ...runtime.kernel import GCKernel
from ...runtime.storage import View
from .linear import Conv
from .op import Example, Op, sample


@dataclass(frozen=True)
class Prepared(Op):
    """The first `arity` inputs are `conv`'s. Its source is `term` over the first input and those after them.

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
