"""Cuts an ONNX graph down to what some of its tensors need, before any of it is read."""

from collections.abc import Iterator, Sequence
from typing import Any

import onnx

from ...core.errors import require_known
from ...segments.routine import Flow
from ..cutting import needed
from .values import text


def prune(graph: onnx.GraphProto, outputs: Sequence[str]) -> list[str]:
    """Make `outputs` the graph's outputs, and return the names of the inputs that it no longer needs."""
    flows = [Flow(list(_names_read(node)), [text(name) for name in node.output if name]) for node in graph.node]
    declared = {text(info.name): info for info in (*graph.value_info, *graph.input, *graph.output)}
    weights = {text(tensor.name) for tensor in graph.initializer}
    inputs = [text(info.name) for info in graph.input if text(info.name) not in weights]
    computed = [name for flow in flows for name in flow.writes]
    known = dict.fromkeys([*(text(info.name) for info in graph.output), *inputs, *computed])
    for name in outputs:
        require_known(name, known, "tensor")

    descriptions = [onnx.ValueInfoProto(name=name) for name in outputs]
    for description in descriptions:
        if description.name in declared:
            description.type.CopyFrom(declared[description.name].type)
    del graph.output[:]
    graph.output.extend(descriptions)

    kept = set(needed(flows, outputs))
    used = {*outputs, *(name for index in kept for name in flows[index].reads)}
    _keep(graph.node, [index in kept for index in range(len(flows))])
    _keep(graph.input, [text(info.name) in used for info in graph.input])
    _keep(graph.initializer, [text(tensor.name) in used for tensor in graph.initializer])
    _keep(graph.sparse_initializer, [text(tensor.values.name) in used for tensor in graph.sparse_initializer])
    return [name for name in inputs if name not in used]


def _names_read(node: onnx.NodeProto) -> Iterator[str]:
    """Yield the names that a node or its branches read."""
    yield from (text(name) for name in node.input if name)
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield from (text(info.name) for info in attribute.g.output)
            for inner in attribute.g.node:
                yield from _names_read(inner)


def _keep(field: Any, is_kept: Sequence[bool]) -> None:
    """Delete the other items of a repeated field in place, as a copy would double the weights."""
    for index in reversed(range(len(field))):
        if not is_kept[index]:
            del field[index]
