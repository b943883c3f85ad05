"""Every operator's examples as small graphs, for tests and the validator."""

import importlib
import inspect
import pkgutil
from collections.abc import Iterator

import numpy as np

from ..core.types import Spec
from . import ops
from .graph import Graph
from .nodes import constant


def example_graphs() -> Iterator[tuple[Graph, list[np.ndarray]]]:
    """Each graph, of one node, with values for its inputs."""
    for kind in _operators():
        for number, (op, arrays, constants) in enumerate(kind.examples()):
            graph = Graph(number, f"{kind.__name__}-{number}")
            inputs = [
                constant(array) if i in constants else graph.add_input(f"x{i}", Spec(array.shape, array.dtype))
                for i, array in enumerate(arrays)
            ]
            for output in graph.add_node(graph.name(), op, *inputs):
                graph.add_output(output)
            yield graph, [array for i, array in enumerate(arrays) if i not in constants]


def _operators() -> Iterator[type[ops.Op]]:
    for info in pkgutil.iter_modules(ops.__path__, f"{ops.__name__}."):
        for _, kind in inspect.getmembers(importlib.import_module(info.name), inspect.isclass):
            if kind.__module__ == info.name and issubclass(kind, ops.Op) and not inspect.isabstract(kind):
                yield kind
