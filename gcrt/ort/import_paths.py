"""Makes `onnxruntime.capi` and the other submodules importable after `sys.modules["onnxruntime"] = gcrt.ort`."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

from ..launcher.startup._gcrt_finder import find_in_onnxruntime, find_real

_TOOLS = ("quantization", "transformers", "tools", "datasets")


class _SubmoduleFinder:
    """A finder that answers only while the stand-in is in onnxruntime's place."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return find_in_onnxruntime(name) if name.startswith("onnxruntime.") else None


def serve() -> None:
    sys.meta_path.insert(0, _SubmoduleFinder())


def installed_tool(name: str) -> ModuleType | None:
    """Imports a tool such as `onnxruntime.quantization`, which Python would look for under `gcrt.ort`."""
    if name in _TOOLS and find_real("onnxruntime"):
        return importlib.import_module(f"onnxruntime.{name}")
    return None
