"""The exact mean of integers."""

import math
from collections.abc import Sequence

from ..compiler.builder import Builder
from ..compiler.nodes import Tensor
from ..core.errors import UnsupportedError
from ..core.formula import Formula
from ..core.sizes import capacity, same
from ..core.types import BOOL, I32, normalize_axis

_MAX_COUNT = 1 << 29


def integer_mean(b: Builder, x: Tensor, axes: Sequence[int]) -> Tensor:
    """Return the mean along `axes`, rounded towards zero. Those axes stay, with a size of 1.

    The sum may pass 32 bits. So the elements are cut into digits so short that the sum of each digit fits, and those
    sums go through a long division.
    """
    count = math.prod(x.shape[axis] for axis in {normalize_axis(axis, x.rank) for axis in axes})
    if count > _MAX_COUNT:
        raise UnsupportedError(f"a mean of {count:,} integers is past the limit of 2^29; cast them to float32 first")
    digit_bits = 30 - (min(capacity(count), _MAX_COUNT) - 1).bit_length()
    if same(count, 1) or not x.spec.size or b.is_constant(x):
        return b.reduce("mean", x, axes)
    base = 1 << digit_bits
    highest, *lower = reversed(range(0, min(8 * x.dtype.itemsize, 32), digit_bits))

    def digit_sum(place: int) -> Tensor:
        def digit(element: Formula) -> Formula:
            upper = element.cast(I32).apply("shift_right", place)
            return upper if place == highest else upper.apply("and", base - 1)  # the highest digit keeps the sign

        return b.reduce("sum", x, axes, term=digit)

    dividend = digit_sum(highest)
    quotient = b.map(lambda dividend: dividend.apply("floor_div", count), dividend)
    for place in lower:
        dividend = b.map(lambda last, total: last.apply("mod", count) * base + total, dividend, digit_sum(place))
        quotient = b.map(lambda so_far, dividend: so_far * base + dividend / count, quotient, dividend)

    def towards_zero(floor: Formula, dividend: Formula) -> Formula:
        is_inexact = dividend.apply("mod", count).cast(BOOL)
        rounds_up = floor.apply("less", 0).apply("and", is_inexact)
        return (floor + rounds_up.cast(I32)).cast(x.dtype)

    return b.map(towards_zero, quotient, dividend)
