"""ACL's objects that are made of tensors: tables, histograms, planar images, pyramids and HOG models."""

from typing import Any

import numpy as np

from ...acl.vision_info import HOGInfo, PyramidInfo
from ...core.errors import require
from ...core.types import ceil_div, require_kind, require_whole, round_up
from ...runtime.context import Owner
from ...runtime.data_types import DataType, Format
from ...runtime.tensor import GCTensor
from ...runtime.tensor_info import TensorInfo

# The planes after the first: each one's format, and how many pixels along an axis share one of its samples
_CHROMA_PLANES = {
    Format.NV12: [(Format.UV88, 2)],
    Format.NV21: [(Format.UV88, 2)],
    Format.IYUV: [(Format.U8, 2)] * 2,
    Format.YUV444: [(Format.U8, 1)] * 2,
}


def described(info: TensorInfo, ctx: Owner) -> GCTensor:
    tensor = GCTensor(ctx)
    tensor.allocator().init(info)
    return tensor


class Lut(GCTensor):
    """A tensor that holds the table of a `GCTableLookup`, in U8 or S16. `GCLut` is another name for it."""

    def __init__(self, num_elements: int, data_type: DataType, ctx: Owner = None) -> None:
        super().__init__(ctx)
        self.info().init((require_whole(num_elements, "num_elements", 1),), 1, data_type)

    def num_elements(self) -> int:
        """Return the length of the table."""
        return self.shape[0]

    def index_offset(self) -> int:
        """Return the index of the entry for the input 0: the middle for S16, and otherwise 0."""
        return self.shape[0] // 2 if self.info().data_type() is DataType.S16 else 0


class Distribution1D(GCTensor):
    """A tensor of U32 that holds a histogram: the counts of `num_bins` equal parts of `range` values from `offset` on.

    `offset` and `range` are at most 256. `GCDistribution1D` is another name for it.
    """

    def __init__(self, num_bins: int, offset: int, range: int, ctx: Owner = None) -> None:
        super().__init__(ctx)
        self._offset = require_whole(offset, "offset")
        self._range = require_whole(range, "range", 1)
        require(offset <= 256 and range <= 256, "offset and range can each be at most 256")
        require(require_whole(num_bins, "num_bins", 1) <= range, f"a range of {range} cannot have {num_bins} bins")
        self.info().init((num_bins,), 1, DataType.U32)

    def num_bins(self) -> int:
        """Return the number of counts."""
        return self.shape[0]

    def offset(self) -> int:
        """Return the lowest value that is counted."""
        return self._offset

    def range(self) -> int:
        """Return how many values are counted, from `offset` on."""
        return self._range

    def window(self) -> int:
        """Return how many values share a bin, rounded down."""
        return self._range // self.num_bins()


class _Tensors:
    """An object whose `init` describes several tensors."""

    def __init__(self, ctx: Owner = None) -> None:
        self._ctx = ctx
        self._tensors: list[GCTensor] = []

    def allocate(self) -> None:
        """Give each of the tensors zeroed memory."""
        for tensor in self.tensors():
            tensor.allocator().allocate()

    def tensors(self) -> list[GCTensor]:
        """Return the tensors, in order."""
        self._require_init()
        return self._tensors

    def _require_init(self) -> None:
        require(self._tensors, f"the {type(self).__name__} has no shape yet; call init() first")

    def _tensor(self, index: int, what: str) -> GCTensor:
        count = len(self.tensors())
        require(require_whole(index, what) < count, f"{what} {index} does not exist; there are {count}")
        return self._tensors[index]


class MultiImage(_Tensors):
    """An image that is kept as a tensor for each plane, such as NV12. `GCMultiImage` is another name for it."""

    format = Format.UNKNOWN

    def init(self, width: int, height: int, format: Format) -> None:
        """Describe the planes. A side along which chroma is subsampled is rounded up to an even number."""
        self.format = require_kind(format, Format, "format")
        chroma = _CHROMA_PLANES.get(format, [])
        step = chroma[0][1] if chroma else 1
        is_packed = format in (Format.YUYV422, Format.UYVY422)
        width = round_up(require_whole(width, "width", 1), 2 if is_packed else step)
        height = round_up(require_whole(height, "height", 1), step)
        infos = [TensorInfo(width, height, Format.U8 if chroma else format)]
        infos += [TensorInfo(width // step, height // step, plane) for plane, step in chroma]
        self._tensors = [described(info, self._ctx) for info in infos]

    def plane(self, index: int) -> GCTensor:
        """Return a plane's tensor. Plane 0 is the luma."""
        return self._tensor(index, "plane")


class Pyramid(_Tensors):
    """An image at several sizes, each with half the width and height of the one before, rounded up.

    `GCPyramid` is another name for it.
    """

    def init(self, info: PyramidInfo) -> None:
        """Describe the levels."""
        self._info = require_kind(info, PyramidInfo, "info")
        self._tensors = []
        for level in range(info.num_levels):
            width, height = ceil_div(info.width, 2**level), ceil_div(info.height, 2**level)
            self._tensors.append(described(TensorInfo(width, height, info.format), self._ctx))

    def info(self) -> PyramidInfo:
        """Return what was given to `init`."""
        self._require_init()
        return self._info

    def get_pyramid_level(self, index: int) -> GCTensor:
        """Return a level's tensor. Level 0 is the largest."""
        return self._tensor(index, "level")


class HOG(_Tensors):
    """A detector's model for histograms of oriented gradients: a `HOGInfo`, and the weights of a linear SVM.

    `GCHOG` is another name for it.
    """

    def init(self, info: HOGInfo, descriptor: Any = None) -> None:
        """Describe the model, and write the numbers of `descriptor` if they are given."""
        self._info = require_kind(info, HOGInfo, "info")
        self._tensors = [described(TensorInfo((info.descriptor_size(),), 1, DataType.F32), self._ctx)]
        if descriptor is not None:
            self.descriptor().write(np.ravel(descriptor))

    def info(self) -> HOGInfo:
        """Return what was given to `init`."""
        self._require_init()
        return self._info

    def descriptor(self) -> GCTensor:
        """Return the F32 tensor of one window's weights, followed by the bias."""
        return self.tensors()[0]


# ACL has each object once for every backend
GCLut = Lut
GCDistribution1D = Distribution1D
GCMultiImage = MultiImage
GCPyramid = Pyramid
GCHOG = HOG
