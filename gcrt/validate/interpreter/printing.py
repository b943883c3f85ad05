"""`debugPrintfEXT` in the checked run."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...core.errors import printable
from ..coverage import short_path
from ..tracking.state import RunState
from ..tracking.values import Value

MAX_LINES = 1000
_MAX_CHARACTERS = 1000  # of one line
_CONVERSION = re.compile(
    r"%%|%(?P<style>[-+ #0]*\d{0,3}(?:\.\d{0,3})?)(?:v[234])?(?:hh?|ll?)?(?P<letter>ul|[diuoxXaAeEfFgGp])"
)


def print_values(state: RunState, line: int, template: str, values: Sequence[Value]) -> None:
    """Adds a line to `state.printed` for each active invocation."""
    if len(state.printed) > MAX_LINES:
        return
    chosen = np.ones(state.width, bool) if state.mask is None else state.mask
    if state.print_from:
        group, local_index = state.print_from
        chosen = chosen & (state.group == group) & (state.local_index == local_index)
    file, number = state.source.origins[min(line, len(state.source.origins)) - 1]
    for invocation in np.flatnonzero(chosen)[: MAX_LINES + 1 - len(state.printed)]:
        text = formatted(template, [data[:, invocation % data.shape[1]] for data, _, _ in values])
        text = text.strip("\n").replace("\n", " ").expandtabs(4)[:_MAX_CHARACTERS]
        state.printed.append(printable(f"{short_path(Path(file))}:{number}: {state.name_of(invocation)}: {text}"))
    if len(state.printed) > MAX_LINES:
        state.printed[-1] = (
            f"... and more than these {MAX_LINES:,} lines; print under a condition, or from one invocation "
            "(--print-from, or print_from in Python)"
        )


def formatted(template: str, arguments: Sequence[np.ndarray]) -> str:
    """Fills in a printf template. Each argument is a value's scalars, and a conversion without one stays as is."""
    remaining = iter(arguments)

    def converted(conversion: re.Match) -> str:
        if conversion[0] == "%%":
            return "%"
        if (scalars := next(remaining, None)) is None:
            return conversion[0]
        return ", ".join(_shown(scalar, conversion["style"], conversion["letter"]) for scalar in scalars)

    return _CONVERSION.sub(converted, template)


def _shown(scalar: np.generic, style: str, letter: str) -> str:
    """Formats one scalar. As on a GPU, an integer conversion shows the bits of whatever it gets."""
    if letter in "aA":
        digits = re.sub(r"\.?0*p", "p", float(scalar.item()).hex())
        return digits.upper() if letter == "A" else digits
    if letter in "eEfFgG":
        return f"%{style}{letter}" % scalar.item()
    number = scalar.view(f"{'i' if letter in 'di' else 'u'}{scalar.itemsize}").item()
    return f"%#{style}x" % number if letter in ("ul", "p") else f"%{style}{letter}" % number
