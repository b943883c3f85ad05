"""Translators of element-wise operators."""

import math
from collections.abc import Callable
from functools import reduce

import numpy as np

from ...compiler.nodes import Tensor, constant
from ...core.elementwise import Operation, operation_named
from ...core.errors import require
from ...core.fixed_point import Encoding, saturating_cast
from ...core.formula import Formula
from ...core.types import BOOL, F32, I32
from ...layers import casting
from ...layers.activations import clipping, hard_swish
from .builder import TFLiteBuilder
from .registry import Translators

translates = Translators()

RELUS = {"RELU": (0, math.inf), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1), "RELU_0_TO_1": (0, 1)}


def _row(name: Operation) -> Callable[..., Formula]:
    return lambda x, *others: x.apply(name, *others)


def _square(x: Formula) -> Formula:
    return x * x


def _rows_named(*types: str) -> dict[str, Callable[..., Formula]]:
    """Return the formulas of operators that are a row of the element-wise table under the same name."""
    return {name: _row(operation_named(name)) for name in types}


UNARY = _rows_named("ABS", "CEIL", "COS", "EXP", "FLOOR", "LOG", "NEG", "ROUND", "SIGN", "SIN", "SQRT", "TANH") | {
    "ELU": lambda x: x.elu(1),
    "HARD_SWISH": hard_swish,
    "LOGICAL_NOT": _row("not"),
    "LOGISTIC": _row("sigmoid"),
    "RSQRT": lambda x: x.apply("sqrt").reciprocal(),
    "SQUARE": _square,
}
_BINARY = _rows_named("ADD", "ATAN2", "DIV", "EQUAL", "FLOOR_DIV", "LESS", "LESS_EQUAL", "MUL", "POW", "SUB") | {
    "BITWISE_XOR": _row("xor"),
    "RIGHT_SHIFT": lambda x, count: x.apply("shift_right", count.clip(0, 8 * x.dtype.itemsize - 1)),
    "FLOOR_MOD": _row("mod"),
    "GREATER": lambda x, y: y.apply("less", x),
    "GREATER_EQUAL": lambda x, y: y.apply("less_equal", x),
    "LOGICAL_AND": _row("and"),
    "LOGICAL_OR": _row("or"),
    "MAXIMUM": _row("max"),
    "MINIMUM": _row("min"),
    "NOT_EQUAL": lambda x, y: x.apply("equal", y).apply("not"),
    "PRELU": _row("leaky_relu"),
    "SQUARED_DIFFERENCE": lambda x, y: _square(x - y),
    "STABLEHLO_ADD": lambda x, y: x.apply("or" if x.dtype == BOOL else "add", y),
    "STABLEHLO_AND": _row("and"),
    "STABLEHLO_MAXIMUM": _row("max"),
    "STABLEHLO_MINIMUM": _row("min"),
    "STABLEHLO_MULTIPLY": _row("mul"),
    "STABLEHLO_OR": _row("or"),
    "STABLEHLO_SHIFT_LEFT": lambda x, count: x * Formula.constant(2, x.dtype).apply("pow", count),
}


@translates(*UNARY)
def unary(b: TFLiteBuilder, x: Tensor) -> Tensor:
    return b.map(UNARY[b.operator.type], x)


@translates(*_BINARY)
def binary(b: TFLiteBuilder, x: Tensor, y: Tensor) -> Tensor:
    return b.map(_BINARY[b.operator.type], x, y)


@translates("ADD_N")
def add_n(b: TFLiteBuilder, first: Tensor, *others: Tensor) -> Tensor:
    return reduce(lambda x, y: b.apply("add", x, y), others, first)


@translates(*RELUS)
def relu(b: TFLiteBuilder, x: Tensor) -> Tensor:
    return b.map(clipping(*RELUS[b.operator.type]).formula, x)


@translates("LEAKY_RELU")
def leaky_relu(b: TFLiteBuilder, x: Tensor, *, alpha: float = 0) -> Tensor:
    return b.map(lambda x: x.apply("leaky_relu", alpha), x)


@translates("GELU")
def gelu(b: TFLiteBuilder, x: Tensor, *, approximate: bool = False) -> Tensor:
    return b.apply("gelu_tanh" if approximate else "gelu", x)


@translates("SELECT", "SELECT_V2")
def select(b: TFLiteBuilder, condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    require(condition.dtype == BOOL, f"the condition must be bool, not {condition.dtype}")
    if b.operator.type == "SELECT" and condition.rank == 1:  # it chooses whole rows
        condition = b.unsqueeze(condition, range(1, x.rank))
    return b.apply("select", x, y, condition)


@translates("CAST", stored=True)
def cast(b: TFLiteBuilder, x: Tensor) -> Tensor:
    """Floats saturate, and integers wrap. A complex number gives its real part."""
    dtype = b.operator.outputs[0].dtype
    from_complex = b.entry(0).is_complex
    to_complex = b.operator.outputs[0].is_complex
    if from_complex and not to_complex:
        x = b.parts(x)[0]
    elif to_complex and not from_complex:
        x = b.with_length(b.unsqueeze(x, [-1]), -1, 2)
    if x.dtype.kind == "f" and dtype.kind in "iu":
        return b.map(lambda x: saturating_cast(x.cast(F32), dtype), x)
    return casting.convert(b, x, dtype)


@translates("BITCAST", stored=True)
def bit_cast(b: TFLiteBuilder, x: Tensor) -> Tensor:
    """Neither type may be float16, and the result may not be int64."""
    return casting.reinterpret(b, x, b.operator.outputs[0].dtype)


@translates("DEQUANTIZE", "QUANTIZE")
def convert(b: TFLiteBuilder, x: Tensor) -> Tensor:
    # Narrow integers are converted on the way into and out of every translator. That leaves float16 and int32.
    real = b.cast(b.real(x, 0), F32)
    return b.map(b.result_encoding().quantize, real) if b.operator.outputs[0].dtype == I32 else real


@translates("FAKE_QUANT")
def fake_quant(
    b: TFLiteBuilder, x: Tensor, *, min: float = 0, max: float = 0, num_bits: int = 0, narrow_range: bool = False
) -> Tensor:
    """The range moves so that zero is on a step."""
    require(2 <= num_bits <= 16 and min < max, f"cannot divide the range from {min} to {max} into {num_bits} bits")
    first = int(narrow_range)
    last = (1 << num_bits) - 1
    scale = (np.float32(max) - np.float32(min)) / np.float32(last - first)
    zero = int(np.clip(np.floor(first - np.float32(min) / scale + 0.5), first, last))
    encoding = Encoding(float(scale), zero, I32, (first, last))
    return b.map(lambda x: encoding.dequantize(encoding.quantize(x)), x)


@translates("BUCKETIZE")
def bucketize(b: TFLiteBuilder, x: Tensor, *, boundaries: list[float]) -> Tensor:
    require(boundaries == sorted(boundaries), "the boundaries must be in rising order")
    # A binary search, which finds one bit of the bucket's number at a time
    bits = len(boundaries).bit_length()
    lower_ends = np.full(1 << bits, np.inf, F32)
    lower_ends[1 : len(boundaries) + 1] = boundaries
    buckets = b.full(x.shape, 0, I32)
    for bit in reversed(range(bits)):
        higher = b.apply("add", buckets, constant(1 << bit, I32))
        falls_short = b.apply("less", b.cast(x, F32), b.gather(constant(lower_ends), higher))
        buckets = b.apply("select", buckets, higher, falls_short)
    return b.map(lambda bucket: bucket.apply("min", len(boundaries)), buckets)
