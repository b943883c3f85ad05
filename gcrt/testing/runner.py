"""`run_shader`: one dispatch of a shader file, with arrays in and out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from ..core.errors import InvalidArgumentError, UnsupportedError, require
from ..core.types import as_array, group_counts, round_up
from ..gl.buffer import Buffer
from ..runtime.block_checks import casts_bits
from ..runtime.kernel import Binding, GCKernel
from ..runtime.library import builtin_folder
from ..runtime.packing import pack
from ..runtime.scheduler import GCScheduler
from ..runtime.source import Defines, Source, assemble, read_text
from ..runtime.storage import Storage
from ..runtime.texture import GCTexture


@dataclass
class ShaderRunner:
    scheduler: GCScheduler
    folders: Sequence[Path]  # where a relative path is looked up

    def __call__(
        self,
        shader: str | PathLike[str],
        buffers: Mapping[int, object] | None = None,
        groups: int | Sequence[int] = (1, 1, 1),
        uniforms: Mapping[str, object] | None = None,
        defines: Defines | None = None,
        images: Mapping[str, object] | None = None,
        textures: Mapping[str, object] | None = None,
    ) -> dict[int | str, np.ndarray]:
        """Returns a new array for each binding and image, shaped like the one given. `shader` is a path, or GLSL."""
        require(isinstance(buffers, Mapping | None), "`buffers` maps each binding to its array, as in {0: x, 1: y}")
        counts = group_counts(groups)
        source = self._source(shader, defines)
        kernel = GCKernel(Path(source.origins[0][0]).name, source, groups=counts)
        for name, value in (uniforms or {}).items():
            kernel.set_uniform(name, value)
        kernel.images = {name: GCTexture(array) for name, array in (images or {}).items()}
        kernel.textures = {name: GCTexture(array) for name, array in (textures or {}).items()}
        arrays = {slot: _storable(slot, array) for slot, array in (buffers or {}).items()}
        context = self.scheduler.context
        if context.profile:
            _check_profile(source, context.profile)
        program = self.scheduler.programs.get(kernel.shader, source)
        packed = {
            slot: pack(array, program.blocks_at(slot), f"buffer {slot}", casts_bits(source))
            for slot, array in arrays.items()
        }
        held: dict[int, Buffer] = {}
        try:
            for slot, (data, _) in packed.items():
                size = round_up(data.size, 4)  # no more, as the shader's length() comes from it
                storage = Storage(size)
                held[slot] = Buffer(context, size, np.pad(data, (0, size - data.size)))
                storage.place(held[slot])
                kernel.bindings.append(Binding(slot, storage, 0, size, writes=True))
            self.scheduler.dispatch(kernel)
            results: dict[int | str, np.ndarray] = {name: image.numpy() for name, image in kernel.images.items()}
            for slot, (data, unpack) in packed.items():
                results[slot] = unpack(held[slot].read(0, data.size))
            return results
        finally:
            for buffer in held.values():
                buffer.release()

    def _source(self, shader: str | PathLike[str], defines: Defines | None) -> Source:
        includes = [*self.folders, builtin_folder()]
        if isinstance(shader, str) and "#version" in shader:
            inline = self.folders[0] / "<shader>"
            text = shader.lstrip()
            return assemble(inline, defines, "", includes, lambda path: text if path == inline else read_text(path))
        for folder in self.folders:
            if (folder / shader).is_file():
                return assemble(folder / shader, defines, folders=includes)
        places = " or ".join(dict.fromkeys(map(str, self.folders)))
        raise InvalidArgumentError(f"there is no shader {str(shader)!r} in {places}")


def _storable(slot: int, value: object) -> np.ndarray:
    require(isinstance(slot, int | np.integer), f"the keys of `buffers` are binding numbers, not {slot!r}")
    array = as_array(value, f"buffer {slot}")
    require(array.dtype.kind in "fiubV" and not array.dtype.hasobject, f"buffer {slot} must hold numbers")
    return np.asarray(array, array.dtype.newbyteorder("="), order="C")


def _check_profile(source: Source, profile: str) -> None:
    """The driver enforces only its own limits on shared memory and blocks."""
    from ..validate.dispatch import exceeded_limits
    from ..validate.report import as_text

    if findings := exceeded_limits(source, profile):
        raise UnsupportedError(as_text(findings))
