"""ACL's quantization on the host: real = (integer - offset) * scale, in float32 arithmetic."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np

from .errors import InvalidArgumentError, require
from .types import F32, I32, I64, convert, normalize_axis, require_kind, require_whole


class RoundingPolicy(Enum):
    TO_ZERO = 0
    TO_NEAREST_UP = 1  # ties go away from zero
    TO_NEAREST_EVEN = 2


@dataclass
class UniformQuantizationInfo:
    """One scale and one offset for a whole tensor."""

    scale: float = 0.0
    offset: int = 0

    def __post_init__(self) -> None:
        require(np.ndim(self.scale) == np.ndim(self.offset) == 0, "use QuantizationInfo for per-channel values")
        self.scale, self.offset = _floats(self.scale, "scale").item(), convert(self.offset, I32, "offset").item()

    def empty(self) -> bool:
        return self.scale == 0 and self.offset == 0


class QuantizationInfo:
    """`()`, `(scale)`, `(scale, offset)`, or lists of them with one entry per channel."""

    def __init__(self, scale: float | Sequence[float] = (), offset: int | Sequence[int] = ()) -> None:
        scales, offsets = _floats(scale, "scale"), convert(offset, I32, "offset")
        require(max(scales.ndim, offsets.ndim) <= 1, "scale and offset must be numbers or flat lists")
        require(
            offsets.size in (0, 1, scales.size),
            f"there are {scales.size} scales and {offsets.size} offsets; give one offset, or one for each scale",
        )
        self._scale, self._offset = tuple(scales.ravel().tolist()), tuple(offsets.ravel().tolist())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, QuantizationInfo) and (self._scale, self._offset) == (other._scale, other._offset)

    def __hash__(self) -> int:
        return hash((self._scale, self._offset))

    def __repr__(self) -> str:
        return f"QuantizationInfo({self.scale()}, {self.offset()})"

    def scale(self) -> list[float]:
        return list(self._scale)

    def offset(self) -> list[int]:
        return list(self._offset)

    def empty(self) -> bool:
        return not self._scale and not self._offset

    def uniform(self) -> UniformQuantizationInfo:
        """The first scale and the first offset, each 0 where there is none."""
        return UniformQuantizationInfo((*self._scale, 0.0)[0], (*self._offset, 0)[0])


Info = QuantizationInfo | UniformQuantizationInfo
_UP = RoundingPolicy.TO_NEAREST_UP


def quantize_qasymm8(value: Any, qinfo: Info, rounding_policy: RoundingPolicy = _UP) -> Any:
    return _quantize(value, *_uniform(qinfo), np.uint8, rounding_policy)


def quantize_qasymm8_signed(value: Any, qinfo: Info, rounding_policy: RoundingPolicy = _UP) -> Any:
    return _quantize(value, *_uniform(qinfo), np.int8, rounding_policy)


def quantize_qasymm16(value: Any, qinfo: Info, rounding_policy: RoundingPolicy = _UP) -> Any:
    return _quantize(value, *_uniform(qinfo), np.uint16, rounding_policy)


def quantize_qsymm8(value: Any, qinfo: Info, rounding_policy: RoundingPolicy = _UP) -> Any:
    return _quantize(value, _uniform(qinfo)[0], 0, np.int8, rounding_policy)


def quantize_qsymm16(value: Any, qinfo: Info, rounding_policy: RoundingPolicy = _UP) -> Any:
    return _quantize(value, _uniform(qinfo)[0], 0, np.int16, rounding_policy)


def quantize_qsymm8_per_channel(
    value: Any,
    qinfo: QuantizationInfo,
    channel_id: int = 0,
    rounding_policy: RoundingPolicy = _UP,
    *,
    axis: int | None = None,
) -> Any:
    """With the scale of channel `channel_id`; or, given a NumPy `axis`, each channel along it with its own."""
    return _quantize(value, _channel_scales(value, qinfo, channel_id, axis), 0, np.int8, rounding_policy)


def dequantize_qasymm8(value: Any, qinfo: Info) -> Any:
    return _dequantize(value, *_uniform(qinfo), np.uint8)


def dequantize_qasymm8_signed(value: Any, qinfo: Info) -> Any:
    return _dequantize(value, *_uniform(qinfo), np.int8)


def dequantize_qasymm16(value: Any, qinfo: Info) -> Any:
    return _dequantize(value, *_uniform(qinfo), np.uint16)


def dequantize_qsymm8(value: Any, qinfo: Info) -> Any:
    return _dequantize(value, _uniform(qinfo)[0], 0, np.int8)


def dequantize_qsymm16(value: Any, qinfo: Info) -> Any:
    return _dequantize(value, _uniform(qinfo)[0], 0, np.int16)


def dequantize_qsymm8_per_channel(
    value: Any, qinfo: QuantizationInfo, channel_id: int = 0, *, axis: int | None = None
) -> Any:
    return _dequantize(value, _channel_scales(value, qinfo, channel_id, axis), 0, np.int8)


def dequantize(value: Any, scale: float, offset: int = 0) -> Any:
    """(value - offset) * scale, for integers of any type."""
    return _dequantize(value, *_uniform(UniformQuantizationInfo(scale, offset)), np.int32)


def checked_scales(scales: Any) -> np.ndarray:
    scales = _floats(scales, "scale")
    if (bad := ~np.isfinite(scales) | (scales == 0)).any():
        raise InvalidArgumentError(
            f"the scale is {scales[bad][0]}; give one that is finite and not 0, as in QuantizationInfo(1 / 255, 0)"
        )
    return scales


def _floats(values: Any, name: str) -> np.ndarray:
    """As float32, where what is too large becomes infinite."""
    array = np.asarray(values)
    require(array.dtype.kind in "biuf", f"{name} holds {array.dtype}; give numbers")
    with np.errstate(over="ignore"):
        return array.astype(F32)


def _uniform(qinfo: Info) -> tuple[float, int]:
    if isinstance(qinfo, QuantizationInfo):
        qinfo = qinfo.uniform()
    require(isinstance(qinfo, UniformQuantizationInfo), f"qinfo is {qinfo!r}; give a QuantizationInfo(scale, offset)")
    return qinfo.scale, qinfo.offset


def _channel_scales(value: Any, qinfo: QuantizationInfo, channel_id: int, axis: int | None) -> Any:
    scales = require_kind(qinfo, QuantizationInfo, "qinfo").scale()
    if axis is None:
        require_whole(channel_id, "channel_id")
        require(channel_id < len(scales), f"there is no channel {channel_id} among {len(scales)} scales")
        return scales[channel_id]
    require(channel_id == 0, "give channel_id or axis, not both")
    shape = np.shape(value)[normalize_axis(axis, np.ndim(value)) :]
    require(shape[0] == len(scales), f"axis {axis} has {shape[0]} channels, but there are {len(scales)} scales")
    return np.reshape(scales, (-1, *(1,) * (len(shape) - 1)))


def _quantize(value: Any, scale: Any, offset: int, dtype: type, policy: RoundingPolicy) -> Any:
    """An array of `dtype` for an array, an int for a number."""
    require_kind(policy, RoundingPolicy, "rounding_policy")
    value = _floats(value, "the value")
    require(not np.isnan(value).any(), "NaN cannot be quantized; replace it first, as with numpy.nan_to_num")
    with np.errstate(over="ignore", under="ignore"):
        ratio = (value / checked_scales(scale)).astype(np.float64)  # wide enough to add a half exactly
    if policy is RoundingPolicy.TO_NEAREST_EVEN:
        rounded = np.rint(ratio)
    else:
        rounded = np.trunc(ratio + np.copysign(0.5, ratio) if policy is _UP else ratio)
    limits = np.iinfo(dtype)
    result = np.clip(rounded + offset, limits.min, limits.max).astype(dtype)
    return result if result.ndim else int(result)


def _dequantize(value: Any, scale: Any, offset: int, dtype: type) -> Any:
    """A float32 array for an array, a float for a number."""
    steps = convert(value, np.dtype(dtype), "the value").astype(I64) - offset
    with np.errstate(over="ignore"):
        result = steps.astype(F32) * checked_scales(scale)
    return result if result.ndim else float(result)
