"""Numbers that depend on a whole image."""

from ...compiler.builder import Builder
from ...compiler.nodes import Tensor, constant
from ...compiler.ops.images import Histogram
from ...compiler.ops.integer import Lookup
from ...core.fixed_point import whole_steps
from ...core.formula import Formula
from ...core.types import F32, I32, U8, ceil_div
from .filters import sum_type


def histogram(b: Builder, image: Tensor, bins: int, offset: int, span: int) -> Tensor:
    """Count the grey bytes in each of `bins` equal parts of the `span` that starts at `offset`."""
    counts = b.reshape(_counts(b, image), [256])
    if (bins, offset, span) == (256, 0, 256):
        return counts
    below = b.cumsum(b.pad(counts, [1], [0]), 0)
    edges = [min(offset + ceil_div(part * span, bins), 256) for part in range(bins + 1)]
    return b.apply("sub", b.gather(below, constant(edges[1:], I32)), b.gather(below, constant(edges[:-1], I32)))


def equalize(b: Builder, image: Tensor) -> Tensor:
    """Equalize the histogram of each channel."""
    height, width, channels = image.shape
    pixels = height * width
    totals = b.cumsum(_counts(b, image), 1)
    darkest = b.reduce("min", totals, [1], term=lambda total: total.apply("select", pixels, total))

    def level(total: Formula, darkest: Formula, own: Formula) -> Formula:
        others = -darkest + pixels
        share = (total - darkest).cast(F32).apply("exact_quotient", others.apply("max", 1).cast(F32))
        return whole_steps(share * 255, "away").apply("max", 0).apply("select", own, others).cast(U8)

    tables = b.map(level, totals, darkest, constant(range(256), I32))
    table = b.reshape(tables, [-1])
    if channels == 1:
        return b.add(Lookup(), image, table)
    starts = constant(range(0, 256 * channels, 256), I32)
    return b.gather(table, b.map(lambda value, start: value.cast(I32) + start, image, starts))


def integral(b: Builder, image: Tensor) -> Tensor:
    return b.cumsum(b.cumsum(b.cast(image, sum_type(image)), 1), 0)


def mean_and_deviation(b: Builder, image: Tensor) -> list[Tensor]:
    """Return each channel's mean and deviation. Squaring after the mean is taken off keeps the digits."""
    mean = b.reduce("mean", image, [0, 1], keep=False, term=lambda x: x.cast(F32))
    distances = b.map(lambda x, mean: x.cast(F32) - mean, image, mean)
    return [mean, b.apply("sqrt", b.reduce("mean", distances, [0, 1], keep=False, term=lambda x: x * x))]


def _counts(b: Builder, image: Tensor) -> Tensor:
    """Count how often each byte occurs in each channel: (channels, 256)."""
    return b.add(Histogram(), b.transpose(b.reshape(image, (-1, image.shape[2])), (1, 0)))
