"""The planes that a camera's frame consists of, and where they lie in its memory."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .errors import InvalidArgumentError
from .pictures import CHANNELS, FrameFormat
from .types import U8, Shape


class Plane(NamedTuple):
    """Rows of samples, and their place in a buffer. `offset` and `stride` are in bytes."""

    rows: int
    columns: int
    channels: int
    offset: int = 0
    stride: int = 0

    @property
    def row_bytes(self) -> int:
        return self.columns * self.channels

    @property
    def size(self) -> int:
        """The bytes of the samples, without the padding."""
        return self.rows * self.row_bytes

    @property
    def end(self) -> int:
        """The offset of the byte after the last sample. The last row needs no padding."""
        return self.offset + (self.rows - 1) * self.stride + self.row_bytes

    def rows_in(self, buffer: Any) -> np.ndarray:
        """A view (rows, row_bytes) of a contiguous buffer, which stays exported as long as the view lives."""
        flat = np.frombuffer(buffer, U8)
        self.require_within(flat.size)
        return np.ndarray((self.rows, self.row_bytes), U8, flat, self.offset, (self.stride, 1))

    def require_within(self, buffer_bytes: int) -> None:
        if self.end > buffer_bytes:
            raise InvalidArgumentError(
                f"the buffer is too short: it has {buffer_bytes:,} bytes, but a plane of {self.rows} rows of "
                f"{self.row_bytes} bytes, at offset {self.offset} with stride {self.stride}, needs {self.end:,}; "
                "check the frame's sizes and the ImageInput's format"
            )


def array_shape(format: FrameFormat, width: int, height: int) -> Shape:
    """Return the shape of the array that holds such a frame with no padding."""
    if format in CHANNELS:
        return height, width, CHANNELS[format]
    return (height if format == "gray" else height * 3 // 2), width


def unplaced_planes(format: FrameFormat, width: int, height: int) -> list[Plane]:
    first = Plane(height, width, CHANNELS.get(format, 1))
    if format in ("yuyv", "uyvy") and width % 2:
        raise InvalidArgumentError(f"a frame in {format} has an even width; got {width}")
    if format in CHANNELS or format == "gray":
        return [first]
    if width % 2 or height % 2:
        raise InvalidArgumentError(f"a frame in {format} has an even width and height; got {width} x {height}")
    chroma = Plane(height // 2, width // 2, 1 if format == "i420" else 2)
    return [first, chroma, chroma] if format == "i420" else [first, chroma]


def placed(planes: Sequence[Plane], strides: Sequence[int], offsets: Sequence[int] = ()) -> list[Plane]:
    """Return the planes with their places in a buffer.

    `strides` and `offsets` are each empty, or hold the first plane's, or one for each plane. What is left out follows
    as in V4L2.
    """
    for name, numbers in (("strides", strides), ("offsets", offsets)):
        if len(numbers) not in (0, 1, len(planes)):
            raise InvalidArgumentError(
                f"the frame has {len(numbers)} {name}, but the ImageInput's format has {len(planes)} plane(s)"
            )
    if len(strides) < len(planes):
        strides = _following(planes, strides[0] if strides else planes[0].row_bytes)
    result = []
    offset = 0
    for index, (plane, stride) in enumerate(zip(planes, strides)):
        if stride < plane.row_bytes:
            raise InvalidArgumentError(
                f"the stride {stride} is less than a row's {plane.row_bytes} bytes; give it in bytes, not in pixels"
            )
        offset = offsets[index] if index < len(offsets) else offset
        result.append(Plane(plane.rows, plane.columns, plane.channels, offset, stride))
        offset += plane.rows * stride
    return result


def _following(planes: Sequence[Plane], stride: int) -> list[int]:
    """Return each plane's stride, from the first plane's. A plane with rows half as long has half the stride."""
    divisors = [planes[0].row_bytes // plane.row_bytes for plane in planes]
    if stride % max(divisors):
        raise InvalidArgumentError(f"chroma rows have half the stride, but {stride} is odd; give each plane's stride")
    return [stride // divisor for divisor in divisors]
