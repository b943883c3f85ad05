"""The sizes and the taps of a resized axis.

They follow the arithmetic of onnxruntime and of LiteRT exactly, because it decides which pixel a tie takes.
"""

import math
from collections.abc import Callable

import numpy as np

from . import sampling
from .sampling import Taps
from .types import F32, I32

_TIE = 1e-6  # how far a position may miss a half and still count as one, as in onnxruntime

_ROUNDINGS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "round_prefer_floor": lambda x: np.ceil(x.astype(np.float64) - 0.5 - _TIE),
    "round_prefer_ceil": lambda x: np.floor(x.astype(np.float64) + 0.5 + _TIE),
    "floor": np.floor,
    "ceil": np.ceil,
}


def is_usable_scale(scale: float) -> int:
    return int(1e-30 < scale < 2**31)


def scaled_size(size: int, scale: float) -> int:
    return int(F32.type(scale) * F32.type(size))


def rounded_size(size: int, scale: float) -> int:
    return math.floor(float(F32.type(scale) * F32.type(size)) + 0.5)


def nearest_taps(
    coordinates: str, size: int, count: int, scale: float, start: float, end: float, rounding: str
) -> Taps:
    """Return the taps of ONNX's Resize in its nearest mode. `start` and `end` are those of a crop."""
    at = _positions(coordinates, size, count, scale, start, end)
    return _cropped(sampling.nearest(_ROUNDINGS[rounding](at), size), coordinates, at, size)


def filtered_taps(
    coordinates: str,
    size: int,
    count: int,
    scale: float,
    start: float,
    end: float,
    mode: str,
    antialias: bool,
    clamp: bool,
    slope: float,
) -> Taps:
    """As `nearest_taps`, in the linear or the cubic mode."""
    at = _positions(coordinates, size, count, scale, start, end)
    stretch = max(1 / scale, 1) if antialias and count else 1
    if mode == "linear":
        taps = sampling.linear(at, size, stretch, clamp)
    else:
        taps = sampling.cubic(at, size, stretch, clamp, slope)
    return _cropped(taps, coordinates, at, size)


def upsampling_taps(size: int, count: int, scale: float, is_nearest: bool) -> Taps:
    """Return the taps of ONNX's Upsample, and of its Resize before opset 11."""
    at = _positions("asymmetric", size, count, scale)
    rounded = np.ceil(at) if scale < 1 else np.floor(at)
    return sampling.nearest(rounded, size) if is_nearest else sampling.linear(at, size)


def litert_nearest(extent: int, count: int, align_corners: bool, half_pixel_centers: bool) -> Taps:
    centres = _centres(extent, count, align_corners, half_pixel_centers).astype(np.float64)
    return sampling.nearest(np.floor(centres + 0.5 * align_corners), extent)


def litert_linear(extent: int, count: int, align_corners: bool, half_pixel_centers: bool) -> Taps:
    centres = _centres(extent, count, align_corners, half_pixel_centers)
    return sampling.linear(centres - 0.5 * half_pixel_centers, extent)


def litert_fixed_point(extent: int, count: int, align_corners: bool, half_pixel_centers: bool) -> Taps:
    """Return the taps of LiteRT's bilinear resize of int8, whose positions and weights are in 1024ths."""
    ends = align_corners and count > 1
    step = (1024 * (extent - ends) + (count - ends) // 2) // (count - ends)
    positions = sampling.outputs(count) * step + (step // 2 - 512) * half_pixel_centers
    indices, weights = sampling.linear(positions / 1024, extent)
    return Taps(indices, np.rint(1024 * np.asarray(weights)).astype(I32))


def _cropped(taps: Taps, coordinates: str, at: np.ndarray, size: int) -> Taps:
    return taps.filled((at < 0) | (at > size - 1)) if coordinates == "tf_crop_and_resize" else taps


def _positions(mode: str, size: int, count: int, scale: float, start: float = 0, end: float = 1) -> np.ndarray:
    """Return each output's position in the input, under one of ONNX's coordinate modes."""
    i = sampling.outputs(count, np.float32)
    if mode == "asymmetric":
        return i / scale
    if mode == "tf_half_pixel_for_nn":
        return (i + 0.5) / scale
    if mode in ("align_corners", "tf_crop_and_resize"):
        first, last, span = np.array([start, end, size - 1], F32)
        if count <= 1:
            return i + (0 if mode == "align_corners" else (first + last) / 2 * span)
        return first * span + i * (last - first) * span / (count - 1)
    if mode == "pytorch_half_pixel" and count == 1:
        return i
    if mode == "half_pixel_symmetric" and count:
        old, new, factor = np.array([size, count, scale], F32)
        offset = old / 2 * (1 - new / (factor * old))
        return (offset + (i.astype(np.float64) + 0.5) / factor - 0.5).astype(F32)
    return (i + 0.5) / scale - 0.5


def _centres(extent: int, count: int, align_corners: bool, half_pixel_centers: bool) -> np.ndarray:
    """Return each output's position in the input, in LiteRT's float32 arithmetic."""
    ends = int(align_corners and count > 1)  # between aligned corners there is one step fewer than there are pixels
    step = np.float32((extent - ends) / (count - ends))
    return (sampling.outputs(count, np.float32) + 0.5 * half_pixel_centers) * step
