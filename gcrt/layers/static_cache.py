"""Writing into a tensor of fixed size at a place that only the GPU reads, so that one plan serves every place."""

from ..compiler.builder import Builder
from ..compiler.nodes import Tensor
from ..core.errors import require
from ..core.formula import Formula
from ..core.sizes import same
from ..core.types import I32


def update_slice(b: Builder, x: Tensor, update: Tensor, starts: Tensor) -> Tensor:
    """Write `update` into x at `starts`, which has a number for each axis. Starts are clamped so that it fits."""
    require(
        starts.shape == (x.rank,) == (update.rank,) and all(new <= room for new, room in zip(update.shape, x.shape)),
        f"an update of {update.shape} with starts of shape {starts.shape} does not fit {x.shape}",
    )
    if not update.spec.size:
        return x
    inside = None
    for axis, (new, room) in enumerate(zip(update.shape, x.shape)):
        if same(new, room):
            continue
        start = _clipped(b, b.slice(starts, {0: slice(axis, axis + 1)}), room - new)
        sources = b.apply("sub", b.iota(room, I32), start)
        nearest = _clipped(b, sources, new - 1)
        if not same(new, 1):  # which broadcasts
            update = b.gather(update, nearest, axis)
        within = b.along(b.apply("equal", sources, nearest), axis, x)
        inside = b.apply("and", inside, within) if inside else within
    return b.apply("select", update, x, inside) if inside else update


def write_rows(b: Builder, cache: Tensor, update: Tensor, starts: Tensor, axis: int, wraps: bool) -> Tensor:
    """Write `update` into `cache` along `axis`, at each sequence's own start. Unless it `wraps`, it must fit."""
    batch, room = cache.shape[0], cache.shape[axis]
    new = update.shape[axis] if update.rank == cache.rank else 0
    require(
        axis > 0 and update.shape == (*cache.shape[:axis], new, *cache.shape[axis + 1 :]) and new <= room,
        f"an update of {update.shape} does not fit axis {axis} of the cache {cache.shape}",
    )
    require(starts.shape == (batch,), f"{starts.shape} is not one place for each sequence of {cache.shape}")
    if not update.spec.size:
        return cache
    starts = b.reshape(b.cast(starts, I32), (batch, 1))
    if wraps:
        sources = b.map(lambda place, start: (place - start).apply("mod", room), b.iota(room, I32), starts)
    else:  # looking a start up among those that fit checks its range
        beyond = Formula.constant(room + 1, I32)  # for a negative start, which would count from the end
        indices = b.map(lambda start: beyond.apply("select", start, start.apply("less", 0)), starts)
        sources = b.apply("sub", b.iota(room, I32), b.gather(b.iota(room - new + 1, I32), indices))
    nearest = _clipped(b, sources, new - 1)
    if not same(new, 1):  # which broadcasts
        update = b.gather(update, nearest, axis, batch_axes=1)
    inside = b.apply("equal", sources, nearest)
    other_axes = [each for each in range(1, cache.rank) if each != axis]
    return b.apply("select", update, cache, b.unsqueeze(inside, other_axes))


def _clipped(b: Builder, indices: Tensor, last: int) -> Tensor:
    return b.map(lambda index: index.clip(0, last).cast(I32), indices)
