"""Translators of MediaPipe's custom operators that pool, and later put each maximum back in its place."""

import struct

from ...compiler.nodes import Tensor
from ...core.errors import UnsupportedError, require
from ...core.sliding import Sliding
from ...core.types import F32, I32
from ...layers import pooling, windows
from ...layers.activations import clipping
from ...layers.coded import Coded
from .builder import CLIPS, TFLiteBuilder
from .custom import C_SAME
from .registry import Translators

translates = Translators()

_OPTIONS = struct.Struct("<6i")
_INDEX_MARGIN = 0.1  # MediaPipe adds it to an index, which is a float and is truncated later


def _read_options(x: Tensor, options: bytes) -> tuple[Sliding, bool, int]:
    """Return the window without padding, whether the padding is SAME, and the activation."""
    require(x.rank == 4, f"the input must have 4 axes, not the shape {x.shape}")
    require(len(options) >= _OPTIONS.size, "the custom options must hold the padding, strides, window and activation")
    padding, stride_w, stride_h, width, height, activation = _OPTIONS.unpack_from(options)
    return Sliding.of((height, width), (stride_h, stride_w)), padding == C_SAME, activation


@translates("MaxPoolingWithArgmax2D")
def pool_with_places(b: TFLiteBuilder, x: Tensor, *, custom_options: bytes) -> list[Tensor]:
    """MediaPipe's custom operator."""
    sliding, is_same, activation = _read_options(x, custom_options)
    if activation not in CLIPS:
        raise UnsupportedError(f"the fused activation {activation} is not implemented")
    if is_same:
        sliding = sliding.same(x.shape[1:-1])
    largest = pooling.pool(b, "max", Coded(x), sliding, channels_last=True)
    places = b.map(lambda tap: tap.cast(F32) + _INDEX_MARGIN, windows.largest_taps(b, x, sliding))
    return [b.map(clipping(*CLIPS[activation]).formula, largest), places]


@translates("MaxUnpooling2D")
def unpool(b: TFLiteBuilder, x: Tensor, places: Tensor, *, custom_options: bytes) -> Tensor:
    """MediaPipe's custom operator."""
    if places.dtype.kind != "f":
        raise UnsupportedError("only MediaPipe's operator of this name is implemented, whose indices are floats")
    sliding, _, _ = _read_options(x, custom_options)
    return windows.unpool(b, x, b.cast(places, I32), sliding)
