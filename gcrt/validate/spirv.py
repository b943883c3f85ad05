"""The SPIR-V reader: from glslang's binary to types, constants, variables and functions."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ..core.errors import InvalidArgumentError, UnsupportedError
from .arithmetic import ELEMENTWISE, with_signs
from .binary import COMPUTE, instructions_of, text_of
from .debug_lines import DebugLines
from .lowering import AddressLowering
from .module import VOID, Function, Instruction, Module, Variable
from .numbers import cells_of
from .opcodes import CORE, EXTENDED, TERMINATORS, WITHOUT_RESULT, BuiltIn
from .rewriting import COUNTER_BLOCK
from .types import BOOL, Member, Type
from .values import bits, typed

_VULKAN_MEMORY = 3  # a memory model
_ADDRESSED = 5349  # the storage class of buffer references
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

_SPACES = {0: "image", 1: "input", 2: "uniform", 4: "shared", 6: "private", 7: "local", 9: "push", 12: "buffer"}
_IMAGE_AXES = {0: 1, 1: 2, 2: 3, 3: 3, 4: 2, 5: 1}  # by kind: 1D, 2D, 3D, cube, rectangle, buffer
_FOLDED = {"CompositeExtract", "VectorShuffle", "Select", *ELEMENTWISE}  # in specialization constants
_IGNORED = {
    *("Nop", "Source", "SourceContinued", "SourceExtension", "Extension", "Capability", "ModuleProcessed"),
    *("NoLine", "SelectionMerge", "TypeFunction", "DecorateId", "DecorateString", "MemberDecorateString"),
    *("String", "Line", "ExtInstImport"),
}


def is_compute_binary(binary: bytes) -> bool:
    with suppress(ValueError, IndexError):
        return any(name == "EntryPoint" and words[0] == COMPUTE for name, words in instructions_of(binary))
    return False


def read_module(binary: bytes, constants: Mapping[Any, Any] | None = None) -> Module:
    """`constants` specialize it, by name or number.

    Raises `InvalidArgumentError` if the binary is damaged. Code that uses a feature which gcrt lacks is cut down to
    one instruction, which names that feature at its first use.
    """
    try:
        with np.errstate(all="ignore"):
            given = {str(key): value for key, value in (constants or {}).items()}
            module = _Reader(binary, given).read()
            if shared := _shared_constants(module):
                module = replace(_Reader(binary, given | shared).read(), given=given, set_numbers=module.set_numbers)
            return module
    except (InvalidArgumentError, UnsupportedError):
        raise
    except (LookupError, ValueError, TypeError, RecursionError, OverflowError) as error:
        raise InvalidArgumentError(f"the SPIR-V is damaged ({type(error).__name__}: {error})") from None


def specialized(
    module: Module, constants: Mapping[Any, Any] | None = None, local_size: Sequence[int] | None = None
) -> Module:
    """`module` with further constants, by name or number, and with a local size of three axes. Ids stay the same."""
    given = {**module.given, **{str(key): value for key, value in (constants or {}).items()}}
    for number, size in zip(module.size_numbers, local_size or ()):
        if number is not None:
            given.pop(str(number), None)  # the last one wins
            given[str(number)] = size
    fresh = read_module(module.binary, given)
    fresh.is_vulkan = module.is_vulkan
    fresh.is_es = module.is_es
    fresh.variables = {key: v._replace(binding=module.variables[key].binding) for key, v in fresh.variables.items()}
    axes = zip(module.size_numbers, local_size or module.local_size, fresh.local_size)
    fresh.local_size = tuple(literal if number is None else constant for number, literal, constant in axes)
    return fresh


def _shared_constants(module: Module) -> dict[str, Any]:
    """`local_size_x_id = 0` is 1 by default, but a host always sets it together with the named constant 0."""
    numbers = list(module.specialized.values())
    return {
        str(number): module.constants[constant].item()
        for constant, number in module.specialized.items()
        if numbers.count(number) > 1 and module.names.get(constant)
    }


class _Unreadable(Exception):
    """The code uses a feature that gcrt lacks. The argument is an instruction's name, for `opcodes.describe`."""


class _Reader:
    def __init__(self, binary: bytes, given: dict[str, Any]) -> None:
        self.instructions = list(instructions_of(binary))
        self.debug = DebugLines(self.instructions)
        self.module = Module(binary=binary, given=given)
        self.addresses = AddressLowering(self.module)
        self.lacking: dict[int, str] = {}  # the declarations that cannot be read, each with the instruction to blame
        self.parts: dict[int, tuple[int, ...]] = {}  # of composite constants
        self.size_ids: tuple[int, ...] = ()  # the constants that give the local size
        self.highp: set[int] = set()  # what glslang marks as mediump, against the specification
        self.types: dict[int, Type] = {}
        self.decorations: dict[tuple[int, ...], dict[int, int]] = defaultdict(dict)  # by id, or by id and member
        self.member_names: dict[tuple[int, ...], str] = {}
        self.buffer_blocks: set[Type] = set()
        self.function: Function | None = None
        self.block: list[Instruction] = []
        self.line = 1

    def read(self) -> Module:
        module, instructions = self.module, self.instructions
        widths = [words[1] // 8 for name, words in instructions if name in ("TypeInt", "TypeFloat")]
        if not set(widths) <= {1, 2, 4, 8}:
            raise UnsupportedError("numbers of other than 8, 16, 32 or 64 bits")
        widths += [8 for name, words in instructions if name == "TypePointer" and words[1] == _ADDRESSED]
        module.unit = min([4, *widths])
        module.cell = np.dtype(f"u{max([4, *widths])}")
        try:
            for position, (name, words) in enumerate(instructions):
                self.line = self.debug.lines.get(position, self.line)
                if name not in _IGNORED:
                    self.add(name, words)
        except _Unreadable as error:
            code = [Instruction(name, VOID, 0, (), self.line) for name in (str(error), "Return")]
            module.functions = {module.entry: Function("main", blocks={0: code})}
            self.function = None
        module.mediump -= self.highp
        if self.size_ids:
            module.local_size = tuple(int(size) for each in self.size_ids for size in module.constants[each].flat)
            axes = self.parts.get(self.size_ids[0], self.size_ids)
            module.size_numbers = tuple(module.specialized.get(axis) for axis in axes)
        if self.function or module.entry not in module.functions:
            raise ValueError("it ends early, or is no compute shader")
        return module

    def add(self, name: str, words: tuple[int, ...]) -> None:
        module = self.module
        if name == "ExtInst" and self.debug.sets[words[2]].startswith("NonSemantic"):
            if self.debug.sets[words[2]] == "NonSemantic.DebugPrintf":
                module.formats[words[1]] = self.debug.strings[words[4]]
                self.add("DebugPrintf", words[:2] + words[5:])
        elif name == "Variable":
            self.add_variable(*words)
        elif self.function:
            self.add_code(self.function, name, words)
        elif name == "Function":
            self.require_readable(words[0])
            self.function = module.functions[words[1]] = Function(module.names.get(words[1], "").partition("(")[0])
        elif name == "Name":
            module.names[words[0]] = text_of(words[1:])
        elif name == "MemberName":
            self.member_names[words[:2]] = text_of(words[2:])
        elif name in ("Decorate", "MemberDecorate"):
            at = 1 if name == "Decorate" else 2
            self.decorations[words[:at]][words[at]] = words[-1]
            if at == 1 and words[1] == _RELAXED:
                module.mediump.add(words[0])
        elif name == "EntryPoint":
            if words[0] == COMPUTE and not module.entry:
                module.entry = words[1]
        elif name == "MemoryModel":
            module.has_memory_model = words[1] == _VULKAN_MEMORY
        elif name.startswith("ExecutionMode"):
            if words[:2] == (module.entry, _LOCAL_SIZE):
                module.local_size = (words[2], words[3], words[4])
            elif words[:2] == (module.entry, _LOCAL_SIZE_BY_ID):
                self.size_ids = words[2:5]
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
        """What cannot be read matters only once the code uses it."""
        for each in self.lacking.keys() & used:
            self.lacking[result] = self.lacking[each]
        return result in self.lacking

    def require_readable(self, *ids: int) -> None:
        for each in ids:
            if each in self.lacking:
                raise _Unreadable(self.lacking[each])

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
        if name == "TypePointer" and words[0] == _ADDRESSED:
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
            operation = Instruction(CORE.get(words[0], f"opcode {words[0]}"), held, result, words[1:], self.line)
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

    def add_variable(self, pointer: int, result: int, storage: int, initial: int | None = None) -> None:
        if storage not in _SPACES:
            self.lacking[result] = f"storage class {storage}"
        if self.inherits_lack(result, [pointer]):
            return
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
            if self.inherits_lack(words[1], words[:1]):
                return
            function.parameters.append(words[1])
            self.module.types[words[1]] = self.types[words[0]]
        elif name == "FunctionEnd":
            if not function.blocks or any(block[-1].name not in TERMINATORS for block in function.blocks.values()):
                raise ValueError(f"a block of {function.name} does not end")
            self.function = None
        elif name.startswith("opcode"):
            raise _Unreadable(name)
        else:
            instruction = self.new_instruction(name, words)
            if self.lacking:
                self.require_readable(*instruction.values)
            self.block += self.addresses.lowered(instruction)

    def new_instruction(self, name: str, words: tuple[int, ...]) -> Instruction:
        if name in WITHOUT_RESULT:
            return Instruction(name, VOID, 0, words, self.line)
        self.require_readable(words[0])
        held = self.types[words[0]]
        result = words[1]
        operands = words[2:]
        if name == "ExtInst":
            if (instruction_set := self.debug.sets[operands[0]]) != "GLSL.std.450":
                raise _Unreadable(f"set {instruction_set}")
            name = EXTENDED.get(operands[1], f"extended opcode {operands[1]}")
            operands = operands[2:]
        is_computed = name in ELEMENTWISE or name.startswith(("Composite", "Vector", "Bitcast"))
        if name.startswith("Pack") or (is_computed and not self.highp.isdisjoint(operands[:2])):
            self.highp.add(result)
        self.module.types[result] = held
        return Instruction(name, held, result, operands, self.line)


def _is_coherent(notes: dict[int, int]) -> bool:
    return _COHERENT in notes or _VOLATILE in notes
