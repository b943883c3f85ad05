"""Every operator's examples as small graphs, for tests and the validator."""

import importlib
import inspect
import pkgutil
from collections.abc import Iterator
from itertools import combinations, product

import numpy as np

from ..core.sizes import agree, symbol
from ..core.symbols import Symbols
from ..core.types import Spec
from . import ops
from .graph import Graph
from .nodes import Tensor, constant
from .ops.op import Example


def example_graphs(sizes_vary: bool = False) -> Iterator[tuple[Graph, list[np.ndarray]]]:
    """Yield each example as a graph, with values for its inputs. With `sizes_vary`, the shapes are hints."""
    for kind in _operators():
        for number, example in enumerate(kind.examples()):
            yield example_graph(example, number, sizes_vary)


def example_graph(example: Example, number: int, sizes_vary: bool = False) -> tuple[Graph, list[np.ndarray]]:
    op, arrays, constants = example
    graph = Graph(number, f"{type(op).__name__}-{number}")
    graph.symbols = Symbols() if sizes_vary else None
    inputs = [
        constant(array) if i in constants else graph.add_input(f"x{i}", _spec(array, graph.symbols))
        for i, array in enumerate(arrays)
    ]
    if sizes_vary:
        _tie_equal_sizes(inputs)
    for output in graph.add_node(graph.name(), op, *inputs):
        graph.add_output(output)
    return graph, [array for i, array in enumerate(arrays) if i not in constants]


def _spec(array: np.ndarray, symbols: Symbols | None) -> Spec:
    sizes = [symbol(symbols, size, least=1)[1] if symbols and size > 1 else size for size in array.shape]
    return Spec(tuple(sizes), array.dtype)


def _tie_equal_sizes(inputs: list[Tensor]) -> None:
    """Make equal sizes of different inputs one symbol, as the surrounding nodes of a model would."""
    for first, second in combinations(inputs, 2):
        for a, b in product(first.shape, second.shape):
            agree(a, b)


def _operators() -> Iterator[type[ops.Op]]:
    for info in pkgutil.iter_modules(ops.__path__, f"{ops.__name__}."):
        for _, kind in inspect.getmembers(importlib.import_module(info.name), inspect.isclass):
            if kind.__module__ == info.name and issubclass(kind, ops.Op) and not inspect.isabstract(kind):
                yield kind
