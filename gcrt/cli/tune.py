"""`gcrt tune`"""

import sys
import time
from collections.abc import Sequence

import click
import numpy as np
from rich.console import Console
from rich.progress import Progress

from ..compiled.config import GraphConfig
from ..core.types import Shape
from ..inputs.files import inputs_or_noise
from ..inputs.image_input import ImageInput
from ..model import Model
from ..runtime.scheduler import GCScheduler
from ..runtime.tile_cache import save_tiles
from ..tune import Tuner
from .options import on_device, outputs_option, seconds_option, shape_option, signature_option, with_config, with_images
from .progress import load_showing_progress, warm_up


@click.command("tune", short_help="Search for the fastest way to run a model on this GPU.")
@click.argument("model_path", metavar="MODEL")
@click.argument("inputs", metavar="[INPUT...]", nargs=-1)
@seconds_option(60, "How long to search.")
@shape_option
@outputs_option
@signature_option
@with_config
@with_images
@on_device
def command(
    model_path: str,
    inputs: tuple[str, ...],
    seconds: float,
    shapes: dict[str, Shape],
    outputs: Sequence[str] | None,
    signature: str | None,
    config: GraphConfig,
    images: ImageInput,
    scheduler: GCScheduler,
) -> None:
    """Search for the fastest way to run MODEL on this GPU, and keep the result for every later load.

    It times each kernel with other tiles. A tile is the share of the work that one invocation and one work group take
    on. A second search carries on from the first one's winners, and `gcrt cache --clear` forgets them.

    Each INPUT is a file, as for `gcrt run`. Without any, the model runs on seeded noise.
    """
    with load_showing_progress(model_path, config, scheduler, outputs, signature) as model:
        feeds = inputs_or_noise(inputs, model.inputs, images, shapes)
        warm_up(model, feeds)
        heaviest = max(model.stages(feeds), key=lambda stage: sum(step.kernel.now.work for step in stage.steps))
        tuner = Tuner(heaviest)
        save_tiles(scheduler.device, {})  # an unwritable cache should fail before the search
        deadline = time.monotonic() + seconds
        with Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as progress:
            task = progress.add_task("Tuning", total=seconds)
            while not tuner.finished and time.monotonic() < deadline:
                tuner.round(deadline)
                left = deadline - time.monotonic()
                progress.update(task, completed=seconds - left, description=f"Tuning: {tuner.tried} tiles tried")

        scheduler.device.tiles.update(tuner.winners())
        with load_showing_progress(model_path, config, scheduler, outputs, signature) as tuned:
            tuned.run(feeds)
            before, after = _latencies([model, tuned], feeds)
    contests = tuner.contests.values()
    if after > before:
        scheduler.device.tiles.update({contest.choice.problem: contest.choice.pick for contest in contests})
    path = save_tiles(scheduler.device, {problem: scheduler.device.tiles[problem] for problem in tuner.contests})
    click.echo(f"device   {scheduler.device.name}")
    click.echo(f"tried    {tuner.tried} tiles for {len(contests)} kernels")
    if rejected := sum(len(contest.rejected) for contest in contests):
        click.echo(f"rejected {rejected} that did not compile or gave another result")
    verdict = ", so the earlier tiles stay" if after > before else ""
    click.echo(f"latency  {before:.3f} ms before, {after:.3f} ms after{verdict}")
    click.echo(f"saved    {path}")


def _latencies(models: list[Model], feeds: dict[str, np.ndarray]) -> list[float]:
    """Returns each model's median milliseconds. They take turns for a second, so that they see the same clock."""
    rounds: list[np.ndarray] = []
    end = time.monotonic() + 1
    while len(rounds) < 3 or time.monotonic() < end:
        times = [time.perf_counter()]
        for model in models:
            model.run(feeds)
            times.append(time.perf_counter())
        rounds.append(np.diff(times))
    return (1000 * np.median(rounds, axis=0)).tolist()
