"""Pooling, reductions, running sums and normalisation."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ...core.errors import require
from ...core.formula import Formula
from ...core.sizes import hint
from ...core.sliding import Sliding
from ...core.types import I32, U8, Shape, Spec, broadcast_shapes
from ...gl.limits import Device
from ...kernels.operand import Operand
from ...kernels.reductions.lrn import lrn
from ...kernels.reductions.normalize import normalize
from ...kernels.reductions.pool import PoolKind, pool
from ...kernels.reductions.reduce import ReduceKind, reduce
from ...kernels.reductions.scan import scan
from ...kernels.reductions.softmax import softmax
from ...kernels.reductions.walks import Walk
from ...runtime.kernel import GCKernel
from ...runtime.storage import View
from .linear import ChannelOrder
from .op import Example, Op, like_input, sample, wide
from .pointwise import Pointwise


def _extremes(dtype: np.dtype) -> tuple[float, float]:
    """Return the lowest and the highest value of the type."""
    if dtype.kind == "f":
        return -np.inf, np.inf
    if dtype.kind == "b":
        return 0, 1
    return np.iinfo(dtype).min, np.iinfo(dtype).max


@dataclass(frozen=True)
class Pool(ChannelOrder, Op):
    """Pooling.

    A mean divides by the real elements under the window, and with `count_padding` by declared padding too.
    """

    kind: PoolKind
    sliding: Sliding
    count_padding: bool = False
    channels_last: bool = False
    term: Formula | None = None  # applied to each element first

    def infer(self, x: Spec) -> Spec:
        batch, channels, size = self.split_shape(x.shape)
        return Spec(self.join_shape(batch, channels, self.sliding.output(size)), (self.term or x).dtype)

    def reference(self, x: np.ndarray) -> np.ndarray:
        x = self.term.evaluate(x) if self.term else x
        order = self.channels_first(x.ndim)
        lowest, _ = _extremes(x.dtype)
        start = lowest if self.kind == "max" else 0
        x = wide(x).transpose(order)
        size = x.shape[2:]
        output = self.sliding.output(x.shape[2:])
        y = np.full((*x.shape[:2], *output), start, x.dtype)
        for _, reads, writes in self.sliding.overlaps(size, output):
            y[writes] = (np.maximum if self.kind == "max" else np.add)(y[writes], x[reads])
        if self.kind == "mean":
            y = y / self.sliding.counts(size, self.count_padding)
        return y.transpose(np.argsort(order))

    def lower(self, device: Device, inputs: Sequence[View], outputs: Sequence[Operand]) -> list[GCKernel]:
        order = self.channels_first(len(inputs[0].shape))
        src = Operand(inputs[0], self.term).transpose(order)
        dst = outputs[0].transpose(order)
        return pool(device, self.kind, src, dst, self.sliding, self.count_padding)

    @classmethod
    def examples(cls) -> Iterator[Example]:
        overhanging = Sliding.of((3, 3), (2, 2), pads=(1, 1, 1, 1), ceil=True)
        yield Example(cls("max", overhanging), [sample(2, 5, 6, 7)])
        yield Example(cls("mean", overhanging, count_padding=True), [sample(1, 3, 6, 8)])
        yield Example(
            cls("mean", Sliding.of((2, 3), dilation=(2, 1), pads=(1, 2, 0, 1)), channels_last=True),
            [sample(1, 4, 5, 8)],
        )
        yield Example(cls("mean", Sliding.of((9, 7), pads=(4, 3, 4, 3))), [sample(1, 3, 30, 36)])
        yield Example(cls("max", Sliding.of((2,))), [sample(1, 2, 5, dtype=np.int8)])
        bytes_summed = cls("sum", Sliding.of((3, 2), pads=(1, 0, 1, 1)), term=Formula.input(0, U8).cast(I32))
        yield Example(bytes_summed, [sample(1, 5, 4, 3, dtype=U8) * 25])


@dataclass(frozen=True)
class LRN(Op):
    """Local response normalisation: x / (bias + scale * S) ** beta. S sums the squares in a window along `axes`."""

    axes: Shape
    size: int
    scale: float
    beta: float
    bias: float

    sliced_axis = like_input

    def infer(self, x: Spec) -> Spec:
        require(x.dtype.kind == "f", f"normalisation needs floats, not {x.dtype}")
        require(all(0 <= axis < len(x.shape) for axis in self.axes), f"the shape {x.shape} has no axes {self.axes}")
        require(self.size >= 1, f"the window size {self.size} must be 1 or more")
        return x

    def reference(self, x: np.ndarray) -> np.ndarray:
        total = wide(x) ** 2
        sliding = Sliding.of([self.size], pads=[(self.size - 1) // 2, self.size // 2])
        for axis in self.axes:
            lines = np.moveaxis(total, axis, -1)
            sums = Pool("sum", sliding).reference(lines.reshape(1, -1, lines.shape[-1]))
            total = np.moveaxis(sums.reshape(lines.shape), -1, axis)
        return x / (self.bias + self.scale * total) ** self.beta

    def lower(self, device: Device, inputs: Sequence[View], outputs: Sequence[Operand]) -> list[GCKernel]:
        return lrn(device, inputs[0], outputs[0], self.axes, self.size, self.scale, self.beta, self.bias)

    @classmethod
    def examples(cls) -> Iterator[Example]:
        yield Example(cls((1,), 4, 0.3, 0.75, 1.5), [sample(2, 7, 3, 2)])
        yield Example(cls((1, 2), 3, 0.1, 0.5, 1.0), [sample(1, 4, 5, 3)])


@dataclass(frozen=True)
class Reduce(Op):
    """A reduction over `axes`, which stay with size 1."""

    kind: ReduceKind
    axes: Shape
    term: Formula | None = None  # applied first, to the broadcast inputs; without one there is a single input
    checked: bool = False  # an int64 sum or product, which must not wrap at 32 bits

    statistic = True
    sliced_axis = like_input

    def infer(self, *inputs: Spec) -> Spec:
        x = Pointwise(self.term).infer(*inputs) if self.term else inputs[0]
        require(len(set(self.axes)) == len(self.axes), f"the axes {self.axes} repeat")
        return Spec(tuple(1 if axis in self.axes else n for axis, n in enumerate(x.shape)), x.dtype)

    def reference(self, *inputs: np.ndarray) -> np.ndarray:
        x = Pointwise(self.term).reference(*inputs) if self.term else inputs[0]
        if self.kind == "mean":
            return wide(x).sum(self.axes) / math.prod(x.shape[axis] for axis in self.axes)
        lowest, highest = _extremes(x.dtype)
        if self.kind == "min":
            return x.min(self.axes, initial=highest)
        if self.kind == "max":
            return x.max(self.axes, initial=lowest)
        return wide(x).sum(self.axes) if self.kind == "sum" else wide(x).prod(self.axes)

    def lower(self, device: Device, inputs: Sequence[View], outputs: Sequence[Operand]) -> list[GCKernel]:
        src = Operand(inputs[0])
        if self.term:  # the largest input goes first, as the kernel follows its layout
            order = sorted(range(len(inputs)), key=lambda index: -hint(inputs[index].layout.size))
            shape = broadcast_shapes(view.shape for view in inputs)
            src = Operand.of(self.term.renumbered(order.index), *(inputs[index] for index in order), shape=shape)
        return reduce(device, self.kind, src, outputs[0], self.axes, self.checked)

    @classmethod
    def examples(cls) -> Iterator[Example]:
        yield Example(cls("mean", (2, 3)), [sample(2, 5, 7, 7)])
        yield Example(cls("max", (0, 2)), [sample(3, 5, 2)])
        yield Example(cls("min", (0,)), [sample(40, 3, dtype=np.int32)])
        yield Example(cls("prod", (1,), Formula.input().apply("abs")), [sample(2, 3)])
        yield Example(cls("sum", (2,), Formula.input(0) * Formula.input(1)), [sample(3, 1, 8), sample(1, 5, 8)])
        yield Example(cls("sum", (1,), checked=True), [sample(2, 9, dtype=np.int64)])
        yield Example(cls("max", (1,)), [sample(1, 7500)])  # a large GPU cuts this row into pieces


@dataclass(frozen=True)
class CumSum(Op):
    """The running sums along `axis`."""

    axis: int
    exclusive: bool = False  # an element's sum leaves out the element itself
    checked: bool = False  # int64 sums, which must not wrap at 32 bits

    statistic = True
    sliced_axis = like_input

    def infer(self, x: Spec) -> Spec:
        return x

    def reference(self, x: np.ndarray) -> np.ndarray:
        sums = np.insert(wide(x).cumsum(self.axis), 0, 0, self.axis)
        return np.delete(sums, -1 if self.exclusive else 0, self.axis)

    def lower(self, device: Device, inputs: Sequence[View], outputs: Sequence[Operand]) -> list[GCKernel]:
        return scan(device, Operand(inputs[0]), outputs[0], self.axis, self.exclusive, self.checked)

    @classmethod
    def examples(cls) -> Iterator[Example]:
        yield Example(cls(1), [sample(2, 5, 3)])
        yield Example(cls(0, exclusive=True, checked=True), [sample(300, 2, dtype=np.int64)])


@dataclass(frozen=True)
class Normalize(Op):
    """A normalisation along `axes`: x, less its mean if `centre`, over the root of its mean square plus `epsilon`."""

    axes: Shape
    epsilon: float
    centre: bool = True
    groups: int = 1  # runs of axis 1 that are each on their own; `axes` are then all but the first

    statistic = True
    sliced_axis = like_input

    def infer(self, x: Spec) -> Spec:
        require(x.dtype.kind == "f", f"normalisation needs floats, not {x.dtype}")
        return x

    def reference(self, x: np.ndarray) -> np.ndarray:
        y = wide(x)
        if self.groups > 1:
            y = y.reshape(len(x) * self.groups, x.shape[1] // self.groups, *x.shape[2:])
        y = y - y.mean(self.axes, keepdims=True) if self.centre else y
        return (y / np.sqrt((y * y).mean(self.axes, keepdims=True) + self.epsilon)).reshape(x.shape)

    def lower(self, device: Device, inputs: Sequence[View], outputs: Sequence[Operand]) -> list[GCKernel]:
        src = Operand(inputs[0])
        walk = Walk.of_groups(src, self.groups) if self.groups > 1 else Walk.along(src, self.axes)
        return normalize(device, walk, src, outputs[0], self.epsilon, self.centre)

    @classmethod
    def examples(cls) -> Iterator[Example]:
        yield Example(cls((2,), 1e-5), [sample(2, 3, 37) + 1000])
        yield Example(cls((0, 2), 1e-6, centre=False), [sample(2, 5, 3)])
        yield Example(cls((1, 2), 1e-5), [sample(2, 91, 91)])
        yield Example(cls((1, 2), 1e-5, groups=2), [sample(2, 8, 5)])


@dataclass(frozen=True)
class Softmax(Op):
    """The softmax over `axes`, or its logarithm."""

    axes: Shape
    log: bool = False
    term: Formula | None = None  # applied to each element first
    zero_if_masked: bool = False  # a row that is all -inf gives zeros, and not NaN

    statistic = True
    sliced_axis = like_input

    def infer(self, x: Spec) -> Spec:
        dtype = (self.term or x).dtype
        require(dtype.kind == "f", f"softmax needs floats, not {dtype}")
        return Spec(x.shape, dtype)

    def reference(self, x: np.ndarray) -> np.ndarray:
        x = self.term.evaluate(x) if self.term else x
        top = x.max(self.axes, keepdims=True, initial=-np.inf)
        x = wide(x) - top
        x = x - np.log(np.exp(x).sum(self.axes, keepdims=True))
        x = np.where(self.zero_if_masked & (top == -np.inf), -np.inf, x)
        return x if self.log else np.exp(x)

    def lower(self, device: Device, inputs: Sequence[View], outputs: Sequence[Operand]) -> list[GCKernel]:
        return softmax(device, Operand(inputs[0], self.term), outputs[0], self.axes, self.log, self.zero_if_masked)

    @classmethod
    def examples(cls) -> Iterator[Example]:
        yield Example(cls((1,)), [sample(3, 37) * 30])
        yield Example(cls((1,), log=True), [sample(2, 5, 3)])
        yield Example(cls((1,), log=True), [sample(1, 4200)])  # a large GPU cuts this row into pieces
