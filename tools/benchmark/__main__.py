"""Time gcrt beside other GPU runtimes, check every output, and print the tables of docs/performance.md.

Needs torch, torchvision, timm, transformers, onnxruntime, onnxruntime-ep-webgpu, ncnn, pnnx, ai-edge-litert,
nvidia-ml-py, matplotlib, scikit-image, OpenCV 4 (5 has no HOG) and the Vulkan loader. Exits with 1 if a runtime does
not start, or if a result of gcrt's is wrong.
"""

import json
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import click
import report
from measuring import Contestant, with_pytorch
from starting import start_up
from workload import Workload
from workloads import STARTED, WORKLOADS, prepare

import gcrt

_LOADED_AT_ONCE = 60  # processes, each of which holds a model
_FOLDER = click.Path(file_okay=False, path_type=Path)


@click.command(help=__doc__)
@click.option(
    "--models", type=_FOLDER, help="The public models, as from fetch_models.py. Any that it lacks is left out."
)
@click.option("--only", metavar="TEXT", multiple=True, help="Only the workloads whose names contain this.")
@click.option(
    "--seconds", default=1.0, show_default=True, help="For how long to measure, after twice as long a warm-up."
)
@click.option("--exports", type=_FOLDER, help="Keep the exported models here, and reuse them.")
@click.option("--out", type=_FOLDER, help="Write results.json and performance.svg here.")
def main(models: Path | None, only: tuple[str, ...], seconds: float, exports: Path | None, out: Path | None) -> None:
    available = [each for each in WORKLOADS if each.kind != "file" or (models and (models / each.source).exists())]
    workloads = [each for each in available if not only or any(text in each.name for text in only)]
    if out:
        out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        folder = exports or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        distinct = {}  # of the workloads that share a model, the one with the most peers
        for workload in sorted(workloads, key=lambda workload: -len(workload.peers)):
            distinct.setdefault(workload.model_file(folder), workload)
        with ProcessPoolExecutor(mp_context=with_pytorch()) as pool:
            for job in [pool.submit(prepare, workload, folder, models) for workload in distinct.values()]:
                job.result()

        results = []
        for result in _measure(workloads, folder, Path(scratch), seconds):
            results.append(result)
            if out:  # so that an interrupted run keeps what it has
                (out / "results.json").write_text(json.dumps(results, indent=1))

    device = gcrt.GCScheduler.get().device
    click.echo(f"{device.name}, {device.version}\n\n{report.tables(results)}")
    if out:
        report.chart(results, device.name.split("/")[0], out / "performance.svg")
    sys.exit(any("failed" in r or (r["runtime"] in report.OURS and not report.is_right(r)) for r in results))


def _measure(workloads: list[Workload], folder: Path, scratch: Path, seconds: float) -> Iterator[dict]:
    pairs = [(workload, runtime) for workload in workloads for runtime in ("gcrt", *workload.peers)]
    for first in range(0, len(pairs), _LOADED_AT_ONCE):
        heat = enumerate(pairs[first : first + _LOADED_AT_ONCE], first)
        contestants = [Contestant(*pair, folder, scratch / f"cache{index}") for index, pair in heat]
        for contestant in contestants:
            contestant.wait_until_loaded()
        for contestant in contestants:
            yield contestant.finish(seconds)
    started = [(workload, runtime) for workload in workloads for runtime in STARTED.get(workload, ())]
    for index, pair in enumerate(started):
        yield from start_up(*pair, folder, scratch / f"start{index}")


if __name__ == "__main__":
    main()
