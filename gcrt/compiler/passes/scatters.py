"""Wide rows that are added into a tensor are sorted by their targets, except on a discrete GPU.

A `Deposit` takes several atomics and four words of memory for each element, where sorting costs once for each row.
"""

from ...core.sizes import hint, same
from ...core.types import F32, I32
from ...gl.limits import Device
from ..builder import Builder
from ..graph import Graph
from ..nodes import Node, Tensor
from ..ops import Deposit, Scatter
from .rewriting import rewrite

_WIDE_ROW = 32  # elements


def sort_scattered_rows(graph: Graph, device: Device) -> None:
    if not device.family.is_discrete and any(map(_adds_wide_rows, graph.nodes())):
        rewrite(graph, [_sorted])


def _adds_wide_rows(node: Node) -> bool:
    if node.op != Deposit(0, "add"):
        return False
    x, indices, _ = node.inputs
    return x.dtype == F32 and x.rank == 2 and same(indices.shape[1], 1) and hint(x.shape[1]) >= _WIDE_ROW


def _sorted(b: Builder, node: Node) -> Tensor | None:
    if not _adds_wide_rows(node):
        return None
    x, indices, updates = node.inputs
    rows = b.gather_nd(b.iota(x.shape[0], I32), indices)  # which also checks the range
    targets, order = b.top_k(rows, rows.shape[0], largest=False)
    return b.add(Scatter("add"), x, targets, b.gather(updates, order))
