"""One runtime on one workload, in a process of its own."""

import multiprocessing
import os
import time
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection
from multiprocessing.context import BaseContext
from pathlib import Path

import cv2
import images
import numpy as np
from accuracy import relative_error, worst_error
from clock import read_clock, wake_gpu
from operators import OPERATOR_RUNTIMES
from runtimes import KERNEL_RUNTIMES, MODEL_RUNTIMES
from series import SERIES
from workload import Workload

import gcrt


def with_pytorch() -> BaseContext:
    """Return a context whose processes start with PyTorch imported, which saves each of them several seconds."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch", "torchvision", "timm"])
    return context


class Contestant:
    """A process that runs one workload in one runtime. It loads beside the others, and is timed alone."""

    def __init__(self, workload: Workload, runtime: str, folder: Path, shader_cache: Path) -> None:
        context = with_pytorch() if runtime.startswith("pytorch") else multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, workload, runtime, folder, shader_cache))
        self._process.start()
        theirs.close()
        self.result: dict = {"section": workload.section, "workload": workload.name, "runtime": runtime}

    def wait_until_loaded(self) -> None:
        self._receive()

    def finish(self, seconds: float) -> dict:
        if "failed" not in self.result:
            wake_gpu()
            self._pipe.send((2 * seconds, seconds))
            self._receive()
        self._process.kill()
        return self.result

    def _receive(self) -> None:
        try:
            self.result |= self._pipe.recv()
        except EOFError:
            self.result["failed"] = True


def _serve(pipe: Connection, workload: Workload, runtime: str, folder: Path, shader_cache: Path) -> None:
    shader_cache.mkdir(exist_ok=True)
    os.environ.update(dict.fromkeys(("XDG_CACHE_HOME", "__GL_SHADER_DISK_CACHE_PATH"), str(shader_cache)))
    if workload.kind == "series":
        _serve_series(pipe, workload, runtime, folder)
        return
    loaders = {"kernel": _load_kernel, "image": _load_image_function, "operator": _load_operator}
    load = _load_camera if workload.takes_frames else loaders.get(workload.kind, _load_model)
    facts, sample = load(workload, runtime, folder)
    pipe.send(facts)
    lengths, times, clocks = pipe.recv(), [], []
    for length in lengths:  # the first round only warms up
        times, clocks = [], []
        for _ in range(5):
            end = time.perf_counter() + length / 5
            while time.perf_counter() < end:
                times.append(sample())
            clocks.append(read_clock())
    uses_gpu = workload.takes_frames or runtime != "opencv"
    pipe.send({"ms": 1000 * float(np.median(times)), "mhz": int(np.median(clocks)) * uses_gpu} if times else {})


def _serve_series(pipe: Connection, workload: Workload, runtime: str, folder: Path) -> None:
    """Report the mean time of the runs after the first. Each is made once, with no warm-up, so any compiling counts."""
    inputs: dict = {}
    run_inputs = MODEL_RUNTIMES[runtime](workload, folder, inputs)

    def run(feeds: dict) -> list[np.ndarray]:
        inputs.clear()
        inputs.update(feeds)
        return run_inputs()

    series = SERIES[workload.source](run)
    results = [next(series)]
    read_clock()  # the first reading loads a library
    pipe.send({})
    pipe.recv()
    start = time.perf_counter()
    results += series
    mean = (time.perf_counter() - start) / (len(results) - 1)
    facts = {"ms": 1000 * mean, "mhz": 0 if runtime == "cpu" else read_clock()}
    expected = np.load(workload.expected_file(folder, runtime))
    pipe.send(facts | {"error": worst_error(results, expected.values())})


def _load_model(workload: Workload, runtime: str, folder: Path) -> tuple[dict, Callable[[], float]]:
    inputs = dict(np.load(workload.file(folder, ".inputs.npz")))
    run = MODEL_RUNTIMES[runtime](workload, folder, inputs)
    outputs = run()
    error = worst_error(outputs, np.load(workload.expected_file(folder, runtime)).values())
    return {"error": error}, partial(_seconds, run)


def _load_camera(workload: Workload, runtime: str, folder: Path) -> tuple[dict, Callable[[], float]]:
    """The runtime's picture must be OpenCV's but for rounding, and its scores onnxruntime's for that picture."""
    import onnxruntime

    if runtime == "opencv1":
        cv2.setNumThreads(1)
    picture, opencv = (images.camera(each, images.identity())() for each in (runtime, "opencv"))
    session = onnxruntime.InferenceSession(workload.model_file(folder), providers=["CPUExecutionProvider"])
    (scores,) = session.run(None, {session.get_inputs()[0].name: picture})
    run = images.camera(runtime, workload.model_file(folder))
    is_alike = abs(picture - opencv).max() * 255 * min(images.STD) < 2.01  # a step for the colours, one for the resize
    return {"error": relative_error(run(), scores) if is_alike else np.inf}, partial(_seconds, run)


def _load_image_function(workload: Workload, runtime: str, folder: Path) -> tuple[dict, Callable[[], float]]:
    """The error is the largest difference from the reference, which rounds where ACL truncates."""
    job = images.JOBS[workload.source]
    opencv = partial(job.opencv, images.photo(job.source))
    if runtime == "opencv":
        return {"error": 0}, partial(_seconds, opencv)
    facts = {"error": 0, "tolerance": 1}
    function, output = (
        (images.plain_copy(workload.source), None) if runtime == "copy" else images.configured(workload.source)
    )
    function.run()
    if output and job.agrees:
        want = (job.formula or job.opencv)(images.photo(job.source))
        facts["error"] = float(abs(output.numpy().ravel() - want.ravel().astype(float)).max())
    return facts, partial(_seconds_in_batch, function.run, gcrt.GCScheduler.get().sync, 128)


def _load_operator(workload: Workload, runtime: str, folder: Path) -> tuple[dict, Callable[[], float]]:
    launch, wait, fetch = OPERATOR_RUNTIMES[runtime](workload.source, workload.model_file(folder))
    error = worst_error([fetch()], np.load(workload.expected_file(folder, runtime)).values())
    return {"error": error}, partial(_seconds_in_batch, launch, wait, 10)


def _seconds_in_batch(launch: Callable[[], object], wait: Callable[[], None], count: int) -> float:
    start = time.perf_counter()
    for _ in range(count):
        launch()
    wait()
    return (time.perf_counter() - start) / count


def _seconds(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def _load_kernel(workload: Workload, runtime: str, folder: Path) -> tuple[dict, Callable[[], float]]:
    a, b = np.random.default_rng(0).standard_normal((2, *workload.shape), np.float32)
    launch, wait, fetch = KERNEL_RUNTIMES[runtime](workload.source, a, b)
    launch()
    rows = slice(None, None, 61)
    want = a[rows].astype(np.float64) @ b if workload.source == "gemm" else a[rows] * b[rows]
    tiny = a.size < 1000

    def sample() -> float:
        """Time a tiny kernel until the driver has every call, and a large one until the GPU has finished."""
        count, start = 1024 if tiny else 10, time.perf_counter()
        for _ in range(count):
            launch()
        submitted = time.perf_counter()
        wait()
        return ((submitted if tiny else time.perf_counter()) - start) / count

    return {"error": relative_error(fetch()[rows], want)}, sample
