"""Findings as text for people, and as JSON and SARIF for CI."""

import json
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from urllib.parse import quote

from ..core.errors import printable
from .findings import RULES, Finding


def as_text(findings: Sequence[Finding]) -> str:
    lines = []
    for finding in findings:
        lines.append(f"{finding.file}:{finding.line}: {finding.severity}: {finding.message} [{finding.rule}]")
        if finding.code:
            lines.append(f"    {finding.code.expandtabs(4)}")
    return "\n".join(map(printable, lines))


def as_json(findings: Sequence[Finding]) -> str:
    keys = ("file", "line", "severity", "rule", "message")
    return json.dumps({"findings": [{key: getattr(finding, key) for key in keys} for finding in findings]}, indent=2)


def as_sarif(findings: Sequence[Finding]) -> str:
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
        for finding in findings
    ]
    run = {"tool": {"driver": {"name": "gcrt", "version": version("gcrt"), "rules": rules}}, "results": results}
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return json.dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}, indent=2)


def _uri(path: Path) -> str:
    """Relative to the working folder where possible, which is how code scanning finds a file."""
    if path.is_relative_to(Path.cwd()):
        path = path.relative_to(Path.cwd())
    return path.as_uri() if path.is_absolute() else quote(path.as_posix(), errors="surrogateescape")


FORMATS: dict[str, Callable[[Sequence[Finding]], str]] = {"text": as_text, "json": as_json, "sarif": as_sarif}
