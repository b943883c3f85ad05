"""Delegates, which only the real runtime can use."""

from collections.abc import Mapping

from ..launcher import settings
from ..launcher.fallback import real_litert
from .errors import DelegateError


class Delegate:
    """One of the real runtime's delegates. It can be made only where a model may fall back to that runtime."""

    def __init__(self, library: str, options: Mapping[str, object] | None = None) -> None:
        real = real_litert() if settings.may_fall_back() else None
        if real is None:
            raise DelegateError(
                f"gcrt has no delegates, such as {library!r}; it runs the whole model on the GPU itself"
            )
        try:
            self._real = real.load_delegate(library, options)
        except (ValueError, OSError) as error:
            raise DelegateError(str(error)) from None

    def _get_native_delegate_pointer(self) -> int:
        return self._real._get_native_delegate_pointer()


def load_delegate(library: str, options: Mapping[str, object] | None = None) -> Delegate:
    """Loads a delegate of the real runtime, if a fallback is allowed.

    Otherwise it raises an error that is both a `ValueError` and an `OSError`, so an application that tries an
    accelerator first goes on to its plain model.
    """
    return Delegate(library, options)
