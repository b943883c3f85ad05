"""A sign of life during a long load. A small board's driver can take a second for one shader."""

import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from ..compiled.config import GraphConfig
from ..inputs.model_files import ModelSource
from ..model import Model, load
from ..runtime.scheduler import GCScheduler

_QUIET_SECONDS = 0.5


@contextmanager
def waiting(what: str, scheduler: GCScheduler) -> Iterator[None]:
    """Shows a line on a terminal that counts the seconds and the shaders compiled, and goes away afterwards."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    start = time.monotonic()
    before = scheduler.programs.compiled

    def line() -> Text:
        seconds = time.monotonic() - start
        compiled = scheduler.programs.compiled - before
        return Text(f"{what}: {seconds:.0f} s, {compiled} shaders compiled" if seconds > _QUIET_SECONDS else "")

    with Live(get_renderable=line, console=Console(stderr=True), transient=True, redirect_stdout=False):
        yield


def load_showing_progress(
    source: ModelSource,
    config: GraphConfig | None,
    scheduler: GCScheduler,
    outputs: Sequence[str] | None = None,
    signature: str | None = None,
) -> Model:
    with waiting("Loading the model", scheduler):
        return load(source, outputs=outputs, signature=signature, config=config, scheduler=scheduler)


def warm_up(model: Model, feeds: dict[str, np.ndarray]) -> None:
    """Makes a first run. Open sizes are compiled only then, and some drivers leave most of their work until then."""
    with waiting("Preparing the first run", model.scheduler):
        model.run(feeds)
    model.reset()
