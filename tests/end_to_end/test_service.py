"""What a long-running program does to gcrt: threads, thousands of runs, interrupts and a failing device."""

import gc
import queue
import random
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest
from helpers import assert_close, node, noise, onnx_model, onnxruntime_run

import gcrt
from gcrt.gl.buffer import Buffer
from gcrt.gl.discovery import open_context


@pytest.fixture
def network(digits):
    return (digits / "model.onnx").read_bytes()


def image(seed):
    return noise(1, 1, 8, 8, seed=seed)


def test_load_on_one_thread_run_on_four_and_drop_on_a_fifth(network):
    context, dropped = gcrt.GCScheduler.get().context, queue.Queue()
    wanted = [onnxruntime_run(network, {"x": image(seed)})[0] for seed in range(4)]

    def work(model, seed):
        for _ in range(40):
            tensor, square = gcrt.GCTensor.from_numpy(image(seed)), gcrt.GCTensor()
            multiply = gcrt.GCPixelWiseMultiplication()
            multiply.configure(tensor, tensor, square)
            multiply.run()
            assert_close(model.run(tensor if seed % 2 else image(seed))["scores"], wanted[seed], 1e-4)
            assert_close(square.numpy(), image(seed) ** 2)
            dropped.put([tensor, square, multiply])

    def drop():
        while batch := dropped.get():
            batch.clear()

    with ThreadPoolExecutor(1) as loader, ThreadPoolExecutor(5) as pool:
        model = loader.submit(gcrt.load, network).result()
        loader.submit(model.run, image(0)).result()
        gc.collect()
        before, dropper = context.count()["buffers"], pool.submit(drop)
        try:
            for job in [pool.submit(work, model, seed) for seed in range(4)]:
                job.result()
        finally:
            dropped.put(None)
        dropper.result()
    assert context.count()["buffers"] == before


def test_waiting_for_the_gpu_lets_other_threads_run():
    scheduler = gcrt.GCScheduler.get()
    size = 800 if scheduler.device.software else 6144
    a, product, gemm = gcrt.GCTensor.from_numpy(noise(size, size)), gcrt.GCTensor(), gcrt.GCGEMM()
    gemm.configure(a, a, None, product, 1.0, 0.0)
    gemm.run()
    scheduler.sync()
    ticks, done = [], threading.Event()

    def tick():
        while not done.wait(0.001):
            ticks.append(time.perf_counter())

    ticker = threading.Thread(target=tick)
    ticker.start()
    start = time.perf_counter()
    for _ in range(4):
        gemm.run()
        scheduler.sync()
    end = time.perf_counter()
    done.set()
    ticker.join()
    assert sum(start < moment < end for moment in ticks) >= 12  # holding the GIL would allow a tick or two per run


LOAD_CYCLES = """
import pathlib, resource, sys, numpy as np, gcrt

network = pathlib.Path(sys.argv[1]).read_bytes()
context, x = gcrt.GCScheduler.get().context, np.ones((1, 1, 8, 8), "f")

def resident_megabytes():
    with open("/proc/self/statm") as statm:
        return int(statm.read().split()[1]) * resource.getpagesize() / 2**20

def cycles(count, runs):
    for _ in range(count):
        with gcrt.load(network) as model:
            for _ in range(runs):
                model.run(x)
    return context.count(), resident_megabytes()

objects, memory = cycles(20, 10)
for count, runs in ((1, 2000), (300, 1)):
    objects_now, memory_now = cycles(count, runs)
    assert objects_now == objects, (objects_now, objects)
    assert memory_now < memory + 8, (memory_now, memory)
"""


def test_runs_and_load_cycles_leave_objects_and_memory_flat(digits):
    """In a new process, where a leak cannot hide in memory that other tests have freed."""
    subprocess.run([sys.executable, "-c", LOAD_CYCLES, digits / "model.onnx"], check=True)


def test_result_repeats_bit_for_bit_whatever_pooled_memory_held(network):
    model = gcrt.load(network)
    first = model.run(image(0))["scores"]
    for _ in range(50):
        model.run(image(1))
        for arena in model.plan(image(0)).plan.arenas:
            arena.write(np.full(arena.size // 4, np.nan, np.float32))
        assert model.run(image(0))["scores"].tobytes() == first.tobytes()


def test_interrupted_runs_leave_the_model_usable_on_any_thread(network):
    model, seeded = gcrt.load(network), random.Random(0)
    wanted = model.run(image(0))["scores"]
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for _ in range(1000):
            x = image(1)
            with pytest.raises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, seeded.uniform(1e-4, 2e-3))
                while True:
                    model.run(x)
            np.testing.assert_array_equal(model.run(image(0))["scores"], wanted)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    results = []
    other = threading.Thread(target=lambda: results.append(model.run(image(0))["scores"]), daemon=True)
    other.start()
    other.join(30)
    np.testing.assert_array_equal(results, [wanted])


def test_context_is_left_through_an_exit_stack():
    context = gcrt.GCScheduler.get().context
    with pytest.raises(ZeroDivisionError), ExitStack() as stack:
        stack.enter_context(context)
        raise ZeroDivisionError
    with ThreadPoolExecutor(1) as other:
        assert other.submit(context.count).result(30)["buffers"] > 0


def test_two_contexts_keep_their_objects_apart():
    first, second = gcrt.GCScheduler(open_context()), gcrt.GCScheduler(open_context())
    a, b = (gcrt.GCTensor.from_numpy(np.float32([n]), ctx=ctx) for n, ctx in enumerate((first, second)))  # same GL ids
    with pytest.raises(gcrt.InvalidArgumentError, match="different contexts"):
        gcrt.GCPixelWiseMultiplication().configure(a, b, gcrt.GCTensor(first))
    with second.context:
        assert a.numpy() == 0
        del a
    first.context.close()
    assert b.numpy() == 1


def test_contexts_come_and_go_while_short_lived_threads_use_others():
    contexts, seeded, data = [open_context() for _ in range(3)], random.Random(0), np.arange(64, dtype=np.uint8)

    def use():
        np.testing.assert_array_equal(Buffer(seeded.choice(contexts), data.size, data).read(0, data.size), data)

    def replace_one():
        contexts.pop(seeded.randrange(3)).close()
        contexts.append(open_context())

    for turn in range(100):
        with ThreadPoolExecutor(1) as thread:
            thread.submit(use if turn % 20 else replace_one).result()
        use()


def fail_next_check(monkeypatch, context, code):
    errors = [code]
    monkeypatch.setattr(context.api, "glGetError", lambda: errors.pop() if errors else 0)


def test_out_of_memory_raises_and_the_context_carries_on(monkeypatch):
    scheduler = gcrt.GCScheduler(open_context())
    huge = gcrt.GCTensor(scheduler)
    huge.allocator().init(gcrt.TensorInfo((3, 1 << 29), 1, gcrt.DataType.F32))
    with pytest.raises(gcrt.DeviceError, match="6,442,450,944 bytes"):
        huge.allocator().allocate()
    fail_next_check(monkeypatch, scheduler.context, 0x505)
    with pytest.raises(gcrt.DeviceError, match="out of memory"):
        gcrt.GCTensor.from_numpy(image(0), ctx=scheduler)
    assert_close(gcrt.GCTensor.from_numpy(image(0), ctx=scheduler).numpy(), image(0))


def test_lost_context_never_returns_stale_results(network, monkeypatch):
    scheduler = gcrt.GCScheduler(open_context())
    model, tensor = gcrt.load(network, scheduler=scheduler), gcrt.GCTensor.from_numpy(image(0), ctx=scheduler)
    model.run(image(0))
    fail_next_check(monkeypatch, scheduler.context, 0x507)
    for use in (lambda: model.run(image(1)), lambda: model.run(image(1)), tensor.numpy):
        with pytest.raises(gcrt.DeviceError, match="reset"):
            use()
    model.close()


def test_twenty_identical_layers_compile_one_program():
    scheduler = gcrt.GCScheduler(open_context())
    nodes = [node("Conv", f"t{i},w{i}", f"t{i + 1}", pads=[1] * 4) for i in range(22)]
    weights = {f"w{i}": noise(8, 8, 3, 3, seed=i) for i in range(22)}
    model = gcrt.load(onnx_model(nodes, {"t0": (1, 8, 6, 6)}, weights, outputs="t22"), scheduler=scheduler)
    inner = model.plan(noise(1, 8, 6, 6)).steps[1:-1]  # the first and the last change the layout
    assert len(inner) == 20 and len({step.program for step in inner}) == 1
