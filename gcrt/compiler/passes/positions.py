"""Finds positions: counts, coordinates, angles, and any other value whose error matters by its size, not its share.

A half is off by up to a 2,000th of its value. That is noise in a feature, but a whole step in a position of 3,000.
A position is known by where it comes from, or by what is done with it. Either trail ends at a layer.
"""

from collections.abc import Iterable, Sequence
from enum import Enum, auto

import numpy as np

from ...core.deferred import Values, extremes
from ...core.formula import Formula
from ..graph import Graph
from ..nodes import Node, Tensor
from ..ops import Conv, Fused, Gather, LinearAttention, MatMul, Normalize, Pointwise, Recurrent, Softmax
from ..ops.attention import Attention
from ..ops.chained import Separable
from ..ops.integer import QuantizedProduct
from ..ops.packed import PackedMatMul
from ..ops.prepared import RowProduct
from .editing import split_inputs

_PRODUCTS = Conv | Separable | MatMul | PackedMatMul | RowProduct | QuantizedProduct | Attention
LAYERS = _PRODUCTS | LinearAttention | Normalize | Recurrent | Softmax

_LAST_WHOLE_HALF = 2048  # beyond it, halves skip whole numbers
_SMALL_GRID = 16  # steps
_SHORT_SUM = 4  # terms. Such a product is an outer product or a change of coordinates, and no layer

# Rows of the element-wise table
_PERIODIC = ("sin", "cos", "tan", "mod", "fmod")
_STEPS = ("floor", "ceil", "round", "floor_div", "equal")
_BOUNDED = ("sin", "cos", "tanh", "sigmoid", "erf", "sign")
_SCALING = ("mul", "div")


class _Kind(Enum):
    """What a value stands for."""

    PLAIN = auto()  # as inputs, flags and most constants are
    FEATURE = auto()
    POSITION = auto()


def positions(graph: Graph) -> set[Tensor]:
    """Return the tensors that hold positions, constants included."""
    kinds = _kinds_by_origin(graph)
    found = {tensor for tensor, kind in kinds.items() if kind is _Kind.POSITION}
    found |= _used_as_positions(graph, kinds)
    return found | _handed_on(graph) if graph.has_sequel else found


def _own_inputs(node: Node) -> list[Tensor]:
    """Return the inputs of the node's operator itself, without those of its formula."""
    own, _ = split_inputs(node)
    return [] if isinstance(node.op, Pointwise) else own


def _is_layer(node: Node) -> bool:
    op = node.op.core
    if isinstance(op, Conv):
        weights = node.inputs[1]
        return weights.spec.size // weights.shape[0] > _SHORT_SUM
    if isinstance(op, MatMul | RowProduct):
        depth = node.inputs[0].shape[-1]
        return not isinstance(depth, int) or depth > _SHORT_SUM  # comparing a size that varies would leave a guard
    return isinstance(op, LAYERS)


# Forwards, from integers and sizes


def _kinds_by_origin(graph: Graph) -> dict[Tensor, _Kind]:
    kinds: dict[Tensor, _Kind] = {}

    def kind_of(tensor: Tensor) -> _Kind:
        if tensor not in kinds:
            kinds[tensor] = _Kind.POSITION if _holds_positions(tensor) else _Kind.PLAIN
        return kinds[tensor]

    for node in graph.nodes():
        op, own = node.op.core, _own_inputs(node)
        is_embedding = isinstance(op, Gather) and own[0].value is not None and kind_of(own[0]) is _Kind.PLAIN
        if _is_layer(node) or is_embedding:
            kind = _Kind.FEATURE
        else:
            values = [kind_of(tensor) for index, tensor in enumerate(own) if index not in op.coordinates]
            kind = _of_product(values) if isinstance(op, _PRODUCTS) else _of_sum(values)
        if isinstance(node.op, Pointwise | Fused):
            operands = [kind_of(tensor) for tensor in node.inputs[len(own) :]]
            kind = _of_formula(node.op.formula, [kind, *operands] if own else operands)
        for tensor in node.outputs:
            is_counted = _counts(tensor) and not isinstance(op, _PRODUCTS)
            kinds[tensor] = _Kind.POSITION if is_counted else kind
    return kinds


def _counts(value: Tensor | Formula) -> bool:
    """Return whether the value is an integer that can be too large for a half."""
    return value.dtype.kind in "iu" and value.dtype.itemsize > 1


def _holds_positions(source: Tensor) -> bool:
    """Return whether an input, a table or a constant holds positions."""
    if source.value is None:
        return bool(source.table) or _counts(source)
    if source.dtype.kind != "f":
        return False
    largest = max(map(abs, extremes(source.value)))
    return largest > _LAST_WHOLE_HALF or (largest > _SMALL_GRID and _is_grid(source.value))


def _is_grid(values: Values) -> bool:
    """Return whether all are corners or centres of pixels, as a range that was folded gives."""
    return not np.any(np.asarray(values) % 0.5)


def _of_sum(kinds: Sequence[_Kind]) -> _Kind:
    """Return the kind of a sum. A feature that is added to a position is an offset."""
    return next((kind for kind in (_Kind.POSITION, _Kind.FEATURE) if kind in kinds), _Kind.PLAIN)


def _of_product(kinds: Sequence[_Kind]) -> _Kind:
    """Return the kind of a product. A count that multiplies a feature is a scale or a mask."""
    return _Kind.FEATURE if _Kind.FEATURE in kinds else _of_sum(kinds)


def _of_formula(formula: Formula, inputs: Sequence[_Kind]) -> _Kind:
    kinds: dict[Formula, _Kind] = {}
    for term in formula.terms():
        operands = [kinds[arg] for arg in term.args]
        if term.op == "input":
            kinds[term] = inputs[int(term.value)]
        elif term.op == "size" or (_counts(term) and _truncates(term)):
            kinds[term] = _Kind.POSITION
        elif term.op in _BOUNDED or term.dtype.itemsize == 1:
            kinds[term] = _Kind.FEATURE if _Kind.FEATURE in operands else _Kind.PLAIN
        else:
            kinds[term] = _of_product(operands) if term.op in _SCALING else _of_sum(operands)
    return kinds[formula]


# Backwards, from what reads every digit


def _used_as_positions(graph: Graph, kinds: dict[Tensor, _Kind]) -> set[Tensor]:
    found: set[Tensor] = set()
    for node in reversed(graph.nodes()):
        op, own = node.op.core, _own_inputs(node)
        is_needed = any(tensor in found and tensor.dtype.kind == "f" for tensor in node.outputs)
        if isinstance(node.op, Pointwise | Fused):
            formula = node.op.formula
            operands = [None, *node.inputs[len(own) :]] if own else list(node.inputs)  # None is the operator's result
            needed = [operands[index] for index in (formula.inputs() if is_needed else _read_exactly([formula]))]
            found.update(filter(None, needed))
            is_needed = None in needed
        takes_features = _is_layer(node) and any(kinds.get(tensor) is _Kind.FEATURE for tensor in own)
        if is_needed and not takes_features:
            found.update(own)
        elif _read_exactly(each for each in vars(op).values() if isinstance(each, Formula)):  # a term on its loads
            found.update(tensor for tensor in own if tensor.value is None)
        found.update(tensor for index, tensor in enumerate(own) if index in op.coordinates)
    return found


def _handed_on(graph: Graph) -> set[Tensor]:
    """Return the tensors between the last layers and the outputs. A later graph may use them in any way."""
    found = set(graph.outputs())
    for node in reversed(graph.nodes()):
        if not found.isdisjoint(node.outputs):
            operands = node.inputs[len(_own_inputs(node)) :] if _is_layer(node) else node.inputs
            found.update(tensor for tensor in operands if tensor.value is None)
    return found


def _read_exactly(formulas: Iterable[Formula]) -> set[int]:
    """Return the inputs that reach a periodic function or a step."""
    terms = (term for formula in formulas for term in formula.terms())
    return {index for term in terms if term.op in _PERIODIC + _STEPS or _truncates(term) for index in term.inputs()}


def _truncates(term: Formula) -> bool:
    return term.op == "cast" and term.dtype.kind in "iu" and term.args[0].dtype.kind == "f"
