"""The report of --gc-coverage."""

from pathlib import Path
from typing import Any

import pytest

from ..validate.coverage import Coverage, short_path


class CoverageFile:
    """A pytest plugin that gathers the lines from xdist's workers, if there are any, and writes them as LCOV."""

    def __init__(self, path: Path) -> None:
        if path.is_dir() or not path.parent.is_dir():
            raise pytest.UsageError(f"--gc-coverage cannot write {path}; name a file in a folder that exists")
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
            files = {str(short_path(Path(file))): lines for file, lines in self.coverage.files.items()}
            Coverage(files).write(self.path)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.write_line(f"shader coverage: {self.coverage}; written to {self.path}")
