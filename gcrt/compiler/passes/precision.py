"""Which tensors are stored as halves, by default and under `precision="f16"`."""

import difflib
import math
from collections.abc import Collection, Iterator

import numpy as np

from ...core.deferred import extremes
from ...core.errors import InvalidArgumentError
from ...core.types import F16, F32
from ...gl.limits import Device
from ..graph import Graph
from ..nodes import Node, Tensor
from ..ops import Conv, Deposit, Fused, Normalize, Op, Pad, Pointwise, Resample, Scatter, Softmax
from ..ops.attention import Attention
from ..ops.chained import Separable
from ..ops.prepared import RowProduct
from .blocks import blocks_beyond
from .editing import split_inputs
from .moves import fills, only_moves, only_rearranges
from .positions import LAYERS, positions

_HALF = np.finfo(F16)
_HALF_MAX = float(_HALF.max)


def require_known_nodes(names: Collection[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            nearest = difflib.get_close_matches(str(name), known, cutoff=0)
            raise InvalidArgumentError(
                f"keep_float32 names {name!r}, but there is no such node; the nearest: {nearest}"
            )


def declared_halves(graph: Graph) -> set[Tensor]:
    """Return the float16 tensors that are stored as such: the graph's weights and interface, and what is only moved.

    Any other is stored as float32, so that it cannot overflow between two nodes.
    """
    constants = {tensor for tensor in graph.tensors() if tensor.value is not None and tensor.value.dtype == F16}
    weights = {tensor for tensor in _main_operands(graph) if tensor.dtype == F16 and _is_weights(tensor)}
    if weights:  # those that folding computed
        weights -= positions(graph)
    inputs = {tensor for tensor in graph.inputs() if tensor.dtype == F16}
    halves = inputs | constants | weights

    caches = set(inputs)  # an input with new parts, which nodes read where the caller gets it
    for node in graph.nodes():
        if only_rearranges(node.op) and halves.issuperset(node.inputs):
            halves.update(node.outputs)
        if (only_moves(node.op) or isinstance(node.op, Scatter | Deposit)) and not caches.isdisjoint(node.inputs):
            caches.update(node.outputs)

    consumers = graph.consumers()
    halves.update(t for t in graph.outputs() if t.dtype == F16 and t.producer and (t in caches or t not in consumers))
    moves_to_halves: set[Node] = set()
    for node in reversed(graph.nodes()):
        result = node.outputs[0]
        if result.dtype == F16 and result in consumers and consumers[result] <= moves_to_halves:
            halves.add(result)
        if only_rearranges(node.op) and result in halves:
            moves_to_halves.add(node)
    return halves


def half_tensors(graph: Graph, device: Device, keep_float32: Collection[str] = ()) -> set[Tensor]:
    """Return the weights and computed tensors that "f16" narrows: all that can do without float32."""
    kept = set(keep_float32)
    wide = {*graph.inputs(), *graph.outputs(), *_masks(graph), *_beyond_halves(graph), *_statistics(graph)}
    wide |= positions(graph)
    for node in graph.nodes():
        op = node.op.core
        if op.statistic:
            wide.update(t for t in node.inputs if not _is_feature_map(t))
        if isinstance(op, RowProduct) and op.epsilon is not None:
            wide.add(node.inputs[0])
        if not kept.isdisjoint(node.sources):
            wide.update(node.outputs, (tensor for tensor in node.inputs if tensor.value is not None))
        if not only_rearranges(node.op) and blocks_beyond(device, node.op, node.inputs, reserved=1):
            wide.update(node.outputs)  # no block is left to report an overflow

    # A tensor that is only moved keeps its type, so that the move can be a view.
    moves = [node for node in graph.nodes() if only_rearranges(node.op)]
    for node in reversed(moves):
        if node.outputs[0] in wide:
            wide.update(t for t in _variables(node) if not _is_feature_map(t))
    for node in moves:
        if not wide.isdisjoint(_variables(node)):
            wide.update(node.outputs)

    computed = {tensor for node in graph.nodes() for tensor in node.outputs if tensor.dtype in (F16, F32)}
    weights = {tensor for tensor in _main_operands(graph) - wide if _is_weights(tensor)}
    return (computed - wide) | weights


def _statistics(graph: Graph) -> set[Tensor]:
    """Return the results of operators that are statistics, and what is made of those alone, element by element.

    A norm's results are features of ordinary size, which the next product can then multiply as halves.
    """
    found: set[Tensor] = set()
    for node in graph.nodes():
        is_statistic = node.op.core.statistic and not isinstance(node.op.core, Normalize)
        if is_statistic or (_rearranges_or_maps(node) and found.issuperset(_variables(node))):
            found.update(node.outputs)
    return found


def _main_operands(graph: Graph) -> set[Tensor]:
    """Return the inputs that may be weights: not the operands of a formula, a move or a statistic."""
    found: set[Tensor] = set()
    for node in graph.nodes():
        if not (node.op.core.statistic or _rearranges_or_maps(node)):
            own, _ = split_inputs(node)
            found.update(own)
    return found


def _masks(graph: Graph) -> set[Tensor]:
    """Return what is added to a softmax's scores, or chosen in their place. It may hold float32's lowest value."""
    found: set[Tensor] = set()
    for node in reversed(graph.nodes()):
        if isinstance(node.op.core, Softmax):
            found.add(node.inputs[0])
        if isinstance(node.op.core, Attention):
            found.update(node.inputs[3:])
        if not found.isdisjoint(node.outputs):
            found.update(_passed_on(node))
    return {tensor for tensor in found if tensor.value is None and not _is_feature_map(tensor)}


def _beyond_halves(graph: Graph) -> set[Tensor]:
    """Return the tensors into which a constant that no half can hold finds its way."""
    found: set[Tensor] = set()
    for node in graph.nodes():
        operands = _passed_on(node)
        constants = [tensor.value for tensor in operands if tensor.value is not None and tensor.value.dtype == F32]
        numbers = [*_own_numbers(node.op), *(end for values in constants for end in extremes(values))]
        if not found.isdisjoint(operands) or any(_HALF_MAX < abs(number) < math.inf for number in numbers):
            found.update(node.outputs)
    return found


def _passed_on(node: Node) -> list[Tensor]:
    """Return the inputs whose size carries over to the result: all but those of a product or a normalisation."""
    _, of_store = split_inputs(node)
    return of_store if isinstance(node.op.core, LAYERS) else node.inputs


def _own_numbers(op: Op) -> Iterator[float]:
    """Yield the operator's constants, less those that only divide, bound or are compared."""
    if isinstance(op.core, Pad | Resample):
        yield from fills(op.core)
    if not isinstance(op, Pointwise | Fused):
        return
    for term in op.formula.terms():
        if term.dtype not in (F16, F32):
            continue
        operands = term.args[:1] if term.op == "div" else term.args
        for operand in operands:
            is_bound = term.op == ("min" if operand.value > 0 else "max")
            if operand.op == "constant" and not is_bound:
                yield operand.value


def overflow_message(node: Node) -> str:
    return (
        f"a result is beyond float16's range of ±{int(_HALF.max):,}; keep this node in float32 with "
        f"keep_float32=[{node.name!r}] (on the command line, --keep-float32), or use precision='f32'"
    )


def _rearranges_or_maps(node: Node) -> bool:
    return only_rearranges(node.op) or isinstance(node.op, Pointwise)


def _variables(node: Node) -> list[Tensor]:
    return [tensor for tensor in node.inputs if tensor.value is None]


def _is_feature_map(tensor: Tensor) -> bool:
    op = tensor.producer and tensor.producer.op.core
    return isinstance(op.pointwise if isinstance(op, Separable) else op, Conv)


def _is_weights(tensor: Tensor) -> bool:
    """Return whether it is a float32 constant, more than a vector, whose largest value suits a half's range."""
    if tensor.value is None or tensor.value.dtype != F32 or tensor.spec.size in (0, 1, *tensor.shape):
        return False
    low, high = extremes(tensor.value)
    return 16 * float(_HALF.smallest_normal) <= max(high, -low) <= _HALF_MAX
