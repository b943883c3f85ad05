"""`gcrt launch`"""

import os
import re
import shutil
import signal
from collections.abc import Sequence
from contextlib import suppress

import click

from ..compiled.config import PRECISIONS
from ..core.errors import InvalidArgumentError, require
from ..launcher.installing import install

_PYTHON = re.compile(r"(python|pypy)[\d.]*")
_ISOLATING = re.compile(r"-[bBdiOPqRsuvx]*[EIS]")  # alone, or after other options that take no value


@click.command(
    "launch",
    short_help="Run an application with gcrt in the place of onnxruntime and LiteRT.",
    context_settings={"allow_interspersed_args": False},
)
@click.option(
    "--precision",
    type=click.Choice(PRECISIONS),
    default="f32",
    show_default=True,
    help="f16 stores weights and feature maps as 16-bit floats.",
)
@click.option("--fallback", is_flag=True, help="Give a model that gcrt cannot run to the real runtime, with a warning.")
@click.argument("words", metavar="-- COMMAND...", nargs=-1, required=True)
def command(precision: str, fallback: bool, words: tuple[str, ...]) -> None:
    """Run COMMAND with gcrt in the place of onnxruntime, tflite_runtime and ai_edge_litert.

    Every Python process that the command starts runs its models on the GPU, with no change to its code. The exit status
    and the signals are the command's own. For example:

    gcrt launch -- python detect.py photo.jpg
    """
    for line in (words, _interpreter_line(words[0])):
        option = _isolating_option(line)
        require(
            not option,
            f"with {option}, Python ignores the launcher; leave that out, or call gcrt.install() in the program",
        )
    install(precision, fallback)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execvp(words[0], words)
    except (OSError, ValueError) as error:
        advice = "; put `python` before a script" if words[0].lower().endswith(".py") else ""
        raise InvalidArgumentError(f"cannot start {words[0]!r}: {getattr(error, 'strerror', error)}{advice}") from None


def _interpreter_line(program: str) -> list[str]:
    """Returns the words after a script's `#!`."""
    with suppress(OSError), open(shutil.which(program) or "", "rb") as file:
        if file.read(2) == b"#!":
            return os.fsdecode(file.readline(256)).split()
    return []


def _isolating_option(words: Sequence[str]) -> str | None:
    """Returns the option, if any, that makes this command's Python ignore PYTHONPATH or `sitecustomize`."""
    if not words or not _PYTHON.fullmatch(os.path.basename(words[0])):
        return None
    options = iter(words[1:])
    for option in options:
        if _ISOLATING.match(option):
            return option
        if option in ("-W", "-X"):
            next(options, None)
        elif not re.fullmatch(r"-[bBdiOPqRsuvx]+|-[WX].+", option):
            break
    return None
