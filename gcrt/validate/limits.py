"""What a shader's declarations need, against what a profile guarantees."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ..gl.limits import PROFILES, Limits
from ..runtime.source import Source
from .findings import Finding, place
from .glslang import preprocess
from .launch import Launch
from .spirv import Module, Variable

_UNIFORM_BLOCKS, _UNIFORM_BLOCK_BYTES = 12, 16384  # what ES 3.1 guarantees, for every profile


def _declaration(source: Source, pattern: str) -> tuple[int, str] | None:
    """The line of the first match, and the statement up to it. SPIR-V has no lines for declarations."""
    text = preprocess(source.text)
    if not (match := re.search(pattern, text)):
        return None
    start = max(text.rfind(mark, 0, match.start()) for mark in ";}")
    return text.count("\n", 0, match.end()) + 1, text[start + 1 : match.end()]


def _block_declaration(source: Source, variable: Variable) -> tuple[int, str]:
    return _declaration(source, rf"\b{re.escape(variable.block.name)}(?=\s*\{{)") or (1, "binding")


def settle_bindings(module: Module, source: Source) -> None:
    """glslang numbers the storage blocks that declare no binding; GLSL ES binds them all to 0."""
    for variable in module.declared("buffer"):
        plainly_bound = rf"binding\s*=[^;{{}}/]*\)[\w\s]*\b{re.escape(variable.block.name)}\s*\{{"
        if not variable.binding or re.search(plainly_bound, source.text):  # spares the preprocessor's time
            continue
        if "binding" not in _block_declaration(source, variable)[1].lower():
            module.variables[variable.id] = variable._replace(binding=0)


@dataclass
class _Checker:
    module: Module
    source: Source
    profile: str

    def against(
        self, rule: str, line: Callable[[], int], need: int, what: str, limit: Callable[[Limits], int]
    ) -> Iterator[Finding]:
        """`what` has a {} for the need. `line` is a function, as finding it takes the preprocessor."""
        if need > (allowed := limit(PROFILES[self.profile])):
            fitting = [name for name, limits in PROFILES.items() if need <= limit(limits)]
            others = f"it would fit {' and '.join(fitting)}" if fitting else "no profile would fit"
            message = f"{what.format(need)}, but the limit of {self.profile} is {allowed}; {others}"
            yield Finding.at(self.source, line(), rule, message)

    def local_size_line(self) -> int | None:
        found = _declaration(self.source, r"(?i)\blocal_size_[xyz]\s*=")
        return found[0] if found else None

    def work_groups(self, launch: Launch) -> Iterator[Finding]:
        module = self.module

        def line() -> int:
            return self.local_size_line() or 1

        if module.invocations == 1 and self.local_size_line() is None:
            yield missing_local_size(self.source, 1)
        shape = " x ".join(map(str, module.local_size))
        what = f"the local size {shape} makes {{}} invocations in a work group"
        yield from self.against("invocations", line, module.invocations, what, lambda limits: limits.invocations)
        for k, axis in enumerate("xyz"):
            what = f"local_size_{axis} is {{}}"
            yield from self.against("group-size", line, module.local_size[k], what, lambda at, k=k: at.group_size[k])  # type: ignore[misc]
            what = f"the launch has {{}} work groups along {axis}"
            count = launch.groups[k] if launch.groups else 1
            yield from self.against("group-count", line, count, what, lambda at, k=k: at.group_count[k])  # type: ignore[misc]

    def shared_memory(self) -> Iterator[Finding]:
        shared = self.module.declared("shared")

        def line() -> int:
            name = re.escape(max(shared, key=lambda variable: variable.type.std430[0]).name)
            return (_declaration(self.source, rf"\bshared\b[^;]*?\b{name}\b") or (1, ""))[0]

        need = sum(variable.type.std430[0] for variable in shared)
        what = "the shared variables need {} bytes of shared memory"
        yield from self.against("shared-memory", line, need, what, lambda limits: limits.shared_bytes)

    def storage_blocks(self, launch: Launch) -> Iterator[Finding]:
        slots = [(v.binding + k, v, k) for v in self.module.declared("buffer") for k in range(v.instances)]
        slots.sort(key=lambda slot: slot[0])
        limits = PROFILES[self.profile]
        if len(slots) > limits.blocks:
            line = self.line_of(slots[limits.blocks][1])
            what = "the shader has {} storage blocks"
            yield from self.against("block-count", line, len(slots), what, lambda limits: limits.blocks)
        elif slots:
            binding, variable, _ = slots[-1]
            what = f"block {variable.block.name} at binding {binding} needs {{}} storage bindings"
            yield from self.against("binding-range", self.line_of(variable), binding + 1, what, lambda at: at.bindings)
        for _, variable, instance in slots:
            size = 4 * (launch.size(variable, instance) or variable.block.span)
            what = f"block {variable.block.name} has {{}} bytes"
            yield from self.against("block-size", self.line_of(variable), size, what, lambda limits: limits.block_bytes)

    @property
    def uniform_blocks(self) -> list[Variable]:
        return [variable for variable in self.module.declared("uniform") if not variable.loose]

    def uniforms(self) -> Iterator[Finding]:
        count = sum(variable.instances for variable in self.uniform_blocks)
        what = "the shader has {} uniform blocks"
        for variable in self.uniform_blocks[-1:]:
            yield from self.against("block-count", self.line_of(variable), count, what, lambda _: _UNIFORM_BLOCKS)
        for variable in self.uniform_blocks:
            size = 4 * variable.block.span
            what = f"the uniform block {variable.block.name} has {{}} bytes"
            yield from self.against("block-size", self.line_of(variable), size, what, lambda _: _UNIFORM_BLOCK_BYTES)

    def line_of(self, block: Variable) -> Callable[[], int]:
        return lambda: _block_declaration(self.source, block)[0]

    def clashes(self) -> Iterator[Finding]:
        taken: dict[tuple[str, int], Variable] = {}
        for variable in (*self.module.declared("buffer"), *self.uniform_blocks):
            for binding in range(variable.binding, variable.binding + variable.instances):
                first = taken.setdefault((variable.space, binding), variable)
                if first is not variable:
                    (early, one), (late, other) = sorted(
                        (_block_declaration(self.source, v)[0], v.block.name) for v in (first, variable)
                    )
                    message = (
                        f"block {other} has the same binding, {binding}, as block {one} at "
                        f"{place(self.source, early, late)}; give each its own layout(binding = ...)"
                    )
                    yield Finding.at(self.source, late, "binding-clash", message)
                    break


def missing_local_size(source: Source, line: int) -> Finding:
    message = "the shader declares no local size; add layout(local_size_x = ...) in; before any use of it"
    return Finding.at(source, line, "local-size", message)


def check_limits(module: Module, source: Source, profile: str, launch: Launch) -> list[Finding]:
    checker = _Checker(module, source, profile)
    return [
        *checker.work_groups(launch),
        *checker.shared_memory(),
        *checker.storage_blocks(launch),
        *checker.uniforms(),
        *checker.clashes(),
    ]
