"""The bodies of a kernel's `load_*` and `store_*` prototypes.

No load stands behind a branch: some drivers' compilers hang or crash on that. A lane past the end of its axis repeats
a real one instead, and is dropped afterwards.
"""

import math
from dataclasses import replace

import numpy as np

from ...core.sizes import hint, is_live, is_multiple, settled
from ...core.types import F16, Shape
from ..operand import Operand
from . import formulas
from .blocks import Array
from .formulas import scalar_type, vector_type
from .indexing import element_index, holds_quads, quad_index, repeats_lanes
from .uniforms import SizeUniforms

_LANE_NAMES = "xyzw"


class Port:
    """A function through which a shader reaches an operand, with one coordinate for each dimension of `shape`.

    `shape` may be any shape of the operand's size. With a `quad_axis`, that dimension's coordinate counts in fours and
    the values are vectors, whose lanes past the end load as zero and are not stored. Any layout works, but one that
    keeps the four together is faster.
    """

    only_multiplied = False  # whether the kernel does nothing with the values but add up their products

    def __init__(self, name: str, operand: Operand, shape: Shape, quad_axis: int | None, writes: bool) -> None:
        assert hint(math.prod(shape)) == hint(operand.view.layout.size), (name, shape, operand.shape)
        self.name = name
        self.operand = operand
        self.shape = shape
        self.quad_axis = quad_axis
        self.arrays: list[Array] = []
        for view in operand.views:
            quads = quad_axis is not None and holds_quads(view.layout, shape, quad_axis)
            is_target = writes and not self.arrays
            self.arrays.append(Array(view, quads, is_target))

        self._coordinates = [f"c{dim}" for dim in range(len(shape))]
        self._extent = 4 if quad_axis is None else settled(shape[quad_axis])
        self._sure_lanes = 4  # how many lanes of the last vector exist in every run
        if not is_multiple(self._extent, 4):
            self._sure_lanes = 1 if is_live(self._extent) else self._extent % 4

    def glsl(self, rolls_loops: bool, sizes: SizeUniforms) -> list[str]:
        """Returns the lines that define the port. `blocks.declare` must have placed its `arrays` first."""
        self._sizes = sizes
        return self._definition(rolls_loops)

    def _definition(self, rolls_loops: bool) -> list[str]:
        raise NotImplementedError

    def _type(self, dtype: np.dtype) -> str:
        return scalar_type(dtype) if self.quad_axis is None else vector_type(dtype)

    def _is_real(self, lane: int) -> str:
        """Returns GLSL for whether that lane of the vector at the coordinates lies before the end."""
        if lane < self._sure_lanes:
            return "true"
        if is_live(self._extent):
            return f"4 * c{self.quad_axis} + {lane} < {self._sizes.glsl(self._extent)}"
        return f"c{self.quad_axis} < {self._extent // 4}" if self._extent > 4 else "false"

    def _real_lanes_or(self, vector: str, substitute: str) -> str:
        """GLSL for `vector`, with the lanes of `substitute` in place of those past the end."""
        if self._sure_lanes == 4:
            return vector
        return f"mix({substitute}, {vector}, bvec4({', '.join(map(self._is_real, range(4)))}))"

    def _index(self, array: Array, lane: int = 0) -> str:
        """GLSL for the place of the whole vector if the array holds vectors, else of one element."""
        layout = array.view.layout
        coordinates = list(self._coordinates)
        if self.quad_axis is None:
            return element_index(layout, self.shape, coordinates, array.base, self._sizes)
        if array.quads:
            return quad_index(layout, self.shape, self.quad_axis, coordinates, array.base, self._sizes)
        position = f"(4 * c{self.quad_axis} + {lane})"
        if lane >= self._sure_lanes:
            position = f"min({position}, {self._sizes.glsl(self._extent)} - 1)"
        coordinates[self.quad_axis] = position
        return element_index(layout, self.shape, coordinates, array.base, self._sizes)

    def _read(self, array: Array) -> str:
        """GLSL for the array's element, or vector, at the coordinates."""
        first = array.read(self._index(array))
        if self.quad_axis is None or array.quads:
            return first
        vector = vector_type(array.view.dtype)
        if repeats_lanes(array.view.layout, self.shape, self.quad_axis):
            return f"{vector}({first})"
        elements = [array.read(self._index(array, lane)) for lane in range(4)]
        return f"{vector}({', '.join(elements)})"

    def _read_widened(self, array: Array) -> str:
        must_widen = array.view.dtype == F16 and (self.operand.formula or not self.only_multiplied)
        return f"widened({self._read(array)})" if must_widen else self._read(array)

    def _compute(
        self, arrays: list[Array], given: np.dtype | None, rolls_loops: bool
    ) -> tuple[list[str], list[str], np.dtype]:
        """Returns the formula's function, the statements that set `result`, and the type of that.

        The formula's inputs are the port's parameter `value`, if its type is `given`, and then `arrays`.
        """
        sources = [(array.view.dtype, self._read_widened(array)) for array in arrays]
        if given is not None:
            sources.insert(0, (given, "value"))
        types = [dtype for dtype, _ in sources]
        names = [f"v{index}" for index in range(len(sources))]
        statements = [f"{self._type(dtype)} {name} = {glsl};" for name, (dtype, glsl) in zip(names, sources)]

        formula = self.operand.formula
        if formula is None:
            return [], [*statements, f"{self._type(types[0])} result = v0;"], types[0]

        if self._sure_lanes < 4:  # what lies past the end is anything, and must not make the formula fault
            statements += [f"{name} = {self._real_lanes_or(name, f'{name}.xxxx')};" for name in names]
        function = f"{self.name}_formula"
        result_type = self._type(formula.dtype)
        if self.quad_axis is None:
            statements.append(f"{result_type} result = {function}({', '.join(names)});")
        elif rolls_loops and formulas.is_long(formula):
            statements += _lane_by_lane(function, names, result_type)
        else:
            calls = [_call_on_lane(function, names, lane) for lane in _LANE_NAMES]
            statements.append(f"{result_type} result = {result_type}({', '.join(calls)});")
        is_stored = any(array.writes for array in self.arrays)
        return formulas.function(function, formula, types, is_stored, self._sizes), statements, formula.dtype

    def _zero_past_end(self, dtype: np.dtype) -> str:
        return self._real_lanes_or("result", f"{self._type(dtype)}(0)")

    def _function(self, result: str, name: str, extra: list[str], statements: list[str]) -> list[str]:
        parameters = [f"int {coordinate}" for coordinate in self._coordinates] + extra
        body = [f"    {statement}" for statement in statements]
        return [f"{result} {name}({', '.join(parameters)}) {{", *body, "}"]


class Load(Port):
    """A port that reads: `TYPE load_NAME(int c0, int c1, ...)`."""

    def __init__(self, name: str, operand: Operand, shape: Shape, quad_axis: int | None = None) -> None:
        super().__init__(name, operand, shape, quad_axis, writes=False)

    @property
    def spare_registers(self) -> int:
        """The registers that a kernel must set aside for this load's addresses, and for converting its values."""
        array, *extras = self.arrays
        if extras or not array.quads:
            return 24
        is_used_as_it_is = array.view.dtype.kind == "f" and self._sure_lanes == 4 and not self.operand.formula
        return 8 if is_used_as_it_is else 17

    def _definition(self, rolls_loops: bool) -> list[str]:
        helper, statements, dtype = self._compute(self.arrays, None, rolls_loops)
        statements.append(f"return {self._zero_past_end(dtype)};")
        return helper + self._function(self._type(dtype), f"load_{self.name}", [], statements)


class Factor(Load):
    """A load whose values are only multiplied and added up, as in a convolution. Its halves need no widening."""

    only_multiplied = True


class Finish(Port):
    """A port that returns what a store would write, without writing it: `TYPE finish_NAME(int c0, ..., TYPE value)`."""

    def __init__(
        self, name: str, operand: Operand, dtype: np.dtype, shape: Shape, quad_axis: int | None = None
    ) -> None:
        super().__init__(name, replace(operand, overflow=None), shape, quad_axis, writes=False)
        self.arrays = self.arrays[1:]  # only the formula's extras are touched
        self.dtype = dtype

    def _definition(self, rolls_loops: bool) -> list[str]:
        helper, statements, _ = self._compute(self.arrays, self.dtype, rolls_loops)
        statements.append(f"return {self._zero_past_end(self.dtype)};")
        vector = self._type(self.dtype)
        return helper + self._function(vector, f"finish_{self.name}", [f"{vector} value"], statements)


class Store(Port):
    """A port that writes: `void store_NAME(int c0, ..., TYPE value)`. The kernel's values have the type `dtype`."""

    def __init__(
        self, name: str, operand: Operand, dtype: np.dtype, shape: Shape, quad_axis: int | None = None
    ) -> None:
        super().__init__(name, operand, shape, quad_axis, writes=True)
        self.dtype = dtype

    def _definition(self, rolls_loops: bool) -> list[str]:
        target, *extras = self.arrays
        helper, statements, dtype = self._compute(extras, self.dtype, rolls_loops)
        if self.operand.overflow and target.view.dtype == F16:
            statements.append(f"if (overflows_half({self._zero_past_end(dtype)})) fault();")
        statements += self._writes(target)
        return helper + self._function("void", f"store_{self.name}", [f"{self._type(self.dtype)} value"], statements)

    def _writes(self, target: Array) -> list[str]:
        """Statements that store the real lanes of `result`."""
        if self.quad_axis is None:
            return [target.write(self._index(target), "result")]
        sure = self._sure_lanes
        if not target.quads:
            writes = [target.write(self._index(target, lane), f"result.{_LANE_NAMES[lane]}") for lane in range(4)]
            guarded = [f"if ({self._is_real(lane)}) {{ {writes[lane]} }}" for lane in range(sure, 4)]
            return writes[:sure] + guarded

        # From the most lanes to the fewest: the first case that applies
        if sure == 4:
            counts = [4]
        elif is_live(self._extent):
            counts = [4, 3, 2, 1]
        else:
            counts = [4, sure]
        cases = [f"if ({self._is_real(n - 1)}) {{ {target.write('at', 'result', n)} }}" for n in counts[:-1]]
        cases.append(f"{{ {target.write('at', 'result', counts[-1])} }}")
        return [f"int at = {self._index(target)};", " else ".join(cases)]


class EarlyStore(Store):
    """A store that must follow a call of `void expect_NAME(int c0, ...)`, which starts to load the formula's extras."""

    def _read(self, array: Array) -> str:
        return f"{self.name}_operand{self.arrays.index(array)}"

    def _definition(self, rolls_loops: bool) -> list[str]:
        extras = self.arrays[1:]
        variables = [f"{self._type(array.view.dtype)} {self._read(array)};" for array in extras]
        loads = [f"{self._read(array)} = {Store._read(self, array)};" for array in extras]
        return variables + self._function("void", f"expect_{self.name}", [], loads) + super()._definition(rolls_loops)


class BatchedStore(EarlyStore):
    """An `EarlyStore` of which up to `count` are expected at once.

    Both of its functions take a constant `int slot` first, which pairs each store with its expectation.
    """

    def __init__(self, name: str, operand: Operand, dtype: np.dtype, shape: Shape, quad_axis: int, count: int) -> None:
        super().__init__(name, operand, dtype, shape, quad_axis)
        self._count = count

    def _read(self, array: Array) -> str:
        return f"{super()._read(array)}[slot]"

    def _function(self, result: str, name: str, extra: list[str], statements: list[str]) -> list[str]:
        first, *body = super()._function(result, name, extra, statements)
        return [first.replace("(", "(int slot, ", 1), *body]

    def _definition(self, rolls_loops: bool) -> list[str]:
        lines = super()._definition(rolls_loops)
        variables = len(self.arrays) - 1
        return [line.replace("[slot]", f"[{self._count}]") for line in lines[:variables]] + lines[variables:]


class Atomics(Port):
    """A port of atomic operations that return the old value: `int add_NAME(int c0, ..., int value)`, and so on.

    `add_` adds, `lower_` takes the minimum, and `mark_` sets bits.
    """

    def __init__(self, name: str, operand: Operand) -> None:
        super().__init__(name, operand, operand.shape, None, writes=True)

    def _definition(self, rolls_loops: bool) -> list[str]:
        (target,) = self.arrays
        word = target.read(self._index(target))
        lines = []
        for verb, atomic in {"add": "atomicAdd", "lower": "atomicMin", "mark": "atomicOr"}.items():
            lines += self._function("int", f"{verb}_{self.name}", ["int value"], [f"return {atomic}({word}, value);"])
        return lines


def _call_on_lane(function: str, vectors: list[str], lane: str) -> str:
    return f"{function}({', '.join(f'{vector}.{lane}' for vector in vectors)})"


def _lane_by_lane(function: str, vectors: list[str], result_type: str) -> list[str]:
    """Statements that set `result` in a loop, which takes a quarter of the code and of the registers."""
    return [
        f"{result_type} result = {result_type}(0);",
        "for (int lane = 0; lane < rolled(4); ++lane) {",
        f"    result = {result_type}(result.yzw, {_call_on_lane(function, vectors, 'x')});",
        *(f"    {vector} = {vector}.yzwx;" for vector in vectors),
        "}",
    ]
