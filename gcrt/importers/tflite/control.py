"""Translators of variables and of control flow. A branch is chosen, and a loop unrolled, where the host can tell."""

from ...compiler.nodes import Tensor, constant
from ...core.errors import require
from ...core.types import I32
from ...segments.routine import NeedsHost
from .builder import TFLiteBuilder
from .registry import Translators
from .variables import Key

translates = Translators()


def _holds(b: TFLiteBuilder, conditions: list[Tensor]) -> bool:
    require([x.spec.size for x in conditions] == [1], "a condition must be a single value")
    return bool(b.scalar(conditions[0]))


@translates("IF", stored=True)
def branch(
    b: TFLiteBuilder, condition: Tensor, *inputs: Tensor, then_subgraph_index: int, else_subgraph_index: int
) -> list[Tensor]:
    return b.call(then_subgraph_index if _holds(b, [condition]) else else_subgraph_index, inputs)


@translates("WHILE", stored=True)
def loop(b: TFLiteBuilder, *inputs: Tensor, cond_subgraph_index: int, body_subgraph_index: int) -> list[Tensor]:
    state = list(inputs)
    while all(map(b.is_constant, conditions := b.call(cond_subgraph_index, state))):
        if not _holds(b, conditions):
            return state
        state = b.call(body_subgraph_index, state)
    raise NeedsHost


@translates("STABLEHLO_COMPOSITE", stored=True)
def composite(b: TFLiteBuilder, *inputs: Tensor, decomposition_subgraph_index: int) -> list[Tensor]:
    return b.call(decomposition_subgraph_index, inputs)


@translates("CALL_ONCE", stored=True)
def call_once(b: TFLiteBuilder, *, init_subgraph_index: int) -> None:
    """The subgraph must give the variables their first values from constants."""
    if init_subgraph_index not in b.variables.called_once:
        b.variables.called_once.add(init_subgraph_index)
        with b.variables.initializing():
            b.call(init_subgraph_index, [])


@translates("VAR_HANDLE", stored=True)
def handle(b: TFLiteBuilder, *, container: str | None = None, shared_name: str | None = None) -> Tensor:
    return constant(b.variables.keys.index((container or "", shared_name or "")), I32)


def _variable_of(b: TFLiteBuilder, handle: Tensor) -> Key:
    is_handle = b.entry(0).is_resource and b.is_constant(handle) and 0 <= b.integer(handle) < len(b.variables.keys)
    require(is_handle, "the first input is not the handle of a variable")
    return b.variables.keys[b.integer(handle)]


@translates("READ_VARIABLE", stored=True)
def read_variable(b: TFLiteBuilder, handle: Tensor) -> Tensor:
    return b.variables.read(_variable_of(b, handle))


@translates("ASSIGN_VARIABLE", stored=True)
def assign_variable(b: TFLiteBuilder, handle: Tensor, x: Tensor) -> None:
    """A variable keeps its type and shape."""
    b.variables.assign(b, _variable_of(b, handle), x)
