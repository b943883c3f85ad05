"""The functions at the top of onnxruntime."""

from .devices import PROVIDERS, OrtEpDevice
from .errors import refuse

VERSION = "1.32.0"  # of the interface, for the applications that check it


def get_available_providers() -> list[str]:
    """Returns gcrt's provider, and the CPU's because applications look for it. Both mean the GPU."""
    return list(PROVIDERS)


get_all_providers = get_available_providers


def get_ep_devices() -> list[OrtEpDevice]:
    """Returns an `OrtEpDevice` for each provider."""
    return list(map(OrtEpDevice, PROVIDERS))


def get_device() -> str:
    """Returns "GPU"."""
    return "GPU"


def get_version_string() -> str:
    """Returns the version of onnxruntime whose interface gcrt follows."""
    return VERSION


def get_build_info() -> str:
    """Returns a line that says that this is gcrt's stand-in."""
    return f"ORT Build Info: gcrt's stand-in for onnxruntime {VERSION}, on OpenGL ES"


def print_debug_info() -> None:
    """Prints `get_build_info`."""
    print(f"{get_build_info()}; `gcrt info` describes the device")


def has_collective_ops() -> bool:
    """Returns False, as gcrt has no operators that span several devices."""
    return False


def _for_the_cpu_engine(*arguments: object, **named: object) -> None:
    """Does nothing, as gcrt has no log, telemetry, thread pools, host allocators or libraries to load."""


set_default_logger_severity = set_default_logger_verbosity = set_default_logger_callback = _for_the_cpu_engine
disable_telemetry_events = enable_telemetry_events = set_global_thread_pool_sizes = _for_the_cpu_engine
create_and_register_allocator = create_and_register_allocator_v2 = _for_the_cpu_engine
preload_dlls = unregister_execution_provider_library = _for_the_cpu_engine


def register_execution_provider_library(name: str, path: str) -> None:
    """Raises an error, as gcrt is the only provider."""
    refuse("register_execution_provider_library", f"leave {name!r} out, as gcrt is the provider")
