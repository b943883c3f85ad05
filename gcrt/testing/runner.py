"""`run_shader`: one dispatch of a shader, with arrays in and out."""

import sys
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ..core.errors import GCError, InvalidArgumentError, UnsupportedError, require
from ..core.types import as_array, group_counts
from ..gl.context import Context
from ..gl.storage_blocks import StorageBlock
from ..runtime.binding import bound_bytes
from ..runtime.block_checks import casts_bits
from ..runtime.context import Owner, scheduler_of
from ..runtime.kernel import GCKernel
from ..runtime.library import builtin_folder
from ..runtime.packing import pack
from ..runtime.scheduler import GCScheduler
from ..runtime.source import Defines, Source, assemble, assemble_text
from ..runtime.texture import GCTexture
from ..validate.dispatch import bindings_named, bound_to, check_kernel, exceeded_limits
from ..validate.glsl.dialects import Dialect, dialect_of
from ..validate.glsl.glslang import compiles_only_for_vulkan
from ..validate.launch import Launch
from ..validate.report import as_text
from . import current
from .interpreted import Arrays, Interpreted, show_printed

LABEL = "run_shader"  # marks the kernels that `run_shader` makes


def run_shader(
    shader: str | PathLike[str],
    buffers: Mapping[Any, object] | None = None,
    groups: int | Sequence[int] = (1, 1, 1),
    uniforms: Mapping[str, object] | None = None,
    defines: Defines | None = None,
    images: Mapping[str, object] | None = None,
    textures: Mapping[str, object] | None = None,
    *,
    constants: Mapping[Any, object] | None = None,
    on: Literal["driver", "interpreter"] | None = None,
    print_from: tuple[int, int] | None = None,
    scheduler: Owner = None,
) -> Arrays:
    """Dispatches a compute shader once, and returns a dict with a new array for each buffer and image.

    Each result has the key and the shape of the array that was given. Anything that the shader uses and nobody has
    set is an error.

    - `shader` is GLSL text, or the path of a GLSL or `.spv` file. In a test, a relative path is looked up beside
      the test file, then in the working and root folders. Elsewhere it is looked up in the working folder, then
      beside the script.
    - `buffers` has an array for each storage block, under its binding, name or instance name. Lists and 64-bit
      numbers are converted to the block's type, rows are padded as the block needs, and a structured array's fields
      go to the members of their names.
    - `groups` is one to three counts of work groups.
    - `uniforms` has a number, a sequence or an array for each uniform. Members of uniform blocks and push constants
      go by their own names.
    - `defines` has a number, a bool or GLSL text for each macro.
    - `images` and `textures` have an array for each name, as a `GCTexture` takes it.
    - `constants` has a value for each specialization constant, by name or number. The others keep their defaults.
    - `on` is `"driver"` or `"interpreter"`. By default, Vulkan GLSL and SPIR-V run in the validator's interpreter,
      which needs no GPU, and other shaders run on the driver. The interpreter raises `ShaderError` for a race or
      any other finding.
    - `print_from` is a pair of a group and an invocation, whose `debugPrintfEXT` calls are then the only ones that
      print.
    - `scheduler` is a `GCScheduler` or a `GCRuntimeContext`, for a device other than the default one.
    """
    __tracebackhide__ = True
    require(isinstance(buffers, Mapping | None), "`buffers` maps each binding to its array, as in {0: x, 1: y}")
    require(isinstance(constants, Mapping | None), '`constants` maps names to values, as in {"TILE": 8}')
    require(on in (None, "driver", "interpreter"), f'`on` is {on!r}; give "driver" or "interpreter"')
    arrays = {key: _storable(key, array) for key, array in (buffers or {}).items()}
    launch = Launch(group_counts(groups), {}, uniforms or {}, constants=constants or {}, print_from=print_from)
    _require_invocation(print_from)
    images, textures = images or {}, textures or {}

    found = _find(shader, defines)
    if isinstance(found, Source) and on != "interpreter" and not _is_vulkan(found):
        require(not constants, "only Vulkan GLSL has specialization constants; give this shader `defines`")
        kernel = _kernel(found, launch, images, textures)
        return _on_driver(scheduler_of(scheduler, "scheduler"), kernel, arrays, print_from)
    require(on != "driver", "no GL driver takes Vulkan GLSL or SPIR-V; leave `on` out, and the interpreter runs it")
    return Interpreted(found, launch).run(arrays, images, textures)


def _find(shader: str | PathLike[str], defines: Defines | None) -> Source | Path:
    """Returns the assembled text of GLSL, or the path of SPIR-V."""
    folders = [each.absolute() for each in current.folders or (Path(), Path(sys.path[0]))]
    includes = [*folders, builtin_folder()]
    if isinstance(shader, str) and "#version" in shader:
        return assemble_text(shader, folders[0] / "<shader>", defines, includes)
    for path in (folder / shader for folder in folders):
        if path.is_file() and path.suffix.lower() == ".spv":
            require(not defines, "SPIR-V is compiled already, so it takes no `defines`; use `constants`")
            return path
        if path.is_file():
            return assemble(path, defines, folders=includes)
    places = " or ".join(dict.fromkeys(map(str, folders)))
    raise InvalidArgumentError(f"there is no shader {str(shader)!r} in {places}")


def _storable(key: object, value: object) -> np.ndarray:
    require(
        isinstance(key, int | np.integer | str), f"the keys of `buffers` are bindings or blocks' names, not {key!r}"
    )
    array = as_array(value, f"buffer {key}")
    require(array.dtype.kind in "fiubV" and not array.dtype.hasobject, f"buffer {key} must hold numbers")
    return np.asarray(array, array.dtype.newbyteorder("="), order="C")


def _require_invocation(given: Any) -> None:
    is_pair = np.shape(given) == (2,) and all(isinstance(number, int | np.integer) for number in given)
    require(given is None or is_pair, f"print_from is {given!r}; give a group and an invocation, as in (0, 3)")


def _is_vulkan(source: Source) -> bool:
    dialect = dialect_of(source)
    try:
        return dialect is Dialect.VULKAN or (dialect is Dialect.DESKTOP and compiles_only_for_vulkan(source.text))
    except GCError:  # glslang is missing, which the driver does not need
        return False


def _kernel(source: Source, launch: Launch, images: Mapping[str, object], textures: Mapping[str, object]) -> GCKernel:
    assert launch.groups
    kernel = GCKernel(Path(source.origins[0][0]).name, source, groups=launch.groups, label=LABEL)
    for name, value in launch.uniforms.items():
        kernel.set_uniform(name, value)
    kernel.images = {name: GCTexture(array) for name, array in images.items()}
    kernel.textures = {name: GCTexture(array) for name, array in textures.items()}
    return kernel


def _on_driver(scheduler: GCScheduler, kernel: GCKernel, arrays: Arrays, print_from: tuple[int, int] | None) -> Arrays:
    __tracebackhide__ = True
    context, source = scheduler.context, kernel.source
    _require_suitable(context, source)
    program = scheduler.programs.get(kernel.shader, source)
    blocks = [block for slot in program.bindings for block in program.blocks_at(slot)]
    slots = {key: _binding(key, blocks, source) for key in arrays}
    require(len(set(slots.values())) == len(slots), f"`buffers` has two arrays for one binding: {slots}")
    missing = [block.name for block in blocks if block.binding not in slots.values()]
    require(not missing, f"the shader uses {', '.join(missing)}, but no array is bound there; add one to `buffers`")
    packed = {
        slot: pack(arrays[key], program.blocks_at(slot), f"buffer {key}", casts_bits(source))
        for key, slot in slots.items()
    }
    contents = {slot: data for slot, (data, _) in packed.items()}
    if "debugPrintfEXT" in source.code:
        result = check_kernel(kernel, {slot: bound_to(data) for slot, data in contents.items()}, print_from)
        show_printed(result)
        if lacks := [finding for finding in result.findings if finding.rule == "unsupported"]:
            print(f"debugPrintfEXT cannot print: {as_text(lacks)}")
    with bound_bytes(kernel, context, contents) as held:
        scheduler.dispatch(kernel)
        results: Arrays = {name: image.numpy() for name, image in kernel.images.items()}
        for key, slot in slots.items():
            results[key] = packed[slot].unpack(held[slot].read(0, contents[slot].size))
        return results


def _require_suitable(context: Context, source: Source) -> None:
    if context.es and dialect_of(source) is Dialect.DESKTOP:
        raise UnsupportedError(
            f"{source.origins[0][0]} is desktop GLSL, but the context is OpenGL ES. Pass --gc-context gl to pytest "
            '(elsewhere, set GCRT_CONTEXT=gl), or run it with on="interpreter"'
        )
    # The driver enforces only its own limits on shared memory and blocks.
    if context.profile and (findings := exceeded_limits(source, context.profile)):
        raise UnsupportedError(as_text(findings))


def _binding(key: int | str, blocks: Sequence[StorageBlock], source: Source) -> int:
    if not isinstance(key, str):
        return key
    bindings = bindings_named(key, blocks, source)
    known = ", ".join(dict.fromkeys(block.name for block in blocks)) or "none"
    require(bindings, f"there is no block {key!r}; the names are: {known}")
    require(len(bindings) == 1, f"{key!r} is an array of blocks; give each by its binding, one of {bindings}")
    return bindings[0]
