"""The `gcrt` command. Exit 0: fine. Exit 1: a check found something. Exit 2: bad usage, bad input or no device."""

import importlib
import warnings
from typing import Any

import click

from ..core.errors import GCError, printable

# Each is `command` in the module of its name.
COMMANDS = ("info", "run", "bench", "compare", "quantize", "tune", "validate")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        return importlib.import_module(f".{name}", __name__).command if name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_, **__: click.echo(f"warning: {message}", err=True)
                return super().invoke(ctx)
        except GCError as error:
            click.echo("error: " + "\n".join(map(printable, str(error).split("\n"))), err=True)
            ctx.exit(2)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(package_name="gcrt")
def main() -> None:
    """Neural networks and tensor kernels on any GPU with an OpenGL ES 3.1 driver."""
