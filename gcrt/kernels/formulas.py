"""A `Formula` as a GLSL function of scalars."""

from collections.abc import Sequence

import numpy as np

from ..core.elementwise import ELEMENTWISE
from ..core.formula import Formula
from ..core.types import BOOL, F16, I64
from ..runtime.source import literal


def scalar_type(dtype: np.dtype) -> str:
    return "float" if dtype.kind == "f" else "int"


def vector_type(dtype: np.dtype) -> str:
    return "vec4" if dtype.kind == "f" else "ivec4"


def function(name: str, formula: Formula, parameters: Sequence[np.dtype]) -> list[str]:
    names: dict[Formula, str] = {}
    arguments = ", ".join(f"{scalar_type(dtype)} x{i}" for i, dtype in enumerate(parameters))
    includes = {row.include for term in formula.terms() if (row := ELEMENTWISE.get(term.op)) and row.include}
    lines = [
        *(f'#include "{file}"' for file in sorted(includes)),
        f"{scalar_type(formula.dtype)} {name}({arguments}) {{",
    ]
    for term in formula.terms():
        if term.op == "input":
            names[term] = f"x{term.value}"
        elif term.op == "constant":
            names[term] = _constant(term)
        else:
            names[term] = f"t{len(lines)}"
            lines.append(
                f"    {scalar_type(term.dtype)} {names[term]} = {_expression(term, [names[a] for a in term.args])};"
            )
    return [*lines, f"    return {names[formula]};", "}"]


def expression(formula: Formula) -> str:
    """A short formula over `x0`, `x1`, ... on one line: the value of a #define."""
    if formula.args:
        return f"({_expression(formula, [expression(arg) for arg in formula.args])})"
    return f"x{formula.value}" if formula.op == "input" else _constant(formula)


def _constant(term: Formula) -> str:
    return literal(term.value if term.dtype.kind == "f" else int(term.value))


def _expression(term: Formula, args: list[str]) -> str:
    source = term.args[0].dtype
    if term.op != "cast":
        row = ELEMENTWISE[term.op]
        glsl = row.floats if source.kind == "f" else (source == I64 and row.int64) or row.ints
        assert glsl is not None
        return _wrapped(glsl.format(*args), term.dtype)
    if term.dtype == BOOL:
        return f"int({args[0]} != {scalar_type(source)}(0))"
    if term.dtype == I64 and source.kind == "f":
        return f"checked_int({args[0]})"
    value = f"{scalar_type(term.dtype)}({args[0]})"
    return f"round_to_half({value})" if term.dtype == F16 else _wrapped(value, term.dtype)


def _wrapped(value: str, dtype: np.dtype) -> str:
    """A narrow integer is held in an int, and wraps as it would in its own type."""
    if dtype.kind not in "iu" or dtype.itemsize >= 4:
        return value
    bits = 8 * dtype.itemsize
    return f"bitfieldExtract({value}, 0, {bits})" if dtype.kind == "i" else f"({value}) & {(1 << bits) - 1}"
