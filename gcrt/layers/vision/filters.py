"""Filters that compute each pixel from its neighbours. All are correlations, anchored at the centre."""

from typing import Literal

import numpy as np

from ...compiler.builder import Builder
from ...compiler.nodes import Tensor, constant
from ...compiler.ops.images import Filter
from ...core.fixed_point import saturate, saturating_cast
from ...core.formula import Formula
from ...core.pictures import Fill
from ...core.types import F32, I32, Shape

Rank = Literal["min", "max", "median"]

BOX = (1, 1, 1)
BINOMIAL = {3: (1, 2, 1), 5: (1, 4, 6, 4, 1), 7: (1, 6, 15, 20, 15, 6, 1)}
_SLOPE = {3: (-1, 0, 1), 5: (-1, -2, 0, 2, 1), 7: (-1, -4, -5, 0, 5, 4, 1)}

# Along x; their transposes are along y
DERIVATIVE = np.array([_SLOPE[3]])
SOBEL = {size: np.outer(BINOMIAL[size], _SLOPE[size]) for size in _SLOPE}
SCHARR = np.outer((3, 10, 3), _SLOPE[3])


def sum_type(image: Tensor) -> np.dtype:
    return F32 if image.dtype.kind == "f" else I32


def narrowed(b: Builder, x: Tensor, dtype: np.dtype) -> Tensor:
    """Convert x to an integer `dtype` by truncating and saturating. For any float `dtype`, return float32."""
    if dtype.kind == "f":
        return b.cast(x, F32)
    if x.dtype == dtype:
        return x
    return b.map(lambda x: saturating_cast(x, dtype) if x.dtype.kind == "f" else saturate(x, 0, dtype), x)


def correlate(b: Builder, image: Tensor, matrix: np.ndarray, fill: Fill) -> Tensor:
    return b.add(Filter("sum", matrix.shape, fill), image, constant(matrix.ravel(), sum_type(image)))


def gradients(b: Builder, image: Tensor, along_x: np.ndarray, fill: Fill) -> list[Tensor]:
    return [correlate(b, image, matrix, fill) for matrix in (along_x, along_x.T)]


def smooth(b: Builder, image: Tensor, factors: tuple[int, ...], fill: Fill) -> Tensor:
    """Return the mean weighed by `factors` along both axes. Integers are truncated."""
    matrix = np.outer(factors, factors)
    weights = constant([*matrix.flat, matrix.sum()], sum_type(image))
    return b.cast(b.add(Filter("quotient", matrix.shape, fill), image, weights), image.dtype)


def convolve(b: Builder, image: Tensor, window: Shape, weights: Tensor, scale: Tensor, fill: Fill) -> Tensor:
    """Divide the weighted sum by `scale`, and truncate. A scale of 0 stands for |sum of the weights|, or at least 1."""
    weights = b.cast(b.reshape(weights, [-1]), sum_type(image))

    def divisor(scale: Formula, total: Formula) -> Formula:
        return total.apply("abs").apply("max", 1).apply("select", scale, scale.apply("equal", 0))

    last = b.map(divisor, b.cast(scale, weights.dtype), b.reduce("sum", weights, [0]))
    return b.add(Filter("quotient", window, fill), image, b.concat([weights, last], 0))


def rank(b: Builder, image: Tensor, kind: Rank, window: Shape, fill: Fill, mask: Tensor | None = None) -> Tensor:
    """Return the minimum, maximum or median of the cells whose `mask` is not 0, or without a mask of all."""
    is_plain_median = kind == "median" and window == (3, 3) and mask is None
    op = Filter("median of nine" if is_plain_median else kind, window, fill)
    weights = b.cast(b.reshape(mask or constant(np.ones(window, I32)), [-1]), sum_type(image))
    return b.cast(b.add(op, image, weights), image.dtype)


def peaks(b: Builder, image: Tensor) -> Tensor:
    """Keep each local maximum, and put 0 elsewhere. Of equal neighbours the last stays."""
    return b.cast(b.add(Filter("peak", (3, 3), 0), image, constant(np.ones(9), sum_type(image))), image.dtype)


def halved(b: Builder, image: Tensor, fill: Fill) -> Tensor:
    """Make the next level of a Gaussian pyramid. It keeps the last row and column, and every other one before them."""
    kept = {axis: slice(1 - image.shape[axis] % 2, None, 2) for axis in (0, 1)}
    return b.slice(smooth(b, image, BINOMIAL[5], fill), kept)
