"""Walks an ONNX graph and calls each node's translator."""

from collections import ChainMap
from collections.abc import Mapping
from typing import Any

from ...compiler.builder import Builder, Pause
from ...compiler.graph import Graph
from ...compiler.host_values import InputReader
from ...compiler.nodes import Tensor, constant
from ...core.errors import UnsupportedError, blame, require
from ...core.types import F32
from ...layers.casting import convert
from ...layers.random import Generator
from ...segments.routine import NeedsHost
from .reader import Body, OnnxNode
from .registry import Translator, Translators, check_arguments

# Operators whose names start so only convert values or hand them on, and therefore take bfloat16 as it is
_TAKE_ANY_TYPE = ("Cast", "Identity", "If", "Loop", "Scan", "Sequence", "SplitToSequence", "Optional")


class OnnxBuilder(Builder):
    """A `Builder` that translates ONNX nodes, and tells each translator which node it is working on."""

    op_type: str  # of the node that is being translated
    opset: int
    outputs: list[str]  # its outputs' names, empty where one is not wanted

    def __init__(self, translators: Translators, read_input: InputReader, graph: Graph) -> None:
        super().__init__(read_input, graph)
        self.random = Generator(self)
        self._translators = translators
        self.scope: ChainMap[str, Any] = ChainMap()  # tensors, sequences, and None for an input that was left out

    def run(self, body: Body, inputs: Mapping[str, Tensor | None]) -> list[Tensor]:
        """Translate an inner `body`, which also sees the names around it, and return its outputs."""
        weights = {name: constant(array, name=name) for name, array in body.weights.items()}
        self.scope = self.scope.new_child({**weights, **inputs})
        try:
            for node in body.nodes:
                self.translate(node)
        except Pause:
            raise NeedsHost from None
        outputs = list(map(self.output, body.outputs))
        self.scope = self.scope.parents
        return outputs

    def translate(self, node: OnnxNode) -> None:
        self.graph.work_on(node.name)
        with blame(f"node {node.name} ({node.op_type})"):
            results = self._translate(node)
        self.scope.update(zip(node.outputs, results if isinstance(results, list) else [results]))

    def output(self, name: str) -> Any:
        output = self._look_up(name)
        require(output is not None, f"the output {name!r} is an input that was left out")
        return output

    def _look_up(self, name: str) -> Any:
        if name not in self.scope:
            raise UnsupportedError(f"{name!r} is an output that its operator does not have, or has only in training")
        return self.scope[name]

    def _translate(self, node: OnnxNode) -> Tensor | list[Tensor]:
        self.name = node.name
        self.op_type = node.op_type
        self.opset = node.opset
        self.outputs = node.outputs
        inputs = [self._look_up(name) if name else None for name in node.inputs]
        if node.function:
            arguments = dict.fromkeys(node.function.inputs)  # None for those that the call leaves out
            arguments.update(zip(node.function.inputs, inputs))
            return self.run(node.function, arguments)
        translator = self._translators[node.op_type]
        check_arguments(translator, inputs, node.attributes)
        if any(map(_is_bfloat16, inputs)) and not node.op_type.startswith(_TAKE_ANY_TYPE):
            return self._through_float32(translator, inputs, node.attributes)
        return translator(self, *inputs, **node.attributes)

    def _through_float32(self, translator: Translator, inputs: list[Any], attributes: dict[str, Any]) -> list[Tensor]:
        """Compute a node with bfloat16 inputs in float32, and round the results to its first float input's type."""
        first = next(x for x in inputs if _is_bfloat16(x) or (x and x.dtype.kind == "f"))
        results = translator(self, *(self.cast(x, F32) if _is_bfloat16(x) else x for x in inputs), **attributes)
        results = results if isinstance(results, list) else [results]
        if attributes.get("dtype") or attributes.get("output_dtype"):
            return results
        return [convert(self, y, first.dtype) if isinstance(y, Tensor) and y.dtype == F32 else y for y in results]


def _is_bfloat16(value: Any) -> bool:
    return isinstance(value, Tensor) and value.dtype.name == "bfloat16"
