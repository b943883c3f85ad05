"""An ONNX model: what it declares, what it needs that gcrt lacks, and its graph for given inputs."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError

from ...core.errors import InvalidArgumentError, UnsupportedError, require
from ...core.types import Spec, storage_type
from ...graph.builder import InputReader
from ...graph.graph import Graph
from ..importer import Importer, TensorDescription
from .reader import MAX_DEPTH, STANDARD_DOMAINS, Reader
from .registry import TRANSLATORS, OnnxBuilder, unsupported_attributes
from .values import dtype_of, text

OLDEST_OPSET = 7
_NO_MODEL = "this is not an ONNX or TFLite model, or it is cut short; download or export it again"


class OnnxImporter(Importer):
    """`path` is where `data` came from, if from a file. Weights in other files are found from there."""

    def __init__(self, data: bytes, path: Path | None) -> None:
        try:
            model = onnx.ModelProto.FromString(data)
        except DecodeError:
            raise InvalidArgumentError(f"{_NO_MODEL} (branches may nest at most {MAX_DEPTH} deep)") from None
        opsets = [entry.version for entry in model.opset_import if entry.domain in STANDARD_DOMAINS]
        require(model.graph.output and model.opset_import, _NO_MODEL)
        self.opset = max(opsets, default=OLDEST_OPSET)
        reader = Reader(model, path)
        self._body = reader.graph(model.graph, {}).require_closed()
        self.weight_files = reader.weights.files
        inputs = [info for info in model.graph.input if text(info.name) not in self._body.weights]
        self.inputs, self.outputs = list(map(_describe, inputs)), list(map(_describe, model.graph.output))
        require(len({info.name for info in self.inputs}) == len(inputs), "two of the model's inputs have one name")
        self._lacks = [(lack, text(info.name)) for info in inputs for lack in _lacks(info, "an input")]
        for info in model.graph.output:
            if info.type.ByteSize():  # an output may leave its type to the graph
                self._lacks += [(lack, text(info.name)) for lack in _lacks(info, "an output")]

    def unsupported(self) -> Iterator[tuple[str, str]]:
        yield from self._lacks
        for step in self._body.all_steps():
            if step.function:
                continue
            if step.op_type not in TRANSLATORS:
                yield f"operator {step.op_type}", step.name
            elif self.opset < OLDEST_OPSET and self.opset < _first_opset(step.op_type):
                yield f"opset {self.opset}; onnx.version_converter upgrades a model to {OLDEST_OPSET}", step.name
            else:
                yield from ((lack, step.name) for lack in unsupported_attributes(step.op_type, step.attributes))

    def build(self, inputs: Sequence[Spec], read_input: InputReader) -> Graph:
        b = OnnxBuilder(read_input, self.opset)
        for output in b.run(
            self._body, {info.name: b.input(info.name, spec) for info, spec in zip(self.inputs, inputs)}
        ):
            b.graph.add_output(output)
        return b.graph


def _first_opset(op_type: str) -> int:
    """Since when the operator has been what it is in the oldest opset."""
    try:
        return onnx.defs.get_schema(op_type, OLDEST_OPSET).since_version
    except onnx.defs.SchemaError:
        return OLDEST_OPSET


def _describe(info: onnx.ValueInfoProto) -> TensorDescription:
    declared = info.type.tensor_type
    sizes = tuple(
        d.dim_value if d.HasField("dim_value") and d.dim_value >= 0 else text(d.dim_param) or None
        for d in declared.shape.dim
    )
    dtype: Any = dtype_of(declared.elem_type) if declared.elem_type else None
    return TensorDescription(text(info.name), sizes if declared.HasField("shape") else None, dtype)


def _lacks(info: onnx.ValueInfoProto, role: str) -> Iterator[str]:
    if not info.type.HasField("tensor_type"):
        yield f"{role} that is not a tensor, such as a sequence, a map or an optional"
    elif code := info.type.tensor_type.elem_type:
        try:
            storage_type(dtype_of(code))
        except UnsupportedError:
            yield f"{role} of type {'string' if code == onnx.TensorProto.STRING else dtype_of(code)}"
    elif role == "an input":
        yield "an input of no type"
