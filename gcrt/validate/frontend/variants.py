"""The shaders that one file stands for: one for each combination of the values that `--each` gives."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from ...core.errors import InvalidArgumentError, ShaderError, require
from ...runtime.library import builtin_folder
from ...runtime.source import ShaderFile, Source, with_declaration
from ..findings import Finding
from ..glsl.dialects import read_compute_stage
from .limits import local_size_line
from .settings import Settings

_NAMED_VARIANTS = 8  # in one message
_CONSTANT = re.compile(r"\bconstant_id\b[^;]*?\)[\w\s]*?(\w+)\s*=")
_CONSTANT_NUMBER = re.compile(r"\b(?:constant|local_size_[xyz])_id\s*=\s*(\d+)")


class Variant(NamedTuple):
    """One of a file's shaders."""

    values: Mapping[str, Any]  # of the names that vary
    settings: Settings  # with those as macros or constants
    source: Source

    @property
    def name(self) -> str:
        return variant_name(self.values)


def variant_name(values: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={value}" for name, value in values.items())


@contextmanager
def blaming_comments() -> Iterator[None]:
    """Turns a wrong option in a comment into a fault of that file, rather than of the command."""
    try:
        yield
    except InvalidArgumentError as error:
        raise ShaderError(f"a `// gcrt:` comment is wrong: {error}") from None


def own_settings(path: Path) -> Settings:
    with blaming_comments():
        return Settings.of_comments(read_compute_stage(path), path.parent)


def variants(path: Path, given: Settings, own: Settings | None = None) -> list[Variant]:
    """Returns the variants of a GLSL file, whose `own` comments fill in what is not `given`.

    A name that the file never mentions does not vary.
    """
    settings = given.over(own or own_settings(path))
    with blaming_comments():
        settings = settings.checked()  # together they may make too many variants
    file = ShaderFile(path, [*settings.include, builtin_folder()], read_compute_stage, settings.preamble)
    code = file.source(settings.defines).code if settings.each else ""
    constants = {*_CONSTANT.findall(code), *_CONSTANT_NUMBER.findall(code)}
    words = {*re.findall(r"[A-Za-z_]\w*", f"{code} {[*settings.each.values()]}"), *constants}
    names = [name for name in settings.each if name in words or "##" in code]  # which may paste any name together
    return [
        Variant(values, chosen, _with_layout(file.source(chosen.defines), chosen.launch.local_size, path))
        for values, chosen in combinations(settings, names, constants)
    ]


def combinations(
    settings: Settings, names: Sequence[str], constants: Collection[str]
) -> Iterator[tuple[dict[str, Any], Settings]]:
    """Yields each choice of values for `names`, and the settings with it. Names outside `constants` are macros."""
    for choice in product(*(settings.each[name] for name in names)):
        values = dict(zip(names, choice))
        specialized = {name: value for name, value in values.items() if name in constants}
        macros = {name: value for name, value in values.items() if name not in constants}
        launch = replace(settings.launch, constants={**settings.launch.constants, **specialized})
        yield values, replace(settings, defines={**settings.defines, **macros}, launch=launch, each={})


def refuse_unvaried(names: Collection[str], varied: Collection[str]) -> None:
    """Refuses a name of `--each` that no shader has. A misspelt one would leave variants unchecked."""
    for name in names:
        require(name in varied, f"--each names {name!r}, but there is no such macro or specialization constant")


def _with_layout(source: Source, size: tuple[int, int, int] | None, path: Path) -> Source:
    """Adds the layout line that a host would add to a shader that has no local size."""
    if size is None or local_size_line(source):
        return source
    layout = "layout(local_size_x = {}, local_size_y = {}, local_size_z = {}) in;".format(*size)
    place = with_declaration(source.code, layout).split("\n").index(layout)
    lines = source.text.split("\n")
    origins = (*source.origins[:place], (str(path), 1), *source.origins[place:])
    return Source("\n".join([*lines[:place], layout, *lines[place:]]), origins)


def merged_findings(by_variant: Mapping[str, Sequence[Finding]]) -> list[Finding]:
    """Returns each fault once, naming its variants. Findings that differ only in numbers are one fault."""
    if list(by_variant) == [""]:
        return list(by_variant[""])
    faults: dict[Finding, dict[str, Finding]] = {}
    for name, findings in by_variant.items():
        for finding in findings:
            fault = replace(finding, message=re.sub(r"\d[\d,]*", "", finding.message), code="")
            faults.setdefault(fault, {}).setdefault(name, finding)
    return [_naming(sightings, len(by_variant)) for sightings in faults.values()]


def _naming(sightings: Mapping[str, Finding], variant_count: int) -> Finding:
    first, *others = sightings
    where = f"with {first}"
    if others and len(sightings) == variant_count:
        where += f", and in all {variant_count} variants"
    elif others:
        unnamed = len(others) - _NAMED_VARIANTS
        where += f"; also with {'; '.join(others[:_NAMED_VARIANTS])}" + (f" and {unnamed} more" if unnamed > 0 else "")
    return replace(sightings[first], message=f"{sightings[first].message} ({where})")
