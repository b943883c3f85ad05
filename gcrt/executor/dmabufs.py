"""A camera's dma-bufs as feeds. The GPU copies an imported one into a frame's array; any other is read by a mapping."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from ..core.errors import UnsupportedError
from ..core.frame_planes import Plane
from ..core.types import U8, Shape, round_up
from ..gl.context import Context, leaves_contexts
from ..gl.fence import Fence
from ..gl.native import LINEAR
from ..runtime.commands import record
from ..runtime.kernel import Binding, GCKernel
from ..runtime.late_calls import Call
from ..runtime.library import builtin_source
from ..runtime.scheduler import GCScheduler
from ..runtime.storage import Storage, View
from ..runtime.tensor_info import dense_layout
from ..runtime.texture import GCTexture
from .descriptors import Descriptor, reading
from .feeds import Held, Scattered
from .spares import Spares, room_to_vary

_MOST_KEPT = 64  # two cameras with as many buffers as V4L2 usually allows
_THREADS = 64  # as in the shader
_GROUPS_ACROSS = 256


class Dmabuf(NamedTuple):
    """A frame in dma-bufs, with a descriptor for each plane."""

    descriptors: Sequence[Descriptor]
    planes: Sequence[Plane]
    modifier: int


class _Opened(NamedTuple):
    """A `Dmabuf` that is ready to be read, in one of two ways."""

    unpacking: list[Call]  # if it is imported
    rows: list[np.ndarray]  # if it is mapped


class Dmabufs:
    """The buffers that a model has met. Each is opened once, and known by its identity, not by its number."""

    def __init__(self, scheduler: GCScheduler) -> None:
        self._scheduler = scheduler
        self._kept: dict[tuple, tuple[Sequence[Descriptor], _Opened]] = {}  # the stalest first
        self._spares = Spares()
        self._has_imported = False
        self._target = Storage()  # stands for the array of the present run
        self._target.moves = True

    @leaves_contexts
    def feed(self, frame: Dmabuf, shape: Shape, reads: list[Fence]) -> Held | Scattered:
        """Return the buffer's present bytes as an array of `shape`. If the GPU reads them, `reads` gains a fence."""
        with self._scheduler.context as context:
            opened = self._opened(context, frame)
            if opened.rows:
                fds = {descriptor.fd for descriptor in frame.descriptors}
                return Scattered(shape, U8, parts=opened.rows, access=partial(reading, fds))
            self._scheduler.flush()  # a queued run may have yet to read the spare buffer
            size = sum(plane.size for plane in frame.planes)
            place = self._spares.take(context, size, room_to_vary(size))
            self._target.move_to(place)
            try:
                self._scheduler.make(opened.unpacking)
            except BaseException:
                self._scheduler.abandon()
                raise
            finally:
                self._target.buffer = None
            place.note_write((context.receipts.batch,))
            reads.append(Fence(context))
            return Held(View(place, dense_layout(shape), U8), U8)

    @leaves_contexts
    def wait_for(self, reads: Sequence[Fence]) -> None:
        """Wait for the GPU's reads, after which the camera may write to the buffers again."""
        with self._scheduler.context:
            reads[-1].wait()

    def clear(self) -> None:
        """Let go of every buffer."""
        self._kept = {}
        self._spares.clear()
        if self._has_imported and self._scheduler.context.is_alive:
            self._has_imported = False
            self._sample_another_texture()

    @leaves_contexts
    def _sample_another_texture(self) -> None:
        """Make Mesa let go of the texture that was last sampled, which it keeps even once deleted."""
        with self._scheduler.context as context:
            target = Storage(16)
            target.allocate(context)
            kernel = unpacking_kernel(Plane(1, 1, 4), 4, 0, target)
            kernel.bind_texture("plane", GCTexture(np.zeros((1, 1, 4), U8)))
            self._scheduler.dispatch(kernel)
            context.wait()

    def _opened(self, context: Context, frame: Dmabuf) -> _Opened:
        identities = [descriptor.identity for descriptor in frame.descriptors]
        key = (*identities, *frame.planes, frame.modifier)
        kept = self._kept.pop(key, None)
        if kept is None:
            self._make_room()
        opened = kept[1] if kept else self._open(context, frame)
        if all(identity.is_unique for identity in identities):
            self._kept[key] = (frame.descriptors, opened)
        return opened

    def _make_room(self) -> None:
        """Forget the buffers that the caller has closed, as an import keeps their memory, and then the stalest."""
        still_open = [(key, kept) for key, kept in self._kept.items() if all(map(Descriptor.is_open, kept[0]))]
        self._kept = dict(still_open[1 - _MOST_KEPT :])

    def _open(self, context: Context, frame: Dmabuf) -> _Opened:
        pairs = list(zip(frame.descriptors, frame.planes))
        for descriptor, plane in pairs:
            plane.require_within(descriptor.size())
        if calls := self._unpacking(context, frame):
            self._has_imported = True
            return _Opened(calls, [])
        if frame.modifier != LINEAR:
            raise UnsupportedError(
                f"{context.device.name} does not import this dma-buf with the modifier {frame.modifier:#x}, and only "
                "a linear one can be mapped; have the camera or decoder give linear buffers (modifier 0)"
            )
        mappings = {descriptor: descriptor.mapped() for descriptor in set(frame.descriptors)}
        return _Opened([], [plane.rows_in(mappings[descriptor]) for descriptor, plane in pairs])

    def _unpacking(self, context: Context, frame: Dmabuf) -> list[Call]:
        """Return the calls that fill `self._target`. There are none if the driver refuses a plane."""
        from ..gl.dmabuf import import_plane  # few programs need it

        if not all(_is_safe_to_import(context, descriptor) for descriptor in frame.descriptors):
            return []
        kernels = []
        start = 0
        for descriptor, plane in zip(frame.descriptors, frame.planes):
            imported = import_plane(context, descriptor.fd, descriptor.size(), plane, frame.modifier)
            if imported is None:
                return []
            kernels.append(unpacking_kernel(plane, imported.texel_bytes, start, self._target))
            kernels[-1].textures["plane"] = cast(Any, imported)
            start += plane.size
        return record(context, [self._scheduler.resolve(kernel) for kernel in kernels])


def _is_safe_to_import(context: Context, descriptor: Descriptor) -> bool:
    if not context.device.software:
        return descriptor.is_dmabuf()  # Panfrost crashes on other memory
    # llvmpipe only maps the buffer: with none of the syncs that a device's memory needs, and for writing. If that
    # fails, it gives other bytes.
    return not descriptor.is_dmabuf() and descriptor.maps_for_writing()


def unpacking_kernel(plane: Plane, texel_bytes: int, start: int, target: Storage) -> GCKernel:
    """Return a kernel that copies its texture "plane", yet to be bound, to the byte `start` of `target`."""
    end = start + plane.size
    groups = round_up(end - start // 4 * 4, 4 * _THREADS) // (4 * _THREADS)
    across = min(groups, _GROUPS_ACROSS)
    shift = texel_bytes.bit_length() - 1
    return GCKernel(
        "unpack_plane",
        builtin_source("unpack_plane", {}, ""),
        [Binding(0, target, 0, round_up(end, 16), writes=True)],
        groups=(across, round_up(groups, across) // across, 1),
        uniforms={"start": start, "size": plane.size, "row_bytes": plane.row_bytes, "texel_shift": shift},
        label="a dma-buf's plane",
        traffic=2 * plane.size,
    )
