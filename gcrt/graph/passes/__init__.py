"""Rewrites of a graph. Each is a function that changes the graph in place and keeps its results."""

from ...gl.limits import Limits
from ..config import GraphConfig
from ..graph import Graph
from .folding import fold_constants, remove_unused
from .fusion import fuse


def optimize(graph: Graph, limits: Limits, config: GraphConfig) -> Graph:
    """A copy of `graph` after every pass."""
    graph = graph.copy()
    remove_unused(graph)
    fold_constants(graph)
    if config.use_fusion:
        fuse(graph, limits)
    return graph
