"""A stand-in for onnxruntime 1.32 that runs models on the GPU: `from gcrt import ort`.

Its names mean what they do in onnxruntime. `gcrt.install` and `gcrt launch` make `import onnxruntime` give this module.
Options that only concern a CPU engine, such as threads, arenas, log levels and providers, are accepted and not used.

Errors have onnxruntime's classes, from `onnxruntime.capi.onnxruntime_pybind11_state`, and each is also one of gcrt's.
`NotImplemented`, an `UnsupportedError`, means that the model needs what gcrt lacks. `EPFail`, a `DeviceError`, means
that there is no device or that its driver failed. These are each an `InvalidArgumentError`:

- `NoSuchFile`: the file is missing.
- `InvalidProtobuf`: the file does not parse.
- `InvalidArgument`: the file is empty, or a run has a wrong name, shape or index.
- `Fail`: the graph is unsound, or a node fails on its operands.
- `ValueError`: an input is left out.
- `RuntimeError`: a binding or a value is used wrongly.
"""

import importlib
from typing import Any

from . import import_paths
from .binding import IOBinding
from .devices import (
    PROVIDER,
    OrtAllocatorType,
    OrtDevice,
    OrtDeviceMemoryType,
    OrtDeviceVendorId,
    OrtEpDevice,
    OrtHardwareDevice,
    OrtHardwareDeviceType,
    OrtMemoryInfo,
    OrtMemoryInfoDeviceType,
    OrtMemType,
)
from .environment import (
    VERSION,
    create_and_register_allocator,
    create_and_register_allocator_v2,
    disable_telemetry_events,
    enable_telemetry_events,
    get_all_providers,
    get_available_providers,
    get_build_info,
    get_device,
    get_ep_devices,
    get_version_string,
    has_collective_ops,
    preload_dlls,
    print_debug_info,
    register_execution_provider_library,
    set_default_logger_callback,
    set_default_logger_severity,
    set_default_logger_verbosity,
    set_global_thread_pool_sizes,
    unregister_execution_provider_library,
)
from .metadata import ModelMetadata, NodeArg
from .options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    OrtArenaCfg,
    OrtExecutionProviderDevicePolicy,
    RunOptions,
    SessionOptions,
)
from .session import InferenceSession, set_seed
from .values import OrtValue, copy_tensors

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtAllocatorType",
    "OrtArenaCfg",
    "OrtDevice",
    "OrtDeviceMemoryType",
    "OrtDeviceVendorId",
    "OrtEpDevice",
    "OrtExecutionProviderDevicePolicy",
    "OrtHardwareDevice",
    "OrtHardwareDeviceType",
    "OrtMemType",
    "OrtMemoryInfo",
    "OrtMemoryInfoDeviceType",
    "OrtValue",
    "RunOptions",
    "SessionIOBinding",
    "SessionOptions",
    "copy_tensors",
    "create_and_register_allocator",
    "create_and_register_allocator_v2",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_ep_devices",
    "get_version_string",
    "has_collective_ops",
    "preload_dlls",
    "print_debug_info",
    "register_execution_provider_library",
    "set_default_logger_callback",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_global_thread_pool_sizes",
    "set_seed",
    "unregister_execution_provider_library",
]

__version__ = version = VERSION
package_name = "onnxruntime"
cuda_version = ""
SessionIOBinding = IOBinding

import_paths.serve()


def __getattr__(name: str) -> Any:
    if name in ("capi", "backend"):
        return importlib.import_module(f".{name}", __name__)
    if tool := import_paths.installed_tool(name):
        return tool
    if name[:1].isupper() and name in (classes := importlib.import_module(".absent", __name__).CLASSES):
        return classes[name]
    raise AttributeError(f"module 'onnxruntime' has no attribute {name!r}; this is gcrt's stand-in for it")
