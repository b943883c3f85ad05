"""Copies on the GPU between any two views. One shader serves every size.

They are dispatches, as the Raspberry Pi's and Mali's drivers make `glCopyBufferSubData` wait for the GPU.
"""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from ..core.formula import Formula
from ..core.layout import Layout
from ..core.sizes import MustBeFixed, symbol
from ..core.symbols import Symbols
from ..core.types import BOOL
from ..runtime.commands import record
from ..runtime.late_calls import Call, Replay
from ..runtime.scheduler import GCScheduler
from ..runtime.storage import Storage, View


class _Kind(NamedTuple):
    """What the copies of one shader have in common."""

    rank: int
    source_type: np.dtype
    target_type: np.dtype
    unit: int  # 4 where whole vectors move, else 1


def copy_calls(scheduler: GCScheduler, source: View, target: View) -> list[Call]:
    """Return the GL calls that copy `source` to `target`. Call this inside the context.

    The views have one shape, and one type, or are bytes and bools. Neither is sliced.
    """
    if not source.layout.size:
        return []
    source, target = _with_fewest_axes(source, target)
    numbers = _numbers(source, target)
    moves_vectors = source.layout.strides[-1] == target.layout.strides[-1] == 1 and not any(n % 4 for n in numbers)
    kind = _Kind(len(source.shape), source.dtype, target.dtype, 4 if moves_vectors else 1)

    copiers = _copiers.setdefault(scheduler, {}).setdefault(kind, [])
    for copier in copiers:
        if calls := copier.calls(source, target):
            return calls
    try:
        copiers.append(_Copier(scheduler, kind, source, target))
    except MustBeFixed:
        return _record(scheduler, source, target)
    return copiers[-1].calls(source, target)


class _Copier:
    """The shader for one kind of copy, with open sizes and strides."""

    def __init__(self, scheduler: GCScheduler, kind: _Kind, source: View, target: View) -> None:
        self._kind = kind
        self._symbols = Symbols()
        sizes = [symbol(self._symbols, number, least=0)[1] for number in self._given(source, target)]
        shape, places = sizes[: kind.rank], sizes[kind.rank :]
        extents = (*shape[:-1], kind.unit * shape[-1])
        ends = (places[: len(places) // 2], places[len(places) // 2 :])

        self._views = []
        for view, (size, offset, *strides) in zip((source, target), ends):
            strides = [*(4 * stride for stride in strides[:-1]), 1] if kind.unit == 4 else strides
            storage = Storage(16 * size)
            storage.moves = True
            storage.move_to(view.storage)
            self._views.append(View(storage, Layout(extents, tuple(strides), kind.unit * offset), view.dtype))
        self._replay = Replay(_record(scheduler, *self._views), scheduler.context.receipts)
        self._rules = self._symbols.rules()
        self._let_go()

    def calls(self, source: View, target: View) -> list[Call]:
        """Return the calls for one copy, or none if it is beyond this shader's guards."""
        sizes = self._rules.numbers(dict(enumerate(self._given(source, target))))
        if not self._rules.admit(sizes):
            return []
        self._symbols.now = sizes
        for view, end in zip(self._views, (source, target)):
            view.storage.move_to(end.storage)
        self._replay.freeze_sizes()
        self._replay.freeze_places()
        calls = list(self._replay.calls)
        self._replay.thaw_places()
        self._let_go()
        return calls

    def _given(self, source: View, target: View) -> list[int]:
        """Return the shape, then the source's and the target's size, offset and strides."""
        unit = self._kind.unit
        given = [*source.shape[:-1], source.shape[-1] // unit]
        for view in (source, target):
            given += [view.storage.size // 16, view.layout.offset // unit]
            given += [stride // unit for stride in view.layout.strides]
        return given

    def _let_go(self) -> None:
        for view in self._views:
            view.storage.buffer = None


_copiers: WeakKeyDictionary[GCScheduler, dict[_Kind, list[_Copier]]] = WeakKeyDictionary()


def _record(scheduler: GCScheduler, source: View, target: View) -> list[Call]:
    from ..kernels.operand import Operand
    from ..kernels.pointwise import pointwise  # here, as most warm starts need no kernel built

    conversion = None if source.dtype == target.dtype else Formula.input(0, source.dtype).cast(BOOL)
    kernels = pointwise(scheduler.device, Operand(source, conversion), Operand(target))
    return record(scheduler.context, [scheduler.resolve(kernel) for kernel in kernels])


def _numbers(source: View, target: View) -> list[int]:
    """Return the numbers that must be multiples of four for whole vectors to move."""
    outer_strides = (*source.layout.strides[:-1], *target.layout.strides[:-1])
    return [source.shape[-1], source.layout.offset, target.layout.offset, *outer_strides]


def _with_fewest_axes(source: View, target: View) -> tuple[View, View]:
    """Merge neighbouring axes where both views allow it."""
    axes: list[tuple[int, int, int]] = []  # extent and both strides, the innermost first
    for extent, read, write in reversed(list(zip(source.shape, source.layout.strides, target.layout.strides))):
        if extent == 1:
            continue
        inner, inner_read, inner_write = axes[-1] if axes else (0, 0, 0)
        if axes and (read, write) == (inner * inner_read, inner * inner_write):
            axes[-1] = (inner * extent, inner_read, inner_write)
        else:
            axes.append((extent, read, write))
    shape, reads, writes = zip(*reversed(axes or [(1, 1, 1)]))
    return (
        source.laid_out(Layout(shape, reads, source.layout.offset)),
        target.laid_out(Layout(shape, writes, target.layout.offset)),
    )
