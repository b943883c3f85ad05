"""A graph in Graphviz's language."""

from collections.abc import Mapping

from ..core.errors import printable
from .nodes import Node, Tensor


def to_dot(
    name: str, inputs: list[Tensor], nodes: list[Node], outputs: list[Tensor], declined: Mapping[tuple[Node, Node], str]
) -> str:
    """Return the text. Constants are listed inside the nodes that use them, and an unfused edge says why it is so."""
    ids: dict[Node | Tensor, str] = {tensor: f"input{i}" for i, tensor in enumerate(inputs)}
    lines = [f"{id} [shape=ellipse, label={_quoted(tensor.name)}];" for tensor, id in ids.items()]

    def connect(tensor: Tensor, sink: str, *notes: str) -> None:
        if source := ids.get(tensor.producer or tensor):
            lines.append(f"{source} -> {sink} [label={_quoted(_type(tensor), *notes)}];")

    for number, node in enumerate(nodes):
        ids[node] = f"node{number}"
        constants = [_type(tensor) for tensor in node.inputs if (tensor.producer or tensor) not in ids]
        lines.append(f"{ids[node]} [label={_quoted(node.label, str(node.op), *constants)}];")
        for tensor in node.inputs:
            reason = tensor.producer and declined.get((tensor.producer, node))
            connect(tensor, ids[node], *([f"not fused: {reason}"] if reason else []))
    for number, tensor in enumerate(outputs):
        lines.append(f'output{number} [shape=ellipse, label="output {number}"];')
        connect(tensor, f"output{number}")
    return "\n    ".join([f"digraph {_quoted(name)} {{", "node [shape=box];", *lines]) + "\n}\n"


def _type(tensor: Tensor) -> str:
    return f"{tensor.dtype}{list(tensor.shape)}"


def _quoted(*lines: str) -> str:
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "\\n".join(printable(line).translate(escapes) for line in lines) + '"'
