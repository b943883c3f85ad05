"""Every operator's examples, on the GPU against its NumPy reference, through every layout and many tiles."""

import random

import numpy as np
import pytest
from helpers import assert_close

import gcrt
from gcrt.core.layout import Layout
from gcrt.core.types import storage_type
from gcrt.gl.buffer import Buffer
from gcrt.graph.backends.gc import GCExecutable
from gcrt.graph.backends.reference import ReferenceExecutable
from gcrt.graph.examples import example_graphs
from gcrt.graph.lowering import lower
from gcrt.kernels.operand import Operand
from gcrt.runtime.storage import View

EXAMPLES = [pytest.param(graph, inputs, id=graph.name()) for graph, inputs in example_graphs()]
TILES_PER_KERNEL = 3


def check(graph, inputs, scheduler):
    executable = GCExecutable(graph, scheduler=scheduler)
    for buffer in (*executable.arenas, executable._outputs.buffer):
        buffer.write(np.full(buffer.size, 0xFF, np.uint8))
    for got, want in zip(executable.run(inputs), ReferenceExecutable(graph).run(inputs), strict=True):
        assert_close(got, want)


@pytest.mark.parametrize(("graph", "inputs"), EXAMPLES)
def test_example_within_es31_limits(graph, inputs, es31_min):
    check(graph, inputs, es31_min)


@pytest.mark.parametrize(("graph", "inputs"), EXAMPLES)
def test_example_with_other_tiles(graph, inputs, monkeypatch):
    scheduler = gcrt.GCScheduler.get()
    for choice in {k.choice.problem: k.choice for k in lower(graph, scheduler.device).kernels if k.choice}.values():
        tiles = list(choice.candidates())
        widest = max(tiles, key=np.prod)
        for tile in {widest, *random.Random(graph.name()).sample(tiles, min(TILES_PER_KERNEL - 1, len(tiles)))}:
            monkeypatch.setitem(scheduler.device.tiles, choice.problem, tile)
            check(graph, inputs, scheduler)


@pytest.mark.parametrize(("graph", "inputs"), EXAMPLES)
def test_example_on_sliced_tensors_writes_only_its_output(graph, inputs):
    scheduler = gcrt.GCScheduler.get()
    (node,) = graph.nodes()
    feeds = dict(zip(graph.inputs(), inputs))

    def poisoned(tensor, array=None):
        layout, dtype = (
            Layout.dense(tensor.shape, min(1, tensor.rank - 1) if tensor.rank else None),
            storage_type(tensor.dtype),
        )
        view = View.scratch((layout.span()[1] + 64,), dtype).laid_out(layout)
        memory = np.full(view.storage.size, 0xFF, np.uint8)
        if array is not None:
            layout.put(memory.view(dtype), array)
        view.storage.place(Buffer(scheduler.context, memory.size, memory))
        return view

    sources = [poisoned(t, feeds.get(t, t.value)) for t in node.inputs]
    targets = [poisoned(t) for t in node.outputs]
    for kernel in node.op.lower(scheduler.device, sources, [Operand(view) for view in targets]):
        for storage in (b.storage for b in kernel.bindings if b.storage.buffer is None):
            storage.place(Buffer(scheduler.context, storage.size, storage.data))
        scheduler.dispatch(kernel)
    for view, want in zip(targets, ReferenceExecutable(graph).run(inputs), strict=True):
        memory = view.storage.buffer.read(0, view.storage.size)
        assert_close(view.layout.take(memory.view(view.dtype)).astype(want.dtype), want)
        bits = memory.view(f"i{view.dtype.itemsize}")
        view.layout.put(bits, np.full(want.shape, -1))
        assert (bits == -1).all()
