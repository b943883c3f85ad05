"""`GCTensor`: an array on the GPU."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from ..core.errors import InvalidArgumentError, require
from ..core.layout import Layout
from ..core.tensor_info import TensorInfo
from ..core.types import F32, DataLayout, DataType, Shape, convert, round_up
from ..gl.buffer import Buffer
from .scheduler import GCScheduler
from .storage import Storage, View


class GCTensor:
    """A strided row-major view of a range of a storage buffer. The memory is freed when the tensor is dropped."""

    def __init__(self, scheduler: GCScheduler | None = None) -> None:
        self.scheduler = scheduler or GCScheduler.get()
        self.storage = Storage()
        self._info = TensorInfo()
        self._mapped: np.ndarray | None = None

    @classmethod
    def from_numpy(
        cls, array: Any, data_layout: DataLayout = DataLayout.NCHW, scheduler: GCScheduler | None = None
    ) -> "GCTensor":
        """A copy of `array` on the GPU. float64 becomes float32."""
        array = np.asarray(array)
        tensor = cls(scheduler)
        data_type = DataType.of(F32 if array.dtype.name == "float64" else array.dtype)
        tensor.allocator().init(TensorInfo(array.shape, 1, data_type, data_layout))
        tensor.write(array)
        return tensor

    def __repr__(self) -> str:
        return f"GCTensor({self._info})"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        require(copy is not False, "a GCTensor lives on the GPU, so it cannot become an array without a copy")
        return self.numpy() if dtype is None else self.numpy().astype(dtype)

    def info(self) -> TensorInfo:
        return self._info

    def allocator(self) -> "GCTensorAllocator":
        return GCTensorAllocator(self)

    @property
    def shape(self) -> Shape:
        return self._info.shape

    @property
    def dtype(self) -> np.dtype:
        return self._info.data_type().dtype

    @property
    def is_mapped(self) -> bool:
        return self._mapped is not None

    def view(self) -> View:
        return View(self.storage, self._info.layout(), self.dtype)

    def numpy(self) -> np.ndarray:
        """A new array with the tensor's values."""
        require(not self.is_mapped, "the tensor is mapped; call unmap() first")
        memory, layout, _ = self._download()
        return memory.reshape(self.shape) if layout == Layout.dense(self.shape) else layout.take(memory)

    def write(self, array: Any) -> None:
        """Replace the tensor's values, allocating it if need be."""
        require(not self.is_mapped, "the tensor is mapped; call unmap() first")
        array = convert(array, self.dtype, "the array")
        require(
            array.shape == self.shape, f"the array has shape {array.shape}, but the tensor has {self.shape}; reshape it"
        )
        if self.storage.buffer is None and self._info.is_resizable():
            self.allocator().allocate()
        with self.scheduler.context:
            self.scheduler.flush()
            layout = self._info.layout()
            if layout.strides == Layout.dense(self.shape).strides:
                memory, start = array, self.storage.offset + layout.offset * array.itemsize
            else:  # keep what lies between the rows
                memory, layout, start = self._download()
                layout.put(memory, array)
            self._buffer().write(memory, start)
            self.storage.version += 1

    def map(self, blocking: bool = True) -> np.ndarray:
        """A writable array of the tensor's values; `unmap` makes the changes count.

        The array is host memory of its own, so it stays valid, though detached, after `unmap` or `free`.
        """
        self._mapped = self.numpy()
        Storage.touch()
        return self._mapped

    def unmap(self) -> None:
        if self._mapped is None:
            raise InvalidArgumentError("the tensor is not mapped; call map() first")
        array, self._mapped = self._mapped, None
        self.write(array)

    @contextmanager
    def mapped(self) -> Iterator[np.ndarray]:
        array = self.map()
        try:
            yield array
        finally:
            self.unmap()

    def _buffer(self) -> Buffer:
        if self.storage.buffer is None:
            raise InvalidArgumentError(
                "the tensor has no memory; write to it, allocate it, or run the function that fills it"
            )
        return self.storage.buffer

    def _download(self) -> tuple[np.ndarray, Layout, int]:
        """The memory that the tensor spans, its layout in there, and where that memory starts in the buffer."""
        layout, size = self._info.layout(), self.dtype.itemsize
        first, end = layout.span()
        with self.scheduler.context:
            self.scheduler.flush()
            start = self.storage.offset + first * size
            memory = self._buffer().read(start, (end - first) * size).view(self.dtype)
        return memory, replace(layout, offset=layout.offset - first), start


class GCTensorAllocator:
    """ACL's way to describe a tensor and give it memory."""

    def __init__(self, tensor: GCTensor) -> None:
        self._tensor = tensor

    def init(self, info: TensorInfo) -> None:
        require(isinstance(info, TensorInfo), f"init() takes a TensorInfo, not {type(info).__name__}")
        require(self.info().is_resizable(), "the tensor is allocated; call free() before init()")
        self._tensor._info = info.clone().set_is_resizable(True)
        Storage.touch()

    def info(self) -> TensorInfo:
        return self._tensor.info()

    def allocate(self) -> None:
        """Give the tensor zeroed memory. Allocating twice changes nothing."""
        tensor, info = self._tensor, self.info()
        require(info.initialized, "the tensor has no shape and type yet; call init() or configure a function with it")
        if info.is_resizable():
            size = tensor.storage.size = round_up(info.total_size(), 16)
            buffer = Buffer(tensor.scheduler.context, size)
            buffer.clear()
            tensor.storage.place(buffer)
            info.set_is_resizable(False)

    def free(self) -> None:
        tensor = self._tensor
        with tensor.scheduler.context:
            tensor.scheduler.flush()
            if tensor.storage.buffer:
                tensor.storage.buffer.release()
            tensor.storage.place(None)
        tensor._mapped = None
        self.info().set_is_resizable(True)
