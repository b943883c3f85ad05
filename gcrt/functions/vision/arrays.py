"""ACL's `Array`: a list of points or windows on the GPU."""

import warnings
from collections.abc import Iterator
from typing import Any, get_type_hints

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured, unstructured_to_structured

from ...acl.vision_info import ROI, Coordinates2D, DetectionWindow, KeyPoint
from ...core.errors import require
from ...core.types import F32, I32, as_array, require_kind, require_whole
from ...layers.vision.points import Listed
from ...runtime.context import Owner
from ...runtime.data_types import DataType
from ...runtime.sub_tensor import GCSubTensor
from ...runtime.tensor import GCTensor
from ...runtime.tensor_info import TensorInfo
from ..builder import FunctionBuilder
from .containers import described

_ELEMENTS = (KeyPoint, Coordinates2D, DetectionWindow, ROI)


class Array:
    """A list on the GPU of up to `max_num_values` elements: `KeyPoint`, `Coordinates2D`, `DetectionWindow` or `ROI`.

    A plain `Array` takes its kind of element from its first use. It has `len` and iteration, and reading any of it
    waits for the GPU. An array that is too small for a function's results keeps the first ones; `overflow` is then
    true. `GCArray` is another name for it.
    """

    element: Any = None  # one of _ELEMENTS

    def __init__(self, max_num_values: int, ctx: Owner = None) -> None:
        self._capacity = require_whole(max_num_values, "max_num_values", 1)
        self._rows = GCTensor(ctx)  # a float for each field
        self._count = described(TensorInfo((), 1, DataType.S32), ctx)
        if self.element:
            self._hold(self.element)

    def __len__(self) -> int:
        return min(self.num_found(), self._capacity)

    def __iter__(self) -> Iterator[Any]:
        return (self.element(*record) for record in self.numpy().tolist())

    def max_num_values(self) -> int:
        """Return the capacity."""
        return self._capacity

    def num_found(self) -> int:
        """Return the number of elements, including those that did not fit."""
        self._count.allocate_if_new()
        return int(self._count.numpy())

    def num_values(self) -> int:
        """Return the number of elements or, as in ACL, one more than the capacity after an overflow."""
        return min(self.num_found(), self._capacity + 1)

    def overflow(self) -> bool:
        """Return whether some elements did not fit."""
        return self.num_found() > self._capacity

    def at(self, index: int) -> Any:
        """Return the element at `index`."""
        require(require_whole(index, "index") < len(self), f"index {index} is outside an array of {len(self)} values")
        return self.element(*self._records(index, 1)[0].tolist())

    def numpy(self) -> np.ndarray:
        """Return a structured array of the elements, with their fields by name. Warn if some did not fit."""
        found = self.num_found()
        if found > self._capacity:
            message = f"the array holds only the first {self._capacity:,} of {found:,} values; make it larger"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        return self._records(0, min(found, self._capacity))

    def clear(self) -> None:
        """Make the array empty."""
        self._count.write(0)

    def resize(self, count: int) -> None:
        """Set the number of elements, without changing their values."""
        require(require_whole(count, "count") <= self._capacity, f"the array holds at most {self._capacity} values")
        self._count.write(count)

    def push_back(self, value: Any) -> bool:
        """Append an element. Return False if the array is full, which counts as an overflow."""
        self._hold(type(value))
        count = self.num_found()
        if count < self._capacity:
            self._part(count, 1).write([value])
        self._count.write(count + 1)
        return count < self._capacity

    def write(self, values: Any) -> None:
        """Replace the contents with elements, or the records of `numpy()`. Pairs (x, y) become points to follow."""
        self._hold(_element_of(values, self.element))
        rows = _as_rows(as_array(values, "values"), self.element)
        require(len(rows) <= self._capacity, f"{len(rows)} values do not fit an array of {self._capacity}")
        if len(rows):
            self._part(0, len(rows)).write(rows)
        self._count.write(len(rows))

    def _hold(self, element: Any, name: str = "the array") -> None:
        require(element in _ELEMENTS, f"an array holds one of {', '.join(kind.__name__ for kind in _ELEMENTS)}")
        self.element = self.element or element
        require(element is self.element, f"{name} holds {self.element.__name__}, not {element.__name__}")
        if not self._rows.info().initialized:
            self._rows.info().init((self._capacity, len(element._fields)), 1, DataType.F32)

    def _part(self, first: int, count: int) -> GCTensor:
        self._rows.allocate_if_new()
        return GCSubTensor(self._rows, (count, self._rows.shape[1]), (first, 0))

    def _records(self, first: int, count: int) -> np.ndarray:
        fields = get_type_hints(self.element or KeyPoint)
        dtype = np.dtype([(name, F32 if kind is float else I32) for name, kind in fields.items()])
        return unstructured_to_structured(self._part(first, count).numpy(), dtype) if count else np.empty(0, dtype)


class KeyPointArray(Array):
    """An `Array` of `KeyPoint`, also named `GCKeyPointArray`."""

    element = KeyPoint


class Coordinates2DArray(Array):
    """An `Array` of `Coordinates2D`, also named `GCCoordinates2DArray`."""

    element = Coordinates2D


class DetectionWindowArray(Array):
    """An `Array` of `DetectionWindow`, also named `GCDetectionWindowArray`."""

    element = DetectionWindow


class ROIArray(Array):
    """An `Array` of `ROI`, also named `GCROIArray`."""

    element = ROI


def capacity_of(array: Any, element: type, name: str) -> int:
    """Check that an argument is an array of this kind of `element`, and return its capacity."""
    require_kind(array, Array, name)._hold(element, name)
    return int(array.max_num_values())


def read_array(b: FunctionBuilder, array: Any, element: type, name: str) -> Listed:
    capacity_of(array, element, name)
    b.zeroed += [array._rows, array._count]
    return Listed(b.read(array._rows, name).tensor, b.read(array._count, f"the length of {name}").tensor)


def write_array(b: FunctionBuilder, array: Array, listed: Listed) -> None:
    b.write(array._rows, array._rows.info(), listed.rows)
    b.write(array._count, array._count.info(), listed.length)


def _element_of(values: Any, held: type | None) -> type:
    """Return the kind of element in `values`, for an array that so far holds `held`. Plain numbers are key points."""
    if isinstance(values, list | tuple) and values and isinstance(values[0], _ELEMENTS):
        return type(values[0])
    if held:
        return held
    names = values.dtype.names if isinstance(values, np.ndarray) else None
    return next((kind for kind in (DetectionWindow, ROI) if kind._fields == names), KeyPoint)


def _as_rows(values: np.ndarray, element: Any) -> np.ndarray:
    """Return `values` as (count, fields), in the order of the element's fields. Records give theirs by name."""
    if values.shape == (0,):
        return np.empty((0, len(element._fields)), F32)
    names = values.dtype.names
    are_pairs = element is KeyPoint and (len(names) == 2 if names else values.shape[1:] == (2,))
    fields = ("x", "y") if are_pairs else element._fields
    rows = values
    if names and set(names) == set(fields):
        rows = structured_to_unstructured(values[list(fields)], F32)
    given = f"the fields {names}" if names else f"the shape {values.shape}"
    require(
        rows.shape[1:] == (len(fields),) and not rows.dtype.names,
        f"each {element.__name__} is a row or a record of {', '.join(element._fields)}; the values have {given}",
    )
    if are_pairs:
        rest = KeyPoint(tracking_status=1)[2:]
        return np.hstack([rows, np.tile(rest, (len(rows), 1))])
    return rows


# ACL has each object once for every backend
GCArray = Array
GCKeyPointArray = KeyPointArray
GCCoordinates2DArray = Coordinates2DArray
GCDetectionWindowArray = DetectionWindowArray
GCROIArray = ROIArray
