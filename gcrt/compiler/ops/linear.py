"""Convolution and matrix product."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...core.errors import UnsupportedError, require
from ...core.formula import Formula
from ...core.layout import Layout
from ...core.sliding import Sliding
from ...core.types import Shape, Spec, broadcast_shapes
from ...gl.limits import Device
from ...kernels.operand import Operand
from ...kernels.products.conv import Convolution, matmul, pays_to_repack, weights_layout
from ...runtime.kernel import GCKernel
from ...runtime.storage import View
from .op import Example, Op, last_axis, require_one_type, sample, wide


class ChannelOrder:
    """A mixin for operators on feature maps, which are (N, C, *size), or (N, *size, C) if `channels_last`."""

    channels_last: bool

    def channel_axis(self, rank: int) -> int:
        return rank - 1 if self.channels_last else 1

    def channels_first(self, rank: int) -> Shape:
        """Return the transposition to (N, C, *size)."""
        return (0, rank - 1, *range(1, rank - 1)) if self.channels_last else tuple(range(rank))

    def split_shape(self, shape: Shape) -> tuple[int, int, Shape]:
        require(len(shape) >= 3, f"the input must have a batch, channels and a size, not the shape {shape}")
        if len(shape) > 5:
            raise UnsupportedError(f"windows slide over at most 3 axes, not over the shape {shape}")
        batch, channels, *size = (shape[axis] for axis in self.channels_first(len(shape)))
        return batch, channels, tuple(size)

    def join_shape(self, batch: int, channels: int, size: Shape) -> Shape:
        return (batch, *size, channels) if self.channels_last else (batch, channels, *size)

    def sliced_axis(self, inputs: Sequence[Spec], sliced: Sequence[int | None], output: Spec) -> int | None:
        return self.channel_axis(len(output.shape))


@dataclass(frozen=True)
class Conv(ChannelOrder, Op):
    """A convolution of x with weights (O, C / groups, *window), and optionally a bias (O,)."""

    sliding: Sliding
    groups: int = 1
    channels_last: bool = False
    winograd: bool | None = None  # whether to take that method where it applies; None leaves it to the costs

    @classmethod
    def of(cls, window: Shape, groups: int = 1, channels_last: bool = False, **geometry: Any) -> "Conv":
        return cls(Sliding.of(window, **geometry), groups, channels_last)

    def infer(self, x: Spec, weights: Spec, bias: Spec | None = None) -> Spec:
        batch, channels, size = self.split_shape(x.shape)
        require(
            weights.shape[2:] == self.sliding.window,
            f"weights {weights.shape} do not end in the window {self.sliding.window}",
        )
        outputs, inputs = weights.shape[:2]
        require(
            self.groups >= 1 and inputs * self.groups == channels and outputs % self.groups == 0,
            f"weights {weights.shape} in {self.groups} group(s) do not fit an input {x.shape} of {channels} channels",
        )
        require(
            bias is None or bias.shape == (outputs,),
            f"the bias must have shape ({outputs},), not {bias and bias.shape}",
        )
        dtype = require_one_type(x, weights, bias or x)
        return Spec(self.join_shape(batch, outputs, self.sliding.output(size)), dtype)

    def reference(self, x: np.ndarray, weights: np.ndarray, bias: np.ndarray | None = None) -> np.ndarray:
        order = self.channels_first(x.ndim)
        x = wide(x).transpose(order)
        size = x.shape[2:]
        output = self.sliding.output(size)
        x = x.reshape(len(x), self.groups, weights.shape[1], *size)
        w = wide(weights).reshape(self.groups, len(weights) // self.groups, *weights.shape[1:])
        y = np.zeros((len(x), *w.shape[:2], *output), x.dtype)
        for tap, reads, writes in self.sliding.overlaps(size, output):
            y[writes] += np.einsum("goi,ngi...->ngo...", w[tap], x[reads], optimize=True)
        y = y.reshape(len(x), len(weights), *output)
        if bias is not None:
            y += bias.reshape(-1, *(1,) * len(size))
        return y.transpose(np.argsort(order))

    def constant_layout(self, index: int, shape: Shape) -> Layout:
        return weights_layout(shape) if index == 1 else Layout.dense(shape)

    def repacked_axis(self, device: Device, inputs: Sequence[View]) -> int | None:
        x, weights = inputs[:2]
        maps = x.transpose(self.channels_first(len(x.shape)))
        return self.channel_axis(len(x.shape)) if pays_to_repack(device, maps, weights.shape, self.sliding) else None

    def between(self, src: Operand, weights: Operand, dst: Operand) -> Convolution:
        """Return the convolution as the kernels take it."""
        order = self.channels_first(len(src.shape))
        src, dst = src.transpose(order), dst.transpose(order)
        return Convolution(src, weights, dst, self.sliding, self.groups, self.winograd)

    def convolution(self, inputs: Sequence[View], output: Operand) -> Convolution:
        x, weights, *bias = inputs
        if bias:
            layout = bias[0].layout
            if not self.channels_last:  # (O,) becomes (O, 1, 1), which broadcasts over the size
                for _ in self.sliding.window:
                    layout = layout.unsqueeze(1)
            dtype = Operand(x).loaded_type
            output = output.before_store(Formula.input(0, dtype) + Formula.input(1, dtype), bias[0].laid_out(layout))
        return self.between(Operand(x), Operand(weights), output)

    def lower(self, device: Device, inputs: Sequence[View], outputs: Sequence[Operand]) -> list[GCKernel]:
        return self.convolution(inputs, outputs[0]).kernels(device)

    @classmethod
    def examples(cls) -> Iterator[Example]:
        yield Example(cls.of((3, 3), pads=(1, 1, 1, 1)), [sample(1, 8, 5, 6), sample(8, 8, 3, 3), sample(8)], [1, 2])
        yield Example(
            cls.of((3, 2), stride=(2, 1), dilation=(1, 2), pads=(2, 0, 0, 1)), [sample(2, 3, 6, 5), sample(5, 3, 3, 2)]
        )
        yield Example(cls.of((3, 3), stride=(2, 2)), [sample(2, 22, 11, 12), sample(18, 22, 3, 3), sample(18)], [1, 2])
        yield Example(cls.of((1, 1)), [sample(1, 21, 3, 3), sample(10, 21, 1, 1)], [1])
        yield Example(cls.of((2, 2), groups=3), [sample(1, 6, 3, 4), sample(9, 2, 2, 2), sample(9)], [1, 2])
        yield Example(
            cls.of((3, 3), groups=6, pads=(1, 1, 1, 1)), [sample(2, 6, 5, 4), sample(6, 1, 3, 3), sample(6)], [1, 2]
        )
        yield Example(cls.of((3, 3), groups=8, pads=(1, 1, 1, 1)), [sample(1, 8, 7, 4), sample(8, 1, 3, 3)], [1])
        yield Example(cls.of((2, 3), 3, True, stride=(2, 2)), [sample(1, 11, 5, 3), sample(6, 1, 2, 3)], [1])
        yield Example(cls.of((3, 2), 1, True, pads=(1, 1, 2, 0)), [sample(2, 4, 3, 8), sample(9, 8, 3, 2)], [1])
        winograd = cls(Sliding.of((3, 3), dilation=(1, 2), pads=(1, 2, 0, 1)), winograd=True)
        yield Example(winograd, [sample(2, 6, 6, 5), sample(5, 6, 3, 3), sample(5)], [1, 2])
        yield Example(cls.of((3,), pads=(0, 2)), [sample(1, 1, 9), sample(1, 1, 3)], [1])
        yield Example(cls.of((2, 1, 2), pads=(1, 0, 0, 0, 0, 1)), [sample(1, 2, 3, 2, 3), sample(4, 2, 2, 1, 2)], [1])


@dataclass(frozen=True)
class MatMul(Op):
    """The matrix product of (..., M, K) and (..., K, N). The leading axes broadcast."""

    sliced_axis = last_axis

    def infer(self, a: Spec, b: Spec) -> Spec:
        require(
            min(len(a.shape), len(b.shape)) >= 2 and a.shape[-1] == b.shape[-2],
            f"cannot multiply {a.shape} by {b.shape}; the shapes must be (..., M, K) and (..., K, N)",
        )
        stack = broadcast_shapes([a.shape[:-2], b.shape[:-2]])
        return Spec((*stack, a.shape[-2], b.shape[-1]), require_one_type(a, b))

    def reference(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return wide(a) @ wide(b)

    def constant_layout(self, index: int, shape: Shape) -> Layout:
        return Layout.dense(shape, sliced=len(shape) - 1)

    def lower(self, device: Device, inputs: Sequence[View], outputs: Sequence[Operand]) -> list[GCKernel]:
        return matmul(device, Operand(inputs[0]), Operand(inputs[1]), outputs[0])

    @classmethod
    def examples(cls) -> Iterator[Example]:
        yield Example(cls(), [sample(1, 70), sample(70, 9)], [1])
        yield Example(cls(), [sample(2, 5, 8), sample(8, 12)])
        yield Example(cls(), [sample(2, 1, 3, 5), sample(3, 5, 2)])
        yield Example(cls(), [sample(3, 6, dtype=np.int32), sample(6, 5, dtype=np.int32)])
        yield Example(cls(), [sample(1, 1, 72), sample(72, 10)], [1])
