"""ACL's pooling function."""

from ..acl.sliding_info import PoolingLayerInfo
from ..core.errors import UnsupportedError
from ..core.types import require_kind
from ..layers.pooling import pool
from ..runtime.tensor import GCTensor
from .arguments import REALS, encoding
from .feature_maps import FeatureMaps
from .function import IGCSimpleFunction


class GCPoolingLayer(IGCSimpleFunction):
    """A function that takes the maximum, the mean or the root mean square under each window of feature maps.

    It takes float and quantized tensors, and any window and padding. NaN passes on. A window that is larger than the
    padded input gives one output, as in ACL. A quantized output takes the input's quantization unless it has its own.
    With the same quantization, a maximum and a mean of 8-bit codes are exact; all else is computed in float32.
    """

    def configure(
        self, input: GCTensor, output: GCTensor, pool_info: PoolingLayerInfo, indices: GCTensor | None = None
    ) -> None:
        """Set the tensors and the layer. `indices` must be None, as in ACL."""
        b = self._builder()
        x = b.read(input, "input", REALS)
        layer = require_kind(pool_info, PoolingLayerInfo, "pool_info")
        if indices is not None:
            raise UnsupportedError("GCPoolingLayer does not report the indices of maxima; pass indices=None")
        maps = FeatureMaps.of(input.info(), layer.data_layout)
        result = maps.result_info(output)
        x = maps.with_four_axes(b, x)
        y = pool(b, layer.kind, x, layer.sliding(maps.size), encoding(result), layer.counts_padding, maps.channels_last)
        b.write(output, result, maps.with_own_axes(b, y))
        self._configure(b)
