"""Walks an ONNX graph and calls each node's translator."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from ...core.errors import InvalidArgumentError, blame, require
from ...core.types import Spec
from ...graph.graph import Graph, Tensor, constant
from ..importer import Importer, InputReader
from .registry import TRANSLATORS, OnnxBuilder, signature, unsupported_attributes
from .values import array_of, attributes_of, describe

OLDEST_OPSET = 7
_NO_MODEL = "this is not an ONNX or TFLite model, or it is cut short; download or export it again"


class OnnxImporter(Importer):
    def __init__(self, data: bytes, folder: Path | None) -> None:
        try:
            model = onnx.ModelProto.FromString(data)
        except DecodeError:
            raise InvalidArgumentError(_NO_MODEL) from None
        opsets = [entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")]
        require(model.graph.output and model.opset_import, _NO_MODEL)
        self.opset = max(opsets, default=OLDEST_OPSET)
        self._nodes = list(model.graph.node)
        self._weights = {tensor.name: array_of(tensor) for tensor in model.graph.initializer}
        self.inputs = [describe(info) for info in model.graph.input if info.name not in self._weights]
        self.outputs = [describe(info) for info in model.graph.output]

    def unsupported(self) -> Iterator[tuple[str, str]]:
        if self.opset < OLDEST_OPSET:
            yield f"opset {self.opset}; the oldest is {OLDEST_OPSET}, and onnx.version_converter upgrades", "all"
        for node in self._nodes:
            if node.domain not in ("", "ai.onnx"):
                yield f"operator {node.domain}.{node.op_type}", _name(node)
            elif node.op_type not in TRANSLATORS:
                yield f"operator {node.op_type}", _name(node)
            else:
                yield from ((lack, _name(node)) for lack in unsupported_attributes(node.op_type, attributes_of(node)))

    def build(self, inputs: Sequence[Spec], read_input: InputReader) -> Graph:
        b = OnnxBuilder(read_input)
        b.opset = self.opset
        scope = {name: constant(array, name=name) for name, array in self._weights.items()}
        scope |= {info.name: b.graph.add_input(info.name, spec) for info, spec in zip(self.inputs, inputs)}
        for node in self._nodes:
            with blame(f"node {_name(node)} ({node.op_type})"):
                _translate(b, node, scope)
        for info in self.outputs:
            b.graph.add_output(_look_up(scope, info.name))
        return b.graph


def _name(node: onnx.NodeProto) -> str:
    return node.name or next(iter(node.output), node.op_type)


def _look_up(scope: dict[str, Tensor], name: str) -> Tensor:
    require(
        name in scope, f"nothing earlier in the model produces {name!r}: weights are missing, or the graph has a cycle"
    )
    return scope[name]


def _translate(b: OnnxBuilder, node: onnx.NodeProto, scope: dict[str, Tensor]) -> None:
    b.name, b.op_type, b.outputs = _name(node), node.op_type, list(node.output)
    inputs, attributes = [_look_up(scope, name) if name else None for name in node.input], attributes_of(node)
    try:
        signature(node.op_type).bind(b, *inputs, **attributes)
    except TypeError as error:
        raise InvalidArgumentError(f"the node is malformed: {error}") from None
    results = TRANSLATORS[node.op_type](b, *inputs, **attributes)
    scope.update((name, t) for name, t in zip(node.output, results if isinstance(results, list) else [results]) if name)
