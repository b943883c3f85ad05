"""What a constant's storage holds. It is packed a piece at a time as it is uploaded, so the host keeps no copy."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..core.deferred import Values
from ..core.layout import Layout
from ..core.types import round_up

_PIECE_BYTES = 1 << 21


@dataclass(frozen=True, eq=False)
class Contents:
    """The arrays in a constant's storage, each with a layout that leaves no room for another between its ends."""

    arrays: Sequence[tuple[Values, Layout]]

    def pieces(self) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each piece's offset in the storage, and its bytes."""
        for values, layout in self.arrays:
            if layout.size:
                yield from _pieces(values, layout)

    def digest(self) -> str:
        return digest_of(self.pieces())


def digest_of(pieces: Iterable[tuple[int, np.ndarray]]) -> str:
    digest = hashlib.sha256()
    for offset, piece in pieces:
        digest.update(f"{offset} {piece.size}".encode())
        digest.update(piece.data)
    return digest.hexdigest()


def _pieces(values: Values, layout: Layout) -> Iterator[tuple[int, np.ndarray]]:
    first, end = layout.span()
    itemsize = values.dtype.itemsize
    if (end - first) * itemsize <= _PIECE_BYTES:
        memory = np.zeros(end - first, values.dtype)
        replace(layout, offset=layout.offset - first).put(memory, np.asarray(values))
        yield first * itemsize, memory.view(np.uint8)
        return

    # Cut along the axis that changes slowest in memory, so that the halves do not interleave.
    divisible = [index for index, axis in enumerate(layout.axes()) if axis.extent > (4 if axis.sliced else 1)]
    slowest = max(divisible, key=lambda index: layout.strides[index])
    extent = layout.shape[slowest]
    middle = round_up(extent // 2, 4 if slowest == layout.sliced else 1)
    for start, stop in ((0, middle), (middle, extent)):
        half = layout.slice(slowest, start, stop - start)
        assert half is not None
        yield from _pieces(values[(*[slice(None)] * slowest, slice(start, stop))], half)
