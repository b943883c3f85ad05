"""Keeps the driver's libraries out of the way of those that a program imports later.

Mesa 22 loads its LLVM into the process's global scope. Triton, which torchvision imports, has another version built
in; it would then bind half of its calls to Mesa's, and crash as it loads.
"""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from ctypes import CDLL
from importlib.machinery import ExtensionFileLoader, PathFinder

_WITH_OWN_LLVM = ("triton._C.libtriton",)


class _OwnSymbolsFirst:
    """An import hook that finds nothing. It only loads such a library first, bound to its own symbols."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: object = None) -> None:
        spec = PathFinder.find_spec(name, path) if name in _WITH_OWN_LLVM else None
        if spec and isinstance(spec.loader, ExtensionFileLoader):
            with suppress(OSError):  # the import itself will say what is wrong
                CDLL(spec.origin, os.RTLD_DEEPBIND)


def shield_later_imports() -> None:
    """Install the import hook if it is needed. Call this once a driver is loaded."""
    llvm_is_global = hasattr(CDLL(None), "LLVMContextCreate")
    if llvm_is_global and hasattr(os, "RTLD_DEEPBIND") and _OwnSymbolsFirst not in sys.meta_path:
        sys.meta_path.insert(0, _OwnSymbolsFirst)
