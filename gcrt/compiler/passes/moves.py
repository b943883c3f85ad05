"""Operators that compute nothing, and so work on any type that can be stored."""

from dataclasses import replace

from ...core.sampling import only_copy
from ..ops import Concat, Gather, Op, Pad, Pointwise, Resample
from ..ops.views import ViewOp


def only_moves(op: Op) -> bool:
    """Return whether each element of the result is an element of an input, or one of the operator's `fills`."""
    if isinstance(op, Resample):
        return only_copy(op.taps.values())
    if isinstance(op, Pointwise):
        return all(term.op in ("input", "constant", "select") for term in op.formula.terms())
    return isinstance(op, ViewOp | Concat | Gather | Pad)


def only_rearranges(op: Op) -> bool:
    """Return whether the operator's result and its inputs can be views of the same memory."""
    return isinstance(op, ViewOp) or op.hosts_inputs


def with_fill(op: Op, fill: float) -> Op:
    """Return the operator with another number for its padding. One that pads nothing stays as it is."""
    if isinstance(op, Pad):
        return replace(op, value=fill)
    return replace(op, fill=fill) if isinstance(op, Resample) else op


def fills(op: Op) -> list[float]:
    """Return the numbers that an operator which only moves elements puts between them."""
    if isinstance(op, Pointwise):
        return [term.value for term in op.formula.terms() if term.op == "constant"]  # folding wrote them in
    if isinstance(op, Resample):
        return [op.fill]
    return [op.value] if isinstance(op, Pad) else []
