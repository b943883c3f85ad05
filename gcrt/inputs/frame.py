"""`Frame`: a picture as a camera hands it over."""

import math
from collections.abc import Sequence
from numbers import Integral
from typing import Any, NoReturn

import numpy as np

from ..core.errors import InvalidArgumentError, require
from ..core.frame_planes import Plane, array_shape, placed, unplaced_planes
from ..core.pictures import FrameFormat
from ..core.types import U8, require_whole
from ..executor.descriptors import Descriptor
from ..executor.dmabufs import Dmabuf, Dmabufs
from ..executor.feeds import Feed, Scattered
from ..gl.fence import Fence

Numbers = int | Sequence[int] | None  # the first plane's, or one for each plane

_WRONG_STRIDE = "the array's rows are {} bytes apart, so leave the stride out"


class Frame:
    """A picture in a camera's memory, with its size and the padding of its rows.

    Pass it to a model that was loaded with `image=`, whose `ImageInput` gives the format. A `Frame` copies nothing:
    each run sees what the memory holds at that time. The camera may have its buffer back as soon as the call returns.

    - `data` is a buffer of bytes (`bytes`, a `memoryview`, an `mmap` or an array of uint8), or a list with one for each
      plane: `[y, u, v]` for I420, and `[y, uv]` for NV12 and NV21.
    - `width` and `height` are in pixels. Leave them out only for arrays of rows that are cut to the picture's size.
    - `stride` is the distance between rows in bytes, of the first plane or of each. By default an array's rows tell it,
      and a flat buffer has no padding.

    What is left out follows as in V4L2. Each plane starts where the rows of the one before it end. The chroma of I420
    has half the first plane's stride, and that of NV12 and NV21 the whole. A buffer that is too short, a stride below a
    row's bytes, or an odd side where chroma is subsampled raises `InvalidArgumentError`.
    """

    def __init__(self, data: Any, width: int | None = None, height: int | None = None, stride: Numbers = None) -> None:
        self._buffers = list(data) if isinstance(data, list | tuple) else [data]
        self._strides = _numbers(stride, "stride", 1)
        require(self._buffers, "the list of planes is empty; give [y, u, v] for I420, or [y, uv] for NV12")
        dimensions = [_bytes_of(buffer).ndim for buffer in self._buffers]
        self._size = None
        if width is None and height is None:
            require(min(dimensions) > 1 and stride is None, "give the frame's width and height")
        else:
            self._size = _size(width, height)

    @staticmethod
    def from_dmabuf(
        fd: Any, width: int, height: int, offsets: Numbers = None, strides: Numbers = None, modifier: int = 0
    ) -> "Frame":
        """Return a frame that lies in a dma-buf. If the driver can import the buffer, the host copies nothing.

        - `fd` is a file descriptor, or a list with one for each plane. It stays yours, and must be open at each run.
        - `width` and `height` are in pixels.
        - `offsets` and `strides` are in bytes, of the first plane or of each. What is left out follows as in V4L2. If a
          decoder pads the height too, give each plane's offset.
        - `modifier` is a DRM format modifier. The default, 0, means linear.
        """
        return _DmabufFrame(fd, width, height, offsets, strides, modifier)

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        raise InvalidArgumentError("a Frame has no format of its own; pass it to a model that was loaded with image=")

    def as_feed(self, format: FrameFormat, dmabufs: Dmabufs, reads: list[Fence]) -> Feed:
        """Return the frame as a plan takes it. This is for `Model` alone; see `Dmabufs.feed` for the arguments."""
        arrays = list(map(_bytes_of, self._buffers))
        width, height = self._size or _size_of(arrays, format)
        planes = unplaced_planes(format, width, height)
        shape = array_shape(format, width, height)
        if len(arrays) == 1:
            parts = self._parts_of_one(arrays[0], planes, format, shape[0])
        else:
            _require_one_each(arrays, planes, format)
            parts = self._parts_of_several(arrays, planes)
        if self._size is None and sum(array.size for array in arrays) != math.prod(shape):
            raise InvalidArgumentError(
                f"the shapes {[array.shape for array in arrays]} are not those of a frame in {format}; "
                "if rows are padded, give the width and height"
            )
        return Scattered(shape, U8, parts=parts)

    def _parts_of_one(self, array: np.ndarray, planes: list[Plane], format: FrameFormat, rows: int) -> list[np.ndarray]:
        """Return views of the picture's rows, from one buffer that holds all planes. The frame's array has `rows`."""
        if not array.flags.c_contiguous:
            require(
                format != "i420",
                "a slice of an I420 buffer cuts through its chroma rows; "
                "give the whole buffer with width, height and stride, or the planes as [y, u, v]",
            )
            stacked = planes[0]._replace(rows=sum(plane.rows for plane in planes))
            return [_rows_of(array, stacked, self._strides)]
        if self._strides and _has_rows(array, planes[0]) and len(array) == rows:
            require(self._strides[0] == array[0].size, _WRONG_STRIDE.format(array[0].size))
        strides = self._strides or ([array[0].size] if _has_rows(array, planes[0]) else [])
        if not self._strides:
            _require_channels(array, planes[0])
        return [plane.rows_in(array) for plane in placed(planes, strides)]

    def _parts_of_several(self, arrays: list[np.ndarray], planes: list[Plane]) -> list[np.ndarray]:
        """Return views of the picture's rows, from one buffer for each plane."""
        parts = []
        for index, (array, plane) in enumerate(zip(arrays, planes)):
            given = self._strides[index : index + 1]
            is_flat = given or (not _has_rows(array, plane) and (self._strides or array.ndim == 1))
            if is_flat and array.flags.c_contiguous:
                parts.append(placed(planes, self._strides)[index]._replace(offset=0).rows_in(array))
            else:
                parts.append(_rows_of(array, plane, given))
        return parts


class _DmabufFrame(Frame):
    """A frame that is given by file descriptors, in place of buffers."""

    def __init__(self, fd: Any, width: int, height: int, offsets: Numbers, strides: Numbers, modifier: int) -> None:
        given = fd if isinstance(fd, list | tuple) else [fd]
        fds = [each.fileno() if _is_open_file(each) else each for each in given]
        require(fds, "the list of descriptors is empty")
        self._descriptors = [Descriptor.of(require_whole(each, "fd")) for each in fds]
        self._size = _size(width, height)
        self._offsets = _numbers(offsets, "an offset", 0)
        self._strides = _numbers(strides, "a stride", 1)
        is_modifier = isinstance(modifier, Integral) and 0 <= modifier < 1 << 64
        require(is_modifier, f"modifier is {modifier!r}; give one of DRM's format modifiers, or 0 for linear")
        self._modifier = int(modifier)

    def __reduce__(self) -> NoReturn:
        raise InvalidArgumentError("a descriptor means nothing in another process; send it, and make the Frame there")

    def as_feed(self, format: FrameFormat, dmabufs: Dmabufs, reads: list[Fence]) -> Feed:
        assert self._size
        descriptors, offsets = self._descriptors, self._offsets
        for descriptor in descriptors:
            descriptor.require_open()
        planes = unplaced_planes(format, *self._size)
        if len(descriptors) == 1:
            descriptors = descriptors * len(planes)
        _require_one_each(descriptors, planes, format)
        if len(offsets) < len(planes) and (buffers := len({each.identity for each in descriptors})) > 1:
            require(buffers == len(planes) and not offsets, "the planes lie in several buffers; give each one's offset")
            offsets = [0] * len(planes)
        frame = Dmabuf(descriptors, placed(planes, self._strides, offsets), self._modifier)
        return dmabufs.feed(frame, array_shape(format, *self._size), reads)


def _is_open_file(value: Any) -> bool:
    return hasattr(value, "fileno") and not getattr(value, "closed", False)


def _size(width: Any, height: Any) -> tuple[int, int]:
    return require_whole(width, "width", 1), require_whole(height, "height", 1)


def _numbers(given: Any, name: str, least: int) -> list[int]:
    if given is None:
        return []
    is_several = isinstance(given, list | tuple) or np.ndim(given) == 1
    return [require_whole(number, name, least) for number in (given if is_several else [given])]


def _bytes_of(buffer: Any) -> np.ndarray:
    """View a buffer as uint8. A frame keeps no view between runs, as that would keep a mapping from being closed."""
    try:
        array = np.asarray(memoryview(buffer))
    except (TypeError, ValueError) as error:
        raise InvalidArgumentError(f"a Frame takes an open buffer of bytes, or a list of them: {error}") from None
    if array.dtype.kind not in "uiS" or array.itemsize != 1:
        raise InvalidArgumentError(f"a Frame takes bytes, not {array.dtype}; pass an array of uint8")
    require(array.size and array.ndim, "the frame's buffer is empty")
    return array.view(U8)


def _size_of(arrays: list[np.ndarray], format: FrameFormat) -> tuple[int, int]:
    """Work out the width and height from a frame's whole array, or from its first plane."""
    rows, columns = arrays[0].shape[:2]
    if len(arrays) > 1 or format not in ("nv12", "nv21", "i420"):
        return columns, rows
    require(rows % 3 == 0, f"a frame in {format} has height * 3 / 2 rows, not {rows}; give its width and height")
    return columns, rows // 3 * 2


def _require_one_each(given: Sequence[object], planes: list[Plane], format: FrameFormat) -> None:
    require(len(given) == len(planes), f"a frame in {format} has {len(planes)} plane(s), but {len(given)} were given")


def _has_rows(array: np.ndarray, plane: Plane) -> bool:
    return array.ndim > 1 and len(array) >= plane.rows and array[0].size >= plane.row_bytes


def _require_channels(array: np.ndarray, plane: Plane) -> None:
    if array.shape[2:] not in ((), (plane.channels,)):
        raise InvalidArgumentError(
            f"the ImageInput's format has {plane.channels} channel(s) here, but the array has the shape {array.shape}"
        )


def _rows_of(array: np.ndarray, plane: Plane, strides: list[int]) -> np.ndarray:
    """Cut an array of rows down to the plane's rows and columns."""
    if not _has_rows(array, plane):
        raise InvalidArgumentError(
            f"an array of shape {array.shape} is too short for {plane.rows} rows of {plane.row_bytes} bytes; "
            "check the frame's sizes and the ImageInput's format, or give a contiguous buffer"
        )
    _require_channels(array, plane)
    if not set(strides) <= {array.strides[0], array[0].size}:
        raise InvalidArgumentError(_WRONG_STRIDE.format(array.strides[0]))
    return array[: plane.rows, : plane.columns if array.ndim == 3 else plane.row_bytes]
