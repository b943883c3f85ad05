"""The checks on one shader that need no driver."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from ...core.errors import GCError, InvalidArgumentError, ShaderError, UnsupportedError, require
from ...runtime.source import Source
from ..checked_run import checked_run, unsupported
from ..coverage import Coverage
from ..findings import Finding, shape_text
from ..glsl.dialects import Dialect, dialect_of, is_es, with_version_first
from ..glsl.glslang import VERSION, compiles_only_for_vulkan, language_errors, preprocess, to_spirv
from ..inventing.shapes import with_local_size
from ..launch import LaunchKeys, accepted_names, refuse_unknown_names
from ..spirv.debug_lines import source_of
from ..spirv.module import Module
from ..spirv.reader import read_module
from .limits import check_limits, lacks_local_size, missing_local_size, settle_bindings
from .profiles import DEVICE, TYPICAL, profile_named
from .settings import Settings
from .variants import blaming_comments, combinations, own_settings, refuse_unvaried, variant_name, variants

MAX_SOURCE_BYTES = 4 << 20


@dataclass
class ShaderVerdict:
    """What the checks found in one variant of a shader."""

    findings: list[Finding] = field(default_factory=list)
    names: LaunchKeys | None = None  # what the options may set; None if the shader did not compile
    for_driver: tuple[Dialect, Source] | None = None  # unless a driver would only say again what the findings do
    ran: bool = False  # whether the checked run saw it through
    coverage: Coverage = field(default_factory=Coverage)
    printed: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass
class FileVerdict:
    """What the checks found in a file."""

    by_variant: Mapping[str, ShaderVerdict]  # the name is empty if nothing varies
    varied: set[str] = field(default_factory=set)  # the names of `--each` that it has
    ignore: Sequence[str] = ()  # the rules that its comments turn off


@lru_cache(maxsize=64)
def load_module(source: Source, dialect: Dialect = Dialect.ES, constants: tuple = ()) -> Module:
    """Compiles and reads a shader. Raises `ShaderError` or `UnsupportedError` if that gives no usable module."""
    module = read_module(to_spirv(source.text, dialect is Dialect.VULKAN), dict(constants))
    module.is_vulkan = dialect is Dialect.VULKAN
    module.is_es = dialect is Dialect.ES
    if not module.is_vulkan:
        settle_bindings(module, source)
    return module


def without_module(source: Source, error: ShaderError | UnsupportedError) -> Finding:
    """Returns the finding for a shader on which `load_module` failed."""
    if isinstance(error, ShaderError):
        return unsupported(source, error.line or 1, f"what glslang cannot turn into SPIR-V ({error})")
    return unsupported(source, 1, str(error))


def check_file(path: Path, settings: Settings) -> FileVerdict:
    """Checks every variant of a file. Bad options raise, and whatever else goes wrong is a finding of this file."""
    require(path.stat().st_size <= MAX_SOURCE_BYTES, f"{path} is larger than {MAX_SOURCE_BYTES >> 20} MiB")
    try:
        return _binary_verdict(path, settings) if path.suffix.lower() == ".spv" else _text_verdict(path, settings)
    except ShaderError as error:
        message = str(error).split(f":{error.line}: ", 1)[-1]
        finding = Finding(error.file or str(path), error.line or 1, "error", "compile", message)
    except GCError:
        raise
    except Exception as error:
        message = (
            f"the validator failed ({type(error).__name__}: {error}), so the shader is unchecked; please report it"
        )
        finding = Finding(str(path), 1, "warning", "unsupported", message)
    return FileVerdict({"": ShaderVerdict([finding])}, set(settings.each))


def _binary_verdict(path: Path, settings: Settings) -> FileVerdict:
    """Checks a .spv file, of which only the specialization constants can vary."""
    names = list(settings.each)
    if names:
        with suppress(GCError):  # which each variant then reports
            constants = accepted_names(read_module(path.read_bytes())).constants
            names = [name for name in names if name in constants]
    chosen = combinations(settings, names, names)
    return FileVerdict({variant_name(values): _check_binary(path, each) for values, each in chosen}, set(names))


def _check_binary(path: Path, settings: Settings) -> ShaderVerdict:
    """Checks one variant of a .spv file. Lines are those of the file's debug information, if it has any."""
    lineless = Source("\n", ((str(path), 1),))
    try:
        module = read_module(path.read_bytes(), settings.launch.constants)
    except UnsupportedError as error:
        return ShaderVerdict([without_module(lineless, error)])
    except InvalidArgumentError as error:
        raise ShaderError(str(error)) from None
    module.is_vulkan = True
    source = source_of(module, path)
    verdict = _check_module(module, source, settings, None)
    if source == lineless:
        verdict.coverage = Coverage()
        verdict.notes.append("it names no source lines, so none are counted; compile it with -g")
    return verdict


def _text_verdict(path: Path, given: Settings) -> FileVerdict:
    own = own_settings(path)
    shaders = variants(path, given, own)
    verdicts = {variant.name: _check_text(variant.source, variant.settings) for variant in shaders}
    names = [verdict.names for verdict in verdicts.values()]
    varied = set(shaders[0].values)
    with blaming_comments():
        refuse_unvaried(own.each.keys() & given.over(own).each.keys(), varied)
        if all(names):
            refuse_unknown_names(own.launch, list(filter(None, names)))
    return FileVerdict(verdicts, varied, own.ignore)


def _check_text(written: Source, settings: Settings) -> ShaderVerdict:
    source = with_version_first(written) if is_es(written) else written
    findings = []
    if source is not written:
        findings.append(Finding.at(source, 1, "compile", "#version must be the first line in GLSL ES"))

    constants = tuple(settings.launch.constants.items())
    dialect, errors = compile_findings(source)
    if dialect is None or errors:
        return ShaderVerdict(findings + errors)
    try:
        module = load_module(source, dialect, constants)
    except (ShaderError, UnsupportedError) as error:
        return ShaderVerdict([*findings, without_module(source, error)])
    verdict = _check_module(module, source, settings, dialect)
    verdict.findings[:0] = findings
    return verdict


def compile_findings(source: Source) -> tuple[Dialect | None, list[Finding]]:
    """Returns the shader's dialect, and its violations of the language."""
    dialect = dialect_of(source)
    if dialect is None:
        version = VERSION.search(source.text)
        line = source.text.count("\n", 0, version.start()) + 1 if version else 1
        message = (
            "a compute shader must begin with #version 310 es, or 430 or later; for a host's lines, see --preamble"
        )
        return None, [Finding.at(source, line, "compile", message)]
    if dialect is Dialect.DESKTOP and compiles_only_for_vulkan(source.text):
        return Dialect.VULKAN, []
    errors = language_errors(source.text, dialect is Dialect.VULKAN)
    findings: dict[int, Finding] = {}  # later errors on a line follow from the first
    for line, message in errors:
        lacks_size = "gl_WorkGroupSize" in message and "local_size_" not in preprocess(source.text)
        findings.setdefault(
            line, missing_local_size(source, line) if lacks_size else Finding.at(source, line, "compile", message)
        )
    return dialect, list(findings.values())


def _check_module(module: Module, source: Source, settings: Settings, dialect: Dialect | None) -> ShaderVerdict:
    """Checks the limits, and then makes the checked run. A binary has no `dialect`."""
    launch = settings.launch
    module = with_local_size(module, launch)
    name = settings.profile or ("es31-min" if module.is_es else TYPICAL)
    profile = settings.device if name == DEVICE and settings.device else profile_named(name, module.is_vulkan)
    profile = profile.with_limits(settings.limits)
    findings = check_limits(module, source, f"{name} with --limit" if settings.limits else name, launch, profile)
    if dialect and lacks_local_size(module, source):
        findings.insert(0, missing_local_size(source, 1))
    for_driver = (dialect, source) if dialect and not findings else None
    verdict = ShaderVerdict(findings, accepted_names(module), for_driver)
    if launch.local_size not in (None, module.local_size):
        size = shape_text(module.local_size)
        verdict.notes.append(f"its local size is {size}, as --local-size changes no size that it fixes")
    if any(finding.rule == "group-count" and settings.keeps(finding) for finding in findings):
        return verdict

    result = checked_run(module, source, launch, profile.subgroup_sizes)
    findings += result.findings
    verdict.ran = bool(result.lines) and not any(finding.rule == "unsupported" for finding in result.findings)
    verdict.coverage = Coverage.of(source, result.lines if verdict.ran else (), result.code_lines)
    verdict.printed = result.printed
    verdict.notes += [f"checked with {phrase}" for phrase in result.invented]
    return verdict
