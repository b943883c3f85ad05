"""What a TFLite file takes, gives and lacks."""

from collections.abc import Iterator, Sequence

from ...core.errors import require
from ...core.types import Spec
from ...graph.builder import InputReader
from ...graph.graph import Graph
from ..importer import Importer, TensorDescription
from .builder import CLIPS, TFLiteBuilder, own_activation
from .reader import read_subgraphs
from .registry import TRANSLATORS, unsupported_options


class TFLiteImporter(Importer):
    def __init__(self, data: bytes) -> None:
        self._subgraphs = read_subgraphs(data)
        main = self._subgraphs[0]
        self.inputs = [TensorDescription(entry.name, entry.signature, entry.dtype) for entry in main.inputs]
        # Converters know nothing of a custom operator's results, and may declare them with no axes.
        custom = {entry for step in main.operators if "custom_options" in step.options for entry in step.outputs}
        self.outputs = [
            TensorDescription(entry.name, None if entry in custom and not entry.shape else entry.signature, entry.dtype)
            for entry in main.outputs
        ]
        names = [info.name for info in self.inputs]
        require(len(set(names)) == len(names), f"the inputs {names} do not have distinct names")

    def unsupported(self) -> Iterator[tuple[str, str]]:
        for subgraph in self._subgraphs:
            yield from ((entry.lack, entry.name) for entry in subgraph.inputs + subgraph.outputs if entry.lack)
            for operator in subgraph.operators:
                if operator.type not in TRANSLATORS:
                    yield f"operator {operator.type}", operator.name
                    continue
                lacks = [entry.lack for entry in operator.inputs + operator.outputs if entry and entry.lack]
                options = list(unsupported_options(TRANSLATORS[operator.type], operator.options))
                if own_activation(operator) not in CLIPS:
                    options.append(f"fused_activation_function={own_activation(operator)}")
                lacks += [f"{option} of {operator.type}" for option in options]
                yield from ((lack, operator.name) for lack in dict.fromkeys(lacks))

    def build(self, inputs: Sequence[Spec], read_input: InputReader) -> Graph:
        b = TFLiteBuilder(self._subgraphs, read_input)
        for result in b.call(0, [b.input(info.name, spec) for info, spec in zip(self.inputs, inputs)]):
            b.graph.add_output(result)
        return b.graph
