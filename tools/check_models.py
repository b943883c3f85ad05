"""Run every model of a folder against its recorded outputs.

FOLDER holds manifest.json, a list of {"file": ..., "input_names": ..., "output_names": ...}, and beside each model
one or more NAME*.io.npz with input_0... and output_0... `fetch_models.py` writes such a folder.
An output is right when its shape and type match and

- floats: |y - ref| <= 1e-4 |ref| + 1e-5 sqrt(n), in the L2 norm over n elements;
- integers: every element is equal;
- a hybrid model, whose layers have float inputs and 8-bit weights: no element is more than 0.03 away, as the reference
  quantizes those inputs on the fly.

An ONNX model with dynamic sizes also runs with each of them doubled or tripled, against onnxruntime, and then must
repeat its first result bit for bit. A size that onnxruntime refuses is reported, and gcrt must refuse it too.
"""

import argparse
import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import gcrt
from gcrt.importers.tflite.reader import read_file


def misfit(got: np.ndarray, want: np.ndarray, hybrid: bool) -> float:
    """Return the error as a share of the tolerance, so that a result is right up to 1."""
    if (got.shape, got.dtype) != (want.shape, want.dtype):
        return np.inf
    error = got.astype(np.float64) - want
    if want.dtype.kind != "f":
        return np.inf if error.any() else 0
    if hybrid:
        return np.abs(error).max(initial=0) / 0.03
    return np.linalg.norm(error) / (1e-4 * np.linalg.norm(want.astype(np.float64)) + 1e-5 * np.sqrt(max(want.size, 1)))


def is_hybrid(path: Path) -> bool:
    data = path.read_bytes()
    if data[4:8] != b"TFL3":
        return False
    subgraphs = read_file(data)[0]
    for operator in (operator for subgraph in subgraphs for operator in subgraph.operators):
        inputs = [entry for entry in operator.inputs if entry]
        if any(entry.dtype.kind == "f" for entry in inputs) and any(entry.is_quantized for entry in inputs):
            return True
    return False


def refuses(model: gcrt.Model, feeds: dict[str, np.ndarray]) -> bool:
    try:
        model.run(feeds)
    except gcrt.InvalidArgumentError:
        return True
    return False


def other_sizes(path: Path, model: gcrt.Model, feeds: dict[str, np.ndarray]) -> Iterator[float]:
    """Yield the misfits with each dynamic size enlarged, and last that of a repeat of the first run."""
    import onnxruntime
    from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, RuntimeException

    onnxruntime.set_default_logger_severity(4)
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    first = model.run(feeds)
    for info in model.inputs:
        for axis in (axis for axis, size in enumerate(info.shape or ()) if not isinstance(size, int)):
            x = feeds[info.name]
            parts = [x, np.flip(x), x] if axis == 0 else [x, np.flip(x)]
            larger = feeds | {info.name: np.concatenate(parts, axis)}
            try:
                expected = session.run(None, larger)
            except (Fail, InvalidArgument, RuntimeException):  # the network cannot vary a size that it calls dynamic
                print(f"note {path.name}: onnxruntime refuses {info.name} of shape {larger[info.name].shape}")
                yield 0 if refuses(model, larger) else np.inf
                continue
            yield from (misfit(got, want, False) for got, want in zip(model.run(larger).values(), expected))
    yield 0 if all(map(np.array_equal, first.values(), model.run(feeds).values())) else np.inf


def check(path: Path, entry: dict) -> tuple[bool, str]:
    """Return whether the model is right, and the rest of its line in the report."""
    misfits, hybrid = [], is_hybrid(path)
    with gcrt.load(path) as model:
        for recording in sorted(path.parent.glob(f"{path.stem}.*io.npz")):
            arrays = np.load(recording)
            feeds = {info.name: arrays[f"input_{i}"] for i, info in enumerate(model.inputs)}
            model.reset()
            results = model.run(feeds)
            if list(results) != entry.get("output_names", list(results)):
                return False, f"the outputs are named {list(results)}"
            misfits += [misfit(got, arrays[f"output_{i}"], hybrid) for i, got in enumerate(results.values())]
        if not misfits:
            return False, "there is no .io.npz for it"
        if path.suffix == ".onnx" and not all(info.is_static for info in model.inputs):
            misfits += other_sizes(path, model, feeds)
        start = time.perf_counter()
        model.run(feeds)
        elapsed = time.perf_counter() - start
        dispatches = len(model.plan(feeds).steps)
    worst = np.max(misfits)
    return worst <= 1, f"{worst:7.3f} of the tolerance {dispatches:5} dispatches {1000 * elapsed:9.2f} ms"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="only the models whose file names contain one of these")
    arguments = parser.parse_args()
    entries = json.loads((arguments.folder / "manifest.json").read_text(encoding="utf-8-sig"))
    entries = [entry for entry in entries if any(name in entry["file"] for name in arguments.names or [""])]
    right = 0
    for entry in entries:
        try:
            passed, note = check(arguments.folder / entry["file"], entry)
        except gcrt.GCError as error:
            passed, note = False, str(error)
        right += passed
        print(f"{'ok  ' if passed else 'FAIL'} {entry['file']:32}{note}", flush=True)
    print(f"{right} of {len(entries)} models are right on {gcrt.GCScheduler.get().device.name}")
    return 0 if entries and right == len(entries) else 1


if __name__ == "__main__":
    sys.exit(main())
