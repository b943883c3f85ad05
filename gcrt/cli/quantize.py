"""`gcrt quantize`"""

from collections.abc import Generator, Iterable
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import click
import numpy as np
from rich.console import Console
from rich.progress import track

from ..core.errors import printable, require
from ..core.files import refuse_overwrite, write_whole
from ..inputs.image_input import ImageInput
from ..runtime.scheduler import GCScheduler
from .options import on_device, signature_option, with_images
from .progress import load_showing_progress

if TYPE_CHECKING:
    from ..quantize import Agreement

_GOOD_COSINE = 0.98
_GOOD_ERROR = 0.1  # relative; a cosine is blind to a wrong size, and is 1 for any single number of the right sign
_CHECKED_SAMPLES = 8  # of the calibration samples, when no others are given


@click.command("quantize", short_help="Turn a float ONNX model into an int8 or int4 one.")
@click.argument("model_path", metavar="MODEL")
@click.argument("samples_path", metavar="[SAMPLES]", required=False)
@click.option("-o", "--output", metavar="OUT.onnx", required=True, help="Where the quantized model goes.")
@click.option(
    "--check",
    "check_path",
    metavar="SAMPLES",
    help="Measure the error on these samples, instead of on the first few of SAMPLES.",
)
@click.option("--weights", type=click.Choice(["int8", "int4"]), help="Quantize only the weights, with no samples.")
@click.option(
    "--keep-float32", metavar="NODE", multiple=True, help="Leave this node in float32. Repeat it for more nodes."
)
@signature_option
@with_images
@on_device
def command(
    model_path: str,
    samples_path: str | None,
    output: str,
    check_path: str | None,
    weights: Literal["int8", "int4"] | None,
    keep_float32: tuple[str, ...],
    signature: str | None,
    images: ImageInput,
    scheduler: GCScheduler,
) -> None:
    """Write a smaller, integer version of a float32 ONNX MODEL, and report its error.

    The result is a standard int8 model in ONNX's QDQ form. The ranges of its values are measured by running SAMPLES on
    the GPU, which is a folder of images, or a .npz or .npy file of typical inputs. Give images the --mean and --std
    that were used in training.

    With --weights, only the weights become integers. SAMPLES may then be left out, and only serve to check the result.
    """
    from ..quantize import Samples, agreement, quantize_model

    require(Path(output).parent.is_dir(), f"cannot write {output}: there is no such folder")
    require(samples_path or weights, "give SAMPLES to calibrate on, or --weights int8 to quantize only the weights")
    with load_showing_progress(model_path, None, scheduler, signature=signature) as original:
        samples, others = (
            Samples(path, original.inputs, images) if path else None for path in (samples_path, check_path)
        )
        model_files = [Path(model_path), *original.weight_files]
        sample_files = [file for each in (samples, others) if each is not None for file in each.files]
        refuse_overwrite(output, [*model_files, *sample_files])
        checks = others or samples or ()
        with closing(_progress(samples or (), len(samples or ()), "calibrating")) as calibration:
            given = checks if weights else calibration
            data = quantize_model(model_path, given, weights=weights, keep_float32=keep_float32, scheduler=scheduler)
        count = len(checks) if check_path else min(len(checks), _CHECKED_SAMPLES)
        found = {}
        if count:
            with load_showing_progress(data, None, scheduler) as quantized:
                found = agreement(quantized, original, _progress(checks, count, "comparing  "))
    with write_whole(output) as file:
        file.write(data)

    before = sum(path.stat().st_size for path in model_files)
    how = f"with {weights} weights" if weights else f"calibrated on {len(samples or ())} samples"
    click.echo(f"wrote {printable(output)}, {how}")
    click.echo(f"size: {len(data):,} bytes, {len(data) / before:.1%} of the float model's {before:,}")
    if not count:
        click.echo("to measure its error, give some inputs with --check")
        return
    click.echo(f"error against the float model, on {count} {'other' if check_path else 'of those'} samples:")
    for name, each in found.items():
        click.echo(f"  {printable(name)}: {_describe(each)}")
    if not all(map(_is_good, found.values())):
        click.echo(
            f"warning: the model loses much in {4 if weights == 'int4' else 8} bits. Check that the samples are like "
            "its real inputs, leave sensitive nodes (often the first) out with --keep-float32, or use --precision f16 "
            "on the float model instead",
            err=True,
        )


def _describe(found: "Agreement") -> str:
    cosines, errors, other_sizes = found
    parts = []
    if cosines:
        parts.append(f"cosine {np.mean(cosines):.4f} (worst {np.min(cosines):.4f})")
        parts.append(f"relative L2 error {np.mean(errors):.4f} (worst {np.max(errors):.4f})")
    if other_sizes:
        got, want = max(other_sizes, key=_size_error)
        parts.append(f"another size on {len(other_sizes)} of the samples (at worst {got:,} elements for {want:,})")
    return ", ".join(parts)


def _is_good(found: "Agreement") -> bool:
    errors = [*found.errors, *map(_size_error, found.other_sizes)]
    return bool(np.mean(found.cosines or [1]) >= _GOOD_COSINE and np.mean(errors) <= _GOOD_ERROR)


def _size_error(sizes: tuple[int, int]) -> float:
    return 1 - min(sizes) / max(sizes)


def _progress(samples: Iterable[Any], count: int, description: str) -> Generator[Any, None, None]:
    yield from track(islice(samples, count), description, count, console=Console(stderr=True))
