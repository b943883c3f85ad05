"""What every model format provides."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..core.errors import UnsupportedError, printable
from ..core.types import Spec
from ..graph.builder import InputReader
from ..graph.graph import Graph


@dataclass(frozen=True)
class TensorDescription:
    """An input or output as the file declares it. A dynamic size is None or a name; an unknown rank is shape None."""

    name: str
    shape: tuple[int | str | None, ...] | None
    dtype: np.dtype

    @property
    def is_static(self) -> bool:
        return self.shape is not None and all(isinstance(n, int) for n in self.shape)

    def __str__(self) -> str:
        sizes = "..." if self.shape is None else ", ".join("?" if n is None else str(n) for n in self.shape)
        return printable(f"{self.name}: {self.dtype}[{sizes}]")


class Importer(ABC):
    inputs: list[TensorDescription]
    outputs: list[TensorDescription]
    weight_files: Sequence[Path] = ()  # beside the model's own

    @abstractmethod
    def unsupported(self) -> Iterable[tuple[str, str]]:
        """What gcrt lacks, each with the name of a node that needs it. Needs neither shapes nor a GPU."""

    @abstractmethod
    def build(self, inputs: Sequence[Spec], read_input: InputReader) -> Graph:
        """The graph for inputs of these shapes. `read_input` gives the values of an input on which a shape depends."""

    def require_supported(self) -> None:
        nodes: dict[str, list[str]] = defaultdict(list)
        for lack, node in self.unsupported():
            nodes[lack].append(node)
        if nodes:
            lines = (
                f"{lack} (node {', '.join(names[:5])}{f' and {len(names) - 5} more' if len(names) > 5 else ''})"
                for lack, names in nodes.items()
            )
            listed = "".join(f"\n  {printable(line)}" for line in lines)
            raise UnsupportedError(
                f"the model needs what gcrt lacks:{listed}\nExport it without these; docs/operators.md lists what runs."
            )
