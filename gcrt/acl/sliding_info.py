"""ACL's descriptions of sliding windows: their sizes, strides and padding, and pooling."""

from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any, NamedTuple

from ..core.errors import require
from ..core.sliding import Sliding
from ..core.types import Shape, require_kind, require_whole
from ..layers.pooling import Pooling
from ..runtime.data_types import DataLayout
from .description import Description


class DimensionRoundingType(Enum):
    """How an output's size is rounded when the windows do not fill the input exactly.

    With `CEIL`, the last window still starts inside the input or its leading padding, as in ONNX and PyTorch.
    """

    FLOOR = 0
    CEIL = 1


class PoolingType(Enum):
    """What a pooling takes of each window: the maximum, the mean, or (`L2`) the root mean square."""

    MAX = 0
    AVG = 1
    L2 = 2


class Size2D(NamedTuple):
    """A width and a height. Any tuple (width, height) serves as well."""

    width: int = 0
    height: int = 0

    @staticmethod
    def of(size: Any, name: str) -> "Size2D":
        """Return the `Size2D` of a pair, or of one number for both sides. `name` is for the error message."""
        pair = tuple(size) if isinstance(size, tuple | list) else (size, size)
        require(len(pair) == 2, f"{name} is {size!r}; give a number or (width, height)")
        return Size2D(*(require_whole(extent, name, 1) for extent in pair))


class PadStrideInfo(Description):
    """The strides and the padding, in pixels, of a convolution's or a pooling's window.

    The arguments are `(stride_x, stride_y, pad_x, pad_y, round)` or `(stride_x, stride_y, pad_left, pad_right, pad_top,
    pad_bottom, round)`. Strides are 1 and padding is 0 by default.
    """

    def __init__(
        self,
        stride_x: int = 1,
        stride_y: int = 1,
        *pads: Any,
        round: DimensionRoundingType = DimensionRoundingType.FLOOR,
        **named_pads: int,
    ) -> None:
        if pads and isinstance(pads[-1], DimensionRoundingType):
            pads, round = pads[:-1], pads[-1]
        names = ("pad_x", "pad_y") if len(pads) <= 2 else ("pad_left", "pad_right", "pad_top", "pad_bottom")
        require(len(pads) in (0, 1, 2, 4), f"the padding {pads} must be (x, y) or (left, right, top, bottom)")
        given = {name: require_whole(pad, name) for name, pad in (*zip(names, pads), *named_pads.items())}
        x, y = given.pop("pad_x", 0), given.pop("pad_y", 0)
        self._stride = (require_whole(stride_x, "stride_x", 1), require_whole(stride_y, "stride_y", 1))
        self._pad_left = given.pop("pad_left", x)
        self._pad_right = given.pop("pad_right", x)
        self._pad_top = given.pop("pad_top", y)
        self._pad_bottom = given.pop("pad_bottom", y)
        self._round = require_kind(round, DimensionRoundingType, "round")
        require(not given, f"PadStrideInfo has no argument {', '.join(given)}")

    def stride(self) -> tuple[int, int]:
        """Return the strides (x, y)."""
        return self._stride

    def pad(self) -> tuple[int, int]:
        """Return the padding (x, y), which must be symmetric."""
        require(self.padding_is_symmetric(), "the padding is not symmetric; read it with pad_left() and its kin")
        return self._pad_left, self._pad_top

    def pad_left(self) -> int:
        """Return the number of columns added on the left."""
        return self._pad_left

    def pad_right(self) -> int:
        """Return the number of columns added on the right."""
        return self._pad_right

    def pad_top(self) -> int:
        """Return the number of rows added above."""
        return self._pad_top

    def pad_bottom(self) -> int:
        """Return the number of rows added below."""
        return self._pad_bottom

    def round(self) -> DimensionRoundingType:
        """Return how the output's size is rounded."""
        return self._round

    def has_padding(self) -> bool:
        """Return whether any side is padded."""
        return any((self._pad_left, self._pad_right, self._pad_top, self._pad_bottom))

    def padding_is_symmetric(self) -> bool:
        """Return whether opposite sides have equal padding."""
        return (self._pad_left, self._pad_top) == (self._pad_right, self._pad_bottom)

    def sliding(self, size: tuple[int, int], dilation: tuple[int, int] = (1, 1)) -> Sliding:
        """Return how a window of `size` moves, for gcrt's own layers. Both arguments are (x, y)."""
        return Sliding(
            Size2D.of(size, "the window")[::-1],
            self._stride[::-1],
            Size2D.of(dilation, "dilation")[::-1],
            (self._pad_top, self._pad_left),
            (self._pad_bottom, self._pad_right),
            self._round is DimensionRoundingType.CEIL,
        )


def scaled_dimensions(
    width: int,
    height: int,
    kernel_width: int,
    kernel_height: int,
    pad_stride_info: PadStrideInfo,
    dilation: tuple[int, int] = (1, 1),
) -> tuple[int, int]:
    """Return the width and height that a convolution or a pooling gives. `dilation` is (x, y)."""
    info = require_kind(pad_stride_info, PadStrideInfo, "pad_stride_info")
    rows, columns = info.sliding((kernel_width, kernel_height), dilation).output((height, width))
    return columns, rows


@dataclass
class PoolingLayerInfo:
    """The description of a pooling.

    `pool_size` is a number or (width, height). Without it, as in `PoolingLayerInfo(pool_type, data_layout)`, each whole
    plane is pooled. An `UNKNOWN` layout means the input's own. With `exclude_padding`, a mean leaves the padding out of
    its count. `fp_mixed_precision` asks for float32 sums, which they always are.
    """

    pool_type: PoolingType = PoolingType.MAX
    pool_size: Any = None  # a number or (width, height); kept as a Size2D
    data_layout: DataLayout = DataLayout.UNKNOWN
    pad_stride_info: PadStrideInfo = field(default_factory=PadStrideInfo)
    exclude_padding: bool = False
    fp_mixed_precision: bool = False
    is_global_pooling: bool = field(init=False)

    def __post_init__(self) -> None:
        if isinstance(self.pool_size, DataLayout):
            self.pool_size, self.data_layout = None, self.pool_size
        require_kind(self.pool_type, PoolingType, "pool_type")
        require_kind(self.data_layout, DataLayout, "data_layout, the third argument,")
        require_kind(self.pad_stride_info, PadStrideInfo, "pad_stride_info")
        self.is_global_pooling = self.pool_size is None
        self.pool_size = Size2D() if self.is_global_pooling else Size2D.of(self.pool_size, "pool_size")

    @property
    def kind(self) -> Pooling:
        """The `pool_type`, as gcrt's own layers name it."""
        kinds: dict[PoolingType, Pooling] = {PoolingType.MAX: "max", PoolingType.AVG: "mean", PoolingType.L2: "l2"}
        return kinds[self.pool_type]

    @property
    def counts_padding(self) -> bool:
        """Whether padding counts among the elements of a mean."""
        return self.pool_type is not PoolingType.MAX and not self.exclude_padding

    def sliding(self, size: Shape) -> Sliding:
        """Return how the window moves over an input of `size`, which is (height, width), for gcrt's own layers."""
        if self.is_global_pooling:
            require(not self.pad_stride_info.has_padding(), "global pooling takes no padding; give a pool_size")
            return Sliding.of(size)
        sliding = self.pad_stride_info.sliding(self.pool_size)
        always_meets_input = all(max(a, b) < k for a, b, k in zip(sliding.before, sliding.after, sliding.window))
        require(
            self.counts_padding or always_meets_input,
            f"a window of {tuple(self.pool_size)} could hold nothing but the padding of {self.pad_stride_info}; "
            "make the padding smaller than the window",
        )
        # A window larger than the padded input still gives one output, from all that it covers.
        reaching = zip(size, sliding.window, sliding.before, sliding.after)
        return replace(sliding, window=tuple(min(k, n + before + after) for n, k, before, after in reaching))
