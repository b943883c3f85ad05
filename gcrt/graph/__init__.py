"""Graphs of operators: building, optimising and running them."""

from .config import GraphConfig
from .graph import Graph, Node, Tensor

__all__ = ["Graph", "GraphConfig", "Node", "Tensor"]
