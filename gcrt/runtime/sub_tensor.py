"""`GCSubTensor`: a box in the memory of another tensor."""

from collections.abc import Sequence

import numpy as np

from ..core.errors import InvalidArgumentError, require
from ..core.layout import Layout
from ..core.types import Shape, require_kind
from .border import BorderSize
from .data_types import Format
from .tensor import GCTensor, GCTensorAllocator
from .tensor_info import TensorInfo
from .tensor_shape import MAX_DIMENSIONS, Coordinates, TensorShape


class GCSubTensor(GCTensor):
    """A box in the memory of `parent`, which serves as any input or output.

    The box has this `shape` and starts at `coords`. Plain tuples are in NumPy's order. With `extend_parent`, a parent
    that is not yet allocated grows to hold the box.
    """

    def __init__(
        self,
        parent: GCTensor,
        shape: TensorShape | Sequence[int],
        coords: Coordinates | Sequence[int],
        extend_parent: bool = False,
    ) -> None:
        super().__init__(require_kind(parent, GCTensor, "parent").scheduler)
        self._info = info = SubTensorInfo(parent.info(), shape, coords, extend_parent)
        self._parent = parent
        self.storage = parent.storage
        self._origin = Coordinates(*(parent._origin[d] + info.coords[d] for d in range(MAX_DIMENSIONS)))

    def parent(self) -> GCTensor:
        """Return the tensor of which this is a box."""
        return self._parent

    @property
    def root(self) -> GCTensor:
        """The tensor that owns the memory, which may be the parent's parent."""
        return self._parent.root

    def allocator(self) -> GCTensorAllocator:
        """Raise, as a sub-tensor has no memory of its own."""
        raise InvalidArgumentError("a sub-tensor has no memory of its own; use its parent's allocator()")

    def clear(self) -> None:
        """Zero the elements of the box."""
        self.write(np.zeros(self.shape, self.dtype))


class SubTensorInfo(TensorInfo):
    """The description of a box of `parent` that starts at `coords`. Its type, strides and padding are the parent's."""

    def __init__(
        self,
        parent: TensorInfo,
        shape: TensorShape | Sequence[int],
        coords: Coordinates | Sequence[int],
        extend_parent: bool = False,
    ) -> None:
        super().__init__(shape, 1, parent.data_type(), parent.data_layout(), parent.quantization_info())
        self._format = parent._format if self.shape[2:] == parent.shape[2:] else Format.UNKNOWN
        self._parent = parent
        self.coords = Coordinates.of(coords)
        self._resizable = False
        if extend_parent:
            rank = max(len(parent.shape), len(self.shape), len(self.coords))
            ends = [max(parent.dimension(d), self.coords[d] + self.dimension(d)) for d in range(rank)]
            if TensorShape(*ends) != parent.tensor_shape():
                parent.set_tensor_shape(TensorShape(*ends))
        self.layout()  # raises if the box does not fit

    def clone(self) -> TensorInfo:
        alone = TensorInfo(self.shape, 1, self._data_type, self._data_layout, self._quantization_info)
        alone._format = self._format
        return alone

    @property
    def geometry(self) -> object:
        return self._parent.geometry

    def layout(self) -> Layout:
        parent, coords = self._parent, self.coords
        require(
            all(0 <= coords[d] <= parent.dimension(d) - self.dimension(d) for d in range(MAX_DIMENSIONS)),
            f"a sub-tensor of shape {self.shape} at {coords.numpy()} does not fit its parent of shape {parent.shape} "
            "(all in NumPy order; a Coordinates lists the fastest dimension first)",
        )
        require(parent.data_type() is self._data_type, "the parent changed its type; make the sub-tensor again")
        strides = (0,) * len(self.shape) + parent.bordered_layout(BorderSize()).strides
        offset = parent.offset_element_in_bytes(coords) // self.element_size()
        return Layout(self.shape, strides[len(strides) - len(self.shape) :], offset)

    def total_size(self) -> int:
        return self._parent.total_size()

    def padding(self) -> BorderSize:
        """Return the parent's padding on the sides where the box touches it. Beyond the others lie elements."""
        x, y = self.coords[0], self.coords[1]
        at_right = x + self.dimension(0) == self._parent.dimension(0)
        at_bottom = y + self.dimension(1) == self._parent.dimension(1)
        touches = (y == 0, at_right, at_bottom, x == 0)  # in the order of a BorderSize
        return BorderSize(*(side if at_edge else 0 for side, at_edge in zip(self._parent.padding(), touches)))

    def is_resizable(self) -> bool:
        return self._parent.is_resizable()

    def extend_padding(self, padding: BorderSize | int) -> bool:
        return self._parent.extend_padding(padding)

    def _padded_shape(self) -> Shape:
        return self._parent._padded_shape()

    def _require_resizable(self) -> None:
        require(self._resizable, "a sub-tensor keeps its shape and type; make a new one")
