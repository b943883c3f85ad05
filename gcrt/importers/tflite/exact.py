"""Translators of element-wise operators and softmax between 8-bit tensors, with LiteRT's integer arithmetic.

LiteRT works some factors out in float32 and others in float64. So does this, as the last bit can decide a tie.
"""

from collections.abc import Callable

import numpy as np

from ...compiler.nodes import Tensor, constant
from ...compiler.ops.integer import FixedSoftmax
from ...core import fixed_point
from ...core.errors import require
from ...core.fixed_point import multiplier_and_shift, rescale
from ...core.fixed_point_numpy import fraction_product, rounding_shift
from ...core.formula import Formula
from ...core.types import I32
from ...kernels.reductions.softmax_fixed import MAX_FIXED_SOFTMAX
from ...layers import normalization
from ...layers.coded import Coded
from .builder import TFLiteBuilder
from .elementwise import RELUS, UNARY
from .registry import Translators

exact = Translators()

single = np.float32


@exact("ADD", "SUB")
def add(b: TFLiteBuilder, x: Tensor, y: Tensor) -> Tensor:
    first = b.encoding(0)
    second = b.encoding(1)
    out = b.result_encoding()
    subtract = b.operator.type == "SUB"
    return b.map(lambda x, y: fixed_point.add(x, first, y, second, out, subtract), x, y)


@exact("MUL")
def multiply(b: TFLiteBuilder, x: Tensor, y: Tensor) -> Tensor:
    return b.map(lambda x, y: fixed_point.multiply(x, b.encoding(0), y, b.encoding(1), b.result_encoding()), x, y)


@exact("SQUARED_DIFFERENCE")
def squared_difference(b: TFLiteBuilder, x: Tensor, y: Tensor) -> Tensor:
    def formula(x: Formula, y: Formula) -> Formula:
        x, y, scale = fixed_point.aligned(x, b.encoding(0), y, b.encoding(1), 7)
        difference = x - y
        return b.result_encoding().requantize(difference * difference, scale * scale)

    return b.map(formula, x, y)


@exact("QUANTIZE")
def requantize(b: TFLiteBuilder, x: Tensor) -> Tensor:
    source = b.encoding()
    return b.map(lambda x: b.result_encoding().requantize(source.centered(x), source.scale), x)


def _ratio(b: TFLiteBuilder, times: float = 1) -> float:
    """Return the factor from steps of the first input to steps of the result, worked out in float32."""
    return float(single(b.encoding().scale) * single(times) / single(b.result_encoding().scale))


@exact(*RELUS)
def relu(b: TFLiteBuilder, x: Tensor) -> Tensor:
    out = b.result_encoding().clipped(*RELUS[b.operator.type])
    return b.map(lambda x: out.saturate(rescale(b.encoding().centered(x), _ratio(b))), x)


@exact("ABS")
def absolute(b: TFLiteBuilder, x: Tensor) -> Tensor:
    def formula(x: Formula) -> Formula:
        size = b.encoding().centered(x).apply("abs")
        return b.result_encoding().saturate(rescale(size, _ratio(b)))

    return b.map(formula, x)


def _leak(b: TFLiteBuilder, x: Formula, slope: Formula | int, slope_scale: float) -> Formula:
    x = b.encoding().centered(x)
    negative = rescale(x * slope, _ratio(b, slope_scale))
    positive = rescale(x, _ratio(b))
    return b.result_encoding().saturate(negative.apply("select", positive, x.apply("less", 0)))


@exact("LEAKY_RELU")
def leaky_relu(b: TFLiteBuilder, x: Tensor, *, alpha: float = 0) -> Tensor:
    return b.map(lambda x: _leak(b, x, 1, alpha), x)


@exact("PRELU")
def prelu(b: TFLiteBuilder, x: Tensor, slopes: Tensor) -> Tensor:
    slope = b.encoding(1)
    return b.map(lambda x, slopes: _leak(b, x, slope.centered(slopes), slope.scale), x, slopes)


@exact("HARD_SWISH")
def hard_swish(b: TFLiteBuilder, x: Tensor) -> Tensor:
    """Multiply x by a gate from 0 to 1, both in 16 bits. As a formula, this fuses into the convolution before it."""
    source, out = b.encoding(), b.result_encoding()

    def times(x: Formula, factor: float) -> tuple[Formula, int]:
        """Return x times the 16-bit multiplier of `factor`, and the shift that is left to do."""
        multiplier, shift = map(int, multiplier_and_shift(factor))
        return x.apply("rescale", min((multiplier + (1 << 15)) >> 16, 32767) << 16, 0), shift

    def shifted(x: Formula, bits: int) -> Formula:
        if bits < 0:
            return (x * 2).apply("rescale", 1 << 30, bits)
        return (x * (1 << min(bits, 15))).clip(-32768, 32767)

    def formula(x: Formula) -> Formula:
        x = source.centered(x) * 128
        step = single(source.scale) / 128
        value, value_shift = times(x, float(step / single(out.scale)))
        to_gate = float(step / single(3 / 32768))
        gate_shift = int(multiplier_and_shift(to_gate)[1])
        gate = times(shifted(x, gate_shift - 1) if gate_shift > 1 else x, to_gate)[0]
        gate = (shifted(gate, min(gate_shift, 1)) + 32768) / 2
        return out.saturate(shifted(gate * value / 32768, value_shift))

    return b.map(formula, x)


def _tabulate(b: TFLiteBuilder, x: Tensor, function: Callable[[Formula], Formula]) -> Tensor:
    out = b.result_encoding()
    steps = function(b.encoding().dequantize(Formula.input(0, x.dtype))) * float(1 / single(out.scale))
    return b.tabulate(x, out.saturate(fixed_point.whole_steps(steps, "away")).evaluate)


@exact("ELU", "EXP", "LOG", "LOGISTIC", "RSQRT", "TANH")
def transcendental(b: TFLiteBuilder, x: Tensor) -> Tensor:
    return _tabulate(b, x, UNARY[b.operator.type])


@exact("SQRT")
def square_root(b: TFLiteBuilder, x: Tensor) -> Tensor:
    """Truncate the root, as LiteRT does, where other functions are rounded."""
    root = b.encoding().dequantize(Formula.input(0, x.dtype)).apply("sqrt")
    return b.tabulate(x, b.result_encoding().quantize(root, "zero").evaluate)


@exact("GELU")
def gelu(b: TFLiteBuilder, x: Tensor, *, approximate: bool = False) -> Tensor:
    return _tabulate(b, x, lambda x: x.apply("gelu_tanh" if approximate else "gelu"))


@exact("SOFTMAX")
def softmax(b: TFLiteBuilder, x: Tensor, *, beta: float = 0) -> Tensor:
    source, out = b.encoding(), b.result_encoding()
    require(x.rank, "a softmax needs at least one axis")
    if x.shape[-1] <= MAX_FIXED_SOFTMAX and abs(256 * out.scale - 1) < 1e-3 and beta * source.scale >= 2**-26:
        return b.map(out.saturate, b.add(FixedSoftmax(), x, constant(_exponentials(beta * source.scale), I32)))
    return normalization.softmax(b, Coded(x, source), [-1], beta, out)


def _exponentials(step: float) -> np.ndarray:
    """Return exp(-step * d) for d up to 255, with 31 fractional bits, as LiteRT's fixed-point library has it.

    The argument has 26 fractional bits. Its part below a quarter goes through a series around -1/8, and each bit above
    multiplies by a constant.
    """

    def fraction(value: float) -> int:
        return round(value * 2**31)

    multiplier, shift = map(int, multiplier_and_shift(min(step, 31.5) / 16))
    distance = np.arange(256)
    shift = shift + 30
    argument = fraction_product(-np.minimum(distance << shift, 31 << 26), multiplier)
    small = (argument & ((1 << 24) - 1)) - (1 << 24)
    x = (small << 5) + (1 << 28)
    square = fraction_product(x, x)
    higher = rounding_shift(fraction_product(square, square), 2) + fraction_product(square, x)
    series = x + rounding_shift(fraction_product(higher, fraction(1 / 3)) + square, 1)
    result = fraction(np.exp(-1 / 8)) + fraction_product(fraction(np.exp(-1 / 8)), series)
    for bit in range(24, 31):
        factor = fraction(np.exp(-(2.0 ** (bit - 26))))
        result = np.where((small - argument) >> bit & 1, fraction_product(result, factor), result)
    return np.where(argument == 0, 2**31 - 1, np.where(distance << shift > 31 << 26, 0, result))
