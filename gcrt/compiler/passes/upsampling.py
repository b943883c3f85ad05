"""A convolution of an image whose pixels were doubled, as a smaller convolution of the image itself.

Taps that fall on copies of one pixel add their weights, so a 3x3 window becomes 2x2. The even and the odd outputs of an
axis, its two *phases*, pair the taps differently. Each phase is computed as further channels.
"""

from functools import partial
from itertools import product

import numpy as np

from ...core.sampling import Taps
from ...core.sizes import is_live
from ...core.sliding import Sliding
from ...core.spans import Span
from ...core.types import F32, ceil_div
from ..graph import Graph
from ..nodes import Node, constant
from ..ops import Conv, Pad, Resample, Reshape, Slice, Transpose
from .editing import add_before, sole_fronts

_FEWEST_PIXELS = 64  # before the doubling. With fewer, reading the larger weights costs more than the products saved


def convolve_before_doubling(graph: Graph) -> None:
    """Rewrite such convolutions. This runs after zero padding is folded."""
    fronts = sole_fronts(graph)
    earlier = {}
    for node in graph.nodes():
        if type(node.op) is Conv and node in fronts and _suits(node, node.op):
            front, border = fronts[node], None
            if isinstance(front.op, Pad) and _repeats_edge(front.op, node.op) and front in fronts:
                border = front.op
                front = fronts[front]
            if _doubles(front, node.op):
                node.sources = front.sources | fronts[node].sources | node.sources
                earlier[node] = _in_phases(node, node.op, front, border)
    graph.insert_before(earlier)


def _spatial_axes(conv: Conv) -> tuple[int, ...]:
    return conv.channels_first(len(conv.sliding.window) + 2)[2:]


def _suits(node: Node, conv: Conv) -> bool:
    sliding = conv.sliding
    x, *constants = node.inputs
    if node.is_live or is_live(x.shape) or x.dtype != F32 or any(tensor.value is None for tensor in constants):
        return False
    is_plain = conv.groups == max(*sliding.stride, *sliding.dilation) == 1 and min(sliding.before + sliding.after) >= 0
    return is_plain and all(taps > 1 and taps % 2 for taps in sliding.window)


def _repeats_edge(pad: Pad, conv: Conv) -> bool:
    """Return whether `conv` adds no zeros, and `pad` repeats the edge. Beside doubled pixels, reflecting does."""
    widths = [max(pair) for pair in zip(pad.before, pad.after)]
    fits = all(width <= (axis in _spatial_axes(conv)) for axis, width in enumerate(widths))
    return fits and pad.mode in ("reflect", "symmetric", "edge") and not any(conv.sliding.before + conv.sliding.after)


def _doubles(node: Node, conv: Conv) -> bool:
    op, x = node.op, node.inputs[0]
    if not isinstance(op, Resample) or op.is_live or is_live(x.shape) or set(op.taps) != set(_spatial_axes(conv)):
        return False
    if x.dtype != F32 or x.spec.size < _FEWEST_PIXELS * max(x.shape[conv.channel_axis(x.rank)], 1):
        return False
    return all(_is_doubling(table.now, x.shape[axis]) for axis, table in op.taps.items())


def _is_doubling(table: Taps, size: int) -> bool:
    return table.weights is None and np.array_equal(table.indices[:, 0], np.arange(2 * size) // 2)


def _phase_weights(weights: np.ndarray) -> np.ndarray:
    """Turn (O, I, *window) into (phases * O, I, *smaller window). In phase p, tap t meets pixel (p + t) // 2."""
    rank = weights.ndim - 2
    phases = []
    for shifts in product((0, 1), repeat=rank):
        summed = weights
        for axis, shift in enumerate(shifts, 2):
            pixels = (shift + np.arange(weights.shape[axis])) // 2
            summed = np.add.reduceat(summed, np.unique(pixels, return_index=True)[1], axis)
        phases.append(summed)
    return np.concatenate(phases)


def _in_phases(node: Node, conv: Conv, doubling: Node, border: Pad | None) -> list[Node]:
    """Return the nodes that now go before `node`, which only cuts off the outputs that lie beyond the ends."""
    (x,), (result,) = doubling.inputs, node.outputs
    weights, *bias = (np.asarray(tensor.value) for tensor in node.inputs[1:])
    axes, rank = _spatial_axes(conv), len(conv.sliding.window)
    batch, outputs, _ = conv.split_shape(result.shape)
    window = [ceil_div(taps, 2) for taps in conv.sliding.window]

    # An odd padding makes the first window start on a pixel's second copy, in phase 1.
    spans = [Span(0, extent) for extent in result.shape]
    positions, before, after = [], [], []
    for axis, taps, zeros in zip(axes, window, conv.sliding.before):
        padding = border.before[axis] if border else zeros
        spans[axis] = Span(padding % 2, result.shape[axis])
        positions.append(ceil_div(padding % 2 + result.shape[axis], 2))
        before.append(ceil_div(padding, 2))
        after.append(positions[-1] + taps - 1 - x.shape[axis] - before[-1])

    nodes: list[Node] = []
    add = partial(add_before, node, nodes)
    if border:
        x = add(Pad(conv.join_shape(0, 0, tuple(before)), conv.join_shape(0, 0, tuple(after)), "edge"), x)
    smaller = Conv(Sliding.of(window, pads=None if border else before + after), 1, conv.channels_last)
    y = add(smaller, x, constant(_phase_weights(weights)), *(constant(np.tile(each, 2**rank)) for each in bias))

    # The phases are interleaved: from (N, *phases, O, *positions) to (N, O, position, phase, position, phase, ...).
    order = conv.channels_first(y.rank)
    y = add(Reshape((batch, *(2,) * rank, outputs, *positions)), add(Transpose(order), y))
    pairs = [axis for i in range(rank) for axis in (rank + 2 + i, 1 + i)]
    y = add(Reshape((batch, outputs, *(2 * n for n in positions))), add(Transpose((0, rank + 1, *pairs)), y))
    node.op = Slice(tuple(spans))
    node.inputs = [add(Transpose(tuple(np.argsort(order).tolist())), y)]
    return nodes
