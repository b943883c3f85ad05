"""Exporters write a Slice's "no limit" as INT64_MAX. The GPU has 32 bits, so it cannot join that to other bounds."""

import numpy as np

from ...core.types import I32, I64
from .reader import Body

_JOINING = ("Concat", "Identity", "Where")
_RESHAPING = ("Reshape", "Squeeze", "Unsqueeze")


def narrow_slice_bounds(body: Body) -> None:
    """Clip the constants that can only become a Slice's starts or ends to 32 bits, which no axis passes."""
    constants = body.constants()
    others = set(body.outputs)  # the names whose exact values count
    limits = np.iinfo(I32)
    for node in reversed(body.nodes):
        if node.op_type == "Slice":
            others.update(node.inputs[:1] + node.inputs[3:])
        elif node.op_type in _JOINING + _RESHAPING and others.isdisjoint(node.outputs):
            count = 1 if node.op_type in _RESHAPING else len(node.inputs)
            others.update(node.inputs[count:])
            for index, name in enumerate(node.inputs[:count]):
                value = constants.get(name)
                if value is None or value.dtype != I64:
                    continue
                clipped = np.asarray(value.clip(limits.min, limits.max))
                if (clipped != value).any():
                    node.inputs[index] = f"{name} (as a bound)"
                    body.weights[node.inputs[index]] = clipped
        else:
            others.update(node.needs())
