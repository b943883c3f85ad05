"""A shader as the checked run sees it: types, constants, variables and functions."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from typing import Any, NamedTuple

import numpy as np

from .types import UINT, Member, Type

# How many operands are values, where plain numbers follow them
_VALUE_OPERANDS = {"CompositeExtract": 1, "VectorShuffle": 2, "ArrayLength": 1, "Load": 1, "Store": 2}
_OPEN_INSTANCES = 4  # the length assumed for an array of blocks or textures whose length only the host knows
VOID = Type("void")


class Instruction(NamedTuple):
    """One SPIR-V instruction. `result` is the id that it defines, or 0, and `line` counts in the assembled source."""

    name: str
    type: Type
    result: int
    operands: tuple[int, ...]
    line: int

    @property
    def values(self) -> tuple[int, ...]:
        """The operands without the plain numbers that follow them."""
        return self.operands[: _VALUE_OPERANDS.get(self.name)]


class ChainStep(NamedTuple):
    """One index of an AccessChain, with the type that it indexes."""

    parent: Type
    operand: int  # the id of the index
    member: Member | None  # the one that it picks, if the parent is a struct


class Variable(NamedTuple):
    """A declared variable, block or image."""

    id: int
    name: str  # for a block, its instance name, which may be empty
    space: str  # image, input, uniform, shared, private, local, push, buffer, or counter for atomic counters
    type: Type
    binding: int
    built_in: int | None
    set: int = 0
    coherent: bool = False
    initial: int | None = None  # the id of the constant that it starts as

    @property
    def block(self) -> Type:
        """The type of a block, or of each one in an array of blocks."""
        return self.type.item if self.type.kind == "array" else self.type

    @property
    def instances(self) -> int:
        return (self.type.count or _OPEN_INSTANCES) if self.type.kind == "array" else 1

    def names(self, instance: int) -> list[str]:
        """Returns a block's name and its instance name. In an array of blocks, each has the index of `instance`."""
        index = f"[{instance}]" if self.type.kind == "array" else ""
        return [name + index for name in (self.block.name, self.name) if name]

    @property
    def loose(self) -> bool:
        """Whether this is the block in which glslang gathers the uniforms that are declared outside any."""
        return self.block.name == "gl_DefaultUniformBlock"


@dataclass
class Function:
    """A function's parameters, local variables and code."""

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
    """A compute shader that has been read from SPIR-V. Its values, types and variables go by their SPIR-V ids."""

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
    cell: np.dtype = UINT  # the type of a cell, which holds the largest scalar
    has_memory_model: bool = False  # under Vulkan's memory model, accesses have scopes and nothing is `coherent`
    is_vulkan: bool = False
    is_es: bool = False
    binary: bytes = b""  # the SPIR-V that it was read from
    given: dict[str, Any] = field(default_factory=dict)  # the constants that it was read with
    set_numbers: set[int] = field(default_factory=set)  # the numbers of the `given` constants
    size_numbers: tuple[int | None, ...] = (None, None, None)  # the constants that give each local size
    rests_on: dict[int, frozenset[int]] = field(default_factory=dict)  # the numbers that decide a constant
    formats: dict[int, str] = field(default_factory=dict)  # each DebugPrintf's template, by its result

    @property
    def invocations(self) -> int:
        return prod(self.local_size)

    def instructions(self) -> Iterator[Instruction]:
        for function in self.functions.values():
            yield from function.instructions()

    def named(self, *names: str) -> Iterator[Instruction]:
        """Yields the instructions that have one of these names."""
        return (at for at in self.instructions() if at.name in names)

    def atomics(self) -> list[Instruction]:
        return [at for at in self.instructions() if at.name.startswith("Atomic")]

    def local_variables(self) -> list[Variable]:
        return [variable for function in self.functions.values() for variable in function.variables]

    def callee(self, call: Instruction) -> Function:
        return self.functions[call.operands[0]]

    def parameter_for(self, call: Instruction, argument: int) -> int:
        """Returns the callee's first parameter for which the call passes `argument`."""
        return self.callee(call).parameters[call.operands.index(argument) - 1]

    def chain_steps(self, chain: Instruction) -> Iterator[ChainStep]:
        """Yields a step for each index of an AccessChain."""
        base, *indices = chain.operands
        held = self.types[base].item
        for index in indices:
            member = held.members[self.constants[index].item()] if held.kind == "struct" else None
            yield ChainStep(held, index, member)
            held = member.type if member else held.item

    def declared(self, *spaces: str) -> list[Variable]:
        return [variable for variable in self.variables.values() if variable.space in spaces]

    @cached_property
    def definitions(self) -> dict[int, Instruction]:
        return {instruction.result: instruction for instruction in self.instructions()}

    @cached_property
    def users(self) -> dict[int, list[Instruction]]:
        users = defaultdict(list)
        for instruction in self.instructions():
            for operand in instruction.values:
                users[operand].append(instruction)
        return dict(users)

    def root(self, pointer: int) -> int:
        """Returns the variable, parameter or Dereference that a pointer or an image comes from."""
        while pointer in self.definitions and self.definitions[pointer].name != "Dereference":
            pointer = self.definitions[pointer].operands[0]
        return pointer
