"""`GCKernelLibrary`: turns the name of a shader file into a kernel."""

from functools import cache
from importlib import resources
from os import PathLike
from pathlib import Path

from ..core.errors import InvalidArgumentError, require
from .kernel import GCKernel
from .source import Defines, Source, assemble, read_text


@cache
def builtin_folder() -> Path:
    return Path(str(resources.files("gcrt.shaders")))


_read_builtin = cache(read_text)


def builtin_source(name: str, defines: Defines, tail: str) -> Source:
    return assemble(builtin_folder() / f"{name}.comp", defines, tail, read=_read_builtin)


class GCKernelLibrary:
    """Folders of `.comp` files. The scheduler compiles each distinct source once, whichever library made it."""

    def __init__(self) -> None:
        self._folders: list[Path] = []

    @staticmethod
    @cache
    def get() -> "GCKernelLibrary":
        return GCKernelLibrary()

    def add_shader_path(self, folder: str | PathLike[str]) -> None:
        """Search `folder` before those added earlier."""
        path = Path(folder).resolve()
        require(path.is_dir(), f"the shader folder {str(folder)!r} does not exist")
        self._folders = [path, *(other for other in self._folders if other != path)]

    def create_kernel(self, name: str, build_options: Defines | None = None) -> GCKernel:
        """A kernel from `name`.comp, with `build_options` as #defines."""
        for folder in self._folders:
            if (path := folder / f"{name}.comp").is_file():
                return GCKernel(name, assemble(path, build_options, folders=[*self._folders, builtin_folder()]))
        known = ", ".join(sorted(path.stem for folder in self._folders for path in folder.glob("*.comp"))) or "none"
        raise InvalidArgumentError(
            f"there is no shader {name!r} (known: {known}); add its folder with add_shader_path()"
        )
