"""`gcrt run`"""

import time

import click
import numpy as np

from ..core.errors import printable, require
from ..core.files import refuse_overwrite, write_arrays
from ..graph.config import GraphConfig
from ..importers.files import possible_paths, read_inputs, read_labels
from ..importers.images import ImageOptions
from ..model import load
from ..runtime.scheduler import GCScheduler
from .options import on_device, with_config, with_images


@click.command("run", short_help="Run a model on images or arrays.")
@click.argument("model_path", metavar="MODEL")
@click.argument("inputs", metavar="INPUT...", nargs=-1)
@click.option("-o", "--output", metavar="OUT.npz", help="Save the outputs.")
@click.option("--labels", "labels_path", metavar="FILE", help="Class names, one per line.")
@click.option("--top", type=click.IntRange(1), default=5, show_default=True, help="How many classes to print.")
@with_config
@with_images
@on_device
def command(
    model_path: str,
    inputs: tuple[str, ...],
    output: str | None,
    labels_path: str | None,
    top: int,
    config: GraphConfig,
    images: ImageOptions,
    scheduler: GCScheduler,
) -> None:
    """Run MODEL, and print its top classes or a summary of each output.

    An INPUT is an image, a .npy, a .npz, or NAME=FILE.
    """
    labels = read_labels(labels_path) if labels_path else None
    with load(model_path, config=config, scheduler=scheduler) as model:
        if output:
            refuse_overwrite(output, [model_path, *model.weight_files, labels_path or "", *possible_paths(inputs)])
        feeds = read_inputs(inputs, model.inputs, images)
        model.run(feeds)  # drivers finish compiling on first use
        start = time.perf_counter()
        results = model.run(feeds)
        elapsed = time.perf_counter() - start
    if output:
        write_arrays(output, results)
    if labels is not None:
        sizes = [array.size for array in results.values() if _is_scores(array)]
        require(
            len(labels) in sizes, f"{labels_path} has {len(labels)} labels, but the model's class counts are {sizes}"
        )
    for name, array in results.items():
        click.echo(f"{printable(name)}: {array.dtype}{list(array.shape)}{_summary(array)}")
        if _is_scores(array):
            scores = array.reshape(-1).astype(np.float64)
            for index in np.argsort(-scores, kind="stable")[:top]:
                label = f"  {printable(labels[index])}" if labels and len(labels) == scores.size else ""
                click.echo(f"  {scores[index]:10.4f}  class {index}{label}")
    click.echo(f"{1000 * elapsed:.2f} ms on {scheduler.device.name}")


def _is_scores(array: np.ndarray) -> bool:
    return array.size > 1 and array.size in array.shape and array.dtype.name not in ("bool", "int32", "int64")


def _summary(array: np.ndarray) -> str:
    if not array.size:
        return ""
    values = array.astype(np.float64)
    return f"  min {values.min():.6g}  mean {values.mean():.6g}  max {values.max():.6g}"
