"""What a caller may choose about how a graph is compiled."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from ..core.errors import require

PRECISIONS = ("f32", "f16")


@dataclass
class GraphConfig:
    """The options for compiling a graph. The first four are those of the Arm Compute Library.

    With `use_function_memory_manager`, operators share their scratch memory. With `use_transition_memory_manager`,
    tensors that are never live together share memory. `use_tuner` must stay off, as `gcrt tune` is a step of its own.
    `num_threads` is for a backend that runs on the CPU. `use_fusion` turns on the passes that merge nodes.

    `precision` is "f32", or "f16" to store weights and feature maps as halves. `keep_float32` then names the nodes
    whose weights and results stay float32.
    """

    use_function_memory_manager: bool = True
    use_transition_memory_manager: bool = True
    use_tuner: bool = False
    num_threads: int = -1
    use_fusion: bool = True
    precision: str = "f32"
    keep_float32: Sequence[str] = ()

    def __post_init__(self) -> None:
        require(self.precision in PRECISIONS, f"precision is {self.precision!r}; choose 'f32' or 'f16'")
        self.keep_float32 = node_names(self.keep_float32)


def node_names(given: Any) -> tuple[str, ...]:
    """Return a caller's `keep_float32`, which is one name or several, as a tuple."""
    is_several = isinstance(given, Iterable) and not isinstance(given, str)
    names = tuple(given) if is_several else (given,)
    require(all(isinstance(name, str) for name in names), f"keep_float32 is {given!r}; give the names of nodes")
    return names
