"""The declarations of a SPIR-V binary: names, decorations, types, constants and variables."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..glsl.rewriting import COUNTER_BLOCK
from .arithmetic import ELEMENTWISE, with_signs
from .binary import text_of
from .cells import bits, typed
from .lowering import AddressLowering
from .module import VOID, Instruction, Module, Variable
from .numbers import cells_of
from .opcodes import CORE, BuiltIn
from .types import BOOL, Member, Type

ADDRESSED = 5349  # the storage class of buffer references

# Decorations
_RELAXED = 0
_SPECIALIZATION = 1
_BUFFER_BLOCK = 3
_ROW_MAJOR = 4
_ARRAY_STRIDE = 6
_MATRIX_STRIDE = 7
_BUILT_IN = 11
_VOLATILE = 21
_COHERENT = 23
_BINDING = 33
_SET = 34
_OFFSET = 35

_SPACES = {0: "image", 1: "input", 2: "uniform", 4: "shared", 6: "private", 7: "local", 9: "push", 12: "buffer"}
_IMAGE_AXES = {0: 1, 1: 2, 2: 3, 3: 3, 4: 2, 5: 1}  # by kind: 1D, 2D, 3D, cube, rectangle, buffer
_FOLDED = {"CompositeExtract", "VectorShuffle", "Select", *ELEMENTWISE}  # in specialization constants


class Declarations:
    """The declarations that have been read from a binary so far. Names and constants go straight into `module`."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.addresses = AddressLowering(self.module)
        self.lacking: dict[int, str] = {}  # the declarations that cannot be read, each with the instruction to blame
        self.parts: dict[int, tuple[int, ...]] = {}  # the ids that each composite constant is made of
        self.size_ids: tuple[int, ...] = ()  # the constants that give the local size
        self.types: dict[int, Type] = {}
        self.decorations: dict[tuple[int, ...], dict[int, int]] = defaultdict(dict)  # by id, or by id and member
        self.member_names: dict[tuple[int, ...], str] = {}
        self.buffer_blocks: set[Type] = set()

    def add(self, name: str, words: tuple[int, ...]) -> None:
        module = self.module
        if name == "Name":
            module.names[words[0]] = text_of(words[1:])
        elif name == "MemberName":
            self.member_names[words[:2]] = text_of(words[2:])
        elif name in ("Decorate", "MemberDecorate"):
            at = 1 if name == "Decorate" else 2
            self.decorations[words[:at]][words[at]] = words[-1]
            if at == 1 and words[1] == _RELAXED:
                module.mediump.add(words[0])
        elif name.startswith("opcode"):  # the types of extensions
            self.lacking[words[0]] = name
        elif name == "TypeForwardPointer":
            self.types[words[0]] = Type.reference(module.unit)
        elif name.startswith("Type"):
            used = {"TypePointer": words[2:], "TypeStruct": words[1:]}.get(name, words[1:3] if "Array" in name else ())
            if not self.inherits_lack(words[0], used):
                self.types[words[0]] = self.new_type(name, words[0], words[1:])
        elif "Constant" in name or name == "Undef":
            if not self.inherits_lack(words[1], words[:1]):
                self.add_constant(name.removeprefix("Spec"), self.types[words[0]], words[1], words[2:])
        else:
            raise ValueError(f"{name} is outside any function")

    def inherits_lack(self, result: int, used: Sequence[int]) -> bool:
        """Marks `result` as unreadable if it uses something unreadable, and returns whether it is.

        Such a declaration matters only once the code uses it.
        """
        for each in self.lacking.keys() & used:
            self.lacking[result] = self.lacking[each]
        return result in self.lacking

    def new_type(self, name: str, result: int, words: tuple[int, ...]) -> Type:
        if name in ("TypeInt", "TypeFloat"):
            width = words[0] // 8
            kind = "f" if name == "TypeFloat" else "i" if words[1] else "u"
            return Type("scalar", np.dtype(f"{kind}{width}"), span=width // self.module.unit, width=width)
        if name in ("TypeVector", "TypeMatrix"):
            return Type.sequence(name[4:].lower(), self.types[words[0]], words[1])
        if name in ("TypeArray", "TypeRuntimeArray"):
            count = self.module.constants[words[1]].item() if name == "TypeArray" else 0
            stride = self.decorations[result,].get(_ARRAY_STRIDE, 0) // self.module.unit
            array = Type.sequence("array", self.types[words[0]], count, stride)
            return replace(array, rests_on=self.module.rests_on.get(words[-1], frozenset()))
        if name == "TypeStruct":
            return self.new_struct(result, words)
        if name == "TypePointer" and words[0] == ADDRESSED:
            reference = self.types.get(result) or Type.reference(self.module.unit)
            stride = self.decorations[result,].get(_ARRAY_STRIDE, 0)
            self.addresses.declare(reference, self.types[words[1]], stride)
            return reference
        if name == "TypePointer":
            return Type("pointer", element=self.types[words[1]])
        if name == "TypeImage":
            axes = min(_IMAGE_AXES[words[1]] + words[3], 3)
            return Type("image", self.types[words[0]].dtype, axes=axes, is_storage=words[5] == 2)
        if name == "TypeSampler":
            return Type("image")
        if name == "TypeSampledImage":
            return self.types[words[0]]
        return Type("scalar", BOOL, span=4 // self.module.unit) if name == "TypeBool" else VOID

    def new_struct(self, result: int, words: tuple[int, ...]) -> Type:
        members = []
        end, unit = 0, self.module.unit
        for index, word in enumerate(words):
            notes = self.decorations[result, index]
            held = self.types[word]
            if _MATRIX_STRIDE in notes:
                held = held.with_matrix_layout(notes[_MATRIX_STRIDE] // unit, _ROW_MAJOR in notes)
            offset = notes.get(_OFFSET, unit * end) // unit
            name = self.member_names.get((result, index), f"_m{index}")
            members.append(Member(name, held, offset, _RELAXED in notes, _VOLATILE in notes, _is_coherent(notes)))
            end = offset + held.span
        struct = Type.struct(self.module.names.get(result, ""), tuple(members))
        if _BUFFER_BLOCK in self.decorations[result,]:
            self.buffer_blocks.add(struct)
        return struct

    def add_constant(self, name: str, held: Type, result: int, words: tuple[int, ...]) -> None:
        constants = self.module.constants
        if held.scalars > 1 << 20:
            raise ValueError(f"a constant of {held.scalars} scalars")
        inputs: tuple[int, ...] = ()
        if name == "ConstantOp":
            operation = Instruction(CORE.get(words[0], f"opcode {words[0]}"), held, result, words[1:], 0)
            inputs = operation.values
            if operation.name not in _FOLDED:
                self.lacking[result] = operation.name
            if self.inherits_lack(result, inputs):
                return
            data = self.folded(operation.name, held, operation.operands)
            if operation.name == "CompositeExtract" and words[1] in self.parts:
                inputs = (self.parts[words[1]][words[2]],)
        elif name == "ConstantComposite":
            inputs = self.parts[result] = words
            if self.inherits_lack(result, inputs):
                return
            data = typed(np.concatenate([bits(constants[word]) for word in words]), held.dtype)
        else:
            number = int(name == "ConstantTrue")
            if name == "Constant":
                number = sum(word << 32 * k for k, word in enumerate(words))
            data = typed(np.full((held.scalars, 1), number, np.uint64), held.dtype)
        if len(data) != held.scalars:
            raise ValueError(f"a constant of {len(data)} scalars, not {held.scalars}")

        notes = self.decorations[result,]
        module = self.module
        if numbers := [module.rests_on[each] for each in inputs if each in module.rests_on]:
            module.rests_on[result] = frozenset().union(*numbers)
        if _SPECIALIZATION in notes:
            number = module.specialized[result] = notes[_SPECIALIZATION]
            module.rests_on[result] = frozenset([number])
            for key, value in module.given.items():
                if key in (str(number), module.names.get(result)):
                    data = typed(cells_of(f"the constant {key}", value, held)[:, None], held.dtype)
                    module.set_numbers.add(number)
        if notes.get(_BUILT_IN) == BuiltIn.WORK_GROUP_SIZE:
            self.size_ids = (result,)
        constants[result] = data
        self.module.types[result] = held

    def folded(self, name: str, held: Type, operands: tuple[int, ...]) -> np.ndarray:
        constants = self.module.constants
        if name == "CompositeExtract":
            whole = self.module.types[operands[0]]
            return typed(bits(constants[operands[0]][whole.scalars_of(operands[1:])]), held.dtype)
        if name == "VectorShuffle":
            return np.concatenate([constants[each] for each in operands[:2]])[list(operands[2:])]
        formula: Any = np.where if name == "Select" else with_signs(name, ELEMENTWISE[name])
        return np.asarray(formula(*(constants[each] for each in operands))).astype(held.dtype)

    def new_variable(self, pointer: int, result: int, storage: int, initial: int | None = None) -> Variable | None:
        if storage not in _SPACES:
            self.lacking[result] = f"storage class {storage}"
        if self.inherits_lack(result, [pointer]):
            return None
        notes = self.decorations[result,]
        name = self.module.names.get(result, "")
        held = self.types[pointer].item
        variable = Variable(result, name, _SPACES[storage], held, notes.get(_BINDING, 0), notes.get(_BUILT_IN))
        variable = variable._replace(set=notes.get(_SET, 0), coherent=_is_coherent(notes), initial=initial)
        if variable.block.name == COUNTER_BLOCK:
            variable = variable._replace(space="counter")
        elif variable.block in self.buffer_blocks:
            variable = variable._replace(space="buffer")
        elif variable.space == "image" and variable.block.kind == "struct":  # loose uniforms, with a texture among them
            variable = variable._replace(space="uniform")
        self.module.types[result] = self.types[pointer]
        return variable


def _is_coherent(notes: dict[int, int]) -> bool:
    return _COHERENT in notes or _VOLATILE in notes
