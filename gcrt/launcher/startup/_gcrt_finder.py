"""Answers imports of the runtimes with gcrt's stand-ins. It imports gcrt only when one of them is imported."""

from __future__ import annotations

import os
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder

TYPE_CHECKING = False  # importing `typing` would slow every start
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence
    from types import ModuleType
    from typing import Any

STAND_INS = {
    "onnxruntime": "gcrt.ort",
    "ai_edge_litert.interpreter": "gcrt.litert",
    "tflite_runtime.interpreter": "gcrt.litert",
}
# For a package that is not installed: the release whose interface gcrt follows.
_LITERT_VERSIONS = {"ai_edge_litert": "2.4.1", "tflite_runtime": "2.14.0"}


def install() -> None:
    # By name, as this file is imported both from PYTHONPATH and as a part of gcrt.
    if not any(type(finder).__name__ == StandInFinder.__name__ for finder in sys.meta_path):
        sys.meta_path.insert(0, StandInFinder())


def find_real(name: str, path: Sequence[str] | None = None) -> ModuleSpec | None:
    """Returns what an import would find without gcrt. A folder that only happens to have the name does not count."""
    for finder in sys.meta_path:
        if type(finder).__name__ != StandInFinder.__name__ and hasattr(finder, "find_spec"):
            spec = finder.find_spec(name, path)
            if spec and spec.origin:
                return spec
    return None


class StandInFinder:
    """A finder of modules, and of the versions of the runtimes that are not installed."""

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        if name in STAND_INS:
            real = find_real(name, path)
            if not real and not find_real("gcrt"):
                return None
            spec = ModuleSpec(name, _Alias(STAND_INS[name], real), origin=real.origin if real else "gcrt")  # type: ignore[arg-type]
            if name == "onnxruntime":
                spec.submodule_search_locations = real.submodule_search_locations if real else []
            return spec
        if name in _LITERT_VERSIONS and not find_real(name) and find_real("gcrt"):
            return ModuleSpec(name, _EmptyPackage(), origin="gcrt", is_package=True)  # type: ignore[arg-type]
        if name.startswith("onnxruntime."):
            return find_in_onnxruntime(name)
        return None

    def find_distributions(self, context: Any = None) -> Iterator[Any]:
        """Yields a stand-in's version, but only when asked by name, so that pip never takes it for installed."""
        name = (getattr(context, "name", None) or "").lower().replace("-", "_")
        if name not in ("onnxruntime", *_LITERT_VERSIONS) or not find_real("gcrt"):
            return
        from importlib import metadata

        if any(metadata.MetadataPathFinder().find_distributions(metadata.DistributionFinder.Context(name=name))):
            return
        version = _LITERT_VERSIONS.get(name) or import_module(name).__version__

        class StandIn(metadata.Distribution):
            def read_text(self, filename: str) -> str | None:
                text = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\nSummary: gcrt's stand-in\n"
                return text if filename == "METADATA" else None

            def locate_file(self, path: Any) -> Any:
                return path

        yield StandIn()


def find_in_onnxruntime(name: str) -> ModuleSpec | None:
    """Finds a submodule of the stand-in, or else one of the installed package's tools."""
    parent, _, last = name.rpartition(".")
    package = sys.modules.get(parent)
    if package is None or not package.__name__.startswith("gcrt."):
        return None
    own_name = f"{package.__name__}.{last}"
    own = PathFinder.find_spec(own_name, package.__path__[:1])
    if own:
        return ModuleSpec(name, _Alias(own_name), origin=own.origin, is_package=bool(own.submodule_search_locations))  # type: ignore[arg-type]
    real = find_real("onnxruntime")
    if real and real.origin:
        return PathFinder.find_spec(name, [os.path.join(os.path.dirname(real.origin), *parent.split(".")[1:])])
    return None


class _EmptyPackage:
    """A loader of the package around the interpreter's module."""

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__version__"] = _LITERT_VERSIONS[module.__name__]


class _Alias:
    """A loader that gives gcrt's own module, so that its classes exist once. Without gcrt it gives the real one."""

    def __init__(self, stand_in: str, real: ModuleSpec | None = None) -> None:
        self._stand_in = stand_in
        self._real = real

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        """Chooses the module. It must happen here, as a thread that imports meanwhile keeps what this returns."""
        from importlib.util import module_from_spec

        name = spec.name
        try:
            import_module("gcrt.launcher")
        except Exception as error:
            if not self._real:
                raise ModuleNotFoundError(f"No module named {name!r}, nor a usable gcrt: {error}", name=name) from error
            # Not a warning, which the program may filter out, or turn into an error.
            print(
                f"gcrt: {sys.executable} uses the real {name}, as it cannot import gcrt ({error}); install gcrt there",
                file=sys.stderr,
            )
            module = module_from_spec(self._real)
        else:
            module = import_module(self._stand_in)
        self._own_spec: Any = module.__spec__  # which Python is about to replace
        return module

    def exec_module(self, module: ModuleType) -> None:
        module.__spec__ = self._own_spec
        if self._real and self._real.loader and self._own_spec is self._real:
            self._real.loader.exec_module(module)
