"""Decides where QuantizeLinear and DequantizeLinear nodes go, and works out their scales.

Weights are symmetric int8 with a scale for each output channel, biases int32, and activations asymmetric int8.
Four-bit weights are asymmetric, with a scale and a zero point for each block of a row.
"""

from collections.abc import Mapping

import numpy as np
from onnx import NodeProto, TensorProto, helper

from ..core.errors import require
from ..core.types import F32
from .calibration import Range
from .float_model import PRODUCTS, FloatModel
from .nodes import attribute, node_name

BLOCK = 32

_SELECTING = ("Flatten", "MaxPool", "Reshape", "Squeeze", "Transpose", "Unsqueeze")  # their values are their input's
_JOINING = ("Add", "AveragePool", "Concat", "GlobalAveragePool", "MaxPool")  # runtimes have 8-bit kernels for these
_CLAMPS = ("Relu", "Clip")
_KEEPING_SHARES = ("Cast", "Dropout", "Identity", "Where")  # between a softmax and its product
_MAX_BIAS = 1 << 29  # in steps; it leaves room in an int32 for the sum
_MIN_EMBEDDING = 32  # rows and columns; a smaller table saves little, and may hold coordinates
_SMALLEST_SCALE = 1e-15  # the product of two is still a normal float32


def choose_activations(model: FloatModel) -> dict[str, str]:
    """Return the tensors to quantize, each with the tensor whose range it takes.

    They are the inputs of products with weights, and those of their results that only 8-bit operators read. What
    follows the last product stays float, and so does the input of any activation but a clip.

    In a transformer only convolutions count. A few channels of its tokens are far larger than the rest, so one range
    would leave the rest only a few steps.
    """
    products = [node for node in model.nodes if _weight_axis(model, node) is not None]
    consumers = model.consumers()
    if _has_attention(model):
        products = [node for node in products if node.op_type.startswith("Conv")]
    chosen = {node.input[0]: node.input[0] for node in products}
    leads_to_product = set(chosen)
    for node in reversed(model.nodes):
        if not leads_to_product.isdisjoint(node.output):
            leads_to_product.update(node.input)

    def has_constant(node: NodeProto) -> bool:
        return any(name in model.weights for name in node.input)

    def is_bias_or_clamp(node: NodeProto) -> bool:
        return node.op_type in _CLAMPS or (node.op_type == "Add" and has_constant(node))

    for product in products:
        name = product.output[0]
        while len(consumers[name]) == 1 and is_bias_or_clamp(consumers[name][0]):
            name = consumers[name][0].output[0]
        has_8_bit_readers = all(node.op_type in _JOINING and not has_constant(node) for node in consumers[name])
        if name in leads_to_product and has_8_bit_readers:
            chosen[name] = name

    # Both sides of a selection share one range, which spreads forwards and then backwards
    selections = [(node.input[0], node.output[0]) for node in model.nodes if node.op_type in _SELECTING]
    for source, result in selections:
        if source in chosen and result in leads_to_product:
            chosen[result] = chosen[source]
    for source, result in reversed(selections):
        if result in chosen and len(consumers[source]) == 1 and source not in model.weights:
            chosen.setdefault(source, chosen[result])
    return chosen


def require_weights(model: FloatModel) -> None:
    require(
        any(_weight_axis(model, node) is not None for node in model.nodes),
        "nothing to quantize: the model has no convolution or matrix product with float32 weights",
    )


def write_qdq(model: FloatModel, activations: Mapping[str, str], ranges: Mapping[str, Range], bits: int = 8) -> bytes:
    """Return the quantized file. If `bits` is 4, matrices get 4 bits, and the weights of convolutions still 8."""
    writer = _Writer(model, activations, ranges, bits)
    for node in model.nodes:
        writer.add(node)
    return model.serialize(writer.nodes, model.inputs, model.outputs)


class _Writer:
    """The nodes of the quantized model, to which the float model's are added one at a time."""

    def __init__(
        self, model: FloatModel, activations: Mapping[str, str], ranges: Mapping[str, Range], bits: int
    ) -> None:
        self.model = model
        self.bits = bits
        self.activations = activations
        self.ranges = ranges
        self.nodes: list[NodeProto] = []
        self.clamps: dict[str, NodeProto] = {}  # Relu and Clip nodes, by their result
        self.made: dict[object, str] = {}  # the dequantized form of each activation and weight

    def add(self, original: NodeProto) -> None:
        node = NodeProto()
        node.CopyFrom(original)
        if node_name(node) in self.model.kept:
            self.nodes.append(node)
            return
        if (axis := _weight_axis(self.model, node)) is not None:
            self.quantize_weights(node, axis)
        elif _is_embedding(self.model, node):
            node.input[0] = self.weights_alone(node.input[0], 0)
        node.input[:] = [self.activation(name) if name in self.activations else name for name in node.input]
        self.nodes.append(node)
        if node.op_type in _CLAMPS:
            self.clamps[node.output[0]] = node

    def emit(self, op_type: str, inputs: list[str], wanted_name: str, **attributes: int) -> str:
        name = self.model.new_name(wanted_name)
        self.nodes.append(helper.make_node(op_type, inputs, [name], **attributes))  # type: ignore[arg-type]
        return name

    def encoding(self, name: str) -> tuple[np.float32, np.int8]:
        """Return the scale and the zero point of an activation."""
        low, high = self.ranges[self.activations[name]]
        scale = max((high - low) / 255, _SMALLEST_SCALE) if high > low else 1
        return np.float32(scale), np.int8(round(-128 - low / scale))

    def unclamped(self, name: str) -> str:
        """Return the input of the Relu or Clip that makes `name`, if quantizing saturates alike; or else `name`."""
        if name not in self.clamps:
            return name
        clamp = self.clamps[name]
        scale, zero = self.encoding(name)
        source, *bounds = clamp.input
        if not all(bound in self.model.weights for bound in bounds if bound):
            return name
        low_name, high_name = [*bounds, "", ""][:2]  # empty where one is left out
        low = self.model.weights.get(low_name, np.array(0 if clamp.op_type == "Relu" else -np.inf))
        high = self.model.weights.get(high_name, np.array(np.inf))
        clips_no_code = np.rint(low / scale) + zero <= -128 and np.rint(high / scale) + zero >= 127
        return source if clips_no_code else name

    def activation(self, name: str) -> str:
        """Quantize and dequantize an activation, once, and return the name of the result."""
        if name not in self.made:
            encoding = list(map(self.model.add_weight, (f"{name}_scale", f"{name}_zero"), self.encoding(name)))
            integers = self.emit("QuantizeLinear", [self.unclamped(name), *encoding], f"{name}_int8")
            self.made[name] = self.emit("DequantizeLinear", [integers, *encoding], f"{name}_real")
        return self.made[name]

    def constant(self, name: str, scales: np.ndarray, axis: int, dtype: type) -> str:
        """Store weights as symmetric integers, once, and return the name of their dequantized form."""
        key = (name, axis, scales.tobytes())
        if key not in self.made:
            values = self.model.weights[name]
            add = self.model.add_weight
            steps = np.rint(values / scales.reshape(-1, *(1,) * (values.ndim - 1 - axis))).astype(dtype)
            inputs = [add(f"{name}_{steps.dtype}", steps), add(f"{name}_scale", scales)]
            inputs.append(add(f"{name}_zero", np.zeros(scales.shape, dtype)))
            self.made[key] = self.emit("DequantizeLinear", inputs, f"{name}_real", axis=axis)
        return self.made[key]

    def weights_alone(self, name: str, axis: int) -> str:
        """Quantize the weights of a node that computes in floats. `axis` is that of its output channels."""
        scales = self.weight_scales(name, axis)
        if self.bits == 8 or self.model.weights[name].ndim != 2:
            return self.constant(name, scales, axis, np.int8)
        if (name, axis) not in self.made:
            parts = (part.T if axis else part for part in _in_blocks(np.moveaxis(self.model.weights[name], axis, 0)))
            inputs = list(map(self.model.add_weight, (f"{name}_uint4", f"{name}_scale", f"{name}_zero"), parts))
            self.made[name, axis] = self.emit(
                "DequantizeLinear", inputs, f"{name}_real", axis=1 - axis, block_size=BLOCK
            )
        return self.made[name, axis]

    def quantize_weights(self, node: NodeProto, axis: int) -> None:
        if node.input[0] not in self.activations:
            node.input[1] = self.weights_alone(node.input[1], axis)
            return
        scales = self.weight_scales(node.input[1], axis)
        input_scale = self.encoding(node.input[0])[0]
        bias = self.model.weights.get(node.input[2]) if len(node.input) > 2 else None
        plain_sum = attribute(node, "alpha", 1) == attribute(node, "beta", 1) == 1
        if plain_sum and bias is not None and bias.shape == scales.shape and np.isfinite(bias).all():
            scales = np.maximum(scales, np.abs(bias) / (input_scale * _MAX_BIAS))  # a channel that is nearly all bias
            node.input[2] = self.constant(node.input[2], input_scale * scales, 0, np.int32)
        node.input[1] = self.constant(node.input[1], scales, axis, np.int8)

    def weight_scales(self, name: str, axis: int) -> np.ndarray:
        weights = self.model.weights[name]
        reach = np.abs(weights).max(tuple(i for i in range(weights.ndim) if i != axis))
        require(np.isfinite(reach).all(), f"the weights {name!r} hold NaN or infinity; export the model again")
        return np.maximum(reach / np.float32(127), np.float32(_SMALLEST_SCALE))


def _in_blocks(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a matrix's 4-bit codes, and each block's scale and zero point."""
    blocks = np.pad(rows, [(0, 0), (0, -rows.shape[1] % BLOCK)]).reshape(len(rows), -1, BLOCK)
    low, high = blocks.min(2, initial=0), blocks.max(2, initial=0)
    scales = np.maximum((high - low) / np.float32(15), np.float32(_SMALLEST_SCALE))
    zeros = np.rint(-low / scales)
    codes = (np.rint(blocks / scales[..., None]) + zeros[..., None]).clip(0, 15).reshape(len(rows), -1)
    uint4 = helper.tensor_dtype_to_np_dtype(TensorProto.UINT4)
    return codes[:, : rows.shape[1]].astype(uint4), scales, zeros.astype(uint4)


def _has_attention(model: FloatModel) -> bool:
    """Tell whether the model has an attention node, or a softmax whose result weighs a computed tensor."""
    shares: set[str] = set()
    for node in model.nodes:
        reads_shares = not shares.isdisjoint(node.input)
        is_weighing = reads_shares and node.op_type in ("MatMul", "Einsum") and not model.weights.keys() & node.input
        if is_weighing or node.op_type.endswith("Attention"):
            return True
        if node.op_type == "Softmax" or (reads_shares and node.op_type in (*_SELECTING, *_KEEPING_SHARES)):
            shares.update(node.output)
    return False


def _is_embedding(model: FloatModel, node: NodeProto) -> bool:
    table = model.weights.get(node.input[0]) if node.op_type == "Gather" and not attribute(node, "axis", 0) else None
    return table is not None and table.dtype == F32 and table.ndim == 2 and min(table.shape) >= _MIN_EMBEDDING


def _weight_axis(model: FloatModel, node: NodeProto) -> int | None:
    """Return the weights' axis of output channels, or None unless the node is a product that can be quantized."""
    weights = model.weights.get(node.input[1]) if node.op_type in PRODUCTS else None
    if weights is None or weights.dtype != F32 or not weights.size or node.input[0] in model.weights:
        return None
    if node_name(node) in model.kept:
        return None
    if node.op_type == "MatMul":
        return 1 if weights.ndim == 2 else None
    return 0 if node.op_type == "Conv" or attribute(node, "transB", 0) else 1
