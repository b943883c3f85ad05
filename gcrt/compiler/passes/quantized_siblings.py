"""Products of one tensor with several 8-bit matrices become one, as siblings.py does for floats.

Each ends in a formula with scales of its own. Where the formulas have one form, the numbers in which they differ become
vectors along the shared product's columns.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...core.formula import Formula
from ...core.sizes import is_live, same
from ...core.types import F32, I32, computed_type
from ..graph import Graph
from ..nodes import Node, Tensor, constant
from ..ops import Fused, MatMul
from ..ops.integer import QuantizedProduct
from .editing import operand_term, split_inputs
from .siblings import is_split_next, turn_into_slices


class _Layer(NamedTuple):
    """A quantized matrix product with the formula on its store."""

    node: Node
    product: QuantizedProduct
    zeros: np.ndarray  # of the weights
    formula: Formula
    extras: list[Tensor]  # the formula's inputs from 1 on

    @property
    def width(self) -> int:
        return self.node.outputs[0].shape[-1]

    def numbers(self, term: Formula) -> np.ndarray | None:
        """Return the numbers that a term stands for, if it is a constant."""
        if term.op == "constant":
            return np.array(term.value, computed_type(term.dtype))
        value = self.extras[int(term.value) - 1].value if term.op == "input" and term.value else None
        return None if value is None else np.ravel(value)


def merge_quantized_siblings(graph: Graph) -> None:
    """Turn each layer's result into a view of a shared product. This runs after fusion."""
    consumers = graph.consumers()
    families: dict[Hashable, list[_Layer]] = defaultdict(list)
    for node in graph.nodes():
        if is_split_next(node, consumers) and (layer := _layer(node)):
            families[_family(layer)].append(layer)
    earlier = {layers[0].node: [_merge(layers)] for layers in families.values() if len(layers) > 1}
    graph.insert_before(earlier)


def _layer(node: Node) -> _Layer | None:
    op, product = node.op, node.op.core
    if not (isinstance(op, Fused) and isinstance(product, QuantizedProduct) and isinstance(product.product, MatMul)):
        return None
    (_, weights, *zeros), extras = split_inputs(node)
    if weights.value is None or weights.rank != 2 or weights.shape[1] % 4 or op.is_live:
        return None
    is_by_column = all(_is_by_column(tensor) for tensor in zeros)
    if not is_by_column or not all(_is_by_column(tensor) or same(tensor.spec.size, 1) for tensor in extras):
        return None
    all_zeros = product.weights_zero + sum(np.asarray(zero.value, I32).ravel() for zero in zeros)
    return _with_bias_last(_Layer(node, product, np.asarray(all_zeros, I32), op.formula, extras))


def _is_by_column(tensor: Tensor) -> bool:
    return tensor.value is not None and not is_live(tensor.shape) and all(n == 1 for n in tensor.shape[:-1])


def _with_bias_last(layer: _Layer) -> _Layer:
    """Write a float formula as a sum with a constant, so that layers with and without a bias look alike."""
    formula = layer.formula
    if formula.dtype != F32:
        return layer
    if formula.op == "add":
        for rest, bias in (formula.args, formula.args[::-1]):
            if layer.numbers(bias) is not None:
                return layer._replace(formula=rest + bias)
    return layer._replace(formula=formula + -0.0)


def _family(layer: _Layer) -> Hashable:
    """Return a key that is equal for layers that differ only in their constants."""
    places = {term: place for place, term in enumerate(layer.formula.terms())}

    def form(term: Formula) -> Hashable:
        if layer.numbers(term) is not None:
            return term.dtype
        if term.op == "input":
            return layer.extras[int(term.value) - 1] if term.value else None
        return term.op, term.dtype, *(places[arg] for arg in term.args)

    x, weights = layer.node.inputs[:2]
    return x, weights.dtype, replace(layer.product, weights_zero=0), *map(form, places)


def _by_column(layers: list[_Layer], parts: Sequence[Any]) -> np.ndarray:
    """Return the layers' numbers side by side, or a single one if they are all the same."""
    joined = np.concatenate([np.broadcast_to(part, layer.width) for layer, part in zip(layers, parts)])
    return joined[:1] if joined.tobytes() == joined[:1].tobytes() * len(joined) else joined


def _shared_formula(layers: list[_Layer]) -> tuple[Formula, list[Tensor]]:
    """Return the formula of the shared product, and its inputs from 1 on."""
    first = layers[0]
    extras: list[Tensor] = []
    shared: dict[Formula, Formula] = {}

    for terms in zip(*(layer.formula.terms() for layer in layers)):
        term = terms[0]
        if first.numbers(term) is not None:
            numbers = _by_column(layers, [layer.numbers(own) for layer, own in zip(layers, terms)])
            if len(numbers) == 1:
                shared[term] = Formula.constant(numbers.item(), term.dtype)
            else:
                shared[term] = operand_term(constant(numbers), extras)
        elif term.op == "input" and term.value:
            shared[term] = operand_term(first.extras[int(term.value) - 1], extras)
        else:
            shared[term] = replace(term, args=tuple(shared[arg] for arg in term.args))
    return shared[first.formula], extras


def _merge(layers: list[_Layer]) -> Node:
    """Return the node of the shared product. Each layer's node turns into a slice of it."""
    first = layers[0].node
    x = first.inputs[0]
    weights = np.concatenate([np.asarray(layer.node.inputs[1].value) for layer in layers], 1)
    zeros = _by_column(layers, [layer.zeros for layer in layers])
    product = replace(layers[0].product, weights_zero=zeros.item() if len(zeros) == 1 else 0)
    factors = [x, constant(weights, name=first.inputs[1].name), *([] if len(zeros) == 1 else [constant(zeros)])]
    formula, extras = _shared_formula(layers)

    result = Tensor(first.name, (*x.shape[:-1], weights.shape[1]), formula.dtype)
    sources = dict.fromkeys(source for layer in layers for source in layer.node.sources)
    shared = Node(first.name, Fused(product, len(factors), formula), factors + extras, [result], sources)
    turn_into_slices([layer.node for layer in layers], result)
    return shared
