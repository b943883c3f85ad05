"""Which language a shader is in, and its text as glslang must have it."""

import re
from enum import Enum
from pathlib import Path

from ...runtime.source import Source, read_text
from .glslang import VERSION, preprocess

_STAGE = re.compile(r"^[ \t]*#\[(\w+)\][ \t]*$", re.MULTILINE)  # Godot keeps several stages in a file
_ONLY_VULKAN = re.compile(r"\b(push_constant|constant_id|local_size_[xyz]_id|buffer_reference)\b|[(,]\s*set\s*=")


class Dialect(Enum):
    """One of the three kinds of GLSL."""

    ES = "GLSL ES"
    DESKTOP = "desktop GLSL"
    VULKAN = "Vulkan GLSL"


def read_compute_stage(path: Path) -> str:
    """Returns a file's text with any other stages blanked out, so that every line keeps its number."""
    before, *parts = _STAGE.split(read_text(path))
    sections = zip(parts[::2], parts[1::2])
    text = before + "".join(body if stage == "compute" else "\n" * body.count("\n") for stage, body in sections)
    return text.replace("#VERSION_DEFINES", "") if parts else text


def dialect_of(source: Source) -> Dialect | None:
    """Returns the shader's dialect, or None if its version has no compute shaders.

    What counts as desktop GLSL here may still turn out to compile only for Vulkan.
    """
    version = VERSION.search(source.text)
    if not (version and re.search(r"\b(3[12]0\s+es|4[2-6]0)\b", version[0])):
        return None
    if _ONLY_VULKAN.search(source.text) and _ONLY_VULKAN.search(preprocess(source.text)):
        return Dialect.VULKAN
    return Dialect.ES if is_es(source) else Dialect.DESKTOP


def is_es(source: Source) -> bool:
    version = VERSION.search(source.text)
    return bool(version and re.search(r"\d\s+es\b", version[0]))


def with_version_first(source: Source) -> Source:
    """Moves the #version line to the top, as GLSL ES demands. Each line keeps its origin."""
    version = VERSION.search(source.text)
    place = source.text.count("\n", 0, version.start()) if version else 0
    lines = list(zip(source.text.split("\n"), source.origins))
    lines.insert(0, lines.pop(place))
    return Source("".join(f"{line}\n" for line, _ in lines), tuple(origin for _, origin in lines)) if place else source
