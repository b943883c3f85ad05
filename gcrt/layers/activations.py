"""Activations that several operators share, and that are more than one row of the element-wise table."""

import math
from collections.abc import Callable
from typing import NamedTuple

from ..core.formula import Formula


class Activation(NamedTuple):
    """An activation's formula. One that only clips also has `bounds`, so that integer sums can stay integers."""

    formula: Callable[[Formula], Formula]
    bounds: tuple[float, float] | None = None


def clipping(low: float = -math.inf, high: float = math.inf) -> Activation:
    def formula(x: Formula) -> Formula:
        if low > -math.inf:
            x = x.apply("max", low)
        if high < math.inf:
            x = x.apply("min", high)
        return x

    return Activation(formula, (low, high))


IDENTITY = clipping()


def hard_swish(x: Formula) -> Formula:
    gate = (x + 3).clip(0, 6) * (1 / 6)
    return x * gate


def swish(x: Formula, alpha: float = 1.0) -> Formula:
    return x * (x if alpha == 1 else x * alpha).apply("sigmoid")


def affine(x: Formula, alpha: float = 1.0, beta: float = 0.0) -> Formula:
    return x * alpha + beta


def scaled_tanh(x: Formula, alpha: float = 1.0, beta: float = 1.0) -> Formula:
    return (x * beta).apply("tanh") * alpha
