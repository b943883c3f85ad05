"""Errors that are both gcrt's and of the class that LiteRT raises. An `InvalidArgumentError` is a `ValueError`."""

from ..core.errors import DeviceError, GCError, InvalidArgumentError, UnsupportedError


class CallError(InvalidArgumentError, TypeError):
    """The error for an unknown keyword argument."""


class DelegateError(UnsupportedError, ValueError, OSError):
    """The error for a delegate. LiteRT raises `ValueError` or `OSError`, and applications catch either."""


class InvalidRunError(InvalidArgumentError, RuntimeError):
    """The calls came in the wrong order, or the model fails at these shapes or values."""


class UnsupportedRunError(UnsupportedError, RuntimeError):
    """gcrt cannot run the model."""


class DeviceRunError(DeviceError, RuntimeError):
    """There is no usable device, or its driver failed."""


def as_runtime_error(error: GCError) -> GCError:
    """Returns `error` as a `RuntimeError` too, as LiteRT raises while a model is prepared or run."""
    if isinstance(error, InvalidArgumentError):
        return InvalidRunError(str(error))
    return (UnsupportedRunError if isinstance(error, UnsupportedError) else DeviceRunError)(str(error))
