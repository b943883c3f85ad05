"""Storage, whose place on the device is settled late, and typed views of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from ..core.deferred import Values
from ..core.errors import DeviceError
from ..core.layout import Layout
from ..core.types import Shape, Spec, round_up
from ..gl.buffer import Buffer
from ..gl.context import Context
from ..gl.receipts import Batch
from .contents import Contents

ALIGNMENT = 256  # the coarsest offset alignment that ES 3.1 allows a driver to ask for


class Storage:
    """Bytes that kernels refer to before a tensor, a memory planner or a pool gives them a place in a buffer."""

    epoch: ClassVar[object] = (
        object()
    )  # replaced whenever any storage moves, so that users can cache what they resolved

    def __init__(self, size: int = 0, contents: Contents | None = None) -> None:
        self.size = round_up(size, 16)
        self.contents = contents  # of a constant, until they are uploaded
        self.buffer: Buffer | None = None
        self.offset = 0  # a multiple of ALIGNMENT
        self.version = 0  # counts writes
        self._writer: Batch | None = None  # the work that wrote it last, where that is checked

    @property
    def is_lost(self) -> bool:
        """Whether the kernels that wrote it last may not have run."""
        return self._writer is not None and self._writer.lost

    def require_intact(self) -> None:
        if self.is_lost:
            raise DeviceError("the GPU lost the work that wrote this tensor; run that again, or write new values")

    def note_write(self, batch: Batch | None = None) -> None:
        """By the kernels of `batch`, or by the host."""
        self.version += 1
        self._writer = batch

    def place(self, buffer: Buffer | None, offset: int = 0) -> None:
        self.buffer, self.offset = buffer, offset
        Storage.touch()

    def allocate(self, context: Context) -> Buffer:
        """Place the storage in a new buffer, with its contents if it has any."""
        buffer = Buffer(context, self.size)
        for offset, piece in self.contents.pieces() if self.contents else ():
            buffer.write(piece, offset)
        self.place(buffer)
        return buffer

    @staticmethod
    def touch() -> None:
        Storage.epoch = object()


@dataclass(frozen=True)
class View:
    """Elements of type `dtype`, as stored, laid out in a storage."""

    storage: Storage
    layout: Layout
    dtype: np.dtype

    @staticmethod
    def scratch(shape: Shape, dtype: np.dtype, sliced: int | None = None) -> "View":
        """A view of new, unplaced storage."""
        layout = Layout.dense(shape, sliced)
        return View(Storage(layout.span()[1] * dtype.itemsize), layout, dtype)

    @staticmethod
    def constants(arrays: Sequence[tuple[Values, Layout]]) -> list["View"]:
        """Views of `arrays` in one new storage, where a kernel reaches them all through one binding."""
        sizes = [round_up(layout.span()[1] * array.dtype.itemsize, 16) for array, layout in arrays]
        placed = list(arrays)
        start = 0
        for index in sorted(range(len(arrays)), key=sizes.__getitem__):  # the largest last, where GLSL needs no size
            array, layout = arrays[index]
            placed[index] = array, replace(layout, offset=layout.offset + start // array.dtype.itemsize)
            start += sizes[index]
        storage = Storage(sum(sizes), Contents(placed))
        return [View(storage, layout, array.dtype) for array, layout in placed]

    @staticmethod
    def constant(array: Values) -> "View":
        return View.constants([(array, Layout.dense(array.shape))])[0]

    @property
    def shape(self) -> Shape:
        return self.layout.shape

    @property
    def spec(self) -> Spec:
        return Spec(self.shape, self.dtype)

    def bytes(self) -> tuple[int, int]:
        """The range of the storage that holds the view, widened to whole vec4s."""
        first, end = self.layout.span()
        return first * self.dtype.itemsize // 16 * 16, round_up(end * self.dtype.itemsize, 16)

    def same_elements(self, other: "View") -> bool:
        """Whether both views of one shape address the same memory, element for element."""
        return (self.storage, self.dtype, self.layout.offset, self.layout.runs()) == (
            other.storage,
            other.dtype,
            other.layout.offset,
            other.layout.runs(),
        )

    def overlaps(self, other: "View") -> bool:
        (a, b), (c, d) = self.bytes(), other.bytes()
        return self.storage is other.storage and a < d and c < b

    def laid_out(self, layout: Layout) -> "View":
        return View(self.storage, layout, self.dtype)

    def transpose(self, order: Sequence[int]) -> "View":
        return self.laid_out(self.layout.transpose(order))

    def broadcast_to(self, shape: Shape) -> "View":
        return self.laid_out(self.layout.broadcast_to(shape))
