"""Reductions, pooling over regions, and reshaping."""

from typing import Any

from ...acl.vision_info import ROI, ReductionOperation, ROIPoolingLayerInfo
from ...compiler.nodes import Tensor
from ...compiler.ops.detection import RoiPool
from ...core.errors import require
from ...core.fixed_point import whole_steps
from ...core.formula import Formula
from ...core.types import F32, I32, require_kind
from ...kernels.reductions.reduce import ReduceKind
from ...layers.coded import real, stored
from ...layers.means import integer_mean
from ...runtime.data_types import DataLayout, DataType
from ...runtime.tensor import GCTensor
from ..arguments import (
    FLOATS,
    INTEGERS,
    REALS,
    at_least,
    encoding,
    numpy_axis,
    rank_with_axis,
    ranked,
    require_same_codes,
    result_info,
)
from ..builder import FunctionBuilder
from ..function import IGCSimpleFunction
from .arrays import Array, read_array
from .images import write_numbers

_FARTHEST = 1 << 20  # pixels, so that a size times a count of bins fits 32 bits
_KINDS: dict[ReductionOperation, ReduceKind] = {
    ReductionOperation.MEAN_SUM: "mean",
    ReductionOperation.PROD: "prod",
    ReductionOperation.SUM_SQUARE: "sum",
    ReductionOperation.SUM: "sum",
    ReductionOperation.MIN: "min",
    ReductionOperation.MAX: "max",
}


class GCReductionOperation(IGCSimpleFunction):
    """A function that reduces one axis of a float, S32 or quantized tensor.

    Any axis and any `ReductionOperation` run. The result has the input's type, except that an index is S32, and is that
    of the first extreme.
    """

    def configure(
        self, input: GCTensor, output: GCTensor, axis: int, op: ReductionOperation, keep_dims: bool = True
    ) -> None:
        """Set the tensors and the reduction. `axis` 0 is NumPy's last. With `keep_dims`, it stays with size 1."""
        b = self._builder()
        x = b.read(input, "input", (*REALS, DataType.S32))
        shape = at_least(rank_with_axis(axis, x.tensor.rank), x.tensor.shape)
        along = numpy_axis(axis, len(shape))
        require(shape[along], f"axis {axis} of the input is empty")
        values = b.reshape(real(b, x) if x.encoding else x.tensor, shape)

        def without_axis(result: Tensor) -> Tensor:
            return result if keep_dims else b.squeeze(result, [along])

        if require_kind(op, ReductionOperation, "op") not in _KINDS:
            indices = b.arg_extreme(values, along, largest=op is ReductionOperation.ARG_IDX_MAX)
            write_numbers(b, output, without_axis(b.cast(indices, I32)))
        else:
            if _KINDS[op] == "mean" and values.dtype == I32:
                total = integer_mean(b, values, [along])
            else:
                term = _square if op is ReductionOperation.SUM_SQUARE else None
                total = b.reduce(_KINDS[op], values, [along], term=term)
            result = result_info(output, input.info())
            b.write(output, result, without_axis(stored(b, total, x, encoding(result))))
        self._configure(b)


class GCReshapeLayer(IGCSimpleFunction):
    """A function that copies the elements of a tensor of any type, in their order, into another shape."""

    def configure(self, input: GCTensor, output: GCTensor) -> None:
        """Set the tensors. The output must already have the new shape."""
        b = self._builder()
        x = b.read(input, "input").tensor
        result = result_info(output, input.info())
        require(output.info().has_shape, "the output's shape is the new one; give it one with allocator().init()")
        require_same_codes(input.info(), result)
        b.write(output, result, b.reshape(x, output.shape))
        self._configure(b)


class GCROIPoolingLayer(IGCSimpleFunction):
    """A function that cuts regions of float feature maps into bins, and takes the maximum of each bin.

    (N, C, H, W) becomes (regions, C, pooled_height, pooled_width). Unlike in ACL, NHWC runs too, and a bin has at least
    one pixel.
    """

    def configure(self, input: GCTensor, rois: Any, output: GCTensor, pool_info: ROIPoolingLayerInfo) -> None:
        """Set the tensors and the bins.

        `rois` is a tensor (regions, 5), whose rows hold an image's index and x1, y1, x2, y2. It may also be an `Array`
        of `ROI`, which then counts with the length that it has now.
        """
        b = self._builder()
        x = b.read(input, "input", FLOATS).tensor
        info = require_kind(pool_info, ROIPoolingLayerInfo, "pool_info")
        channels_last = input.info().data_layout() is DataLayout.NHWC
        x = b.move_axis(b.reshape(x, ranked(x.shape, 4, "input")), 3 if channels_last else 1, 1)
        images, corners, sizes = _regions(b, rois)

        def scaled(value: Formula, least: int) -> Formula:
            return whole_steps(value.cast(F32) * info.spatial_scale, "away").clip(least, _FARTHEST)

        anchors = b.map(lambda corner: scaled(corner, 0), corners)
        extents = b.map(lambda size: scaled(size, 1), sizes)
        regions = b.concat([b.cast(images, I32), anchors, extents], 1)
        pooled = b.add(RoiPool((info.pooled_height, info.pooled_width)), x, regions)
        b.write(output, result_info(output, input.info()), b.move_axis(pooled, 1, 3 if channels_last else 1))
        self._configure(b)


def _square(x: Formula) -> Formula:
    return x * x


def _regions(b: FunctionBuilder, rois: Any) -> list[Tensor]:
    """Return the regions' images (R, 1), first corners (R, 2) and sizes (R, 2)."""
    if isinstance(rois, Array):
        rows = b.slice(read_array(b, rois, ROI, "rois").rows, {0: slice(len(rois))})
        corners, sizes, images = b.split(rows, 1, [2, 2, 1])
        return [images, corners, sizes]
    rows = b.read(rois, "rois", (*INTEGERS, *FLOATS)).tensor
    require(rows.rank <= 2 and rows.shape[-1:] == (5,), f"rois has shape {rows.shape}; it must be (regions, 5)")
    images, first, last = b.split(b.cast(b.reshape(rows, (-1, 5)), F32), 1, [1, 2, 2])
    return [images, first, b.apply("sub", last, first)]
