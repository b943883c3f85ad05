"""ACL's quantization on the host: real = (integer - offset) * scale, in float32 arithmetic."""

from enum import Enum

import numpy as np
from numpy.typing import ArrayLike

from ..core.errors import require
from ..core.types import F32, I64, convert, normalize_axis, require_kind, require_whole
from ..runtime.quantization_info import QuantizationInfo, UniformQuantizationInfo, as_float32, checked_scales


class RoundingPolicy(Enum):
    """How a quotient is rounded to a code: towards zero, or to the nearest with ties away from zero or to even."""

    TO_ZERO = 0
    TO_NEAREST_UP = 1  # ties go away from zero
    TO_NEAREST_EVEN = 2


Info = QuantizationInfo | UniformQuantizationInfo
Codes = np.ndarray | int
Reals = np.ndarray | float
_UP = RoundingPolicy.TO_NEAREST_UP


def quantize_qasymm8(value: ArrayLike, qinfo: Info, rounding_policy: RoundingPolicy = _UP) -> Codes:
    """Return the uint8 codes of a number or an array, computed on the host.

    It divides by the scale in float32, rounds, adds the offset and saturates. A number gives an int. NaN, or a scale
    that is 0 or not finite, is an error. The other `quantize_` functions do the same.
    """
    return _quantize(value, *_uniform(qinfo), np.uint8, rounding_policy)


def quantize_qasymm8_signed(value: ArrayLike, qinfo: Info, rounding_policy: RoundingPolicy = _UP) -> Codes:
    """Return the int8 codes of a number or an array, as `quantize_qasymm8` does for uint8."""
    return _quantize(value, *_uniform(qinfo), np.int8, rounding_policy)


def quantize_qasymm16(value: ArrayLike, qinfo: Info, rounding_policy: RoundingPolicy = _UP) -> Codes:
    """Return the uint16 codes of a number or an array, as `quantize_qasymm8` does for uint8."""
    return _quantize(value, *_uniform(qinfo), np.uint16, rounding_policy)


def quantize_qsymm8(value: ArrayLike, qinfo: Info, rounding_policy: RoundingPolicy = _UP) -> Codes:
    """Return the int8 codes of a number or an array, as `quantize_qasymm8` does but with no offset."""
    return _quantize(value, _uniform(qinfo)[0], 0, np.int8, rounding_policy)


def quantize_qsymm16(value: ArrayLike, qinfo: Info, rounding_policy: RoundingPolicy = _UP) -> Codes:
    """Return the int16 codes of a number or an array, as `quantize_qasymm8` does but with no offset."""
    return _quantize(value, _uniform(qinfo)[0], 0, np.int16, rounding_policy)


def quantize_qsymm8_per_channel(
    value: ArrayLike,
    qinfo: QuantizationInfo,
    channel_id: int = 0,
    rounding_policy: RoundingPolicy = _UP,
    *,
    axis: int | None = None,
) -> Codes:
    """Return int8 codes at the scale of channel `channel_id` or, given a NumPy `axis`, at each channel's own scale."""
    return _quantize(value, _channel_scales(value, qinfo, channel_id, axis), 0, np.int8, rounding_policy)


def dequantize_qasymm8(value: ArrayLike, qinfo: Info) -> Reals:
    """Return `(value - offset) * scale` for uint8 codes: a float32 array, or a float for a number."""
    return _dequantize(value, *_uniform(qinfo), np.uint8)


def dequantize_qasymm8_signed(value: ArrayLike, qinfo: Info) -> Reals:
    """Return `(value - offset) * scale` for int8 codes: a float32 array, or a float for a number."""
    return _dequantize(value, *_uniform(qinfo), np.int8)


def dequantize_qasymm16(value: ArrayLike, qinfo: Info) -> Reals:
    """Return `(value - offset) * scale` for uint16 codes: a float32 array, or a float for a number."""
    return _dequantize(value, *_uniform(qinfo), np.uint16)


def dequantize_qsymm8(value: ArrayLike, qinfo: Info) -> Reals:
    """Return `value * scale` for int8 codes: a float32 array, or a float for a number."""
    return _dequantize(value, _uniform(qinfo)[0], 0, np.int8)


def dequantize_qsymm16(value: ArrayLike, qinfo: Info) -> Reals:
    """Return `value * scale` for int16 codes: a float32 array, or a float for a number."""
    return _dequantize(value, _uniform(qinfo)[0], 0, np.int16)


def dequantize_qsymm8_per_channel(
    value: ArrayLike, qinfo: QuantizationInfo, channel_id: int = 0, *, axis: int | None = None
) -> Reals:
    """Return int8 codes times the scale of channel `channel_id` or, given a NumPy `axis`, times each channel's own."""
    return _dequantize(value, _channel_scales(value, qinfo, channel_id, axis), 0, np.int8)


def dequantize(value: ArrayLike, scale: float, offset: int = 0) -> Reals:
    """Return `(value - offset) * scale` for integers that fit an int32: a float32 array, or a float for a number."""
    return _dequantize(value, *_uniform(UniformQuantizationInfo(scale, offset)), np.int32)


def _uniform(qinfo: Info) -> tuple[float, int]:
    if isinstance(qinfo, QuantizationInfo):
        qinfo = qinfo.uniform()
    require(isinstance(qinfo, UniformQuantizationInfo), f"qinfo is {qinfo!r}; give a QuantizationInfo(scale, offset)")
    return qinfo.scale, qinfo.offset


def _channel_scales(value: ArrayLike, qinfo: QuantizationInfo, channel_id: int, axis: int | None) -> ArrayLike:
    scales = require_kind(qinfo, QuantizationInfo, "qinfo").scale()
    if axis is None:
        require_whole(channel_id, "channel_id")
        require(channel_id < len(scales), f"there is no channel {channel_id} among {len(scales)} scales")
        return scales[channel_id]
    require(channel_id == 0, "give channel_id or axis, not both")
    shape = np.shape(value)[normalize_axis(axis, np.ndim(value)) :]
    require(shape[0] == len(scales), f"axis {axis} has {shape[0]} channels, but there are {len(scales)} scales")
    return np.reshape(scales, (-1, *(1,) * (len(shape) - 1)))


def _quantize(value: ArrayLike, scale: ArrayLike, offset: int, dtype: type, policy: RoundingPolicy) -> Codes:
    """Return the codes: an array of `dtype` for an array, and an int for a number."""
    require_kind(policy, RoundingPolicy, "rounding_policy")
    value = as_float32(value, "the value")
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


def _dequantize(value: ArrayLike, scale: ArrayLike, offset: int, dtype: type) -> Reals:
    """Return the real values: a float32 array for an array, and a float for a number."""
    steps = convert(value, np.dtype(dtype), "the value").astype(I64) - offset
    with np.errstate(over="ignore"):
        result = steps.astype(F32) * checked_scales(scale)
    return result if result.ndim else float(result)
