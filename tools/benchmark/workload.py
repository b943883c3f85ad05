"""The description of a workload. A process whose start is timed imports this file, so it uses no library."""

import re
from pathlib import Path
from typing import NamedTuple

ARCHITECTURES, OPERATORS = "Architectures", "Single operators"
QUANTIZED = ("gcrt4", "gcrt8")  # the runtimes that have a file of their own
_SECTIONS = {"network": ARCHITECTURES, "operator": OPERATORS, "series": "Sizes that vary", "kernel": "Kernels"}


class Workload(NamedTuple):
    """One row of the report: what gcrt runs, and which other runtimes run it too."""

    name: str
    kind: str  # "network", "file", "series", "operator", "kernel" or "image"
    source: str  # the name of the network, file, series, operator or function
    peers: tuple[str, ...]
    shape: tuple[int, ...] = ()
    keeps_state: bool = False  # whether gcrt keeps the key cache on the GPU
    takes_frames: bool = False

    @property
    def section(self) -> str:
        if self.kind == "image" or self.takes_frames:
            return "Cameras and images"
        return _SECTIONS.get(self.kind, "Public models")

    def file(self, folder: Path, suffix: str) -> Path:
        words = re.findall(r"\w+", self.source.split(".")[0], re.ASCII)
        return folder / ("_".join([*words, *map(str, self.shape)]) + suffix)

    def expected_file(self, folder: Path, runtime: str) -> Path:
        return self.file(folder, f".{runtime}.outputs.npz" if runtime in QUANTIZED else ".outputs.npz")

    def model_file(self, folder: Path) -> Path:
        return self.file(folder, Path(self.source).suffix or ".onnx")
