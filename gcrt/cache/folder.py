"""The folder of compiled models: private to its owner, and kept below a size by dropping what was used longest ago."""

import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeVar

from ..core.errors import require
from ..core.user_cache import cache_root

_DEFAULT_CAP_MIB = 4096
_OWN_NAME = re.compile(r"[0-9a-f]{32,}\.[a-z]+")  # nothing else in the folder is ever counted or deleted
_BLOCK = 4096  # bytes that even the smallest file takes
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class Draft:
    """A new file of the folder, which no reader sees until it has been published."""

    def __init__(self, path: Path, file: BinaryIO) -> None:
        self.file = file
        self._path = path

    def publish(self, name: str) -> None:
        """Give the file its name. It replaces any file of that name, whose readers keep what they have opened."""
        self.file.flush()
        os.replace(self._path, self._path.with_name(name))


class Folder:
    """The cache's folder. Its methods raise `OSError`, which callers treat as a miss."""

    def __init__(self, root: Path) -> None:
        cap = os.environ.get("GCRT_CACHE_MIB") or str(_DEFAULT_CAP_MIB)
        require(cap.isdecimal(), f"GCRT_CACHE_MIB is {cap!r}; give the cache's largest size as a whole number of MiB")
        self.cap = int(cap) << 20
        self.path = root / "compiled-models"

    @staticmethod
    def of_user() -> "Folder | None":
        """Return the user's folder. It is None if the cache is off, or if others can write there: shaders are code."""
        root = cache_root()
        if root is None:
            return None
        folder = Folder(root)
        try:
            root.mkdir(0o700, parents=True, exist_ok=True)
            folder.path.mkdir(0o700, exist_ok=True)
            return folder if _is_private(folder.path.stat()) else None
        except OSError:
            return None

    def open(self, name: str) -> BinaryIO:
        """Open a file for reading, and record that use as the file's time of access."""
        file = open(self.path / name, "rb", opener=_without_waiting)  # noqa: SIM115
        status = os.fstat(file.fileno())
        if not _is_private(status):
            file.close()
            raise PermissionError(name)
        with suppress(OSError):  # the folder may be read-only
            os.utime(file.fileno(), ns=(time.time_ns(), status.st_mtime_ns))
        return file

    def require_room(self, size: int) -> None:
        """Raise unless `size` bytes fit twice into the cap and the free space: a model needs a copy and constants."""
        disk = os.statvfs(self.path)
        if 2 * size > min(self.cap, disk.f_bavail * disk.f_frsize):
            raise OSError(f"{size >> 20:,} MiB are more than half of the cache's cap, or of the disk's free space")

    @contextmanager
    def draft(self) -> Iterator[Draft]:
        path = self.path / f"{os.urandom(16).hex()}.draft"
        try:
            with open(path, "x+b", opener=_for_owner) as file:
                yield Draft(path, file)
        finally:
            path.unlink(missing_ok=True)

    def size(self) -> int:
        return sum(size for _, size, _ in self._files())

    def shrink(self, limit: int) -> None:
        """Delete the files that were used longest ago, until at most `limit` bytes are left."""
        kept = 0
        for _, size, path in sorted(self._files(), reverse=True):
            kept += size
            if kept > limit:
                Path(path).unlink(missing_ok=True)

    def _files(self) -> Iterator[tuple[int, int, str]]:
        """Yield the last use, the size and the path of each of the cache's files."""
        with suppress(FileNotFoundError), os.scandir(self.path) as entries:
            for entry in entries:
                with suppress(FileNotFoundError):  # another process has just deleted it
                    if _OWN_NAME.fullmatch(entry.name) and not entry.is_dir():
                        status = entry.stat(follow_symlinks=False)
                        yield max(status.st_atime_ns, status.st_mtime_ns), max(status.st_size, _BLOCK), entry.path


def _is_private(status: os.stat_result) -> bool:
    return status.st_uid == os.geteuid() and not status.st_mode & 0o022


def _for_owner(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _without_waiting(path: str, flags: int) -> int:
    """Open without blocking, which a pipe in a file's place would do."""
    return os.open(path, flags | os.O_NONBLOCK)


def map_on_threads(function: Callable[[_Item], _Result], items: Sequence[_Item], most_threads: int) -> list[_Result]:
    """Share work on files among the cores. Hashing, reading and writing release the GIL."""
    threads = min(most_threads, len(items), os.cpu_count() or 1)
    if threads < 2:
        return list(map(function, items))
    from concurrent.futures import ThreadPoolExecutor  # here, so that a small model's warm start does not import it

    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, items))
