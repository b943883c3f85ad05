"""All the checks, on files and on the shaders of folders."""

import multiprocessing
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from ..core.errors import ShaderError
from ..gl.context import Context
from ..gl.program import Program
from ..runtime.source import Defines, Source
from .findings import Finding
from .frontend.folders import Paths, find_shaders
from .frontend.profiles import GivenLimits, device_profile
from .frontend.settings import Settings
from .frontend.shader import FileVerdict, check_file
from .frontend.variants import merged_findings, refuse_unvaried
from .glsl.dialects import Dialect
from .launch import Launch, refuse_unknown_names
from .report import Report

_FEW_FILES = 4  # fewer are checked before other processes would have started
_MOST_JOBS = 61  # the most processes that Windows can wait for


@dataclass
class Validator:
    """A checker of compute shaders, which finds races, wild indices, undefined values and exceeded limits.

    It does what `gcrt validate` does, and needs `glslangValidator` but no GPU. Create one with the options, then call
    `check`.

    - `profile` names the device limits that a shader must fit: `"es31-min"`, `"v3d"`, `"panfrost"`, `"desktop"`,
      `"desktop-typical"`, `"vulkan-min"` or `"device"`. By default GLSL ES gets the first, and any other language
      `"desktop-typical"`.
    - `defines` maps macros to their values.
    - `launch` is a `Launch`, with what is known of the group counts, buffers and uniforms.
    - `context` is a GL context. If it is given, its driver also compiles each shader whose language it speaks.
    - `include` lists further folders in which `#include` looks.
    - `preamble` is a file with the lines that the host puts before each shader's own.
    - `jobs` is the number of processes that check files side by side.
    - `each` maps macros or specialization constants to lists of values, as in `{"TILE": [4, 8]}`. Every combination is
      checked, up to 256.
    - `limits` changes single limits of the profile, as in `{"blocks": 32}`.
    - `ignore` lists the rules, from `RULES`, whose findings are dropped.
    - `glob` lists patterns of further files to check in folders.
    - With `only_compute=True`, a named file is skipped if it is an include or of another stage, as in a folder.

    After `check`, the attribute `report` is a `Report` of what was found, which lines ran and what was skipped.
    """

    profile: str | None = None
    defines: Defines = field(default_factory=dict)
    launch: Launch = field(default_factory=Launch)
    context: Context | None = None
    include: Sequence[str | PathLike[str]] = ()
    preamble: str | PathLike[str] | None = None
    jobs: int = 1
    each: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    limits: GivenLimits = field(default_factory=dict)
    ignore: Sequence[str] = ()
    glob: Sequence[str] = ()
    only_compute: bool = False
    report: Report = field(default_factory=Report, init=False)

    def __post_init__(self) -> None:
        self.launch = self._settings().launch

    def check(self, paths: Paths, progress: Callable[[int, int], object] = lambda done, total: None) -> list[Finding]:
        """Checks the files, and the shaders in and below the folders, and returns their findings.

        `paths` is one path or several. `progress` is called after each file, with the number done and the total.
        """
        settings = self._settings()
        files, skipped = find_shaders(paths, self.preamble is not None, _listed(self.glob), self.only_compute)
        self.report = Report(shaders=len(files), skipped=skipped)
        names = []
        varied: set[str] = set()
        for done, (path, verdict) in enumerate(zip(files, self._verdicts(files, settings)), 1):
            self._record(path, verdict, replace(settings, ignore=(*settings.ignore, *verdict.ignore)))
            names += [variant.names for variant in verdict.by_variant.values()]
            varied |= verdict.varied
            progress(done, len(files))
        if files and all(names):  # a shader that did not compile might have had any name
            refuse_unknown_names(self.launch, list(filter(None, names)))
            refuse_unvaried(settings.each, varied)
        self.report.findings = list(dict.fromkeys(self.report.findings))
        return self.report.findings

    def _settings(self) -> Settings:
        return Settings(
            self.profile,
            self.defines,
            self.launch,
            list(map(Path, self.include)),
            None if self.preamble is None else Path(self.preamble),
            self.each,
            self.limits,
            _listed(self.ignore),
            device_profile(self.context) if self.context else None,
        ).checked()

    def _verdicts(self, files: list[Path], settings: Settings) -> Iterator[FileVerdict]:
        check = partial(check_file, settings=settings)
        if self.jobs == 1 or len(files) < _FEW_FILES:
            yield from map(check, files)
            return
        with ProcessPoolExecutor(min(self.jobs, len(files), _MOST_JOBS), multiprocessing.get_context("spawn")) as pool:
            yield from pool.map(check, files)

    def _record(self, path: Path, verdict: FileVerdict, settings: Settings) -> None:
        report = self.report
        findings = {}
        for name, variant in verdict.by_variant.items():
            from_driver = (
                _driver_findings(*variant.for_driver, self.context) if self.context and variant.for_driver else []
            )
            findings[name] = list(filter(settings.keeps, variant.findings + from_driver))
            report.coverage.add(variant.coverage)
            report.printed += [f"{line} (with {name})" if name else line for line in variant.printed]
            if not variant.ran:
                report.unchecked.append(f"{path} (with {name})" if name else str(path))
        report.variants += len(findings)
        report.findings += merged_findings(findings)
        report.notes += dict.fromkeys(f"{path}: {note}" for each in verdict.by_variant.values() for note in each.notes)


def _listed(given: Sequence[str]) -> Sequence[str]:
    return [given] if isinstance(given, str) else given


def _driver_findings(dialect: Dialect, source: Source, context: Context) -> list[Finding]:
    if dialect is Dialect.VULKAN or (dialect is Dialect.DESKTOP and context.es):
        return []
    try:
        Program(context, source.text)
    except ShaderError as error:
        message = f"{context.device.name} rejects the shader: {' '.join(str(error).split())}"
        return [Finding.at(source, error.line or 1, "driver", message)]
    return []
