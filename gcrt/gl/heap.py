"""The C library's heap, from which both NumPy and a driver take large blocks."""

from collections.abc import Callable
from ctypes import CDLL
from functools import cache


def return_freed_memory() -> None:
    """Give freed memory back to the system. glibc keeps blocks of up to 32 MiB, which a board's GPU may need."""
    if trim := _malloc_trim():
        trim(0)


@cache
def _malloc_trim() -> Callable[[int], int] | None:
    """Return glibc's malloc_trim, or None. It is not looked up on import, which must work on Windows too."""
    return getattr(CDLL(None), "malloc_trim", None)
