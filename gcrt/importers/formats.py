"""Opening a model file of any format."""

from collections.abc import Sequence
from contextlib import nullcontext

from ..core.errors import FALLBACK, UnsupportedError, blame, require
from ..inputs.model_files import ModelFiles, ModelSource
from .importer import Importer

_LFS = b"version https://git-lfs"


def open_model(source: ModelSource, outputs: Sequence[str] | None = None, signature: str | None = None) -> Importer:
    """Open a model, whose content tells its format. `outputs` may name any tensors to replace the file's outputs."""
    files = ModelFiles.of(source)
    with blame(str(files.path)) if files.path else nullcontext():
        data = files.main.contents()
        require(len(data), "the file is empty; download the model again")
        require(data[: len(_LFS)] != _LFS, "this is a Git LFS pointer, not a model; run `git lfs pull`")
        if data[4:8] == b"ORTM":
            raise UnsupportedError(f"this is an .ort file, onnxruntime's own format; load the .onnx file. {FALLBACK}")
        if files.is_tflite():
            from .tflite.importer import TFLiteImporter

            return TFLiteImporter(data, signature, outputs)
        from .onnx import OnnxImporter

        require(signature is None, "only a TFLite file has signatures; leave signature out")
        return OnnxImporter(files, outputs)
