"""Which lines of the shaders' files ran in checked runs."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from ..core.errors import require
from ..runtime.source import GENERATED, Source

_NAMED_STRETCHES = 3


class Stretch(NamedTuple):
    """Lines of code that never ran, with none between them that did."""

    file: str
    first: int
    last: int
    lines: int  # those that hold code

    def __str__(self) -> str:
        return f"{self.file}:{self.first}" + (f"-{self.last}" if self.last > self.first else "")


@dataclass
class Coverage:
    """A record of each file's lines that hold code, and of whether each ran."""

    files: dict[str, dict[int, bool]] = field(default_factory=dict)

    @staticmethod
    def of(source: Source, lines: Collection[int], code_lines: Collection[int]) -> "Coverage":
        """Returns the coverage of one run. Both `lines`, which ran, and `code_lines` count in the assembled text."""
        by_origin: dict[str, dict[int, bool]] = {}
        for line, (file, number) in enumerate(source.origins, 1):
            if line in code_lines and file != GENERATED:
                known = by_origin.setdefault(file, {})
                known[number] = known.get(number, False) or line in lines
        coverage = Coverage()
        for file, known in by_origin.items():
            coverage.add(Coverage({str(short_path(Path(file))): known}))
        return coverage

    def add(self, other: "Coverage") -> None:
        """Merges `other` into this record. A line ran if it ran in either."""
        for file, lines in other.files.items():
            known = self.files.setdefault(file, {})
            for number, ran in lines.items():
                known[number] = known.get(number, False) or ran

    @property
    def ran(self) -> int:
        """The number of lines that ran."""
        return sum(sum(lines.values()) for lines in self.files.values())

    @property
    def total(self) -> int:
        """The number of lines that hold code."""
        return sum(map(len, self.files.values()))

    def __str__(self) -> str:
        return f"{self.ran} of {self.total} lines ran"

    def never_ran(self) -> list[Stretch]:
        """Returns the stretches of code that never ran, the longest first."""
        return sorted(self._stretches(), key=lambda stretch: -stretch.lines)

    def gaps(self) -> str:
        """Returns a line that names the longest stretches that never ran."""
        stretches = self.never_ran()
        unnamed = len(stretches) - _NAMED_STRETCHES
        rest = f" and {unnamed} more" if unnamed > 0 else ""
        return f"never ran: {', '.join(map(str, stretches[:_NAMED_STRETCHES]))}{rest}"

    def _stretches(self) -> Iterator[Stretch]:
        for file, lines in self.files.items():
            for ran, neighbours in groupby(sorted(lines), lines.get):
                if not ran:
                    numbers = list(neighbours)
                    yield Stretch(file, numbers[0], numbers[-1], len(numbers))

    def write(self, path: str | PathLike[str]) -> None:
        """Writes an LCOV file. Its readers open every source, so a shader that has no file is left out."""
        records = []
        for file, lines in sorted(self.files.items()):
            if Path(file).is_file():
                counts = [f"DA:{number},{int(ran)}" for number, ran in sorted(lines.items())]
                records += [f"SF:{file}", *counts, f"LF:{len(lines)}", f"LH:{sum(lines.values())}", "end_of_record"]
        text = "".join(f"{record}\n" for record in records)
        Path(path).write_text(text, encoding="utf-8", errors="surrogateescape", newline="\n")


def require_report_path(path: Path, option: str) -> None:
    """Raises unless a report can go there. If its name is forgotten, the option takes a shader's or a test's."""
    require(
        path.parent.is_dir() and not path.is_dir(), f"{option} cannot write {path}; name a file in a folder that exists"
    )
    if path.is_file():
        with path.open("rb") as file:
            is_report = file.read(3) in (b"", b"SF:", b"TN:")
        require(
            is_report, f"{option} would overwrite {path}, which is no report; name one, as in {option}=shaders.info"
        )


def short_path(path: Path) -> Path:
    """Returns one name for a file, however it was reached. It is relative if the file is below the working folder."""
    path, here = path.resolve(), Path.cwd().resolve()
    return path.relative_to(here) if path.is_relative_to(here) else path
