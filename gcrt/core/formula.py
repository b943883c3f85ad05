"""Formulas: small element-wise expressions that run in NumPy, or fused into any kernel's loads and stores."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal, cast

import numpy as np

from .elementwise import ELEMENTWISE, INT64_OVERFLOW, ZERO_DIVISOR, Operation, Row
from .errors import UnsupportedError, require
from .sizes import Size, now, settled
from .types import BOOL, F16, F32, I32, I64, computed_type

TermKind = Operation | Literal["input", "constant", "size", "cast"]

_NOT_FOR_BOOLS: tuple[Operation, ...] = ("neg", "sub", "sign", "div", "floor_div", "mod", "fmod", "pow")


@dataclass(frozen=True, eq=False)
class Formula:
    """One term of an expression: an "input", a "constant", a live "size", a "cast", or a row of `ELEMENTWISE`.

    A float16 term has float32's range and digits, even if it is a cast. Only the row "round_to_half" rounds.
    """

    op: TermKind
    dtype: np.dtype
    args: tuple["Formula", ...] = ()
    value: float = 0  # an input's index, or a constant's or a size's value

    @staticmethod
    def input(index: int = 0, dtype: np.dtype = F32) -> "Formula":
        return Formula("input", dtype, value=index)

    @staticmethod
    def constant(value: float, dtype: np.dtype = F32) -> "Formula":
        if isinstance(settled(value), Size) and abs(value) < 1 << 31:
            return Formula("size", I32, value=value).cast(dtype)
        number = int(value) if isinstance(value, Size) else value
        with np.errstate(all="ignore"):
            return Formula("constant", dtype, value=np.array(number).astype(computed_type(dtype)).item())

    def apply(self, op: Operation, *others: "Formula | float") -> "Formula":
        """Return the term `op(self, *others)`. Plain numbers take this term's type."""
        args = (self, *(x if isinstance(x, Formula) else Formula.constant(x, self.dtype) for x in others))
        types = [arg.dtype for arg in (args[:2] if op == "select" else args)]
        require(len(set(types)) == 1, f"{op} needs operands of one type, not {' and '.join(map(str, types))}")
        require(op != "select" or args[2].dtype.kind != "f", f"a condition must be bool, not {args[-1].dtype}")
        row = ELEMENTWISE[op]
        glsl = row.floats if self.dtype.kind == "f" else row.ints
        if glsl is None or (self.dtype == BOOL and op in _NOT_FOR_BOOLS):
            raise UnsupportedError(f"{op} is not implemented for {self.dtype}")
        result = self.dtype if row.result is None else row.result
        return Formula(op, BOOL if row.predicate else result, args)

    def cast(self, dtype: np.dtype) -> "Formula":
        return self if dtype == self.dtype else Formula("cast", dtype, (self,))

    def clip(self, low: "Formula | float", high: "Formula | float") -> "Formula":
        return self.apply("max", low).apply("min", high)

    def elu(self, alpha: float = 1.0) -> "Formula":
        return (self.apply("expm1") * alpha).apply("select", self, self.apply("less", 0))

    def reciprocal(self) -> "Formula":
        return Formula.constant(1, self.dtype) / self

    def __add__(self, other: "Formula | float") -> "Formula":
        return self.apply("add", other)

    def __sub__(self, other: "Formula | float") -> "Formula":
        return self.apply("sub", other)

    def __mul__(self, other: "Formula | float") -> "Formula":
        return self.apply("mul", other)

    def __truediv__(self, other: "Formula | float") -> "Formula":
        return self.apply("div", other)

    def __neg__(self) -> "Formula":
        return self.apply("neg")

    def __str__(self) -> str:
        return "+".join(term.op for term in self.terms() if term.args) or "copy"

    def terms(self) -> list["Formula"]:
        """Every distinct term, arguments first and this one last."""
        seen: dict[Formula, None] = {}
        self._visit(seen)
        return list(seen)

    def _visit(self, seen: dict["Formula", None]) -> None:
        if self not in seen:
            for arg in self.args:
                arg._visit(seen)
            seen[self] = None

    def inputs(self) -> dict[int, np.dtype]:
        return {int(term.value): term.dtype for term in self.terms() if term.op == "input"}

    @property
    def row(self) -> Row:
        """The operator of a term that has arguments and is no cast."""
        return ELEMENTWISE[cast(Operation, self.op)]

    @property
    def is_live(self) -> bool:
        return any(term.op == "size" for term in self.terms())

    def faults(self) -> list[str]:
        """Return the messages of what can go wrong on the GPU. A kernel with any needs a binding for the fault word."""
        faults = [fault for term in self.terms() if term.args for fault in term._own_faults()]
        return list(dict.fromkeys(faults))

    def _own_faults(self) -> Iterator[str]:
        last = self.args[-1]
        if self.op == "cast":
            if self.dtype == I64 and last.dtype.kind == "f":
                yield INT64_OVERFLOW
            return
        row = self.row
        if row.fault:
            yield row.fault
        if row.int64 and self.dtype == I64:
            yield INT64_OVERFLOW
        is_never_zero = last.op == "constant" and last.value != 0
        if row.divides and self.dtype.kind != "f" and not is_never_zero:
            yield ZERO_DIVISOR

    def substitute(self, inputs: Mapping[int, "Formula"]) -> "Formula":
        """This formula with input i replaced by `inputs[i]`, where that is given."""
        new: dict[Formula, Formula] = {}
        for term in self.terms():
            if term.op == "input":
                new[term] = inputs.get(int(term.value), term)
            else:
                new[term] = replace(term, args=tuple(new[arg] for arg in term.args))
        return new[self]

    def renumbered(self, number: Callable[[int], int]) -> "Formula":
        return self.substitute({index: Formula.input(number(index), dtype) for index, dtype in self.inputs().items()})

    def evaluate(self, *arrays: np.ndarray) -> np.ndarray:
        values: dict[Formula, np.ndarray] = {}
        with np.errstate(all="ignore"):
            for term in self.terms():
                args = [values[arg] for arg in term.args]
                if term.op == "input":
                    result = arrays[int(term.value)]
                elif term.op in ("constant", "size"):
                    result = np.array(now(term.value))
                else:
                    result = args[0] if term.op == "cast" else term.row.numpy(*args)
                values[term] = np.asarray(result).astype(computed_type(term.dtype), copy=False)
        return values[self]


def widened(x: Formula) -> Formula:
    """Return `x` as float32, unless it is a wider float. Constants and steps in between would lose digits as halves."""
    return x if x.dtype.kind == "f" and x.dtype != F16 else x.cast(F32)
