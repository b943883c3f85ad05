"""What a shader does with the values that it loads, as far as its text tells. Invented values are made to suit that."""

from collections import defaultdict
from functools import cached_property

from .memory import Index, Role
from .opcodes import BuiltIn
from .spirv import Instruction, Module
from .types import Member

_COPIES = ("Bitcast", "CopyObject", "CompositeExtract", "UConvert", "SConvert", "VectorShuffle")
_COMPARISONS = ("LessThan", "LessThanEqual", "GreaterThan", "GreaterThanEqual", "Min", "Div", "Mod")  # ends of names
_GROUP_IDS = (BuiltIn.WORK_GROUP_ID, BuiltIn.GLOBAL_INVOCATION_ID)  # those that tell groups apart


class Uses:
    def __init__(self, module: Module) -> None:
        self._module = module

    def role(self, load: Instruction, member: Member | None) -> Role:
        """What an integer is likely to be."""
        variable = self._module.variables[self._module.root(load.operands[0])]
        in_header = member is not None and member in variable.block.members and member.type.kind != "array"
        is_parameter = variable.space in ("uniform", "push") or in_header
        path = self._path(load)
        ends = [end for each in (self._loads[path] if is_parameter else [load]) for end in self._ends(each.result)]
        if counts := [count for at, value in ends if (count := self._indexed_length(at, value))]:
            return Index(min(counts))
        if not is_parameter:
            return "data"
        is_multiplied = any(at.name == "IMul" for at, _ in ends)
        is_compared = any(at.name.endswith(_COMPARISONS) for at, _ in ends)
        return self._selectors.get(path) or ("stride" if is_multiplied and not is_compared else "size")

    def group_axes(self) -> set[int]:
        """Those along which the shader asks which group it is in."""
        module = self._module
        axes: set[int] = set()
        for variable in module.declared("input"):
            for at in module.users.get(variable.id, []) if variable.built_in in _GROUP_IDS else ():
                readers = [at] if at.name == "AccessChain" else module.users.get(at.result, [])
                axes.update(axis for reader in readers for axis in self._components(reader))
        return axes

    def _components(self, at: Instruction) -> list[int]:
        constants = self._module.constants
        if at.name == "AccessChain" and at.operands[1] in constants:
            return [constants[at.operands[1]].item()]
        if at.name in ("VectorShuffle", "CompositeExtract"):
            return [component % 3 for component in at.operands[2 if at.name == "VectorShuffle" else 1 :]]
        return [axis for axis, size in enumerate(self._module.local_size) if size > 1]  # it is passed on whole

    def _path(self, load: Instruction) -> tuple[int, ...]:
        chain = self._module.definitions.get(load.operands[0])
        return chain.operands if chain else load.operands[:1]

    @cached_property
    def _loads(self) -> dict[tuple[int, ...], list[Instruction]]:
        loads = defaultdict(list)
        for at in self._module.instructions():
            if at.name == "Load":
                loads[self._path(at)].append(at)
        return loads

    def _ends(self, loaded: int) -> list[tuple[Instruction, int]]:
        """What uses the value, each with the copy that it takes. Copies go through a function's own variables."""
        module = self._module
        copies, ends = [loaded], []
        for value in copies:  # it grows
            for at in module.users.get(value, []):
                onward = []
                is_scaled = at.name in ("UDiv", "SDiv") and at.operands[1] in module.constants  # as bytes to items
                if at.name in _COPIES or is_scaled:
                    onward = [at.result]
                elif at.name == "Store" and at.operands[0] not in module.variables:
                    onward = [load.result for load in self._loads.get(at.operands[:1], [])]
                else:
                    ends.append((at, value))
                copies += [copy for copy in onward if copy not in copies]
        return ends

    def _indexed_length(self, at: Instruction, index: int) -> int:
        """Of the array or vector that `at` indexes with this value; 0 if there is none, or its length is open."""
        types = self._module.types
        if at.name == "VectorExtractDynamic" and at.operands[1] == index:
            return types[at.operands[0]].count
        if at.name != "AccessChain" or index not in at.operands[1:]:
            return 0
        held = types[at.operands[0]].item
        for step in at.operands[1 : at.operands.index(index)]:
            held = held.members[self._module.constants[step].item()].type if held.kind == "struct" else held.item
        return held.count

    @cached_property
    def _selectors(self) -> dict[tuple[int, ...], tuple[int, ...]]:
        """For what is only ever compared with constants, as a bool or a mode is: values that take each way."""
        module = self._module
        found = {}
        for path, loads in self._loads.items():
            users = [at for load in loads if load.type.dtype.kind in "iu" for at in module.users.get(load.result, [])]
            cases = [case for at in users if at.name == "Switch" for case in at.operands[2::2]]
            tests = [at for at in users if at.name != "Switch"]
            if all(at.name in ("IEqual", "INotEqual") and at.operands[1] in module.constants for at in tests):
                compared = [int(module.constants[at.operands[1]][0, 0]) for at in tests]
                none_of_them = [max(compared) + 1] if compared else []
                found[path] = tuple(dict.fromkeys(cases + compared + none_of_them))
        return found
