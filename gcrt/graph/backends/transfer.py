"""Moving a graph's inputs and outputs between the host and the device."""

from collections.abc import Sequence

import numpy as np

from ...core.types import I32, round_up
from ...gl.buffer import Buffer, MappedBuffer
from ...kernels.pointwise import copy
from ...runtime.commands import Call, record
from ...runtime.scheduler import GCScheduler
from ...runtime.storage import ALIGNMENT, View

_SHADER_COPY_BYTES = 1 << 20  # up to here, a dispatch is quicker than handing over to the GPU's copy engine


class Transfer:
    """Row-major `views`, placed side by side in one device buffer.

    Where the driver has persistent mapping, the host reads and writes that buffer itself if memory is unified. If it is
    not, a host buffer mirrors it, and one copy on the GPU moves them all.
    """

    def __init__(self, scheduler: GCScheduler, views: Sequence[View]) -> None:
        self._scheduler, self.views, context = scheduler, list(views), scheduler.context
        size = sum(round_up(view.storage.size, ALIGNMENT) for view in views)
        self._mapped = MappedBuffer(context, size) if context.can_map_for_good else None
        self._mirror = None if context.device.family.unified_memory else self._mapped
        self.buffer = self._mapped if self._mapped and not self._mirror else Buffer(context, size)
        offset = 0
        for view in views:
            view.storage.place(self.buffer, offset)
            offset += round_up(view.storage.size, ALIGNMENT)
        self._arrays = [self._array(self._mapped.bytes, view) for view in views] if self._mapped else []

    def to_device(self) -> list[Call]:
        return [self.buffer.copier(0, self._mirror, 0, self.buffer.size)] if self._mirror else []

    def to_host(self) -> list[Call]:
        scheduler, size = self._scheduler, self.buffer.size
        if not self._mirror:
            return []
        if size > _SHADER_COPY_BYTES:
            return [self._mirror.copier(0, self.buffer, 0, size)]
        source, target = (View.scratch((size // I32.itemsize,), I32) for _ in range(2))
        source.storage.place(self.buffer)
        target.storage.place(self._mirror)
        self._steps = [scheduler.resolve(kernel) for kernel in copy(scheduler.device, source, target)]
        return record(scheduler.context, self._steps)

    def write(self, index: int, array: np.ndarray) -> None:
        """Inside the context, before `to_device`."""
        if self._mapped:
            self._arrays[index][...] = array
        else:
            self.buffer.write(array, self.views[index].storage.offset)

    def read(self) -> list[np.ndarray]:
        """New arrays. Inside the context, once `to_host` has finished."""
        if self._mapped:
            return [array.copy() for array in self._arrays]
        data = self.buffer.read(0, self.buffer.size)
        return [self._array(data, view) for view in self.views]

    @staticmethod
    def _array(data: np.ndarray, view: View) -> np.ndarray:
        start = view.storage.offset
        return data[start : start + view.layout.size * view.dtype.itemsize].view(view.dtype).reshape(view.shape)
