"""The memory through which a run's inputs reach the GPU, and its outputs the host."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..core.types import round_up
from ..gl.buffer import Buffer, MappedBuffer
from ..gl.context import Context
from ..runtime.commands import Call, record
from ..runtime.scheduler import GCScheduler
from ..runtime.storage import ALIGNMENT, Storage, View
from .copies import Move, joined

Indices = tuple[int, ...]

_SHADER_COPY_BYTES = 1 << 20  # up to here, a dispatch is quicker than handing over to the GPU's copy engine


def side_by_side(views: Sequence[View], buffer: Buffer) -> list[View]:
    """Views like these plain ones, in `buffer`, which has `size_of` them."""
    placed = []
    offset = 0
    for view in views:
        placed.append(replace(view, storage=Storage.at(buffer, offset, view.storage.size)))
        offset += round_up(view.storage.size, ALIGNMENT)
    return placed


def size_of(views: Sequence[View]) -> int:
    return sum(round_up(view.storage.size, ALIGNMENT) for view in views)


class Staging:
    """Room on the device for views like the given plain ones. For use inside the context.

    Where the driver has persistent mapping, the host reads and writes that room itself if memory is unified. If it is
    not, a host buffer mirrors it, and copies on the GPU go between the two.
    """

    def __init__(self, scheduler: GCScheduler, views: Sequence[View]) -> None:
        context: Context = scheduler.context
        size = size_of(views)
        self._scheduler = scheduler
        self._mapped = MappedBuffer(context, size) if context.can_map_for_good else None
        self._mirror = None if context.device.family.unified_memory else self._mapped
        self.buffer = self._mapped if self._mapped and not self._mirror else Buffer(context, size)
        self.views = side_by_side(views, self.buffer)
        self._arrays = [_array(self._mapped.bytes, view) for view in self.views] if self._mapped else []
        self._calls: dict[Indices, list[Call]] = {}  # a staging only ever uploads, or only downloads
        self._steps: list[object] = []  # which those calls need alive

    def write(self, index: int, array: np.ndarray) -> None:
        """Before the `upload`."""
        if self._mapped:
            self._arrays[index][...] = array
        else:
            self.buffer.write(array, self.views[index].storage.offset)

    def read(self, index: int) -> np.ndarray:
        """A new array, once the `download` has finished."""
        if self._mapped:
            return self._arrays[index].copy()
        view = self.views[index]
        data = self.buffer.read(view.storage.offset, view.layout.size * view.dtype.itemsize)
        return data.view(view.dtype).reshape(view.shape)

    def upload(self, indices: Indices) -> list[Call]:
        if indices not in self._calls:
            moves = [move._replace(source=move.target, target=move.source) for move in self._to_mirror(indices)]
            self._calls[indices] = list(map(_by_copy_engine, moves))
        return self._calls[indices]

    def download(self, indices: Indices) -> list[Call]:
        if indices not in self._calls:
            self._calls[indices] = [call for move in self._to_mirror(indices) for call in self._quickest(move)]
        return self._calls[indices]

    def _to_mirror(self, indices: Indices) -> list[Move]:
        if self._mirror is None:
            return []
        storages = [self.views[index].storage for index in indices]
        return joined([Move(self.buffer, s.offset, self._mirror, s.offset, s.size) for s in storages if s.size])

    def _quickest(self, move: Move) -> list[Call]:
        if move.size > _SHADER_COPY_BYTES:
            return [_by_copy_engine(move)]
        scheduler = self._scheduler
        steps = [scheduler.resolve(kernel) for kernel in move.kernels(scheduler.device)]
        self._steps += steps
        return record(scheduler.context, steps)


def _by_copy_engine(move: Move) -> Call:
    return move.target.copier(move.target_offset, move.source, move.source_offset, move.size)


def _array(data: np.ndarray, view: View) -> np.ndarray:
    start = view.storage.offset
    return data[start : start + view.layout.size * view.dtype.itemsize].view(view.dtype).reshape(view.shape)
