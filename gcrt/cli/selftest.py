"""`gcrt selftest`"""

from itertools import groupby
from pathlib import Path

import click

from ..core.errors import GCError, printable, require
from ..core.files import write_whole
from ..runtime.scheduler import GCScheduler
from ..selftest.checks import checks, network_milliseconds
from ..selftest.report import report
from ..selftest.speed import speed_lines
from .options import on_device
from .progress import waiting


@click.command("selftest", short_help="Check gcrt's kernels on this GPU.")
@click.option(
    "--report",
    "report_path",
    metavar="FILE",
    help="Also measure the GPU's peak speed and the main kernels, and write everything to this file for a bug "
    "report. The file holds no personal data.",
)
@on_device
def command(report_path: str | None, scheduler: GCScheduler) -> None:
    """Check that gcrt gives right results on this GPU, and time a small network.

    It compares every kind of kernel with NumPy, needs no files, and exits with 1 if a check fails.
    """
    if report_path:
        require(Path(report_path).parent.is_dir(), f"cannot write {report_path}: there is no such folder")
    click.echo(f"{scheduler.device.name}, with the kernels of the family {scheduler.device.family.name}")
    lines: list[str] = []
    all_checks = list(checks())
    failures = 0

    def say(line: str) -> None:
        lines.append(line)
        click.echo(line)

    for group, members in groupby(all_checks, lambda check: check.group):
        problems = {}
        for check in members:
            with waiting(f"{check.name}, check {all_checks.index(check) + 1} of {len(all_checks)}", scheduler):
                problems[check.name] = check.problem(scheduler)
        failed = {name: problem for name, problem in problems.items() if problem}
        say(f"{'FAIL' if failed else 'ok':<6}{group:<20}{len(problems) - len(failed)} of {len(problems)}")
        for name, problem in failed.items():
            say(f"      {name}: {problem}")
        failures += len(failed)

    if failures:
        say(f"{failures} of {len(all_checks)} checks failed. Please report that, with the file from --report")
    else:
        say(f"all {len(all_checks)} checks passed")
        with waiting("Timing a small network", scheduler):
            milliseconds = network_milliseconds(scheduler)
        say(f"a small network (like MobileNet, on 128 x 128 pixels) takes {milliseconds:.2f} ms")
    if report_path and not failures:
        figures: list[str] = []
        try:
            with waiting("Measuring the peaks and the main kernels", scheduler):
                figures.extend(speed_lines(scheduler))
        except GCError as error:
            figures.append(f"FAIL  measuring the speed: {error}")
            failures += 1
        for line in figures:
            say(line)
    if report_path:
        with write_whole(report_path) as file:
            file.write(report(scheduler.context, lines).encode())
        click.echo(f"wrote {printable(report_path)}")
    if failures:
        raise SystemExit(1)
