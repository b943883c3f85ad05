"""Turns a camera's frame, in OpenCV's shapes, into pictures (N, H, W, C) whose floats are whole numbers."""

import math

from ...compiler.builder import Builder
from ...compiler.nodes import Tensor, constant
from ...compiler.ops.colour import SampleFrame
from ...core.errors import require
from ...core.pictures import CHANNELS, FrameFormat
from ...core.regions import Fit, region_along
from ...core.sizes import is_live
from ...core.tables import Table
from ...core.types import F32, U8, Shape, Spec
from ...kernels.vision.colour import MAX_TAPS, Sampling
from ..rearranging import unstack
from .colour import HALF_SIZE, Planes, channels_of, unpacked

PLANAR = ("nv12", "nv21", "i420")

# How far antialiasing can shrink a side. Twice as much would fit, which covers the rounding of a letterbox.
_ONE_PASS = math.isqrt(MAX_TAPS) // 4
_TWO_PASSES = MAX_TAPS // 8


def require_frame(shape: Shape, format: FrameFormat) -> None:
    channels = (CHANNELS[format],) if format in CHANNELS else ()
    fits = len(shape) == 2 + len(channels) and shape[2:] == channels and all(size > 0 for size in shape)
    expected = f"(height, width, {channels[0]})" if channels else "(height, width)"
    if format in PLANAR:
        fits = fits and shape[0] % 3 == 0 and shape[1] % 2 == 0
        expected = "(height * 3 / 2, width), with an even height and width"
    elif channels == (2,):
        fits = fits and shape[1] % 2 == 0
        expected += ", with an even width"
    require(fits, f"a frame in {format} has the shape {expected}; got {shape}")


def planes_of(b: Builder, frame: Tensor, format: FrameFormat, is_bgr: bool) -> Planes:
    """Return views of the frame's planes. Red, green and blue come in the model's order."""
    require_frame(frame.shape, format)
    if format == "gray":
        return Planes([frame])
    if format == "yuyv" or format == "uyvy":
        return unpacked(b, frame, format)
    if format not in PLANAR:
        colours = channels_of(b, frame)[:3]
        return Planes(colours if format.startswith("bgr") == is_bgr else colours[::-1])

    rows, columns = frame.shape[0] // 3, frame.shape[1] // 2  # of chroma
    luma, chroma = b.split(b.reshape(frame, (3 * rows, 2 * columns)), 0, [2 * rows, rows])
    if format == "i420":
        u, v = unstack(b, b.reshape(chroma, (2, rows, columns)), 0, 2)
    else:
        u, v = channels_of(b, b.reshape(chroma, (rows, columns, 2)))[:: 1 if format == "nv12" else -1]
    return Planes([luma, u, v], True, HALF_SIZE)


def sampled(b: Builder, frame: Planes, regions: Tensor, shape: Shape, sampling: Sampling) -> Tensor:
    """Sample a picture of `shape` (H, W, C) for each of the regions (N, 2, 3)."""
    return b.add(SampleFrame(shape[:2], shape[2], frame.chroma_shift, sampling), regions, *frame.planes)


def fitted(b: Builder, frame: Planes, fit: Fit, shape: Shape, sampling: Sampling) -> Tensor:
    """Fit the whole frame into one picture. A filter too wide for one kernel runs along rows, and then columns."""
    (rows, columns), (height, width, channels) = frame.size, shape

    def region(axes: str) -> Tensor:
        arguments = (fit, axes, rows, columns, height, width)
        if is_live(arguments):
            return b.table(Table(Spec((1, 2, 3), F32), region_along, arguments))
        return constant(region_along(*arguments), F32)

    if not sampling.antialias or (rows <= _ONE_PASS * height and columns <= _ONE_PASS * width):
        return sampled(b, frame, region("xy"), shape, sampling)
    require(
        rows <= _TWO_PASSES * height and columns <= _TWO_PASSES * width,
        f"antialiasing shrinks a side at most {_TWO_PASSES} times, not {frame.size} to {shape[:2]}",
    )
    narrow = b.cast(sampled(b, frame, region("x"), (rows, width, channels), sampling), U8)
    planes = Planes(channels_of(b, b.squeeze(narrow, [0])))
    return sampled(b, planes, region("y"), shape, sampling._replace(yuv=None))
