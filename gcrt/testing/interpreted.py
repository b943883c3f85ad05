"""`run_shader` in the validator's interpreter, where nothing is left to be invented."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..core.errors import InvalidArgumentError, ShaderError, UnsupportedError, printable, require
from ..core.types import as_array
from ..runtime.block_checks import casts_bits
from ..runtime.packing import pack
from ..runtime.source import Source
from ..validate.analysis.addresses import Addresses
from ..validate.checked_run import RunResult, checked_run
from ..validate.coverage import Coverage
from ..validate.dispatch import bound_to, faults_of
from ..validate.findings import Finding
from ..validate.frontend.shader import compile_findings, load_module, without_module
from ..validate.glsl.dialects import Dialect
from ..validate.launch import Launch, accepted_names, refuse_unknown_names
from ..validate.report import as_text
from ..validate.spirv.cells import typed
from ..validate.spirv.debug_lines import source_of
from ..validate.spirv.module import Module, Variable
from ..validate.spirv.reader import read_module, specialized
from ..validate.spirv.types import Type
from . import current
from .reflection import storage_block

Arrays = dict[int | str, np.ndarray]


class _Target(NamedTuple):
    """A block that a buffer can be given for."""

    keys: list[int | str]  # by which a user may name it; a `Launch` knows the first
    place: object  # equal for the blocks that describe one buffer
    block: Type
    binding: int
    is_needed: bool


class Interpreted:
    """One launch of GLSL, or of the SPIR-V in a file, in the interpreter."""

    def __init__(self, shader: Source | Path, launch: Launch) -> None:
        module, self.source = _read(shader)
        refuse_unknown_names(launch, [accepted_names(module)])
        module = specialized(module, launch.constants)
        unset = [number for number in module.size_numbers if number not in (None, *module.set_numbers)]
        if unset and module.invocations == 1:
            raise InvalidArgumentError(
                f"the shader's host sets its local size; give it as constants={{{unset[0]}: 64}}"
            )
        values = {number: module.constants[constant].item() for constant, number in module.specialized.items()}
        self.module = specialized(module, values)
        self.launch = replace(launch, constants=values)

    def run(self, arrays: Arrays, images: Mapping[str, object], textures: Mapping[str, object]) -> Arrays:
        __tracebackhide__ = True
        module = self.module
        pictures = {name: as_array(array, f"the image {name}") for name, array in {**textures, **images}.items()}
        refuse_unknown_names(Launch(images=pictures), [accepted_names(module)])
        targets = self.targets_of(arrays)
        filled = {target.block for own in targets.values() for target in own}
        if unset := next(self.unset(pictures, filled), None):
            raise InvalidArgumentError(printable(unset))
        is_cast = casts_bits(self.source) or not self.source.text.strip()  # SPIR-V without its text might do so
        packed = {
            key: pack(
                arrays[key], [storage_block(t.block, t.binding, module.unit) for t in own], f"buffer {key}", is_cast
            )
            for key, own in targets.items()
        }
        bound = {key: bound_to(data, module.unit) for key, (data, _) in packed.items()}
        buffers = {target.keys[0]: bound[key] for key, own in targets.items() for target in own}

        result = checked_run(module, self.source, replace(self.launch, buffers=buffers, images=pictures))
        note_coverage(self.source, result)
        show_printed(result)
        _refuse([finding for finding in faults_of(result, self.source) if finding.rule != "loop-cap"])
        _refuse([finding for finding in result.findings if finding.rule in ("unsupported", "step-limit")])
        results: Arrays = {name: self.picture(name, result.images[name], pictures[name]) for name in images}
        for key, (data, unpack) in packed.items():
            words = result.words.get(id(bound[key].words), bound[key].words)
            results[key] = unpack(words.view(np.uint8)[: data.size])
        return results

    def targets_of(self, arrays: Arrays) -> dict[int | str, list[_Target]]:
        """Returns the blocks that each buffer is for."""
        targets = list(_targets(self.module))
        keys: dict[object, int | str] = {}  # the key under which each place was given
        for key in arrays:
            places = {target.place for target in targets if key in target.keys}
            names = ", ".join(str(target.keys[0]) for target in targets) or "none"
            require(places, printable(f"there is no block {key!r}; the blocks are: {names}"))
            require(len(places) == 1, printable(f"{key!r} stands for several buffers; name each of: {names}"))
            first = keys.setdefault(places.pop(), key)
            require(first == key, f"`buffers` has two arrays for one binding: {first!r} and {key!r}")
        for target in targets:
            require(target.place in keys or not target.is_needed, f"`buffers` has no array for {target.keys[0]!r}")
        return {key: [target for target in targets if target.place == place] for place, key in keys.items()}

    def unset(self, pictures: Mapping[str, object], filled: set[Type]) -> Iterator[str]:
        """Yields a message for each uniform or image that is used and not set.

        The `filled` blocks were given as arrays.
        """
        module = self.module
        for variable in module.declared("image", "counter", "uniform", "push"):
            if variable.id not in module.users or variable.block in filled:
                continue
            if variable.space == "counter":
                yield "the shader has atomic counters, which run_shader cannot bind; use atomicAdd on a buffer"
            elif variable.space != "image":
                yield from (f"the uniform {name!r} has no value" for name in self.unset_uniforms(variable))
            elif variable.block.axes and not {variable.name, f"{variable.name}[0]"} & pictures.keys():
                yield f"nothing is bound to {variable.name!r}; give it in `images` or `textures`"

    def unset_uniforms(self, variable: Variable) -> Iterator[str]:
        given = {
            name.removeprefix(f"{variable.name}.").removeprefix(f"{variable.block.name}.")
            for name in self.launch.uniforms
        }
        referents = _referents(self.module)  # which are given as buffers

        def is_set(name: str, held: Type) -> bool:
            if name in given or held.is_reference or name.rpartition(".")[2] in referents or held.kind == "image":
                return True
            if held.kind == "array":
                return all(is_set(f"{name}[{k}]", held.item) for k in range(held.count))
            return bool(held.members) and all(is_set(f"{name}.{m.name}", m.type) for m in held.members)

        members = variable.block.members
        for use in self.module.users[variable.id]:
            steps = use.operands[1 + (variable.type.kind == "array") :] if use.name == "AccessChain" else ()
            used = [members[self.module.constants[steps[0]].item()]] if steps else members
            yield from (member.name for member in used if not is_set(member.name, member.type))

    def picture(self, name: str, cells: np.ndarray, given: np.ndarray) -> np.ndarray:
        """Returns an image's cells, four for each texel, in the shape and the type that it was given in."""
        held = next(v.block for v in self.module.declared("image") if v.name == name.partition("[")[0])
        texels = typed(cells, held.dtype).reshape(*given.shape[: held.axes], 4)
        texels = texels[..., 0] if given.ndim == held.axes else texels[..., : given.shape[-1]]
        if held.dtype.kind == "f" and given.dtype.kind != "f":
            lowest = -1 if given.dtype.kind == "i" else 0
            texels = np.rint(np.nan_to_num(texels).clip(lowest, 1) * np.iinfo(given.dtype).max)
        return texels.astype(given.dtype)


def _read(shader: Source | Path) -> tuple[Module, Source]:
    if isinstance(shader, Path):
        module = read_module(shader.read_bytes())
        module.is_vulkan = True
        return module, source_of(module, shader)
    dialect, errors = compile_findings(shader)
    _refuse(errors)
    try:
        return load_module(shader, dialect or Dialect.ES), shader
    except ShaderError as error:
        raise UnsupportedError(as_text([without_module(shader, error)])) from None


def _targets(module: Module) -> Iterator[_Target]:
    for variable in module.declared("buffer"):
        for k in range(variable.instances):
            binding = variable.binding + k
            place = (variable.set, variable.binding, k)
            yield _Target([*variable.names(k), binding], place, variable.block, binding, variable.id in module.users)
    for variable in module.declared("uniform") if module.is_vulkan else ():  # whose bindings count with the others
        if variable.block.name and variable.type.kind != "array":
            keys: list[int | str] = [*variable.names(0), variable.binding]
            yield _Target(keys, (variable.set, variable.binding, 0), variable.block, variable.binding, False)
    for name, block in _referents(module).items():
        yield _Target([name], name, block, 0, True)


def _referents(module: Module) -> dict[str, Type]:
    """Returns the block behind each address that the shader loads from its uniforms or push constants."""
    addresses = Addresses(module)
    uniforms = {variable.id for variable in module.declared("push", "uniform")}
    loads = [at for at in module.named("Load") if module.root(at.operands[0]) in uniforms]
    casts = {module.names[at.result]: at.type.item for at in module.named("Dereference")}
    return {
        slot.name: slot.block or casts.get(slot.name) or Type.struct("", ())  # which takes any bytes as they are
        for load in loads
        for slot in addresses.within(load, load.type)
    }


def _refuse(findings: list[Finding]) -> None:
    __tracebackhide__ = True
    if any(finding.rule == "unsupported" for finding in findings):
        raise UnsupportedError(as_text(findings))
    if findings:
        raise ShaderError(as_text(findings), findings[0].file, findings[0].line)


def show_printed(result: RunResult) -> None:
    for line in result.printed:
        print(line)


def note_coverage(source: Source, result: RunResult) -> None:
    """Adds a run's lines to --gc-coverage. The paths are absolute, as a test may change the working folder."""
    if current.coverage is not None and not source.is_builtin and len(source.origins) > 1:  # SPIR-V may name no lines
        files = Coverage.of(source, result.lines, result.code_lines).files
        current.coverage.add(Coverage({str(Path(file).resolve()): lines for file, lines in files.items()}))
