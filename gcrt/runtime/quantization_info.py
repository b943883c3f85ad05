"""ACL's description of what a tensor's integers stand for: real = (integer - offset) * scale."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core.errors import InvalidArgumentError, require
from ..core.types import F32, I32, convert


@dataclass
class UniformQuantizationInfo:
    """One scale and one offset for a whole tensor."""

    scale: float = 0.0
    offset: int = 0

    def __post_init__(self) -> None:
        require(np.ndim(self.scale) == np.ndim(self.offset) == 0, "use QuantizationInfo for per-channel values")
        self.scale = as_float32(self.scale, "scale").item()
        self.offset = convert(self.offset, I32, "offset").item()

    def empty(self) -> bool:
        """Return whether the scale and the offset are both 0."""
        return self.scale == 0 and self.offset == 0


class QuantizationInfo:
    """The scales and offsets of a quantized tensor, whose code `q` stands for `(q - offset) * scale`.

    The arguments are `()`, `(scale)` or `(scale, offset)`, as numbers or as lists with an entry for each channel.
    """

    def __init__(self, scale: float | Sequence[float] = (), offset: int | Sequence[int] = ()) -> None:
        scales = as_float32(scale, "scale")
        offsets = convert(offset, I32, "offset")
        require(max(scales.ndim, offsets.ndim) <= 1, "scale and offset must be numbers or flat lists")
        require(
            offsets.size in (0, 1, scales.size),
            f"there are {scales.size} scales and {offsets.size} offsets; give one offset, or one for each scale",
        )
        self._scale = tuple(scales.ravel().tolist())
        self._offset = tuple(offsets.ravel().tolist())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, QuantizationInfo) and (self._scale, self._offset) == (other._scale, other._offset)

    def __hash__(self) -> int:
        return hash((self._scale, self._offset))

    def __repr__(self) -> str:
        return f"QuantizationInfo({self.scale()}, {self.offset()})"

    def scale(self) -> list[float]:
        """Return the list of scales."""
        return list(self._scale)

    def offset(self) -> list[int]:
        """Return the list of offsets."""
        return list(self._offset)

    def empty(self) -> bool:
        """Return whether there is neither a scale nor an offset."""
        return not self._scale and not self._offset

    def uniform(self) -> UniformQuantizationInfo:
        """Return the first scale and the first offset, each 0 where there is none."""
        return UniformQuantizationInfo((*self._scale, 0.0)[0], (*self._offset, 0)[0])


def checked_scales(scales: object) -> np.ndarray:
    scales = as_float32(scales, "scale")
    if (bad := ~np.isfinite(scales) | (scales == 0)).any():
        raise InvalidArgumentError(
            f"the scale is {scales[bad][0]}; give one that is finite and not 0, as in QuantizationInfo(1 / 255, 0)"
        )
    return scales


def as_float32(values: object, name: str) -> np.ndarray:
    """Return `values` as float32, where what is too large becomes infinite."""
    array = np.asarray(values)
    require(array.dtype.kind in "biuf", f"{name} holds {array.dtype}; give numbers")
    with np.errstate(over="ignore"):
        return array.astype(F32)
