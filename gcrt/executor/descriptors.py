"""A dma-buf as Linux has it: which buffer a file descriptor stands for, and reading that through a mapping."""

import errno
import mmap
import os
import struct
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from ..core.errors import InvalidArgumentError

_DMA_BUF_IOCTL_SYNC = 0x40086200
_START_READING, _END_READING = struct.pack("Q", 1), struct.pack("Q", 1 | 4)


class Identity(NamedTuple):
    """What tells one buffer from another, whatever their descriptors' numbers."""

    device: int
    inode: int
    size: int

    @property
    def is_unique(self) -> bool:
        """Before Linux 5.3 all dma-bufs share one inode, which has no size."""
        return self.size > 0


class Descriptor(NamedTuple):
    """A file descriptor that the caller owns, and the buffer that it stood for when it was given."""

    fd: int
    identity: Identity

    @staticmethod
    def of(fd: int) -> "Descriptor":
        if identity := _identity(fd):
            return Descriptor(fd, identity)
        raise InvalidArgumentError(f"the descriptor {fd} is closed; give the open descriptor of a dma-buf")

    def is_open(self) -> bool:
        """Return whether the descriptor still stands for the same buffer."""
        return _identity(self.fd) == self.identity

    def require_open(self) -> None:
        if not self.is_open():
            raise InvalidArgumentError(
                f"the descriptor {self.fd} was closed, or its buffer has changed, since the Frame was made; "
                "keep it open, or make a new Frame"
            )

    def size(self) -> int:
        try:
            return self.identity.size or os.lseek(self.fd, 0, os.SEEK_END)
        except OSError as error:
            raise InvalidArgumentError(f"the descriptor {self.fd} is no dma-buf: {error.strerror}") from None

    def is_dmabuf(self) -> bool:
        """Return whether this is a real dma-buf, and not other memory with a descriptor, such as a memfd."""
        return _sync(self.fd, _START_READING) and _sync(self.fd, _END_READING)

    def maps_for_writing(self) -> bool:
        try:
            mmap.mmap(self.fd, self.size(), access=mmap.ACCESS_WRITE).close()
        except OSError:
            return False
        return True

    def mapped(self) -> mmap.mmap:
        try:
            return mmap.mmap(self.fd, self.size(), access=mmap.ACCESS_READ)
        except OSError as error:
            raise InvalidArgumentError(
                f"the driver does not import the descriptor {self.fd}, and it cannot be mapped: {error.strerror}; "
                "give a dma-buf that was exported for reading"
            ) from None


@contextmanager
def reading(fds: Collection[int]) -> Iterator[None]:
    """Make mappings of the buffers show what devices have written, for as long as the block lasts."""
    try:
        for fd in fds:
            _sync(fd, _START_READING)
        yield
    finally:
        for fd in fds:
            _sync(fd, _END_READING)


def _sync(fd: int, flags: bytes) -> bool:
    """Start or end the host's access. Return False for plain shared memory, which needs no such step."""
    import fcntl  # Windows has none, and `import gcrt` must work there

    while True:
        try:
            fcntl.ioctl(fd, _DMA_BUF_IOCTL_SYNC, flags)
            return True
        except (InterruptedError, BlockingIOError):
            continue
        except OSError as error:
            if error.errno in (errno.ENOTTY, errno.ENOSYS):
                return False
            raise InvalidArgumentError(f"cannot read the dma-buf {fd}: {error.strerror}") from None


def _identity(fd: int) -> Identity | None:
    try:
        status = os.fstat(fd)
    except OSError:
        return None
    return Identity(status.st_dev, status.st_ino, status.st_size)
