"""The report of --gc-coverage."""

from pathlib import Path
from typing import Any

import pytest

from ..core.errors import InvalidArgumentError, printable
from ..validate.coverage import Coverage, require_report_path, short_path


class CoverageFile:
    """A pytest plugin that gathers the lines from xdist's workers, if there are any, and writes them as LCOV."""

    def __init__(self, path: Path) -> None:
        try:
            require_report_path(path, "--gc-coverage")
        except InvalidArgumentError as error:
            raise pytest.UsageError(str(error)) from None
        self.path = path
        self.coverage = Coverage()

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        output = getattr(node, "workeroutput", {})  # a worker that crashed has none
        self.coverage.add(Coverage(output.get("gc_coverage", {})))

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if hasattr(session.config, "workeroutput"):
            session.config.workeroutput["gc_coverage"] = self.coverage.files
        else:
            self.coverage.files = {str(short_path(Path(file))): lines for file, lines in self.coverage.files.items()}
            self.coverage.write(self.path)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.write_line(f"shader coverage: {self.coverage}; written to {self.path}")
        if self.coverage.never_ran():
            terminalreporter.write_line(printable(self.coverage.gaps()))
