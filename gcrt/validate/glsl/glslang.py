"""Calls of glslangValidator, which checks the language, preprocesses, and gives SPIR-V with source lines."""

import re
import shutil
import subprocess
import tempfile
from functools import cache, lru_cache
from pathlib import Path

from ...core.errors import GCError, ShaderError, UnsupportedError
from ...gl.printf import without_printf
from ...runtime.source import without_comments
from .rewriting import MACROS, as_vulkan, with_fresh_variables

VERSION = re.compile(r"^[ \t]*#[ \t]*version\b.*", re.MULTILINE)

_SECONDS = 60
_ERROR = re.compile(r"^ERROR: (?:(?:shader\.comp|\d+):(\d+): )?(.*)$", re.MULTILINE)
_NOISE = re.compile(r"compilation terminated|compilation errors?\.")
_LINE_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*line\b.*$", re.MULTILINE)  # findings give the lines of the file itself

# The extensions that an older glslang may lack, each with its feature's name and a pattern that finds a use of it
_EXTENSIONS = {
    "GL_ARB_bindless_texture": ("bindless textures", r"([iu]?(sampler|image)\w+|texture\w*|texelFetch\w*)\s*\("),
    "GL_NV_bindless_texture": ("bindless textures", r"[iu]?(sampler|image)[123CB]\w+\s*\("),
    "GL_KHR_cooperative_matrix": ("cooperative matrices", r"coopmat\b"),
    "GL_NV_cooperative_matrix2": ("cooperative matrices", r"coopmat\b|tensorLayoutNV"),
    "GL_NV_cooperative_vector": ("cooperative vectors", r"coopvecNV"),
    "GL_EXT_integer_dot_product": ("integer dot products", r"dot\w*EXT"),
    "GL_EXT_bfloat16": ("bfloat16 numbers", r"bfloat16_t|bf16vec"),
    "GL_EXT_expect_assume": ("assumptions", r"(assume|expect)EXT"),
    "GL_KHR_shader_subgroup_rotate": ("subgroup rotation", r"subgroup(Clustered)?Rotate"),
    "GL_EXT_ray_tracing_position_fetch": ("ray queries", r"rayQueryEXT"),
}


def language_errors(text: str, is_vulkan: bool = False) -> list[tuple[int, str]]:
    """Returns the line and the message of each violation of the language."""
    succeeded, log, _ = _for_vulkan(text) if is_vulkan else _for_gl(text)
    return [] if succeeded or _beyond_glslang(text, log) else _errors(log)


def compiles_only_for_vulkan(text: str) -> bool:
    return bool(language_errors(text)) and not language_errors(text, is_vulkan=True)


@lru_cache(maxsize=64)
def preprocess(text: str) -> str:
    """Returns `text` without comments and macros, line for line. What glslang cannot preprocess keeps its macros."""
    text = without_printf(text)
    succeeded, output, _ = _run(text, "-E")
    return output if succeeded else without_comments(text)


def to_spirv(text: str, is_vulkan: bool = False) -> bytes:
    """Compiles a shader. SPIR-V comes only under Vulkan's rules, so these are relaxed for the other dialects."""
    if is_vulkan:
        succeeded, log, binary = _for_vulkan(text)
    else:
        relaxed = ("-V", "-R", "-g", "--amb", "--aml", "--target-env", "vulkan1.1", *(f"-D{macro}" for macro in MACROS))
        succeeded, log, binary = _run(with_fresh_variables(as_vulkan(text)), *relaxed)
    if not succeeded:
        line, message = _beyond_glslang(text, log) or _errors(log)[0]
        raise ShaderError(message, line=line)
    return binary


@lru_cache(maxsize=8)
def _for_vulkan(text: str) -> tuple[bool, str, bytes]:
    return _run(with_fresh_variables(text), "-V", "-g", "--amb", "--target-env", "vulkan1.2")


@lru_cache(maxsize=8)
def _for_gl(text: str) -> tuple[bool, str, bytes]:
    return _run(text, "-l")


def _beyond_glslang(text: str, log: str) -> tuple[int, str] | None:
    """Returns the first line and the name of a feature that this glslang is too old for, or cannot compile."""
    for extension, (feature, use) in _EXTENSIONS.items():
        if re.search(rf"not supported: {extension}\b|'{extension}' : not allowed", log):
            code = without_comments(text)
            found = re.search(rf"\b(?:{use})", code) or re.search(extension, code)
            return code.count("\n", 0, found.start() if found else 0) + 1, f"{feature}, {extension}"
    return None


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
    """Adds the #extension line for debugPrintfEXT, which a shader may leave out."""
    version = VERSION.search(text)
    if not version or "debugPrintfEXT" not in without_comments(text):
        return text
    head = text[: version.end()]
    next_line = head.count("\n") + 2
    return f"{head}\n#extension GL_EXT_debug_printf : enable\n#line {next_line}{text[version.end() :]}"


@cache
def _generous_limits() -> str:
    """Returns a configuration that lifts glslang's own limits, which would hide those of the profile."""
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
