"""What a TFLite model keeps between runs. Each variable becomes one more input, and one more output, of the graph."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from ...compiler.builder import Builder
from ...compiler.graph import Graph
from ...compiler.nodes import Tensor, constant
from ...core.errors import UnsupportedError, require
from ...core.types import Spec
from .flows import operators_within
from .reader import RECURRENT, Entry, Subgraph

Key = Entry | tuple[str, str]  # a recurrent layer's tensor, or a resource's container and name


def variable_names(subgraphs: Sequence[Subgraph]) -> dict[Key, str]:
    """Give each variable a distinct name. A resource has the same name under every signature."""
    names: dict[Key, str] = {}
    for operator in operators_within(subgraphs, subgraphs[0].operators):
        if operator.resource:
            container, name = operator.resource
            names[operator.resource] = f"variable {name!r}{f' of {container!r}' if container else ''}"
        for entry in operator.inputs:
            if entry and entry.is_variable:
                names.setdefault(entry, f"{RECURRENT} {len(names)} ({entry.name})")
    return names


@dataclass
class Initial:
    """The names and first values of a model's variables, which all its segments share."""

    names: dict[Key, str]
    values: dict[Key, np.ndarray] = field(default_factory=dict)  # that a subgraph has given to variables


class Variables:
    """The variables of one segment, with the tensor that each holds at this point of the translation."""

    def __init__(self, graph: Graph, initial: Initial) -> None:
        self.names = initial.names
        self.called_once: set[int] = set()  # the subgraphs that have initialized variables
        self._initial = initial
        self.keys = list(self.names)  # a handle is a position in here
        self._graph = graph
        self._first = dict(initial.values)  # the values after load() and reset()
        self._inputs: dict[Key, Tensor] = {}
        self._current: dict[Key, Tensor] = {}
        self._is_initializing = False

    @contextmanager
    def initializing(self) -> Iterator[None]:
        """Treat what is assigned inside this block as the variables' first values."""
        self._is_initializing = True
        try:
            yield
        finally:
            self._is_initializing = False

    def declare(self, key: Key, first: np.ndarray) -> None:
        """Give a variable its first value, unless it has one already."""
        self._first.setdefault(key, first)

    def is_declared(self, key: Key) -> bool:
        return key in self._first

    def read(self, key: Key) -> Tensor:
        if key in self._current:
            return self._current[key]
        require(key in self._first, f"{self.names[key]} is read before anything is assigned to it")
        return constant(self._first[key]) if self._is_initializing else self._input(key)

    def assign(self, b: Builder, key: Key, x: Tensor) -> None:
        if not self._is_initializing:
            self._current[key] = x
        elif key in self._current or key in self._inputs or not b.is_constant(x):
            raise UnsupportedError(f"{self.names[key]} must get its first value from constants, before it is used")
        else:
            self._first[key] = self._initial.values[key] = b.value(x)

    def finish(self, is_whole: bool) -> None:
        """Add the variables to the graph. Call this after adding the segment's own outputs.

        A variable with no first value is kept only if another segment may read it, which none can if this one
        `is_whole`.
        """
        for key, tensor in self._current.items():
            if key not in self._first and not is_whole:
                self._first[key] = self._initial.values[key] = np.zeros(tuple(map(int, tensor.shape)), tensor.dtype)
            if key in self._first:
                self._input(key)
        for key, before in self._inputs.items():
            after = self._current.get(key, before)
            if after.spec != before.spec:
                raise UnsupportedError(
                    f"{self.names[key]} starts as {before.dtype}{list(before.shape)} and becomes "
                    f"{after.dtype}{list(after.shape)}; a variable must keep its type and shape"
                )
            self._graph.add_variable(self.names[key], self._first[key], before, after)

    def _input(self, key: Key) -> Tensor:
        if key not in self._inputs:
            first = self._first[key]
            self._inputs[key] = self._graph.add_input(self.names[key], Spec(first.shape, first.dtype))
        return self._inputs[key]
