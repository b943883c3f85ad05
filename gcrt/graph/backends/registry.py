"""Which backend serves each target."""

from ...core.errors import DeviceError, require
from .backend import IDeviceBackend, Target
from .gc_backend import GCDeviceBackend
from .reference import ReferenceDeviceBackend


class BackendRegistry:
    """A target is a `Target`, or any name that a user registers."""

    def __init__(self) -> None:
        self._backends: dict[Target | str, IDeviceBackend] = {
            Target.GC: GCDeviceBackend(),
            Target.REFERENCE: ReferenceDeviceBackend(),
        }

    @staticmethod
    def get() -> "BackendRegistry":
        return _DEFAULT

    def add_backend(self, target: Target | str, backend: IDeviceBackend | type[IDeviceBackend]) -> None:
        """`backend`, an instance or a class, replaces any earlier one."""
        require(isinstance(target, Target | str), f"the target, a Target or a name, comes first, not {target!r}")
        backend = backend() if isinstance(backend, type) else backend
        require(isinstance(backend, IDeviceBackend), f"a backend derives from IDeviceBackend; {backend!r} does not")
        self._backends[target] = backend

    def contains(self, target: Target | str) -> bool:
        return target in self._backends

    def find_backend(self, target: Target | str) -> IDeviceBackend:
        if not self.contains(target):
            raise DeviceError(
                f"the target {target} has no backend; choose one of {', '.join(map(str, self._backends))}, "
                "or register one with BackendRegistrar"
            )
        return self._backends[target]

    def backends(self) -> dict[Target | str, IDeviceBackend]:
        return self._backends


_DEFAULT = BackendRegistry()


class BackendRegistrar:
    """Constructing one registers `backend` for `target`."""

    def __init__(self, target: Target | str, backend: IDeviceBackend | type[IDeviceBackend]) -> None:
        BackendRegistry.get().add_backend(target, backend)
