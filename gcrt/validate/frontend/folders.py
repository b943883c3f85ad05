"""Which files of a folder are checked, and which shaders are passed over."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from os import PathLike
from pathlib import Path

from ...core.errors import printable, require
from ...runtime.source import without_comments
from ..glsl.glslang import VERSION
from ..spirv.reader import is_compute_binary
from .shader import MAX_SOURCE_BYTES

Paths = str | PathLike[str] | Iterable[str | PathLike[str]]

GLSL_SUFFIXES = {".comp", ".glsl", ".cs", ".csh", ".compute"}  # also the endings of includes, of other stages and of C#
_OTHER_LANGUAGES = {".hlsl", ".wgsl", ".metal", ".slang"}
_OTHER_STAGES = {".vert", ".frag", ".geom", ".tesc", ".tese", ".mesh", ".task"}
_SPIRV_MAGIC = (b"\x03\x02\x23\x07", b"\x07\x23\x02\x03")
_COMPUTES = re.compile(r"local_size_|gl_(Global|Local)Invocation|gl_WorkGroup")
_MAIN = re.compile(r"void\s+main\s*\(")
_OTHER_KERNEL = re.compile(r"\[\s*numthreads\b|@compute\b")
_OWN_PREAMBLE = re.compile(r"//[ \t]*gcrt:.*--preamble")


def find_shaders(
    paths: Paths, has_preamble: bool = False, globs: Sequence[str] = (), only_compute: bool = False
) -> tuple[list[Path], dict[Path, str]]:
    """Returns the shaders to check, and the reason for each that is passed over.

    A file that matches a glob is checked. So is one that is named, unless `only_compute` has it judged like the others.
    """
    if isinstance(paths, str | PathLike):
        paths = [paths]

    def judge(file: Path) -> str | None:
        return "" if any(_matches(file, glob) for glob in globs) else _reason(file, has_preamble)

    found: list[Path] = []
    passed_over: dict[Path, str] = {}
    for path in map(Path, paths):
        require(path.is_file() or path.is_dir(), f"there is no file or folder {str(path)!r}")
        if path.is_dir():
            reasons = dict(_search(path, judge))
            others = "".join(printable(f"; skipped {file}: {reason}") for file, reason in reasons.items())
            message = f"there is no compute shader (*.comp, or see --glob) in the folder {str(path)!r}{others}"
            require("" in reasons.values(), message)
        else:
            reason = judge(path) if only_compute else ""
            reasons = {path: "it is no shader of its own" if reason is None else reason}
        found += [file for file, reason in reasons.items() if not reason]
        passed_over |= {file: reason for file, reason in reasons.items() if reason}
    checked = dict.fromkeys(found)
    return list(checked), {file: reason for file, reason in passed_over.items() if file not in checked}


def _matches(file: Path, glob: str) -> bool:
    """Matches a glob in any case. One with a slash of either kind matches the path's end, and `*` spans folders."""
    pattern = glob.lower().replace("\\", "/").removeprefix("./").removeprefix("**/").replace("**/", "*")
    subject = file.as_posix() if "/" in pattern else file.name
    return fnmatchcase(f"/{subject.lower()}", f"*/{pattern.lstrip('/')}")


def _search(folder: Path, judge: Callable[[Path], str | None]) -> Iterator[tuple[Path, str]]:
    """Yields each shader with the reason to pass over it. The reason is empty for a shader to check."""
    for path in sorted(folder.iterdir()):
        is_hidden = path.name.startswith(".")
        if not os.access(path, os.R_OK):
            if path.is_dir() or path.suffix.lower() in GLSL_SUFFIXES:
                yield path, "it cannot be read"
        elif path.is_dir() and (is_hidden or path.is_symlink()):
            if any(file.suffix.lower() in {*GLSL_SUFFIXES, ".spv"} for file in path.rglob("*")):
                yield path, "a hidden or linked folder is searched only if you name it"
        elif path.is_dir():
            yield from _search(path, judge)
        elif path.is_file() and (reason := judge(path)) is not None:
            yield path, reason or ("a hidden file is checked only if you name it" if is_hidden else "")


def _reason(path: Path, has_preamble: bool) -> str | None:
    """Returns why the file is passed over, or "" if it is to be checked, or None if it is no shader."""
    ending = path.suffix.lower()
    with path.open("rb") as file:
        data = file.read(MAX_SOURCE_BYTES)
    if ending == ".comp":
        is_include = b";" in data and not re.search(rb"\bmain\b|#\s*(version|include)", data)
        return "it has no #version and no main(), so it is an include" if is_include else ""
    if ending == ".spv":
        if not is_compute_binary(path.read_bytes()):
            return "it is not the SPIR-V of a compute shader"
        return "its source lies beside it" if path.with_suffix("").is_file() else ""
    if data.startswith(_SPIRV_MAGIC):
        return "SPIR-V is checked only under the ending .spv"
    if b"\0" in data:
        return "it is not UTF-8 text" if ending in GLSL_SUFFIXES else None
    return _reason_for_text(data.decode("utf-8-sig", "replace"), path, has_preamble)


def _reason_for_text(text: str, path: Path, has_preamble: bool) -> str | None:
    ending = path.suffix.lower()
    if ending in _OTHER_STAGES:
        return "it is not a compute shader"
    if ending in _OTHER_LANGUAGES or (ending in GLSL_SUFFIXES and _OTHER_KERNEL.search(text)):
        return "it is not GLSL"
    if ending not in GLSL_SUFFIXES and not (_COMPUTES.search(text) or "#version" in text):
        return None
    code = without_comments(text)
    has_main = bool(_MAIN.search(code))
    is_named_so = ending in (".csh", ".compute") or ".comp." in path.name.lower()
    computes = is_named_so or bool(_COMPUTES.search(code))
    has_version = bool(VERSION.search(code) if ending in GLSL_SUFFIXES else VERSION.match(code.lstrip()))
    gets_version = ending in GLSL_SUFFIXES and has_main and (has_preamble or bool(_OWN_PREAMBLE.search(text)))
    if not (has_version or gets_version):
        if ending in GLSL_SUFFIXES and has_main:
            return "it has no #version; see --preamble"
        if ending in GLSL_SUFFIXES:
            return "it has no #version and no main()" if is_named_so else None
        return "its shader is not a file of its own with a #version" if _COMPUTES.search(text) and has_main else None
    if not has_main and "include" not in code:
        return "it has no main()"
    return "" if computes else "nothing in it shows a compute shader; name it, or see --glob"
