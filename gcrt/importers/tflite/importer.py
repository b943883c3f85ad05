"""What a TFLite file takes, gives and lacks."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ...core.errors import require
from ...core.quantization import QuantizationInfo
from ...core.types import Spec
from ...graph.builder import InputReader
from ...graph.graph import Graph
from ..importer import Importer, PixelConvention, TensorDescription, with_distinct_names
from .builder import CLIPS, TFLiteBuilder, own_activation
from .metadata import pixel_conventions
from .reader import Entry, read_subgraphs
from .registry import TRANSLATORS, unsupported_options


class TFLiteImporter(Importer):
    def __init__(self, data: bytes) -> None:
        self._subgraphs = read_subgraphs(data)
        main = self._subgraphs[0]
        conventions = pixel_conventions(data)
        inputs = [
            replace(_describe(entry), pixels=conventions.get(index, PixelConvention()))
            for index, entry in enumerate(main.inputs)
        ]
        # Converters know nothing of a custom operator's results, and may declare them with no axes.
        custom = {entry for step in main.operators if "custom_options" in step.options for entry in step.outputs}
        outputs = [
            replace(_describe(entry), shape=None) if entry in custom and not entry.shape else _describe(entry)
            for entry in main.outputs
        ]
        require(len(set(main.inputs)) == len(inputs), "the model lists one tensor twice among its inputs")
        self.inputs, self.outputs = with_distinct_names(inputs), with_distinct_names(outputs)

    def unsupported(self) -> Iterator[tuple[str, str]]:
        for subgraph in self._subgraphs:
            yield from ((entry.lack, entry.name) for entry in subgraph.inputs + subgraph.outputs if entry.lack)
            for operator in subgraph.operators:
                if operator.type not in TRANSLATORS:
                    yield f"operator {operator.type}", operator.name
                    continue
                lacks = [entry.lack for entry in operator.inputs + operator.outputs if entry and entry.lack]
                options = list(unsupported_options(operator))
                if own_activation(operator) not in CLIPS:
                    options.append(f"fused_activation_function={own_activation(operator)}")
                lacks += [f"{option} of {operator.type}" for option in options]
                yield from ((lack, operator.name) for lack in dict.fromkeys(lacks))

    def build(self, inputs: Sequence[Spec], read_input: InputReader) -> Graph:
        b = TFLiteBuilder(self._subgraphs, read_input)
        for result in b.call(0, [b.input(info.name, spec) for info, spec in zip(self.inputs, inputs)]):
            b.graph.add_output(result)
        return b.graph


def _describe(entry: Entry) -> TensorDescription:
    quantization = None
    if entry.scale is not None and entry.zero is not None:
        quantization = QuantizationInfo(entry.scale.ravel().tolist(), entry.zero.ravel().tolist())
    return TensorDescription(entry.name, entry.signature, entry.dtype, quantization)
