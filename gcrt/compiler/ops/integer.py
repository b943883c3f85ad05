"""Operators on quantized tensors. Their sums are int32; a formula that fuses into the store takes it from there."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...core import fixed_point
from ...core.errors import require
from ...core.fixed_point import Rounding
from ...core.fixed_point_numpy import fraction_product, rounded_quotient, rounding_shift
from ...core.formula import Formula
from ...core.layout import Layout
from ...core.types import F32, I16, I32, U8, Shape, Spec
from ...gl.limits import Device
from ...kernels.movement.lookup import lookup
from ...kernels.operand import Operand
from ...kernels.products.conv import Convolution, matmul
from ...kernels.reductions.dynamic_quantize import dynamic_quantize
from ...kernels.reductions.softmax_fixed import MAX_FIXED_SOFTMAX, fixed_softmax
from ...runtime.kernel import GCKernel
from ...runtime.storage import View
from .linear import Conv, MatMul
from .op import Example, Op, like_input, sample, wide
from .pointwise import Pointwise

_I8 = np.dtype(np.int8)


@dataclass(frozen=True)
class Dequantize(Pointwise):
    """The floats that integers, a scale and a zero point stand for. It has its own class for passes to recognise."""

    @classmethod
    def of(cls, q: np.dtype, scale: np.dtype, zero: np.dtype) -> "Dequantize":
        return cls(fixed_point.dequantize(*map(Formula.input, range(3), (q, scale, zero))).cast(scale))

    @classmethod
    def examples(cls) -> Iterator[Example]:
        yield Example(cls.of(U8, F32, U8), [sample(2, 5, 3, dtype=U8), sample(5, 1), sample(5, 1, dtype=U8)], [1, 2])


@dataclass(frozen=True)
class Quantize(Pointwise):
    """The codes for floats, given a scale and a zero point of the result's type. All three inputs broadcast."""

    rounding: Rounding

    @classmethod
    def of(cls, x: np.dtype, scale: np.dtype, zero: np.dtype, rounding: Rounding) -> "Quantize":
        value, step, offset = map(Formula.input, range(3), (x, scale, zero))
        return cls(fixed_point.quantize(value, step, offset, zero, rounding), rounding)

    @classmethod
    def examples(cls) -> Iterator[Example]:
        yield Example(cls.of(F32, F32, _I8, "even"), [sample(3, 7), sample(7) / 40, sample(7, dtype=_I8)], [1, 2])


@dataclass(frozen=True)
class DynamicQuantize(Op):
    """Quantization to 256 codes that span the input and 0.

    The outputs are the codes less their zero point, and a vector of the scale and that zero point.
    A range whose scale would be subnormal counts as empty, which has a scale of 1.
    """

    fusable = False
    statistic = True
    sliced_axis = like_input

    def infer(self, x: Spec) -> list[Spec]:
        require(x.dtype.kind == "f", f"only floats can be quantized, not {x.dtype}")
        return [Spec(x.shape, I16), Spec((2,), F32)]

    def reference(self, x: np.ndarray) -> list[np.ndarray]:
        x = x.astype(F32)
        low = x.min(initial=0)
        step = (x.max(initial=0) - low) / np.float32(255)
        scale = np.array(step if step >= np.finfo(F32).smallest_normal else 1, F32)
        zero = np.minimum(rounded_quotient(-low, scale, 0), 255)
        return [rounded_quotient(x, scale, 0).clip(-zero, 255 - zero), np.array([scale, zero])]

    def lower(self, device: Device, inputs: Sequence[View], outputs: Sequence[Operand]) -> list[GCKernel]:
        return dynamic_quantize(device, Operand(inputs[0]), *outputs)

    @classmethod
    def examples(cls) -> Iterator[Example]:
        yield Example(cls(), [sample(3, 7)])
        yield Example(cls(), [sample(2, 53, 13) + 1])


@dataclass(frozen=True)
class Uncenter(Pointwise):
    """The codes for `DynamicQuantize`'s steps and zero point. A product recognises the class, and takes the steps."""

    @classmethod
    def of(cls) -> "Uncenter":
        return cls((Formula.input(0, I16).cast(I32) + Formula.input(1, U8).cast(I32)).cast(U8))

    @classmethod
    def examples(cls) -> Iterator[Example]:
        yield Example(cls.of(), [sample(3, 7, dtype=I16), np.array(9, U8)])


@dataclass(frozen=True)
class QuantizedProduct(Op):
    """The `product` of x and integer weights, each less its zero point. Sums are int32, or floats if x is.

    A third input, which broadcasts to the weights, holds further zero points.
    """

    product: Conv | MatMul
    x_zero: int = 0
    weights_zero: int = 0
    x_span: int | None = None  # of x's values and 0, where that is known to be less than its type allows
    float_run: int = 0  # the input channels at a time whose products float32 is sure to add up exactly

    def __str__(self) -> str:
        return f"Quantized{self.product}"

    def infer(self, x: Spec, weights: Spec, zeros: Spec | None = None) -> Spec:
        require(weights.dtype.kind in "iu", f"quantized weights are integers, not {weights.dtype}")
        dtype = x.dtype if x.dtype.kind == "f" else I32
        return self.product.infer(Spec(x.shape, dtype), Spec(weights.shape, dtype))

    def reference(self, x: np.ndarray, weights: np.ndarray, zeros: np.ndarray | int = 0) -> np.ndarray:
        # Doubles hold these sums exactly, and multiply far faster than integers.
        return self.product.reference(wide(x) - float(self.x_zero), wide(weights) - zeros - float(self.weights_zero))

    def input_axis(self, rank: int) -> int:
        """Return the axis of the input channels, in weights of this rank."""
        return 1 if isinstance(self.product, Conv) else rank - 2

    def sliced_axis(self, inputs: Sequence[Spec], sliced: Sequence[int | None], output: Spec) -> int | None:
        return self.product.sliced_axis(inputs, sliced, output)

    def constant_layout(self, index: int, shape: Shape) -> Layout:
        return self.product.constant_layout(index, shape) if index < 2 else Layout.dense(shape)

    def repacked_axis(self, device: Device, inputs: Sequence[View]) -> int | None:
        return self.product.repacked_axis(device, inputs)

    def convolution(self, inputs: Sequence[View], output: Operand) -> Convolution:
        assert isinstance(self.product, Conv)
        return self.product.between(*self._factors(inputs), output)

    def lower(self, device: Device, inputs: Sequence[View], outputs: Sequence[Operand]) -> list[GCKernel]:
        src, weights = self._factors(inputs)
        if not self.float_run:
            return self._multiply(device, src, weights, outputs[0])

        src, weights = src.as_floats(), weights.as_floats()
        whole = Formula.input(0).cast(I32)
        weights_axis = self.input_axis(len(weights.shape))
        depth = weights.shape[weights_axis]
        if depth <= self.float_run:
            return self._multiply(device, src, weights, outputs[0].before_store(whole))

        # Each run is a product of its own, which adds the integers of the one before.
        rank, shape = len(src.shape), outputs[0].shape
        src_axis = self.product.channel_axis(rank) if isinstance(self.product, Conv) else rank - 1
        sliced = self.sliced_axis([], [], Spec(shape, I32))
        kernels: list[GCKernel] = []
        earlier = None
        for first in range(0, depth, self.float_run):
            count = min(self.float_run, depth - first)
            total = outputs[0] if first + count == depth else Operand(View.scratch(shape, I32, sliced))
            dst = total.before_store(whole + Formula.input(1, I32), earlier) if earlier else total.before_store(whole)
            factors = src.slice(src_axis, first, count), weights.slice(weights_axis, first, count)
            kernels += self._multiply(device, *factors, dst)
            earlier = total.view
        return kernels

    def _multiply(self, device: Device, src: Operand, weights: Operand, dst: Operand) -> list[GCKernel]:
        if isinstance(self.product, MatMul):
            return matmul(device, src, weights, dst)
        return self.product.between(src, weights, dst).kernels(device)

    def _factors(self, inputs: Sequence[View]) -> tuple[Operand, Operand]:
        src = Operand.centered(inputs[0], self.x_zero)
        if self.x_span:
            src = replace(src, magnitude=self.x_span)
        weights = Operand.centered(inputs[1], self.weights_zero)
        value = Formula.input(0, I32)
        for zeros in inputs[2:]:
            weights = weights.after_load(value - Formula.input(1, I32), zeros)
        if src.loaded_type == F32:
            weights = weights.as_floats()
        return src, weights

    @classmethod
    def examples(cls) -> Iterator[Example]:
        padded = Conv.of((3, 3), pads=(1, 1, 1, 1))
        depthwise = Conv.of((3, 2), 6, True, pads=(2, 0, 0, 1))
        yield Example(cls(padded, -128), [sample(1, 6, 5, 4, dtype=_I8), sample(7, 6, 3, 3, dtype=_I8)], [1])
        yield Example(cls(depthwise, 3, 128), [sample(2, 5, 4, 6, dtype=U8), sample(6, 1, 3, 2, dtype=U8)], [1])
        channels_last = Conv.of((3, 3), 1, True, pads=(1, 1, 1, 1))
        yield Example(cls(channels_last, 5), [sample(1, 5, 3, 8, dtype=U8), sample(8, 8, 3, 3, dtype=_I8)], [1])
        yield Example(cls(MatMul()), [sample(3, 21), sample(21, 6, dtype=U8), sample(6, dtype=U8)], [1, 2])
        in_floats = cls(MatMul(), x_span=255, float_run=16)
        yield Example(in_floats, [sample(5, 24, dtype=I16), sample(24, 7, dtype=_I8)], [1])


def conv_of(op: Op) -> Conv | None:
    """Return the convolution that an operator is, of floats or of integers."""
    product = op.product if isinstance(op, QuantizedProduct) else op
    return product if isinstance(product, Conv) else None


@dataclass(frozen=True)
class FixedSoftmax(Op):
    """Softmax of 8-bit integers along the last axis, in 256ths, as softmax_fixed.comp describes.

    The second input holds, for each distance below a row's maximum, its exponential with 31 fractional bits.
    """

    def infer(self, x: Spec, exponentials: Spec) -> Spec:
        require(x.shape and x.shape[-1] <= MAX_FIXED_SOFTMAX, f"cannot take a fixed-point softmax of {x.shape}")
        return Spec(x.shape, I32)

    def reference(self, x: np.ndarray, exponentials: np.ndarray) -> np.ndarray:
        weights = exponentials[wide(x).max(-1, keepdims=True, initial=-128) - x]
        total = rounding_shift(weights, 12).sum(-1, keepdims=True)
        length = np.frexp(total)[1]  # in bits
        half = total << (31 - length)  # from 1/2 to below 1
        # Its reciprocal, with 29 fractional bits: Newton's method from 48/17 - 32/17 * half
        share = 1515870810 + fraction_product(half, -1010580540)
        for _ in range(3):
            share += 4 * fraction_product(share, (1 << 29) - fraction_product(half, share))
        return rounding_shift(fraction_product(np.minimum(2 * share, (1 << 31) - 1), weights), length + 3)

    def lower(self, device: Device, inputs: Sequence[View], outputs: Sequence[Operand]) -> list[GCKernel]:
        return fixed_softmax(device, Operand(inputs[0]), Operand(inputs[1]), outputs[0])

    @classmethod
    def examples(cls) -> Iterator[Example]:
        exponentials = (np.exp(np.arange(256) / -20) * (2**31 - 1)).astype(I32)
        yield Example(cls(), [sample(3, 37, dtype=_I8) * 13, exponentials], [1])


@dataclass(frozen=True)
class Lookup(Op):
    """Any function from 8-bit integers to integers. The second input holds its results, in the order of the bytes."""

    sliced_axis = like_input

    def infer(self, x: Spec, table: Spec) -> Spec:
        require(x.dtype in (_I8, U8) and table.shape == (256,), f"a table {table.shape} cannot serve {x.dtype}")
        return Spec(x.shape, table.dtype)

    def reference(self, x: np.ndarray, table: np.ndarray) -> np.ndarray:
        return table[x]

    def lower(self, device: Device, inputs: Sequence[View], outputs: Sequence[Operand]) -> list[GCKernel]:
        return lookup(device, Operand(inputs[0]), Operand(inputs[1]), outputs[0])

    @classmethod
    def examples(cls) -> Iterator[Example]:
        yield Example(cls(), [sample(2, 7, 3, dtype=_I8) * 13, sample(256, dtype=U8)], [1])
