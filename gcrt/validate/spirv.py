"""The SPIR-V reader: from glslang's binary to types, constants, variables and functions."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ..core.errors import InvalidArgumentError, UnsupportedError
from .arithmetic import ELEMENTWISE, with_signs
from .numbers import cells_of
from .opcodes import CORE, EXTENDED, TERMINATORS, WITHOUT_RESULT, BuiltIn
from .rewriting import COUNTER_BLOCK
from .types import BOOL, UINT, Member, Type
from .values import bits, typed

_MAGIC = 0x07230203
_COMPUTE = 5  # an execution model
_VULKAN_MEMORY = 3  # a memory model
_LOCAL_SIZE, _LOCAL_SIZE_BY_ID = 17, 38  # execution modes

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

# How many operands are values, where plain numbers follow them
_VALUE_OPERANDS = {"CompositeExtract": 1, "VectorShuffle": 2, "ArrayLength": 1, "Load": 1, "Store": 2}
_SPACES = {0: "image", 1: "input", 2: "uniform", 4: "shared", 6: "private", 7: "local", 9: "push", 12: "buffer"}
_IMAGE_AXES = {0: 1, 1: 2, 2: 3, 3: 3, 4: 2, 5: 1}  # by kind: 1D, 2D, 3D, cube, rectangle, buffer
_OPEN_INSTANCES = 4  # of an array of blocks or textures whose length only the host knows
_IGNORED = {
    *("Nop", "Source", "SourceContinued", "SourceExtension", "String", "Extension", "Capability", "ModuleProcessed"),
    *("NoLine", "SelectionMerge", "TypeFunction", "DecorateId", "DecorateString", "MemberDecorateString"),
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
    set: int = 0
    coherent: bool = False
    initial: int | None = None  # a constant

    @property
    def block(self) -> Type:
        """The type of a block, or of each one in an array of blocks."""
        return self.type.item if self.type.kind == "array" else self.type

    @property
    def instances(self) -> int:
        return (self.type.count or _OPEN_INSTANCES) if self.type.kind == "array" else 1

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
    specialized: dict[int, int] = field(default_factory=dict)  # the constants that a host may set, with their numbers
    unit: int = 4  # the bytes of its smallest scalar, at most 4
    cell: np.dtype = UINT  # holds its largest
    has_memory_model: bool = False  # then each access says how far it is seen, and no variable is `coherent`
    is_vulkan: bool = False
    is_es: bool = False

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
            for operand in instruction.operands[: _VALUE_OPERANDS.get(instruction.name)]:
                users[operand].append(instruction)
        return dict(users)

    def root(self, pointer: int) -> int:
        """The variable or parameter that a pointer or an image comes from."""
        while pointer in self.definitions:
            pointer = self.definitions[pointer].operands[0]
        return pointer


def is_compute_binary(binary: bytes) -> bool:
    with suppress(ValueError, IndexError):
        return any(name == "EntryPoint" and words[0] == _COMPUTE for name, words in _instructions(binary))
    return False


def read_module(binary: bytes, constants: Mapping[Any, Any] | None = None) -> Module:
    """`constants` specialize it, by name or number.

    Raises `InvalidArgumentError` if the binary is damaged, and `UnsupportedError` for a type that gcrt lacks.
    """
    try:
        with np.errstate(all="ignore"):
            given = {str(key): value for key, value in (constants or {}).items()}
            module = _Reader(given).read(binary)
            shared = _shared_constants(module)
            return _Reader(given | shared).read(binary) if shared else module
    except InvalidArgumentError:
        raise
    except (LookupError, ValueError, TypeError, RecursionError, OverflowError) as error:
        raise InvalidArgumentError(f"the SPIR-V is damaged ({type(error).__name__}: {error})") from None


def _shared_constants(module: Module) -> dict[str, Any]:
    """`local_size_x_id = 0` is 1 by default, but a host always sets it together with the named constant 0."""
    numbers = list(module.specialized.values())
    return {
        str(number): module.constants[constant].item()
        for constant, number in module.specialized.items()
        if numbers.count(number) > 1 and module.names.get(constant)
    }


def _instructions(binary: bytes) -> Iterator[tuple[str, tuple[int, ...]]]:
    words = tuple(np.frombuffer(binary, "<u4").tolist())
    if words[0] != _MAGIC:
        raise ValueError("wrong magic number")
    position = 5
    while position < len(words):
        length, opcode = divmod(words[position], 1 << 16)
        if not 0 < length <= len(words) - position:
            raise ValueError(f"an instruction of {length} words at word {position}")
        yield CORE.get(opcode, f"opcode {opcode}"), words[position + 1 : position + length]
        position += length


def _text(words: tuple[int, ...]) -> str:
    return np.array(words, "<u4").tobytes().partition(b"\0")[0].decode(errors="replace")


class _Reader:
    def __init__(self, given: Mapping[str, Any]) -> None:
        self.given = given
        self.module = Module()
        self.size_ids: tuple[int, ...] = ()  # the constants that give the local size
        self.remarks: set[int] = set()  # the instruction sets that only describe the program
        self.highp: set[int] = set()  # what glslang marks as mediump, against the specification
        self.types: dict[int, Type] = {}
        self.decorations: dict[tuple[int, ...], dict[int, int]] = defaultdict(dict)  # by id, or by id and member
        self.member_names: dict[tuple[int, ...], str] = {}
        self.buffer_blocks: set[Type] = set()
        self.function: Function | None = None
        self.block: list[Instruction] = []
        self.line = 1

    def read(self, binary: bytes) -> Module:
        module = self.module
        instructions = list(_instructions(binary))
        widths = [words[1] // 8 for name, words in instructions if name in ("TypeInt", "TypeFloat")]
        if not set(widths) <= {1, 2, 4, 8}:
            raise UnsupportedError("numbers of other than 8, 16, 32 or 64 bits")
        module.unit = min([4, *widths])
        module.cell = np.dtype(f"u{max([4, *widths])}")
        for name, words in instructions:
            if name not in _IGNORED and not (name == "ExtInst" and words[2] in self.remarks):
                self.add(name, words)
        module.mediump -= self.highp
        if self.size_ids:
            module.local_size = tuple(int(size) for each in self.size_ids for size in module.constants[each].flat)
        if self.function or module.entry not in module.functions:
            raise ValueError("it ends early, or is no compute shader")
        return module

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
            if words[0] == _COMPUTE and not module.entry:
                module.entry = words[1]
        elif name == "MemoryModel":
            module.has_memory_model = words[1] == _VULKAN_MEMORY
        elif name == "ExtInstImport":
            if _text(words[1:]).startswith("NonSemantic"):
                self.remarks.add(words[0])
            elif _text(words[1:]) != "GLSL.std.450":
                raise UnsupportedError(f"the instruction set {_text(words[1:])}")
        elif name.startswith("ExecutionMode"):
            if words[:2] == (module.entry, _LOCAL_SIZE):
                module.local_size = (words[2], words[3], words[4])
            elif words[:2] == (module.entry, _LOCAL_SIZE_BY_ID):
                self.size_ids = words[2:5]
        elif name.startswith("Type"):
            self.types[words[0]] = self.new_type(name, words[0], words[1:])
        elif "Constant" in name or name == "Undef":
            self.add_constant(name.removeprefix("Spec"), self.types[words[0]], words[1], words[2:])
        else:
            raise UnsupportedError(f"the SPIR-V declaration {name}")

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
            return Type.sequence("array", self.types[words[0]], count, stride)
        if name == "TypeStruct":
            return self.new_struct(result, words)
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
            name = self.member_names.get((result, index), "")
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
        if name == "ConstantOp":
            data = self.folded(CORE[words[0]], held, words[1:])
        elif name == "ConstantComposite":
            data = typed(np.concatenate([bits(constants[word]) for word in words]), held.dtype)
        else:
            number = int(name == "ConstantTrue")
            if name == "Constant":
                number = sum(word << 32 * k for k, word in enumerate(words))
            data = typed(np.full((held.scalars, 1), number, np.uint64), held.dtype)
        if len(data) != held.scalars:
            raise ValueError(f"a constant of {len(data)} scalars, not {held.scalars}")

        notes = self.decorations[result,]
        if _SPECIALIZATION in notes:
            self.module.specialized[result] = notes[_SPECIALIZATION]
            for key in self.given.keys() & {str(notes[_SPECIALIZATION]), self.module.names.get(result)}:
                data = typed(cells_of(f"the constant {key}", self.given[key], held)[:, None], held.dtype)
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
        if name != "Select" and name not in ELEMENTWISE:
            raise UnsupportedError(f"a specialization constant that is made with {name}")
        formula: Any = np.where if name == "Select" else with_signs(name, ELEMENTWISE[name])
        return np.asarray(formula(*(constants[each] for each in operands))).astype(held.dtype)

    def add_variable(self, pointer: int, result: int, storage: int, initial: int | None = None) -> None:
        if storage not in _SPACES:
            raise UnsupportedError(f"the SPIR-V storage class {storage}")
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
            is_computed = name in ELEMENTWISE or name.startswith(("Composite", "Vector", "Bitcast"))
            if name.startswith("Pack") or (is_computed and not self.highp.isdisjoint(operands[:2])):
                self.highp.add(result)
            self.module.types[result] = held
            self.block.append(Instruction(name, held, result, operands, self.line))


def _is_coherent(notes: dict[int, int]) -> bool:
    return _COHERENT in notes or _VOLATILE in notes
