"""A model's file, and the files of weights beside it."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Union

from ..cache.folder import Folder
from ..cache.snapshots import Snapshot
from ..core.errors import InvalidArgumentError, blame, require

if TYPE_CHECKING:
    from onnx import ModelProto

ModelSource = Union[str, PathLike[str], bytes, IO[bytes], "ModelProto", "ModelFiles"]


class ModelFiles:
    """The bytes of a model and of its files of weights. Each file is read once, so later changes to it do not count."""

    def __init__(self, main: Snapshot, path: Path | None = None, folder: Folder | None = None) -> None:
        self.main = main
        self.path = path
        self.folder = folder  # the cache, where it may hold this model
        self.paths: dict[str, Path] = {}  # of the weights that were asked for so far, by their locations
        self._weights: dict[Path, Snapshot] = {}

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"folder": None}

    @staticmethod
    def of(source: ModelSource, cache: bool = False) -> "ModelFiles":
        """Open `source`. With `cache`, a model from a path may be kept on the disk; one from bytes never is."""
        if isinstance(source, ModelFiles):
            return source
        if not isinstance(source, str | PathLike):
            return ModelFiles(Snapshot(_bytes_of(source)))
        path = Path(source)
        folder = Folder.of_user() if cache and os.path.isfile(path) else None
        with blame(str(path)):
            return ModelFiles(_snapshot(path, folder, "the model"), path, folder)

    def is_tflite(self) -> bool:
        return self.main.contents()[4:8] == b"TFL3"

    def weights(self, location: str) -> Snapshot:
        """Return the file of weights that the model calls `location`."""
        if location not in self.paths:
            path = self._resolve(location)
            if path not in self._weights:
                self._weights[path] = _snapshot(path, self.folder, repr(location))
            self.paths[location] = path
        return self._weights[self.paths[location]]

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Enclose work on arrays that lie in the files: check the files before it, and release their pages after it."""
        for snapshot in (self.main, *self._weights.values()):
            snapshot.require_intact()
        try:
            yield
        finally:
            for snapshot in (self.main, *self._weights.values()):
                snapshot.leave_memory()

    def _resolve(self, location: str) -> Path:
        """Find a file of weights, which must be in the model's folder. Errors follow the weights' name."""
        if self.path is None:
            raise InvalidArgumentError(
                f"they are in the file {location!r}; load the model from its path, not from bytes"
            )
        outside = f"their file {location!r} is outside the model's folder, from where alone weights are read"
        require("\0" not in location and not os.path.isabs(location), outside)
        folder = Path(os.path.realpath(self.path.parent))
        path = Path(os.path.realpath(self.path.parent / location))
        # A download cache links the model and its weights alike to one folder of contents.
        beside_model = path.parent == Path(os.path.realpath(self.path)).parent and ".." not in Path(location).parts
        require(path.is_relative_to(folder) or beside_model, outside)
        require(os.path.isfile(path), f"their file {location!r} is missing; put it beside the model")
        return path


def _snapshot(path: Path, folder: Folder | None, what: str) -> Snapshot:
    try:
        return Snapshot.of(path, folder)
    except OSError as error:
        raise InvalidArgumentError(f"cannot read {what}: {error.strerror}") from None


def _bytes_of(source: Any) -> bytes:
    if hasattr(source, "SerializeToString"):
        return bytes(source.SerializeToString())
    if hasattr(source, "read"):
        require(not isinstance(source, io.TextIOBase), 'the file is open as text; open it with "rb"')
        return bytes(source.read())
    require(
        isinstance(source, bytes | bytearray | memoryview),
        f"a model is a path or bytes, a binary file or an onnx.ModelProto, not {type(source).__name__}",
    )
    return bytes(source)
