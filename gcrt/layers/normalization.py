"""Normalisation by channel, and softmax."""

from collections.abc import Iterable

from ..compiler import ops
from ..compiler.builder import Builder
from ..compiler.nodes import Tensor
from ..core.fixed_point import Encoding
from ..core.formula import Formula
from ..core.types import F32, normalize_axis
from .coded import Coded, real, stored


def scale_and_shift(b: Builder, x: Tensor, scale: Tensor | None, shift: Tensor | None, axis: int) -> Tensor:
    """x * scale + shift, with one of each along `axis`. As nodes of their own, they fold into a convolution."""
    if scale:
        x = b.apply("mul", x, b.along(b.cast(scale, x.dtype), axis, x))
    if shift:
        x = b.apply("add", x, b.along(b.cast(shift, x.dtype), axis, x))
    return x


def batch_norm(
    b: Builder,
    x: Coded,
    mean: Tensor,
    variance: Tensor,
    gamma: Tensor | None,
    beta: Tensor | None,
    epsilon: float,
    axis: int,
    out: Encoding | None = None,
) -> Tensor:
    """gamma * (x - mean) / sqrt(variance + epsilon) + beta, with one of each along `axis`."""

    def factor(variance: Formula, gamma: Formula = Formula.constant(1)) -> Formula:  # noqa: B008
        return gamma.cast(F32) / (variance.cast(F32) + epsilon).apply("sqrt")

    vectors = [b.along(vector, axis, x.tensor) for vector in (variance, gamma) if vector]
    # The mean goes first: folded into beta, it would cost the digits of an input that is far from 0.
    centred = b.apply("sub", real(b, x), b.along(b.cast(mean, F32), axis, x.tensor))
    return stored(b, scale_and_shift(b, centred, b.map(factor, *vectors), beta, axis), x, out)


def standardize(b: Builder, x: Tensor, mean: Tensor, deviation: Tensor, axis: int) -> Tensor:
    """(x - mean) / deviation, with one of each along `axis`."""
    vectors = [b.along(vector, axis, x) for vector in (mean, deviation)]
    return b.map(lambda x, mean, deviation: (x - mean) / deviation, x, *vectors)


def softmax(
    b: Builder, x: Coded, axes: Iterable[int], beta: float = 1.0, out: Encoding | None = None, log: bool = False
) -> Tensor:
    """exp(beta * x), divided by its sum along `axes`; or the logarithm of that."""
    axes = tuple(normalize_axis(axis, x.tensor.rank) for axis in axes)
    if x.encoding is None and beta == 1:
        return b.add(ops.Softmax(axes, log), x.tensor)
    logit = x.real(Formula.input(0, x.tensor.dtype)) * beta
    return stored(b, b.add(ops.Softmax(axes, log, logit), x.tensor), x, out)
