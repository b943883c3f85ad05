"""A `Formula` as a GLSL function of scalars.

A driver's compiler regroups float arithmetic, and simplifies it as if there were no NaN or infinity. So each float
operation gets operands that are `opaque` (shaders/math.glsl), and is compiled as if it stood alone.
"""

import math
from collections.abc import Sequence

import numpy as np

from ...core.elementwise import ELEMENTWISE, Row
from ...core.formula import Formula
from ...core.types import BOOL, I64
from ...runtime.source import literal
from .uniforms import SizeUniforms

_SIMPLIFIED_BY_ZERO = ("add", "sub", "mul", "div", "floor_div", "leaky_relu")


def scalar_type(dtype: np.dtype) -> str:
    return "float" if dtype.kind == "f" else "int"


def vector_type(dtype: np.dtype) -> str:
    return "vec4" if dtype.kind == "f" else "ivec4"


def function(
    name: str, formula: Formula, parameters: Sequence[np.dtype], is_stored: bool, sizes: SizeUniforms
) -> list[str]:
    """Returns the lines of a GLSL function that computes `formula`.

    Unless the result `is_stored`, the kernel computes further with it, so it is made opaque too.
    """
    rows = [ELEMENTWISE[term.op] for term in formula.terms() if term.op in ELEMENTWISE]
    includes = sorted({row.include for row in rows if row.include})
    lines = [f'#include "{file}"' for file in includes]
    arguments = ", ".join(f"{scalar_type(dtype)} x{i}" for i, dtype in enumerate(parameters))
    lines.append(f"{scalar_type(formula.dtype)} {name}({arguments}) {{")

    names: dict[Formula, str] = {}
    for term in formula.terms():
        if term.args:
            names[term] = f"t{len(lines)}"
            value = _expression(term, [names[arg] for arg in term.args])
            lines.append(f"    {scalar_type(term.dtype)} {names[term]} = {value};")
        else:
            names[term] = sizes.glsl(term.value) if term.op == "size" else _leaf(term)
    result = names[formula]
    if not is_stored and formula.dtype.kind == "f" and formula.op in ELEMENTWISE:
        result = f"opaque({result}, 1)"
    return [*lines, f"    return {result};", "}"]


def is_long(formula: Formula) -> bool:
    """Whether the formula has more than 20 operations, where a function from an include counts as ten."""
    rows = [ELEMENTWISE[term.op] for term in formula.terms() if term.op in ELEMENTWISE]
    return sum(10 if row.include else 1 for row in rows) > 20


def expression(formula: Formula) -> str:
    """A short formula over `x0`, `x1`, ... on one line: the value of a #define."""
    if not formula.args:
        return _leaf(formula)
    return f"({_expression(formula, [expression(arg) for arg in formula.args])})"


def _leaf(term: Formula) -> str:
    if term.op == "input":
        return f"x{term.value}"
    return literal(term.value if term.dtype.kind == "f" else int(term.value))


def _must_hide(operand: Formula, op: str) -> bool:
    """Whether the compiler could rewrite `op` if it saw where `operand` comes from."""
    if operand.op == "constant":
        has_shortcut = operand.value == 0 and op in _SIMPLIFIED_BY_ZERO
        return operand.dtype.kind == "f" and (has_shortcut or not math.isfinite(operand.value))
    compares_floats = operand.dtype == BOOL and any(arg.dtype.kind == "f" for arg in operand.args)
    return operand.dtype.kind == "f" or compares_floats


def _expression(term: Formula, operands: list[str]) -> str:
    args = []
    for disguise, (operand, name) in enumerate(zip(term.args, operands), start=1):
        args.append(f"opaque({name}, {disguise})" if _must_hide(operand, term.op) else name)
    source = term.args[0].dtype
    if term.op == "cast":
        return _cast(args[0], source, term.dtype)
    value = _template(term.row, source).format(*args)
    return _wrapped(f"opaque({value}, 1)" if _negates_integer(term) else value, term.dtype)


def _negates_integer(term: Formula) -> bool:
    """Whether the term changes an integer's sign, which NVIDIA's compiler loses in a minimum or maximum of three."""
    if term.dtype.kind != "i":
        return False
    numbers = [arg.value if arg.op == "constant" else math.nan for arg in term.args]
    if term.op in ("mul", "div", "floor_div"):
        return any(number < 0 for number in numbers)
    return term.op == "neg" or (term.op == "sub" and numbers[0] == 0)


def _template(row: Row, dtype: np.dtype) -> str:
    """The GLSL of that row of the element-wise table, for operands of this type."""
    if dtype == I64 and row.int64:
        return row.int64
    template = row.floats if dtype.kind == "f" else row.ints
    assert template is not None
    return template


def _cast(value: str, source: np.dtype, target: np.dtype) -> str:
    if target == BOOL:
        return f"int({value} != {scalar_type(source)}(0))"
    if target == I64 and source.kind == "f":
        return f"checked_int({value})"
    return _wrapped(f"{scalar_type(target)}({value})", target)


def _wrapped(value: str, dtype: np.dtype) -> str:
    """Returns GLSL that wraps a narrow integer, which is held in an int, as its own type would."""
    if dtype.kind not in "iu" or dtype.itemsize >= 4:
        return value
    bits = 8 * dtype.itemsize
    return f"bitfieldExtract({value}, 0, {bits})" if dtype.kind == "i" else f"({value}) & {(1 << bits) - 1}"
