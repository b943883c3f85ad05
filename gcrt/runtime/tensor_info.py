"""ACL's `TensorInfo`: a tensor's shape, type and padding, without its values."""

import copy
import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Protocol

from ..core.errors import InvalidArgumentError, require
from ..core.layout import Axis, Layout
from ..core.types import Shape, Spec, require_kind, require_whole
from .border import BorderSize
from .data_types import DataLayout, DataType, Format
from .quantization_info import QuantizationInfo
from .tensor_shape import Coordinates, TensorShape, ValidRegion

dense_layout = lru_cache(64)(Layout.dense)  # every run asks for the layouts of its input tensors


class Descriptor(Protocol):
    """What a `TensorInfo` needs of a `HOGInfo`."""

    def descriptor_shape(self, width: int, height: int) -> Shape: ...


class TensorInfo:
    """The description of a tensor: its shape, type, layout, quantization and padding.

    `shape` is a `TensorShape` (fastest first) or a tuple in NumPy's order, and `num_channels` must be 1. The fourth
    argument may be a `QuantizationInfo`. With no arguments, a function's `configure` fills the description in. ACL's
    forms `(width, height, format)`, `(shape, format)` and `(hog_info, width, height)` work too. An image's channels are
    a dimension of their own, the fastest.

    Each `set_` method returns the description. Shape, type and padding are fixed while the tensor is allocated.
    """

    def __init__(
        self,
        shape: TensorShape | Sequence[int] | Descriptor | int | None = None,
        num_channels: int | Format = 1,
        data_type: DataType | Format | int = DataType.UNKNOWN,
        data_layout: DataLayout | QuantizationInfo = DataLayout.NCHW,
        quantization_info: QuantizationInfo | None = None,
    ) -> None:
        shape, num_channels, data_type, self._format = _plain_arguments(shape, num_channels, data_type)
        if isinstance(data_layout, QuantizationInfo):  # ACL takes either as the fourth argument
            quantization_info = data_layout
            data_layout = DataLayout.NCHW
        self._resizable = True
        self._shape: Shape | None = None
        self._padding = BorderSize()
        if shape is not None:
            self.set_tensor_shape(shape)
        self.set_num_channels(num_channels).set_data_type(data_type).set_data_layout(data_layout)
        self.set_quantization_info(quantization_info or QuantizationInfo())

    def __repr__(self) -> str:
        return f"TensorInfo(shape={self._shape}, {self._data_type.name}, {self._data_layout.name})"

    def __copy__(self) -> "TensorInfo":
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def init(self, *arguments: Any, **named: Any) -> None:
        """Start over, from the constructor's arguments."""
        self.assign(TensorInfo(*arguments, **named))

    def assign(self, other: "TensorInfo") -> None:
        """Become a copy of `other`."""
        self._require_resizable()
        vars(self).update(vars(other.clone()))

    def clone(self) -> "TensorInfo":
        """Return a copy that belongs to no tensor, and so can be changed."""
        return copy.copy(self).set_is_resizable(True)

    @property
    def has_shape(self) -> bool:
        """Whether a shape has been given."""
        return self._shape is not None

    @property
    def initialized(self) -> bool:
        """Whether both a shape and a type have been given."""
        return self.has_shape and self._data_type is not DataType.UNKNOWN

    @property
    def shape(self) -> Shape:
        """The shape, in NumPy's order."""
        if self._shape is None:
            raise InvalidArgumentError("the tensor has no shape yet; use from_numpy() or allocator().init()")
        return self._shape

    @property
    def spec(self) -> Spec:
        """The shape and NumPy's type, as a pair."""
        return Spec(self.shape, self._data_type.dtype)

    @property
    def geometry(self) -> object:
        """A value that stays equal while `layout()` and the type do, and is quicker to compare."""
        return self._shape, self._data_type, self._padding

    def layout(self) -> Layout:
        """Return the shape, strides and offset, in elements and in NumPy's order."""
        if self._padding.empty():
            return dense_layout(self._shape or self.shape)
        strides = Layout.dense(self._padded_shape()).strides
        offset = self._padding.top * strides[-2] + self._padding.left
        return Layout(self.shape, strides[len(strides) - len(self.shape) :], offset)

    def bordered_layout(self, border: BorderSize) -> Layout:
        """Return the layout, in two axes or more, of the planes with a `border` that lies within the padding."""
        layout = self.layout()
        *outer, rows, columns = [Axis(1, self._padded_shape()[-1])] * (2 - len(self.shape)) + layout.axes()
        return Layout.of(
            [
                *outer,
                Axis(border.top + rows.extent + border.bottom, rows.stride),
                Axis(border.left + columns.extent + border.right, 1),
            ],
            layout.offset - border.top * rows.stride - border.left,
        )

    def tensor_shape(self) -> TensorShape:
        """Return the shape in ACL's order, fastest first."""
        return TensorShape() if self._shape is None else TensorShape.of(self._shape or (1,))

    def dimension(self, index: int) -> int:
        """Return the size of a dimension, where 0 is the fastest."""
        return self.tensor_shape()[index]

    def num_dimensions(self) -> int:
        """Return the number of dimensions, without the slowest ones of size 1."""
        return self.tensor_shape().num_dimensions()

    def num_channels(self) -> int:
        """Return the number of channels of an interleaved format that was given, or else 1."""
        return self._format.channels

    def format(self) -> Format:
        """Return the format that was given.

        Without one, bytes of shape (height, width, 3 or 4) are `RGB888` or `RGBA8888`, and anything else has the format
        of its data type.
        """
        if self._format is not Format.UNKNOWN:
            return self._format
        if self._data_type is DataType.U8 and self._shape and len(self._shape) == 3:
            return {3: Format.RGB888, 4: Format.RGBA8888}.get(self._shape[2], Format.U8)
        return Format.__members__.get(self._data_type.name, Format.UNKNOWN)

    def data_type(self) -> DataType:
        """Return the type of the elements."""
        return self._data_type

    def data_layout(self) -> DataLayout:
        """Return the order of a feature map's axes."""
        return self._data_layout

    def quantization_info(self) -> QuantizationInfo:
        """Return the scales and offsets, which are empty unless they were given."""
        return self._quantization_info

    def element_size(self) -> int:
        """Return the bytes of one element."""
        return self._data_type.dtype.itemsize

    def total_size(self) -> int:
        """Return the tensor's bytes, padding included."""
        return math.prod(self._padded_shape()) * self.element_size() if self.initialized else 0

    def strides_in_bytes(self) -> Coordinates:
        """Return each dimension's stride, fastest first."""
        return Coordinates.of([stride * self.element_size() for stride in self.layout().strides])

    def offset_first_element_in_bytes(self) -> int:
        """Return the bytes that lie before the first element."""
        return self.layout().offset * self.element_size()

    def offset_element_in_bytes(self, position: Coordinates | Sequence[int]) -> int:
        """Return the bytes that lie before the element at `position`. Negative coordinates reach into the padding."""
        strides = reversed(self.bordered_layout(BorderSize()).strides)
        steps = sum(index * stride for index, stride in zip(Coordinates.of(position), strides))
        return self.offset_first_element_in_bytes() + steps * self.element_size()

    def padding(self) -> BorderSize:
        """Return the room around each plane."""
        return BorderSize.of(self._padding)

    def has_padding(self) -> bool:
        """Return whether any side is padded."""
        return not self.padding().empty()

    def valid_region(self) -> ValidRegion:
        """Return the whole tensor's region, as every function writes all of its output."""
        return ValidRegion(Coordinates(), self.tensor_shape())

    def is_resizable(self) -> bool:
        """Return whether shape, type and padding can still change, which they can until the tensor is allocated."""
        return self._resizable

    def set_tensor_shape(self, shape: TensorShape | Sequence[int]) -> "TensorInfo":
        """Set the shape, from a `TensorShape` or a tuple in NumPy's order."""
        self._require_resizable()
        self._shape = TensorShape.of(shape).numpy()
        return self

    def set_num_channels(self, num_channels: int) -> "TensorInfo":
        """Check that `num_channels` is 1. Use `set_format` for an interleaved image."""
        require(num_channels == 1, f"num_channels counts components per element and must be 1, not {num_channels}")
        return self

    def set_format(self, format: Format) -> "TensorInfo":
        """Say what the elements are. A shape, if there is one, must have the format's channels last."""
        channels = require_kind(format, Format, "format").channels
        require(
            not self.has_shape or channels == 1 or self.shape[2:] == (channels,),
            f"a {format.name} image has the shape (height, width, {channels}), not {self._shape}",
        )
        if self._data_type is not format.data_type:
            self.set_data_type(format.data_type)
        self._format = format
        return self

    def set_data_type(self, data_type: DataType) -> "TensorInfo":
        """Set the type, and forget a format that does not have that type."""
        self._require_resizable()
        self._data_type = require_kind(data_type, DataType, "data_type")
        if self._format.data_type is not data_type:
            self._format = Format.UNKNOWN
        return self

    def set_data_layout(self, data_layout: DataLayout) -> "TensorInfo":
        """Say in which order a feature map's axes are. No element moves."""
        self._data_layout = require_kind(data_layout, DataLayout, "data_layout")
        return self

    def set_quantization_info(self, quantization_info: QuantizationInfo) -> "TensorInfo":
        """Set the scales and offsets."""
        self._quantization_info = require_kind(quantization_info, QuantizationInfo, "quantization_info")
        return self

    def set_is_resizable(self, resizable: bool) -> "TensorInfo":
        """Allow or forbid changes of shape, type and padding."""
        self._resizable = resizable
        return self

    def extend_padding(self, padding: BorderSize | int) -> bool:
        """Widen the room around each plane to at least `padding`, and return whether any side grew."""
        self._require_resizable()
        before = self._padding
        self._padding = BorderSize(*map(max, self._padding, BorderSize.of(padding)))
        return self._padding != before

    def auto_padding(self) -> bool:
        """Extend the padding to ACL's for any kernel: 4 on each side, and 32 more on the right."""
        rows = 4 if self.num_dimensions() > 1 else 0
        return self.extend_padding(BorderSize(rows, 36, rows, 4))

    def reset_padding(self) -> "TensorInfo":
        """Remove the padding, and return the description."""
        self._require_resizable()
        self._padding = BorderSize()
        return self

    def _padded_shape(self) -> Shape:
        *outer, height, width = (1,) * (2 - len(self.shape)) + self.shape
        top, right, bottom, left = self._padding
        return (*outer, top + height + bottom, left + width + right)

    def _require_resizable(self) -> None:
        require(self._resizable, "the tensor is allocated; call allocator().free() before changing it")


def _plain_arguments(first: Any, second: Any, third: Any) -> tuple[Any, Any, Any, Format]:
    """Return the shape, channels, data type and format for the first three arguments of a `TensorInfo`."""
    if isinstance(third, Format):
        shape = third.shape(require_whole(first, "width"), require_whole(second, "height"))
        return shape, 1, third.data_type, third
    if isinstance(second, Format):
        channels = (second.channels,) if second.channels > 1 else ()
        return (*TensorShape.of(first).numpy(), *channels), 1, second.data_type, second
    if hasattr(first, "descriptor_shape"):
        return first.descriptor_shape(second, third), 1, DataType.F32, Format.UNKNOWN
    return first, second, third, Format.UNKNOWN
