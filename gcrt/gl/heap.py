"""The C library's heap, from which both NumPy and a driver take large blocks."""

from ctypes import CDLL

_trim = getattr(CDLL(None), "malloc_trim", None)  # glibc's; other libraries keep no large blocks


def return_freed_memory() -> None:
    """glibc keeps freed blocks of up to 32 MiB for itself, and a board's GPU needs that same memory."""
    if _trim:
        _trim(0)
