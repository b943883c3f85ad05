"""Gives a model that gcrt cannot run to the real runtime, where the user has asked for that."""

import builtins
import sys
import warnings
from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from types import ModuleType
from typing import Any, TypeVar

from ..core.errors import FALLBACK, GCError, printable
from . import settings
from .startup._gcrt_finder import find_real

_T = TypeVar("_T")
_HIDDEN = "_gcrt_real_onnxruntime"


def hand_over(
    model: str, error: GCError, runtime: Callable[[], ModuleType | None], attempt: Callable[[ModuleType], _T]
) -> _T:
    """Returns what `attempt` gives with the real runtime. `attempt` repeats the call that raised `error`.

    If the real runtime fails too, then the model or its input is at fault, and `error` is raised after all.
    """
    if not settings.may_fall_back():
        raise error
    try:
        real = runtime()
        if real is None:
            error.args = (f"{error}\nThere is no fallback, as the real runtime is not installed.",)
        else:
            result = attempt(real)
    except Exception as also:
        raise error from also
    if real is None:
        raise error
    cause = str(error).removeprefix(f"{model}: ").replace(FALLBACK, "")  # that advice has been taken
    reason = printable(" ".join(cause.split()).rstrip(";"))
    warnings.warn(f"gcrt leaves {printable(model)} to the real runtime: {reason}", RuntimeWarning, stacklevel=3)
    return result


@cache
def real_litert() -> ModuleType | None:
    """Returns the real interpreter's module, if one is installed. The module stays out of `sys.modules`."""
    for package in filter(find_real, ("ai_edge_litert", "tflite_runtime")):
        spec = find_real(f"{package}.interpreter", import_module(package).__path__)
        if spec and spec.loader:
            module = module_from_spec(spec)
            spec.loader.exec_module(module)
            return module
    return None


def real_onnxruntime() -> ModuleType | None:
    """Returns the real onnxruntime, if that is installed.

    It is imported under another name, as its files import one another by the name that the stand-in has taken.
    """
    if getattr(sys.modules.get("onnxruntime"), "__name__", None) == "onnxruntime":
        return sys.modules["onnxruntime"]  # its native module cannot be loaded twice
    if not find_real("onnxruntime"):
        return None
    if _HiddenOnnxruntime not in sys.meta_path:
        sys.meta_path.insert(0, _HiddenOnnxruntime)
    return import_module(_HIDDEN)


class _HiddenOnnxruntime(SourceFileLoader):
    """A finder and loader of onnxruntime's files, in which `import onnxruntime` means the real one."""

    @classmethod
    def find_spec(cls, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        if name.partition(".")[0] != _HIDDEN:
            return None
        spec = find_real("onnxruntime") if name == _HIDDEN else PathFinder.find_spec(name, path)
        if spec and spec.origin and isinstance(spec.loader, SourceFileLoader):
            return spec_from_file_location(name, spec.origin, loader=cls(name, spec.origin))
        return spec

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": _import_hidden}
        super().exec_module(module)


def _import_hidden(name: str, *arguments: Any, **named: Any) -> ModuleType:
    package, dot, rest = name.partition(".")
    return builtins.__import__(_HIDDEN + dot + rest if package == "onnxruntime" else name, *arguments, **named)
