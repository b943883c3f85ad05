"""Where values flow in a module's code, and which code a branch decides on."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import TypeVar

from ..spirv.module import Function, Instruction, Module

BRANCHES = ("BranchConditional", "Switch")

_Node = TypeVar("_Node")


def reachable(starts: Iterable[_Node], onward: Callable[[_Node], Iterable[_Node]]) -> set[_Node]:
    """Returns `starts` and everything that `onward` leads to from them. It calls `onward` once for each."""
    reached = set(starts)
    fresh = list(reached)
    while fresh:
        found = set(onward(fresh.pop())) - reached
        reached |= found
        fresh += found
    return reached


class Flow:
    """A module's data flow and control flow. A variable counts as one value, whenever it is written."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self._regions: dict[int, list[Instruction]] = {}

    def space(self, pointer: int) -> str:
        """Returns the `Variable.space` that a pointer leads into. What a reference points to is a buffer."""
        module = self._module
        root = module.root(pointer)
        if root in module.variables:
            return module.variables[root].space
        return "buffer" if root in module.definitions else "local"

    def reach(self, value: int, through_shared: bool = False, through_branches: bool = False) -> set[int]:
        """Returns the values and variables that are made from `value`, itself included."""
        carriers = ("local", "private", "shared") if through_shared else ("local", "private")

        def onward(source: int) -> Iterator[int]:
            for user in self._module.users.get(source, []):
                affected = [user]
                if user.name in BRANCHES:
                    affected = self.decided_by(user) if through_branches else []
                elif user.name == "Store" and user.operands[1] != source:
                    continue
                for at in affected:
                    yield from self._made_by(at, source, carriers)

        return reachable([value], onward)

    def _made_by(self, at: Instruction, source: int, carriers: tuple[str, ...]) -> list[int]:
        if at.name == "Store":
            root = self._module.root(at.operands[0])
            return [root, *self._arguments[root]] if self.space(at.operands[0]) in carriers else []
        if at.name == "FunctionCall" and source in at.operands:
            parameters = self._module.callee(at).parameters
            return [parameter for parameter, argument in zip(parameters, at.operands[1:]) if argument == source]
        if at.name == "ReturnValue":
            return [call.result for call in self._calls if self._module.callee(call) is self.home(at)]
        return [at.result] if at.result else []

    def users(self, values: Iterable[int], *names: str) -> list[Instruction]:
        """Returns the instructions with one of these names that take any of `values`."""
        return [at for value in values for at in self._module.users.get(value, []) if at.name in names]

    def assigned(self, variable: int) -> list[int]:
        """Returns the values that are stored in a variable or a part of it, or are passed for a parameter."""
        stores = self._module.named("Store")
        stored = [at.operands[1] for at in stores if self._module.root(at.operands[0]) == variable]
        return stored + self._arguments[variable]

    def same(self, a: int, b: int) -> bool:
        """Whether two values are written alike, as two occurrences of `v[i + 1]` are."""
        first, second = self._module.definitions.get(a), self._module.definitions.get(b)
        if a == b or not first or not second or "Phi" in (first.name, second.name):
            return a == b
        count = 1 if first.name == "Load" else None  # plain numbers follow its pointer
        is_alike = first.name == second.name and len(first.operands) == len(second.operands)
        return is_alike and all(map(self.same, first.operands[:count], second.operands[:count]))

    def home(self, at: Instruction) -> Function:
        return self._places[id(at)][0]

    def block(self, at: Instruction) -> list[Instruction]:
        function, label, _ = self._places[id(at)]
        return function.blocks[label]

    def position(self, at: Instruction) -> int:
        """Returns how many instructions come before `at` in its function."""
        return self._places[id(at)][2]

    def with_callees(self, code: Iterable[Instruction]) -> Iterator[Instruction]:
        """Yields `code`, and the code of every function that it calls."""
        for at in code:
            yield at
            if at.name == "FunctionCall":
                yield from self.with_callees(self._module.callee(at).instructions())

    def decided_by(self, branch: Instruction) -> list[Instruction]:
        """Returns the code from the branch to where all its ways have met again, with the Phi instructions there."""
        if id(branch) not in self._regions:
            function, label, _ = self._places[id(branch)]
            ahead = _blocks_after(function, branch, None)
            meetings = (each for each in function.blocks if each in ahead and each != label)
            region, phis = ahead, []
            for meeting in meetings:
                before = _blocks_after(function, branch, meeting)
                returns = any(function.blocks[each][-1].name.startswith("Return") for each in before)
                if not returns and len(before) < len(region):
                    region, phis = before, [at for at in function.blocks[meeting] if at.name == "Phi"]
            code = [at for each, block in function.blocks.items() if each in region for at in block]
            self._regions[id(branch)] = code + phis
        return self._regions[id(branch)]

    def repeats(self, branch: Instruction) -> bool:
        """Whether the branch decides on another pass of a loop."""
        return any(at is branch for at in self.decided_by(branch))

    @cached_property
    def _places(self) -> dict[int, tuple[Function, int, int]]:
        """Each instruction's function, block label and position, by the instruction's identity."""
        places: dict[int, tuple[Function, int, int]] = {}
        for function in self._module.functions.values():
            code = ((label, at) for label, block in function.blocks.items() for at in block)
            places |= {id(at): (function, label, position) for position, (label, at) in enumerate(code)}
        return places

    @cached_property
    def _calls(self) -> list[Instruction]:
        return list(self._module.named("FunctionCall"))

    @cached_property
    def _arguments(self) -> dict[int, list[int]]:
        """The values that are passed for each parameter."""
        arguments = defaultdict(list)
        for call in self._calls:
            for parameter, argument in zip(self._module.callee(call).parameters, call.operands[1:]):
                arguments[parameter].append(argument)
        return arguments


def _successors(end: Instruction) -> tuple[int, ...]:
    labels = {"Branch": end.operands, "BranchConditional": end.operands[1:3], "Switch": end.operands[1::2]}
    return labels.get(end.name, ())


def _blocks_after(function: Function, branch: Instruction, stop: int | None) -> set[int]:
    """Returns the labels of the blocks that can run after `branch` and before the block `stop`."""

    def onward(label: int) -> tuple[int, ...]:
        return () if label == stop else _successors(function.blocks[label][-1])

    return reachable(_successors(branch), onward) - {stop}
