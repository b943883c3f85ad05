"""Exporters spell layer norm, group norm and softmax out in many nodes. This pass finds them, and puts one node back.

GELU is not among them: its nodes are all element-wise, so fusion makes them one formula, which gelu.py shortens.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...core.formula import Formula
from ...core.sizes import is_live, same
from ..graph import Graph
from ..nodes import Node, Tensor, constant
from ..ops import Expand, Normalize, Pointwise, Reduce, Reshape, Softmax

# A pattern is (operation, *operands), a list of alternatives, a number, or the name of a tensor.
# "epsilon" is any number.
Pattern = Any
Found = dict[Any, Any]  # by name; also "axes" and "shape", which all its reductions share, and each node on the way


def _over(a: Pattern, b: Pattern) -> Pattern:
    return [("div", a, b), ("mul", a, ("div", 1, b))]


def _deviation(x: Pattern) -> Pattern:
    variance = ("add", ("reduce mean", [("mul", x, x), ("pow", x, 2)]), "epsilon")
    return [("sqrt", variance), ("pow", variance, 0.5)]


_MEAN = ("reduce mean", "x")
_CENTRED = ("sub", "x", _MEAN)
_FACTOR = ("mul", ("div", 1, _deviation(_CENTRED)), "scale")
_SHIFTED = ("sub", "x", ("reduce max", "x"))
_EXPONENTIAL = [("exp", _SHIFTED), ("exp", "x")]
_AFFINE_STEPS = 4  # a scale, a shift and their casts

_PATTERNS = [
    (_over(_CENTRED, _deviation(_CENTRED)), lambda found: Normalize(found["axes"], found["epsilon"])),
    (_over("x", _deviation("x")), lambda found: Normalize(found["axes"], found["epsilon"], centre=False)),
    (  # as Keras writes it
        ("add", ("mul", "x", _FACTOR), ("sub", "shift", ("mul", _MEAN, _FACTOR))),
        lambda found: Normalize(found["axes"], found["epsilon"]),
    ),
    *((_over(e, ("reduce sum", e)), lambda found: Softmax(found["axes"])) for e in _EXPONENTIAL),
    (("sub", _SHIFTED, ("log", ("reduce sum", ("exp", _SHIFTED)))), lambda found: Softmax(found["axes"], log=True)),
]


class _Subject(NamedTuple):
    """A tensor, or a term of a formula over `inputs`."""

    source: Tensor | Formula
    inputs: tuple[Tensor, ...] = ()


def recognize_patterns(graph: Graph) -> None:
    """Replace each pattern by one node. This runs after constants are folded, and before fusion."""
    earlier = {}
    for node in graph.nodes():
        if isinstance(node.op, Pointwise):
            earlier[node] = _replace(node)
        elif isinstance(node.op, Reshape):
            earlier[node] = _regroup(node)
    graph.insert_before(earlier)


def _replace(node: Node) -> list[Node]:
    """Rewrite `node` if it ends a pattern. Returns any new node that must come before it."""
    (result,) = node.outputs
    for pattern, make in _PATTERNS:
        for found in _match(pattern, _Subject(result), {}):
            x = found["x"]
            affine = [found[name] for name in ("scale", "shift") if name in found]
            if x.dtype.kind != "f" or not same(x.shape, found["shape"]) or not same(x.shape, result.shape):
                continue
            if any(tensor.dtype != result.dtype for tensor in (x, *affine)):
                continue
            names = (name for key in reversed(found) if isinstance(key, Node) for name in key.sources)
            node.op = make(found)
            node.inputs = [x]
            node.sources = dict.fromkeys(names)
            if not affine:
                return []
            normalized = Node(node.name, node.op, [x], [Tensor(result.name, *x.spec)], dict(node.sources))
            y, scale, shift = (Formula.input(i, x.dtype) for i in range(3))
            node.op = Pointwise(y * scale + shift)
            node.inputs = [*normalized.outputs, *affine]
            return [normalized]
    return []


def _regroup(node: Node) -> list[Node]:
    """Rewrite `node` if it ends a group norm: a reshape into groups, a norm, any scale and shift, and a reshape back.

    The tensor then keeps its layout, and what follows can be fused. Returns any new node that must come before it.
    """
    (result,) = node.outputs
    steps: list[Node] = []  # from the last to the first
    norm = node.inputs[0].producer
    while norm and isinstance(norm.op, Pointwise) and len(steps) < _AFFINE_STEPS:
        steps.append(norm)
        norm = norm.inputs[0].producer
    if not (norm and isinstance(norm.op, Normalize) and (split := norm.inputs[0].producer)):
        return []
    x, grouped = split.inputs[0], norm.inputs[0]
    if not isinstance(split.op, Reshape) or not same(x.shape, result.shape) or min(x.rank, grouped.rank) < 3:
        return []
    channels, groups = x.shape[1], grouped.shape[1]
    if is_live(channels, groups) or not groups or not channels or channels % groups:
        return []
    if not same(x.shape[0], grouped.shape[0]) or sorted(norm.op.axes) != list(range(2, grouped.rank)):
        return []

    formula, operands = Formula.input(0, x.dtype), []
    for step in reversed(steps):
        terms = [formula]
        for tensor in step.inputs[1:]:
            values = _for_each_channel(tensor, grouped, channels)
            if values is None:
                return []
            if (values == values[0]).all():
                terms.append(Formula.constant(values[0], tensor.dtype))
            else:
                operands.append(constant(values.reshape(-1, *(1,) * (x.rank - 2)), tensor.dtype))
                terms.append(Formula.input(len(operands), tensor.dtype))
        assert isinstance(step.op, Pointwise)
        formula = step.op.formula.substitute(dict(enumerate(terms)))

    axes, runs = (range(2, x.rank), 1) if groups == channels else (range(1, x.rank), groups)
    op = replace(norm.op, axes=tuple(axes), groups=runs)
    normalized = Node(norm.name, op, [x], [Tensor(result.name, *x.spec)], {**split.sources, **norm.sources})
    node.op, node.inputs = Pointwise(formula), [*normalized.outputs, *operands]
    for step in steps:
        node.absorb(step)
    return [normalized]


def _for_each_channel(tensor: Tensor, grouped: Tensor, channels: int) -> np.ndarray | None:
    """Return a value for each channel, if the tensor is a constant for each group or channel of `grouped`."""
    if tensor.value is None or tensor.rank > grouped.rank:
        return None
    batch, rows, columns, *rest = (1,) * (grouped.rank - tensor.rank) + tensor.shape
    groups = grouped.shape[1]
    if batch != 1 or math.prod(rest) != 1 or columns not in (1, channels // groups):
        return None
    return np.broadcast_to(np.reshape(tensor.value, (rows, columns)), (groups, channels // groups)).ravel()


def _match(pattern: Pattern, value: _Subject, found: Found) -> Iterator[Found]:
    """Yield every way in which `value` matches `pattern`, given what is `found` so far."""
    source = value.source
    if isinstance(pattern, list):
        for alternative in pattern:
            yield from _match(alternative, value, found)
    elif isinstance(source, Tensor):
        yield from _match_tensor(pattern, _origin(source), found)
    elif source.op == "input":
        yield from _match(pattern, _Subject(value.inputs[int(source.value)]), found)
    elif source.op == "cast" and source.dtype.kind == "f" and _is_float_or_number(source.args[0]):
        yield from _match(pattern, _Subject(source.args[0], value.inputs), found)
    elif source.op == "constant":
        if pattern == source.value:
            yield found
        elif pattern == "epsilon" and source.value >= 0:
            yield from _bind(found, epsilon=source.value)
    elif isinstance(pattern, tuple) and pattern[0] == source.op:
        orders = [source.args, source.args[::-1]] if source.op in ("add", "mul") else [source.args]
        for args in orders:
            ways = [found]
            for part, arg in zip(pattern[1:], args):
                ways = [way for before in ways for way in _match(part, _Subject(arg, value.inputs), before)]
            yield from ways


def _match_tensor(pattern: Pattern, tensor: Tensor, found: Found) -> Iterator[Found]:
    node = tensor.producer
    if pattern in ("x", "scale", "shift"):
        yield from _bind(found, **{pattern: tensor})
    elif node is None or not isinstance(pattern, tuple):
        return
    elif isinstance(node.op, Pointwise) and not _only_passes_on(node.op.formula):
        yield from _match(pattern, _Subject(node.op.formula, tuple(node.inputs)), found | {node: None})
    elif isinstance(node.op, Reduce) and pattern[0] == f"reduce {node.op.kind}":
        for agreed in _bind(found | {node: None}, axes=node.op.axes, shape=node.inputs[0].shape):
            yield from _match(pattern[1], _Subject(node.op.term or node.inputs[0], tuple(node.inputs)), agreed)


def _bind(found: Found, **values: Any) -> Iterator[Found]:
    if all(found.get(name, value) == value for name, value in values.items()):
        yield found | values


def _only_passes_on(formula: Formula) -> bool:
    """Return whether the formula only casts. The search stops there, as a chain of casts may be of any length."""
    return all(term.op in ("input", "cast") for term in formula.terms())


def _is_float_or_number(term: Formula) -> bool:
    return term.dtype.kind == "f" or term.op == "constant"


def _origin(tensor: Tensor) -> Tensor:
    """Return the same values before a broadcast, or before a squeeze that was undone."""
    if expand := tensor.made_by(Expand):
        tensor = expand.inputs[0]
    earlier = tensor
    for _ in range(2):
        if reshape := earlier.made_by(Reshape):
            earlier = reshape.inputs[0]
    return earlier if same(earlier.shape, tensor.shape) else tensor
