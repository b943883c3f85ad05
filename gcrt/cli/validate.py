"""`gcrt validate`."""

import re
import warnings
from collections.abc import Sequence

import click
import numpy as np

from ..core.errors import DeviceError, InvalidArgumentError, blame, require
from ..core.files import read_arrays
from ..gl.context import Context
from ..gl.discovery import open_context
from ..gl.limits import PROFILES
from ..runtime.scheduler import GCScheduler
from ..validate import Finding, Launch, Validator
from ..validate.builtin import check_builtin
from ..validate.report import FORMATS


@click.command("validate", short_help="Find races and limit violations in compute shaders.")
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option("-D", "--define", "defines", multiple=True, metavar="NAME[=VALUE]", help="Define a macro.")
@click.option(
    "--profile", type=click.Choice(list(PROFILES)), default="es31-min", show_default=True, help="The limits to fit."
)
@click.option("--groups", metavar="X[,Y[,Z]]", help="The real number of work groups.  [default: an invented 2,1,1]")
@click.option(
    "--buffer",
    "buffers",
    multiple=True,
    metavar="BLOCK=COUNT|FILE.npy",
    help="The length of a block's open array, or the block's contents. BLOCK is its name, instance name or binding.",
)
@click.option("--uniform", "uniforms", multiple=True, metavar="NAME=VALUE[,VALUE...]", help="The value of a uniform.")
@click.option("--format", "style", type=click.Choice(list(FORMATS)), default="text", show_default=True)
@click.option("--driver/--no-driver", default=True, help="Also compile with this machine's driver, if it has one.")
def command(
    paths: Sequence[str],
    defines: Sequence[str],
    profile: str,
    groups: str | None,
    buffers: Sequence[str],
    uniforms: Sequence[str],
    style: str,
    driver: bool,
) -> None:
    """Check GLSL ES 3.1 compute shaders: language, limits, races, barriers, indices and undefined values.

    A PATH is a shader, or a folder to search. With none, gcrt's own shaders are checked, which takes minutes.
    Any finding gives exit 1.
    """
    context = _context() if driver else None
    if paths:
        launch = Launch(
            _groups(groups) if groups is not None else None,
            {name: _buffer(value) for name, value in _pairs("--buffer", buffers).items()},
            _pairs("--uniform", uniforms),
        )
        macros = _pairs("-D", [text if "=" in text else f"{text}=1" for text in defines])
        validator = Validator(profile, macros, launch, context)
        findings = validator.check(paths)
        checked = _count(validator.checked, "shader")
    else:
        require(not (defines or groups or buffers or uniforms), "-D, --groups, --buffer and --uniform need a PATH")
        results = check_builtin(profile, GCScheduler(context) if context else None)
        findings = _first_of_each([finding for result in results for finding in result])
        checked = f"{len(results)} cases of gcrt's kernels"
    if report := FORMATS[style](findings):
        click.echo(report)
    if style == "text":
        errors = sum(finding.severity == "error" for finding in findings)
        click.echo(
            f"{checked}: {_count(errors, 'error')}, {_count(len(findings) - errors, 'warning')}"
            if findings
            else f"{checked}: no findings",
            err=True,
        )
    click.get_current_context().exit(1 if findings else 0)


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _first_of_each(findings: list[Finding]) -> list[Finding]:
    """A fault in a kernel shows in many of its variants."""
    return list({(f.file, f.line, f.rule): f for f in reversed(findings)}.values())[::-1]


def _context() -> Context | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # that a software renderer is slow does not matter here
            return open_context()
    except DeviceError as error:
        click.echo(
            f"note: compiling with glslang alone, as {str(error).splitlines()[0].removesuffix(' Tried:')}", err=True
        )
        return None


def _pairs(option: str, texts: Sequence[str]) -> dict[str, str]:
    for text in texts:
        require("=" in text.strip()[1:], f"{option} takes NAME=VALUE, not {text!r}")
    return {name.strip(): value.strip() for name, _, value in (text.partition("=") for text in texts)}


def _groups(text: str) -> tuple[int, int, int]:
    parts = [part.strip() for part in text.split(",")]
    valid = len(parts) <= 3 and all(re.fullmatch(r"0*[1-9][0-9]{0,17}", part) for part in parts)
    require(valid, f"--groups takes one to three positive whole numbers, such as 4,1,1, not {text!r}")
    x, y, z, *_ = *map(int, parts), 1, 1
    return x, y, z


def _buffer(text: str) -> int | np.ndarray:
    if re.fullmatch(r"[0-9]{1,18}", text):
        return int(text)
    require(text.lower().endswith(".npy"), f"--buffer takes a number of elements or a .npy file, not {text!r}")
    with blame(text):
        array = read_arrays(text)
        if not isinstance(array, np.ndarray):
            raise InvalidArgumentError("this is an archive of several arrays; write one with numpy.save")
    return array
