"""Translators of RFFT2D and what follows it. A complex tensor has a last axis more, for its two parts."""

from ...compiler.nodes import Tensor
from ...core.errors import require
from ...layers import fourier
from .builder import TFLiteBuilder
from .registry import Translators

translates = Translators()


@translates("RFFT2D")
def rfft2d(b: TFLiteBuilder, x: Tensor, lengths: Tensor) -> Tensor:
    """Its result may be rearranged, and must become real before it leaves the model."""
    require(x.rank >= 2 and lengths.spec.size == 2, f"{x.shape} cannot be transformed along two axes")
    height, width = b.ints(lengths)
    signal = b.unsqueeze(b.with_length(b.with_length(x, -2, height), -1, width), [-1])
    rows = fourier.transform(b, signal, width // 2 + 1)
    return rows if height == 1 else b.move_axis(fourier.transform(b, b.move_axis(rows, -3, -2)), -2, -3)


@translates("REAL", "IMAG", "COMPLEX_ABS")
def real_part(b: TFLiteBuilder, x: Tensor) -> Tensor:
    require(b.entry(0).is_complex, "the input must be complex")
    real, imaginary = b.parts(x)
    if b.operator.type == "COMPLEX_ABS":
        return b.map(lambda real, imaginary: (real * real + imaginary * imaginary).apply("sqrt"), real, imaginary)
    return real if b.operator.type == "REAL" else imaginary
