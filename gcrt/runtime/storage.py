"""Storage, whose place on the device is settled late, and typed views of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from ..core.deferred import Values
from ..core.layout import Layout
from ..core.outcome import Outcome
from ..core.sizes import hint, is_live, now, same, settled
from ..core.tables import Table
from ..core.types import Shape, Spec, round_up, storage_type
from ..gl.buffer import Buffer
from ..gl.context import Context
from .contents import Contents

ALIGNMENT = 256  # the coarsest offset alignment that ES 3.1 allows a driver to ask for


class Storage:
    """Bytes that kernels refer to before a tensor, a memory planner or a pool gives them a place in a buffer."""

    # Replaced whenever any storage moves, so that steps which were resolved in the same epoch still hold
    epoch: ClassVar[object] = object()

    contents: Contents | None = None  # of a constant, while it is being compiled
    table: Table | None = None  # what it holds, if that follows from the sizes
    moves = False  # whether each run gives it a place of its own, which steps then look up as they run
    lease: object = None  # keeps a spare buffer from being handed out again
    buffer: Buffer | None = None
    offset = 0  # a multiple of ALIGNMENT
    version = 0  # counts writes
    doubts: tuple[Outcome, ...] = ()  # the work that its values come from, while that might have failed

    def __init__(self, size: int = 0) -> None:
        self.size = (size + 15) // 16 * 16
        self.room: int = hint(self.size)  # the bytes that it has in its buffer; more than a `size` that varies

    @staticmethod
    def at(buffer: Buffer, offset: int, size: int) -> "Storage":
        """Return a new storage that has its place already."""
        storage = object.__new__(Storage)  # a run makes one for each result, and its size is a plain number
        storage.size = storage.room = (size + 15) // 16 * 16
        storage.buffer = buffer
        storage.offset = offset
        return storage

    @property
    def is_spoiled(self) -> bool:
        """Whether its values are known to come from work that failed."""
        return any(outcome.error for outcome in self.doubts)

    def open_doubts(self) -> list[Outcome]:
        """Return the outcomes that are not yet known. Raise if one has turned out to be a failure."""
        for outcome in self.doubts:
            if outcome.error:
                raise outcome.as_cause()
        return [outcome for outcome in self.doubts if not outcome.is_known]

    def settle_doubts(self) -> None:
        """Once the GPU has finished: raise if the values come from work that failed."""
        for outcome in self.doubts:
            outcome.wait()
        self.open_doubts()

    def note_write(self, doubts: tuple[Outcome, ...] = ()) -> None:
        self.version += 1
        self.doubts = doubts

    def place(self, buffer: Buffer | None, offset: int = 0) -> None:
        self.buffer = buffer
        self.offset = offset
        Storage.touch()

    def move_to(self, other: "Storage") -> None:
        """Take the place of `other` for the next run. Only a storage that `moves` does so, and the epoch stays."""
        self.buffer = other.buffer
        self.offset = other.offset
        self.room = other.room

    def alias(self) -> "Storage":
        """Return a storage in the same place, with its own version and doubts."""
        assert self.buffer
        storage = Storage.at(self.buffer, self.offset, self.size)
        storage.lease = self.lease
        return storage

    def allocate(self, context: Context) -> Buffer:
        """Place the storage in a new buffer, with its contents if it has any."""
        buffer = Buffer(context, self.room)
        if self.contents:
            buffer.fill(self.contents.pieces())
        self.place(buffer)
        return buffer

    @staticmethod
    def touch() -> None:
        """Start a new epoch, so that every function looks at its tensors again before its next run."""
        Storage.epoch = object()


@dataclass(frozen=True)
class View:
    """The elements of a tensor in a storage: their layout, and the type in which they are stored."""

    storage: Storage
    layout: Layout
    dtype: np.dtype

    @staticmethod
    def scratch(shape: Shape, dtype: np.dtype, sliced: int | None = None) -> "View":
        """A view of new, unplaced storage."""
        layout = Layout.dense(shape, sliced)
        return View(Storage(layout.span()[1] * dtype.itemsize), layout, dtype)

    @staticmethod
    def together(parts: Sequence[tuple[np.dtype, Layout]]) -> list["View"]:
        """Views in one new storage, where a kernel reaches them all through one binding."""
        sizes = [round_up(layout.span()[1] * dtype.itemsize, 16) for dtype, layout in parts]
        storage = Storage(sum(sizes))
        views = {}
        start = 0
        for index in sorted(range(len(parts)), key=sizes.__getitem__):  # the largest last, where GLSL needs no size
            dtype, layout = parts[index]
            views[index] = View(storage, replace(layout, offset=layout.offset + start // dtype.itemsize), dtype)
            start += sizes[index]
        return [views[index] for index in range(len(parts))]

    @staticmethod
    def constants(arrays: Sequence[tuple[Values, Layout]]) -> list["View"]:
        """Return views of `arrays` in one new storage, which has them as its contents."""
        views = View.together([(array.dtype, layout) for array, layout in arrays])
        if views:
            views[0].storage.contents = Contents([(array, view.layout) for (array, _), view in zip(arrays, views)])
        return views

    @staticmethod
    def constant(array: Values) -> "View":
        return View.constants([(array, Layout.dense(array.shape))])[0]

    @staticmethod
    def of_table(table: Table) -> "View":
        view = View.scratch(table.spec.shape, storage_type(table.spec.dtype))
        view.storage.table = table
        return view

    @property
    def shape(self) -> Shape:
        return self.layout.shape

    @property
    def spec(self) -> Spec:
        return Spec(self.shape, self.dtype)

    @property
    def is_plain(self) -> bool:
        """Whether it is row-major from the start of its storage."""
        return self.same_elements(self.laid_out(Layout.dense(self.shape)))

    def bytes(self) -> tuple[int, int]:
        """The range of the storage that holds the view, widened to whole vec4s. All of it if that range varies."""
        first, end = settled(self.layout.span())
        if is_live(first, end, self.storage.size):
            return 0, self.storage.size
        return first * self.dtype.itemsize // 16 * 16, round_up(end * self.dtype.itemsize, 16)

    def read(self) -> np.ndarray:
        """A new array of its values, once the GPU has finished."""
        storage = self.storage
        assert storage.buffer
        memory = storage.buffer.read(storage.offset, now(storage.size))
        storage.settle_doubts()
        return self.layout.now.take(memory.view(self.dtype))

    def same_elements(self, other: "View") -> bool:
        """Whether both views of one shape address the same memory, element for element."""
        if self.storage is not other.storage or self.dtype != other.dtype:
            return False
        return same((self.layout.offset, *self.layout.runs()), (other.layout.offset, *other.layout.runs()))

    def overlaps(self, other: "View") -> bool:
        if self.storage is not other.storage:
            return False
        (a, b), (c, d) = self.bytes(), other.bytes()
        return a < d and c < b

    def laid_out(self, layout: Layout) -> "View":
        return View(self.storage, layout, self.dtype)

    def transpose(self, order: Sequence[int]) -> "View":
        return self.laid_out(self.layout.transpose(order))

    def broadcast_to(self, shape: Shape) -> "View":
        return self.laid_out(self.layout.broadcast_to(shape))
