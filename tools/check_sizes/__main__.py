"""Run models at many sizes in shuffled order, and detectors with their post-processing, against onnxruntime.

Exporting needs torch, torchvision and transformers<4.50, which gcrt does not depend on. A model that is already in
FOLDER is not exported again, so the two halves can run in different environments: first with --export-only where torch
is. `ppocrv4_rec` comes from `fetch_models.py FOLDER`. A model of any other name is run as a decoder, like `distilgpt2`.
"""

import argparse
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

TOLERANCE = 1e-4  # relative, in the L2 norm
TOKENS = 100

Feeds = dict[str, np.ndarray]
random = np.random.default_rng(0)


def sentences() -> Iterator[Feeds]:
    for _ in range(30):
        shape = (random.integers(1, 4), random.integers(2, 100))
        mask = (np.arange(shape[1]) < random.integers(1, shape[1] + 1, (shape[0], 1))).astype(np.int64)
        yield {"input_ids": random.integers(0, 30522, shape), "attention_mask": mask, "token_type_ids": 0 * mask}


def transcripts() -> Iterator[Feeds]:
    for _ in range(20):
        batch, length, frames = random.integers((1, 1, 20), (3, 30, 150))
        audio = random.standard_normal((batch, frames, 384), np.float32)
        yield {"tokens": random.integers(0, 50000, (batch, length)), "audio": audio}


def text_lines() -> Iterator[Feeds]:
    for _ in range(20):
        yield {"x": random.random((random.integers(1, 3), 3, 48, random.integers(40, 320)), np.float32)}


def pictures(leading: tuple[int, ...], count: int, unit: int = 1) -> Callable[[], Iterator[Feeds]]:
    def draw() -> Iterator[Feeds]:
        for _ in range(count):
            size = unit * random.integers(96 // unit, 224 // unit, 2)
            yield {"image": random.random((*leading, *size), np.float32)}

    return draw


INPUTS = {
    "minilm": sentences,
    "ppocrv4_rec": text_lines,
    "text_detector": pictures((1, 3), 12, unit=32),
    "whisper_decoder": transcripts,
    "distilgpt2": None,  # each input follows from the last result: see `generate`
    "yolo": pictures((1, 3), 12),
    **dict.fromkeys(("ssdlite", "retinanet", "faster_rcnn", "mask_rcnn"), pictures((3,), 4)),
}


def error_of(got: np.ndarray, want: np.ndarray) -> float:
    if (got.shape, got.dtype) != (want.shape, want.dtype) or not want.size:  # no detection would prove nothing
        return np.inf
    if want.dtype.kind != "f":
        return 0.0 if np.array_equal(got, want) else np.inf
    return float(np.linalg.norm((got - want).ravel()) / max(np.linalg.norm(want.ravel()), 1e-30))


def generate(path: Path, session) -> Iterator[tuple[Callable[[], dict], list[np.ndarray]]]:
    """Decode greedily. Yield each token's run in gcrt, with the logits that onnxruntime gives for it.

    gcrt keeps the key cache on the GPU, and onnxruntime gets it back from the host.
    """
    import gcrt

    caches = [info for info in session.get_inputs() if info.name.startswith("past")]
    model = gcrt.load(path, state={info.name.replace("past", "present"): info.name for info in caches})
    past = {info.name: np.zeros((1, info.shape[1], 0, info.shape[3]), np.float32) for info in caches}
    tokens = np.array([[464, 3139, 286, 4881, 318]])
    for step in range(TOKENS):
        feeds = {"tokens": tokens, "mask": np.ones((1, 5 + step), np.int64)}
        logits, *present = session.run(None, feeds | past)
        yield partial(model.run, feeds if step else feeds | past), [logits]
        past = dict(zip(past, present))
        tokens = logits.argmax(-1)[:, None]


def check(name: str, path: Path) -> bool:
    import onnxruntime

    import gcrt

    onnxruntime.set_default_logger_severity(3)
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    if draw := INPUTS.get(name):
        model = gcrt.load(path)
        runs = ((partial(model.run, feeds), session.run(None, feeds)) for feeds in draw())
    else:
        runs = generate(path, session)

    gcrt.GCScheduler.get().default_init()
    programs = gcrt.GCScheduler.get().programs
    errors, quiet_times, compiling = [], [], 0
    for run, wanted in runs:
        compiled = programs.compiled
        start = time.perf_counter()
        results = run()
        if programs.compiled == compiled:
            quiet_times.append(time.perf_counter() - start)
        else:
            compiling += 1
        errors += [error_of(got, want) for got, want in zip(results.values(), wanted, strict=True)]
    worst = np.max(errors)  # NaN if any is, which Python's max would pass over
    is_right = bool(worst <= TOLERANCE)
    print(
        f"{'ok  ' if is_right else 'FAIL'} {name:16} error {worst:.1e}; {compiling} runs compiled, and "
        f"{len(quiet_times)} took a median of {1000 * np.median(quiet_times or [np.nan]):.1f} ms",
        flush=True,
    )
    return is_right


def export(name: str, path: Path) -> None:
    import exports
    import torch

    torch.manual_seed(0)
    draft = path.with_suffix(".part")
    getattr(exports, name)(draft)
    draft.replace(path)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="where the exported models are kept")
    parser.add_argument("names", nargs="*", default=list(INPUTS), help=", ".join(INPUTS))
    parser.add_argument("--export-only", action="store_true")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    passed = True
    for name in arguments.names:
        path = arguments.folder / f"{name}.onnx"
        if not path.exists():
            if name not in INPUTS:
                parser.error(f"there is no {path}; the models that this tool knows are {', '.join(INPUTS)}")
            if name == "ppocrv4_rec":
                parser.error(f"fetch {path} with tools/fetch_models.py, or name only the other models")
            export(name, path)
        if not arguments.export_only:
            passed &= check(name, path)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
