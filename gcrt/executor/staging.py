"""The memory through which a run's inputs reach the GPU, and its outputs the host."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from ..core.types import Spec, round_up
from ..gl.buffer import Buffer, MappedBuffer
from ..runtime.late_calls import Call
from ..runtime.scheduler import GCScheduler
from ..runtime.storage import ALIGNMENT, Storage
from .feeds import Scattered


class Staging:
    """Room on the device for arrays, side by side. It grows as they do. For use inside the context.

    Where the driver has persistent mapping, the host reads and writes that room itself if memory is unified. If it is
    not, results are copied to a host buffer that mirrors it, and the driver brings the inputs: it is quicker at that.
    """

    def __init__(self, scheduler: GCScheduler, uploads: bool, is_seldom_touched: bool = False) -> None:
        """With `is_seldom_touched`, the room stays in the host's memory even where that is slow for kernels."""
        self.buffer: Buffer | None = None
        self.storages: list[Storage] = []
        self.transfer: list[Call] = []  # to the mirror, before `read`
        self._scheduler = scheduler
        self._uploads = uploads
        self._is_shared = is_seldom_touched or scheduler.device.family.unified_memory
        self._specs: Sequence[Spec] = ()
        self._mapped: MappedBuffer | None = None
        self._carrier: Buffer | None = None  # mapped in the place of `buffer`, which a mapping might move to the host
        self._arrays: list[np.ndarray] = []

    def arrange(self, specs: Sequence[Spec]) -> None:
        if self.buffer and specs == self._specs:
            return
        self._specs = ()  # until all is in place
        sizes = [max(spec.size * spec.dtype.itemsize, 1) for spec in specs]
        *offsets, total = accumulate([round_up(size, ALIGNMENT) for size in sizes], initial=0)
        if self.buffer is None:
            self._allocate(total)
        elif total > self.buffer.size:
            self._allocate(total + total // 2)
        assert self.buffer
        self.storages = [Storage.at(self.buffer, offset, size) for offset, size in zip(offsets, sizes)]
        if self._mapped:
            memory = self._mapped.bytes.data
            self._arrays = [np.ndarray(spec.shape, spec.dtype, memory, offset) for spec, offset in zip(specs, offsets)]
        self.transfer = self._transfer(total)
        self._specs = specs

    def write(self, index: int, array: np.ndarray) -> None:
        assert self.buffer
        if self._mapped:
            self._arrays[index][...] = array
        else:
            self.buffer.write_unused(array, self.storages[index].offset)

    def gather(self, index: int, frame: Scattered) -> None:
        """Write a frame's parts. The host copies them once, straight into the driver's memory."""
        assert self.buffer
        if self._mapped:
            frame.gather_into(self._arrays[index])
            return
        place = self.storages[index]
        if self._carrier is None or self._carrier.size < place.size:
            self._carrier = Buffer(self._scheduler.context, self.buffer.size)
        self._carrier.rewrite(frame.gather_into)
        self.buffer.copier(place.offset, self._carrier, 0, place.size)()

    def read(self) -> list[np.ndarray]:
        """Return the contents as new arrays. The GPU must have finished."""
        if self._mapped:
            return list(map(np.ndarray.copy, self._arrays))
        assert self.buffer
        return [
            self.buffer.read(storage.offset, spec.size * spec.dtype.itemsize).view(spec.dtype).reshape(spec.shape)
            for storage, spec in zip(self.storages, self._specs)
        ]

    def _allocate(self, size: int) -> None:
        context = self._scheduler.context
        is_mapped = context.can_map_persistently and (self._is_shared or not self._uploads)
        mapped = MappedBuffer(context, size) if is_mapped else None
        self.buffer = mapped if mapped and self._is_shared else Buffer(context, size)
        self._mapped = mapped

    def _transfer(self, size: int) -> list[Call]:
        mirror, buffer = self._mapped, self.buffer
        if mirror is None or buffer is None or mirror is buffer or not size:
            return []
        return [mirror.copier(0, buffer, 0, size)]
