"""What a shader does with the values that it loads, as far as its code tells. Invented values are made to suit that."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from ..spirv.binary import instructions_of
from ..spirv.module import Instruction, Module
from ..spirv.opcodes import CORE
from ..spirv.types import Member
from .flow import reachable

_COPIES = ("Bitcast", "CopyObject", "CompositeExtract", "UConvert", "SConvert", "VectorShuffle")
_COMPARISONS = ("LessThan", "LessThanEqual", "GreaterThan", "GreaterThanEqual", "Min", "Div", "Mod")  # ends of names


@dataclass(frozen=True)
class Index:
    """The role of a value that indexes an array of this length."""

    length: int


# What a number is used as: "data", "size", "extent" (a size that is kept in a float), "stride", "counter", an `Index`,
# or a mode, which is given as the tuple of the values that it selects among.
Role = str | Index | tuple[int, ...]


class Uses:
    """The roles of the numbers that a module loads, and of its specialization constants."""

    def __init__(self, module: Module) -> None:
        self._module = module

    def role(self, load: Instruction, member: Member | None) -> Role:
        """Returns what a loaded number is likely to be."""
        variable = self._module.variables[self._module.root(load.operands[0])]
        in_header = member is not None and member in variable.block.members and member.type.kind != "array"
        is_parameter = variable.space in ("uniform", "push") or in_header
        path = self._path(load)
        ends = [end for each in (self._loads[path] if is_parameter else [load]) for end in self._ends(each.result)]
        if index := self._index(ends):
            return index
        if not is_parameter:
            return "data"
        if load.type.dtype.kind == "f" and any(map(self._meets_an_integer, ends)):
            return "extent"
        return self._selectors.get(path) or _size_or_stride(ends)

    def role_of_constant(self, constant: int) -> Role:
        """Returns a specialization constant's role. A flag or a mode takes only the values that the shader names."""
        module = self._module
        default = int(module.constants[constant].item())
        if module.types[constant].dtype.kind == "b":
            return default, 1 - default
        if cases := self._cases([constant]):
            named = tuple(dict.fromkeys([*cases, default]))
            return named if len(named) > 1 else (default, 1 - default)
        ends = self._ends(constant)
        inputs = {variable.id for variable in module.declared("input")}
        if any(at.name == "AccessChain" and at.operands[0] in inputs for at, _ in ends):
            return (default,)  # it names an axis, and the launch is shaped for that one
        return self._index(ends) or _size_or_stride(ends)

    def _meets_an_integer(self, end: tuple[Instruction, int]) -> bool:
        """Whether a float is made a whole number, or is compared with one."""
        at, _ = end
        if at.name.startswith("FOrd"):
            operands = filter(None, map(self._module.definitions.get, at.operands))
            return any(operand.name in ("ConvertSToF", "ConvertUToF") for operand in operands)
        return at.name in ("ConvertFToS", "ConvertFToU")

    def _index(self, ends: list[tuple[Instruction, int]]) -> Index | None:
        counts = [count for at, value in ends if (count := self._indexed_length(at, value))]
        return Index(min(counts)) if counts else None

    @cached_property
    def _users(self) -> dict[int, list[Instruction]]:
        """The module's users, with the operations on specialization constants, which the reader has folded away."""
        module = self._module
        users = dict(module.users)
        for name, words in instructions_of(module.binary) if module.specialized else ():
            if name == "SpecConstantOp" and words[1] in module.constants:
                at = Instruction(CORE[words[2]], module.types[words[1]], words[1], words[3:], 0)
                users |= {operand: [*users.get(operand, []), at] for operand in at.values}
        return users

    def _path(self, load: Instruction) -> tuple[int, ...]:
        chain = self._module.definitions.get(load.operands[0])
        return chain.operands if chain else load.operands[:1]

    @cached_property
    def _loads(self) -> dict[tuple[int, ...], list[Instruction]]:
        loads = defaultdict(list)
        for at in self._module.named("Load"):
            loads[self._path(at)].append(at)
        return loads

    def _ends(self, loaded: int) -> list[tuple[Instruction, int]]:
        """Returns the instructions that use the value up, each with the copy that it takes."""
        module = self._module
        ends = []

        def copies_of(value: int) -> Iterator[int]:
            for at in self._users.get(value, []):
                is_scaled = at.name in ("UDiv", "SDiv") and at.operands[1] in module.constants  # as bytes to items
                is_chosen = at.name == "Phi" or (at.name == "Select" and at.operands[0] != value)
                if at.name in _COPIES or is_scaled or is_chosen:
                    yield at.result
                elif at.name == "Store" and at.operands[0] not in module.variables:
                    for alias in self._aliases(at.operands[0]):
                        yield from (load.result for load in self._loads.get((alias,), []))
                else:
                    ends.append((at, value))

        reachable([loaded], copies_of)
        return ends

    def _aliases(self, variable: int) -> list[int]:
        """Returns a function's own variable, and the parameters that it is passed as."""
        calls = (at for at in self._users.get(variable, []) if at.name == "FunctionCall")
        return [variable, *(self._module.parameter_for(call, variable) for call in calls)]

    def _indexed_length(self, at: Instruction, index: int) -> int:
        """Returns the length of the array or vector that `at` indexes with this value, or 0 if none is known."""
        if at.name == "VectorExtractDynamic" and at.operands[1] == index:
            return self._module.types[at.operands[0]].count
        steps = self._module.chain_steps(at) if at.name == "AccessChain" else ()
        return next((step.parent.count for step in steps if step.operand == index), 0)

    @cached_property
    def _selectors(self) -> dict[tuple[int, ...], tuple[int, ...]]:
        """For each bool or mode, which is only ever compared with constants, the values that take each way."""
        found = {}
        for path, loads in self._loads.items():
            values = [load.result for load in loads if load.type.dtype.kind in "iu"]
            if cases := self._cases(values):
                is_tested = any(at.name != "Switch" for value in values for at in self._users.get(value, []))
                none_of_them = [max(cases) + 1] if is_tested and len(cases) < 3 else []  # a long list is complete
                found[path] = (*cases, *none_of_them)
        return found

    def _cases(self, values: list[int]) -> list[int]:
        """Returns the numbers that these values are tested for, if they have no other use."""
        constants = self._module.constants
        cases: list[int] = []
        for value in values:
            for at in self._users.get(value, []):
                others = [operand for operand in at.operands if operand != value]
                if at.name == "Switch":
                    cases += at.operands[2::2]
                elif at.name in ("IEqual", "INotEqual") and others and others[0] in constants:
                    cases.append(int(constants[others[0]][0, 0]))
                else:
                    return []
        return list(dict.fromkeys(cases))


def _size_or_stride(ends: list[tuple[Instruction, int]]) -> Role:
    is_multiplied = any(at.name == "IMul" for at, _ in ends)
    is_compared = any(at.name.endswith(_COMPARISONS) for at, _ in ends)
    return "stride" if is_multiplied and not is_compared else "size"
