"""Storage buffers. Every method checks what GL would get wrong in silence."""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from ..core.errors import DeviceError, InvalidArgumentError, UnsupportedError, require
from ..core.types import round_up
from .buffer_textures import TEXEL_FORMATS
from .context import STAGING_BYTES, WINDOW_BYTES, Context, leaves_contexts, owning
from .host_memory import bytes_at

MAX_BUFFER_BYTES = (1 << 32) - 16  # drivers and ModernGL truncate larger sizes
_STAGED_BYTES = 1 << 16  # a smaller buffer is not worth a wait for the GPU
_FREED = "the buffer was freed; give its tensor new memory before you use it"


def _as_bytes(data: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(data).reshape(-1).view(np.uint8)


class Buffer:
    """Device memory, in whole vec4s. It is released once this object and every call that it gave out are dropped."""

    @leaves_contexts
    def __init__(self, context: Context, size: int, data: np.ndarray | None = None) -> None:
        if size > MAX_BUFFER_BYTES:
            raise DeviceError(f"cannot allocate {size:,} bytes: one buffer holds at most 4 GiB")
        self.context = context
        self.is_freed = False
        self._is_new = True  # true until some work on the GPU refers to the buffer
        self.size = round_up(max(size, 1), 16)
        with context:
            self._gl = context.gl.buffer(reserve=self.size)
            self._release = context.adopt(self, self._gl, buffers=1, bytes=self.size)
            self._bind = self._gl.mglo.bind_to_storage_buffer
            context.check(f"allocate {size:,} bytes")
            if data is not None:
                self.write(data)

    @leaves_contexts
    def write(self, data: np.ndarray, offset: int = 0) -> None:
        """Write `data` at this byte. The work that the driver has already been given still sees the old contents."""
        with self.context as context:
            if self._is_new or context.jobs.is_idle or not context.quirks.writes_jump_queue:
                self.write_unused(data, offset)
            else:
                self._write_through_window(_as_bytes(data), offset)

    def write_unused(self, data: np.ndarray, offset: int = 0) -> None:
        """Inside the context: as `write`, where the GPU is known to have finished with the buffer."""
        self._check_range(offset, data.nbytes)
        self._gl.write(_as_bytes(data), offset)
        self.context.check("write a buffer")

    @leaves_contexts
    def fill(self, pieces: Iterable[tuple[int, np.ndarray]]) -> None:
        """Give a new buffer its contents: bytes, each at their offset.

        NVIDIA's driver keeps a copy on the host of all that `write` gives it. What the GPU copies has none.
        """
        context = self.context
        is_staged = (
            self.size >= _STAGED_BYTES and context.can_map_persistently and not context.device.family.unified_memory
        )
        for offset, piece in pieces:
            if is_staged:
                self._write_through_window(piece, offset)
            else:
                self.write(piece, offset)

    def rewrite(self, write: Callable[[np.ndarray], None]) -> None:
        """Inside the context: drop the contents, and have `write` put new ones into a mapping of the bytes."""
        context = self.context
        try:
            address = context.api.map_to_rewrite(self._gl.glo, self.size)
            context.check(f"map {self.size:,} bytes")
            write(bytes_at(address, self.size))
        finally:
            context.api.unmap(self._gl.glo)

    def clear(self) -> None:
        """Zero the buffer. GL does not promise that new memory is zero: it may hold another program's data."""
        zeros = np.zeros(min(self.size, 1 << 24), np.uint8)
        for offset in range(0, self.size, zeros.size):
            self.write(zeros[: self.size - offset], offset)

    @leaves_contexts
    def read(self, offset: int, size: int) -> np.ndarray:
        """Wait for the GPU, and return a range of bytes as a new array."""
        with self.context as context:
            self._check_range(offset, size)
            data = np.empty(size, np.uint8)
            if not size:
                context.wait()
            elif context.device.family.unified_memory:
                context.wait()
                self._gl.read_into(data, size, offset)
            else:
                self._read_through_staging(offset, data)
            context.check("read a buffer")
        return data

    def binder(self, slot: int, offset: int, size: int, texels: str | None = None) -> Callable[[], None]:
        """A call that binds this range, for use inside the context. With a format of `texels`, as a texture."""
        limits = self.context.device.limits
        self._check_range(offset, size)
        require(size > 0, f"binding {slot} is empty; GL cannot bind 0 bytes")
        require(
            offset % limits.alignment == 0,
            f"binding {slot} starts at byte {offset}, off a multiple of {limits.alignment}",
        )
        if not texels and not 0 <= slot < limits.bindings:
            raise UnsupportedError(f"binding {slot} is beyond the device's {limits.bindings} storage bindings")
        if size > limits.block_bytes:
            raise UnsupportedError(
                f"binding {slot} spans {size:,} bytes, beyond the device's block limit of {limits.block_bytes:,}; "
                "use a smaller tensor or batch"
            )
        return self.quick_binder(slot, offset, size, texels)

    def quick_binder(self, slot: int, offset: int, size: int, texels: str | None = None) -> Callable[[], None]:
        """As `binder`, for a range that is known to be within the limits."""
        if self.is_freed:
            raise InvalidArgumentError(_FREED)
        self._is_new = False
        if texels:
            attach = self.context.buffer_textures.attach
            return owning(partial(attach, slot, TEXEL_FORMATS[texels], self._gl.glo, offset, size), self)
        return owning(partial(self._bind, slot, offset, size), self)

    def bind_uniform_block(self, binding: int) -> None:
        """Inside the context, bind the whole buffer as a uniform block."""
        self._is_new = False
        self._gl.bind_to_uniform_block(binding)

    def copier(self, offset: int, source: "Buffer", source_offset: int, size: int) -> Callable[[], None]:
        """A call that copies a range of `source` here, for use inside the context."""
        self._check_range(offset, size)
        source._check_range(source_offset, size)
        require(source.context is self.context, "the tensors belong to different contexts; copy through numpy()")
        self._is_new = source._is_new = False
        copy = partial(self.context.gl.copy_buffer, self._gl, source._gl, size, source_offset, offset)
        return owning(copy, (self, source))

    @leaves_contexts
    def release(self) -> None:
        """Free the memory now, though calls may still refer to it. The scheduler refuses to make those."""
        if self.context.is_alive:
            with self.context as context:  # so never while another thread makes its calls
                context.freed.add(self)
                self.is_freed = True
                self._release()
                context.collect()

    def _write_through_window(self, data: np.ndarray, offset: int) -> None:
        """Put the bytes in mapped memory, from which the GPU copies them in turn. Wait only if that is full."""
        with self.context as context:
            self._check_range(offset, data.size)
            self._is_new = False
            window, address = context.upload_window
            for start in range(0, data.size, WINDOW_BYTES):
                part = data[start : start + WINDOW_BYTES]
                if context.window_used + part.size > WINDOW_BYTES:
                    context.wait()
                place = context.window_used
                context.window_used += round_up(part.size, 16)
                bytes_at(address + place, part.size)[:] = part
                context.jobs.admit([2 * part.size], context.device.family.work_budget)
                context.gl.copy_buffer(self._gl, window, part.size, place, offset + start)
            context.check("write a buffer")

    def _read_through_staging(self, offset: int, data: np.ndarray) -> None:
        """Read through a copy of the bytes.

        Reading maps a buffer, and NVIDIA's driver then moves that buffer to host memory for good, where kernels run
        thirty times slower.
        """
        context = self.context
        for start in range(0, data.size, STAGING_BYTES):
            part = data[start : start + STAGING_BYTES]
            context.gl.copy_buffer(context.staging, self._gl, part.size, offset + start)
            context.wait()
            context.staging.read_into(part, part.size)

    def _check_range(self, offset: int, size: int) -> None:
        if self.is_freed:
            raise InvalidArgumentError(_FREED)
        if not 0 <= offset <= offset + size <= self.size:
            raise InvalidArgumentError(f"bytes {offset}..{offset + size} are outside a buffer of {self.size}")


class MappedBuffer(Buffer):
    """Host memory that the GPU reads and writes directly. `bytes` is valid only inside the context."""

    @leaves_contexts
    def __init__(self, context: Context, size: int) -> None:
        with context:
            super().__init__(context, size)
            address = context.api.map_persistently(self._gl.glo, self.size)
            context.check(f"map {size:,} bytes")
            self.bytes = bytes_at(address, self.size)

    @leaves_contexts
    def write(self, data: np.ndarray, offset: int = 0) -> None:
        with self.context:
            self._check_range(offset, data.nbytes)
            self.context.wait()
            self.bytes[offset : offset + data.nbytes] = _as_bytes(data)

    @leaves_contexts
    def read(self, offset: int, size: int) -> np.ndarray:
        with self.context:
            self._check_range(offset, size)
            self.context.wait()
            return self.bytes[offset : offset + size].copy()
