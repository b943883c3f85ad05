"""Specialization constants whose defaults only hold the place of what a host sets, and the values made up for them."""

from collections.abc import Iterator
from math import prod
from typing import NamedTuple

import numpy as np

from ..analysis.uses import Role, Uses
from ..launch import Launch
from ..spirv.module import Module, Variable
from ..spirv.reader import specialized
from ..spirv.types import Type
from ..tracking.values import CONSTANT, LOOSE
from .shapes import Counts, subgroup_constants
from .trial import Trial

_FEW = (4, 2, 8)  # elements that each invocation holds


class _Placeholder(NamedTuple):
    """How values are made up for one constant."""

    role: Role
    is_float: bool = False
    basis: int = CONSTANT | LOOSE


def unset_constants(module: Module, launch: Launch) -> dict[int, int]:
    """Returns the ids of the placeholders by number. Those are flags, integers of 0 or 1, and floats of 0."""
    found = {}
    for constant, number in module.specialized.items():
        default = module.constants[constant].item()
        holds_a_place = default == 0 or (default == 1 and not isinstance(default, float))
        is_free = number not in module.set_numbers and number not in module.size_numbers
        if holds_a_place and is_free and not launch.is_real:
            found[number] = constant
    return found


class Placeholders:
    """The placeholders of a module whose local size is settled, for one shape of launch."""

    def __init__(self, module: Module, launch: Launch, groups: Counts, subgroup_size: int) -> None:
        self._module = module
        self._launch = launch
        self._extents = [count * size for count, size in zip(groups, module.local_size)]
        self._modules: dict[tuple, Module] = {}  # by the values of the placeholders
        self._by_number: dict[int, _Placeholder] = {}
        self.size_arrays = False  # whether any of them gives the length of an array
        uses = Uses(module)
        fixed = subgroup_constants(module, subgroup_size)
        for number, constant in unset_constants(module, launch).items():
            role = uses.role_of_constant(constant)
            lengths = self._lengths(number, int(module.constants[constant].item()))
            self.size_arrays |= bool(lengths)
            if number in fixed:
                self._by_number[number] = _Placeholder((fixed[number],), basis=CONSTANT)
            elif isinstance(role, tuple):
                self._by_number[number] = _Placeholder(role, basis=CONSTANT)
            else:
                self._by_number[number] = _Placeholder(lengths or role, module.types[constant].dtype.kind == "f")

    def __bool__(self) -> bool:
        return bool(self._by_number)

    def filled(self, trial: Trial) -> Module:
        """Returns the module with this trial's values."""
        values = {}
        for position, (number, (role, is_float, _)) in enumerate(self._by_number.items()):
            if isinstance(role, tuple) and len(role) == 2 and position % 2 and trial.turn == 2:
                role = role[::-1]  # the flags have been all off and all on, so now they alternate
            floats, integers = trial.parameters(np.array([position]), role)
            values[number] = (floats if is_float else integers).item()
        key = tuple(values.values())
        if key not in self._modules:
            self._modules[key] = specialized(self._module, values) if values else self._module
        return self._modules[key]

    def bases(self) -> dict[int, int]:
        """Returns the basis of each constant that depends on a placeholder, by its id."""
        found: dict[int, int] = {}
        for constant, numbers in self._module.rests_on.items():
            for number in numbers & self._by_number.keys():
                found[constant] = found.get(constant, 0) | self._by_number[number].basis
        return found

    def _lengths(self, number: int, default: int) -> tuple[int, ...]:
        """Returns values that suit the arrays whose length the constant gives, if there are any."""
        module = self._module
        variables = [*module.variables.values(), *module.local_variables()]
        sized = [variable for variable in variables if number in set(_numbers(variable.type))]
        choices = [self._lengths_for(variable, default) for variable in sized]
        return min(choices, key=max, default=())

    def _lengths_for(self, variable: Variable, default: int) -> tuple[int, ...]:
        module, held = self._module, variable.type
        is_product = len(list(_numbers(held))) > 1
        if variable.space == "shared" and held.scalars < max(module.invocations, 8):  # it has to fit the group
            return (module.local_size[0] if is_product else module.invocations,)
        if variable.space not in ("buffer", "uniform") or held.kind == "array":
            return _FEW
        if isinstance(self._launch.buffer(variable, 0), np.ndarray):  # a longer array would not fit the contents
            return (default,)
        return 4, max(self._extents), max(self._extents) if is_product else 4 * prod(self._extents)


def _numbers(held: Type) -> Iterator[int]:
    """Yields the numbers of the constants that give the lengths of the arrays within a type."""
    yield from held.rests_on
    for part in [held.item] if held.kind == "array" else [member.type for member in held.members]:
        yield from _numbers(part)
