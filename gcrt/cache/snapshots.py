"""A model's file as it was at `load`, whatever happens to that file afterwards.

A model may compile again at any time, for other sizes, and then needs its weights. So that the host does not hold them
a second time, a large file is copied to where nobody writes, and mapped from there.
"""

import hashlib
import mmap
import os
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

from ..core.errors import require
from .folder import Folder, map_on_threads

Contents = bytes | mmap.mmap

SMALL_BYTES = 1 << 21  # a file of up to this size stays in memory
_CHUNK = 1 << 20  # each thread holds one
_THREADS = 8


class Snapshot:
    """The contents of a file at one moment. This class holds them in memory."""

    def __init__(self, data: bytes) -> None:
        self._data = data

    def __reduce__(self) -> Any:
        self.require_intact()
        return Snapshot, (bytes(self.contents()),)

    @staticmethod
    def of(path: Path, folder: Folder | None) -> "Snapshot":
        with open(path, "rb") as file:
            is_small = os.fstat(file.fileno()).st_size <= SMALL_BYTES
            return Snapshot(file.read()) if is_small else _Copy(file, folder)

    @cached_property
    def digest(self) -> str:
        return _digest(lambda start: self._data[start : start + _CHUNK], len(self._data))

    def contents(self) -> Contents:
        return self._data

    def require_intact(self) -> None:
        """Raise if the contents have changed. Call this before they are read again."""

    def leave_memory(self) -> None:
        """Let the system drop the contents from memory. Call this after they have been read."""


class _Copy(Snapshot):
    """A snapshot in the cache if that has room, or else in a nameless temporary file, or else in memory."""

    def __init__(self, original: BinaryIO, folder: Folder | None) -> None:
        self._original = _Descriptor(original)
        self._size = self._original.stamp[0]
        self._folder = folder
        self.digest = self._scan(self._original.number)
        self._contents: Contents | None = None
        self._copy = self._earlier_copy()  # checked when first read, which a warm start never does
        if self._copy is None:
            self._contents = self._copy_original()

    def contents(self) -> Contents:
        if self._contents is None:
            assert self._copy
            is_whole = self._scan(self._copy.number) == self.digest
            self._contents = self._copy.map() if is_whole else self._copy_original()
        return self._contents

    def require_intact(self) -> None:
        if self._copy and self._contents is not None:
            require(not self._copy.has_changed(), "the model's copy in the cache was changed; load it again")

    def leave_memory(self) -> None:
        if isinstance(self._contents, mmap.mmap):
            self._contents.madvise(mmap.MADV_DONTNEED)

    def _earlier_copy(self) -> "_Descriptor | None":
        if self._folder is None:
            return None
        with suppress(OSError), self._folder.open(f"{self.digest}.copy") as file:
            copy = _Descriptor(file)
            return copy if copy.stamp[0] == self._size else None
        return None

    def _copy_original(self) -> Contents:
        for new_file in (self._file_in_cache, _temporary_file):
            with suppress(OSError):
                with new_file() as file:
                    self._require_original(self._scan(self._original.number, copy_to=file.fileno()))
                    self._copy = _Descriptor(file)
                return self._copy.map()
        self._copy = None
        with open(self._original.number, "rb", closefd=False) as file:
            data = file.read()
        self._require_original(Snapshot(data).digest)
        return data

    @contextmanager
    def _file_in_cache(self) -> Iterator[BinaryIO]:
        folder = self._folder
        if folder is None:
            raise FileNotFoundError
        folder.require_room(self._size)
        with folder.draft() as draft:
            yield draft.file
            draft.publish(f"{self.digest}.copy")
        folder.shrink(folder.cap)

    def _require_original(self, digest: str) -> None:
        require(digest == self.digest, "the model's file changed before all of it had been read; load it again")

    def _scan(self, source: int, copy_to: int | None = None) -> str:
        """Return the digest of the open file `source`, and copy it on the way if `copy_to` is given."""

        def read(start: int) -> bytes:
            chunk = os.pread(source, _CHUNK, start)
            if copy_to is not None and os.pwrite(copy_to, chunk, start) < len(chunk):
                raise OSError("the disk is full")
            return chunk

        return _digest(read, self._size)


class _Descriptor:
    """An open file, which stays readable after its name has been deleted."""

    def __init__(self, file: BinaryIO) -> None:
        self.number = os.dup(file.fileno())
        weakref.finalize(self, os.close, self.number)
        self.stamp = self._present_stamp()

    def has_changed(self) -> bool:
        return self._present_stamp() != self.stamp

    def map(self) -> mmap.mmap:
        self.stamp = self._present_stamp()
        return mmap.mmap(self.number, 0, access=mmap.ACCESS_READ)

    def _present_stamp(self) -> tuple[int, int]:
        status = os.fstat(self.number)
        return status.st_size, status.st_mtime_ns


def _temporary_file() -> Any:
    import tempfile  # here, so that a warm start does not import it

    return tempfile.TemporaryFile()


def _digest(read: Callable[[int], bytes], size: int) -> str:
    """Return the SHA-256 of the chunks' SHA-256 digests, which all cores can help to compute."""

    def of_chunk(start: int) -> bytes:
        return hashlib.sha256(read(start)).digest()

    return hashlib.sha256(b"".join(map_on_threads(of_chunk, range(0, size, _CHUNK), _THREADS))).hexdigest()
