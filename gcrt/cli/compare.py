"""`gcrt compare`"""

from collections.abc import Sequence

import click

from ..compare import compare
from ..compiled.config import GraphConfig
from ..core.errors import printable
from ..core.types import Shape
from ..inputs.files import inputs_or_noise
from ..inputs.image_input import ImageInput
from ..model import load
from ..runtime.scheduler import GCScheduler
from .options import on_device, outputs_option, shape_option, signature_option, with_config, with_images
from .progress import waiting


@click.command("compare", short_help="Find the first node whose result is wrong.")
@click.argument("model_path", metavar="MODEL")
@click.argument("inputs", metavar="[INPUT...]", nargs=-1)
@click.option("--all", "show_all", is_flag=True, help="List every node, not only those that differ.")
@click.option(
    "--tolerance",
    type=click.FloatRange(0),
    help="The relative L2 error that a node may have. [default: 1e-4, or 5e-3 with float16]",
)
@shape_option
@outputs_option
@signature_option
@with_config
@with_images
@on_device
def command(
    model_path: str,
    inputs: tuple[str, ...],
    show_all: bool,
    tolerance: float | None,
    shapes: dict[str, Shape],
    outputs: Sequence[str] | None,
    signature: str | None,
    config: GraphConfig,
    images: ImageInput,
    scheduler: GCScheduler,
) -> None:
    """Check each node of MODEL on the GPU against NumPy, to find where a wrong result arises.

    It names the first node that differs, and then exits with 1. Each INPUT is a file, as for `gcrt run`. Without any,
    the model runs on seeded noise.
    """
    model = load(model_path, outputs=outputs, signature=signature, config=config, scheduler=scheduler)
    feeds = inputs_or_noise(inputs, model.inputs, images, shapes)
    with waiting("Comparing", scheduler):
        verdicts = list(compare(model, feeds, tolerance))
    for verdict in verdicts:
        if show_all or not verdict.agrees:
            what = f"{verdict.node}  ({verdict.operator}, {list(verdict.shape)})"
            click.echo(f"{'ok     ' if verdict.agrees else 'DIFFERS'}  {verdict.error:8.1e}  {printable(what)}")
    if wrong := [verdict for verdict in verdicts if not verdict.agrees]:
        click.echo(f"{len(wrong)} of {len(verdicts)} nodes differ; the first is {printable(wrong[0].node)}")
        raise SystemExit(1)
    worst = max((verdict.error for verdict in verdicts), default=0)
    click.echo(f"all {len(verdicts)} nodes agree on {scheduler.device.name}; the largest error is {worst:.1e}")
