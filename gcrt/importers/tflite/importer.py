"""What a TFLite file takes, gives and lacks."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ...cache.snapshots import Contents
from ...compiled.declaration import PixelConvention, TensorDescription
from ...core.errors import require, require_known
from ...runtime.quantization_info import QuantizationInfo
from ..cutting import cut_points, needed
from ..importer import Importer, with_distinct_names
from . import random, signals
from .builder import CLIPS, PART_BY_PART
from .flows import flows, operators_within
from .metadata import pixel_conventions, read_metadata
from .reader import Entry, Operator, Subgraph, read_file
from .registry import own_activation, unsupported_options
from .routine import TFLiteRoutine
from .signatures import choose
from .table import TRANSLATORS
from .variables import Initial, variable_names


class TFLiteImporter(Importer):
    """An opened TFLite file."""

    is_resizable = True

    def __init__(self, data: Contents, signature: str | None = None, outputs: Sequence[str] | None = None) -> None:
        """Inputs and outputs get the names of a `signature`, or else of the tensors. The other names are aliases."""
        subgraphs, signatures = read_file(data)
        self._subgraphs, chosen = choose(subgraphs, signatures, signature)
        self.signatures = {name: (list(each.inputs), list(each.outputs)) for name, each in signatures.items()}
        self.metadata = read_metadata(data)
        main = self._subgraphs[0]
        require(len(set(main.inputs)) == len(main.inputs), "the model lists one tensor twice among its inputs")
        conventions = {} if chosen.subgraph else pixel_conventions(self.metadata)
        inputs = [
            replace(_describe(entry), pixels=conventions.get(index, PixelConvention()))
            for index, entry in enumerate(main.inputs)
        ]
        is_named = signature is not None
        self.inputs, self.input_aliases = _named(with_distinct_names(inputs), main.inputs, chosen.inputs, is_named)
        results = self._describe_results(main.outputs)
        self.outputs, self.output_aliases = _named(results, main.outputs, chosen.outputs, is_named)
        if outputs is not None:
            self._cut(outputs)
        operators = operators_within(self._subgraphs, self._subgraphs[0].operators)
        draws = any(operator.type in random.translates for operator in operators)
        self.has_variables = draws or bool(variable_names(self._subgraphs))

    def unsupported(self) -> Iterator[tuple[str, str]]:
        main = self._subgraphs[0]
        for entry in main.inputs + main.outputs:
            if entry.lack or entry.is_resource or entry.is_complex:
                yield entry.lack or f"element type {'resource' if entry.is_resource else 'complex64'}", entry.name
        for operator in operators_within(self._subgraphs, main.operators):
            yield from ((lack, operator.name) for lack in _lacks(operator))

    def cut_points(self) -> list[str]:
        main = self._subgraphs[0]
        lacking = [
            index
            for index, operator in enumerate(main.operators)
            if any(map(_lacks, operators_within(self._subgraphs, [operator])))
        ]
        points = cut_points(flows(self._subgraphs), lacking, main.inputs, main.outputs)
        names = {entry: name for name, entry in reversed(self._named_tensors().items())}
        return [names[point] for point in points if point in names]

    def routine(self) -> TFLiteRoutine:
        names = [info.name for info in self.inputs]
        initial = Initial(variable_names(self._subgraphs))
        return TFLiteRoutine(self._subgraphs, dict(zip(self._subgraphs[0].inputs, names)), initial)

    def _describe_results(self, entries: Sequence[Entry]) -> list[TensorDescription]:
        """Describe outputs. Converters may declare a custom operator's result with no axes, which means unknown."""
        operators = self._subgraphs[0].operators
        custom = {entry for node in operators if "custom_options" in node.options for entry in node.outputs}
        descriptions = []
        for entry in entries:
            is_unknown = entry in custom and not entry.shape
            descriptions.append(replace(_describe(entry), shape=None) if is_unknown else _describe(entry))
        return with_distinct_names(descriptions)

    def _named_tensors(self) -> dict[str, Entry]:
        """Return each tensor that can be an output, by name. The model's own outputs keep their names."""
        main = self._subgraphs[0]
        computed = [entry for operator in main.operators for entry in operator.outputs if not entry.is_resource]
        others = [entry for entry in dict.fromkeys([*main.inputs, *computed]) if entry not in main.outputs]
        entries = main.outputs + others
        names = [info.name for info in with_distinct_names([*self.outputs, *map(_describe, others)])]
        return dict(zip(names, entries))

    def _cut(self, outputs: Sequence[str]) -> None:
        """Make `outputs` the model's outputs, and drop the operators and inputs that they do not need."""
        main = self._subgraphs[0]
        named = self._named_tensors()
        named = {alias: named[name] for alias, name in self.output_aliases.items()} | named
        for name in outputs:
            require_known(name, named, "tensor")
        wanted = [named[name] for name in outputs]
        descriptions = [replace(info, name=name) for info, name in zip(self._describe_results(wanted), outputs)]
        operators = [main.operators[index] for index in needed(flows(self._subgraphs), wanted)]
        used = {*wanted, *(entry for operator in operators for entry in operator.inputs)}

        self.outputs = with_distinct_names(descriptions)
        given = dict(zip(wanted, outputs))
        known = (*self.output_aliases, *self.output_aliases.values())
        self.output_aliases = {
            name: given[named[name]] for name in known if named[name] in given and name not in outputs
        }
        self.unused_inputs = [info.name for info, entry in zip(self.inputs, main.inputs) if entry not in used]
        self.inputs = [info for info, entry in zip(self.inputs, main.inputs) if entry in used]
        self._subgraphs[0] = Subgraph([entry for entry in main.inputs if entry in used], wanted, operators)


def _lacks(operator: Operator) -> list[str]:
    if operator.type not in TRANSLATORS:
        return [f"operator {operator.type}"]
    lacks = [entry.lack for entry in operator.inputs + operator.outputs if entry and entry.lack]
    has_complex = any(entry and entry.is_complex for entry in operator.inputs + operator.outputs)
    if has_complex and operator.type not in ("CAST", *signals.translates, *PART_BY_PART):
        lacks.append(f"element type complex64 in {operator.type}")
    options = list(unsupported_options(TRANSLATORS, operator))
    activation = own_activation(TRANSLATORS[operator.type], operator)
    if activation not in CLIPS:
        options.append(f"fused_activation_function={activation}")
    lacks += [f"{option} of {operator.type}" for option in options]
    return list(dict.fromkeys(lacks))


def _named(
    infos: list[TensorDescription], entries: list[Entry], signature: dict[str, Entry], prefers_signature: bool
) -> tuple[list[TensorDescription], dict[str, str]]:
    """Return the descriptions under the preferred names, and a map from the other names to those."""
    if prefers_signature:
        labels = {entry: name for name, entry in reversed(signature.items())}
        renamed = with_distinct_names([replace(x, name=labels.get(entry, x.name)) for x, entry in zip(infos, entries)])
    else:
        renamed = infos
    names = dict(zip(entries, (info.name for info in renamed)))
    aliases = {old.name: new.name for old, new in zip(infos, renamed)}
    aliases |= {name: names[entry] for name, entry in signature.items() if entry in names}
    taken = {info.name for info in renamed}
    return renamed, {alias: name for alias, name in aliases.items() if alias not in taken}


def _describe(entry: Entry) -> TensorDescription:
    quantization = None
    if entry.scale is not None and entry.zero is not None:
        quantization = QuantizationInfo(entry.scale.ravel().tolist(), entry.zero.ravel().tolist())
    return TensorDescription(entry.name, entry.signature, entry.dtype, quantization)
