"""Small runs that stay on the device wait in the scheduler's queue, and cost the host little."""

import gc
import sys
from dataclasses import replace

import numpy as np
import pytest
from helpers import assert_close, interrupted, node, noise, onnx_model

import gcrt

DOUBLE = onnx_model([node("Add", "x,x")], {"x": ("n",)})
X = noise(64)


@pytest.fixture
def double():
    model = gcrt.load(DOUBLE)
    model.run(X)
    return lambda x: model.run(x, on_device=True)["y"]


def python_calls(action):
    calls = []
    sys.setprofile(lambda frame, event, argument: calls.append(event == "call"))
    try:
        action()
    finally:
        sys.setprofile(None)
    return sum(calls)


@pytest.mark.parametrize(("on_device", "most_calls", "entries"), [(True, 75, 1), (False, 65, 51)])
def test_what_fifty_runs_cost_the_host(on_device, most_calls, entries, monkeypatch):
    """Counts are steadier than times. An entry into the context costs a driver as much as all the Python calls."""
    model = gcrt.load(DOUBLE)
    x = gcrt.GCTensor.from_numpy(X) if on_device else X

    def runs():
        for _ in range(50):
            model.run(x, on_device=on_device)
        model.scheduler.sync()

    runs()
    assert python_calls(runs) <= 50 * most_calls
    native, made = model.scheduler.context._native, []
    monkeypatch.setattr(native, "bind", lambda undo, bind=native.bind: made.append(bind(undo)))
    runs()
    assert len(made) == entries


def test_runs_functions_and_writes_keep_their_order(double):
    source, total, add = gcrt.GCTensor.from_numpy(X), gcrt.GCTensor(), gcrt.GCArithmeticAddition()
    first = double(source)
    add.configure(first, source, total, gcrt.ConvertPolicy.WRAP)
    add.run()
    second = double(total)
    source.write(-X)
    add.run()
    third = double(total)
    assert [y.numpy().tolist() for y in (first, second, third)] == [(n * X).tolist() for n in (2, 6, 2)]


@pytest.mark.parametrize("size", [64, 600_000])
@pytest.mark.parametrize("as_on_nvidia", [False, True])
def test_a_write_does_not_overtake_work_that_waits_for_a_busy_gpu(size, as_on_nvidia, double, monkeypatch):
    scheduler = gcrt.GCScheduler.get()
    if as_on_nvidia:
        monkeypatch.setattr(scheduler.context, "quirks", replace(scheduler.context.quirks, writes_jump_queue=True))
    side = 8 if scheduler.device.software else 1024
    matrix, delay = gcrt.GCTensor.from_numpy(noise(side, side)), gcrt.GCGEMM()
    delay.configure(matrix, matrix, None, gcrt.GCTensor(), 1.0, 0.0)
    x = noise(size)
    source = gcrt.GCTensor.from_numpy(x)
    double(source).numpy()

    results = []
    for factor in range(1, 6):
        for _ in range(20):
            delay.run()
        results += [double(source), double(factor * x), double(gcrt.GCTensor.from_numpy(factor * x))]
        source.write((factor + 1) * x)
    for index, result in enumerate(results):
        np.testing.assert_array_equal(result.numpy(), 2 * ((index // 3 + 1) * x))


def test_an_array_may_change_as_soon_as_the_call_returns(double):
    x, results = X.copy(), []
    for _ in range(300):
        results.append(double(x))
        x += 1
    np.testing.assert_allclose([y.numpy()[0] for y in results], 2 * (X[0] + np.arange(300)), 1e-5)


def test_a_chain_reuses_the_buffers_of_dropped_results(double):
    context, y = gcrt.GCScheduler.get().context, double(X * 2.0**-100)
    before = context.count()["buffers"]
    for _ in range(99):
        y = double(y)
    assert context.count()["buffers"] <= before + 2
    assert_close(y.numpy(), X)


def test_other_sizes_between_two_queued_runs(double):
    results = [double(X[:size]) for size in (64, 64, 20, 20, 64)]
    for y in results:
        assert_close(y.numpy(), 2 * X[: y.shape[0]])


def test_a_queued_result_may_decide_a_shape():
    count = np.array([2], np.int64)
    counts = gcrt.load(onnx_model([node("Abs", "x")], {"x": count}, dtype=np.int64))
    tile = gcrt.load(onnx_model([node("Tile", "x,n")], {"x": X, "n": count}))
    for n in (2, 3, 2, 4):
        assert tile.run({"x": X, "n": counts.run([n], on_device=True)["y"]})["y"].size == 64 * n


def test_a_freed_result_is_not_handed_out_again(double):
    double(X).allocator().free()
    assert_close(double(X).numpy(), 2 * X)


def test_dropped_large_results_are_released():
    model, x = gcrt.load(DOUBLE), noise(1 << 20)
    results = [model.run(x, on_device=True) for _ in range(12)]
    held = model.scheduler.context.count()["bytes"]
    del results
    gc.collect()
    assert model.scheduler.context.count()["bytes"] <= held - 9 * x.nbytes


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_ctrl_c_in_a_later_call_does_not_spoil_a_result(double):
    for at_call in range(1, 120):
        results = [double(X + at_call + shift) for shift in range(2)]
        interrupted(gcrt.GCScheduler.get().flush, at_call)
        for shift, y in enumerate(results):
            assert_close(y.numpy(), 2 * (X + at_call + shift))
