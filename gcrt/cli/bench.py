"""`gcrt bench`"""

import time

import click
import numpy as np

from ..importers.files import read_inputs, sample_inputs
from ..importers.images import ImageOptions
from ..model import load
from ..runtime.scheduler import GCScheduler
from .options import on_device, with_images


@click.command("bench")
@click.argument("model_path", metavar="MODEL")
@click.argument("inputs", metavar="[INPUT...]", nargs=-1)
@click.option(
    "--seconds",
    type=click.FloatRange(0, 3600),
    default=2.0,
    show_default=True,
    help="To warm up, and again to measure.",
)
@with_images
@on_device
def command(
    model_path: str, inputs: tuple[str, ...], seconds: float, images: ImageOptions, scheduler: GCScheduler
) -> None:
    """Time loading MODEL, and running it from host arrays to host arrays.

    Without an INPUT it runs on seeded noise.
    """
    start = time.perf_counter()
    with load(model_path, scheduler=scheduler) as model:
        feeds = read_inputs(inputs, model.inputs, images) if inputs else sample_inputs(model.inputs)
        model.run(feeds)
        click.echo(f"device   {scheduler.device.name}")
        click.echo(f"load     {time.perf_counter() - start:.2f} s to the first result")
        for _ in range(2):  # the first round brings the GPU's clock up
            times: list[float] = []
            end = time.perf_counter() + seconds
            while (start := time.perf_counter()) < end or not times:
                model.run(feeds)
                times.append(1000 * (time.perf_counter() - start))
        low, median, high = np.percentile(times, [0, 50, 95])
        click.echo(f"latency  {median:.3f} ms median, {low:.3f} best, {high:.3f} 95th percentile, of {len(times)} runs")
