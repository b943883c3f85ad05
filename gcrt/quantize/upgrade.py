"""Brings a model to a later opset with onnx's version converter, and mends what the converter gets wrong."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, helper, numpy_helper, version_converter

from ..core.errors import UnsupportedError
from ..importers.onnx.reader import STANDARD_DOMAINS
from .nodes import Names, attribute, node_name, with_inner_graphs


def upgrade(model: onnx.ModelProto, old: int, new: int) -> onnx.ModelProto:
    """Convert a model from the opset `old` to `new`. `model` may be changed on the way."""
    if old < 13:
        _rewrite(model, ("Hardmax",), _on_a_matrix)
    if old < 21 <= new:
        _rewrite(model, ("GroupNormalization",), _as_instance_norm)
    try:
        model = version_converter.convert_version(model, new)
    except (
        RuntimeError,
        onnx.checker.ValidationError,
        onnx.shape_inference.InferenceError,
        version_converter.ConvertError,
    ) as error:
        raise UnsupportedError(
            f"cannot bring the model to opset {new} ({error}); export it again with opset {new} or later"
        ) from None
    if old < 11:
        _rewrite(model, ("Resize",), _as_old_resize if old == 10 else _as_upsample)
        _rewrite(model, ("Clip", "Pad"), _with_typed_numbers)
    return model


class _Rewriter:
    """The nodes that replace one node, and the types and constants of the model that a rule may consult."""

    def __init__(self, model: onnx.ModelProto) -> None:
        graphs = list(with_inner_graphs(model.graph))
        self.nodes: list[NodeProto] = []
        self.names = Names(model.graph)
        infos = [info for graph in graphs for info in (*graph.input, *graph.value_info, *graph.output)]
        self.types = {info.name: info.type.tensor_type.elem_type for info in infos}
        self.constants = {tensor.name: tensor for graph in graphs for tensor in graph.initializer}
        for node in (node for graph in graphs for node in graph.node if node.op_type == "Constant"):
            self.constants[node.output[0]] = attribute(node, "value", None)

    def add(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        result = self.names.new(op_type.lower())
        self.nodes.append(helper.make_node(op_type, inputs, [result], **attributes))
        return result

    def constant(self, array: np.ndarray) -> str:
        return self.add("Constant", value=numpy_helper.from_array(array))


def _rewrite(model: onnx.ModelProto, op_types: tuple[str, ...], rule: Callable[[_Rewriter, NodeProto], object]) -> None:
    """Replace each node of `op_types` with those that `rule` adds. The last takes over its name and its result."""
    rewriter = _Rewriter(model)
    for graph in with_inner_graphs(model.graph):
        for place, node in reversed(list(enumerate(graph.node))):
            if node.op_type in op_types and node.domain in STANDARD_DOMAINS:
                rewriter.nodes = []
                rule(rewriter, node)
                rewriter.nodes[-1].name = node_name(node)
                rewriter.nodes[-1].output[0] = node.output[0]
                del graph.node[place]
                for new_node in reversed(rewriter.nodes):
                    graph.node.insert(place, new_node)


def _on_a_matrix(r: _Rewriter, node: NodeProto) -> None:
    """Make a Hardmax work along the last axis, where all opsets agree. Before 13, a row runs from `axis` to the end."""
    (x,) = node.input
    rows = r.add("Flatten", x, axis=attribute(node, "axis", 1))
    r.add("Reshape", r.add("Hardmax", rows, axis=-1), r.add("Shape", x))


def _as_instance_norm(r: _Rewriter, node: NodeProto) -> None:
    """Write a GroupNormalization from before opset 21, whose scale and bias are per group, as an instance norm."""
    x, scale, bias = node.input
    groups = r.add("Reshape", x, r.constant(np.array([0, attribute(node, "num_groups", 1), -1], np.int64)))
    normal = r.add("InstanceNormalization", groups, scale, bias, epsilon=attribute(node, "epsilon", 1e-5))
    r.add("Reshape", normal, r.add("Shape", x))


def _resize(r: _Rewriter, x: str, scales: str, mode: bytes, rounding: str) -> str:
    return r.add("Resize", x, "", scales, mode=mode, coordinate_transformation_mode="asymmetric", nearest_mode=rounding)


def _as_upsample(r: _Rewriter, node: NodeProto) -> None:
    mode = b"nearest" if attribute(node, "mode", b"nearest") == b"nearest" else b"linear"
    _resize(r, node.input[0], node.input[2], mode, "floor")


def _as_old_resize(r: _Rewriter, node: NodeProto) -> None:
    """Keep opset 10's nearest pixel: the next one along an axis that shrinks, and the previous along any other."""
    x, _, scales = node.input[:3]
    mode = attribute(node, "mode", b"nearest")
    known = r.constants.get(scales)
    if mode != b"nearest" or (known and numpy_helper.to_array(known).min() >= 1):
        _as_upsample(r, node)
    elif known and numpy_helper.to_array(known).max() <= 1:
        _resize(r, x, scales, mode, "ceil")
    else:
        one = r.constant(np.ones(1, np.float32))
        shrunk = _resize(r, x, r.add("Min", scales, one), mode, "ceil")
        _resize(r, shrunk, r.add("Max", scales, one), mode, "floor")


def _with_typed_numbers(r: _Rewriter, node: NodeProto) -> None:
    """Cast a Clip's bounds or a Pad's value to the tensor's type, as the converter makes them float32."""
    first = 1 if node.op_type == "Clip" else 2
    wanted = r.types.get(node.input[0]) or TensorProto.FLOAT
    numbers = node.input[first:]
    if wanted != TensorProto.FLOAT:
        numbers = [name and r.add("Cast", name, to=wanted) for name in numbers]
    r.add(node.op_type, *node.input[:first], *numbers)
    r.nodes[-1].attribute.extend(node.attribute)
