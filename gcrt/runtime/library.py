"""`GCKernelLibrary`: turns the name of a shader file into a kernel."""

import re
import reprlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from os import PathLike
from pathlib import Path

import numpy as np

from ..core.errors import InvalidArgumentError, printable, require
from ..core.types import require_whole
from ..gl.context import leaves_contexts
from .kernel import GCKernel
from .records import dtype_of
from .scheduler import GCScheduler
from .source import Defines, ShaderFile, Source, assemble, assemble_text, builtin_folder, read_text


@cache
def builtin_shaders() -> dict[str, Path]:
    """Return the files of gcrt's own shaders by name, which is unique across the folders."""
    return {path.stem: path for path in builtin_folder().rglob("*.comp")}


@cache
def _builtin_file(name: str) -> ShaderFile:
    return ShaderFile(builtin_shaders()[name], [builtin_folder()], read=cache(read_text))


def builtin_source(name: str, defines: Defines, tail: str, extension: str = "") -> Source:
    source = _builtin_file(name).source(defines, tail, extension)
    return Source(source.text, source.origins, is_builtin=True)


@dataclass(eq=False, repr=False)
class OwnKernel(GCKernel):
    """A kernel of a user's shader."""

    scheduler: GCScheduler | None = None  # whose driver tells the layouts; by default, the default one

    @leaves_contexts
    def dtype(self, block: str | int, length: int | None = None) -> np.dtype:
        """Return NumPy's type, with all padding, for the storage block of that name or binding.

        For a block that is one array, this is an element's type. Otherwise it is the whole block's, and `length` is
        that of the open array in which the block may end.
        """
        scheduler = self.scheduler or GCScheduler.get()
        with scheduler.context:
            program = scheduler.programs.get(self.shader, self.source)
        blocks = [each for each in program.storage_blocks if each.binding != program.loop_fault_slot]
        named = [each for each in blocks if block in (each.name, each.binding)]
        known = ", ".join(each.name for each in blocks) or "none"
        require(named, f"the shader uses no storage block {block!r}; it uses: {known}")
        return dtype_of(named[0], None if length is None else require_whole(length, "length", 1))


class GCKernelLibrary:
    """A list of folders with `.comp` files, from which kernels are made by name.

    Each distinct source is compiled once, whichever library made it.
    """

    def __init__(self, scheduler: GCScheduler | None = None) -> None:
        self._scheduler = scheduler
        self._folders: list[Path] = []

    @staticmethod
    @cache
    def get() -> "GCKernelLibrary":
        """Return the library of the default device."""
        return GCKernelLibrary()

    def add_shader_path(self, folder: str | PathLike[str]) -> None:
        """Search `folder` before those added earlier."""
        path = _existing(folder)
        self._folders = [path, *(other for other in self._folders if other != path)]

    def set_shader_path(self, folder: str | PathLike[str]) -> None:
        """Search only `folder`."""
        self._folders = [_existing(folder)]

    def init(self, shader_path: str | PathLike[str] = ".") -> None:
        """Do as `set_shader_path`, under ACL's name."""
        self.set_shader_path(shader_path)

    def create_kernel(
        self, name: str, build_options: Defines | Iterable[str] | None = None, source: str | None = None
    ) -> OwnKernel:
        """Return a `GCKernel` from the file `name`.comp, or from the GLSL text in `source`.

        The newest folder is searched first. `build_options` maps macros to numbers, bools or GLSL text, or lists whole
        `#define` lines as in ACL. `#include "file"` looks beside the including file, then in the library's folders, and
        then among gcrt's own shaders. The shader is compiled on first use; if it does not compile, a `ShaderError`
        names the file and the line.

        The kernel's `dtype(block, length=None)` gives NumPy's type, with all padding, for the storage block of that
        name or binding. For a block that is one array, this is an element's type. Otherwise it is the whole block's,
        and `length` sizes the open array at its end. A matrix goes by column, so a `mat3` has the shape (3, 4).
        """
        defines = build_options if isinstance(build_options, Mapping) else dict(map(_macro, build_options or ()))
        folders = [*self._folders, builtin_folder()]
        if source is None:
            return OwnKernel(name, assemble(self._file_of(name), defines, folders=folders), scheduler=self._scheduler)
        require(
            isinstance(source, str) and re.search(r"#\s*(version|include)\b", source),
            f"source is {reprlib.repr(source)}; give the shader's text as a str, from its #version line on",
        )
        return OwnKernel(name, assemble_text(source, Path(f"<{name}>"), defines, folders), scheduler=self._scheduler)

    def _file_of(self, name: str) -> Path:
        shaders = {
            path.stem: path
            for folder in reversed(self._folders)
            for path in folder.glob("*")
            if path.suffix.lower() == ".comp" and path.is_file()
        }
        if (path := shaders.get(name)) is None:
            known = printable(", ".join(sorted(shaders))) or "none"
            raise InvalidArgumentError(
                f"there is no shader {name!r} (known: {known}); add its folder with add_shader_path(), "
                "or give its text as source="
            )
        return path


def _existing(folder: str | PathLike[str]) -> Path:
    require(Path(folder).is_dir(), f"the shader folder {str(folder)!r} does not exist")
    return Path(folder).resolve()


def _macro(line: str) -> tuple[str, str]:
    if not (match := re.fullmatch(r"#\s*define\s+(\w+)(?:\s+(.*))?", str(line).strip())):
        raise InvalidArgumentError(f"the build option {line!r} is not a line such as '#define SIZE 8'")
    return match[1], match[2] or ""
