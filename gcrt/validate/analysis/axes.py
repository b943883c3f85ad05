"""Along which axes a shader reads built-in variables such as `gl_GlobalInvocationID`."""

from collections.abc import Iterator

from ..spirv.module import Instruction, Module
from ..spirv.opcodes import BuiltIn
from .flow import reachable

_PER_COMPONENT = ("Bitcast", "CopyObject", "UConvert", "SConvert", "ConvertUToF", "ConvertSToF", "IAdd", "ISub", "IMul")
WHOLE = -1  # stands for the axes of a vector that is passed on whole

_Carrier = tuple[int, tuple[int, ...]]  # a value or a pointer, and the axis that each of its components comes from


def axes_read(module: Module, *built_ins: BuiltIn) -> set[int]:
    """Returns the axes that are read, through any copies, variables and calls. The result may hold `WHOLE`."""
    read: set[int] = set()

    def follow(carrier: _Carrier) -> Iterator[_Carrier]:
        for at in module.users.get(carrier[0], []):
            if copy := _copy(module, at, carrier):
                yield copy
            else:
                read.update(_consumed(module, at, carrier))

    starts: list[_Carrier] = [(v.id, (0, 1, 2)) for v in module.declared("input") if v.built_in in built_ins]
    reachable(starts, follow)
    return read


def _copy(module: Module, at: Instruction, carrier: _Carrier) -> _Carrier | None:
    """Returns the carrier to which `at` passes the components on, or None if it uses them up."""
    source, axes = carrier
    if at.name == "Load" or (at.name in _PER_COMPONENT and at.type.count == len(axes)):
        return at.result, axes
    if at.name == "Store" and at.operands[0] not in module.definitions:  # a whole variable
        return at.operands[0], axes
    if at.name == "VectorShuffle" and at.operands[0] == at.operands[1]:
        return at.result, tuple(axes[k % len(axes)] for k in at.operands[2:])
    if at.name == "FunctionCall":
        return module.parameter_for(at, source), axes
    return None


def _consumed(module: Module, at: Instruction, carrier: _Carrier) -> tuple[int, ...]:
    """Returns the axes whose components `at` uses."""
    _, axes = carrier
    if at.name == "AccessChain" and at.operands[1] in module.constants:
        return (axes[module.constants[at.operands[1]].item() % len(axes)],)
    if at.name == "CompositeExtract":
        return (axes[at.operands[1] % len(axes)],)
    return (WHOLE,) if len(set(axes)) == 3 else axes
