"""`GCTensor`: an array on the GPU."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Protocol
from weakref import WeakSet

import numpy as np

from ..core.errors import InvalidArgumentError, require
from ..core.layout import Layout
from ..core.types import BOOL, F32, Shape, Spec, as_array, convert, require_kind, round_up
from ..gl.buffer import Buffer
from ..gl.context import leaves_contexts
from .context import Owner, scheduler_of
from .data_types import DataLayout, DataType, Format
from .kernel import Binding
from .quantization_info import QuantizationInfo
from .scheduler import GCScheduler
from .storage import Storage, View
from .tensor_info import TensorInfo
from .tensor_shape import MAX_DIMENSIONS, Coordinates, TensorShape

_QUANTIZED_TYPES = {
    DataType.U8: DataType.QASYMM8,
    DataType.S8: DataType.QASYMM8_SIGNED,
    DataType.U16: DataType.QASYMM16,
    DataType.S16: DataType.QSYMM16,
}


def _data_type(dtype: np.dtype, quantization: QuantizationInfo | None) -> DataType:
    plain = DataType.of(dtype)
    if quantization is None:
        return plain
    require(plain in _QUANTIZED_TYPES, f"quantized codes are 8-bit or 16-bit integers, not {dtype}")
    if len(require_kind(quantization, QuantizationInfo, "quantization_info").scale()) > 1:
        require(plain is DataType.S8, f"per-channel codes are int8, not {dtype}")
        return DataType.QSYMM8_PER_CHANNEL
    return _QUANTIZED_TYPES[plain]


def plain_info(shape: Shape, dtype: np.dtype, quantization: QuantizationInfo | None) -> TensorInfo:
    """Return the description of a row-major tensor that has its memory. Bools become U8."""
    data_type = _data_type(np.dtype(np.uint8) if dtype == BOOL else dtype, quantization)
    return TensorInfo(shape, 1, data_type, DataLayout.NCHW, quantization).set_is_resizable(False)


class Lender(Protocol):
    """What a managed tensor needs of its `MemoryGroup`."""

    def finalize_memory(self, storage: Storage) -> None: ...

    def forget(self, storage: Storage) -> None: ...


class GCTensor:
    """An array on the GPU, with at most six dimensions.

    `GCTensor()` is empty, and gets its shape and type from a function's `configure` or from `allocator().init`.
    `from_numpy` copies an array. The tensor lives on the default device, or on the `GCRuntimeContext` `ctx`. Its memory
    is freed when the tensor and its functions are dropped. `GCImage` is another name for it.
    """

    _origin = Coordinates()  # of the first element, within the root
    _group: Lender | None = None
    _freed = False
    _mapping: tuple[np.ndarray, np.ndarray] | None = None  # the array that map() gave, and the memory under it
    _mapped_parts: "WeakSet[GCTensor] | None" = None  # of a root: itself and its sub-tensors, while they are mapped

    def __init__(self, ctx: Owner = None) -> None:
        require(not isinstance(ctx, np.ndarray), "GCTensor() makes an empty tensor; use GCTensor.from_numpy(array)")
        self.scheduler = scheduler_of(ctx)
        self.storage = Storage()
        self._info = TensorInfo()

    @staticmethod
    def from_numpy(
        array: Any,
        data_layout: DataLayout = DataLayout.NCHW,
        ctx: Owner = None,
        quantization_info: QuantizationInfo | None = None,
        format: Format | None = None,
    ) -> "GCTensor":
        """Return a copy of `array` on the GPU, however it is strided or byte-ordered.

        float64 becomes float32. With `quantization_info`, the integers are codes. `format` says what an image's pixels
        are, which packed YUV needs. A structured array gives a tensor of records for your own kernels.
        """
        array = as_array(array, "the array")
        if array.dtype.names:
            is_plain = data_layout is DataLayout.NCHW and quantization_info is None and format is None
            require(is_plain, "a structured array takes no data_layout, quantization_info or format")
            return RecordTensor(array, ctx)
        data_type = _data_type(F32 if array.dtype.name == "float64" else array.dtype, quantization_info)
        tensor = GCTensor(ctx)
        tensor.info().init(array.shape, 1, data_type, data_layout, quantization_info)
        if format is not None:
            tensor.info().set_format(format)
        tensor.write(array)
        return tensor

    @staticmethod
    def over(storage: Storage, info: TensorInfo, scheduler: GCScheduler) -> "GCTensor":
        """Return the tensor that owns a run's result. `info` is from `plain_info`, and is copied."""
        tensor = object.__new__(GCTensor)
        tensor.scheduler = scheduler
        tensor.storage = storage
        tensor._info = info.__copy__()
        return tensor

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._info})"

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        require(copy is not False, "a GCTensor lives on the GPU, so it cannot become an array without a copy")
        return self.numpy() if dtype is None else self.numpy().astype(dtype)

    def __reduce__(self) -> Any:
        raise InvalidArgumentError("a GCTensor cannot be pickled or copied, as it lives on the GPU; use its numpy()")

    def info(self) -> TensorInfo:
        """Return the tensor's own description, which can be changed until the tensor is allocated."""
        return self._info

    def allocator(self) -> "GCTensorAllocator":
        """Return the object that describes, allocates and frees this tensor in ACL's way."""
        return GCTensorAllocator(self)

    @property
    def shape(self) -> Shape:
        """The shape, in NumPy's order."""
        return self._info.shape

    @property
    def dtype(self) -> np.dtype:
        """NumPy's type for the elements."""
        return self._info.data_type().dtype

    @property
    def root(self) -> "GCTensor":
        """The tensor that owns the memory."""
        return self

    @property
    def is_mapped(self) -> bool:
        """Whether any of its elements is mapped, through this tensor or through another view."""
        parts = self.root._mapped_parts
        return parts is not None and any(map(self._intersects, parts))

    @property
    def is_ready(self) -> bool:
        """Whether the GPU can read and write it now."""
        buffer = self.storage.buffer
        return buffer is not None and not buffer.is_freed and not (self.root._mapped_parts and self.is_mapped)

    def view(self) -> View:
        """Return the tensor's storage, layout and type, as gcrt's kernels take them."""
        return View(self.storage, self._info.layout(), self._info.data_type().stored_type)

    def binding(self, slot: int, writes: bool) -> Binding:
        """Return a binding of all the tensor's memory, padding included, to `slot`."""
        require(self.root is self, "a sub-tensor cannot be bound alone; bind its parent, or use configure_kernel()")
        self.require_ready(f"binding {slot}")
        return Binding(slot, self.storage, 0, round_up(self._info.total_size(), 4), writes)

    def numpy(self, padded: bool = False) -> np.ndarray:
        """Return the values as a new array, once earlier work has finished. `padded` adds each plane's padding."""
        self.require_ready()
        memory, layout, _ = self._download(
            self._info.bordered_layout(self._info.padding()) if padded else self._info.layout()
        )
        return memory.reshape(layout.shape) if layout == Layout.dense(layout.shape) else layout.take(memory)

    @leaves_contexts
    def write(self, array: Any) -> None:
        """Replace the values, and allocate the tensor if it is new.

        A conversion that would change an integer, or overflow, is refused.
        """
        array = convert(array, self._info.data_type().dtype, "the array")
        layout = self._info.layout()
        require(
            TensorShape.of(array.shape or (1,)) == self._info.tensor_shape(),
            f"the array has shape {array.shape}, but the tensor has {self.shape} in NumPy's order, with the width last",
        )
        with self.scheduler.context:
            self.allocate_if_new()
            self.require_ready()
            if layout.runs() == Layout.dense(self._info.shape).runs():
                self._upload(array, layout.offset * array.itemsize)
            else:  # keep what lies between the rows
                memory, layout, start = self._download(layout)
                layout.put(memory, array.reshape(self._info.shape))
                self._upload(memory, start)

    @leaves_contexts
    def copy_from(self, src: "GCTensor") -> None:
        """Take `src`'s values. Between plain tensors of one type, shape and context they stay on the GPU."""
        if not self._is_twin_of(src):
            self.write(src)
            return
        with self.scheduler.context as context:
            self.allocate_if_new()
            self.require_ready()
            src.require_ready("the source")
            self.scheduler.flush()
            self.scheduler.note_access([src.storage], [self.storage])
            size = self._info.total_size()
            context.jobs.admit([2 * size], context.device.family.work_budget)
            self._buffer().copier(self.storage.offset, src._buffer(), src.storage.offset, size)()

    def _is_twin_of(self, other: object) -> bool:
        if not isinstance(other, GCTensor) or other is self or other.scheduler is not self.scheduler:
            return False
        are_plain = all(t.root is t and t._info.initialized and t._info.padding().empty() for t in (self, other))
        return are_plain and self._info.spec == other._info.spec and self.dtype == other.dtype

    @leaves_contexts
    def clear(self) -> None:
        """Zero every element, and the padding."""
        with self.scheduler.context:
            self.require_ready()
            self._upload(np.zeros(self._info.total_size(), np.uint8), 0)

    @leaves_contexts
    def map(self, blocking: bool = True) -> np.ndarray:
        """Return a writable host copy of the values, once earlier work has finished, whatever `blocking` says.

        `unmap` uploads it, and until then no function runs on the tensor. After `unmap` or `free`, the array can still
        be read, but not written.
        """
        with self.scheduler.context:
            self.require_ready()
            memory, layout, _ = self._download(self._info.layout(), whole=self.root is self)
            strides = [stride * memory.itemsize for stride in layout.strides]
            start = layout.offset * memory.itemsize if layout.size else 0
            self._mapping = np.ndarray(self._info.shape, memory.dtype, memory.data, start, strides), memory
            self.root._mapped_parts = WeakSet([*(self.root._mapped_parts or ()), self])
            Storage.touch()
            return self._mapping[0]

    @leaves_contexts
    def unmap(self) -> None:
        """Upload the array that `map` gave, and end the mapping."""
        with self.scheduler.context:
            if self._mapping is None:
                raise InvalidArgumentError("the tensor is not mapped; call map() first")
            array, memory = self._mapping
            self._end_mapping()
            if self.root is self:
                self._upload(memory, 0)
            else:  # the parent's other elements may have changed since
                self.write(array)

    @contextmanager
    def mapped(self) -> Iterator[np.ndarray]:
        """Map the tensor for a `with` block, which gets the array."""
        array = self.map()
        try:
            yield array
        finally:
            self.unmap()

    def buffer(self) -> np.ndarray | None:
        """Return the bytes under the mapped array, or None.

        For a tensor that owns its memory they include the padding.
        """
        return self._mapping[1].view(np.uint8) if self._mapping else None

    def is_used(self) -> bool:
        """Return True. Functions follow later writes to their weights, so no tensor can be freed as unused."""
        return True

    def associate_memory_group(self, group: Lender) -> None:
        """Note that `group` manages the tensor. `MemoryGroup.manage` calls this."""
        require(self.root is self, "a sub-tensor has no memory of its own; manage its parent")
        require(self._info.is_resizable(), "the tensor is allocated; call manage() before allocate() or write()")
        require(self._group is None, "the tensor already belongs to a MemoryGroup")
        self._group = group
        self._freed = False

    def allocate_if_new(self) -> None:
        """Allocate a tensor that nobody has allocated, freed or given to a memory group."""
        root = self.root
        if root.storage.buffer is None and not root._freed and root._group is None:
            root.allocator().allocate()

    def require_ready(self, name: str = "the tensor") -> None:
        """Raise unless the GPU can read and write the tensor now."""
        if self.is_mapped:
            raise InvalidArgumentError(f"{name} is still mapped; call unmap() first")
        self._buffer(name)

    def _buffer(self, name: str = "the tensor") -> Buffer:
        if buffer := self.storage.buffer:
            if buffer.is_freed:
                raise InvalidArgumentError(f"{name} is in memory that was freed; allocate it, or acquire another pool")
            return buffer
        require(not self.root._freed, f"{name} was freed; call allocator().allocate() to give it new memory")
        require(
            self.root._group is None,
            f"{name} is managed, so it has memory only after allocate(), between its group's acquire() and release()",
        )
        raise InvalidArgumentError(f"{name} has no values; write to it, allocate it, or run the function that fills it")

    def _intersects(self, other: "GCTensor") -> bool:
        return other is self or all(
            -other._info.dimension(d) < other._origin[d] - self._origin[d] < self._info.dimension(d)
            for d in range(MAX_DIMENSIONS)
        )

    def _end_mapping(self) -> None:
        for array in self._mapping or ():
            array.flags.writeable = False  # a later write would be lost in silence
        self._mapping = None
        if self.root._mapped_parts:
            self.root._mapped_parts.discard(self)

    @leaves_contexts
    def _download(self, layout: Layout, whole: bool = False) -> tuple[np.ndarray, Layout, int]:
        """Return the memory that `layout` spans, the layout within it, and the byte of the storage where it starts."""
        dtype = self._info.data_type().dtype
        size = dtype.itemsize
        first, end = (0, self._info.total_size() // size) if whole else layout.span()
        with self.scheduler.context:
            self.scheduler.flush()
            memory = self._buffer().read(self.storage.offset + first * size, (end - first) * size).view(dtype)
            self.storage.settle_doubts()
        return memory, replace(layout, offset=layout.offset - first), first * size

    def _upload(self, memory: np.ndarray, start: int) -> None:
        self.scheduler.flush()
        if memory.size:
            self._buffer().write(memory, self.storage.offset + start)
        self.storage.note_write()


GCImage = GCTensor  # as in ACL


class RecordTensor(GCTensor):
    """A structured array, for users' kernels. Its `info()` describes words: a row of U32 for each record."""

    def __init__(self, array: np.ndarray, ctx: Owner) -> None:
        dtype = array.dtype
        require(
            not dtype.hasobject and dtype.isnative and dtype.itemsize and dtype.itemsize % 4 == 0,
            f"records of {dtype} are not whole 32-bit words of numbers; make the array with kernel.dtype()",
        )
        super().__init__(ctx)
        self._records = Spec(array.shape, dtype)
        self._info.init((*array.shape, dtype.itemsize // 4), 1, DataType.U32)
        self.write(array)

    @property
    def shape(self) -> Shape:
        return self._records.shape

    @property
    def dtype(self) -> np.dtype:
        return self._records.dtype

    def numpy(self, padded: bool = False) -> np.ndarray:
        require(not padded, "a tensor of records has no padding around its planes")
        return super().numpy().view(self.dtype)[..., 0]

    def map(self, blocking: bool = True) -> np.ndarray:
        records = super().map(blocking).view(self.dtype)[..., 0]
        assert self._mapping
        self._mapping = records, self._mapping[1]
        return records

    def write(self, array: Any) -> None:
        array = as_array(array, "the array")
        require(
            Spec(array.shape, array.dtype) == self._records,
            f"the array is {array.shape} of {array.dtype}, but the tensor is {self.shape} of {self.dtype}",
        )
        super().write(np.frombuffer(array.tobytes(), np.uint32).reshape(self._info.shape))


class GCTensorAllocator:
    """ACL's way to describe a tensor and give it memory, which `GCTensor.allocator` returns."""

    def __init__(self, tensor: GCTensor) -> None:
        self._tensor = tensor

    def init(self, info: TensorInfo, alignment: int = 0) -> None:
        """Take a copy of `info`. A tensor starts at the start of a buffer, which meets any `alignment`."""
        self.info().assign(require_kind(info, TensorInfo, "info"))
        self._tensor._freed = False
        Storage.touch()

    def info(self) -> TensorInfo:
        """Return the tensor's description."""
        return self._tensor.info()

    def allocate(self) -> None:
        """Give the tensor zeroed memory, or end a managed tensor's lifetime. Allocating twice changes nothing."""
        tensor = self._tensor
        info = self.info()
        storage = self._tensor.storage
        require(info.initialized, "the tensor has no shape and type yet; call init() or configure a function with it")
        if not info.is_resizable():
            return
        storage.size = storage.room = round_up(info.total_size(), 16)
        if tensor._group:
            tensor._group.finalize_memory(storage)
        else:
            buffer = Buffer(tensor.scheduler.context, storage.size)
            buffer.clear()
            storage.place(buffer)
        storage.note_write()
        tensor._freed = False
        info.set_is_resizable(False)

    def free(self) -> None:
        """Give the memory back now. Until the next `init` or `allocate`, any use of the tensor raises."""
        tensor, storage = self._tensor, self._tensor.storage
        if tensor._group:
            tensor._group.forget(storage)
        elif buffer := storage.buffer:
            tensor.scheduler.free(buffer)
        storage.place(None)
        for part in list(tensor._mapped_parts or ()):
            part._end_mapping()
        tensor._group = None
        tensor._freed = True
        self.info().set_is_resizable(True)
