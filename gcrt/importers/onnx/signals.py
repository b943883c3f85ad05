"""Translators of Fourier transforms, and of their windows."""

import math

import numpy as np

from ...compiler.nodes import Tensor, constant
from ...core.errors import require
from ...core.formula import Formula
from ...core.types import F32, Spec, normalize_axis
from ...layers import fourier
from ...layers.windows import windows_along
from .builder import OnnxBuilder
from .registry import Translators
from .values import dtype_of

translates = Translators()


@translates("DFT")
def dft(
    b: OnnxBuilder,
    x: Tensor,
    given_length: Tensor | None = None,
    given_axis: Tensor | None = None,
    *,
    axis: int | None = None,
    inverse: int = 0,
    onesided: int = 0,
) -> Tensor:
    """The length's prime factors must be at most 2,048. Each new length is compiled anew."""
    if given_axis:
        axis = b.integer(given_axis)
    elif axis is None:
        axis = -2 if b.opset >= 20 else 1
    along = normalize_axis(axis, x.rank)
    require(along < x.rank - 1, f"the last axis of {x.shape} holds the parts of a number, and cannot be transformed")
    signal = b.move_axis(x, along, -2)
    own_length = 2 * (x.shape[along] - 1) if inverse and onesided else x.shape[along]
    length = b.integer(given_length) if given_length else own_length
    if inverse and onesided:
        result = fourier.real_inverse(b, signal, length)
    else:
        bins = length // 2 + 1 if onesided else length
        result = fourier.transform(b, b.with_length(signal, -2, length), bins, bool(inverse))
    return b.cast(b.move_axis(result, -2, along), x.dtype)


@translates("STFT")
def stft(
    b: OnnxBuilder,
    signal: Tensor,
    step: Tensor,
    window: Tensor | None = None,
    given_length: Tensor | None = None,
    *,
    onesided: int = 1,
) -> Tensor:
    signal = b.unsqueeze(signal, [2]) if signal.rank == 2 else signal  # as PyTorch exports it
    require(signal.rank == 3, f"the signal must be (batch, samples, 1 or 2), not {signal.shape}")
    own_length = window.spec.size if window else signal.shape[1]
    length = b.integer(given_length) if given_length else own_length
    hop = b.integer(step)
    require(0 < length <= signal.shape[1] and hop > 0, f"{signal.shape} has no frames of {length}, {hop} apart")
    pieces = windows_along(b, signal, 1, length, hop)
    if window:
        pieces = b.apply("mul", pieces, b.along(window, 2, pieces))
    return b.cast(fourier.transform(b, pieces, length // 2 + 1 if onesided else length), signal.dtype)


@translates("HannWindow", "BlackmanWindow")
def fixed_window(b: OnnxBuilder, size: Tensor, *, output_datatype: int = 1, periodic: int = 1) -> Tensor:
    factors = (0.5, -0.5, 0) if b.op_type == "HannWindow" else (0.42, -0.5, 0.08)
    return _cosine_window(b, size, factors, output_datatype, periodic)


@translates("HammingWindow")
def hamming_window(
    b: OnnxBuilder,
    size: Tensor,
    *,
    alpha: float = 0.54,
    beta: float = 0.46,
    output_datatype: int = 1,
    periodic: int = 1,
) -> Tensor:
    factors = (alpha, -beta, 0) if b.opset >= 29 else (25 / 46, -21 / 46, 0)
    return _cosine_window(b, size, factors, output_datatype, periodic)


def _cosine_window(
    b: OnnxBuilder, size: Tensor, factors: tuple[float, ...], output_datatype: int, periodic: int
) -> Tensor:
    level, first, second = factors  # of 1, cos(t) and cos(2t)
    count = b.integer(size)

    def weight(place: Formula) -> Formula:
        angle = place * math.tau / Formula.constant(count if periodic else count - 1)
        return (angle.apply("cos") * first + (angle * 2).apply("cos") * second + level).cast(dtype_of(output_datatype))

    return b.map(weight, b.iota(count, F32))


@translates("MelWeightMatrix")
def mel_weight_matrix(
    b: OnnxBuilder, bands: Tensor, length: Tensor, rate: Tensor, low: Tensor, high: Tensor, *, output_datatype: int = 1
) -> Tensor:
    """The host makes the table, so the inputs are read as sizes are."""
    count, samples, per_second = (int(b.integer(x)) for x in (bands, length, rate))
    lowest, highest = (float(b.value(x).item()) for x in (low, high))
    require(min(count, samples, per_second) > 0 and 0 <= lowest <= highest < math.inf, "the bands are malformed")
    b.require_fits(Spec((samples // 2 + 1, count), F32))
    first, end = (2595 * math.log10(1 + hertz / 700) for hertz in (lowest, highest))
    mels = np.linspace(first, end, count + 2, endpoint=False)
    edges = (samples + 1) * 700 * (10 ** (mels / 2595) - 1) // per_second
    bins = np.arange(samples // 2 + 1)[:, None]
    left, centre, right = edges[:-2], edges[1:-1], edges[2:]
    rising = (bins - left) / np.maximum(centre - left, 1)
    falling = (right - bins) / np.maximum(right - centre, 1)
    slopes = np.where(bins < centre, rising, falling)
    return constant(np.where(bins == centre, 1, slopes.clip(0)), dtype_of(output_datatype))
