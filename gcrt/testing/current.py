"""What the plugin tells `run_shader` about the present run of pytest."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..validate.coverage import Coverage

folders: list[Path] = []  # where the running test's shaders are looked up
coverage: "Coverage | None" = None  # of all checked runs so far, under --gc-coverage
