"""The rewriting of buffer references as plain numbers.

SPIR-V has one type for an address that a shader holds and for a pointer through which it loads and stores. Here an
address is a 64-bit scalar, and a `Dereference` instruction makes a pointer of it wherever it is used as one.
"""

from itertools import count

import numpy as np

from .module import Instruction, Module
from .types import Type

_TAKE_POINTER = ("AccessChain", "Load", "Store", "ArrayLength", "Atomic")  # as their first operand
_KEEP_NAME = ("Load", "UConvert", "Bitcast", "CopyObject", "IAdd")
_HAVE_LITERALS = ("Switch", "LoopMerge", "BranchConditional", "CompositeInsert", "Image", "Subgroup")


class AddressLowering:
    """A rewriter of one module's instructions, which it must be given in order."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.strides: dict[Type, int] = {}  # of each type of reference, in bytes
        self.names: dict[int, str] = {}  # the member or variable that a pointer or an address comes from
        self.parts: set[int] = set()  # the pointers to a part of a referenced buffer
        self.new_ids = count(1 << 32)

    def declare(self, reference: Type, referent: Type, stride: int) -> None:
        reference.referents.append(referent)
        self.strides[reference] = stride

    def lowered(self, at: Instruction) -> list[Instruction]:
        """Returns the instructions that take the place of `at`."""
        if not self.strides:
            return [at]
        takes_pointer = at.name.startswith(_TAKE_POINTER)
        if not at.name.startswith(_HAVE_LITERALS) and not self.parts.isdisjoint(at.values[takes_pointer:]):
            return [at._replace(name="AddressOf")]  # which the checked run lacks
        if at.name == "PtrAccessChain" and at.type.is_reference:
            return self.stepped(at)
        code = []
        if takes_pointer and (held := self.module.types[at.operands[0]]).is_reference:
            code.append(self.new(at, "Dereference", Type("pointer", element=held.referent), at.operands[0]))
            self.module.names[code[0].result] = self.name_of(at.operands[0]) or held.referent.name
            at = at._replace(operands=(code[0].result, *at.operands[1:]))
        if at.name == "AccessChain":
            self.names[at.result] = self.last_member(at)
            if at.type.is_reference:
                at = at._replace(type=Type("pointer", element=at.type.referent))
                self.module.types[at.result] = at.type
                self.parts.add(at.result)
        elif at.name in _KEEP_NAME:
            self.names[at.result] = self.name_of(at.operands[0])
        return [*code, at]

    def stepped(self, at: Instruction) -> list[Instruction]:
        """Lowers a PtrAccessChain, which moves an address by whole elements and then indexes."""
        base, element, *indices = at.operands
        held = self.module.types[base]
        stride = next(self.new_ids)
        self.module.types[stride] = held
        self.module.constants[stride] = np.full((1, 1), self.strides[held], held.dtype)
        steps = self.new(at, "SConvert", held, element)
        distance = self.new(at, "IMul", held, steps.result, stride)
        address = self.new(at, "IAdd", held, base, distance.result)
        self.names[address.result] = self.name_of(base)
        rest = at._replace(name="AccessChain" if indices else "CopyObject", operands=(address.result, *indices))
        return [steps, distance, address, *self.lowered(rest)]

    def new(self, beside: Instruction, name: str, held: Type, *operands: int) -> Instruction:
        result = next(self.new_ids)
        self.module.types[result] = held
        return Instruction(name, held, result, operands, beside.line)

    def name_of(self, value: int) -> str:
        return self.names.get(value) or self.module.names.get(value, "")

    def last_member(self, chain: Instruction) -> str:
        names = [step.member.name for step in self.module.chain_steps(chain) if step.member]
        return names[-1] if names else self.name_of(chain.operands[0])
