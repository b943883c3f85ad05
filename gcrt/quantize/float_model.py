"""A float ONNX model, tidied for quantization: every weight is an array, and batch norms are inside convolutions."""

import io
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from graphlib import TopologicalSorter
from itertools import chain, count
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, inliner, numpy_helper, version_converter

from ..compiler.config import node_names
from ..compiler.passes.precision import require_known_nodes
from ..core.errors import UnsupportedError, require
from ..core.types import F32
from ..graph.backends.reference import ReferenceExecutable
from ..importers.formats import ModelSource, open_model, read_model
from ..importers.onnx import OnnxImporter, random
from ..importers.onnx.values import Weights

OPSET = 13  # the first with a scale for each channel
BLOCK_OPSET = 21  # the first with 4 bits, and with a scale for each block
PRODUCTS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
_QUANTIZED = (
    "DequantizeLinear",
    "DynamicQuantizeLinear",
    "QLinearConv",
    "QLinearMatMul",
    "ConvInteger",
    "MatMulInteger",
    "MatMulNBits",
)

_Infos = Sequence[onnx.ValueInfoProto]


class FloatModel:
    def __init__(self, source: ModelSource, keep_float32: Collection[str] = (), opset: int = OPSET) -> None:
        self._proto = proto = _read(source, opset)
        self.nodes = _in_order(proto.graph.node)
        self.weights = {tensor.name: numpy_helper.to_array(tensor) for tensor in proto.graph.initializer}
        self.inputs = [info for info in proto.graph.input if info.name not in self.weights]
        self.outputs = list(proto.graph.output)
        require(not any(node.op_type in _QUANTIZED for node in self.nodes), "the model is already quantized")
        self._names = {*self.weights, *(info.name for info in self.inputs)}
        self._names.update(name for node in self.nodes for name in chain(_read_by(node), node.output))
        self.kept = set(node_names(keep_float32))
        require_known_nodes(self.kept, [node_name(node) for node in self.nodes])
        self._compute_weights()
        self._fold_batch_norms()

    def new_name(self, wanted: str) -> str:
        candidates = chain([wanted], (f"{wanted}_{i}" for i in count(2)))
        name = next(each for each in candidates if each not in self._names)
        self._names.add(name)
        return name

    def add_weight(self, wanted_name: str, array: Any) -> str:
        name = self.new_name(wanted_name)
        self.weights[name] = np.asarray(array)
        return name

    def consumers(self) -> dict[str, list[onnx.NodeProto]]:
        consumers = defaultdict(list)
        for node in self.nodes:
            for name in dict.fromkeys(_read_by(node)):
                consumers[name].append(node)
        return consumers

    def serialize(self, nodes: Sequence[onnx.NodeProto], inputs: _Infos, outputs: _Infos) -> bytes:
        """A file with this model's metadata, and only the nodes and weights that `outputs` need."""
        needed = {info.name for info in outputs}
        kept = []
        for node in reversed(nodes):
            if not needed.isdisjoint(node.output):
                needed.update(_read_by(node))
                kept.append(node)
        weights = [numpy_helper.from_array(array, name) for name, array in self.weights.items() if name in needed]
        graph = helper.make_graph(kept[::-1], self._proto.graph.name or "model", inputs, outputs, weights)
        opsets = self._proto.opset_import
        version = max(self._proto.ir_version, 7, helper.find_min_ir_version_for(opsets, ignore_unknown=True))
        model = helper.make_model(graph, opset_imports=opsets, ir_version=version, producer_name="gcrt")
        model.metadata_props.extend(self._proto.metadata_props)
        return model.SerializeToString()

    def _compute_weights(self) -> None:
        """Exporters leave weights in Constant nodes, or behind a Transpose, Reshape or Identity."""
        fixed = {"", *self.weights}
        wanted: dict[str, None] = {}
        for node in self.nodes:
            if fixed.issuperset(_read_by(node)) and node.op_type not in random.translates:
                fixed.update(node.output)
            elif node.op_type in (*PRODUCTS, "BatchNormalization", "Add", "Clip"):
                wanted |= {name: None for name in node.input if name and name in fixed and name not in self.weights}
        if wanted:
            outputs = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in wanted]
            graph = open_model(self.serialize(self.nodes, [], outputs)).build([], self.weights.__getitem__)
            self.weights.update(zip(wanted, ReferenceExecutable(graph).run([])))
            for node in self.nodes:
                node.output[:] = [self.new_name(name) if name in wanted else name for name in node.output]

    def _fold_batch_norms(self) -> None:
        consumers = self.consumers()
        outputs = {info.name for info in self.outputs}
        for conv in self.nodes:
            if conv.op_type != "Conv" or conv.output[0] in outputs:
                continue
            readers = consumers[conv.output[0]]
            if len(readers) == 1 and _is_inference_batch_norm(readers[0]):
                self._fold(conv, readers[0])

    def _fold(self, conv: onnx.NodeProto, norm: onnx.NodeProto) -> None:
        """If both have float32 weights. Nothing needs `norm` afterwards, so `serialize` drops it."""
        names = [*norm.input[1:], *filter(None, conv.input[1:])]
        if not all(name in self.weights and self.weights[name].dtype == F32 for name in names):
            return
        scale, shift, mean, variance, weights, *biases = (self.weights[name] for name in names)
        bias = biases[0] if biases else 0
        factor = scale / np.sqrt(variance + np.float32(attribute(norm, "epsilon", 1e-5)))
        conv.input[1:] = [
            self.add_weight(f"{conv.input[1]}_folded", weights * factor.reshape(-1, *(1,) * (weights.ndim - 1))),
            self.add_weight(f"{conv.input[1]}_bias", (bias - mean) * factor + shift),
        ]
        conv.name = node_name(conv)  # before its output, by which `keep_float32` may name it, changes
        conv.output[0] = norm.output[0]
        norm.output[0] = self.new_name("unused")
        del norm.input[:]


def node_name(node: onnx.NodeProto) -> str:
    return node.name or node.output[0]


def attribute(node: onnx.NodeProto, name: str, default: Any) -> Any:
    return next((helper.get_attribute_value(a) for a in node.attribute if a.name == name), default)


def _is_inference_batch_norm(node: onnx.NodeProto) -> bool:
    return node.op_type == "BatchNormalization" and len(node.output) == 1 and not attribute(node, "training_mode", 0)


def _onnx_importer(source: ModelSource) -> OnnxImporter:
    importer = open_model(source)  # it refuses a damaged file, and weights outside the model's folder
    if not isinstance(importer, OnnxImporter):
        raise UnsupportedError("only ONNX models can be quantized; quantize a TFLite model with LiteRT's converter")
    importer.require_supported()
    return importer


def _read(source: ModelSource, least: int) -> onnx.ModelProto:
    source = source if isinstance(source, str | PathLike) else read_model(source)
    opset = _onnx_importer(source).opset
    proto = onnx.load(io.BytesIO(source) if isinstance(source, bytes) else source, format="protobuf")
    _make_dense(proto.graph, Weights(None if isinstance(source, bytes) else Path(source)))
    try:
        proto = inliner.inline_local_functions(proto) if proto.functions else proto
        return version_converter.convert_version(proto, least) if opset < least else proto
    except (
        RuntimeError,
        onnx.checker.ValidationError,
        onnx.shape_inference.InferenceError,
        version_converter.ConvertError,
    ) as error:
        raise UnsupportedError(
            f"cannot bring the model to opset {least} ({error}); export it again with opset {least} or later"
        ) from None


def _make_dense(graph: onnx.GraphProto, weights: Weights) -> None:
    for tensor in graph.sparse_initializer:
        graph.initializer.append(numpy_helper.from_array(weights.sparse(tensor), tensor.values.name))
    del graph.sparse_initializer[:]


def _in_order(nodes: Sequence[onnx.NodeProto]) -> list[onnx.NodeProto]:
    """Graph editors leave nodes out of order. The file's own order stays where it is sound."""
    producers = {name: index for index, node in enumerate(nodes) for name in node.output if name}
    needs = {i: {producers[name] for name in _read_by(node) if name in producers} - {i} for i, node in enumerate(nodes)}
    if all(max(earlier, default=-1) < index for index, earlier in needs.items()):
        return list(nodes)
    return [nodes[index] for index in TopologicalSorter(needs).static_order()]


def _read_by(node: onnx.NodeProto) -> Iterator[str]:
    """The branches and bodies of a node read names of the graph around them too; their own names come along."""
    yield from node.input
    for graph in (a.g for a in node.attribute if a.HasField("g")):
        yield from (info.name for info in graph.output)
        for inner in graph.node:
            yield from chain(_read_by(inner), inner.output)
