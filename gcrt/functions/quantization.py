"""Functions between floats and quantized codes. Their results are those of acl/host_quantization.py."""

import numpy as np

from ..acl.host_quantization import RoundingPolicy
from ..core.errors import require
from ..core.fixed_point import Rounding
from ..core.types import Shape, require_kind
from ..layers import elementwise
from ..runtime.data_types import DataLayout, DataType
from ..runtime.quantization_info import QuantizationInfo, checked_scales
from ..runtime.tensor import GCTensor
from ..runtime.tensor_info import TensorInfo
from .arguments import FLOATS, QUANTIZED, REALS, encoding, numpy_axis, result_info, type_of
from .function import IGCSimpleFunction

_PER_CHANNEL = DataType.QSYMM8_PER_CHANNEL
_ROUNDING: dict[RoundingPolicy, Rounding] = {
    RoundingPolicy.TO_ZERO: "zero",
    RoundingPolicy.TO_NEAREST_UP: "away",
    RoundingPolicy.TO_NEAREST_EVEN: "even",
}


def _channel_scales(codes: TensorInfo, shape: Shape, axis: int | None) -> np.ndarray | None:
    """Return per-channel scales in a shape that broadcasts, or None for any other type.

    The scales must fit the channels of a feature map or the outputs of weights, unless `axis` says where they lie.
    """
    if codes.data_type() is not _PER_CHANNEL:
        require(axis is None, f"axis is for QSYMM8_PER_CHANNEL, not for {codes.data_type().name}; leave it out")
        return None
    scales = checked_scales(codes.quantization_info().scale())
    rank = len(shape)
    if axis is not None:
        candidates = {numpy_axis(axis, rank)}
    else:
        candidates = {rank - 1 if codes.data_layout() is DataLayout.NHWC else rank - 3}
        if rank in (1, 2, 4):  # as weights and biases have
            candidates.add(0)
    fitting = [n for n in candidates if n >= 0 and shape[n] == len(scales)]
    require(
        len(fitting) == 1 or (fitting and len(scales) == 1),
        f"{len(scales)} scales do not single out the channels of the shape {shape}; give one for each channel, "
        "and name their axis with axis=, where 0 is NumPy's last",
    )
    return scales.reshape(-1, *(1,) * (rank - 1 - fitting[0]))


class GCQuantizationLayer(IGCSimpleFunction):
    """A function that turns floats, or other codes, into the codes that its output describes.

    The results are exactly those of the host functions, such as `quantize_qasymm8`, ties included. NaN is an error. ACL
    has this function for other backends than GLES.
    """

    def configure(
        self,
        input: GCTensor,
        output: GCTensor,
        rounding_policy: RoundingPolicy = RoundingPolicy.TO_NEAREST_UP,
        axis: int | None = None,
    ) -> None:
        """Set the tensors. `output` must already have a quantized type and a `QuantizationInfo`.

        Per-channel scales lie along a feature map's channels or along the first axis of weights. Where both or neither
        fit, name their `axis`, where 0 is NumPy's last.
        """
        b = self._builder()
        x = b.read(input, "input", REALS)
        wanted = type_of(output)
        rounding = _ROUNDING[require_kind(rounding_policy, RoundingPolicy, "rounding_policy")]
        require(
            wanted.is_quantized,
            f"the output is {wanted.name}; describe it first, as in "
            "output.allocator().init(TensorInfo(shape, 1, DataType.QASYMM8, QuantizationInfo(scale, offset)))",
        )
        result = result_info(output, input.info(), wanted, QuantizationInfo())
        scales = _channel_scales(result, input.shape, axis)
        if scales is None:
            codes = elementwise.compute(b, lambda value: value, [x], encoding(result), rounding)
        else:
            codes = elementwise.quantize_channels(b, x, scales, wanted.dtype, rounding)
        b.write(output, result, codes)
        self._configure(b)


class GCDequantizationLayer(IGCSimpleFunction):
    """A function that turns quantized codes into the floats `(input - offset) * scale`.

    The results are exactly those of the host functions, such as `dequantize_qasymm8`. ACL has this function for other
    backends than GLES.
    """

    def configure(self, input: GCTensor, output: GCTensor, axis: int | None = None) -> None:
        """Set the tensors. The output is F32 unless it says F16. `axis` is that of `GCQuantizationLayer`."""
        b = self._builder()
        x = b.read(input, "input", (*QUANTIZED, _PER_CHANNEL))
        wanted = type_of(output)
        result = result_info(output, input.info(), wanted if wanted in FLOATS else DataType.F32)
        scales = _channel_scales(input.info(), input.shape, axis)
        if scales is None:
            values = elementwise.convert(b, x, None)
        else:
            values = elementwise.dequantize_channels(b, x.tensor, scales)
        b.write(output, result, values)
        self._configure(b)
