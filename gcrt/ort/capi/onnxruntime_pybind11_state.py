"""The names of onnxruntime's native module: the errors, and those at the top of the package."""

import sys
from typing import Any

from ...launcher.fallback import real_onnxruntime
from ..errors import (
    DeviceReset,
    EngineError,
    EPFail,
    Fail,
    InvalidArgument,
    InvalidGraph,
    InvalidProtobuf,
    ModelLoadCanceled,
    ModelLoaded,
    ModelRequiresCompilation,
    NoModel,
    NoSuchFile,
    NotFound,
    NotImplemented,
    RuntimeException,
)


def __getattr__(name: str) -> Any:
    """Looks a name up in the stand-in. The functions with which quantizers pack weights stay the real ones."""
    if name.startswith("_"):
        raise AttributeError(name)
    if name.startswith(("quantize_", "pack_")) and (real := real_onnxruntime()):
        return getattr(real.capi._pybind_state, name)
    return getattr(sys.modules["gcrt.ort"], name)
