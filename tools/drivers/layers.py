"""Single layers as ONNX files, for counting."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

FORMS = "conv,SIZE,INPUTS,OUTPUTS,WINDOW,STRIDE or depthwise,SIZE,CHANNELS,WINDOW,STRIDE or matmul,ROWS,INPUTS,OUTPUTS"
MAIN_LAYER = "conv,28,128,128,3,1"
MORE_LAYERS = (
    *("conv,56,64,64,3,1", "conv,14,256,256,3,1", "conv,7,512,512,3,1", "conv,56,64,128,3,2"),
    *("conv,14,384,96,1,1", "depthwise,56,144,3,1", "matmul,128,384,1536"),
)


class Layer(NamedTuple):
    """A convolution or a product with a constant matrix."""

    operator: str
    input_shape: tuple[int, ...]
    weights_shape: tuple[int, ...]
    attributes: dict

    @classmethod
    def parse(cls, text: str) -> "Layer":
        kind, *words = text.split(",")
        numbers = [int(word) for word in words if word.isdecimal() and int(word)]
        match kind, numbers if len(numbers) == len(words) else []:
            case "conv", [size, inputs, outputs, window, stride]:
                return cls._convolution(size, inputs, outputs, window, stride, groups=1)
            case "depthwise", [size, channels, window, stride]:
                return cls._convolution(size, channels, channels, window, stride, groups=channels)
            case "matmul", [rows, inputs, outputs]:
                return cls("MatMul", (rows, inputs), (inputs, outputs), {})
        raise ValueError(f"{text!r} is not a layer; write {FORMS}")

    @classmethod
    def _convolution(cls, size: int, inputs: int, outputs: int, window: int, stride: int, groups: int) -> "Layer":
        attributes = {"strides": [stride] * 2, "pads": [window // 2] * 4, "group": groups}
        return cls("Conv", (1, inputs, size, size), (outputs, inputs // groups, window, window), attributes)

    def save(self, path: Path, is_quantized: bool) -> None:
        """Write the layer between two others, so that its tensors get the same layout and type as in a network."""
        normal = np.random.default_rng(0).standard_normal(self.weights_shape, np.float32)
        if is_quantized:
            weights = np.clip(np.rint(32 * normal), -127, 127).astype(np.int8)
            constants = {"w": weights, "scale": np.float32(0.02), "zero": np.int8(-3), "w_zero": np.int8(0)}
            operands = ["before", "scale", "zero", "w", "scale", "w_zero", "scale", "zero"]
            layer = helper.make_node(f"QLinear{self.operator}", operands, ["after"], **self.attributes)
        else:
            constants = {"w": normal / math.sqrt(math.prod(self.weights_shape[1:]))}
            layer = helper.make_node(self.operator, ["before", "w"], ["after"], **self.attributes)
        nodes = [self._neighbour("x", "before", is_quantized), layer, self._neighbour("after", "y", is_quantized)]

        element = onnx.TensorProto.INT8 if is_quantized else onnx.TensorProto.FLOAT
        x = helper.make_tensor_value_info("x", element, self.input_shape)
        y = helper.make_tensor_value_info("y", element, [None] * len(self.input_shape))
        initializers = [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()]
        graph = helper.make_graph(nodes, "layer", [x], [y], initializers)
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)

    def _neighbour(self, source: str, target: str, is_quantized: bool) -> onnx.NodeProto:
        if self.operator == "Conv":
            return helper.make_node("MaxPool", [source], [target], kernel_shape=[3, 3], pads=[1] * 4)
        return helper.make_node("Identity" if is_quantized else "Softmax", [source], [target])
