"""Operators on small arrays of objects, whose elements are numbers or sizes that vary: the arithmetic of shapes."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from ..core.formula import Formula, TermKind
from ..core.sampling import only_copy
from ..core.size_functions import apply_operation, plain_number
from ..core.sizes import Dim, Live, Size, derive, hint, is_live, is_never_zero, larger, same, smaller
from ..core.types import BOOL, I32, I64, computed_type
from .nodes import Node
from .ops import Concat, Pad, Pointwise, Reduce, Resample
from .ops.views import ViewOp

_EXACT: dict[TermKind, Callable[..., Dim]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
    "abs": abs,
    "min": smaller,
    "max": larger,
    "floor": lambda x: x,
    "ceil": lambda x: x,
}
_REDUCTIONS: dict[str, Callable[..., Dim]] = {"sum": operator.add, "prod": operator.mul, "min": smaller, "max": larger}


def objects(elements: Sequence[object], shape: Sequence[int]) -> np.ndarray:
    array = np.empty(len(elements), object)
    array[:] = elements
    return array.reshape(shape)


def work_out(node: Node, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Return the node's results. Sums and products of sizes stay polynomials, so that equal shapes compare equal."""
    op = node.op
    result = node.outputs[0]
    only_picks = isinstance(op, Resample) and only_copy(op.taps.values())
    if isinstance(op, ViewOp | Concat | Pad) or only_picks:
        return [np.asarray(op.reference(*inputs), object).reshape(result.shape)]
    if isinstance(op, Pointwise):
        columns = [np.broadcast_to(array, result.shape).flat for array in inputs]
        return [objects([_formula(op.formula, operands) for operands in zip(*columns)], result.shape)]
    if isinstance(op, Reduce) and op.term is None and op.kind in _REDUCTIONS and result.dtype in (I32, I64):
        rows = np.moveaxis(inputs[0], op.axes, range(-len(op.axes), 0)).reshape(result.spec.size, -1)
        if rows.size:
            return [objects([reduce(_REDUCTIONS[op.kind], row) for row in rows], result.shape)]

    # Any other operator: each run works each element out by the NumPy reference.
    arguments = [element for array in inputs for element in array.flat]
    results = []
    for index, tensor in enumerate(node.outputs):
        functions = [partial(_element, node, index, place) for place in range(tensor.spec.size)]
        results.append(objects([derive(function, *arguments) for function in functions], tensor.shape))
    return results


def _element(node: Node, output: int, place: int, *arguments: float) -> float:
    remaining = iter(arguments)
    arrays = [np.array([next(remaining) for _ in range(x.spec.size)], x.dtype).reshape(x.shape) for x in node.inputs]
    return plain_number(node.evaluate(arrays)[output].flat[place])


def _formula(formula: Formula, inputs: Sequence[Any]) -> Any:
    values: dict[Formula, Any] = {}
    for term in formula.terms():
        if term.args:
            values[term] = _term(term, [values[arg] for arg in term.args])
        else:
            values[term] = inputs[int(term.value)] if term.op == "input" else term.value
    return values[formula]


def _term(term: Formula, operands: list[Any]) -> Any:
    if term.op == "select":
        chosen, other, condition = operands
        return chosen if condition else other
    if is_live(*operands) and term.args[0].dtype in (I32, I64):
        exact = _of_integers(term, *operands)
        if exact is not None:
            return exact
    types = tuple(computed_type(arg.dtype) for arg in term.args)
    least = 0 if term.dtype == BOOL else -math.inf
    return derive(apply_operation, term.op, term.dtype, types, *operands, least=least)


def _of_integers(term: Formula, a: Dim, b: Any = None, *others: Dim) -> Dim | None:
    """Apply the term's operation to sizes exactly, or return None where only NumPy can compute it."""
    result = None
    if term.op in _EXACT:
        result = _EXACT[term.op](a) if b is None else _EXACT[term.op](a, b)
    elif term.op == "cast" and term.dtype in (I32, I64):
        result = a
    elif term.op in ("div", "floor_div") and _divide_plainly(a, b):
        result = a // b
    elif term.op in ("mod", "fmod") and _divide_plainly(a, b):
        result = a % b
    elif term.op == "equal" and (same(a, b) or is_never_zero(a - b)):
        return int(same(a, b))
    if result is None:
        return None
    limits = np.iinfo(term.dtype)
    fits_now = limits.min <= hint(result) <= limits.max
    return result if fits_now and limits.min <= result <= limits.max else None


def _divide_plainly(a: Dim, b: Dim) -> bool:
    """Return whether flooring and truncating agree. The hints are asked first, so that only a yes leaves guards."""
    return bool(hint(a) >= 0 and hint(b) > 0 and a >= 0 and b > 0)


def whole(number: float | Live) -> Dim:
    """Truncate as `int` does, but leave a number that varies open."""
    return number if isinstance(number, Size) else derive(int, number)


def fixed(number: float | Live) -> float:
    """Return the present value of a number. If it could vary, a guard now fixes it."""
    if isinstance(number, Size):
        return int(number)
    return float(number) if isinstance(number, Live) else number
