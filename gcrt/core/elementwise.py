"""The table of element-wise operators: one row gives the NumPy meaning and the GLSL of each."""

import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

from . import fixed_point_numpy
from .errors import require
from .types import F32, I32

INT64_OVERFLOW = "an int64 result is beyond the GPU's 32-bit integers (±2,147,483,647); keep values in that range"
ZERO_DIVISOR = "an integer is divided by zero"
NAN_QUANTIZED = "a NaN cannot be quantized; keep NaN out of the values"

# The names of the rows. The type checker refuses a row that is missing here, and a test finds a name without a row.
Operation = Literal[
    "add", "sub", "mul", "div", "floor_div", "mod", "fmod", "pow", "neg", "abs", "sign", "min", "max", "floor", "ceil",
    "round", "round_to_half", "round_off_bits", "float_to_bits", "bits_to_float",
    "sqrt", "exp", "expm1", "log", "log1p",
    "sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh",
    "erf", "gelu", "gelu_tanh", "sigmoid", "softplus", "leaky_relu",
    "rescale", "rescale_once", "exact_quotient", "rounded_quotient", "whole_steps", "refuse_nan",
    "less", "less_equal", "equal", "is_nan", "is_inf", "not", "and", "or", "xor", "shift_right", "select",
]  # fmt: skip

_OnArrays = Callable[..., Any]


class Row(NamedTuple):
    """One element-wise operator. Its GLSL is a scalar expression over `{0}`, `{1}`, ... and shaders/math.glsl."""

    numpy: _OnArrays
    floats: str | None = None
    ints: str | None = None  # for every integer type, and for bool as 0 or 1
    predicate: bool = False  # the result is bool
    include: str | None = None  # a file of shaders/ with further helpers; only kernels that use the row compile it
    int64: str | None = None  # replaces `ints` where a result may pass 32 bits, and then calls fault()
    divides: bool = False  # `ints` calls fault() if the second operand is zero
    fault: str | None = None  # what it means if `floats` calls fault()
    result: np.dtype | None = None  # its type, if that is neither bool nor the operands'


def _both(numpy: _OnArrays, glsl: str, **fields: Any) -> Row:
    return Row(numpy, glsl, glsl, **fields)


def _special(numpy: _OnArrays, glsl: str) -> Row:
    return Row(numpy, glsl, include="special.glsl")


def _fixed_point(numpy: _OnArrays, **glsl: Any) -> Row:
    return Row(numpy, include="fixed_point.glsl", **glsl)


def _division(function: _OnArrays, floats: str, ints: str, **fields: Any) -> Row:
    def numpy(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        require(b.dtype.kind == "f" or b.all() or not a.size, ZERO_DIVISOR)
        return function(a, b)

    return Row(numpy, floats, ints, divides=True, **fields)


def _divide(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Integers truncate towards zero, as in C."""
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


def _floor_divide(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.floor(a / b) if a.dtype.kind == "f" else a // b


def _power(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """An integer to a negative power truncates towards zero."""
    if a.dtype.kind == "f":
        return np.power(a, b)
    is_fraction = (b < 0) & (abs(a) != 1)
    return np.where(is_fraction, 0, np.power(a, abs(b)))


def _exact(function: Callable[[float], float]) -> Callable[[np.ndarray], np.ndarray]:
    return lambda x: np.fromiter(map(function, x.ravel().tolist()), np.float64, x.size).reshape(x.shape)


def _round_off_bits(x: np.ndarray, count: np.ndarray) -> np.ndarray:
    """Round the last `count` bits of a float32's mantissa away, to the nearest with ties to even. Not for NaN."""
    bits = x.view(np.int32)
    dropped = count.astype(np.int32)
    is_odd = (bits >> dropped) & 1
    return np.asarray((bits + ((1 << (dropped - 1)) - 1) + is_odd) & -(1 << dropped)).view(np.float32)


def _sigmoid(x: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -x))


def _gelu_tanh(x: np.ndarray) -> np.ndarray:
    x = x.astype(np.float64)
    return x * _sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3))


ELEMENTWISE: dict[Operation, Row] = {
    # Arithmetic
    "add": _both(np.add, "{0} + {1}", int64="checked_add({0}, {1})"),
    "sub": _both(np.subtract, "{0} - {1}", int64="checked_subtract({0}, {1})"),
    "mul": _both(np.multiply, "{0} * {1}", int64="checked_multiply({0}, {1})"),
    "div": _division(_divide, "divide({0}, {1})", "divide({0}, {1})", int64="checked_divide({0}, {1})"),
    "floor_div": _division(
        _floor_divide,
        "floor(divide({0}, {1}))",
        "divide({0}, {1}) - int(floor_mod({0}, {1}) != truncated_mod({0}, {1}))",
        int64="checked_divide({0}, {1}) - int(floor_mod({0}, {1}) != truncated_mod({0}, {1}))",
        include="modulo.glsl",
    ),
    "mod": _division(np.mod, "floor_mod({0}, {1})", "floor_mod({0}, {1})", include="modulo.glsl"),
    "fmod": _division(np.fmod, "truncated_mod({0}, {1})", "truncated_mod({0}, {1})", include="modulo.glsl"),
    "pow": Row(_power, "power({0}, {1})", "power({0}, {1}, false)", int64="power({0}, {1}, true)"),
    "neg": _both(np.negative, "-{0}", int64="checked_subtract(0, {0})"),
    "abs": _both(np.abs, "abs({0})", int64="{0} < 0 ? checked_subtract(0, {0}) : {0}"),
    "sign": Row(np.sign, "isnan({0}) ? {0} : sign({0})", "sign({0})"),
    "min": _both(np.minimum, "minimum({0}, {1})"),
    "max": _both(np.maximum, "maximum({0}, {1})"),
    "floor": Row(np.floor, "floor({0})", "{0}"),
    "ceil": Row(np.ceil, "ceil({0})", "{0}"),
    "round": Row(np.round, "roundEven({0})", "{0}"),
    "round_to_half": Row(lambda x: x.astype(np.float16), "round_to_half({0})"),
    "round_off_bits": Row(
        _round_off_bits,
        "intBitsToFloat((floatBitsToInt({0}) + (1 << (int({1}) - 1)) - 1 + ((floatBitsToInt({0}) >> int({1})) & 1))"
        " & -(1 << int({1})))",
    ),
    "float_to_bits": Row(lambda x: x.astype(F32).view(I32), "floatBitsToInt({0})", result=I32),
    "bits_to_float": Row(lambda x: x.astype(I32).view(F32), ints="intBitsToFloat({0})", result=F32),
    # Roots, exponentials and logarithms
    "sqrt": Row(np.sqrt, "square_root({0})"),
    "exp": Row(np.exp, "exponential({0})"),
    "expm1": Row(np.expm1, "exp_m1({0})"),
    "log": Row(np.log, "logarithm({0})"),
    "log1p": Row(np.log1p, "log_1p({0})"),
    # Circular and hyperbolic functions
    "sin": _special(np.sin, "sine_cosine({0}).x"),
    "cos": _special(np.cos, "sine_cosine({0}).y"),
    "tan": _special(np.tan, "tangent({0})"),
    "asin": _special(np.arcsin, "arc_sine({0})"),
    "acos": _special(np.arccos, "arc_cosine({0})"),
    "atan": _special(np.arctan, "arc_tangent({0})"),
    "atan2": _special(np.arctan2, "arc_tangent({0}, {1})"),
    "sinh": _special(np.sinh, "hyperbolic_sine({0})"),
    "cosh": _special(np.cosh, "hyperbolic_cosine({0})"),
    "tanh": Row(np.tanh, "hyperbolic_tangent({0})"),
    "asinh": _special(np.arcsinh, "area_sine({0})"),
    "acosh": _special(np.arccosh, "area_cosine({0})"),
    "atanh": _special(np.arctanh, "area_tangent({0})"),
    # Activations
    "erf": _special(_exact(math.erf), "error_function({0})"),
    "gelu": _special(_exact(lambda x: x / 2 * math.erfc(-x / math.sqrt(2))), "gelu({0})"),
    "gelu_tanh": _special(_gelu_tanh, "gelu_tanh({0})"),
    "sigmoid": Row(_sigmoid, "1.0 / (1.0 + exponential(-{0}))"),
    "softplus": Row(lambda x: np.logaddexp(0, x), "maximum({0}, 0.0) + log_1p(exponential(-abs({0})))"),
    "leaky_relu": Row(
        lambda x, slope: np.where(x < 0, x * slope, x),
        "{0} < 0.0 ? {0} * {1} : {0}",
        "{0} < 0 ? {0} * {1} : {0}",
        int64="{0} < 0 ? checked_multiply({0}, {1}) : {0}",
    ),
    # Quantized numbers, with the same bits on every GPU
    "rescale": _fixed_point(fixed_point_numpy.rescale, ints="rescale({0}, {1}, {2})"),
    "rescale_once": _fixed_point(fixed_point_numpy.rescale_once, ints="rescale_once({0}, {1}, {2})"),
    "exact_quotient": _fixed_point(np.divide, floats="exact_quotient({0}, {1})"),
    "rounded_quotient": _fixed_point(fixed_point_numpy.rounded_quotient, floats="rounded_quotient({0}, {1}, {2})"),
    "whole_steps": _fixed_point(fixed_point_numpy.whole_steps, floats="whole_steps({0}, {1})"),
    "refuse_nan": Row(np.asarray, "refuse_nan({0})", fault=NAN_QUANTIZED),
    # Tests and logic
    "less": _both(np.less, "int({0} < {1})", predicate=True),
    "less_equal": _both(np.less_equal, "int({0} <= {1})", predicate=True),
    "equal": _both(np.equal, "int({0} == {1})", predicate=True),
    "is_nan": Row(np.isnan, "int(isnan({0}))", predicate=True),
    "is_inf": Row(np.isinf, "int(isinf({0}))", predicate=True),
    "not": Row(np.logical_not, ints="int({0} == 0)", predicate=True),
    "and": Row(np.bitwise_and, ints="{0} & {1}"),
    "or": Row(np.bitwise_or, ints="{0} | {1}"),
    "xor": Row(np.bitwise_xor, ints="{0} ^ {1}"),
    "shift_right": Row(np.right_shift, ints="{0} >> {1}"),
    "select": _both(lambda a, b, condition: np.where(condition, a, b), "{2} != 0 ? {0} : {1}"),
}

_BY_NAME: dict[str, Operation] = {operation: operation for operation in ELEMENTWISE}


def operation_named(name: str) -> Operation:
    """Return the row's name for a file format's operator that has the same name, in upper or lower case."""
    return _BY_NAME[name.lower()]
