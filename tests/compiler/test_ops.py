"""Every operator's examples, on the GPU against its NumPy reference, through every layout and many tiles."""

import random

import numpy as np
import pytest
from helpers import assert_close

import gcrt
from gcrt.compiler.examples import example_graphs
from gcrt.compiler.lowering import lower
from gcrt.core.layout import Layout
from gcrt.core.types import F16, F32, storage_type
from gcrt.gl.buffer import Buffer
from gcrt.gl.families import NVIDIA
from gcrt.graph.backends.gc_backend import GCExecutable
from gcrt.graph.backends.reference import ReferenceExecutable
from gcrt.kernels.operand import Operand
from gcrt.runtime.storage import View

EXAMPLES = [pytest.param(graph, inputs, id=graph.name()) for graph, inputs in example_graphs()]
TILES_PER_KERNEL = 2


def check(graph, inputs, scheduler):
    executable = GCExecutable(graph, scheduler=scheduler)
    executable.watch(inputs, None, {})
    for buffer in (*executable.arenas, executable._workspaces[0].outputs.buffer):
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
        tiles = choice.candidates()
        drawn = random.Random(graph.name()).sample(tiles, min(len(tiles), 50))
        for tile in {max(drawn, key=lambda pick: np.prod(pick.tile)), *drawn[: TILES_PER_KERNEL - 1]} - {choice.pick}:
            monkeypatch.setitem(scheduler.device.tiles, choice.problem, tile)
            check(graph, inputs, scheduler)


def test_the_separable_example_is_one_kernel_on_a_gpu(es31_min, monkeypatch):
    monkeypatch.setattr(es31_min.context, "device", es31_min.device.of_family(NVIDIA))
    graph, inputs = next(example for example in example_graphs() if example[0].name() == "Separable-0")
    assert len(lower(graph, es31_min.device).kernels) == 1
    check(graph, inputs, es31_min)


def run_on_sliced_tensors(graph, inputs, halves=()):
    """Checks the results, and that no other memory changes. Returns the kernels."""
    scheduler = gcrt.GCScheduler.get()
    (node,) = graph.nodes()
    feeds = {t: x.astype(F16).astype(F32) if t in halves else x for t, x in zip(graph.inputs(), inputs)}

    def poisoned(tensor, array=None):
        layout = Layout.dense(tensor.shape, min(1, tensor.rank - 1) if tensor.rank else None)
        dtype = F16 if tensor in halves else storage_type(tensor.dtype)
        view = View.scratch((layout.span()[1] + 64,), dtype).laid_out(layout)
        memory = np.full(view.storage.size, 0xFF, np.uint8)
        if array is not None:
            layout.put(memory.view(dtype), array)
        view.storage.place(Buffer(scheduler.context, memory.size, memory))
        return view

    sources = [poisoned(t, feeds.get(t, t.value)) for t in node.inputs]
    targets = [Operand(poisoned(t), overflow="overflow" if t in halves else None) for t in node.outputs]
    kernels = node.op.lower(scheduler.device, sources, targets)
    for kernel in kernels:
        for storage in (b.storage for b in kernel.bindings if b.storage.buffer is None):
            storage.allocate(scheduler.context)
        scheduler.dispatch(kernel)
    for target, want in zip(targets, ReferenceExecutable(graph).run(list(feeds.values())), strict=True):
        view = target.view
        memory = view.storage.buffer.read(0, view.storage.size)
        assert_close(
            view.layout.take(memory.view(view.dtype)).astype(want.dtype), want, 1e-3 if target.overflow else 1e-5
        )
        bits = memory.view(f"i{view.dtype.itemsize}")
        view.layout.put(bits, np.full(want.shape, -1))
        assert (bits == -1).all()
    return kernels


@pytest.mark.parametrize(("graph", "inputs"), EXAMPLES)
def test_example_on_sliced_tensors_writes_only_its_output(graph, inputs):
    run_on_sliced_tensors(graph, inputs)


@pytest.mark.parametrize(("graph", "inputs"), [e for e in EXAMPLES if F32 in (t.dtype for t in e.values[0].tensors())])
def test_example_with_halves_beside_float32_constants(graph, inputs):
    results = [] if graph.node(0).op.core.statistic else [t for t in graph.outputs() if t.dtype == F32]
    kernels = run_on_sliced_tensors(graph, inputs, [*(t for t in graph.inputs() if t.dtype == F32), *results])
    assert not results or "overflow" in kernels[-1].fault.message
