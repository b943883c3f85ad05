"""A caller's tensor read as feature maps."""

import math
from typing import NamedTuple

from ..compiler.builder import Builder
from ..compiler.nodes import Tensor
from ..core.errors import require
from ..core.types import Shape
from ..layers.coded import Coded
from ..runtime.data_types import DataLayout
from ..runtime.quantization_info import QuantizationInfo
from ..runtime.tensor_info import TensorInfo
from .arguments import at_least, result_info


class FeatureMaps(NamedTuple):
    """A tensor's axes read as (..., C, H, W) or (..., H, W, C). Missing leading axes have size 1."""

    info: TensorInfo
    channels_last: bool

    @staticmethod
    def of(info: TensorInfo, stated: DataLayout = DataLayout.UNKNOWN) -> "FeatureMaps":
        """Read `info` as feature maps. `stated` is the layout that a layer's description names."""
        require(
            (stated, info.data_layout()) != (DataLayout.NCHW, DataLayout.NHWC),
            "the layer's data_layout is NCHW, but its input is NHWC; make them agree",
        )
        is_interleaved = info.num_channels() > 1  # an image whose format was given
        return FeatureMaps(info, is_interleaved or DataLayout.NHWC in (stated, info.data_layout()))

    @property
    def batches(self) -> Shape:
        return self.info.shape[:-3]

    @property
    def planes(self) -> Shape:
        """The last three axes."""
        return at_least(3, self.info.shape)[-3:]

    @property
    def channels(self) -> int:
        return self.planes[2] if self.channels_last else self.planes[0]

    @property
    def size(self) -> Shape:
        """Height and width."""
        return self.planes[:2] if self.channels_last else self.planes[1:]

    @property
    def channel_axis(self) -> int:
        """The channels' axis in the result of `with_four_axes`, to which `size_axes` refers too."""
        return 3 if self.channels_last else 1

    @property
    def size_axes(self) -> Shape:
        return (1, 2) if self.channels_last else (2, 3)

    def with_four_axes(self, b: Builder, x: Coded) -> Coded:
        return x._replace(tensor=b.reshape(x.tensor, (math.prod(self.batches), *self.planes)))

    def with_own_axes(self, b: Builder, y: Tensor) -> Tensor:
        """Give a result of four axes this tensor's batch axes and, where possible, no more axes than it has."""
        shape = (*self.batches, *y.shape[1:])
        while len(shape) > len(self.info.shape) and shape[0] == 1:
            shape = shape[1:]
        return b.reshape(y, shape)

    def result_info(self, output: object, quantization: QuantizationInfo | None = None) -> TensorInfo:
        result = result_info(output, self.info, quantization=quantization)
        require(
            self.channels_last or result.data_layout() is not DataLayout.NHWC,
            "the output is NHWC, but the input is NCHW; give both one layout",
        )
        return result.set_data_layout(DataLayout.NHWC if self.channels_last else DataLayout.NCHW)
