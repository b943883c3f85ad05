"""A float ONNX model, tidied for quantization: every weight is an array, and batch norms are inside convolutions."""

import io
from collections import defaultdict
from collections.abc import Collection, Sequence
from copy import deepcopy
from graphlib import TopologicalSorter
from typing import Any

import numpy as np
import onnx
from onnx import helper, inliner, numpy_helper

from ..compiled.config import node_names
from ..compiler.passes.precision import require_known_nodes
from ..core.errors import UnsupportedError, require
from ..core.types import F32
from ..graph.backends.reference import ReferenceExecutable
from ..importers.formats import open_model
from ..importers.onnx import OnnxImporter, random
from ..importers.onnx.reader import STANDARD_DOMAINS
from ..importers.onnx.values import WeightReader
from ..inputs.model_files import ModelFiles, ModelSource
from ..runtime.scheduler import GCScheduler
from .nodes import Names, attribute, node_name, read_by
from .sameness import require_same
from .upgrade import upgrade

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
    """A model's nodes and weights, in `opset` or a later one. Each rewriting is checked on `sample`, or on noise."""

    def __init__(
        self,
        source: ModelSource,
        keep_float32: Collection[str],
        opset: int,
        sample: object,
        scheduler: GCScheduler | None,
    ) -> None:
        files = ModelFiles.of(source)
        old_opset = _onnx_importer(files).opset
        proto = onnx.load(files.path or io.BytesIO(files.main.contents()), format="protobuf")
        own_names = {name for node in proto.graph.node for name in node.output}
        is_converted = bool(old_opset < opset or proto.functions or proto.graph.sparse_initializer)
        _make_dense(proto.graph, WeightReader(files))
        proto = _without_functions(proto, old_opset)
        _put_in_order(proto.graph)
        require(not any(node.op_type in _QUANTIZED for node in proto.graph.node), "the model is already quantized")
        self._proto = proto = upgrade(proto, old_opset, opset) if old_opset < opset else proto

        self.nodes = list(proto.graph.node)
        self.weights = {tensor.name: numpy_helper.to_array(tensor) for tensor in proto.graph.initializer}
        self.inputs = [info for info in proto.graph.input if info.name not in self.weights]
        self.outputs = list(proto.graph.output)
        self.new_name = Names(proto.graph).new
        self.kept = set(node_names(keep_float32))
        require_known_nodes(self.kept, [node_name(node) for node in self.nodes])

        if isinstance(sample, list | tuple) and len(self.inputs) > 1:  # a part of the model may take fewer
            sample = {info.name: value for info, value in zip(self.inputs, sample)}

        # Folding moves roundings, which a later threshold or sort can magnify. So it has a check of its own.
        if self._compute_weights() or is_converted:
            names = self._telling_tensors(own_names)
            change = f"converting to opset {opset}" if old_opset < opset else "inlining functions and constants"
            require_same(source, self._as_file(), names, sample, change, scheduler)
        if folded := self._fold_batch_norms():
            names = self._last_of(own_names.intersection(folded)) or [info.name for info in self.outputs]
            require_same(source, self._as_file(), names, sample, "folding batch norms", scheduler)

    def add_weight(self, wanted_name: str, array: Any) -> str:
        name = self.new_name(wanted_name)
        self.weights[name] = np.asarray(array)
        return name

    def consumers(self) -> dict[str, list[onnx.NodeProto]]:
        consumers = defaultdict(list)
        for node in self.nodes:
            for name in dict.fromkeys(read_by(node)):
                consumers[name].append(node)
        return consumers

    def serialize(self, nodes: Sequence[onnx.NodeProto], inputs: _Infos, outputs: _Infos) -> bytes:
        """Write a file with this model's metadata, and with only the nodes and weights that `outputs` need."""
        kept, needed = _needed(nodes, [info.name for info in outputs])
        weights = [numpy_helper.from_array(array, name) for name, array in self.weights.items() if name in needed]
        graph = helper.make_graph(kept, self._proto.graph.name or "model", inputs, outputs, weights)
        opsets = self._proto.opset_import
        version = max(self._proto.ir_version, 7, helper.find_min_ir_version_for(opsets, ignore_unknown=True))
        model = helper.make_model(graph, opset_imports=opsets, ir_version=version, producer_name="gcrt")
        model.metadata_props.extend(self._proto.metadata_props)
        return model.SerializeToString()

    def _as_file(self) -> bytes:
        return self.serialize(self.nodes, self.inputs, self.outputs)

    def _live_nodes(self) -> list[onnx.NodeProto]:
        return _needed(self.nodes, [info.name for info in self.outputs])[0]

    def _telling_tensors(self, among: set[str]) -> list[str]:
        """Choose tensors to compare: the outputs, which may be empty, and one float result of each kind of node."""
        infos = self._proto.graph.value_info
        floats = among & {info.name for info in infos if info.type.tensor_type.elem_type == onnx.TensorProto.FLOAT}
        kinds = {node.op_type: node.output[0] for node in self._live_nodes() if node.output[0] in floats}
        return list(dict.fromkeys([*kinds.values(), *(info.name for info in self.outputs)]))

    def _last_of(self, names: set[str]) -> list[str]:
        """Return those of the tensors `names` on which none of the others depends."""
        live = self._live_nodes()
        makers = [node for node in live if node.output[0] in names]
        _, earlier = _needed(live, [name for node in makers for name in node.input])
        return [node.output[0] for node in makers if node.output[0] not in earlier]

    def _compute_weights(self) -> bool:
        """Compute the weights that lie in Constant nodes or behind a Transpose or the like. Say if there were any."""
        fixed = {"", *self.weights}
        wanted: dict[str, None] = {}
        for node in self.nodes:
            if fixed.issuperset(read_by(node)) and node.op_type not in random.translates:
                fixed.update(node.output)
            elif node.op_type in (*PRODUCTS, "BatchNormalization", "Add", "Clip"):
                wanted |= {name: None for name in node.input if name and name in fixed and name not in self.weights}
        if wanted:
            outputs = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in wanted]
            graph = open_model(self.serialize(self.nodes, [], outputs)).build([], self.weights.__getitem__)
            self.weights.update(zip(wanted, ReferenceExecutable(graph).run([])))
            for node in self.nodes:
                node.output[:] = [self.new_name(name) if name in wanted else name for name in node.output]
        return bool(wanted)

    def _fold_batch_norms(self) -> list[str]:
        """Fold batch norms into the convolutions before them, and return the names of the folded results."""
        folded = []
        consumers = self.consumers()
        outputs = {info.name for info in self.outputs}
        for conv in self.nodes:
            if conv.op_type != "Conv" or conv.output[0] in outputs:
                continue
            readers = consumers[conv.output[0]]
            if len(readers) == 1 and _is_inference_batch_norm(readers[0]) and self._fold(conv, readers[0]):
                folded.append(conv.output[0])
        return folded

    def _fold(self, conv: onnx.NodeProto, norm: onnx.NodeProto) -> bool:
        """Fold `norm` into `conv` if both have float32 weights, and say whether they did. `serialize` drops `norm`."""
        names = [*norm.input[1:], *filter(None, conv.input[1:])]
        if not all(name in self.weights and self.weights[name].dtype == F32 for name in names):
            return False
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
        return True


def _is_inference_batch_norm(node: onnx.NodeProto) -> bool:
    return node.op_type == "BatchNormalization" and len(node.output) == 1 and not attribute(node, "training_mode", 0)


def _onnx_importer(source: ModelSource) -> OnnxImporter:
    importer = open_model(source)  # it refuses a damaged file, and weights outside the model's folder
    if not isinstance(importer, OnnxImporter):
        raise UnsupportedError("only ONNX models can be quantized; quantize a TFLite model with LiteRT's converter")
    importer.require_supported()
    return importer


def _without_functions(proto: onnx.ModelProto, opset: int) -> onnx.ModelProto:
    """Inline the model's functions. Each first gets the model's opset, as the inliner skips those of another."""
    for entry in (entry for function in proto.functions for entry in function.opset_import):
        if entry.domain in STANDARD_DOMAINS:
            entry.version = opset
    try:
        return inliner.inline_local_functions(proto) if proto.functions else proto
    except (RuntimeError, onnx.checker.ValidationError) as error:
        raise UnsupportedError(f"cannot inline the model's functions ({error}); export it without them") from None


def _make_dense(graph: onnx.GraphProto, weights: WeightReader) -> None:
    for tensor in graph.sparse_initializer:
        graph.initializer.append(numpy_helper.from_array(weights.sparse(tensor), tensor.values.name))
    del graph.sparse_initializer[:]


def _put_in_order(graph: onnx.GraphProto) -> None:
    """Sort the nodes if one comes before what it reads, as graph editors leave them."""
    nodes = list(graph.node)
    producers = {name: index for index, node in enumerate(nodes) for name in node.output if name}
    needs = {i: {producers[name] for name in read_by(node) if name in producers} - {i} for i, node in enumerate(nodes)}
    if any(max(earlier, default=-1) > index for index, earlier in needs.items()):
        ordered = [deepcopy(nodes[index]) for index in TopologicalSorter(needs).static_order()]
        del graph.node[:]
        graph.node.extend(ordered)


def _needed(nodes: Sequence[onnx.NodeProto], names: Collection[str]) -> tuple[list[onnx.NodeProto], set[str]]:
    """Return the nodes and the tensors that it takes to compute the tensors `names`."""
    needed = set(names)
    kept = []
    for node in reversed(nodes):
        if not needed.isdisjoint(node.output):
            needed.update(filter(None, read_by(node)))
            kept.append(node)
    return kept[::-1], needed
