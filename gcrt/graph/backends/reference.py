"""Runs a graph with NumPy. It checks the GPU's results; it never stands in for a kernel."""

from collections.abc import Sequence

import numpy as np

from ..graph import Graph


class ReferenceExecutable:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    def run(self, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        values = dict(zip(self.graph.inputs(), inputs))
        for node in self.graph.nodes():
            arrays = [values[t] if t.value is None else t.value for t in node.inputs]
            values.update(zip(node.outputs, node.evaluate(arrays)))
        return [np.array(values[t] if t.value is None else t.value) for t in self.graph.outputs()]
