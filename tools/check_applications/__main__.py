"""Run real applications, unmodified, on their own runtime and under `gcrt launch`. Exits with 1 unless they agree.

docs/checking.md#applications says what to install.
"""

import os
import pickle
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path
from time import monotonic
from typing import Any

import click
import numpy as np
import platformdirs
from applications import APPLICATIONS
from worker import Outcome

LAUNCH = (sys.executable, "-m", "gcrt", "launch", "--")
CACHE_VARIABLES = ("GCRT_CACHE", "MESA_SHADER_CACHE_DIR", "__GL_SHADER_DISK_CACHE_PATH")


def error_of(got: Any, want: Any) -> float:
    """Return the largest relative error of any array or float in a result. Any other difference counts as infinite."""
    if isinstance(want, dict):
        return error_of(sorted(got.items()), sorted(want.items()))
    if isinstance(want, list | tuple):
        return max(map(error_of, got, want), default=0) if len(got) == len(want) else np.inf
    if np.array_equal(got, want):
        return 0
    if not isinstance(want, np.ndarray | np.floating | float) or np.shape(got) != np.shape(want):
        return np.inf
    error = np.linalg.norm(np.subtract(got, want, dtype=float)) / np.linalg.norm(want)
    return np.inf if np.isnan(error) else error


def run(name: str, folder: Path, launcher: tuple[str, ...], seconds: float = 0, **variables: str) -> Outcome:
    """Run an application in a process of its own. The outcome's clock starts with that process."""
    with tempfile.NamedTemporaryFile() as file:
        worker = Path(__file__).with_name("worker.py")
        command = [*launcher, sys.executable, worker, name, folder, str(seconds), file.name]
        start = monotonic()
        subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, check=True)
        outcome = Outcome(**pickle.load(file))
    outcome.first_result_at -= start
    return outcome


def prepare(name: str, folder: Path) -> None:
    application = APPLICATIONS[name]
    for write, path in zip(application.needs, application.paths_in(folder)):
        if not path.exists():
            with tempfile.TemporaryDirectory(dir=folder) as unfinished:
                write(Path(unfinished, path.name))
                Path(unfinished, path.name).rename(path)


def times(outcome: Outcome) -> str:
    stages = {"a new input": outcome.new_input, "a repeated one": outcome.repeated}
    later = "".join(f", {stage} {1000 * seconds:.2f} ms" for stage, seconds in stages.items() if seconds)
    return f"first result after {outcome.first_result_at:.2f} s{later}"


def check(name: str, folder: Path, seconds: float) -> bool:
    application = APPLICATIONS[name]
    real = run(name, folder, ())
    if seconds:
        with tempfile.TemporaryDirectory() as empty:
            caches = dict.fromkeys(CACHE_VARIABLES, empty)
            ours = {"gcrt, empty caches": run(name, folder, LAUNCH, **caches)}
            ours["gcrt"] = run(name, folder, LAUNCH, seconds, **caches)
        real = run(name, folder, (), seconds)  # with its files in memory, as gcrt's were
    else:
        ours = {"gcrt": run(name, folder, LAUNCH)}

    error = max(error_of(outcome.results, real.results) for outcome in ours.values())
    faults = {
        "the results differ": error > application.tolerance,
        "it found nothing to compare": not all(len(result) for result in real.results),
        "it did not get the runtime that was meant": (
            "gcrt" in real.engines or any(outcome.engines != {"gcrt"} for outcome in ours.values())
        ),
    }
    found = [fault for fault, is_found in faults.items() if is_found]
    package = application.package
    click.echo(", ".join([f"{'FAIL' if found else 'ok  '} {package} {version(package)}: error {error:.0e}", *found]))
    for label, outcome in {"its own runtime": real, **ours}.items():
        if seconds:
            click.echo(f"     {label}: {times(outcome)}")
        if found or (outcome is real and not seconds):
            click.echo(f"     {label}: {' '.join(repr(outcome.results).split()):.200}")
    return not found


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(APPLICATIONS)))
@click.option("--time", "is_timed", is_flag=True, help="Also give end-to-end times.")
@click.option("--seconds", default=2.0, show_default=True, help="For how long --time repeats the inputs.")
@click.option(
    "--folder",
    type=click.Path(file_okay=False, path_type=Path),
    default=platformdirs.user_cache_path("gcrt-applications"),
    help="Keep the exported models and the recording here, and reuse them.",
)
def main(names: tuple[str, ...], is_timed: bool, seconds: float, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    all_agree = True
    for name in names or APPLICATIONS:
        prepare(name, folder)
        try:
            all_agree &= check(name, folder, seconds if is_timed else 0)
        except subprocess.CalledProcessError as failure:
            runtime = "gcrt" if "launch" in failure.cmd else "its own runtime"
            click.echo(f"FAIL {name} stopped on {runtime}:\n{failure.stderr[-2000:]}")
            all_agree = False
    sys.exit(not all_agree)


if __name__ == "__main__":
    main()
