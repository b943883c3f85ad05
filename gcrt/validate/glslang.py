"""glslangValidator as the front end: it checks the language, preprocesses, and gives SPIR-V with source lines."""

import re
import shutil
import subprocess
import tempfile
from functools import cache, lru_cache
from pathlib import Path

from ..core.errors import GCError, ShaderError, UnsupportedError
from ..gl.printf import without_printf
from ..runtime.source import without_comments
from .rewriting import MACROS, as_vulkan, with_fresh_variables

VERSION = re.compile(r"^[ \t]*#[ \t]*version\b.*", re.MULTILINE)

_SECONDS = 60
_ERROR = re.compile(r"^ERROR: (?:(?:shader\.comp|\d+):(\d+): )?(.*)$", re.MULTILINE)
_NOISE = re.compile(r"compilation terminated|compilation errors?\.")
_LINE_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*line\b.*$", re.MULTILINE)  # findings give the lines of the file itself


def language_errors(text: str, is_vulkan: bool = False) -> list[tuple[int, str]]:
    """The line and the message of each violation."""
    succeeded, log, _ = _for_vulkan(text) if is_vulkan else _run(text, "-l")
    return [] if succeeded else _errors(log)


@lru_cache(maxsize=64)
def preprocess(text: str) -> str:
    """`text` without comments and macros, line for line. What glslang cannot preprocess keeps its macros."""
    text = without_printf(text)
    succeeded, output, _ = _run(text, "-E")
    return output if succeeded else without_comments(text)


def to_spirv(text: str, is_vulkan: bool = False) -> bytes:
    """SPIR-V comes only under Vulkan's rules, so glslang is told to relax them for the other languages."""
    if is_vulkan:
        succeeded, log, binary = _for_vulkan(text)
    else:
        relaxed = ("-V", "-R", "-g", "--amb", "--aml", "--target-env", "vulkan1.1", *(f"-D{macro}" for macro in MACROS))
        succeeded, log, binary = _run(with_fresh_variables(as_vulkan(text)), *relaxed)
    if not succeeded:
        line, message = _errors(log)[0]
        raise ShaderError(message, line=line)
    return binary


@lru_cache(maxsize=8)
def _for_vulkan(text: str) -> tuple[bool, str, bytes]:
    return _run(with_fresh_variables(text), "-V", "-g", "--amb", "--target-env", "vulkan1.2")


def _errors(log: str) -> list[tuple[int, str]]:
    errors = [(int(line or 1), " ".join(text.split())) for line, text in _ERROR.findall(log) if not _NOISE.search(text)]
    errors = [(line, text.removeprefix("'' : ")) for line, text in errors]
    return errors or [(1, f"glslangValidator failed: {' '.join(log.split())[:200] or 'it gave no reason'}")]


def _run(text: str, *options: str) -> tuple[bool, str, bytes]:
    with tempfile.TemporaryDirectory(prefix="gcrt-") as name:
        folder = Path(name)
        (folder / "shader.comp").write_text(_with_printf(_LINE_DIRECTIVE.sub("", text).replace("\0", "?")), "utf-8")
        (folder / "limits.conf").write_text(_generous_limits())
        done = _call(*options, "limits.conf", "shader.comp", folder=folder)
        binary = folder / "comp.spv"
        return done.returncode == 0, done.stdout + done.stderr, binary.read_bytes() if binary.exists() else b""


def _with_printf(text: str) -> str:
    """A shader may print without asking for the extension."""
    version = VERSION.search(text)
    if not version or "debugPrintfEXT" not in without_comments(text):
        return text
    head = text[: version.end()]
    next_line = head.count("\n") + 2
    return f"{head}\n#extension GL_EXT_debug_printf : enable\n#line {next_line}{text[version.end() :]}"


@cache
def _generous_limits() -> str:
    """glslang's own limits would hide those of the profile."""
    limits = re.sub(r"(MaxComputeWorkGroupSize[XYZ]) \d+", r"\1 2147483647", _call("-c").stdout)
    return re.sub(r"(Max(AtomicCounterBindings|\w*ImageUnits)) \d+", r"\1 1024", limits)


def _call(*arguments: str, folder: Path | None = None) -> subprocess.CompletedProcess[str]:
    program = shutil.which("glslangValidator") or shutil.which("glslang")
    if program is None:
        raise GCError(
            "the validator needs glslangValidator, which is not on PATH. "
            "On Debian or Ubuntu: sudo apt-get install glslang-tools (conda-forge and Homebrew call it glslang)"
        )
    try:
        return subprocess.run(
            [program, *arguments], cwd=folder, capture_output=True, text=True, errors="replace", timeout=_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise UnsupportedError(f"glslangValidator did not finish within {_SECONDS} s; simplify the shader") from None
