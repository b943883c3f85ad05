"""The `gcrt` command.

It exits with 0 if all is well, 1 if a check found something, and 2 for bad usage, bad input or no device.
"""

import importlib
import io
import os
import sys
import traceback
import warnings
from pathlib import Path

import click

from .. import __version__
from ..core.errors import GCError, printable

# The module of each name defines that subcommand, as `command`.
COMMANDS = ("info", "selftest", "launch", "run", "bench", "compare", "quantize", "tune", "cache", "validate")


class _Commands(click.Group):
    """A group that imports a subcommand only when it is used, and shows errors and warnings without a traceback."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        return importlib.import_module(f".{name}", __name__).command if name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> object:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_, **__: click.echo(f"warning: {message}", err=True)
                return super().invoke(ctx)
        except (click.ClickException, click.Abort, click.exceptions.Exit, BrokenPipeError):
            raise
        except Exception as error:
            click.echo("error: " + "\n".join(map(printable, _explain(error).split("\n"))), err=True)
            _discard_unwritable_output()
            ctx.exit(2)


def _explain(error: Exception) -> str:
    """Returns the message that a user sees for this error."""
    if isinstance(error, GCError):
        return str(error)
    if isinstance(error, MemoryError):
        return "the host is out of memory; close other programs, or use a smaller model or input"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename or 'cannot write the results'}: {error.strerror}"
    place = traceback.extract_tb(error.__traceback__)[-1]
    return (
        f"gcrt failed in a way that it did not foresee ({type(error).__name__} at {Path(place.filename).name}:"
        f"{place.lineno}: {error}); please report this, with the command and its files"
    )


def _discard_unwritable_output() -> None:
    """Drops output that cannot be written, which Python would try again at its exit, with a second error."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(__version__)
def main() -> None:
    """Neural networks and tensor kernels on any GPU with an OpenGL ES 3.1 driver.

    On a new machine, start with `gcrt info` and `gcrt selftest`. `gcrt COMMAND --help` lists a command's options.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a file's name may be beyond the locale's encoding
