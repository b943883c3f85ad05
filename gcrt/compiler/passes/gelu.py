"""Finds a GELU that an exporter spelled out in a formula, and puts in the shorter row of the element-wise table."""

import math
from dataclasses import replace
from itertools import permutations

import numpy as np
from numpy.polynomial import polynomial

from ...core.elementwise import Operation
from ...core.formula import Formula
from ..graph import Graph
from ..ops import Fused, Pointwise

# GELU is x / 2 * (1 + f(p(x))). By f: its row, and the coefficients of p.
_ROOT = math.sqrt(2 / math.pi)
_FORMS: dict[str, tuple[Operation, list[float]]] = {
    "erf": ("gelu", [0, math.sqrt(0.5)]),
    "tanh": ("gelu_tanh", [0, _ROOT, 0, 0.044715 * _ROOT]),
}
_DEEPEST = 5  # operations between x and p(x)


def shorten_formulas(graph: Graph) -> None:
    """Replace each GELU that is spelled out. This runs after fusion, which has made it one formula."""
    for node in graph.nodes():
        if isinstance(node.op, Pointwise | Fused) and any(term.op in _FORMS for term in node.op.formula.terms()):
            node.op = replace(node.op, formula=_shortened(node.op.formula))


def _shortened(formula: Formula) -> Formula:
    new: dict[Formula, Formula] = {}
    inputs: dict[float, Formula] = {}  # one term for each, so that x can be told by identity
    for term in formula.terms():
        if term.op == "input":
            new[term] = inputs.setdefault(term.value, term)
        else:
            rebuilt = replace(term, args=tuple(new[arg] for arg in term.args))
            new[term] = _as_gelu(rebuilt) or rebuilt
    return new[formula]


def _as_gelu(term: Formula) -> Formula | None:
    if term.op != "mul":
        return None
    triples = [(*pair.args, third) for pair, third in permutations(term.args) if pair.op == "mul"]
    for half, x, gate in (order for factors in triples for order in permutations(factors)):
        if not _is_number(half, 0.5) or gate.op != "add":
            continue
        for one, curve in permutations(gate.args):
            if _is_number(one, 1) and curve.op in _FORMS:
                row, wanted = _FORMS[curve.op]
                found = _coefficients(curve.args[0], x, _DEEPEST)
                if found is not None and len(found) == len(wanted) and np.allclose(found, wanted, rtol=1e-6, atol=0):
                    return x.apply(row)
    return None


def _is_number(term: Formula, value: float) -> bool:
    return term.op == "constant" and term.value == value


def _coefficients(term: Formula, x: Formula, depth: int) -> np.ndarray | None:
    """Return the coefficients of `term` as a polynomial in x, from the constant upwards, if it is one."""
    if term is x:
        return np.array([0.0, 1.0])
    if term.op == "constant":
        return np.array([term.value]) if math.isfinite(term.value) else None
    if not depth or term.op not in ("add", "mul", "div", "pow"):
        return None
    a, b = (_coefficients(arg, x, depth - 1) for arg in term.args)
    if a is None or b is None:
        return None
    with np.errstate(all="ignore"):
        if term.op == "add":
            return polynomial.polyadd(a, b)
        if term.op == "mul":
            return polynomial.polymul(a, b)
        if len(b) == 1 and term.op == "div":
            return a / b
        return polynomial.polypow(a, int(b[0])) if len(b) == 1 and b[0] in (2, 3) else None
