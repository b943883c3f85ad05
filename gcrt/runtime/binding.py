"""Buffers that last for one use of a kernel."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np

from ..core.types import round_up
from ..gl.buffer import Buffer
from ..gl.context import Context
from .kernel import Binding, GCKernel
from .storage import Storage


@contextmanager
def bound_bytes(kernel: GCKernel, context: Context, contents: Mapping[int, np.ndarray]) -> Iterator[dict[int, Buffer]]:
    """Bind a new buffer with the given bytes to each slot, and release them all at the end."""
    held: dict[int, Buffer] = {}
    try:
        for slot, data in contents.items():
            size = round_up(data.size, 4)  # no more, as the shader's length() comes from it
            storage = Storage(size)
            held[slot] = Buffer(context, size, np.pad(data, (0, size - data.size)))
            storage.place(held[slot])
            kernel.bindings.append(Binding(slot, storage, 0, size, writes=True))
        yield held
    finally:
        for buffer in held.values():
            buffer.release()
