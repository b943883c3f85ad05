"""GL binds a deleted buffer in silence, so no way of freeing one may leave it in use."""

import gc
import weakref
from functools import partial

import numpy as np
import pytest
from helpers import node, noise, onnx_model

import gcrt
from gcrt.gl.buffer import Buffer
from gcrt.graph.profile import time_steps
from gcrt.runtime.commands import record

X = noise(64)


@pytest.fixture
def scheduler():
    with gcrt.GCRuntimeContext() as context:
        yield context.gpu_scheduler()


def doubling(source, result=None):
    result, function = result or gcrt.GCTensor(source.scheduler), gcrt.GCArithmeticAddition()
    function.configure(source, source, result)
    return function, result


@pytest.mark.parametrize("way", ["pool", "allocator", "buffer"])
def test_functions_refuse_memory_that_was_freed_under_them(scheduler, way):
    manager, allocator = gcrt.MemoryManagerOnDemand(), gcrt.GCBufferAllocator(scheduler)
    group, middle = gcrt.MemoryGroup(manager), gcrt.GCTensor(scheduler)
    group.manage(middle)
    first, _ = doubling(gcrt.GCTensor.from_numpy(X, ctx=scheduler), middle)
    second, result = doubling(middle)
    middle.allocator().allocate()
    pool = manager.lifetime_manager().create_pool(allocator)

    def run():
        first.run()
        second.run()
        return result.numpy()

    pool.acquire(group.mappings())
    for _ in range(3):
        np.testing.assert_array_equal(run(), 4 * X)
    buffer = middle.storage.buffer
    {"pool": pool.free, "allocator": partial(allocator.free, buffer), "buffer": buffer.release}[way]()
    for use in (run, run, middle.numpy, partial(middle.write, X)):
        with pytest.raises(gcrt.InvalidArgumentError, match="freed"):
            use()
    with pytest.raises(gcrt.InvalidArgumentError, match="freed"):
        pool.acquire(group.mappings())
        run()
    manager.lifetime_manager().create_pool(allocator).acquire(group.mappings())
    np.testing.assert_array_equal(run(), 4 * X)


def test_a_free_that_overtakes_a_run_spoils_its_results_and_no_others(scheduler, monkeypatch):
    source, other = (gcrt.GCTensor.from_numpy(X, ctx=scheduler) for _ in range(2))
    (first, middle), (bystander, unrelated) = doubling(source), doubling(other)
    second, result = doubling(middle)
    for function in (first, second, bystander) * 2:
        function.run()
    plans = [function._tracker.plan for function in (first, second, bystander)]
    other.write(3 * X)
    source.allocator().free()
    for plan in plans:  # as threads do that were past their check of the tensors
        plan.enqueue()
    for use in (scheduler.sync, middle.numpy, result.numpy):
        with pytest.raises(gcrt.InvalidArgumentError, match="freed"):
            use()
    np.testing.assert_array_equal(unrelated.numpy(), 6 * X)


def test_free_gives_the_memory_back_at_once(scheduler):
    tensor = gcrt.GCTensor.from_numpy(X, ctx=scheduler)
    held = scheduler.context.live["bytes"]
    tensor.allocator().free()
    assert scheduler.context.live["bytes"] == held - X.nbytes


def test_calls_own_their_buffers(scheduler):
    context = scheduler.context
    before = context.count()["buffers"]
    calls = [Buffer(context, 16).binder(0, 0, 16), Buffer(context, 16).copier(0, Buffer(context, 16), 0, 16)]
    assert context.count()["buffers"] == before + 3
    calls.clear()
    assert context.count()["buffers"] == before


def test_a_recording_owns_its_programs(scheduler):
    function, _ = doubling(gcrt.GCTensor.from_numpy(X, ctx=scheduler))
    function.prepare()
    calls = record(scheduler.context, function._tracker.plan._work)
    program = weakref.ref(function._tracker.plan._work[0].program)
    del function
    scheduler.programs._recent.clear()
    gc.collect()
    assert program()
    calls.clear()
    assert not program()


def test_timings_of_models_that_come_and_go_use_nothing_that_is_deleted(scheduler_of_family, monkeypatch):
    scheduler = scheduler_of_family("nvidia")
    context, api = scheduler.context, scheduler.context.api
    queries, uses = set(), []

    def watch(name, before):
        call = getattr(api, name)
        monkeypatch.setattr(api, name, lambda *given: (before(*given), call(*given))[1])

    def generate(count, names, call=api.glGenQueries):
        call(count, names)
        queries.update(names)

    def bind(handle, *place):
        uses.append(type(handle.mglo).__name__ != "InvalidObject")
        handle.mglo.bind_to_storage_buffer(*place)

    def initialize(buffer, *given, call=Buffer.__init__):
        call(buffer, *given)
        buffer._bind = partial(bind, buffer._gl)

    monkeypatch.setattr(Buffer, "__init__", initialize)
    monkeypatch.setattr(api, "glGenQueries", generate)
    watch("glDeleteQueries", lambda count, names: queries.difference_update(names))
    for name in ("glQueryCounter", "glGetQueryObjectui64v"):
        watch(name, lambda query, *rest: uses.append(query in queries))
    for size in (16, 48, 32):
        x = noise(size, size)
        nodes = [node("MatMul", "x,w", "a"), node("MatMul", "a,w")]
        model = gcrt.load(onnx_model(nodes, {"x": x}, {"w": x}), scheduler=scheduler)
        model.run(x)
        time_steps(scheduler, model.plan(x).steps, rounds=2)
        del model
        scheduler.programs._recent.clear()
        gc.collect()
        with context:
            context.wait()  # a deleted program would leave a GL error, and no receipt
    assert uses and all(uses) and not queries
