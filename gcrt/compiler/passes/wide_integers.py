"""An int64 beyond the GPU's 32 bits, such as INT64_MAX for "no limit", is an error only where it counts.

Between its source and a node that may drop it, a tensor travels as its low 32 bits and an `excess` for each element:

    0        the number fits, and the low bits are all of it
    ±1       it is some number above, or below, those that fit
    ±2, ...  it is one of the graph's constants; these codes are in the order of their numbers
    _LOST    nothing is known of it

The first node whose result is needed in full faults unless every excess is 0.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...core.elementwise import operation_named
from ...core.formula import Formula
from ...core.sizes import same
from ...core.types import BOOL, F32, I32, I64
from ..graph import Graph
from ..nodes import Node, Tensor, constant
from ..ops import ArgExtreme, Expand, Gather, Op, Pointwise, Reduce
from .folding import fold_constants, remove_unused
from .moves import fills, only_moves, with_fill

_LOWEST, _HIGHEST = -(1 << 31), (1 << 31) - 1
_LOST = 1 << 30
_LARGE = 1 << 30  # a sum with such a constant may well overflow
_COMPARISONS = ("less", "less_equal", "equal")
_ARITHMETIC = ("add", "sub", "mul", "neg", "abs")


class _Wide(NamedTuple):
    """An int64 tensor as its low 32 bits and its excess."""

    low: Tensor
    excess: Tensor  # int32, and broadcasts to `low`


def carry_wide_integers(graph: Graph) -> None:
    """Carry an excess from each source of wide numbers. Sums of numbers that fit count as no source."""
    tolerated = _tolerated(graph)
    carrier = _Carrier(graph)
    origins: dict[Tensor, dict[str, None]] = {}  # of each tensor with an excess: the nodes that an error names
    nodes = graph.nodes()
    graph.set_nodes([])
    for node in nodes:
        result = node.outputs[0]
        earlier = [origins[tensor] for tensor in node.inputs if tensor in origins]
        if not (earlier or (_tolerates(node, tolerated) and _is_source(node, result in tolerated))):
            graph.nodes().append(node)
            continue
        names = {name: None for sources in (*earlier, node.sources) for name in sources}
        wide = carrier.carry(node)
        if result in tolerated:
            origins[result] = names
        else:
            graph.nodes().append(Node(node.name, Pointwise(_checked(result.dtype)), list(wide), [result], names))
    if carrier.tensors:
        remove_unused(graph)
        fold_constants(graph)


def _checked(dtype: np.dtype) -> Formula:
    low, excess = Formula.input(0, dtype), Formula.input(1, I32)
    zero = excess.cast(BOOL).cast(I64) * 65536 * 65536  # the GPU's product faults unless there is no excess
    return low.apply("select", 0, zero.apply("equal", 0))


def _tolerated(graph: Graph) -> set[Tensor]:
    """Return the results that no node needs in full."""
    needed = set(graph.outputs())
    tolerated: set[Tensor] = set()
    for node in reversed(graph.nodes()):
        tolerated.update(tensor for tensor in node.outputs if tensor not in needed)
        if not _tolerates(node, tolerated):
            needed.update(node.inputs)
        elif isinstance(node.op, Gather):
            needed.add(node.inputs[1])
    return tolerated


def _tolerates(node: Node, tolerated: set[Tensor]) -> bool:
    """Return whether the node may drop an element of an input, or hands it to nodes that may."""
    op, result = node.op, node.outputs[0]
    if result.dtype not in (I64, I32, BOOL):
        return False
    if isinstance(op, Pointwise):
        choices = (term for term in op.formula.terms() if term.op in ("select", "min", "max", *_COMPARISONS))
        return result in tolerated or any(term.args[0].dtype == I64 for term in choices)
    if isinstance(op, ArgExtreme) or (isinstance(op, Reduce) and op.kind in ("min", "max") and op.term is None):
        return node.inputs[0].dtype == I64
    return only_moves(op) and (result in tolerated or (isinstance(op, Gather) and result.dtype == I64))


def _is_source(node: Node, is_tolerated: bool) -> bool:
    if any(_large_constants(node)):
        return True
    if not (isinstance(node.op, Pointwise) and is_tolerated):
        return False
    terms = [term for term in node.op.formula.terms() if term.dtype == I64]
    return any(term.op == "mul" or _is_truncation(term) for term in terms)


def _is_truncation(term: Formula) -> bool:
    return term.op == "cast" and term.dtype == I64 and term.args[0].dtype.kind == "f"


def _large_constants(node: Node) -> Iterator[int]:
    arrays = [np.asarray(t.value) for t in node.inputs if t.dtype == I64 and t.value is not None]
    if isinstance(node.op, Pointwise):
        terms = node.op.formula.terms()
        arrays += [np.array(term.value) for term in terms if term.op == "constant" and term.dtype == I64]
    elif node.outputs[0].dtype == I64:
        arrays.append(np.array(fills(node.op), I64))
    for array in arrays:
        yield from array[(array >= _LARGE) | (array <= -_LARGE)].tolist()


def _is_known(excess: Formula) -> Formula:
    return excess.apply("less", _LOST)


def _or_lost(excess: Formula, is_known: Formula) -> Formula:
    return excess.apply("select", _LOST, is_known)


def _side(estimate: Formula, is_beyond: Formula) -> Formula:
    return estimate.apply("sign").cast(I32).apply("select", 0, is_beyond)


def _can_be_ordered(a: Formula, b: Formula) -> Formula:
    """Return whether two excesses decide an order. On one side of the range, only constants' codes do."""
    on_one_side = a.apply("sign").apply("equal", b.apply("sign"))
    is_vague = a.apply("abs").apply("min", b.apply("abs")).apply("equal", 1)
    return _is_known(a.apply("max", b)).apply("and", on_one_side.apply("and", is_vague).apply("not"))


class _Carrier:
    """The writer of the nodes for low bits and excesses. None has more than three inputs, and fusion joins them."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.tensors: dict[Tensor, _Wide] = {}
        self.name = ""
        self.constants = np.unique(np.array([n for node in graph.nodes() for n in _large_constants(node)], I64))
        self.fits = constant(0, I32)

    def carry(self, node: Node) -> _Wide:
        self.name = node.name
        op, result = node.op, node.outputs[0]
        inputs = list(map(self.wide, node.inputs))
        if isinstance(op, Pointwise):
            wide = self.formula(op.formula, inputs)
        elif isinstance(op, Reduce):
            wide = self.extreme(op, inputs[0])
        elif isinstance(op, ArgExtreme):
            wide = self.place_of_extreme(op, inputs[0])
        else:
            wide = self.moved(node, inputs)
        self.tensors[result] = wide._replace(low=self.spread(wide.low, result))
        return self.tensors[result]

    def add(self, op: Op, *inputs: Tensor) -> Tensor:
        return self.graph.add_node(self.name, op, *inputs)[0]

    def map(self, formula: Callable[..., Formula], *inputs: Tensor) -> Tensor:
        return self.add(Pointwise(formula(*(Formula.input(i, x.dtype) for i, x in enumerate(inputs)))), *inputs)

    def select(self, a: Tensor, b: Tensor, condition: Tensor) -> Tensor:
        return self.map(lambda a, b, condition: a.apply("select", b, condition), a, b, condition)

    def spread(self, x: Tensor, like: Tensor) -> Tensor:
        return x if same(x.shape, like.shape) else self.add(Expand(like.shape), x)

    def wide(self, x: Tensor) -> _Wide:
        if x.dtype != I64 or x.value is None:
            return self.tensors.get(x) or _Wide(x, self.fits)
        low, excess = self.split(np.asarray(x.value))
        return _Wide(constant(low, I64), constant(excess, I32)) if excess.any() else _Wide(x, self.fits)

    def split(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rank = np.searchsorted(self.constants, numbers)
        excess = np.select([numbers > _HIGHEST, numbers < _LOWEST], [rank + 2, rank - len(self.constants) - 1])
        return np.where(excess, 0, numbers), excess

    def moved(self, node: Node, inputs: list[_Wide]) -> _Wide:
        op = node.op
        inputs, indices = (inputs[:1], node.inputs[1:]) if isinstance(op, Gather) else (inputs, [])
        (fill,) = fills(op) or [0]
        on_low, on_excess = (with_fill(op, int(part)) for part in self.split(np.array(fill, I64)))
        low = self.add(on_low, *(x.low for x in inputs), *indices)
        return _Wide(low, self.add(on_excess, *(self.spread(x.excess, x.low) for x in inputs), *indices))

    def extreme(self, op: Reduce, x: _Wide) -> _Wide:
        excess = self.spread(x.excess, x.low)
        neutral = constant(_HIGHEST if op.kind == "min" else _LOWEST, I64)
        low = self.add(op, self.select(neutral, x.low, excess))
        best = self.add(op, excess)
        is_known = self.map(_can_be_ordered, best, excess)
        all_known = self.add(Reduce("min", op.axes), self.map(lambda flag: flag.cast(I32), is_known))
        return _Wide(low, self.map(_or_lost, best, all_known))

    def place_of_extreme(self, op: ArgExtreme, x: _Wide) -> _Wide:
        best = self.extreme(Reduce("max" if op.largest else "min", (op.axis,)), x)
        hits = self.map(lambda flag: flag.cast(I32), self.compared("equal", x, best).low)
        excess = self.map(lambda excess: _or_lost(Formula.constant(0, I32), _is_known(excess)), best.excess)
        return _Wide(self.add(replace(op, largest=True), hits), excess)

    def formula(self, formula: Formula, inputs: list[_Wide]) -> _Wide:
        values: dict[Formula, _Wide] = {}
        for term in formula.terms():
            if term.op == "input":
                values[term] = inputs[int(term.value)]
            elif term.op == "constant":
                values[term] = self.wide(constant(term.value, term.dtype))
            elif term.op == "size":
                values[term] = _Wide(self.add(Pointwise(Formula.input(0, I32) + term), self.fits), self.fits)
            else:
                values[term] = self.term(term, [values[arg] for arg in term.args])
        return values[formula]

    def term(self, term: Formula, args: list[_Wide]) -> _Wide:
        if term.op == "select":
            return self.chosen(*args)
        if term.args[0].dtype == I64 and term.op in _COMPARISONS:
            return self.compared(term.op, *args)
        if term.dtype == I64 and term.op in ("min", "max"):
            a, b = args if term.op == "min" else reversed(args)
            return self.chosen(args[0], args[1], self.compared("less", a, b))
        lows = [arg.low for arg in args]
        if _is_truncation(term):
            low, excess = self.truncated(lows[0])
        elif term.dtype == I64 and term.op in _ARITHMETIC:
            low, excess = self.wrapped(term, lows)
        else:
            low, excess = self.map(lambda *xs: replace(term, args=xs), *lows), self.fits
        return _Wide(low, self.lost_with(excess, *(arg.excess for arg in args)))

    def lost_with(self, excess: Tensor, *others: Tensor) -> Tensor:
        """Return `excess`, but `_LOST` where one of the `others` is not 0."""
        for other in others:
            if other is not self.fits:
                excess = self.map(lambda excess, other: _or_lost(excess, other.apply("not")), excess, other)
        return excess

    def chosen(self, a: _Wide, b: _Wide, condition: _Wide) -> _Wide:
        excess = self.lost_with(self.select(a.excess, b.excess, condition.low), condition.excess)
        return _Wide(self.select(a.low, b.low, condition.low), excess)

    def compared(self, op: str, a: _Wide, b: _Wide) -> _Wide:
        def compare(x: Formula, y: Formula) -> Formula:
            return x.apply(operation_named(op), y)

        def with_excess(of_lows: Formula, x: Formula, y: Formula) -> Formula:
            return compare(x, y).apply("select", of_lows, x.apply("or", y))

        of_lows = self.map(compare, a.low, b.low)
        if a.excess is b.excess is self.fits:
            return _Wide(of_lows, self.fits)
        excess = self.map(lambda x, y: _or_lost(Formula.constant(0, I32), _can_be_ordered(x, y)), a.excess, b.excess)
        return _Wide(self.map(with_excess, of_lows, a.excess, b.excess), excess)

    def truncated(self, x: Tensor) -> _Wide:
        """Cast floats to wide integers. NaN, and floats of 2^63 or more, are lost."""

        def fits(x: Formula) -> Formula:
            return x.apply("less", 2.0**31).apply("and", (-x).apply("less_equal", 2.0**31))

        def excess(x: Formula) -> Formula:
            return _or_lost(_side(x, fits(x).apply("not")), x.apply("abs").apply("less", 2.0**63))

        low = self.map(lambda x: x.apply("select", 0, fits(x.cast(F32))).cast(I32).cast(I64), x)
        return _Wide(low, self.map(lambda x: excess(x.cast(F32)), x))

    def wrapped(self, term: Formula, lows: list[Tensor]) -> _Wide:
        """Compute in 32 bits. The same in floats shows whether those wrapped, which moves a result by 2^32 or more."""

        def in_type(dtype: np.dtype, *xs: Formula) -> Formula:
            return replace(term, dtype=dtype, args=tuple(x.cast(dtype) for x in xs))

        def excess(*xs: Formula) -> Formula:
            estimate = in_type(F32, *xs)
            error = (estimate - in_type(I32, *xs).cast(F32)).apply("abs")
            return _side(estimate, error.apply("less", 2.0**30).apply("not"))

        return _Wide(self.map(lambda *xs: in_type(I32, *xs).cast(I64), *lows), self.map(excess, *lows))
