"""Seeded graphs of many nodes give exactly what onnxruntime does."""

import numpy as np
import pytest
from random_graphs import RandomGraph

import gcrt


@pytest.mark.parametrize("seed", range(40))
def test_random_graph(seed, es31_min):
    graph = RandomGraph(seed)
    with gcrt.load(graph.model(), scheduler=es31_min if seed % 2 else None) as model:
        for name, got in model.run(graph.feeds).items():
            np.testing.assert_array_equal(got, graph.values[name], err_msg=f"{name} of {graph.nodes}", strict=True)
