"""Weights of 2, 4 or 8 bits, with a scale and a zero point for each block of a row."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ...core.errors import require
from ...core.formula import Formula
from ...core.types import F32, I32, U8, Spec
from ...gl.limits import Device
from ...kernels.operand import Operand
from ...kernels.products.packed_product import packed_product, unpacked
from ...kernels.products.packed_weights import Levels
from ...runtime.kernel import GCKernel
from ...runtime.storage import View
from .op import Example, Op, last_axis, noise_bytes, sample, wide
from .pointwise import Pointwise


def code_in(word: Formula, shift: Formula, bits: int) -> Formula:
    return word.apply("shift_right", shift).apply("and", (1 << bits) - 1)


def real_value(code: Formula, scale: Formula, zero: Formula, levels: Levels = ()) -> Formula:
    if not levels and zero.dtype.kind != "f":
        return (code - zero.cast(I32)).cast(scale.dtype) * scale
    level = _level(code, levels) if levels else code.cast(F32)
    return (level - zero.cast(F32)).cast(scale.dtype) * scale


def _level(code: Formula, levels: Levels) -> Formula:
    """Return levels[code] by choices, as a formula cannot index a table. A chain takes fewer registers than a tree."""
    chosen = Formula.constant(levels[0])
    for index, level in enumerate(levels[1:], 1):
        chosen = Formula.constant(level).apply("select", chosen, code.apply("equal", index))
    return chosen


@dataclass(frozen=True)
class Unpack(Pointwise):
    """The floats (rows, blocks, words, codes in a word) of packed weights. A pass recognises the class.

    Inputs: words (rows, blocks, words, 1), the shift of each code in a word, and each block's scale and zero point.
    """

    levels: Levels = ()

    @classmethod
    def of(cls, bits: int, dtype: np.dtype, zero_type: np.dtype = U8, levels: Levels = ()) -> "Unpack":
        word, shift, scale, zero = map(Formula.input, range(4), (I32, I32, dtype, zero_type))
        return cls(real_value(code_in(word, shift, bits), scale, zero, levels), levels)

    @classmethod
    def examples(cls) -> Iterator[Example]:
        yield Example(cls.of(4, F32), example_parts(4, 3, 2, 1), [1, 3])


@dataclass(frozen=True)
class PackedMatMul(Op):
    """The product of x (..., K) and the transposed weights that `unpack` gives, which are never stored."""

    unpack: Unpack

    sliced_axis = last_axis

    def infer(self, x: Spec, *parts: Spec) -> Spec:
        weights = self.unpack.infer(*parts)
        require(x.shape[-1] * weights.shape[0] == weights.size, f"cannot multiply {x.shape} by {weights.shape}")
        return Spec((*x.shape[:-1], weights.shape[0]), x.dtype)

    def reference(self, x: np.ndarray, *parts: np.ndarray) -> np.ndarray:
        weights = self.unpack.reference(*parts)
        return wide(x) @ wide(weights).reshape(len(weights), -1).T

    def lower(self, device: Device, inputs: Sequence[View], outputs: Sequence[Operand]) -> list[GCKernel]:
        weights = unpacked(self.unpack.formula, inputs[1:])
        return packed_product(device, inputs[0], weights, self.unpack.levels, outputs[0])

    @classmethod
    def examples(cls) -> Iterator[Example]:
        for bits, rows in ((4, [1]), (2, [3]), (4, [2, 3]), (8, [5]), (4, [17])):
            x = sample(*rows, 5 * 2 * 32 // bits)
            yield Example(cls(Unpack.of(bits, F32)), [x, *example_parts(bits, 7, 5, 2)], [1, 2, 3, 4])
        uneven = Unpack.of(4, F32, F32, tuple((code / 8 - 1) ** 3 for code in range(16)))
        for count in (1, 5):
            parts = [*example_parts(4, 7, 5, 2)[:3], sample(7, 5, 1, 1)]
            yield Example(cls(uneven), [sample(count, 80), *parts], [1, 2, 3, 4])


def example_parts(bits: int, rows: int, blocks: int, words: int) -> list[np.ndarray]:
    by_block = (rows, blocks, 1, 1)
    shifts = np.arange(0, 32, bits, dtype=I32)
    codes = noise_bytes(rows, blocks, words, 4).view(I32)
    return [codes, shifts, sample(*by_block), noise_bytes(*by_block) >> (8 - bits)]
