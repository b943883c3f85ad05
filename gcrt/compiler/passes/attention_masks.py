"""Lets an attention leave out the keys that its mask hides."""

import math
from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from ...core.formula import Formula
from ...core.sizes import identity, is_live, same
from ...core.types import broadcast_shapes
from ...gl.limits import Device
from ...kernels.products.attention import is_worth_a_survey
from ..graph import Graph
from ..nodes import Node, Tensor, constant
from ..ops.attention import Attention, Reach
from .blocks import blocks_beyond
from .editing import merge_if_fits, split_inputs, with_store_of

# Keys are skipped only in runs in which no score can pass this before the mask. Even a mask of -10000 then hides a key.
_HIGHEST_SCORE = 4096.0
_LARGEST_ON_HOST = 1 << 20  # elements of a constant mask; the reach of a larger one would delay the start
_LEAST_HIDDEN = 0.2  # of the keys, to pay for the survey


def skip_hidden_keys(graph: Graph, device: Device) -> None:
    """Give each long attention the `Reach` of its mask. Layers with the same mask share one."""
    reaches: dict[Hashable, Tensor | None] = {}
    nodes: list[Node] = []
    for node in graph.nodes():
        graph.work_on(node.name)
        if found := _reach_of(device, node):
            op, masks = found
            key = (_spelling(op.scoring), *map(_content, masks))
            if key not in reaches:
                reaches[key] = _reach_tensor(device, node.name, op, masks, nodes)
            if reach := reaches[key]:
                _attach(device, node, reach, 3 + len(masks), op.bound)
        nodes.append(node)
    graph.set_nodes(nodes)


def _reach_of(device: Device, node: Node) -> tuple[Reach, list[Tensor]] | None:
    """Return the `Reach` of the node and its inputs, if the node is an attention for which that pays."""
    op = node.op.core
    if not (isinstance(op, Attention) and op.scoring):
        return None
    query, key, value = node.inputs[:3]
    masks = node.inputs[3 : 3 + max(op.scoring.inputs())]
    slope = _slope(op.scoring)
    if not (slope and same(broadcast_shapes(mask.shape for mask in masks)[-1:], key.shape[-2:-1])):
        return None
    if not is_worth_a_survey(device, (*query.shape[:-1], key.shape[-2]), query.shape[-1] + value.shape[-1]):
        return None
    return Reach(op.scoring, _HIGHEST_SCORE / slope), masks


def _slope(scoring: Formula) -> float | None:
    """Return the steepest slope of a score in the product, or None unless it only rises or only falls with it."""
    slopes: dict[Formula, float] = {}
    for term in scoring.terms():
        following = [arg for arg in term.args if arg in slopes]
        if term.op == "input" and term.value == 0:
            slopes[term] = 1.0
        elif following:
            factor = _factor(term, following)
            if factor is None:
                return None
            slopes[term] = factor * max(slopes[arg] for arg in following)
    slope = slopes.get(scoring, 0.0)
    return slope if 1e-9 < slope < 1e9 else None


def _factor(term: Formula, following: list[Formula]) -> float | None:
    """Return the slope of one operation, in those of its arguments that follow the product."""
    if term.dtype.kind != "f" or (len(following) > 1 and term.op != "select"):
        return None
    if term.op in ("add", "sub", "neg", "min", "max", "select", "tanh", "cast"):
        return 1.0
    other = term.args[-1] if term.args[0] in following else term.args[0]
    if other.op != "constant" or not 0 < abs(other.value) < math.inf:
        return None
    if term.op == "div" and other is term.args[1]:
        return 1 / abs(other.value)
    return abs(other.value) if term.op == "mul" else None


def _spelling(formula: Formula) -> Hashable:
    """Return a key that is equal for formulas that are written alike."""
    places = {term: place for place, term in enumerate(formula.terms())}
    return tuple((term.op, term.dtype, identity(term.value), *(places[arg] for arg in term.args)) for term in places)


def _content(x: Tensor) -> Hashable:
    """Return a key that is equal for equal masks. Constant vectors go by value, as each layer makes its own."""
    is_vector = isinstance(x.value, np.ndarray) and x.value.size <= max(x.shape, default=1)
    return (x.shape, x.dtype, np.asarray(x.value).tobytes()) if is_vector else x


def _reach_tensor(device: Device, name: str, op: Reach, masks: list[Tensor], nodes: list[Node]) -> Tensor | None:
    """Return the reach, or None if it is known to hide too little. A node that computes it joins `nodes`."""
    shape = broadcast_shapes(mask.shape for mask in masks)
    is_constant = all(mask.value is not None for mask in masks) and not (op.is_live or is_live(shape))
    if is_constant and math.prod(shape) <= _LARGEST_ON_HOST:
        reach = op.reference(*(np.asarray(mask.value) for mask in masks))
        hidden = 1 - np.diff(reach).mean() / shape[-1]
        return constant(reach, name=name) if hidden >= _LEAST_HIDDEN else None
    if blocks_beyond(device, op, masks):
        return None
    nodes.append(Node(name, op, masks, [Tensor(name, *op.infer(*(mask.spec for mask in masks)))]))
    return nodes[-1].outputs[0]


def _attach(device: Device, node: Node, reach: Tensor, place: int, bound: float) -> None:
    """Make `reach` the attention's input at `place`, if the device has the blocks."""
    assert isinstance(node.op.core, Attention)
    inputs, _ = split_inputs(node)
    inputs.insert(place, reach)
    merge_if_fits(device, node, with_store_of(node, replace(node.op.core, bound=bound), inputs))
