"""`gcrt validate`."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

import click
from rich.console import Console
from rich.progress import Progress

from ..core.errors import DeviceError, printable, require
from ..gl.context import Context
from ..runtime.scheduler import GCScheduler
from ..validate import Report, Validator
from ..validate.coverage import require_report_path
from ..validate.frontend.profiles import DEVICE, quiet_context
from ..validate.frontend.settings import Settings, check_options
from ..validate.report import FORMATS


@click.command("validate", short_help="Find races and limit violations in compute shaders.")
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@check_options
@click.option("--glob", multiple=True, metavar="PATTERN", help="In folders, also check the files that match.")
@click.option("--only-compute", is_flag=True, help="Skip named files that are includes or other stages, as in folders.")
@click.option(
    "--coverage", type=click.Path(dir_okay=False, path_type=Path), help="Write the lines that ran here, as LCOV."
)
@click.option(
    "--format",
    "style",
    type=click.Choice(list(FORMATS)),
    default="text",
    show_default=True,
    help="How to print the findings.",
)
@click.option("--driver/--no-driver", default=True, help="Also compile with this machine's driver, if it has one.")
def command(
    paths: Sequence[str],
    settings: Settings,
    glob: Sequence[str],
    only_compute: bool,
    coverage: Path | None,
    style: str,
    driver: bool,
) -> None:
    """Find races, wild indices, undefined values and exceeded limits in compute shaders.

    A PATH is a shader in GLSL ES, desktop GLSL, Vulkan GLSL or SPIR-V, or a folder to search. With none, gcrt's own
    shaders are checked, which takes minutes. It needs glslangValidator, but no GPU, and exits with 1 on any finding.

    Each shader is interpreted on the CPU. Whatever the options do not say of its launch is invented, and a finding that
    rests on such a value is a warning. A shader may also carry the options from --define to --ignore in a comment, as
    in `// gcrt: --groups 4 --uniform n=100`.
    """
    if coverage:
        require_report_path(coverage, "--coverage")
    context = _context(is_needed=settings.profile == DEVICE) if driver else None
    if paths:
        report = _check_paths(paths, settings, context, glob, only_compute)
        summary = report.summary()
    else:
        has_options = settings != Settings(settings.profile) or glob or only_compute
        require(not has_options, "give a PATH; without one, only --profile, --coverage, --format and --no-driver apply")
        report = _check_own_kernels(settings.profile or "es31-min", context)
        summary = f"{report.shaders} cases of gcrt's kernels: {report.tally()}; {report.coverage}"

    if output := FORMATS[style](report):
        click.echo(output)
    printed = [] if style == "text" else report.printed  # the text has that already
    for line in (*printed, *(f"note: {remark}" for remark in report.remarks()), summary):
        click.echo(printable(line), err=True)
    if coverage:
        report.coverage.write(coverage)
    click.get_current_context().exit(1 if report.findings else 0)


def _check_paths(
    paths: Sequence[str], settings: Settings, context: Context | None, glob: Sequence[str], only_compute: bool
) -> Report:
    validator = Validator(
        settings.profile,
        settings.defines,
        settings.launch,
        context,
        settings.include,
        settings.preamble,
        jobs=len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1,
        each=settings.each,
        limits=settings.limits,
        ignore=settings.ignore,
        glob=glob,
        only_compute=only_compute,
    )
    with Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as bar:
        task = bar.add_task("Checking", total=None)
        validator.check(paths, lambda done, total: bar.update(task, completed=done, total=total))
    return validator.report


def _check_own_kernels(profile: str, context: Context | None) -> Report:
    from ..validate.builtin import check_builtin  # brings in the whole compiler

    return check_builtin(profile, GCScheduler(context) if context else None)


def _context(is_needed: bool) -> Context | None:
    try:
        return quiet_context()
    except DeviceError as error:
        if is_needed:
            raise
        click.echo(
            f"note: compiling with glslang alone, as {str(error).splitlines()[0].removesuffix(' Tried:')}", err=True
        )
        return None
