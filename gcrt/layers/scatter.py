"""Writing into a tensor at indices."""

import math

from ..compiler import ops
from ..compiler.builder import Builder
from ..compiler.nodes import Tensor
from ..core.elementwise import Operation
from ..core.errors import require
from ..core.sizes import agree, hint
from ..core.types import I32, normalize_axis
from ..kernels.movement.deposit import account_words

_FEW_UPDATES = 1024  # one work group sorts this many
_MAX_LEDGER_WORDS = 32_000_000  # any device can bind this many at once
_WORDS_PER_UPDATE = 64  # a ledger with more takes longer to clear and read than a sort


def scatter_nd(b: Builder, x: Tensor, indices: Tensor, updates: Tensor, combination: Operation | None = None) -> Tensor:
    """Return x with `updates` written at `indices`, which are as in `Builder.gather_nd`.

    `combination` is "add", "mul", "min" or "max". Without one, the last update of an element replaces it.
    """
    depth = indices.shape[-1] if indices.rank else math.inf
    require(
        depth <= x.rank and updates.shape == indices.shape[:-1] + x.shape[int(depth) :],
        f"updates {updates.shape} and indices {indices.shape} do not fit the shape {x.shape}",
    )
    if not updates.spec.size:
        return x
    extents = x.shape[: int(depth)]
    count = math.prod(indices.shape[:-1])
    rows = math.prod(extents)
    deposits = _suits_ledger(b, x, indices, updates, combination)
    if deposits and depth == 1:
        targets = indices
    elif depth:  # looking each row's number up also checks the range
        numbers = b.reshape(b.iota(rows, I32), extents)
        targets = b.reshape(b.gather_nd(numbers, indices), [count])
    else:
        targets = b.full([count], 0, I32)
    if deposits:
        flat = b.reshape(x, (rows, -1)), b.reshape(targets, (count, 1)), b.reshape(updates, (count, -1))
        return b.reshape(_deposit(b, *flat, 0, combination), x.shape)
    targets, order = b.top_k(targets, count, largest=False)

    def scatter(x: Tensor, updates: Tensor) -> Tensor:
        return b.add(ops.Scatter(combination), b.reshape(x, (rows, -1)), targets, updates)

    updates = b.gather(b.reshape(updates, (count, -1)), order)
    result = b.unwrapped(scatter, x, updates) if combination in ("add", "mul") else scatter(x, updates)
    return b.reshape(result, x.shape)


def _suits_ledger(b: Builder, x: Tensor, indices: Tensor, updates: Tensor, combination: Operation | None) -> bool:
    """Tell whether it is faster to deposit the updates than to sort them by their targets.

    To deposit is to combine them with atomics in a ledger, a scratch tensor with some words for each element of x.
    Constant indices are sorted while the model is compiled, which costs a run nothing.
    """
    if combination is None:
        return not b.is_constant(indices)
    words = account_words(x.dtype, combination) * x.spec.size
    are_many = hint(indices.spec.size) > _FEW_UPDATES and _WORDS_PER_UPDATE * hint(updates.spec.size) >= hint(words)
    return combination != "mul" and are_many and words <= _MAX_LEDGER_WORDS


def _deposit(
    b: Builder, x: Tensor, indices: Tensor, updates: Tensor, axis: int, combination: Operation | None
) -> Tensor:
    def deposit(x: Tensor, updates: Tensor) -> Tensor:
        return b.add(ops.Deposit(axis, combination), x, indices, updates)

    return b.unwrapped(deposit, x, updates) if combination == "add" else deposit(x, updates)


def scatter_rows(b: Builder, x: Tensor, rows: Tensor, updates: Tensor, combination: Operation | None = None) -> Tensor:
    """Do what `scatter_nd` does along the first axis, but drop the updates of negative rows."""
    require(rows.dtype.kind == "i", f"the indices must be signed integers, not {rows.dtype}")
    with_spare_row = b.pad(x, [1] + [0] * (x.rank - 1), [0] * x.rank)
    targets = b.map(lambda row: row.clip(-1, x.shape[0]) + 1, b.cast(rows, I32))
    return b.slice(scatter_nd(b, with_spare_row, b.unsqueeze(targets, [-1]), updates, combination), {0: slice(1, None)})


def scatter_elements(
    b: Builder, x: Tensor, indices: Tensor, updates: Tensor, axis: int, combination: Operation | None = None
) -> Tensor:
    """Write `updates` where `Builder.gather_elements` would read. `combination` is as for `scatter_nd`."""
    require(indices.shape == updates.shape, f"the indices {indices.shape} and the updates {updates.shape} must agree")
    if not updates.spec.size:
        return x
    axis = normalize_axis(axis, x.rank)
    covers_x = x.rank == indices.rank and all(i == axis or agree(n, x.shape[i]) for i, n in enumerate(indices.shape))
    if covers_x and _suits_ledger(b, x, indices, updates, combination):
        return _deposit(b, x, indices, updates, axis, combination)
    numbers = b.reshape(b.iota(x.spec.size, I32), x.shape)
    targets = b.gather_elements(numbers, indices, axis)
    flat = scatter_nd(b, b.reshape(x, [-1]), b.reshape(targets, (-1, 1)), b.reshape(updates, [-1]), combination)
    return b.reshape(flat, x.shape)
