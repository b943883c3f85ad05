"""A plan's inputs, outputs and tables: the storages to which each run gives places of its own."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..compiled.graph import CompiledGraph, End, Number
from ..core.layout import Layout
from ..core.sizes import at
from ..core.symbols import Expression, Numbers
from ..core.types import Spec
from ..runtime.storage import Storage
from ..runtime.tensor_info import dense_layout
from .spares import room_to_vary

_FEW_BYTES = 1 << 14  # to store them across the bus is quicker than another dispatch


class Form(NamedTuple):
    """The layout and the size of an input or an output in one run."""

    layout: Layout
    spec: Spec  # with the type as it is stored
    size: int  # of its storage
    room: int  # of a buffer for it


class Forms(NamedTuple):
    """The `Form` of every input and output, at one set of sizes."""

    sizes: Numbers
    inputs: list[Form]
    outputs: list[Form]


class Ends:
    """The inputs, outputs and tables of one plan."""

    def __init__(self, compiled: CompiledGraph, storages: Sequence[Storage]) -> None:
        uses = Counter(use.storage for dispatch in compiled.dispatches for use in dispatch.uses)
        needed = {*uses, *(end.storage for end in compiled.outputs)}
        self.inputs = compiled.inputs
        self.outputs = compiled.outputs
        self.caches = dict(compiled.caches)
        self.input_storages = [storages[end.storage] for end in compiled.inputs]
        self.output_storages = [storages[end.storage] for end in compiled.outputs]
        self.tables = [(storage, info.table) for storage, info in zip(storages, compiled.storages) if info.table]
        self.read = [index for index, end in enumerate(compiled.inputs) if end.storage in needed]
        self.moving = [*(self.input_storages[index] for index in self.read), *self.output_storages]

        # Many ends are alike, as a decoder's caches are, and each kind is worked out once.
        def kind_of(end: End) -> int:
            kind = (end.shape, end.strides, end.stored_type, compiled.storages[end.storage].size)
            return self._kinds.setdefault(kind, len(self._kinds))

        self._kinds: dict[tuple[tuple, tuple, np.dtype, Number], int] = {}
        self._input_kinds = list(map(kind_of, compiled.inputs))
        self._output_kinds = list(map(kind_of, compiled.outputs))
        self._latest: Forms | None = None

        sizes = [compiled.storages[end.storage].size for end in compiled.outputs]
        are_small = sum(size if isinstance(size, int) else _FEW_BYTES + 1 for size in sizes) <= _FEW_BYTES
        are_whole_words = all(uses[end.storage] == 1 and end.stored_type.itemsize == 4 for end in compiled.outputs)
        self.outputs_are_seldom_touched = are_small and are_whole_words

    def forms(self, sizes: Numbers) -> Forms:
        forms = self._latest
        if forms is None or forms.sizes is not sizes:
            kinds = [_form(*kind, sizes) for kind in self._kinds]
            inputs = [kinds[kind] for kind in self._input_kinds]
            forms = self._latest = Forms(sizes, inputs, [kinds[kind] for kind in self._output_kinds])
        return forms

    def let_go(self) -> None:
        """Forget the last run's buffers, so that the caller's tensors are freed as soon as the caller drops them."""
        for storage in self.moving:
            storage.buffer = None


def _form(shape: tuple, strides: tuple, dtype: np.dtype, size: Number, sizes: Numbers) -> Form:
    shape, strides, present_size = at((shape, strides, size), sizes)
    room = room_to_vary(present_size) if isinstance(size, Expression) else max(size, 16)
    layout, dense = Layout(shape, strides), dense_layout(shape)
    return Form(dense if layout == dense else layout, Spec(shape, dtype), present_size, room)
