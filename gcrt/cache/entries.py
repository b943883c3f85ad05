"""The files of the cache that hold records and constants. Each has a checksum, so that damage is only a miss."""

import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..compiled.graph import Packed
from ..runtime.contents import digest_of
from .encoding import decode, encode
from .folder import Folder

Piece = tuple[int, int, int]  # its offset in the storage, its size, and its checksum


class Miss(Exception):
    """The error for an entry that is missing, damaged, or not the one that was asked for."""


def write_record(folder: Folder, name: str, record: Any) -> None:
    text = encode(record)
    with folder.draft() as draft:
        draft.file.write(_checksum(name, text) + text)
        draft.publish(name)


def read_record(folder: Folder, name: str) -> Any:
    try:
        with folder.open(name) as file:
            checksum, text = file.read(4), file.read()
        if checksum == _checksum(name, text):
            return decode(text)
    except (OSError, ValueError, TypeError, LookupError, RecursionError):
        pass
    raise Miss


def _checksum(name: str, text: bytes) -> bytes:
    """Return a checksum that also covers the file's name, so that no file passes for another."""
    return zlib.crc32(text, zlib.crc32(name.encode())).to_bytes(4, "little")


class StoredConstant(NamedTuple):
    """A constant in a file, which is named after its digest. All plans that have the constant share that file."""

    folder: Folder
    name: str
    listing: tuple[Piece, ...]

    @staticmethod
    def write(folder: Folder, constant: Packed) -> "StoredConstant":
        listing: list[Piece] = []

        def written() -> Iterator[tuple[int, np.ndarray]]:
            for offset, piece in constant.pieces():
                draft.file.write(piece.data)
                listing.append((offset, piece.size, zlib.crc32(piece.data)))
                yield offset, piece

        with folder.draft() as draft:
            name = digest_of(written())
            draft.publish(f"{name}.constant")
        return StoredConstant(folder, name, tuple(listing))

    def digest(self) -> str:
        return self.name

    def pieces(self) -> Iterator[tuple[int, np.ndarray]]:
        try:
            with self.folder.open(f"{self.name}.constant") as file:
                for offset, size, checksum in self.listing:
                    piece = file.read(size) or b""
                    if len(piece) != size or zlib.crc32(piece) != checksum:
                        raise Miss
                    yield offset, np.frombuffer(piece, np.uint8)
        except OSError:
            raise Miss from None
