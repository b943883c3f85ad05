"""What any backend makes of a graph."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...compiler.graph import Graph


class Executable(ABC):
    """A graph that a backend has compiled. Its `graph` is the one that runs, after the backend's passes."""

    graph: Graph

    @abstractmethod
    def run(self, inputs: Sequence[Any]) -> list[np.ndarray]:
        """Return the outputs as new arrays. `inputs` have the graph's shapes and types."""
