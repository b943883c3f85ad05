"""However work reaches the driver, no job outgrows the family's budget. The GL calls are logged as they are made."""

from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
import pytest
from helpers import assert_close, node, noise, onnx_model, onnxruntime_run
from onnx import TensorProto, helper, numpy_helper

import gcrt
from gcrt.gl import egl
from gcrt.gl.api import RENDERER, VENDOR, Api
from gcrt.gl.discovery import open_context
from gcrt.graph.profile import time_steps
from gcrt.runtime.commands import record

X = noise(32, 32)


def chain(scheduler, layers):
    names = ["x", *(f"t{layer}" for layer in range(1, layers)), "y"]
    nodes = [node("MatMul", f"{source},w", target) for source, target in pairwise(names)]
    return gcrt.load(onnx_model(nodes, {"x": X}, {"w": np.eye(32, dtype="f")}), scheduler=scheduler)


class Log:
    """The dispatches, flushes and waits of a context."""

    def __init__(self, scheduler, monkeypatch, has_kernel_fences=True):
        self.events = []
        context = self._context = scheduler.context
        context.device = replace(context.device, software=True)  # so that dispatches go through `api`
        for name in ("glDispatchCompute", "glFlush", "glFinish"):
            monkeypatch.setattr(context.api, name, partial(self._note, name, getattr(context.api, name)))
        monkeypatch.setattr(context, "wait", partial(self._note, "wait", context.wait))
        fence = partial(self._note, "fence", lambda: True) if has_kernel_fences else lambda: False
        monkeypatch.setattr(context._native, "make_native_fence", fence)

    def _note(self, name, call, *arguments):
        self.events.append(name)
        return call(*arguments)

    def set_budget(self, budget):
        device = self._context.device
        self._context.device = replace(device, family=replace(device.family, work_budget=budget))

    def jobs(self, *ends):
        """The dispatches of each."""
        jobs = [0]
        for event in self.events:
            if event in (*ends, "wait", "glFinish"):
                jobs.append(0)
            jobs[-1] += event == "glDispatchCompute"
        return [job for job in jobs if job]


def work_of_a_layer(scheduler):
    (step,) = chain(scheduler, 1).plan(X).steps
    return step.work


@pytest.mark.parametrize("has_kernel_fences", [True, False])
def test_on_adreno_a_flush_does_not_count_as_the_end_of_a_job(scheduler_of_family, monkeypatch, has_kernel_fences):
    scheduler = scheduler_of_family("adreno")
    log = Log(scheduler, monkeypatch, has_kernel_fences)
    log.set_budget(7 * work_of_a_layer(scheduler))
    model = chain(scheduler, 20)
    np.testing.assert_array_equal(model.run(X)["y"], X)
    log.events.clear()
    model.run(X)
    assert log.jobs("fence") == [7, 7, 6]
    assert ("fence" in log.events) == has_kernel_fences


def test_jobs_are_cut_anew_as_sizes_grow(scheduler_of_family, monkeypatch):
    scheduler = scheduler_of_family("adreno")
    log = Log(scheduler, monkeypatch)
    log.set_budget(3 * work_of_a_layer(scheduler))
    names = [f"y{index}" for index in range(12)]  # outputs need no scratch memory, whose growth would bind anew
    nodes = [node("MatMul", f"{source},w", target) for source, target in pairwise(["x", *names])]
    source, *results = (helper.make_tensor_value_info(name, TensorProto.FLOAT, ["rows", 32]) for name in ["x", *names])
    graph = helper.make_graph(nodes, "chain", [source], results, [numpy_helper.from_array(np.eye(32, dtype="f"), "w")])
    model = gcrt.load(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), scheduler=scheduler)
    plan = model.plan(X[:2]).plan
    for rows in (2, 32, 64):
        log.events.clear()
        x = noise(rows, 32)
        np.testing.assert_array_equal(model.run(x)["y11"], x)
        jobs = log.jobs("fence")
        assert model.plan(x).plan is plan
        assert max(jobs) * plan.steps[0].kernel.now.work <= scheduler.device.family.work_budget


@pytest.mark.parametrize(("hidden", "steps_in_a_job"), [(300, 5), (300, 0.9), (40, 5)])
def test_a_recurrent_layer_is_cut_between_and_within_steps(scheduler_of_family, monkeypatch, hidden, steps_in_a_job):
    scheduler = scheduler_of_family("adreno")
    log = Log(scheduler, monkeypatch)
    log.set_budget(int(steps_in_a_job * 8 * hidden**2 * 8))
    x, weights = noise(20, 8, 2), {"w": noise(1, 4 * hidden, 2), "r": noise(1, 4 * hidden, hidden) / hidden}
    data = onnx_model([node("LSTM", "x,w,r", hidden_size=hidden)], {"x": x}, weights)
    assert_close(gcrt.load(data, scheduler=scheduler).run(x)["y"], *onnxruntime_run(data, {"x": x}))
    assert max(log.jobs("fence")) <= 5 < log.events.count("glDispatchCompute")


def test_runs_in_flight_add_up(scheduler_of_family, monkeypatch):
    scheduler = scheduler_of_family("adreno")
    log = Log(scheduler, monkeypatch)
    log.set_budget(5 * work_of_a_layer(scheduler))
    stage = chain(scheduler, 2).plan(X)
    log.events.clear()
    for _ in range(6):
        stage.plan.submit([X], stage.sizes, {})
    assert log.jobs("fence") == [4, 4, 4]


@pytest.mark.parametrize(("family", "end"), [("adreno", "fence"), ("mali", "glFlush")])
def test_small_recordings_add_up(scheduler_of_family, monkeypatch, family, end):
    scheduler = scheduler_of_family(family)
    log = Log(scheduler, monkeypatch)
    source, function = gcrt.GCTensor.from_numpy(X, ctx=scheduler), gcrt.GCArithmeticAddition()
    function.configure(source, source, gcrt.GCTensor(scheduler))
    log.set_budget(3 * function.kernels[0].work)
    for _ in range(8):
        function.run()
        scheduler.flush()
    assert log.jobs(end) == [3, 3, 2]


@pytest.mark.parametrize(("family", "end"), [("adreno", "fence"), ("cautious", "glFlush")])
def test_timing_keeps_to_the_budget(scheduler_of_family, monkeypatch, family, end):
    scheduler = scheduler_of_family(family)
    log = Log(scheduler, monkeypatch)
    log.set_budget(3 * work_of_a_layer(scheduler))
    plan = chain(scheduler, 8).plan(X)
    log.events.clear()
    time_steps(scheduler, plan.steps, rounds=2)
    assert sum(log.jobs(end)) >= 16 and max(log.jobs(end)) <= 3


def test_kernels_that_state_no_work_still_fill_a_job(scheduler_of_family):
    scheduler = scheduler_of_family("adreno")
    plan = chain(scheduler, 1).plan(X)
    steps = [plan.steps[0]._replace(work=0)] * 100
    assert record(scheduler.context, steps).count(scheduler.context.jobs.end) >= 3


def test_a_large_gpu_is_flushed_only_to_keep_it_busy(as_gpu, monkeypatch):
    log = Log(as_gpu, monkeypatch)
    plan = chain(as_gpu, 1).plan(X)
    calls = record(as_gpu.context, plan.steps * 70)
    log.events.clear()
    with as_gpu.context:
        as_gpu.make(calls)
    assert log.jobs("glFlush") == [4, 12, 16, 32, 6]


def test_a_kernel_fence_is_made_and_destroyed(monkeypatch):
    native, calls = open_context(kind="gles")._native, []
    functions = {
        "eglCreateSyncKHR": lambda display, kind, attributes: calls.append(kind) or 77,
        "eglDestroySyncKHR": lambda display, sync: calls.append(sync),
    }
    monkeypatch.setattr(egl, "_has_extension", lambda display, name: name == "EGL_ANDROID_native_fence_sync")
    monkeypatch.setattr(egl, "_extension", lambda name, *signature: functions[name])
    assert native.make_native_fence() and calls == [0x3144, 77]


@pytest.mark.parametrize(
    ("renderer", "vendor", "forced", "bits", "flushes"),
    [
        ("FD740", "freedreno", "", 0x2400, False),
        ("FDA32", "freedreno", "mali", 0x2400, False),
        ("Adreno (TM) 640", "Qualcomm", "", 0x2400, True),
        ("Mali-G52", "ARM", "", 0x2000, False),
    ],
)
def test_the_barrier_between_dispatches(monkeypatch, renderer, vendor, forced, bits, flushes):
    string = Api.string
    names = {RENDERER: renderer, VENDOR: vendor}
    monkeypatch.setattr(Api, "string", lambda api, name: names.get(name) or string(api, name))
    monkeypatch.setenv("GCRT_FAMILY", forced)
    scheduler = gcrt.GCScheduler(open_context())
    context, log = scheduler.context, Log(scheduler, monkeypatch)
    asked, barrier = [], context.barrier
    monkeypatch.setattr(context, "barrier", lambda *given: asked.extend(given) or barrier(*given))
    model = chain(scheduler, 3)
    np.testing.assert_array_equal(model.run(X)["y"], X)
    log.events.clear()
    model.run(X)
    texture_fetches = 0x8 if scheduler.device.family.name == "adreno" else 0
    assert set(asked) == {bits | texture_fetches}
    assert log.jobs("glFlush")[0] == (1 if flushes else 3)
    assert context.jobs.flush_ends_job == (bits == 0x2000)
