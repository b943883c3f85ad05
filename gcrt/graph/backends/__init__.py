"""What runs a graph: the GPU, the NumPy reference, or a backend that a user registers."""

from .backend import BackendRegistrar, BackendRegistry, Executable, IDeviceBackend, Target
from .gc_backend import GCDeviceBackend
from .reference import ReferenceDeviceBackend

__all__ = [
    "BackendRegistrar",
    "BackendRegistry",
    "Executable",
    "GCDeviceBackend",
    "IDeviceBackend",
    "ReferenceDeviceBackend",
    "Target",
]

BackendRegistrar(Target.GC, GCDeviceBackend)
BackendRegistrar(Target.REFERENCE, ReferenceDeviceBackend)
