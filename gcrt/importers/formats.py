"""Opening a model file of any format."""

from collections.abc import Callable, Sequence
from functools import partial
from os import PathLike
from pathlib import Path

from ..core.errors import InvalidArgumentError, blame, require
from .importer import Importer

ModelSource = str | PathLike[str] | bytes


def open_model(source: ModelSource, outputs: Sequence[str] | None = None) -> Importer:
    """The format is told by the content, not by the file's name. `outputs` are any tensors of the model."""
    if isinstance(source, bytes | bytearray | memoryview):
        return _parse(bytes(source), None)(outputs)
    require(isinstance(source, str | PathLike), f"a model is a path or bytes, not {type(source).__name__}")
    path = Path(source)
    with blame(str(path)):
        make_importer = _parse(_read(path), path)
        return make_importer(outputs)


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InvalidArgumentError(f"cannot read the model: {error.strerror}") from None


def _parse(data: bytes, path: Path | None) -> Callable[[Sequence[str] | None], Importer]:
    """In two steps, so that an ONNX file's bytes are gone before its weights are copied out of the parsed form."""
    require(data, "the file is empty; download the model again")
    require(
        not data.startswith(b"version https://git-lfs"), "this is a Git LFS pointer, not a model; run `git lfs pull`"
    )
    if data[4:8] == b"TFL3":
        from .tflite import TFLiteImporter

        return partial(TFLiteImporter, data)
    from .onnx import OnnxImporter, parse_model

    return partial(OnnxImporter, parse_model(data), path)
