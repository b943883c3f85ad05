"""Normalisation of every kind, and softmax."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from ..compiler import ops
from ..compiler.builder import Builder
from ..compiler.nodes import Tensor
from ..core.errors import require
from ..core.fixed_point import Encoding
from ..core.formula import Formula, widened
from ..core.types import F32, normalize_axis
from .coded import Coded, real, stored


def scale_and_shift(b: Builder, x: Tensor, scale: Tensor | None, shift: Tensor | None, axis: int) -> Tensor:
    """Return x * scale + shift, with vectors along `axis`. These are two nodes, so they can fold into a convolution."""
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
    """Return gamma * (x - mean) / sqrt(variance + epsilon) + beta, with vectors along `axis`."""

    def factor(variance: Formula, gamma: Formula = Formula.constant(1)) -> Formula:  # noqa: B008
        return gamma.cast(F32) / (variance.cast(F32) + epsilon).apply("sqrt")

    vectors = [b.along(vector, axis, x.tensor) for vector in (variance, gamma) if vector]
    # The mean goes first: folded into beta, it would cost the digits of an input that is far from 0.
    centred = b.apply("sub", real(b, x), b.along(b.cast(mean, F32), axis, x.tensor))
    return stored(b, scale_and_shift(b, centred, b.map(factor, *vectors), beta, axis), x, out)


def standardize(b: Builder, x: Tensor, mean: Tensor, deviation: Tensor, axis: int) -> Tensor:
    """Return (x - mean) / deviation, with vectors along `axis`."""
    vectors = [b.along(vector, axis, x) for vector in (mean, deviation)]
    return b.map(lambda x, mean, deviation: (x - mean) / deviation, x, *vectors)


def instance_norm(b: Builder, x: Tensor, scale: Tensor, shift: Tensor, epsilon: float) -> Tensor:
    """Normalise each plane of x (N, C, *size), and then scale and shift each channel."""
    return _affine(b, b.normalize(x, range(2, x.rank), epsilon), b.along(scale, 1, x), b.along(shift, 1, x))


def group_norm(b: Builder, x: Tensor, scale: Tensor, shift: Tensor, groups: int, epsilon: float) -> Tensor:
    """Normalise each group of channels of x (N, C, *size), and then scale and shift each channel or group."""
    require(x.rank >= 2 and groups >= 1, f"the shape {x.shape} has no {groups} groups of channels")
    grouped = b.reshape(x, (x.shape[0], groups, x.shape[1] // groups, *x.shape[2:]))
    scale, shift = (b.reshape(vector, (groups, -1, *(1,) * (x.rank - 2))) for vector in (scale, shift))
    return b.reshape(_affine(b, b.normalize(grouped, range(2, grouped.rank), epsilon), scale, shift), x.shape)


class Normalized(NamedTuple):
    """A layer norm's result and its float32 statistics, which are computed only if something reads them."""

    result: Tensor
    mean: Tensor
    inverse_deviation: Tensor


def layer_norm(
    b: Builder, x: Tensor, scale: Tensor, shift: Tensor | None, axis: int, epsilon: float, centre: bool = True
) -> Normalized:
    """Normalise over `axis` and all later axes. Without `centre` the mean stays in, which makes an RMS norm."""
    axes = range(normalize_axis(axis, x.rank), x.rank)
    result = _affine(b, b.normalize(x, axes, epsilon, centre), scale, shift)
    mean = b.reduce("mean", x, axes, term=lambda x: x.cast(F32))
    mean = mean if centre else b.full(mean.shape, 0, F32)
    variance = b.reduce("mean", b.map(lambda x, mean: x.cast(F32) - mean, x, mean), axes, term=lambda x: x * x)
    return Normalized(result, mean, b.map(lambda variance: (variance + epsilon).apply("sqrt").reciprocal(), variance))


def _affine(b: Builder, x: Tensor, scale: Tensor, shift: Tensor | None) -> Tensor:
    """Return x * scale + shift, in the type of `scale`."""
    x = b.apply("mul", b.cast(x, scale.dtype), scale)
    return b.apply("add", x, shift) if shift else x


def lp_norm(b: Builder, x: Tensor, axis: int, p: Literal[1, 2], min_norm: float = 0) -> Tensor:
    """Divide x by its p-norm along `axis`, or by `min_norm` if that is more. Zeros stay zeros."""

    def term(x: Formula) -> Formula:
        x = widened(x)
        return x.apply("abs") if p == 1 else x * x

    def divide(x: Formula, total: Formula) -> Formula:
        norm = total if p == 1 else total.apply("sqrt")
        is_nonzero = norm.apply("equal", 0).apply("not")
        divisor = norm.apply("max", min_norm) if min_norm else norm.apply("select", 1, is_nonzero)
        return (widened(x) / divisor).cast(x.dtype)

    return b.map(divide, x, b.reduce("sum", x, [axis], term=term))


def local_response_norm(b: Builder, op: ops.LRN, x: Coded, out: Encoding | None = None) -> Tensor:
    """Divide each element by a power of its neighbours' sum of squares, as `op` describes."""
    return stored(b, b.add(op, real(b, x) if x.encoding else x.tensor), x, out)


def softmax(
    b: Builder, x: Coded, axes: Iterable[int], beta: float = 1.0, out: Encoding | None = None, log: bool = False
) -> Tensor:
    """Return exp(beta * x) divided by its sum along `axes`, or with `log` the logarithm of that."""
    axes = tuple(normalize_axis(axis, x.tensor.rank) for axis in axes)
    if x.encoding is None and beta == 1:
        return b.add(ops.Softmax(axes, log), x.tensor)
    logit = x.real(Formula.input(0, x.tensor.dtype)) * beta
    return stored(b, b.add(ops.Softmax(axes, log, logit), x.tensor), x, out)
