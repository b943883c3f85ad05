"""ACL's description of an activation."""

import math
import numbers
from collections.abc import Callable
from enum import Enum, auto
from typing import Any

from ..core.errors import require
from ..core.formula import Formula
from ..core.types import require_kind
from ..layers.activations import IDENTITY, Activation, affine, clipping, hard_swish, scaled_tanh
from .description import Description


class ActivationFunction(Enum):
    """The kind of an activation, whose numbers `a` and `b` come from its `ActivationLayerInfo`.

    - `LOGISTIC` is `1 / (1 + exp(-x))`, and `TANH` is `a * tanh(b * x)`.
    - `RELU` is `max(0, x)`, `BOUNDED_RELU` is `min(a, max(0, x))`, and `LU_BOUNDED_RELU` is `min(a, max(b, x))`.
    - Below 0, `LEAKY_RELU` is `a * x` and `ELU` is `a * (exp(x) - 1)`. Elsewhere both are `x`.
    - `SOFT_RELU` is `log(1 + exp(x))`, and `HARD_SWISH` is `x * min(6, max(0, x + 3)) / 6`.
    - `LINEAR` is `a * x + b`. `ABS`, `SQUARE`, `SQRT` and `IDENTITY` take no numbers.
    """

    LOGISTIC = 0
    TANH = auto()
    RELU = auto()
    BOUNDED_RELU = auto()
    LU_BOUNDED_RELU = auto()
    LEAKY_RELU = auto()
    SOFT_RELU = auto()
    ELU = auto()
    ABS = auto()
    SQUARE = auto()
    SQRT = auto()
    LINEAR = auto()
    IDENTITY = auto()
    HARD_SWISH = auto()


class ActivationLayerInfo(Description):
    """An activation: the `ActivationFunction` `f`, with its numbers `a` and `b`.

    With no arguments, there is no activation. In the bounded kinds, `a` is the upper bound and `b` the lower.
    """

    ActivationFunction = ActivationFunction

    def __init__(self, f: Any = None, a: float = 0.0, b: float = 0.0) -> None:
        self._enabled = f is not None
        self._activation = require_kind(f, ActivationFunction, "f") if self._enabled else ActivationFunction.IDENTITY
        for name, value in (("a", a), ("b", b)):
            require(isinstance(value, numbers.Real) and not math.isnan(value), f"{name} is {value!r}; give a number")
        self._a = float(a)
        self._b = float(b)

    def activation(self) -> Any:
        """Return the `ActivationFunction`, which is `IDENTITY` if none was given."""
        return self._activation

    def a(self) -> float:
        """Return the activation's first number."""
        return self._a

    def b(self) -> float:
        """Return the activation's second number."""
        return self._b

    def enabled(self) -> bool:
        """Return whether an activation was given."""
        return self._enabled

    def as_layer(self) -> Activation:
        """Return the activation as gcrt's own layers take it."""
        kind, a, b = self._activation.name, self._a, self._b
        clips = {
            "IDENTITY": IDENTITY,
            "RELU": clipping(low=0),
            "BOUNDED_RELU": clipping(0, a),
            "LU_BOUNDED_RELU": clipping(b, a),
        }
        formulas: dict[str, Callable[[Formula], Formula]] = {
            "LOGISTIC": lambda x: x.apply("sigmoid"),
            "TANH": lambda x: scaled_tanh(x, a, b),
            "LEAKY_RELU": lambda x: x.apply("leaky_relu", a),
            "SOFT_RELU": lambda x: x.apply("softplus"),
            "ELU": lambda x: x.elu(a),
            "ABS": lambda x: x.apply("abs"),
            "SQUARE": lambda x: x * x,
            "SQRT": lambda x: x.apply("sqrt"),
            "LINEAR": lambda x: affine(x, a, b),
            "HARD_SWISH": hard_swish,
        }
        return clips[kind] if kind in clips else Activation(formulas[kind])
