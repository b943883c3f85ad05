"""The local sizes, group counts and subgroup sizes that a host would choose, where the user has not said."""

import re
from collections.abc import Sequence

from ..analysis.axes import WHOLE, axes_read
from ..launch import SUBGROUP_SIZES, Launch
from ..spirv.module import Module
from ..spirv.opcodes import BuiltIn
from ..spirv.reader import specialized
from ..spirv.types import Type

Counts = tuple[int, ...]  # along x, y and z

_USUAL_INVOCATIONS = 64
_MOST_INVOCATIONS = 1024
_MOST_LOCAL_SIZES = 5
_MOST_COVERINGS, _MOST_COVERING = 3, 1 << 17  # launches that get past a real length, and the invocations of each
_REACH, _FLAT_REACH = 8, 72  # invocations along an axis that get past a small invented size, and past its cube
_SUBGROUP_SIZE = re.compile("(subgroup|warp|wave)_?(size|width)$", re.IGNORECASE)
_SUBGROUP_COUNT = re.compile("(num|n)_?(subgroup|warp|wave)s$|(subgroup|warp|wave)_?count$", re.IGNORECASE)


def with_local_size(module: Module, launch: Launch) -> Module:
    """Returns the module with the launch's local size, along the axes that the shader leaves to its host."""
    sizes = zip(module.size_numbers, launch.local_size or ())
    given = {number: size for number, size in sizes if number is not None}
    return specialized(module, given) if given else module


def local_sizes(module: Module, subgroup_size: int) -> list[dict[int, int]]:
    """Returns values for the constants of an unset local size, the likeliest first, or none if it is set."""
    read = axes_read(module, BuiltIn.LOCAL_INVOCATION_ID, BuiltIn.GLOBAL_INVOCATION_ID)
    within = axes_read(module, BuiltIn.LOCAL_INVOCATION_ID)
    if within and module.declared("shared"):  # those that share memory are told apart along these alone
        read = within
    is_flat = any(v.built_in == BuiltIn.LOCAL_INVOCATION_INDEX for v in module.declared("input"))
    read |= {0, 1, 2} if WHOLE in read else {0} if is_flat or _uses_subgroups(module) else set()
    unset = [
        number
        for axis, number in enumerate(module.size_numbers)
        if number is not None and number not in module.set_numbers and module.local_size[axis] == 1 and axis in read
    ]
    if not unset:
        return []

    def side(invocations: int) -> int:
        """Returns the power of two that, along each unset axis, gives a group of at most that many invocations."""
        doublings = max(invocations // module.invocations, 1).bit_length() - 1
        return 1 << doublings // len(unset)

    lengths = [_elements(variable.type) for variable in module.declared("shared")]
    numbers = [module.constants[each].item() for each in module.specialized if module.types[each].dtype.kind in "iu"]
    hints = [*map(side, lengths), *lengths, *(number for number in numbers if number >= 8)]
    hints += [side(length // 2) for length in lengths]  # each invocation may take two elements
    sides = [subgroup_size] if _uses_subgroups(module) and not lengths else []
    sides += [max(side(_USUAL_INVOCATIONS), 4), *(hint for hint in hints if hint >= 4)]
    fitting = [each for each in dict.fromkeys(sides) if each ** len(unset) * module.invocations <= _MOST_INVOCATIONS]
    return [dict.fromkeys(unset, each) for each in fitting[:_MOST_LOCAL_SIZES]]


def _elements(held: Type) -> int:
    return held.count * _elements(held.item) if held.kind == "array" else 1


def group_counts(module: Module, launch: Launch) -> list[Counts]:
    """Returns the group counts to try. Most have several groups along one axis only, as x may spill over."""
    if launch.groups:
        return [launch.groups]
    axes = _group_axes(module)
    if not axes:
        return [(2 if _takes_tickets(module) else 1, 1, 1)]

    reach = _REACH if has_binding_lengths(module, launch) else 0
    if len(axes) == 1 and launch.has_formulas:
        reach = _FLAT_REACH

    def along(chosen: set[int]) -> Counts:
        return tuple(max(2, -(-reach // size)) if k in chosen else 1 for k, size in enumerate(module.local_size))

    counted = axes_read(module, BuiltIn.NUM_WORK_GROUPS)
    is_square = counted and counted < axes and len(axes) == 2  # one count stands for both
    return [along(axes)] if is_square else [along({axis}) for axis in sorted(axes)]


def covering_counts(module: Module, lengths: set[tuple[int, ...]], tried: Counts) -> list[Counts]:
    """Returns group counts that get past the real lengths and sizes, where the `tried` counts fall short."""
    axes = _group_axes(module)
    ends = {(sizes[axis], axis) for sizes in lengths for axis in axes if len(sizes) > 1 or axes == {0}}
    counts = []
    for length, axis in sorted(ends):
        count = length // module.local_size[axis] + 2
        if length >= max(tried[axis], 2) * module.local_size[axis] and count * module.invocations <= _MOST_COVERING:
            counts.append(tuple(count if each == axis else 1 for each in range(3)))
    return counts[:_MOST_COVERINGS]


def _group_axes(module: Module) -> set[int]:
    """Returns the axes along which the shader asks which group it is in."""
    axes = axes_read(module, BuiltIn.WORK_GROUP_ID, BuiltIn.GLOBAL_INVOCATION_ID)
    if WHOLE in axes:
        return axes - {WHOLE} | {0} | {axis for axis, size in enumerate(module.local_size) if size > 1}
    return axes


def has_binding_lengths(module: Module, launch: Launch) -> bool:
    """Whether it matters that some invocation gets to the end of an invented length."""
    return launch.has_formulas or any(module.named("ArrayLength", "ImageQuerySize", "ImageQuerySizeLod"))


def _takes_tickets(module: Module) -> bool:
    """Whether an atomic on a buffer tells the groups apart."""
    shared = {variable.id for variable in module.declared("shared")}
    atomics = (at for at in module.atomics() if at.result in module.users)
    return any(module.root(at.operands[0]) not in shared for at in atomics)


def subgroup_sizes(module: Module, launch: Launch, possible: Sequence[int]) -> Sequence[int]:
    """Returns the subgroup sizes to try.

    A host fits constants to its device's size. If the shader has such constants, only their size is tried.
    """
    if launch.subgroup_size:
        return [launch.subgroup_size]
    for constant, number in module.specialized.items():
        size = module.constants[constant].item()
        is_real = size in SUBGROUP_SIZES and (size > 1 or number in module.set_numbers)
        if is_real and _SUBGROUP_SIZE.search(module.names.get(constant, "")):
            return [size]
    if not _uses_subgroups(module):
        return possible[:1]
    usual = possible[0]
    first_axis = module.size_numbers[0]
    is_one_subgroup = first_axis is not None and first_axis not in module.set_numbers and module.local_size[0] == usual
    return [usual] if is_one_subgroup or subgroup_constants(module, usual) else possible


def subgroup_constants(module: Module, size: int) -> dict[int, int]:
    """Returns values, by number, for the unset constants that are named for the subgroups' size or count."""
    values = {}
    for constant, number in module.specialized.items():
        name = module.names.get(constant, "")
        if number not in module.set_numbers and _SUBGROUP_SIZE.search(name):
            values[number] = size
        elif number not in module.set_numbers and _SUBGROUP_COUNT.search(name):
            values[number] = -(-module.invocations // size)
    return values


def _uses_subgroups(module: Module) -> bool:
    asks = any(variable.name.startswith(("gl_Subgroup", "gl_NumSub")) for variable in module.declared("input"))
    return asks or any(at.name.startswith("Subgroup") for at in module.instructions())
