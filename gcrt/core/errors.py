"""The errors that gcrt raises, and ACL's `Status`."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from enum import Enum

_LISTED_NAMES = 30

FALLBACK = "`gcrt launch --fallback` leaves such a model to the application's own runtime"


class GCError(Exception):
    """The base of every error that gcrt raises."""


class InvalidArgumentError(GCError, ValueError):
    """The error for a wrong argument, file or input value. It is also a `ValueError`."""


class UnsupportedError(GCError):
    """The error for input that is valid, but that gcrt or the device cannot run."""


class DeviceError(GCError):
    """The error for a machine with no usable device, or for a failure of the driver."""


class ShaderError(GCError):
    """The error for a shader that does not compile. `file` and `line` locate the first fault, if they are known."""

    def __init__(self, message: str, file: str | None = None, line: int | None = None) -> None:
        super().__init__(message)
        self.file = file
        self.line = line


def require(condition: object, message: str) -> None:
    if not condition:
        raise InvalidArgumentError(message)


def require_known(name: str, known: Collection[str], kind: str) -> None:
    """Raise unless a model has this `name`. The error lists the choices or, if they are many, the nearest."""
    if isinstance(name, str) and name in known:
        return
    if len(known) <= _LISTED_NAMES:
        choices = f"choose from {list(known)}"
    else:
        import difflib  # only a mistake needs it

        nearest = difflib.get_close_matches(str(name), known, n=10, cutoff=0)
        choices = f"of its {len(known):,}, the nearest are {nearest}"
    raise InvalidArgumentError(f"the model has no {kind} named {name!r}; {choices}")


def printable(text: str) -> str:
    """Users' text with control characters escaped, so that it cannot drive a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


@contextmanager
def blame(place: str) -> Iterator[None]:
    """Prefix any `GCError` raised inside with where it happened, unless it starts with that already."""
    try:
        yield
    except GCError as error:
        prefix = f"{printable(place)}: "
        error.args = (prefix + str(error).removeprefix(prefix),)
        raise


class ErrorCode(Enum):
    """The code of a `Status`. gcrt gives only `OK` and `RUNTIME_ERROR`."""

    OK = 0
    RUNTIME_ERROR = 1
    UNSUPPORTED_EXTENSION_USE = 2


class Status:
    """The verdict of a `validate` call, which is true if the arguments are fine."""

    def __init__(self, error: GCError | None = None) -> None:
        self._error = error

    def __bool__(self) -> bool:
        return self._error is None

    def __repr__(self) -> str:
        return f"Status({self.error_description() or 'OK'})"

    def error_code(self) -> ErrorCode:
        """Return `ErrorCode.OK`, or `ErrorCode.RUNTIME_ERROR` for any error."""
        return ErrorCode.OK if self else ErrorCode.RUNTIME_ERROR

    def error_description(self) -> str:
        """Return the error's message, or an empty string."""
        return "" if self else str(self._error)

    def throw_if_error(self) -> None:
        """Raise the error, if there is one."""
        if self._error is not None:
            raise self._error
