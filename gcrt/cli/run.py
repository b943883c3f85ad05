"""`gcrt run`"""

import time
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path

import click
import numpy as np

from ..compiled.config import GraphConfig
from ..compiled.declaration import TensorDescription
from ..core.errors import printable, require
from ..core.files import refuse_overwrite, write_arrays
from ..inputs.files import possible_paths, read_inputs, read_labels
from ..inputs.image_input import ImageInput
from ..runtime.scheduler import GCScheduler
from .options import on_device, outputs_option, signature_option, with_config, with_images
from .progress import load_showing_progress, warm_up

_TOP = 5


@click.command("run", short_help="Run a model on images or arrays.")
@click.argument("model_path", metavar="MODEL")
@click.argument("inputs", metavar="INPUT...", nargs=-1)
@click.option("-o", "--output", metavar="OUT.npz", help="Save the outputs by name, for numpy.load.")
@click.option("--labels", "labels_path", metavar="FILE", help="A file with the names of the classes, one on each line.")
@click.option("--top", type=click.IntRange(1), metavar="N", help=f"How many classes to print.  [default: {_TOP}]")
@outputs_option
@signature_option
@with_config
@with_images
@on_device
def command(
    model_path: str,
    inputs: tuple[str, ...],
    output: str | None,
    labels_path: str | None,
    top: int | None,
    outputs: Sequence[str] | None,
    signature: str | None,
    config: GraphConfig,
    images: ImageInput,
    scheduler: GCScheduler,
) -> None:
    """Run an ONNX or TFLite MODEL on the GPU, and print its top classes or a summary of each output.

    Give a file for each of the model's inputs, in the order of `gcrt info MODEL`, or as NAME=FILE. A file is an image,
    a .npy, or a .npz that may hold several inputs. An image is resized to fit the model.

    Classes are listed for an output that is a vector: with --labels, for each that has as many elements as there are
    labels, and else with --top for all. By default, they are listed for probabilities and for a model's only output.
    """
    labels = read_labels(labels_path) if labels_path else None
    with load_showing_progress(model_path, config, scheduler, outputs, signature) as model:
        if output:
            refuse_overwrite(output, [model_path, *model.weight_files, labels_path or "", *possible_paths(inputs)])
        feeds = read_inputs(inputs, model.inputs, images, report=lambda line: click.echo(printable(line), err=True))
        warm_up(model, feeds)
        start = time.perf_counter()
        results = model.run(feeds)
        elapsed = time.perf_counter() - start
    if output:
        _save(output, results)
    values = {info.name: _real_values(results[info.name], info) for info in model.outputs}
    vectors = [name for name, array in results.items() if _is_vector(array)]
    if labels is not None:
        sizes = [results[name].size for name in vectors]
        require(
            len(labels) in sizes, f"{labels_path} has {len(labels)} labels, but the model's class counts are {sizes}"
        )
        scores = [name for name in vectors if results[name].size == len(labels)]
    elif top:
        scores = vectors
    else:
        scores = [name for name in vectors if _can_be_classes(values[name], feeds.values(), len(results))]

    for info in model.outputs:
        array = results[info.name]
        note = ", dequantized:" if _is_dequantized(info) else ""
        click.echo(f"{printable(info.name)}: {array.dtype}{list(array.shape)}{note}{_summary(values[info.name])}")
        if info.name in scores:
            _print_classes(values[info.name].reshape(-1), top or _TOP, labels)
    click.echo(f"{1000 * elapsed:.2f} ms on {scheduler.device.name}")


def _save(path: str, results: dict[str, np.ndarray]) -> None:
    write_arrays(path, results)
    if Path(path).suffix.lower() not in ("", ".npz"):
        warnings.warn(f"{printable(path)} is a .npz archive despite its name; read it with numpy.load", stacklevel=1)


def _is_dequantized(info: TensorDescription) -> bool:
    return info.quantization is not None and len(info.quantization.scale()) == 1


def _real_values(array: np.ndarray, info: TensorDescription) -> np.ndarray:
    values = array.astype(np.float64)
    if info.quantization is None or not _is_dequantized(info):
        return values
    uniform = info.quantization.uniform()
    return (values - uniform.offset) * uniform.scale


def _is_vector(array: np.ndarray) -> bool:
    return array.size > 1 and array.size in array.shape and array.dtype.name not in ("bool", "int32", "int64")


def _can_be_classes(vector: np.ndarray, inputs: Iterable[np.ndarray], output_count: int) -> bool:
    """Whether a vector looks like class scores.

    Probabilities do. So does a model's only output, unless it is a list of points or has the shape of an input.
    """
    if vector.min() >= 0 and abs(vector.sum() - 1) < 0.05:
        return True
    is_column = vector.ndim in (2, 3) and vector.shape[-1] == 1
    return output_count == 1 and not is_column and all(vector.shape != x.shape for x in inputs)


def _print_classes(scores: np.ndarray, count: int, labels: list[str] | None) -> None:
    for index in np.argsort(-scores, kind="stable")[:count]:
        label = f"  {printable(labels[index])}" if labels else ""
        click.echo(f"  {scores[index]:10.4f}  class {index}{label}")


def _summary(values: np.ndarray) -> str:
    if not values.size:
        return ""
    with np.errstate(invalid="ignore"):
        return f"  min {values.min():.6g}  mean {values.mean():.6g}  max {values.max():.6g}"
