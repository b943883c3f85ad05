"""Which backend serves each target."""

from ...core.errors import DeviceError, require
from .backend import IDeviceBackend, Target
from .gc_backend import GCDeviceBackend
from .reference import ReferenceDeviceBackend


class BackendRegistry:
    """The table of the backend for each target. A target is a `Target`, or any name that a user registers."""

    def __init__(self) -> None:
        self._backends: dict[Target | str, IDeviceBackend] = {
            Target.GC: GCDeviceBackend(),
            Target.REFERENCE: ReferenceDeviceBackend(),
        }

    @staticmethod
    def get() -> "BackendRegistry":
        """Return the registry that streams use."""
        return _DEFAULT

    def add_backend(self, target: Target | str, backend: IDeviceBackend | type[IDeviceBackend]) -> None:
        """Make `backend`, an instance or a class, serve `target` in place of any earlier one."""
        require(isinstance(target, Target | str), f"the target, a Target or a name, comes first, not {target!r}")
        backend = backend() if isinstance(backend, type) else backend
        require(isinstance(backend, IDeviceBackend), f"a backend derives from IDeviceBackend; {backend!r} does not")
        self._backends[target] = backend

    def contains(self, target: Target | str) -> bool:
        """Return whether `target` has a backend."""
        return target in self._backends

    def find_backend(self, target: Target | str) -> IDeviceBackend:
        """Return the backend of `target`, or raise a `DeviceError`."""
        if not self.contains(target):
            raise DeviceError(
                f"the target {target} has no backend; choose one of {', '.join(map(str, self._backends))}, "
                "or register one with BackendRegistrar"
            )
        return self._backends[target]

    def backends(self) -> dict[Target | str, IDeviceBackend]:
        """Return all the backends, by target."""
        return self._backends


_DEFAULT = BackendRegistry()


class BackendRegistrar:
    """ACL's way to register a backend: making one adds `backend` for `target` to the `BackendRegistry`."""

    def __init__(self, target: Target | str, backend: IDeviceBackend | type[IDeviceBackend]) -> None:
        BackendRegistry.get().add_backend(target, backend)
