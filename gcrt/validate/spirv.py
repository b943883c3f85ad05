"""The SPIR-V reader: from glslang's binary to types, constants, variables and functions."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from typing import NamedTuple

import numpy as np

from ..core.errors import InvalidArgumentError, UnsupportedError
from .opcodes import CORE, EXTENDED, TERMINATORS, WITHOUT_RESULT
from .types import BOOL, FLOAT, INT, UINT, Member, Type
from .values import bits, typed

_MAGIC = 0x07230203
_LOCAL_SIZE = 17
_RELAXED = 0
_BUFFER_BLOCK = 3
_ROW_MAJOR = 4
_ARRAY_STRIDE = 6
_MATRIX_STRIDE = 7
_BUILT_IN = 11
_VOLATILE, _BINDING, _OFFSET = 21, 33, 35
_SPACES = {0: "image", 1: "input", 2: "uniform", 4: "shared", 6: "private", 7: "local", 12: "buffer"}
_IGNORED = {
    *[
        "Nop",
        "Source",
        "SourceContinued",
        "SourceExtension",
        "String",
        "Extension",
        "ExtInstImport",
        "MemoryModel",
        "Capability",
    ],
    *["ModuleProcessed", "NoLine", "SelectionMerge", "TypeFunction"],
}
VOID = Type("void")


class Instruction(NamedTuple):
    name: str
    type: Type
    result: int
    operands: tuple[int, ...]
    line: int


class Variable(NamedTuple):
    id: int
    name: str  # of a block: its instance name, which may be empty
    space: str  # a value of _SPACES, or "counter" for atomic counters
    type: Type
    binding: int
    built_in: int | None

    @property
    def block(self) -> Type:
        """The type of a block, or of each one in an array of blocks."""
        return self.type.item if self.type.kind == "array" else self.type

    @property
    def instances(self) -> int:
        return self.type.count if self.type.kind == "array" else 1

    @property
    def loose(self) -> bool:
        """Whether this is the block in which glslang gathers the uniforms that are declared outside any."""
        return self.block.name == "gl_DefaultUniformBlock"


@dataclass
class Function:
    name: str
    parameters: list[int] = field(default_factory=list)
    variables: list[Variable] = field(default_factory=list)
    # By label. A block comes after every block that can lead to it, loops aside, and ends in a terminator.
    blocks: dict[int, list[Instruction]] = field(default_factory=dict)

    def instructions(self) -> Iterator[Instruction]:
        for block in self.blocks.values():
            yield from block


@dataclass
class Module:
    entry: int = 0
    local_size: tuple[int, ...] = (1, 1, 1)
    names: dict[int, str] = field(default_factory=dict)
    types: dict[int, Type] = field(default_factory=dict)  # of every value
    constants: dict[int, np.ndarray] = field(default_factory=dict)  # each a column of scalars
    variables: dict[int, Variable] = field(default_factory=dict)  # outside functions
    functions: dict[int, Function] = field(default_factory=dict)
    mediump: set[int] = field(default_factory=set)  # results and variables; lowp counts as mediump

    @property
    def invocations(self) -> int:
        return prod(self.local_size)

    def instructions(self) -> Iterator[Instruction]:
        for function in self.functions.values():
            yield from function.instructions()

    def declared(self, *spaces: str) -> list[Variable]:
        return [variable for variable in self.variables.values() if variable.space in spaces]

    @cached_property
    def definitions(self) -> dict[int, Instruction]:
        return {instruction.result: instruction for instruction in self.instructions()}

    @cached_property
    def users(self) -> dict[int, list[Instruction]]:
        users = defaultdict(list)
        for instruction in self.instructions():
            values = {"CompositeExtract": 1, "VectorShuffle": 2, "ArrayLength": 1}.get(instruction.name)
            for operand in instruction.operands[:values]:
                users[operand].append(instruction)
        return dict(users)

    def root(self, pointer: int) -> int:
        """The variable or parameter that a pointer or an image comes from."""
        while pointer in self.definitions:
            pointer = self.definitions[pointer].operands[0]
        return pointer


def read_module(binary: bytes) -> Module:
    """Raises `InvalidArgumentError` if the binary is damaged, and `UnsupportedError` for a type that gcrt lacks."""
    try:
        return _Reader().read(binary)
    except (LookupError, ValueError, TypeError, RecursionError) as error:
        raise InvalidArgumentError(f"the SPIR-V is damaged ({type(error).__name__}: {error})") from None


def _text(words: tuple[int, ...]) -> str:
    return np.array(words, "<u4").tobytes().partition(b"\0")[0].decode(errors="replace")


class _Reader:
    def __init__(self) -> None:
        self.module = Module()
        self.types: dict[int, Type] = {}
        self.decorations: dict[tuple[int, ...], dict[int, int]] = defaultdict(dict)  # by id, or by id and member
        self.member_names: dict[tuple[int, ...], str] = {}
        self.buffer_blocks: set[Type] = set()
        self.function: Function | None = None
        self.block: list[Instruction] = []
        self.line = 1

    def read(self, binary: bytes) -> Module:
        words = tuple(np.frombuffer(binary, "<u4").tolist())
        if words[0] != _MAGIC:
            raise ValueError("wrong magic number")
        position = 5
        while position < len(words):
            length, opcode = divmod(words[position], 1 << 16)
            if not 0 < length <= len(words) - position:
                raise ValueError(f"an instruction of {length} words at word {position}")
            name = CORE.get(opcode, f"opcode {opcode}")
            if name not in _IGNORED:
                self.add(name, words[position + 1 : position + length])
            position += length
        if self.function or self.module.entry not in self.module.functions:
            raise ValueError("it ends early")
        return self.module

    def add(self, name: str, words: tuple[int, ...]) -> None:
        module = self.module
        if name == "Line":
            self.line = words[1]
        elif name == "Variable":
            self.add_variable(*words)
        elif self.function:
            self.add_code(self.function, name, words)
        elif name == "Function":
            self.function = module.functions[words[1]] = Function(module.names.get(words[1], "").partition("(")[0])
        elif name == "Name":
            module.names[words[0]] = _text(words[1:])
        elif name == "MemberName":
            self.member_names[words[:2]] = _text(words[2:])
        elif name in ("Decorate", "MemberDecorate"):
            at = 1 if name == "Decorate" else 2
            self.decorations[words[:at]][words[at]] = words[-1]
            if at == 1 and words[1] == _RELAXED:
                module.mediump.add(words[0])
        elif name == "EntryPoint":
            module.entry = words[1]
        elif name == "ExecutionMode":
            if words[1] == _LOCAL_SIZE:
                module.local_size = (words[2], words[3], words[4])
        elif name.startswith("Type"):
            self.types[words[0]] = self.new_type(name, words[0], words[1:])
        elif name.startswith("Constant"):
            self.add_constant(name, self.types[words[0]], words[1], words[2:])
        else:
            raise UnsupportedError(f"the SPIR-V declaration {name}")

    def new_type(self, name: str, result: int, words: tuple[int, ...]) -> Type:
        if name in ("TypeInt", "TypeFloat"):
            if words[0] != 32:
                raise UnsupportedError(f"{words[0]}-bit numbers")
            return Type("scalar", FLOAT if name == "TypeFloat" else INT if words[1] else UINT)
        if name in ("TypeVector", "TypeMatrix"):
            return Type.sequence(name[4:].lower(), self.types[words[0]], words[1])
        if name in ("TypeArray", "TypeRuntimeArray"):
            count = self.module.constants[words[1]].item() if name == "TypeArray" else 0
            stride = self.decorations[result,].get(_ARRAY_STRIDE, 0) // 4
            return Type.sequence("array", self.types[words[0]], count, stride)
        if name == "TypeStruct":
            return self.new_struct(result, words)
        if name == "TypePointer":
            return Type("pointer", element=self.types[words[1]])
        if name == "TypeImage":
            return Type("image", self.types[words[0]].dtype)
        if name == "TypeSampledImage":
            return self.types[words[0]]
        return Type("scalar", BOOL) if name == "TypeBool" else VOID

    def new_struct(self, result: int, words: tuple[int, ...]) -> Type:
        members = []
        end = 0
        for index, word in enumerate(words):
            notes = self.decorations[result, index]
            held = self.types[word]
            if _MATRIX_STRIDE in notes:
                held = held.with_matrix_layout(notes[_MATRIX_STRIDE] // 4, _ROW_MAJOR in notes)
            offset = notes.get(_OFFSET, 4 * end) // 4
            name = self.member_names.get((result, index), "")
            members.append(Member(name, held, offset, _RELAXED in notes, _VOLATILE in notes))
            end = offset + held.span
        struct = Type.struct(self.module.names.get(result, ""), tuple(members))
        if _BUFFER_BLOCK in self.decorations[result,]:
            self.buffer_blocks.add(struct)
        return struct

    def add_constant(self, name: str, held: Type, result: int, words: tuple[int, ...]) -> None:
        constants = self.module.constants
        if name == "ConstantComposite":
            if not sum(len(constants[word]) for word in words) == held.scalars <= 1 << 20:
                raise ValueError(f"a constant of {held.scalars} scalars")
            data = np.concatenate([bits(constants[word]) for word in words])
        else:
            data = np.array([[words[0] if name == "Constant" else name == "ConstantTrue"]], UINT)
        constants[result] = typed(data, held.dtype)
        self.module.types[result] = held

    def add_variable(self, pointer: int, result: int, storage: int, initial: int | None = None) -> None:
        if initial is not None:
            raise UnsupportedError("a SPIR-V variable with an initializer")
        if storage not in _SPACES:
            raise UnsupportedError(f"the SPIR-V storage class {storage}")
        notes = self.decorations[result,]
        name = self.module.names.get(result, "")
        held = self.types[pointer].item
        variable = Variable(result, name, _SPACES[storage], held, notes.get(_BINDING, 0), notes.get(_BUILT_IN))
        if variable.block.name.startswith("gl_AtomicCounterBlock"):
            variable = variable._replace(space="counter")
        elif variable.block in self.buffer_blocks:
            variable = variable._replace(space="buffer")
        self.module.types[result] = self.types[pointer]
        if self.function:
            self.function.variables.append(variable)
        else:
            self.module.variables[result] = variable

    def add_code(self, function: Function, name: str, words: tuple[int, ...]) -> None:
        if name == "Label":
            self.block = function.blocks[words[0]] = []
        elif name == "FunctionParameter":
            function.parameters.append(words[1])
            self.module.types[words[1]] = self.types[words[0]]
        elif name == "FunctionEnd":
            if not function.blocks or any(block[-1].name not in TERMINATORS for block in function.blocks.values()):
                raise ValueError(f"a block of {function.name} does not end")
            self.function = None
        elif name in WITHOUT_RESULT or name.startswith("opcode"):
            self.block.append(Instruction(name, VOID, 0, words, self.line))
        else:
            held = self.types[words[0]]
            result = words[1]
            operands = words[2:]
            if name == "ExtInst":
                name = EXTENDED.get(operands[1], f"extended opcode {operands[1]}")
                operands = operands[2:]
            self.module.types[result] = held
            self.block.append(Instruction(name, held, result, operands, self.line))
