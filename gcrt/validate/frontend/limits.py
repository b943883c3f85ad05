"""What a shader's declarations need, against what a profile guarantees."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ...runtime.source import Source
from ..findings import Finding, place, shape_text
from ..glsl.glslang import preprocess
from ..launch import Launch
from ..spirv.module import Module, Variable
from .profiles import PROFILES, Profile, option_name, profile_named


def _declaration(source: Source, pattern: str) -> tuple[int, str] | None:
    """Returns the line of the first match, and its statement so far. SPIR-V has no lines for declarations."""
    text = source.text.strip() and preprocess(source.text)
    if not (match := re.search(pattern, text)):
        return None
    start = max(text.rfind(mark, 0, match.start()) for mark in ";}")
    return text.count("\n", 0, match.end()) + 1, text[start + 1 : match.end()]


def _name(variable: Variable) -> str:
    return variable.name if variable.space == "image" else variable.block.name


def _block_declaration(source: Source, variable: Variable) -> tuple[int, str]:
    follows = r"\s*[\[;,]" if variable.space == "image" else r"\s*\{"
    return _declaration(source, rf"\b{re.escape(_name(variable))}(?={follows})") or (1, "binding")


def _images(module: Module) -> list[Variable]:
    return [variable for variable in module.declared("image") if variable.block.is_storage]


def settle_bindings(module: Module, source: Source) -> None:
    """Undoes glslang's numbering of the blocks and images that declare no binding.

    GLSL ES binds them all to 0, and on the desktop the host chooses.
    """
    for variable in (*module.declared("buffer"), *_images(module)):
        plainly_bound = rf"binding\s*=[^;{{}}/]*\)[\w\s]*\b{re.escape(_name(variable))}\s*[{{;]"
        if (module.is_es and not variable.binding) or re.search(plainly_bound, source.text):
            continue  # that spares the preprocessor's time
        if "binding" not in _block_declaration(source, variable)[1].lower():
            own_negative = -variable.id - variable.instances  # which is beyond no limit
            module.variables[variable.id] = variable._replace(binding=0 if module.is_es else own_negative)


@dataclass
class _Checker:
    """The checks of one module against one profile. Each yields its findings."""

    module: Module
    source: Source
    name: str  # of the profile
    profile: Profile

    def against(
        self, rule: str, line: Callable[[], int], need: int, what: str, limit: str, axis: int | None = None
    ) -> Iterator[Finding]:
        """Yields a finding if `need` exceeds the profile's `limit`.

        `what` is the message's start, with a {} for the need. `line` is a function, as finding it takes the
        preprocessor.
        """

        def allowed(profile: Profile) -> int:
            return getattr(profile, limit) if axis is None else getattr(profile, limit)[axis]

        if need <= allowed(self.profile):
            return
        others = {name: profile_named(name, self.module.is_vulkan) for name in PROFILES if name != self.name}
        fitting = [
            name for name, other in others.items() if need <= allowed(other) and other.is_es == self.module.is_es
        ]
        lifted = [need]
        if axis is not None:
            lifted = list(getattr(self.profile, limit))
            lifted[axis] = need
        remedy = f"--limit {option_name(limit)}={','.join(map(str, lifted))} lifts it"
        if fitting:
            remedy = f"it would fit {' or '.join(fitting)} (see --profile), and {remedy}"
        message = f"{what.format(need)}, but the limit of {self.name} is {allowed(self.profile)}; {remedy}"
        yield Finding.at(self.source, line(), rule, message)

    def counted(self, variables: list[Variable]) -> list[Variable]:
        """Returns the variables that count against a limit. An engine's shaders often declare many, and use a few."""
        return [each for each in variables if self.profile.counts_unused or each.id in self.module.users]

    def how_many(self, variables: list[Variable], kind: str, limit: str) -> Iterator[Finding]:
        if variables := self.counted(variables):
            count = sum(variable.instances for variable in variables)
            what = f"the shader has {{}} {kind}"
            yield from self.against("block-count", self.line_of(variables[-1]), count, what, limit)

    def work_groups(self, launch: Launch) -> Iterator[Finding]:
        module = self.module

        def line() -> int:
            return local_size_line(self.source) or 1

        what = f"the local size {shape_text(module.local_size)} makes {{}} invocations in a work group"
        yield from self.against("invocations", line, module.invocations, what, "invocations")
        for axis, count in enumerate(launch.groups or (1, 1, 1)):
            yield from self.along(axis, count, line)

    def along(self, axis: int, groups: int, line: Callable[[], int]) -> Iterator[Finding]:
        name = "xyz"[axis]
        size = self.module.local_size[axis]
        what = f"local_size_{name} is {{}}"
        yield from self.against("group-size", line, size, what, "group_size", axis)
        what = f"the launch has {{}} work groups along {name}"
        yield from self.against("group-count", line, groups, what, "group_count", axis)

    def shared_memory(self) -> Iterator[Finding]:
        shared = self.module.declared("shared")

        def line() -> int:
            name = re.escape(max(shared, key=lambda variable: variable.type.std430[0]).name)
            return (_declaration(self.source, rf"\bshared\b[^;]*?\b{name}\b") or (1, ""))[0]

        need = sum(variable.type.std430[0] for variable in shared)
        what = "the shared variables need {} bytes of shared memory"
        yield from self.against("shared-memory", line, need, what, "shared_bytes")

    def storage_blocks(self, launch: Launch) -> Iterator[Finding]:
        blocks = self.counted(self.module.declared("buffer"))
        slots = [(v.binding + k, v, k) for v in blocks for k in range(v.instances)]
        if self.module.is_vulkan:  # several may describe one buffer, and an array takes one binding
            slots = list({(v.set, v.binding, k): (0, v, k) for _, v, k in slots}.values())
        slots.sort(key=lambda slot: slot[0])
        if len(slots) > self.profile.blocks:
            line = self.line_of(slots[self.profile.blocks][1])
            what = "the shader has {} storage blocks"
            yield from self.against("block-count", line, len(slots), what, "blocks")
        elif slots:
            binding, variable, _ = slots[-1]
            what = f"block {variable.block.name} at binding {binding} needs {{}} storage bindings"
            yield from self.against("binding-range", self.line_of(variable), binding + 1, what, "bindings")
        for _, variable, instance in slots:
            size = self.module.unit * (launch.size(variable, instance, self.module.unit) or variable.block.span)
            what = f"block {variable.block.name} has {{}} bytes"
            yield from self.against("block-size", self.line_of(variable), size, what, "block_bytes")

    @property
    def uniform_blocks(self) -> list[Variable]:
        return [variable for variable in self.module.declared("uniform") if not variable.loose]

    def uniforms(self) -> Iterator[Finding]:
        yield from self.how_many(self.uniform_blocks, "uniform blocks", "uniform_blocks")
        for variable in self.uniform_blocks:
            size = self.module.unit * variable.block.span
            what = f"the uniform block {variable.block.name} has {{}} bytes"
            yield from self.against("block-size", self.line_of(variable), size, what, "uniform_bytes")
        for variable in self.module.declared("push"):
            size = self.module.unit * variable.block.span
            what = "the push constants have {} bytes"
            yield from self.against("block-size", self.line_of(variable), size, what, "push_bytes")

    def images(self) -> Iterator[Finding]:
        images = _images(self.module)
        textures = [each for each in self.module.declared("image") if each.block.axes and each not in images]
        too_many = list(self.how_many(images, "images", "images"))
        yield from too_many
        if images and not too_many and not self.module.is_vulkan:
            last = max(images, key=lambda variable: variable.binding + variable.instances)
            units = last.binding + last.instances
            what = f"image {last.name} at binding {last.binding} needs {{}} units"
            yield from self.against("binding-range", self.line_of(last), units, what, "images")
        yield from self.how_many(textures, "textures", "textures")

    def counters(self) -> Iterator[Finding]:
        text = preprocess(self.source.text) if self.module.declared("counter") else ""
        declared = re.finditer(r"binding\s*=\s*(\d+)[^;]*\batomic_uint\b", text)
        if last := max(declared, key=lambda match: int(match[1]), default=None):
            line = text.count("\n", 0, last.end()) + 1
            what = "the atomic counters need {} bindings"
            yield from self.against("binding-range", lambda: line, int(last[1]) + 1, what, "counter_bindings")

    def line_of(self, block: Variable) -> Callable[[], int]:
        return lambda: _block_declaration(self.source, block)[0]

    def clashes(self) -> Iterator[Finding]:
        taken: dict[tuple[str, int], Variable] = {}
        for variable in (*self.module.declared("buffer"), *self.uniform_blocks, *_images(self.module)):
            for binding in range(variable.binding, variable.binding + variable.instances):
                first = taken.setdefault((variable.space, binding), variable)
                if first is not variable:
                    (early, one), (late, other) = sorted(
                        (_block_declaration(self.source, v)[0], _name(v)) for v in (first, variable)
                    )
                    kind = "image" if variable.space == "image" else "block"
                    message = (
                        f"{kind} {other} has the same binding, {binding}, as {kind} {one} at "
                        f"{place(self.source, early, late)}; give each its own layout(binding = ...)"
                    )
                    yield Finding.at(self.source, late, "binding-clash", message)
                    break


def local_size_line(source: Source) -> int | None:
    found = _declaration(source, r"(?i)\blocal_size_[xyz](_id)?\s*=")
    return found[0] if found else None


def lacks_local_size(module: Module, source: Source) -> bool:
    """Whether the shader declares no local size, in which case its SPIR-V has a size of one."""
    return module.invocations == 1 and local_size_line(source) is None


def missing_local_size(source: Source, line: int) -> Finding:
    message = (
        "the shader declares no local size; add layout(local_size_x = ...) in; before any use of it, "
        "or give --local-size if its host adds that"
    )
    return Finding.at(source, line, "local-size", message)


def check_limits(
    module: Module, source: Source, name: str, launch: Launch, profile: Profile | None = None
) -> list[Finding]:
    """Returns the limits that the shader exceeds. The profile is `profile` if given, and else the one of `name`."""
    checker = _Checker(module, source, name, profile or profile_named(name, module.is_vulkan))
    return [
        *checker.work_groups(launch),
        *checker.shared_memory(),
        *checker.storage_blocks(launch),
        *checker.uniforms(),
        *checker.images(),
        *checker.counters(),
        *(() if module.is_vulkan else checker.clashes()),
    ]
