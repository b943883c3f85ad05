"""All the checks on one shader, and on the shaders of a folder."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from os import PathLike
from pathlib import Path

from ..core.errors import InvalidArgumentError, ShaderError, UnsupportedError, require
from ..gl.context import Context
from ..gl.limits import profile_limits
from ..gl.program import Program
from ..runtime.library import builtin_folder
from ..runtime.source import Defines, Source, assemble, read_text
from .checked_run import checked_run, unsupported
from .findings import Finding
from .glslang import language_errors, preprocess, to_spirv
from .launch import Launch, accepted_names
from .limits import check_limits, missing_local_size, settle_bindings
from .spirv import Module, read_module

MAX_SOURCE_BYTES = 4 << 20
_VERSION = re.compile(r"^[ \t]*#[ \t]*version\b.*", re.MULTILINE)


@lru_cache(maxsize=64)
def load_module(source: Source) -> Module:
    """Raises `ShaderError` or `UnsupportedError` if there is none that the checked run could use."""
    module = read_module(to_spirv(source.text))
    settle_bindings(module, source)
    return module


def without_module(source: Source, error: ShaderError | UnsupportedError) -> Finding:
    if isinstance(error, ShaderError):
        return unsupported(source, error.line or 1, f"what glslang cannot turn into SPIR-V ({error})")
    return unsupported(source, 1, str(error))


def compile_findings(source: Source) -> list[Finding]:
    version = _VERSION.search(source.text)
    if not (version and re.search(r"\b3[12]0\s+es\b", version[0])):
        line = source.text.count("\n", 0, version.start()) + 1 if version else 1
        return [Finding.at(source, line, "compile", "a GLSL ES compute shader must begin with #version 310 es")]
    findings = []
    for line, message in language_errors(source.text):
        if "gl_WorkGroupSize" in message and "local_size_" not in preprocess(source.text):
            findings.append(missing_local_size(source, line))
        else:
            findings.append(Finding.at(source, line, "compile", message))
    return list(dict.fromkeys(findings))


def driver_findings(source: Source, context: Context) -> list[Finding]:
    try:
        Program(context, source.text)
    except ShaderError as error:
        message = f"{context.device.name} rejects the shader: {' '.join(str(error).split())}"
        return [Finding.at(source, error.line or 1, "driver", message)]
    return []


@dataclass
class Validator:
    """Checks shaders against one profile, for one launch. With a `context`, its driver compiles them too."""

    profile: str = "es31-min"
    defines: Defines = field(default_factory=dict)
    launch: Launch = field(default_factory=Launch)
    context: Context | None = None

    def __post_init__(self) -> None:
        profile_limits(self.profile)
        self._modules: list[Module | None] = []  # None for a shader that did not compile

    @property
    def checked(self) -> int:
        """How many shaders the last `check` found."""
        return len(self._modules)

    def check(self, paths: Iterable[str | PathLike[str]]) -> list[Finding]:
        """The findings in these files, and in the shaders in and below these folders."""
        self._modules = []
        findings = [finding for path in find_shaders(paths) for finding in self._check_file(path)]
        if all(self._modules):
            self._refuse_unknown_names()
        return list(dict.fromkeys(findings))

    def _check_file(self, path: Path) -> list[Finding]:
        self._modules.append(None)
        require(path.stat().st_size <= MAX_SOURCE_BYTES, f"{path} is larger than {MAX_SOURCE_BYTES >> 20} MiB")
        try:
            source = assemble(path, self.defines, folders=[builtin_folder()])
        except ShaderError as error:
            message = str(error).split(f":{error.line}: ", 1)[-1]
            return [Finding(error.file or str(path), error.line or 1, "error", "compile", message)]
        if findings := compile_findings(source):
            return findings
        try:
            module = self._modules[-1] = load_module(source)
        except (ShaderError, UnsupportedError) as error:
            return [without_module(source, error)]
        findings = check_limits(module, source, self.profile, self.launch)
        if self.context and not findings:  # else the driver would only say the same again
            findings += driver_findings(source, self.context)
        if any(finding.rule == "group-count" for finding in findings):
            return findings
        return findings + checked_run(module, source, self.launch).findings

    def _refuse_unknown_names(self) -> None:
        accepted = [accepted_names(module) for module in self._modules if module]
        _refuse_unknown("block", self.launch.buffers, {name for blocks, _ in accepted for name in blocks})
        _refuse_unknown("uniform", self.launch.uniforms, {name for _, uniforms in accepted for name in uniforms})


def _refuse_unknown(kind: str, given: Iterable[object], known: set[object]) -> None:
    for name in given:
        if name not in known:
            listed = ", ".join(sorted({str(each) for each in known if "[" not in str(each)})) or "none"
            raise InvalidArgumentError(f"there is no {kind} {name!r}; the names are: {listed}")


def find_shaders(paths: Iterable[str | PathLike[str]]) -> list[Path]:
    found: list[Path] = []
    for path in map(Path, paths):
        require(path.is_file() or path.is_dir(), f"there is no file or folder {str(path)!r}")
        inside = [path] if path.is_file() else sorted(p for p in path.rglob("*") if _is_shader(p, path))
        require(inside, f"there is no compute shader (*.comp) in the folder {str(path)!r}")
        found += inside
    return list(dict.fromkeys(found))


def _is_shader(path: Path, folder: Path) -> bool:
    """The other two endings are also those of includes, of other stages and of C#."""
    if any(part.startswith(".") for part in path.relative_to(folder).parts) or not path.is_file():
        return False
    if path.suffix.lower() in (".glsl", ".cs"):
        return bool(_VERSION.search(text := read_text(path))) and "local_size_" in text
    return path.suffix.lower() == ".comp"
