"""The values that ACL's image functions take and give."""

from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from ..core.errors import require
from ..core.types import Shape, require_finite, require_kind, require_whole
from ..runtime.data_types import Format
from .sliding_info import Size2D

SCALE_PYRAMID_HALF = 0.5


class Channel(Enum):
    """A channel of an image, by its position (`C0` to `C3`) or by its meaning."""

    UNKNOWN = 0
    C0 = 1
    C1 = 2
    C2 = 3
    C3 = 4
    R = 5
    G = 6
    B = 7
    A = 8
    Y = 9
    U = 10
    V = 11


class ThresholdType(Enum):
    """The test of a `GCThreshold`: `threshold < x` for `BINARY`, and `threshold <= x <= upper` for `RANGE`."""

    BINARY = 0
    RANGE = 1


class MatrixPattern(Enum):
    """The cells of a `GCNonLinearFilter`'s window: all, the middle row and column, a disk, or those of a mask."""

    BOX = 0
    CROSS = 1
    DISK = 2
    OTHER = 3


class NonLinearFilterFunction(Enum):
    """The statistic that a `GCNonLinearFilter` takes of its cells."""

    MEDIAN = 0
    MIN = 1
    MAX = 2


class MagnitudeType(Enum):
    """The norm of a `GCMagnitude`: `|x| + |y|`, or `sqrt(x * x + y * y)`."""

    L1NORM = 0
    L2NORM = 1


class PhaseType(Enum):
    """The range of an angle: a whole turn if `SIGNED`, and half a turn if `UNSIGNED`."""

    SIGNED = 0
    UNSIGNED = 1


class Termination(Enum):
    """What ends the search of a `GCOpticalFlow`: a short step, the number of steps, or whichever comes first."""

    TERM_CRITERIA_EPSILON = 0
    TERM_CRITERIA_ITERATIONS = 1
    TERM_CRITERIA_BOTH = 2


class ReductionOperation(Enum):
    """What a `GCReductionOperation` computes. `MEAN_SUM` is the mean, and `SUM_SQUARE` the sum of the squares."""

    ARG_IDX_MAX = 0
    ARG_IDX_MIN = 1
    MEAN_SUM = 2
    PROD = 3
    SUM_SQUARE = 4
    SUM = 5
    MIN = 6
    MAX = 7


class HOGNormType(Enum):
    """How a block of histograms is normalised. `L2HYS_NORM` clips after an L2 norm, and then normalises again."""

    L2_NORM = 1
    L2HYS_NORM = 2
    L1_NORM = 3


class KeyPoint(NamedTuple):
    """A corner, or a point to follow, at a position that may lie between pixels.

    `GCOpticalFlow` follows only a point whose `tracking_status` is not 0.
    """

    x: float = 0.0
    y: float = 0.0
    strength: float = 0.0
    scale: float = 0.0
    orientation: float = 0.0
    tracking_status: int = 0
    error: float = 0.0


class Coordinates2D(NamedTuple):
    """The column and the row of a pixel."""

    x: int = 0
    y: int = 0


class DetectionWindow(NamedTuple):
    """A window that `GCHOGDetector` found, with its top left corner (x, y) and its size in pixels."""

    x: int = 0
    y: int = 0
    width: int = 0
    height: int = 0
    idx_class: int = 0
    score: float = 0.0


class ROI(NamedTuple):
    """A region of image `batch_idx` in a batch, with its top left corner (x, y) and its size."""

    x: int = 0
    y: int = 0
    width: int = 0
    height: int = 0
    batch_idx: int = 0


class ThresholdKernelInfo(NamedTuple):
    """The test and the two results of a `GCThreshold`.

    An element that passes the test `type` becomes `true_value`, and any other `false_value`. Each number may be a
    `GCTensor` of one element, which is read at each run.
    """

    threshold: float = 0
    false_value: float = 0
    true_value: float = 0
    type: ThresholdType = ThresholdType.BINARY
    upper: float = 0


@dataclass
class ROIPoolingLayerInfo:
    """The bins into which `GCROIPoolingLayer` cuts each region.

    `spatial_scale` turns a region's coordinates into the feature map's pixels. `sampling_ratio` must be 0.
    """

    pooled_width: int
    pooled_height: int
    spatial_scale: float
    sampling_ratio: int = 0

    def __post_init__(self) -> None:
        require_whole(self.pooled_width, "pooled_width", 1)
        require_whole(self.pooled_height, "pooled_height", 1)
        require(require_finite(self.spatial_scale, "spatial_scale") > 0, "spatial_scale must be positive")
        require(self.sampling_ratio == 0, "pooling takes the maximum of whole pixels; leave sampling_ratio at 0")


@dataclass
class PyramidInfo:
    """The description of a `Pyramid`, whose level 0 has this `width` and `height`.

    `scale` must be `SCALE_PYRAMID_HALF`, and there are at most 32 levels.
    """

    num_levels: int
    scale: float
    width: int
    height: int
    format: Format = Format.U8

    def __post_init__(self) -> None:
        require(require_whole(self.num_levels, "num_levels", 1) <= 32, "a pyramid has at most 32 levels")
        require(self.scale == SCALE_PYRAMID_HALF, f"scale is {self.scale!r}; use SCALE_PYRAMID_HALF")
        require_whole(self.width, "width", 1)
        require_whole(self.height, "height", 1)
        require_kind(self.format, Format, "format")


@dataclass
class HOGInfo:
    """The description of histograms of oriented gradients.

    Each cell has a histogram of `num_bins` angles, and the cells of a block are normalised together. Sizes are (width,
    height) in pixels. `block_size` and `block_stride` are whole cells, and `detection_window_size` is one block plus
    whole strides. `L2HYS_NORM` clips at `l2_hyst_threshold`.
    """

    cell_size: Size2D
    block_size: Size2D
    detection_window_size: Size2D
    block_stride: Size2D
    num_bins: int
    normalization_type: HOGNormType = HOGNormType.L2HYS_NORM
    l2_hyst_threshold: float = 0.2
    phase_type: PhaseType = PhaseType.UNSIGNED

    def __post_init__(self) -> None:
        for name in ("cell_size", "block_size", "detection_window_size", "block_stride"):
            setattr(self, name, Size2D.of(getattr(self, name), name))
        require_whole(self.num_bins, "num_bins", 1)
        require_kind(self.normalization_type, HOGNormType, "normalization_type")
        require_finite(self.l2_hyst_threshold, "l2_hyst_threshold")
        require_kind(self.phase_type, PhaseType, "phase_type")
        for cell, block, window, stride in zip(
            self.cell_size, self.block_size, self.detection_window_size, self.block_stride
        ):
            require(block % cell == stride % cell == 0, "block_size and block_stride must be whole cells")
            require(
                window >= block and (window - block) % stride == 0,
                "detection_window_size must be one block plus a whole number of block strides",
            )

    def num_cells_per_block(self) -> Size2D:
        """Return a block's size in cells."""
        return Size2D(*(block // cell for block, cell in zip(self.block_size, self.cell_size)))

    def num_cells_per_block_stride(self) -> Size2D:
        """Return the stride between blocks in cells."""
        return Size2D(*(stride // cell for stride, cell in zip(self.block_stride, self.cell_size)))

    def descriptor_shape(self, width: int, height: int) -> Shape:
        """Return the shape of an image's descriptor: its rows of blocks, their columns, and the numbers in a block."""
        require(
            width >= self.block_size.width and height >= self.block_size.height,
            f"an image of {width} x {height} is smaller than one block, {tuple(self.block_size)}",
        )
        sides = zip((width, height), self.block_size, self.block_stride)
        columns, rows = ((side - block) // stride + 1 for side, block, stride in sides)
        across, down = self.num_cells_per_block()
        return rows, columns, across * down * self.num_bins

    def descriptor_size(self) -> int:
        """Return the length of a `HOG`'s descriptor: one window's weights, and the bias."""
        rows, columns, channels = self.descriptor_shape(*self.detection_window_size)
        return rows * columns * channels + 1
