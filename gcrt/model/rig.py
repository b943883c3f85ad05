"""`Rig`, for tools that look inside a stage or try other kernels in it."""

from dataclasses import replace

import numpy as np

from ..compiled.config import GraphConfig
from ..compiler.lifetimes import lifetimes
from ..core.types import convert
from ..executor.arenas import Scratch
from ..executor.feeds import Held
from ..gl.context import leaves_contexts
from ..runtime.commands import record
from ..runtime.kernel import storages
from ..runtime.storage import Storage, View
from .stage import Stage


class Rig:
    """A stage that is compiled afresh and given memory of its own.

    Unlike a plan's, its kernels run node by node and know their other tiles, and its tensors can be read.
    """

    @leaves_contexts
    def __init__(self, stage: Stage, config: GraphConfig | None = None) -> None:
        config = config or stage.config
        self.scheduler = scheduler = stage.scheduler
        lowered = stage.lower(config)
        self.lowered = lowered = replace(lowered, kernels=lowered.in_node_order)
        self._scratch = Scratch(lifetimes(lowered, config), scheduler.device.limits.block_bytes)
        views = [*lowered.inputs, *lowered.views.values()]
        with scheduler.context as context:
            scheduler.flush()
            self._scratch.fit(context)
            for storage in (*(view.storage for view in views), *storages(lowered.kernels)):
                if storage.buffer is None:
                    storage.allocate(context)
                    self._fill_table(storage)
            for view, feed in zip(lowered.inputs, stage.feeds):
                _write(view, feed.view.read() if isinstance(feed, Held) else np.asarray(feed))
            scheduler.compile(lowered.kernels)
            self.steps = [scheduler.resolve(kernel) for kernel in lowered.kernels]
            self._calls = record(context, self.steps)
        scheduler.enqueue(self.steps, flush=True)  # this run raises any fault

    @leaves_contexts
    def run(self) -> None:
        with self.scheduler.context as context:
            self.scheduler.make(self._calls)
            context.wait()

    def _fill_table(self, storage: Storage) -> None:
        symbols = self.lowered.graph.symbols
        if storage.table and storage.buffer and symbols:
            storage.buffer.write(storage.table.stored_values(symbols.hints))


def _write(view: View, values: np.ndarray) -> None:
    """Writes an input through its layout, which may have gaps, as a key cache has between its rows."""
    layout = view.layout.now
    memory = np.zeros(layout.span()[1], view.dtype)
    layout.put(memory, convert(values, view.dtype, "an input"))
    assert view.storage.buffer
    view.storage.buffer.write(memory)
