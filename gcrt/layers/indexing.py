"""Layers that compare positions along an axis."""

from ..compiler.builder import Builder
from ..compiler.nodes import Tensor
from ..core.errors import require
from ..core.formula import Formula
from ..core.types import I32, normalize_axis


def one_hot(b: Builder, indices: Tensor, depth: int, on: Tensor, off: Tensor, axis: int) -> Tensor:
    """Add an axis of `depth` that is `on` at each index and `off` elsewhere. An index out of range gives all `off`."""
    axis = normalize_axis(axis, indices.rank + 1)
    classes = b.unsqueeze(b.iota(depth, indices.dtype), range(1, 1 + indices.rank - axis))
    hot = b.apply("equal", b.unsqueeze(indices, [axis]), classes)
    return b.apply("select", b.reshape(on, ()), b.reshape(off, ()), hot)


def reverse_sequences(b: Builder, x: Tensor, lengths: Tensor, batch_axis: int, time_axis: int) -> Tensor:
    """Reverse the first `lengths[i]` steps of each sequence i."""
    require(batch_axis != time_axis, "the axes of the batch and of time must differ")
    order = [normalize_axis(axis, x.rank) for axis in (batch_axis, time_axis)]
    order += [axis for axis in range(x.rank) if axis not in order]
    rows = b.transpose(x, order)

    def source(step: Formula, length: Formula) -> Formula:
        return (length.cast(I32) - 1 - step).apply("select", step, step.apply("less", length.cast(I32)))

    sources = b.map(source, b.iota(rows.shape[1], I32), b.reshape(lengths, (rows.shape[0], 1)))
    return b.transpose(b.gather(rows, sources, 1, batch_axes=1), map(order.index, range(x.rank)))
