"""Cutting a model short: which nodes some tensors need, and where to cut so that unsupported nodes fall away."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from ..segments.routine import Flow


def needed(flows: Sequence[Flow], wanted: Iterable[Any]) -> list[int]:
    """Return the indices of the nodes that it takes to compute the `wanted` tensors, in order."""
    backwards = [Flow(flow.writes, flow.reads) for flow in flows]
    return sorted(_reached(backwards, wanted))


def cut_points(
    flows: Sequence[Flow], lacking: Collection[int], inputs: Iterable[Any], outputs: Iterable[Any]
) -> list[Any]:
    """Return the last tensors that can be computed from the inputs without the `lacking` nodes, if there are any."""
    lost = {*lacking, *_reached(flows, (tensor for index in lacking for tensor in flows[index].writes))}
    computed = {tensor for index in _reached(flows, inputs) - lost for tensor in flows[index].writes}
    handed_on = [tensor for index in sorted(lost) for tensor in flows[index].reads]
    return [tensor for tensor in dict.fromkeys([*outputs, *handed_on]) if tensor in computed]


def _reached(flows: Sequence[Flow], tensors: Iterable[Any]) -> set[int]:
    """Return the nodes that read any of `tensors`, or anything that is computed from them."""
    readers = defaultdict(list)
    for index, flow in enumerate(flows):
        for tensor in flow.reads:
            readers[tensor].append(index)
    reached: set[int] = set()
    pending = list(tensors)
    while pending:
        for index in readers.pop(pending.pop(), ()):
            if index not in reached:
                reached.add(index)
                pending += flows[index].writes
    return reached
