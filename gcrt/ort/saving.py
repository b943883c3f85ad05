"""What `optimized_model_filepath` writes: the model as it is, since gcrt keeps what it compiles in its own cache."""

import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import onnx
from google.protobuf.message import Message

from ..core.errors import InvalidArgumentError
from ..core.files import write_whole
from ..inputs.model_files import ModelFiles
from .errors import Fail, worded

_DATA_FILE = "session.optimized_model_external_initializers_file_name"
_SMALLEST_OUTSIDE = "session.optimized_model_external_initializers_min_size_in_bytes"
_ALIGNMENT = 64


def save(files: ModelFiles, path: Path, entries: Mapping[str, str]) -> None:
    """Writes the model to `path`. External weights, and those that `entries` make so, go to one file beside it."""
    if entries.get("session.save_model_format", path.suffix[1:]).lower() == "ort":
        warnings.warn(f"gcrt cannot write the .ort format, so {str(path)!r} is not written", stacklevel=4)
        return
    if files.path and path.exists() and path.samefile(files.path):
        return
    data_name = entries.get(_DATA_FILE) or f"{path.name}.data"
    if (path.parent / data_name).resolve() in files.paths.values():
        raise worded(Fail, f"{data_name!r} holds the model's own weights; give {_DATA_FILE} another name")
    try:
        with files.in_use(), write_whole(path) as file:
            if not (files.paths or entries.get(_DATA_FILE)):
                file.write(files.main.contents())
                return
            model = onnx.ModelProto.FromString(bytes(files.main.contents()))
            with write_whole(path.parent / data_name) as data:
                _move_weights(model, files, data, data_name, int(entries.get(_SMALLEST_OUTSIDE, 1024)))
            file.write(model.SerializeToString())
    except InvalidArgumentError as error:
        raise worded(Fail, error) from None


def _move_weights(model: onnx.ModelProto, files: ModelFiles, data: IO[bytes], name: str, smallest: int) -> None:
    """Writes the weights to `data`, and points the model at them.

    Of those inside the model, only the graph's own initializers move, as tools that rewrite the data file look at no
    others.
    """
    initializers = list(model.graph.initializer)
    own = set(map(id, initializers))
    for tensor in _tensors(model):
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            fields = {entry.key: entry.value for entry in tensor.external_data}
            rest = memoryview(files.weights(fields["location"]).contents())[int(fields.get("offset", 0)) :]
            contents = rest[: int(fields.get("length", len(rest)))]
        elif id(tensor) in own and len(tensor.raw_data) >= max(smallest, 1):
            contents = memoryview(tensor.raw_data)
        else:
            continue
        data.write(bytes(-data.tell() % _ALIGNMENT))
        tensor.ClearField("raw_data")
        tensor.ClearField("external_data")
        tensor.data_location = onnx.TensorProto.EXTERNAL
        for key, value in (("location", name), ("offset", data.tell()), ("length", len(contents))):
            tensor.external_data.add(key=key, value=str(value))
        data.write(contents)


def _tensors(message: Message) -> Iterator[Any]:
    if isinstance(message, onnx.TensorProto):
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type:
            for inner in [value] if isinstance(value, Message) else value:
                yield from _tensors(inner)
