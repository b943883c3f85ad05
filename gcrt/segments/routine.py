"""What a format says of a graph, so that it can be cut into segments and run."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, MutableMapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..compiler.builder import Builder
from ..compiler.graph import Graph
from ..compiler.host_values import InputReader
from ..core.errors import UnsupportedError
from ..core.types import Shape
from .values import Name, Value

MAX_TRIPS = 10_000  # of one loop


class Flow(NamedTuple):
    """What one node of a routine reads and writes."""

    reads: Sequence[Any]
    writes: Sequence[Any]


class NeedsHost(Exception):
    """The signal that a node cannot be part of a plan, so that the host must `interpret` it."""


class Host(Protocol):
    """The services that an interpreted node can use. None of them computes with a tensor's values."""

    def call(self, routine: "Routine", values: Mapping[Name, Value]) -> list[Value]:
        """Run a routine, and return its outputs."""

    def read(self, value: Value) -> np.ndarray:
        """Wait for the GPU, and return the values."""

    def as_data(self, value: Value) -> Value:
        """Return the same values in a form on which no segment builds, or a loop would compile for every trip."""

    def shape(self, value: Value) -> Shape: ...

    def part(self, value: Value, axis: int, start: int, count: int | None) -> Value:
        """Return `count` elements along `axis`. With no `count`, return one element, without the axis."""

    def join(self, values: Sequence[Value], axis: int, new_axis: bool) -> Value: ...

    def another_trip(self, trips: int) -> bool:
        """Return whether a loop that wants another trip may have it, after so many `trips`."""


class Routine(ABC):
    """Nodes over named values: a model's graph, a branch, or the body of a loop."""

    inputs: Sequence[Name]
    outputs: Sequence[Name]
    flows: Sequence[Flow]  # one for each node

    @abstractmethod
    def builder(self, read_input: InputReader, graph: Graph) -> Builder: ...

    @abstractmethod
    def translate(self, b: Any, index: int, scope: MutableMapping[Any, Any]) -> None:
        """Add the results of node `index` to `scope`, which has all that it reads but the routine's own constants."""

    @abstractmethod
    def look_up(self, b: Any, name: Any, scope: MutableMapping[Any, Any]) -> Any:
        """Return what stands for one of the routine's outputs."""

    @abstractmethod
    def interpret(self, index: int, values: Mapping[Name, Value], host: Host) -> list[Value]:
        """Return the results of a node that raised NeedsHost."""

    def finish(self, b: Any, is_whole: bool) -> None:  # noqa: B027
        """Complete a segment, after its outputs have been added. `is_whole` says that it is the model's only one."""

    def label(self, name: Name) -> str:
        return str(name)

    @cached_property
    def last_reads(self) -> dict[Name, int]:
        """The last node that needs each name."""
        nodes = {name: node for node, flow in enumerate(self.flows) for name in flow.reads}
        return nodes | dict.fromkeys(self.outputs, len(self.flows))


def require_few_trips(trips: int) -> None:
    if trips > MAX_TRIPS:
        raise UnsupportedError(f"the loop takes {trips:,} trips or more; the limit is {MAX_TRIPS:,}")
