"""What a run of the validator found: as text for people, and as JSON and SARIF for CI."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

from .. import __version__
from ..core.errors import printable
from .coverage import Coverage
from .findings import RULES, Finding


@dataclass
class Report:
    """The findings of one `Validator.check`, with a record of how much it saw.

    - `findings` is the list of each `Finding`.
    - `shaders` counts the files that were checked, and `variants` their variants in all.
    - `unchecked` names the variants that could not be interpreted to their end.
    - `skipped` maps each file that was passed over to the reason.
    - `coverage` has the lines that ran. It offers the counts `ran` and `total`, and `write(path)` for LCOV.
    - `printed` has the lines from `debugPrintfEXT`.
    - `notes` are further remarks, such as which values were invented.
    """

    findings: list[Finding] = field(default_factory=list)
    shaders: int = 0
    variants: int = 0
    unchecked: list[str] = field(default_factory=list)
    skipped: dict[Path, str] = field(default_factory=dict)
    coverage: Coverage = field(default_factory=Coverage)
    printed: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def remarks(self) -> list[str]:
        """Returns lines on what the findings leave unsaid: notes, skipped files and the code that never ran."""
        remarks = [
            *self.notes,
            *(f"skipped {path}: {reason}" for path, reason in self.skipped.items()),
            *(f"unchecked, as it did not run: {name}" for name in self.unchecked),
        ]
        if self.coverage.never_ran():
            remarks.append(self.coverage.gaps())
        return remarks

    def summary(self) -> str:
        """Returns one line, such as "12 shaders: no findings; 41 of 44 lines ran; 3 files skipped"."""
        has_variants = self.variants > self.shaders
        subject = counted(self.shaders, "shader") + (f" in {self.variants} variants" if has_variants else "")
        parts = [f"{subject}: {self.tally()}", str(self.coverage)]
        if self.unchecked:
            parts.append(f"{counted(len(self.unchecked), 'variant' if has_variants else 'shader')} unchecked")
        if self.skipped:
            parts.append(f"{counted(len(self.skipped), 'file')} skipped")
        return "; ".join(parts)

    def tally(self) -> str:
        """Returns the counts of the findings, such as "1 error, 0 warnings"."""
        errors = sum(finding.severity == "error" for finding in self.findings)
        warnings = len(self.findings) - errors
        return f"{counted(errors, 'error')}, {counted(warnings, 'warning')}" if self.findings else "no findings"


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def as_text(findings: Sequence[Finding], printed: Sequence[str] = ()) -> str:
    lines = list(printed)
    for finding in findings:
        lines.append(f"{finding.file}:{finding.line}: {finding.severity}: {finding.message} [{finding.rule}]")
        if finding.code:
            lines.append(f"    {finding.code.expandtabs(4)}")
    return "\n".join(map(printable, lines))


def as_json(report: Report) -> str:
    keys = ("file", "line", "severity", "rule", "message")
    findings = [{key: getattr(finding, key) for key in keys} for finding in report.findings]
    return json.dumps({"findings": findings, **_extent(report), "printed": report.printed}, indent=2)


def _extent(report: Report) -> dict[str, Any]:
    """Returns how much the run saw, as JSON values."""
    coverage = report.coverage
    never_ran = [stretch._asdict() for stretch in coverage.never_ran()]
    return {
        "shaders": report.shaders,
        "lines": {"ran": coverage.ran, "total": coverage.total, "never_ran": never_ran},
        "unchecked": report.unchecked,
        "skipped": [{"file": str(path), "reason": reason} for path, reason in report.skipped.items()],
        "notes": report.notes,
    }


def as_sarif(report: Report) -> str:
    rules = [{"id": rule, "shortDescription": {"text": text}} for rule, text in RULES.items()]
    results = [
        {
            "ruleId": finding.rule,
            "level": finding.severity,
            "message": {"text": finding.message},
            "locations": [
                {
                    "physicalLocation": {
                        "artifactLocation": {"uri": _uri(Path(finding.file))},
                        "region": {"startLine": finding.line},
                    }
                }
            ],
        }
        for finding in report.findings
    ]
    tool = {"driver": {"name": "gcrt", "version": __version__, "rules": rules}}
    run = {"tool": tool, "results": results, "properties": _extent(report)}
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return json.dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}, indent=2)


def _uri(path: Path) -> str:
    """Returns a URI relative to the working folder where possible, which is how code scanning finds a file."""
    if path.is_relative_to(Path.cwd()):
        path = path.relative_to(Path.cwd())
    return path.as_uri() if path.is_absolute() else quote(path.as_posix(), errors="surrogateescape")


FORMATS: dict[str, Callable[[Report], str]] = {
    "text": lambda report: as_text(report.findings, report.printed),
    "json": as_json,
    "sarif": as_sarif,
}
