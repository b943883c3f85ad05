"""Tensors whose elements stand for real numbers: floats as they are, and integer codes through an `Encoding`."""

from typing import NamedTuple

from ..compiler.builder import Builder
from ..compiler.nodes import Tensor
from ..core.fixed_point import Encoding
from ..core.formula import Formula
from ..core.types import F32


class Coded(NamedTuple):
    """A tensor of floats, or of integer codes with the `encoding` that gives their real values."""

    tensor: Tensor
    encoding: Encoding | None = None

    def real(self, element: Formula) -> Formula:
        """Return the float32 that an element stands for."""
        return self.encoding.dequantize(element) if self.encoding else element.cast(F32)

    def has_codes_of(self, other: Encoding | None) -> bool:
        """Tell whether the elements would mean the same under the encoding `other`."""
        if self.encoding is None or other is None:
            return self.encoding is other
        return (self.encoding.scale, self.encoding.zero, self.encoding.dtype) == (other.scale, other.zero, other.dtype)

    def stored(self, value: Formula, out: Encoding | None) -> Formula:
        """Turn a float32 result into codes of `out`, or else into this tensor's type if that is a float."""
        if out:
            return out.quantize(value)
        return value if self.encoding else value.cast(self.tensor.dtype)


def real(b: Builder, x: Coded) -> Tensor:
    """Return the real values of x as float32."""
    return x.tensor if x.tensor.dtype == F32 else b.map(x.real, x.tensor)


def stored(b: Builder, values: Tensor, like: Coded, out: Encoding | None) -> Tensor:
    """Apply `Coded.stored` to a whole tensor."""
    if out is None and like.tensor.dtype == values.dtype:
        return values
    return b.map(lambda value: like.stored(value, out), values)
