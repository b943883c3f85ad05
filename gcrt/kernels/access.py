"""The bodies of a kernel's `load_*` and `store_*` prototypes."""

import math

import numpy as np

from ..core.types import F16, Shape
from . import formulas
from .blocks import Array
from .formulas import scalar_type, vector_type
from .indexing import element_index, holds_quads, quad_index, repeats_lanes
from .operand import Operand


class Port:
    """An operand as one kernel addresses it: by one coordinate per dimension of `shape`, any shape of the same size.

    With `lanes`, that dimension's coordinate counts in fours and values are vectors, whose lanes past the end load
    as zero and are not stored. Any layout works; one that keeps the four together is faster.
    """

    def __init__(self, name: str, operand: Operand, shape: Shape, lanes: int | None, writes: bool) -> None:
        assert math.prod(shape) == operand.view.layout.size, (name, shape, operand.shape)
        self.name, self.operand, self.shape, self.lanes = name, operand, shape, lanes
        self.arrays = [
            Array(view, lanes is not None and holds_quads(view.layout, shape, lanes), writes and i == 0)
            for i, view in enumerate(operand.views)
        ]
        self._coordinates = [f"c{dim}" for dim in range(len(shape))]

    def glsl(self) -> list[str]:
        """Call after `blocks.declare` has placed `arrays`."""
        raise NotImplementedError

    def _index(self, array: Array, lane: int = 0) -> str:
        if self.lanes is None:
            return element_index(array.view.layout, self.shape, self._coordinates, array.base)
        if array.quads:
            return quad_index(array.view.layout, self.shape, self.lanes, self._coordinates, array.base)
        coordinates = [f"(4 * {c} + {lane})" if dim == self.lanes else c for dim, c in enumerate(self._coordinates)]
        return element_index(array.view.layout, self.shape, coordinates, array.base)

    def _lane_exists(self, lane: int) -> str | None:
        """The condition for a lane that the last vector lacks; None for a lane that is always there."""
        assert self.lanes is not None
        whole, rest = divmod(self.shape[self.lanes], 4)
        return None if not rest or lane < rest else f"c{self.lanes} < {whole}" if whole else "false"

    def _compute(self, arrays: list[Array], given: np.dtype | None) -> tuple[list[str], list[str], np.dtype]:
        """The formula's function, statements that set `result` from any `given` value and `arrays`, and its type."""
        formula, statements = self.operand.formula, []
        types = [*([] if given is None else [given]), *(array.view.dtype for array in arrays)]
        lanes = range(1 if self.lanes is None else 4)
        arguments = [] if given is None else [["value" if self.lanes is None else f"value.{'xyzw'[k]}" for k in lanes]]
        for i, array in enumerate(arrays):
            if array.quads:
                statements.append(f"{vector_type(array.view.dtype)} v{i} = {array.read(self._index(array))};")
                arguments.append([f"v{i}.{c}" for c in "xyzw"])
            elif self.lanes is not None and repeats_lanes(array.view.layout, self.shape, self.lanes):
                statements.append(f"{scalar_type(array.view.dtype)} v{i} = {array.read(self._index(array))};")
                arguments.append([f"v{i}"] * 4)
            else:
                arguments.append([array.read(self._index(array, lane)) for lane in lanes])

        dtype, name = formula.dtype if formula else types[0], f"{self.name}_formula"
        values = [f"{name}({', '.join(lane)})" if formula else lane[0] for lane in zip(*arguments)]
        if self.lanes is not None:
            zero = f"{scalar_type(dtype)}(0)"
            tests = map(self._lane_exists, lanes)
            values = [
                v if not test else zero if test == "false" else f"{test} ? {v} : {zero}"
                for v, test in zip(values, tests)
            ]
        statements.append(f"{self._type(dtype)} result = {self._type(dtype)}({', '.join(values)});")
        return formulas.function(name, formula, types) if formula else [], statements, dtype

    def _type(self, dtype: np.dtype) -> str:
        return scalar_type(dtype) if self.lanes is None else vector_type(dtype)

    def _function(self, result: str, name: str, extra: list[str], statements: list[str]) -> list[str]:
        parameters = ", ".join([*(f"int {c}" for c in self._coordinates), *extra])
        return [f"{result} {name}({parameters}) {{", *(f"    {statement}" for statement in statements), "}"]


class Load(Port):
    """`TYPE load_NAME(int c0, int c1, ...)`"""

    def __init__(self, name: str, operand: Operand, shape: Shape, lanes: int | None = None) -> None:
        super().__init__(name, operand, shape, lanes, writes=False)

    def glsl(self) -> list[str]:
        helper, statements, dtype = self._compute(self.arrays, None)
        return helper + self._function(self._type(dtype), f"load_{self.name}", [], [*statements, "return result;"])


class Store(Port):
    """`void store_NAME(int c0, int c1, ..., TYPE value)`, for a kernel that computes values of type `dtype`."""

    def __init__(self, name: str, operand: Operand, dtype: np.dtype, shape: Shape, lanes: int | None = None) -> None:
        super().__init__(name, operand, shape, lanes, writes=True)
        self.dtype = dtype

    def glsl(self) -> list[str]:
        target, *extras = self.arrays
        helper, statements, _ = self._compute(extras, self.dtype)
        results = ["result"] if self.lanes is None else [f"result.{c}" for c in "xyzw"]
        if self.operand.overflow and target.view.dtype == F16:
            statements.append(f"if ({' || '.join(f'overflows_half({r})' for r in results)}) fault();")
        if self.lanes is None:
            statements.append(target.write(self._index(target), "result"))
        elif not target.quads:
            for lane, result in enumerate(results):
                if (test := self._lane_exists(lane)) != "false":
                    statements.append(f"if ({test or 'true'}) {{ {target.write(self._index(target, lane), result)} }}")
        else:
            statements += [f"int at = {self._index(target)};", target.write("at", "result")]
            if test := self._lane_exists(3):
                last = target.write("at", "result", self.shape[self.lanes] % 4)
                statements[-1] = f"if ({test}) {{ {statements[-1]} }} else {{ {last} }}"
        return helper + self._function("void", f"store_{self.name}", [f"{self._type(self.dtype)} value"], statements)
