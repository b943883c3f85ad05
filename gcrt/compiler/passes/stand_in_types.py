"""Types that the GPU lacks are held in ones that it has, for as long as every result stays the same.

A float32 or an int8 holds the value of a smaller float or integer. An int32 holds the bits of a uint32, and an int64
those of a uint64.
"""

from dataclasses import replace

import numpy as np

from ...core.deferred import derive
from ...core.errors import UnsupportedError, blame
from ...core.formula import Formula
from ...core.small_types import ordinary_type
from ...core.types import F32, I32, I64, U32, U64
from ..graph import Graph
from ..nodes import Node, Tensor
from ..ops import Op, Pointwise
from .moves import fills, only_moves

_BLIND_TO_SIGN = ("add", "sub", "mul", "and", "or", "xor", "equal")


def use_stand_in_types(graph: Graph) -> None:
    """Replace the types that the GPU lacks. This runs after folding, as the host has every type."""
    for tensor in (*graph.inputs(), *graph.outputs()):
        if _is_lacking(tensor):
            raise UnsupportedError(
                f"{tensor.name!r} is {tensor.dtype}, which the GPU can neither take nor return, even between the parts "
                "of a model; cast it to float32 or int32"
            )
    for node in graph.nodes():
        if lacking := [tensor for tensor in (*node.inputs, *node.outputs) if _is_lacking(tensor)]:
            with blame(node.label):
                node.op = _on_stand_ins(node, lacking[0].dtype)
    for tensor in filter(_is_lacking, graph.tensors()):
        held = _stand_in(tensor.dtype)
        if tensor.value is not None:
            tensor.value = derive(Formula.input(0, tensor.dtype).cast(held), [tensor.value])
        tensor.dtype = held


def _stand_in(dtype: np.dtype) -> np.dtype:
    return {U32: I32, U64: I64}.get(dtype) or ordinary_type(dtype)


def _is_lacking(value: Tensor | Formula) -> bool:
    return _stand_in(value.dtype) != value.dtype


def _on_stand_ins(node: Node, dtype: np.dtype) -> Op:
    if isinstance(node.op, Pointwise):
        new: dict[Formula, Formula] = {}
        for term in node.op.formula.terms():
            new[term] = _term(term, [new[arg] for arg in term.args])
        return Pointwise(new[node.op.formula])
    if not only_moves(node.op) or any(fill >= 1 << 31 for fill in fills(node.op)):
        raise _refusal(str(node.op), dtype)
    return node.op


def _term(term: Formula, args: list[Formula]) -> Formula:
    """Return `term` on `args`, which stand in for its own."""
    held = _stand_in(term.dtype)
    if term.op == "constant":
        constant = Formula.constant(term.value, held)
        if term.dtype == U64 and abs(constant.value) >= 1 << 31:
            raise _refusal(f"the constant {term.value}", U64)
        return constant
    if term.op == "cast":
        return _cast(args[0], term.args[0].dtype, term.dtype)
    if term.args and _is_lacking(term.args[0]):
        source = term.args[0].dtype
        if term.op != "select" and not (source == U32 and term.op in _BLIND_TO_SIGN):
            raise _refusal(term.op, source)
    return replace(term, dtype=held, args=tuple(args))


def _cast(x: Formula, source: np.dtype, target: np.dtype) -> Formula:
    """Cast between stand-ins. For a small float or integer, layers/casting.py has already rounded the value."""
    held = _stand_in(target)
    if source == U32 and (held.kind == "f" or held == I64):
        wide = F32 if held.kind == "f" else I64  # an int64 product faults beyond the GPU's 32 bits
        upper = x.apply("shift_right", 16).apply("and", 0xFFFF).cast(wide)
        lower = x.apply("and", 0xFFFF).cast(wide)
        return (upper * 65536 + lower).cast(held)
    if source == U64 and held.kind == "f":  # 2^64 is the nearest float32 to whatever reads as negative
        return Formula.constant(2.0**64).apply("select", x.cast(F32), x.apply("less", 0)).cast(held)
    if target == U32 and x.dtype.kind == "f":
        return x.apply("select", x - 2.0**32, x.apply("less", 2.0**31)).cast(I32)
    return x.cast(held)


def _refusal(what: str, dtype: np.dtype) -> UnsupportedError:
    remedy = "float32" if _stand_in(dtype) == F32 else "int32 or int64"
    return UnsupportedError(f"the GPU has no {dtype}, and {what} is not implemented for it; cast to {remedy} first")
