"""An ONNX model: what it declares, what it needs that gcrt lacks, and its graph for given inputs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import onnx
from google.protobuf.message import DecodeError

from ...core.errors import InvalidArgumentError, require
from ...inputs.model_files import ModelFiles
from ...segments.routine import Flow
from ..cutting import cut_points
from ..importer import Importer, with_distinct_names
from . import random
from .interface import describe, encodings, header, interface_lacks, pixel_convention
from .pruning import prune
from .reader import MAX_DEPTH, OLDEST_OPSET, OnnxNode, Reader, Scope, standard_opset
from .refusals import missing_operator
from .registry import unsupported_attributes
from .routine import OnnxRoutine
from .slice_bounds import narrow_slice_bounds
from .table import TRANSLATORS
from .values import WeightReader, text
from .wire import split

NEWEST_OPSET = 29  # the translators follow every change up to here
_NO_MODEL = "this is not an ONNX or TFLite model, or it is cut short; name a model's file, or download it again"


def parse_model(data: bytes | memoryview) -> onnx.ModelProto:
    try:
        return onnx.ModelProto.FromString(data)
    except DecodeError:
        raise InvalidArgumentError(f"{_NO_MODEL}. A model's branches may also nest only {MAX_DEPTH} deep") from None


class OnnxImporter(Importer):
    """An opened ONNX file."""

    def __init__(self, files: ModelFiles, outputs: Sequence[str] | None = None) -> None:
        outline, large_data = split(files.main.contents())
        model = parse_model(outline)
        require(model.graph.output and model.opset_import, _NO_MODEL)
        if outputs is not None:
            self.unused_inputs = prune(model.graph, outputs)
        self.opset = standard_opset(model.opset_import, OLDEST_OPSET)
        reader = Reader(model, WeightReader(files, large_data))
        self._body = reader.graph(model.graph, Scope(self.opset, {})).require_closed()
        narrow_slice_bounds(self._body)
        inputs = [info for info in model.graph.input if text(info.name) not in self._body.weights]
        known = encodings(self._body)
        pixels = pixel_convention(model)
        self.inputs = [replace(describe(info, known), pixels=pixels) for info in inputs]
        self.outputs = with_distinct_names([describe(info, known) for info in model.graph.output])
        require(len({info.name for info in self.inputs}) == len(inputs), "two of the model's inputs have one name")
        nodes = [inner for node in self._body.nodes for inner in node.with_inner_nodes()]
        self.has_variables = any(node.op_type in random.translates for node in nodes)
        self.metadata = {text(entry.key): text(entry.value) for entry in model.metadata_props}
        self.header = header(model)
        self._lacks = [(lack, text(info.name)) for info in inputs for lack in interface_lacks(info, "an input")]
        for info in model.graph.output:
            if info.type.ByteSize():  # an output may leave its type to the graph
                self._lacks += [(lack, text(info.name)) for lack in interface_lacks(info, "an output")]

    def unsupported(self) -> Iterator[tuple[str, str]]:
        yield from self._lacks
        for node in self._body.nodes:
            yield from _lacks_within(node)

    def cut_points(self) -> list[str]:
        nodes = self._body.nodes
        flows = [Flow(node.needs(), [name for name in node.outputs if name]) for node in nodes]
        refused = {name for _, name in self._lacks}  # inputs and outputs
        lacking = [
            index
            for index, node in enumerate(nodes)
            if any(_lacks_within(node)) or not refused.isdisjoint([*node.needs(), *node.outputs])
        ]
        return cut_points(flows, lacking, [info.name for info in self.inputs], self._body.outputs)

    def routine(self) -> OnnxRoutine:
        return OnnxRoutine(self._body, [info.name for info in self.inputs])


def _lacks_within(outer: OnnxNode) -> Iterator[tuple[str, str]]:
    for node in outer.with_inner_nodes():
        if not node.function:
            yield from ((lack, node.name) for lack in _node_lacks(node))


def _node_lacks(node: OnnxNode) -> Iterator[str]:
    upgrade = "onnx.version_converter converts a model to opset"
    if node.op_type not in TRANSLATORS:
        yield missing_operator(node.op_type)
    elif node.opset < OLDEST_OPSET and node.opset < _last_change(node.op_type, OLDEST_OPSET):
        yield f"opset {node.opset}; {upgrade} {OLDEST_OPSET}"
    elif node.opset > NEWEST_OPSET and (change := _last_change(node.op_type, node.opset)) > NEWEST_OPSET:
        yield f"{node.op_type} as opset {change} changed it; {upgrade} {NEWEST_OPSET}"
    elif node.op_type == "Scan" and node.opset < 9:
        yield f"Scan of opset {node.opset}; {upgrade} 9"
    elif node.op_type == "BatchNormalization" and any(node.outputs[1:]):
        yield "BatchNormalization in training mode, which its further outputs ask for"
    else:
        yield from unsupported_attributes(TRANSLATORS[node.op_type], node.op_type, node.attributes)


def _last_change(op_type: str, opset: int) -> int:
    """Return the opset that last changed the operator, up to `opset`, as far as the installed onnx package knows."""
    try:
        return onnx.defs.get_schema(op_type, min(opset, onnx.defs.onnx_opset_version())).since_version
    except onnx.defs.SchemaError:
        return OLDEST_OPSET
