"""Translators of control flow, which is settled on the host: branches are chosen and loops unrolled."""

from ...core.errors import require
from ...graph.graph import Tensor
from .builder import TFLiteBuilder
from .registry import translates


def _holds(b: TFLiteBuilder, conditions: list[Tensor]) -> bool:
    require([x.spec.size for x in conditions] == [1], "a condition must be a single value")
    return bool(b.value(conditions[0]).item())


@translates("IF", stored=True)
def branch(
    b: TFLiteBuilder, condition: Tensor, *inputs: Tensor, then_subgraph_index: int, else_subgraph_index: int
) -> list[Tensor]:
    return b.call(then_subgraph_index if _holds(b, [condition]) else else_subgraph_index, inputs)


@translates("WHILE", stored=True)
def loop(b: TFLiteBuilder, *inputs: Tensor, cond_subgraph_index: int, body_subgraph_index: int) -> list[Tensor]:
    state = list(inputs)
    while _holds(b, b.call(cond_subgraph_index, state)):
        state = b.call(body_subgraph_index, state)
    return state


@translates("STABLEHLO_COMPOSITE", stored=True)
def composite(b: TFLiteBuilder, *inputs: Tensor, decomposition_subgraph_index: int) -> list[Tensor]:
    return b.call(decomposition_subgraph_index, inputs)
