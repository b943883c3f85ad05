"""The installed onnxruntime or LiteRT, which `gcrt bench` times beside gcrt."""

import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import numpy as np

from ..compare import judge
from ..core.errors import GCError, InvalidArgumentError, printable
from ..inputs.model_files import ModelFiles
from ..launcher.fallback import real_litert, real_onnxruntime
from ..model import Model

Arrays = Mapping[str, np.ndarray]
Run = Callable[[], dict[str, Any]]


class Peer:
    """The runtime that a model's format belongs to, on the CPU. It is the real one even under `gcrt launch`."""

    def __init__(self, path: str, signature: str | None) -> None:
        self._path = path
        self._signature = signature
        self._is_litert = ModelFiles.of(path).is_tflite()
        self.name = "LiteRT" if self._is_litert else "onnxruntime"
        with self._blamed():
            runtime = real_litert() if self._is_litert else real_onnxruntime()
        if runtime is None:
            package = "ai-edge-litert" if self._is_litert else "onnxruntime"
            raise InvalidArgumentError(f"--against-cpu needs {self.name} for this model; run `pip install {package}`")
        self._runtime = runtime
        self.version = (import_module(runtime.__package__ or "") if self._is_litert else runtime).__version__

    def prepare(self, model: Model, feeds: Arrays) -> tuple[Run, dict[str, Any]]:
        """Returns a function that runs from host arrays to host arrays, and its first results under `model`'s names."""
        with self._blamed():
            run = self._litert_run(model, feeds) if self._is_litert else self._onnxruntime_run(feeds)
            return run, run()

    def _onnxruntime_run(self, feeds: Arrays) -> Run:
        options = self._runtime.SessionOptions()
        options.log_severity_level = 4  # its errors come as exceptions
        session = self._runtime.InferenceSession(self._path, options, providers=["CPUExecutionProvider"])
        names = [output.name for output in session.get_outputs()]
        return lambda: dict(zip(names, session.run(names, feeds)))

    def _litert_run(self, model: Model, feeds: Arrays) -> Run:
        interpreter = self._runtime.Interpreter(self._path, num_threads=len(os.sched_getaffinity(0)))
        if self._signature is not None:
            runner = interpreter.get_signature_runner(self._signature)
            return lambda: runner(**feeds)
        inputs = list(zip(_indices(interpreter.get_input_details()), (feeds[info.name] for info in model.inputs)))
        outputs = list(zip(_indices(interpreter.get_output_details()), model.outputs))
        for index, array in inputs:
            interpreter.resize_tensor_input(index, array.shape)
        interpreter.allocate_tensors()

        def run() -> dict[str, Any]:
            for index, array in inputs:
                interpreter.set_tensor(index, array)
            interpreter.invoke()
            return {info.name: interpreter.get_tensor(index) for index, info in outputs}

        return run

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # the runtimes' errors have no common class
            raise GCError(f"{self.name} failed, so leave out --against-cpu: {printable(str(error))}") from None


def _indices(details: Sequence[Mapping[str, Any]]) -> list[int]:
    return [detail["index"] for detail in details]


def agreement(ours: Arrays, theirs: Mapping[str, Any], tolerance: float) -> str:
    """Returns a clause on whether the outputs agree, by the rules of `gcrt compare`."""
    errors, differing = {}, []
    for name, got in ours.items():
        want = np.asarray(theirs[name])
        if got.shape != want.shape:
            return f"the outputs differ: '{printable(name)}' has the shapes {list(got.shape)} and {list(want.shape)}"
        errors[name], agrees = judge(got, want, tolerance, rounds=True)
        if not agrees:
            differing.append(name)
    if not differing:
        return f"the outputs agree (relative error {max(errors.values(), default=0):.1e})"
    worst = max(differing, key=errors.__getitem__)
    amount = "in NaN or infinity" if math.isinf(errors[worst]) else f"by {errors[worst]:.1e} of its size"
    if ours[worst].dtype.kind in "iu":
        amount += f" (no integer by more than {abs(ours[worst] - np.asarray(theirs[worst], np.float64)).max():.0f})"
    advice = "`gcrt compare` tells a wrong node from rounding that the model magnifies"
    return f"the outputs differ: '{printable(worst)}' {amount}; {advice}"
