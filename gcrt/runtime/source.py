"""Shader text assembled from files, which remembers where each line came from."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import dropwhile
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import InvalidArgumentError, ShaderError, printable, require
from ..gl.printf import COMMENT, STRING

Defines = Mapping[str, Any]
GENERATED = "<generated>"
_Line = tuple[str, tuple[str, int]]  # its text, file and number

_INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')
_CONDITION = re.compile(r"\s*#\s*(if|endif)")
_MAX_INCLUDES = 1000  # in one shader, so that files which include each other twice cannot multiply
_STRING_OR_COMMENT = re.compile(f"({STRING})|{COMMENT}", re.DOTALL)
_VERSION = re.compile(r"\s*#\s*version\b")


@dataclass(frozen=True)
class Source:
    """A shader's final text, with the origin of each line."""

    text: str
    origins: tuple[tuple[str, int], ...]  # file and line number of each line of the text
    is_builtin: bool = False  # gcrt's own shaders are spared the checks that users' get

    @cached_property
    def code(self) -> str:
        return without_comments(self.text)

    def locate(self, error: ShaderError, name: str) -> ShaderError:
        """Return a driver's `error` with the file and line that it is about."""
        if error.line is None or not 1 <= error.line <= len(self.origins):
            return ShaderError(f"{printable(name)} does not compile:\n{error}", name)
        file, line = self.origins[error.line - 1]
        code = printable(self.text.split("\n")[error.line - 1].strip())
        return ShaderError(f"{printable(file)}:{line}: does not compile:\n    {code}\n{error}", file, line)


def without_comments(text: str) -> str:
    """Return `text` with its comments blanked, and every line in its place."""
    return _STRING_OR_COMMENT.sub(lambda found: found[1] or " " + "\n" * found[0].count("\n"), text)


def with_declaration(code: str, declaration: str) -> str:
    """Insert a line into `code`, which has no comments, at the first unconditional place after its extensions."""
    lines = code.split("\n")
    place = conditions = 0
    is_due = False
    for number, line in enumerate(lines, 1):
        if condition := _CONDITION.match(line):
            conditions += 1 if condition[1] == "if" else -1
        is_due = is_due or bool(re.match(r"\s*#\s*(version|extension)\b", line))
        if is_due and not conditions:
            place = number
            is_due = False
    return "\n".join([*lines[:place], declaration, *lines[place:]])


def literal(value: Any) -> str:
    """GLSL for a bool, an int, a float (exact in float32) or a tuple of ints. A str is GLSL already."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, int | np.integer):
        require(-(1 << 31) <= value < 1 << 31, f"{value} does not fit the GPU's 32-bit integers")
        return "(-2147483647 - 1)" if value == -(1 << 31) else f"({value})" if value < 0 else str(value)
    if isinstance(value, float | np.floating):
        single = np.float32(value)
        if not math.isfinite(single):
            return f"uintBitsToFloat({single.view(np.uint32):#x}u)"
        return f"({float(single)!r})" if np.signbit(single) else repr(float(single))
    if isinstance(value, tuple) and 2 <= len(value) <= 4:
        return f"ivec{len(value)}({', '.join(map(literal, value))})"
    raise InvalidArgumentError(f"{value!r} cannot be a #define; give a number, a bool or a string of GLSL")


@cache
def builtin_folder() -> Path:
    """Return the folder of gcrt's shaders, which lies inside an installed package, but beside it in a checkout."""
    package = Path(__file__).parents[1]
    installed = package / "shaders"
    return installed if installed.is_dir() else package.parent / "shaders"


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise InvalidArgumentError(f"cannot read the shader {printable(str(path))}: {error.strerror}") from None


class ShaderFile:
    """The file at `path` with each #include expanded once, from which any number of sources can be made.

    An include is looked up beside the file that asks for it, then in `folders`. A `preamble` goes after the #version
    line, or gives that. With a `text`, there is no such file, and `path` only names it.
    """

    def __init__(
        self,
        path: Path,
        folders: Sequence[Path] = (),
        read: Callable[[Path], str] = read_text,
        preamble: Path | None = None,
        text: str | None = None,
    ) -> None:
        self._path = path
        self._folders = folders
        self._read = read
        self._included = {path}
        self._guards: dict[Path, str] = {}  # of the files that were included under a condition, which may be false
        self._guarded = 0  # how many includes have needed a guard
        given = list(self._expand(str(preamble), read(preamble), preamble.parent, self._included)) if preamble else []
        if text is None:
            lines = list(self._expand(str(path), read(path), path.parent, self._included))
        else:  # a string often starts with a line break, which GLSL ES forbids before #version
            written = self._expand(str(path), text, None, self._included)
            lines = list(dropwhile(lambda line: not line[0].strip(), written))
        if own_version := _after_version(lines):
            given = [line for line in given if not _VERSION.match(line[0])]
        lines[own_version:own_version] = given
        after_version = _after_version(lines)
        self._head = _joined(lines[:after_version])
        self._body = _joined(lines[after_version:])

    def source(self, defines: Defines | None = None, tail: str = "", extension: str = "") -> Source:
        """Return the text with any `extension` line and `defines` after the #version line, and `tail` appended."""
        lines = [extension, *(_define(*item) for item in sorted((defines or {}).items()))]
        macros = _joined((line, (GENERATED, 0)) for line in lines if line)
        self._guarded = 0
        end = _joined(self._expand(GENERATED, tail, self._path.parent, set(self._included)) if tail else ())
        parts = (self._head, macros, self._body, end)
        return Source("".join(part.text for part in parts), sum((part.origins for part in parts), ()))

    def _expand(
        self, name: str, text: str, folder: Path | None, included: set[Path], conditions: int = 0
    ) -> Iterator[_Line]:
        lines = text.split("\n")
        uncommented = without_comments(text).split("\n") if "/*" in text else lines
        for number, (line, code) in enumerate(zip(lines, uncommented), 1):
            origin = name, number
            if "#" in code and (condition := _CONDITION.match(code)):
                conditions += 1 if condition[1] == "if" else -1
            if "include" not in code or not (match := _INCLUDE.match(code)):
                yield line, origin
                continue
            candidates = (place / match[1] for place in (folder, *self._folders) if place)
            found = next(filter(Path.is_file, candidates), None)
            if found is None and conditions <= 0:
                raise ShaderError(f"{printable(name)}:{number}: cannot find the include {match[1]!r}", name, number)
            if found is None:
                yield f"#error cannot find the include {re.sub(r'[^A-Za-z0-9_.]', ' ', match[1])}", origin
            elif (found := found.resolve()) not in included:
                yield from self._include(found, origin, included, conditions)

    def _include(self, path: Path, origin: tuple[str, int], included: set[Path], conditions: int) -> Iterator[_Line]:
        included.add(path)
        lines = self._expand(str(path), self._read(path), path.parent, included, conditions)
        if conditions <= 0 and path not in self._guards:
            yield from lines
            return
        self._guarded += 1
        if self._guarded > _MAX_INCLUDES:
            raise ShaderError(f"{printable(origin[0])}:{origin[1]}: more than {_MAX_INCLUDES:,} includes", *origin)
        guard = self._guards.setdefault(path, f"INCLUDED_{len(self._guards)}_")
        yield from [(f"#ifndef {guard}", origin), (f"#define {guard}", origin), *lines, ("#endif", origin)]
        if conditions > 0:
            included.remove(path)


def _after_version(lines: Sequence[_Line]) -> int:
    return next((i + 1 for i, (line, _) in enumerate(lines) if _VERSION.match(line)), 0)


def assemble(path: Path, defines: Defines | None = None, folders: Sequence[Path] = ()) -> Source:
    """Assemble a shader from a file."""
    return ShaderFile(path, folders).source(defines)


def assemble_text(text: str, path: Path, defines: Defines | None = None, folders: Sequence[Path] = ()) -> Source:
    """Assemble a shader from a string. Errors name `path`, with the string's own line numbers."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n")
    return ShaderFile(path, folders, text=text).source(defines)


def _joined(lines: Iterable[_Line]) -> Source:
    lines = list(lines)
    text = "".join(line + "\n" for line, _ in lines)
    # GLSL is ASCII, and some drivers reject anything else even in a comment.
    return Source(text.encode("ascii", "replace").decode(), tuple(origin for _, origin in lines))


def _define(name: str, value: Any) -> str:
    text = literal(value)
    require(re.fullmatch(r"[A-Za-z_]\w*", name), f"{name!r} is not a valid name for a #define")
    require(text.isprintable() and not text.endswith("\\"), f"the value of {name} must be one line, not {text!r}")
    return f"#define {name} {text}"
