"""ACL's `TensorInfo`: a tensor's shape, type and padding, without its values."""

import copy
import math
from collections.abc import Sequence

from .errors import require
from .layout import Layout
from .quantization import QuantizationInfo
from .shape import TensorShape
from .types import DataLayout, DataType, Shape, Spec, require_kind


class TensorInfo:
    """`shape` is a `TensorShape` (fastest first) or a NumPy-order tuple. With no arguments, `configure` fills it in."""

    def __init__(
        self,
        shape: TensorShape | Sequence[int] | None = None,
        num_channels: int = 1,
        data_type: DataType = DataType.UNKNOWN,
        data_layout: DataLayout | QuantizationInfo = DataLayout.NCHW,
        quantization_info: QuantizationInfo | None = None,
    ) -> None:
        if isinstance(data_layout, QuantizationInfo):  # ACL takes either as the fourth argument
            data_layout, quantization_info = DataLayout.NCHW, data_layout
        require(num_channels == 1, f"num_channels counts components per element and must be 1, not {num_channels}")
        self._resizable = True
        self._shape: Shape | None = None
        if shape is not None:
            self.set_tensor_shape(shape)
        self.set_data_type(data_type).set_data_layout(data_layout)
        self.set_quantization_info(quantization_info or QuantizationInfo())

    def __repr__(self) -> str:
        return f"TensorInfo(shape={self._shape}, {self._data_type.name}, {self._data_layout.name})"

    @property
    def initialized(self) -> bool:
        return self._shape is not None and self._data_type is not DataType.UNKNOWN

    @property
    def shape(self) -> Shape:
        """NumPy order."""
        require(self._shape is not None, "the tensor has no shape yet; use from_numpy() or allocator().init()")
        return self._shape or ()

    @property
    def spec(self) -> Spec:
        return Spec(self.shape, self._data_type.dtype)

    def layout(self) -> Layout:
        return Layout.dense(self.shape)

    def tensor_shape(self) -> TensorShape:
        return TensorShape() if self._shape is None else TensorShape.of(self._shape or (1,))

    def dimension(self, index: int) -> int:
        return self.tensor_shape()[index]

    def num_dimensions(self) -> int:
        return self.tensor_shape().num_dimensions()

    def data_type(self) -> DataType:
        return self._data_type

    def data_layout(self) -> DataLayout:
        return self._data_layout

    def quantization_info(self) -> QuantizationInfo:
        return self._quantization_info

    def element_size(self) -> int:
        return self._data_type.dtype.itemsize

    def total_size(self) -> int:
        """In bytes."""
        return math.prod(self.shape) * self.element_size() if self.initialized else 0

    def is_resizable(self) -> bool:
        return self._resizable

    def clone(self) -> "TensorInfo":
        return copy.copy(self)

    def set_tensor_shape(self, shape: TensorShape | Sequence[int]) -> "TensorInfo":
        self._require_resizable()
        self._shape = TensorShape.of(shape).numpy()
        return self

    def set_data_type(self, data_type: DataType) -> "TensorInfo":
        self._require_resizable()
        require(isinstance(data_type, DataType), f"{data_type!r} is not a DataType; use one such as DataType.F32")
        self._data_type = data_type
        return self

    def set_data_layout(self, data_layout: DataLayout) -> "TensorInfo":
        require(isinstance(data_layout, DataLayout), f"{data_layout!r} is not a DataLayout; use NCHW or NHWC")
        self._data_layout = data_layout
        return self

    def set_quantization_info(self, quantization_info: QuantizationInfo) -> "TensorInfo":
        self._quantization_info = require_kind(quantization_info, QuantizationInfo, "quantization_info")
        return self

    def set_is_resizable(self, resizable: bool) -> "TensorInfo":
        self._resizable = resizable
        return self

    def _require_resizable(self) -> None:
        require(self._resizable, "the tensor is allocated; call allocator().free() before changing it")
