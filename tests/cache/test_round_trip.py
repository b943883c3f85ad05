"""What comes back from the cache gives the very bytes that a fresh compile gives."""

import numpy as np
import pytest
from helpers import is_from_cache
from random_graphs import RandomGraph

import gcrt
from gcrt.cache.folder import Folder
from gcrt.cache.models import CachedModel
from gcrt.compiled.conditions import Conditions
from gcrt.compiled.config import GraphConfig
from gcrt.compiler.compiling import compile_graph
from gcrt.compiler.examples import example_graphs
from gcrt.executor.plan import Plan


def as_bytes(arrays):
    return [(array.dtype, array.shape, array.tobytes()) for array in arrays]


@pytest.mark.parametrize(("graph", "inputs"), [pytest.param(*case, id=case[0].name()) for case in example_graphs()])
def test_every_operators_examples(graph, inputs, cache, es31_min):
    compiled = compile_graph(graph, es31_min.device, GraphConfig())
    CachedModel(Folder.of_user(), "file", None).store(
        es31_min.device, {}, Conditions((), compiled.size_rules), compiled
    )
    ((_, stored),) = CachedModel(Folder.of_user(), "file", None).graphs_for(es31_min.device, {})
    assert stored._replace(constants=()) == compiled._replace(constants=())
    assert as_bytes(Plan(es31_min, stored).run(inputs)) == as_bytes(Plan(es31_min, compiled).run(inputs))


@pytest.mark.parametrize("seed", range(0, 40, 2))
def test_random_graphs(seed, cache, tmp_path):
    graph = RandomGraph(seed)
    (path := tmp_path / "model").write_bytes(graph.model())
    fresh, _, cached = (gcrt.load(path, cache=use) for use in (False, True, True))
    assert is_from_cache(cached)
    assert as_bytes(cached.run(graph.feeds).values()) == as_bytes(fresh.run(graph.feeds).values())
    np.testing.assert_equal(cached.outputs, fresh.outputs)
