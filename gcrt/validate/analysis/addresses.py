"""Where a shader loads the addresses of buffer references, as far as its code tells."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from ..spirv.module import VOID, Instruction, Module
from ..spirv.types import Type
from .flow import Flow

_CASTS = ("UConvert", "SConvert", "Bitcast", "CopyObject", "CompositeConstruct")


class Slot(NamedTuple):
    """The place of an address within what a load reads."""

    cell: int
    name: str
    block: Type | None = None  # if it is declared as a reference
    is_pair: bool = False  # whether it is held as a uvec2


class Addresses:
    """The places from which a module loads the addresses that it follows."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self._flow = Flow(module)

    def within(self, load: Instruction, held: Type) -> list[Slot]:
        """Returns the addresses among what `load` reads, which has the type `held`."""
        if self._flow.space(load.operands[0]) not in ("buffer", "uniform", "push"):
            return []
        if not held.references and load.result not in self._cast:
            return []
        name, parent, index = self._path(load)
        slots = [Slot(cell, member or name, each.referent) for cell, member, each in held.references]
        if load.result not in self._cast:
            return slots
        if parent.kind == "vector" and parent.count == 2 and held.width == 4:  # one half is loaded
            return [Slot(-index * parent.stride, name, is_pair=True)]
        is_whole = held.kind in ("scalar", "vector")
        return slots + [slot for slot in _numbers(held, name) if is_whole or slot.name in self._cast[load.result]]

    def names(self) -> set[str]:
        """Returns the names by which `--buffer` can refer to a referenced buffer."""
        loads = (at for at in self._module.named("Load") if at.type.kind != "image")
        return {slot.name for at in loads for slot in self.within(at, at.type)}

    def _path(self, load: Instruction) -> tuple[str, Type, int]:
        """Returns the name of the last member on the way to what is loaded, and the last step's parent and index."""
        module = self._module
        chain = module.definitions.get(load.operands[0])
        steps = list(module.chain_steps(chain)) if chain and chain.name == "AccessChain" else []
        if not steps:
            return "", VOID, 0
        names = [step.member.name for step in steps if step.member]
        parent, index, _ = steps[-1]
        number = module.constants[index].item() if index in module.constants else 0
        return names[-1] if names else "", parent, number

    @cached_property
    def _cast(self) -> dict[int, set[str]]:
        """The loads of numbers that become references. For a struct, with the names of the members that do."""
        cast: dict[int, set[str]] = {}
        for at in self._module.named("Dereference"):
            for load, name in self._origins(at.operands[0], "", set()):
                cast.setdefault(load, set()).add(name)
        return cast

    def _origins(self, value: int, name: str, seen: set[tuple[int, str]]) -> set[tuple[int, str]]:
        """Returns the loads from blocks that an address goes back to. In a sum, the first term with any counts."""
        module, at = self._module, self._module.definitions.get(value)
        if (value, name) in seen:
            return set()
        seen.add((value, name))
        if at is None:  # a variable or a parameter
            sources = self._flow.assigned(value)
        elif at.name == "Load" and self._flow.space(at.operands[0]) in ("local", "private", "shared"):
            sources, name = [module.root(at.operands[0])], self._path(at)[0] or name
        elif at.name == "Load":
            is_narrow = at.type.kind == "scalar" and at.type.width < 8 and self._path(at)[1].kind != "vector"
            return set() if is_narrow else {(value, name)}
        elif at.name in ("IAdd", "ISub", "IAddCarry"):
            return self._origins(at.operands[0], name, seen) or self._origins(at.operands[1], name, seen)
        elif at.name == "FunctionCall":
            returns = (end for end in module.callee(at).instructions() if end.name == "ReturnValue")
            sources = [end.operands[0] for end in returns]
        elif at.name in ("Phi", "Select"):
            sources = list(at.operands[::2] if at.name == "Phi" else at.operands[1:])
        elif at.name == "CompositeExtract":
            members = module.types[at.operands[0]].members
            sources, name = [at.operands[0]], name or (members[at.operands[1]].name if members else "")
        else:
            sources = list(at.values) if at.name in _CASTS else []
        return {origin for source in sources for origin in self._origins(source, name, seen)}


def _numbers(held: Type, name: str, cell: int = 0) -> Iterator[Slot]:
    """Yields a slot for each uint64_t and uvec2 within a type."""
    for member in held.members:
        yield from _numbers(member.type, member.name, cell + member.offset)
    if held.kind in ("scalar", "vector") and held.dtype.kind in "iu" and held.std430[0] == 8 and not held.is_reference:
        yield Slot(cell, name, is_pair=held.kind == "vector")
