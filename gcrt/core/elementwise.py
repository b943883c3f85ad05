"""The table of element-wise operators: one row gives the NumPy meaning and the GLSL of each."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Row(NamedTuple):
    """GLSL is a scalar expression over `{0}`, `{1}`, ... and the helpers of shaders/math.glsl."""

    numpy: Callable[..., Any]
    floats: str | None = None
    ints: str | None = None  # for every integer type, and for bool as 0 or 1
    predicate: bool = False  # the result is bool


def _both(numpy: Callable[..., Any], glsl: str, predicate: bool = False) -> Row:
    return Row(numpy, glsl, glsl, predicate)


def _divide(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Integers truncate towards zero, as in C."""
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


ELEMENTWISE: dict[str, Row] = {
    "add": _both(np.add, "{0} + {1}"),
    "sub": _both(np.subtract, "{0} - {1}"),
    "mul": _both(np.multiply, "{0} * {1}"),
    "div": _both(_divide, "{0} / {1}"),
    "neg": _both(np.negative, "-{0}"),
    "abs": _both(np.abs, "abs({0})"),
    "min": _both(np.minimum, "minimum({0}, {1})"),
    "max": _both(np.maximum, "maximum({0}, {1})"),
    "pow": Row(np.power, "power({0}, {1})"),
    "sqrt": Row(np.sqrt, "square_root({0})"),
    "exp": Row(np.exp, "exponential({0})"),
    "log": Row(np.log, "logarithm({0})"),
    "tanh": Row(np.tanh, "hyperbolic_tangent({0})"),
    "sigmoid": Row(lambda x: np.exp(-np.logaddexp(0, -x)), "1.0 / (1.0 + exponential(-{0}))"),
    "softplus": Row(lambda x: np.logaddexp(0, x), "maximum({0}, 0.0) + log_1p(exponential(-abs({0})))"),
    "expm1": Row(np.expm1, "exp_m1({0})"),
    "leaky_relu": Row(
        lambda x, slope: np.where(x < 0, x * slope, x), "{0} < 0.0 ? {0} * {1} : {0}", "{0} < 0 ? {0} * {1} : {0}"
    ),
    "less": _both(np.less, "int({0} < {1})", predicate=True),
    "less_equal": _both(np.less_equal, "int({0} <= {1})", predicate=True),
    "equal": _both(np.equal, "int({0} == {1})", predicate=True),
    "select": _both(lambda a, b, condition: np.where(condition, a, b), "{2} != 0 ? {0} : {1}"),
}
