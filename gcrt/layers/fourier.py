"""Fourier transforms, as matrix products. A last axis holds a number's real part, then any imaginary one."""

import math

import numpy as np

from ..compiler.builder import Builder
from ..compiler.nodes import Tensor, constant
from ..core.errors import UnsupportedError, require
from ..core.types import F32

MAX_FACTOR = 2048  # the largest prime in a length
_DIRECT = 512  # a longer transform is split into two shorter ones


def transform(b: Builder, x: Tensor, bins: int | None = None, inverse: bool = False) -> Tensor:
    """Return the first `bins` results of the DFT of x (..., length, 1 or 2), as float32 (..., bins, 2)."""
    *stack, length, parts = x.shape
    length = int(length)
    require(length > 0 and parts in (1, 2), f"a signal has the shape (..., length, 1 or 2), not {x.shape}")
    x = b.cast(x, F32)
    bins = length if bins is None else int(bins)
    turn = (1 if inverse else -1) * 2j * math.pi / length
    short = max(size for size in range(1, math.isqrt(length) + 1) if length % size == 0)
    if length <= _DIRECT or short == 1:
        if length > MAX_FACTOR:
            raise UnsupportedError(f"a transform's length has the prime factor {length:,}; the limit is {MAX_FACTOR:,}")
        basis = np.exp(turn * (np.outer(range(length), range(bins)) % length)) / (length if inverse else 1)
        rows = np.stack([basis, 1j * basis][: int(parts)], 1)
        matrix = constant(_pairs(rows).reshape(-1, 2 * bins))
        return b.reshape(b.matmul(b.reshape(x, (*stack, length * parts)), matrix), (*stack, bins, 2))

    # Cooley and Tukey's step: transform the columns of a grid, turn each entry, and transform the rows
    long = length // short
    columns = transform(b, b.move_axis(b.reshape(x, (*stack, short, long, parts)), -3, -2), inverse=inverse)
    turned = multiply(b, columns, constant(_pairs(np.exp(turn * np.outer(range(long), range(short))))))
    grid = transform(b, b.move_axis(turned, -3, -2), inverse=inverse)
    return b.slice(b.reshape(b.move_axis(grid, -3, -2), (*stack, length, 2)), {-2: slice(bins)})


def real_inverse(b: Builder, half: Tensor, length: int) -> Tensor:
    """Recover a real signal (..., length, 1) from the first half of its spectrum."""
    length = int(length)
    bins = np.arange(length)
    weights = np.select([(bins == 0) | (2 * bins == length), 2 * bins < length], [1, 2], 0)  # for its mirror image too
    doubled = b.apply("mul", b.with_length(b.cast(half, F32), -2, length), constant(weights[:, None], F32))
    return b.slice(transform(b, doubled, inverse=True), {-1: slice(1)})


def multiply(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    """Multiply complex numbers."""
    real, imaginary = b.split(y, -1, [1, 1])
    times_i = b.apply("mul", b.slice(x, {-1: slice(None, None, -1)}), constant([-1, 1], F32))
    return b.apply("add", b.apply("mul", x, real), b.apply("mul", times_i, imaginary))


def _pairs(numbers: np.ndarray) -> np.ndarray:
    """Split complex numbers into parts. Rounding makes zeros exact, as a tiny negative one would turn a phase."""
    return np.stack([numbers.real, numbers.imag], -1).round(14).astype(F32)
