"""The SPIR-V reader: from glslang's binary to types, constants, variables and functions."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ...core.errors import InvalidArgumentError, UnsupportedError
from .arithmetic import ELEMENTWISE
from .binary import COMPUTE, instructions_of
from .debug_lines import DebugLines
from .declarations import ADDRESSED, Declarations
from .module import VOID, Function, Instruction, Module, Variable
from .opcodes import EXTENDED, TERMINATORS, WITHOUT_RESULT

_VULKAN_MEMORY = 3  # a memory model
_LOCAL_SIZE, _LOCAL_SIZE_BY_ID = 17, 38  # execution modes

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
    """Reads a binary, with these specialization `constants` by name or number.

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


def specialized(module: Module, constants: Mapping[Any, Any]) -> Module:
    """Returns `module` read again with further specialization constants, by name or number. Its ids stay the same."""
    given = {**module.given, **{str(key): value for key, value in constants.items()}}
    fresh = read_module(module.binary, given)
    fresh.is_vulkan = module.is_vulkan
    fresh.is_es = module.is_es
    fresh.variables = {key: v._replace(binding=module.variables[key].binding) for key, v in fresh.variables.items()}
    axes = zip(module.size_numbers, module.local_size, fresh.local_size)
    fresh.local_size = tuple(literal if number is None else constant for number, literal, constant in axes)
    return fresh


def _shared_constants(module: Module) -> dict[str, Any]:
    """Returns the named constants that share their number with another, with their values.

    `local_size_x_id = 0` is 1 by default, but a host always sets it together with the named constant 0.
    """
    numbers = list(module.specialized.values())
    return {
        str(number): module.constants[constant].item()
        for constant, number in module.specialized.items()
        if numbers.count(number) > 1 and module.names.get(constant)
    }


class _Unreadable(Exception):
    """The code uses a feature that gcrt lacks. The argument is an instruction's name, for `opcodes.describe`."""


class _Reader:
    """One pass over a binary, which fills a `Module`."""

    def __init__(self, binary: bytes, given: dict[str, Any]) -> None:
        self.instructions = list(instructions_of(binary))
        self.debug = DebugLines(self.instructions)
        self.module = Module(binary=binary, given=given)
        self.declared = Declarations(self.module)
        self.highp: set[int] = set()  # what glslang marks as mediump, against the specification
        self.function: Function | None = None
        self.block: list[Instruction] = []
        self.line = 1

    def read(self) -> Module:
        module, instructions = self.module, self.instructions
        widths = [words[1] // 8 for name, words in instructions if name in ("TypeInt", "TypeFloat")]
        if not set(widths) <= {1, 2, 4, 8}:
            raise UnsupportedError("numbers of other than 8, 16, 32 or 64 bits")
        widths += [8 for name, words in instructions if name == "TypePointer" and words[1] == ADDRESSED]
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
        if size_ids := self.declared.size_ids:
            module.local_size = tuple(int(size) for each in size_ids for size in module.constants[each].flat)
            axes = self.declared.parts.get(size_ids[0], size_ids)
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
            self.add_variable(self.declared.new_variable(*words))
        elif self.function:
            self.add_code(self.function, name, words)
        elif name == "Function":
            self.require_readable(words[0])
            self.function = module.functions[words[1]] = Function(module.names.get(words[1], "").partition("(")[0])
        elif name == "EntryPoint":
            if words[0] == COMPUTE and not module.entry:
                module.entry = words[1]
        elif name == "MemoryModel":
            module.has_memory_model = words[1] == _VULKAN_MEMORY
        elif name.startswith("ExecutionMode"):
            if words[:2] == (module.entry, _LOCAL_SIZE):
                module.local_size = (words[2], words[3], words[4])
            elif words[:2] == (module.entry, _LOCAL_SIZE_BY_ID):
                self.declared.size_ids = words[2:5]
        else:
            self.declared.add(name, words)

    def require_readable(self, *ids: int) -> None:
        for each in ids:
            if each in self.declared.lacking:
                raise _Unreadable(self.declared.lacking[each])

    def add_variable(self, variable: Variable | None) -> None:
        if variable and self.function:
            self.function.variables.append(variable)
        elif variable:
            self.module.variables[variable.id] = variable

    def add_code(self, function: Function, name: str, words: tuple[int, ...]) -> None:
        if name == "Label":
            self.block = function.blocks[words[0]] = []
        elif name == "FunctionParameter":
            if self.declared.inherits_lack(words[1], words[:1]):
                return
            function.parameters.append(words[1])
            self.module.types[words[1]] = self.declared.types[words[0]]
        elif name == "FunctionEnd":
            if not function.blocks or any(block[-1].name not in TERMINATORS for block in function.blocks.values()):
                raise ValueError(f"a block of {function.name} does not end")
            self.function = None
        elif name.startswith("opcode"):
            raise _Unreadable(name)
        else:
            instruction = self.new_instruction(name, words)
            if self.declared.lacking:
                self.require_readable(*instruction.values)
            self.block += self.declared.addresses.lowered(instruction)

    def new_instruction(self, name: str, words: tuple[int, ...]) -> Instruction:
        if name in WITHOUT_RESULT:
            return Instruction(name, VOID, 0, words, self.line)
        self.require_readable(words[0])
        held = self.declared.types[words[0]]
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
