"""Neural networks and tensor kernels on any GPU with an OpenGL ES 3.1 driver."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .acl_names import *  # noqa: F403
    from .own_names import *  # noqa: F403

# Everything is loaded on use. Every start of pytest imports gcrt for its plugin, and needs none of it. A model from the
# cache needs `own_names` alone, without the compiler and the parsers that these and `acl_names` bring in.
_LOADED_ON_USE = ("compare", "graph", "litert", "onnx_backend", "ort", "quantize", "testing", "tune", "validate")
_LISTS = ("own_names", "acl_names")


def __getattr__(name: str) -> Any:
    if name in _LOADED_ON_USE:
        return importlib.import_module(f".{name}", __name__)
    if name == "__all__":
        return [*(each for listing in _LISTS for each in _names(listing)), "graph"]
    for listing in () if name.startswith("_") else _LISTS:
        globals().update({**_names(listing), **globals()})
        if name in globals():
            return globals()[name]
    raise AttributeError(f"module 'gcrt' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*__getattr__("__all__"), *_LOADED_ON_USE})


def _names(listing: str) -> dict[str, Any]:
    module = importlib.import_module(f".{listing}", __name__)
    return {name: value for name, value in vars(module).items() if not name.startswith("_")}
