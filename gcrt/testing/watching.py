"""The observers that send each dispatch through the checked run, for --gc-sanitize and --gc-coverage."""

import warnings

import pytest

from ..core.errors import InvalidArgumentError
from ..runtime.steps import Step
from ..validate.dispatch import faults_of, interpret_step
from ..validate.report import as_text
from .interpreted import note_coverage, show_printed
from .runner import LABEL


def sanitize(step: Step) -> None:
    """Fails the test on a finding. That happens before the dispatch, which might hang or crash the driver."""
    __tracebackhide__ = True
    result = interpret_step(step)
    note_coverage(step.kernel.source, result)
    if step.kernel.label != LABEL:  # which has printed already
        show_printed(result)
    if findings := faults_of(result, step.kernel.source):
        pytest.fail(f"--gc-sanitize: {step.kernel!r}\n{as_text(findings)}", pytrace=False)


def measure(step: Step) -> None:
    """Records a dispatch's coverage, and never fails the test."""
    if step.kernel.source.is_builtin:
        return
    try:
        result = interpret_step(step)
    except InvalidArgumentError as error:
        warnings.warn(f"--gc-coverage leaves out {step.kernel!r}: {error}", stacklevel=1)
        return
    note_coverage(step.kernel.source, result)
    if stops := [finding for finding in result.findings if finding.rule in ("unsupported", "step-limit")]:
        warnings.warn(f"--gc-coverage is incomplete: {as_text(stops)}", stacklevel=1)
