"""Two products in a row as one operator, which never stores what lies between them. Only passes make them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ...core.formula import Formula
from ...core.layout import Layout
from ...core.types import F32, Shape, Spec
from ...gl.limits import Device
from ...kernels.operand import Operand
from ...kernels.products.conv import separable
from ...kernels.reductions.excite import Layer, squeeze_and_excite
from ...runtime.kernel import GCKernel
from ...runtime.storage import View
from .integer import QuantizedProduct
from .linear import ChannelOrder, Conv, MatMul
from .op import Example, Op, sample, wide
from .pointwise import Fused


@dataclass(frozen=True)
class Separable(Op):
    """A depthwise convolution of the first `arity` inputs, and a 1x1 convolution of its result and the others."""

    depthwise: Conv | QuantizedProduct | Fused
    arity: int
    between: Spec  # the result that is never stored
    pointwise: Conv | QuantizedProduct

    def __str__(self) -> str:
        return f"{self.depthwise}+{self.pointwise}"

    def infer(self, *inputs: Spec) -> Spec:
        return self.pointwise.infer(self.between, *inputs[self.arity :])

    def reference(self, *inputs: np.ndarray) -> np.ndarray:
        between = self.depthwise.reference(*inputs[: self.arity]).astype(self.between.dtype)
        return self.pointwise.reference(between, *inputs[self.arity :])

    def sliced_axis(self, inputs: Sequence[Spec], sliced: Sequence[int | None], output: Spec) -> int | None:
        return self.pointwise.sliced_axis([self.between], [None], output)

    def constant_layout(self, index: int, shape: Shape) -> Layout:
        if index < self.arity:
            return self.depthwise.constant_layout(index, shape)
        return self.pointwise.constant_layout(1 + index - self.arity, shape)

    def lower(self, device: Device, inputs: Sequence[View], outputs: Sequence[Operand]) -> list[GCKernel]:
        channel_axis = self.sliced_axis([], [], self.between)
        between = View.scratch(self.between.shape, self.between.dtype, channel_axis)
        depthwise, operands, store = _unfused(self.depthwise, inputs[: self.arity], Operand(between))
        assert isinstance(depthwise, Conv | QuantizedProduct)
        first = depthwise.convolution(operands, store)
        second = self.pointwise.convolution([between, *inputs[self.arity :]], outputs[0])
        return separable(device, first, second)

    @classmethod
    def examples(cls) -> Iterator[Example]:
        depthwise = Conv.of((3, 3), groups=6, pads=(1, 1, 1, 1))
        inputs = [sample(2, 6, 5, 4), sample(6, 1, 3, 3), sample(6), sample(9, 6, 1, 1)]
        yield Example(cls(depthwise, 3, Spec((2, 6, 5, 4), F32), Conv.of((1, 1))), inputs, [1, 2, 3])


@dataclass(frozen=True)
class Excite(ChannelOrder, Op):
    """Squeeze-and-excite's gate: the mean of each plane, and then two products, each a 1x1 convolution or a MatMul.

    The first `arity` inputs stand for `first`'s. Its result, and the other inputs, are `second`'s.
    """

    channels_last: bool
    means: Shape  # of one image, as `first` takes them
    first: Conv | MatMul | Fused
    arity: int
    second: Conv | MatMul

    statistic = True

    def __str__(self) -> str:
        return f"Mean+{self.first}+{self.second}"

    def _hidden(self, inputs: Sequence[Spec]) -> Spec:
        hidden = self.first.infer(Spec((inputs[0].shape[0], *self.means), F32), *inputs[1 : self.arity])
        assert isinstance(hidden, Spec)
        return hidden

    def infer(self, *inputs: Spec) -> Spec:
        return self.second.infer(self._hidden(inputs), *inputs[self.arity :])

    def reference(self, x: np.ndarray, *others: np.ndarray) -> np.ndarray:
        means = wide(x).transpose(self.channels_first(x.ndim)).mean(tuple(range(2, x.ndim)))
        hidden = self.first.reference(means.reshape(len(x), *self.means).astype(F32), *others[: self.arity - 1])
        return self.second.reference(hidden, *others[self.arity - 1 :])

    def sliced_axis(self, inputs: Sequence[Spec], sliced: Sequence[int | None], output: Spec) -> int | None:
        return self.second.sliced_axis([], [], output)

    def constant_layout(self, index: int, shape: Shape) -> Layout:
        if index < self.arity:
            return self.first.constant_layout(index, shape)
        return self.second.constant_layout(1 + index - self.arity, shape)

    def lower(self, device: Device, inputs: Sequence[View], outputs: Sequence[Operand]) -> list[GCKernel]:
        x = inputs[0]
        means = View.scratch((x.shape[0], *self.means), F32)  # neither these nor the hidden values are ever stored
        hidden = View.scratch(self._hidden([Spec(view.shape, F32) for view in inputs]).shape, F32)
        first = _layer(self.first, [means, *inputs[1 : self.arity]], Operand(hidden))
        second = _layer(self.second, [hidden, *inputs[self.arity :]], outputs[0])
        return squeeze_and_excite(device, Operand(x).transpose(self.channels_first(len(x.shape))), first, second)

    @classmethod
    def examples(cls) -> Iterator[Example]:
        conv, relu = Conv.of((1, 1)), Formula.input(0).apply("max", 0)
        inputs = [sample(2, 10, 5, 7), sample(6, 10, 1, 1), sample(6), sample(10, 6, 1, 1), sample(10)]
        yield Example(cls(False, (10, 1, 1), Fused(conv, 3, relu), 3, conv), inputs, [1, 2, 3, 4])
        yield Example(cls(True, (36,), MatMul(), 2, MatMul()), [sample(1, 9, 36), sample(36, 3), sample(3, 8)], [1, 2])


def _unfused(op: Op, inputs: Sequence[View], output: Operand) -> tuple[Op, Sequence[View], Operand]:
    """Return the operator without the formula on its store, its own inputs, and the output with that formula."""
    if isinstance(op, Fused):
        return op.op, inputs[: op.arity], op.destination(inputs, output)
    return op, inputs, output


def _layer(op: Op, inputs: Sequence[View], output: Operand) -> Layer:
    op, inputs, output = _unfused(op, inputs, output)
    if isinstance(op, Conv):
        return Layer(Operand(inputs[1]), op.convolution(inputs, output).dst)
    return Layer(Operand(inputs[1]).transpose((1, 0)), output)
