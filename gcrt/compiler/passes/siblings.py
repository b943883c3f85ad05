"""Products of one tensor with several weight matrices, such as attention's query, key and value, become one."""

from collections import defaultdict
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from ...core.deferred import Values
from ...core.formula import Formula
from ...core.sizes import same
from ...core.spans import Span
from ...gl.limits import Device
from ..graph import Graph
from ..nodes import Node, Tensor, constant
from ..ops import MatMul, Op, Pointwise, Reshape, Slice
from ..ops.packed import PackedMatMul
from .row_products import is_row_product


class _Layer(NamedTuple):
    """A matrix product, with the bias that follows it."""

    product: Node
    last: Node  # the addition of its bias, or the product again
    bias: Values | None

    @property
    def width(self) -> int:
        return self.product.outputs[0].shape[-1]


def merge_sibling_products(graph: Graph, device: Device) -> None:
    """Turn each layer's result into a view of a shared product. This runs between folding and fusion."""
    consumers = graph.consumers()
    families: dict[Hashable, list[_Layer]] = defaultdict(list)
    for node in graph.nodes():
        if (family := _family(node)) and (layer := _layer(node, consumers)):
            families[family].append(layer)
    earlier = {}
    for layers in families.values():
        if not _is_gated_pair(device, layers, consumers):
            layers = [layer for layer in layers if is_split_next(layer.last, consumers)]
        if len(layers) > 1:
            earlier[layers[0].product] = _merge(layers)
    graph.insert_before(earlier)


def _family(node: Node) -> Hashable | None:
    """Return a key that is equal for products whose weights can be joined."""
    if not isinstance(node.op, MatMul | PackedMatMul):
        return None
    x, *weights = node.inputs
    if any(part.value is None for part in weights):
        return None
    if isinstance(node.op, MatMul):
        return x if weights[0].rank == 2 and weights[0].dtype.kind == "f" else None
    forms = (part.shape[1:] if _is_per_output(part) else np.asarray(part.value).tobytes() for part in weights)
    return x, node.op.unpack.levels, *(part.dtype for part in weights), *forms


def _is_per_output(part: Tensor) -> bool:
    """Return whether a part of packed weights has a row for each output. Shifts never do; zero points may."""
    return part.rank > 1


def _layer(node: Node, consumers: dict[Tensor, set[Node]]) -> _Layer | None:
    width = node.outputs[0].shape[-1]
    if width % 4:
        return None
    last, bias = node, None
    if len(followers := consumers.get(node.outputs[0], set())) == 1:
        (follower,) = followers
        vectors = [tensor.value for tensor in follower.inputs if same(tensor.shape, (width,))]
        if follower.op.is_just("add") and vectors and vectors[0] is not None:
            last = follower
            bias = vectors[0]
    return _Layer(node, last, bias)


def is_split_next(node: Node, consumers: dict[Tensor, set[Node]]) -> bool:
    """Return whether only reshapes, as into heads, follow the node. A view would block any formula's fusion."""
    return all(isinstance(each.op, Reshape) for each in consumers.get(node.outputs[0], ()))


def _is_gated_pair(device: Device, layers: list[_Layer], consumers: dict[Tensor, set[Node]]) -> bool:
    """Return whether there are two layers, and one is a factor of a later product's row, which takes both in."""
    if len(layers) != 2 or layers[0].width != layers[1].width:
        return False
    followers = [node for layer in layers for node in consumers.get(layer.last.outputs[0], ())]
    gatings = [node for node in followers if node.op.is_just("mul")]
    return any(is_row_product(device, node) for gating in gatings for node in consumers.get(gating.outputs[0], ()))


def _joined_weights(products: list[Node]) -> list[Tensor]:
    is_packed = isinstance(products[0].op, PackedMatMul)
    joined = []
    for parts in zip(*(product.inputs[1:] for product in products)):
        if is_packed and not _is_per_output(parts[0]):
            joined.append(parts[0])
        else:
            values = np.concatenate([part.value for part in parts], 0 if is_packed else 1)
            joined.append(Tensor(parts[0].name, values.shape, parts[0].dtype, values))
    return joined


def _merge(layers: list[_Layer]) -> list[Node]:
    """Return the nodes of the shared product. Each layer's last node turns into a slice of it."""
    first = layers[0].product
    x = first.inputs[0]
    width = sum(layer.width for layer in layers)
    sources = [source for layer in layers for node in (layer.product, layer.last) for source in node.sources]

    def add(op: Op, *inputs: Tensor) -> Node:
        result = Tensor(first.name, (*x.shape[:-1], width), x.dtype)
        return Node(first.name, op, list(inputs), [result], dict.fromkeys(sources))

    nodes = [add(first.op, x, *_joined_weights([layer.product for layer in layers]))]
    if any(layer.bias is not None for layer in layers):
        biases = [np.zeros(layer.width, x.dtype) if layer.bias is None else layer.bias for layer in layers]
        addition = Pointwise(Formula.input(0, x.dtype) + Formula.input(1, x.dtype))
        nodes.append(add(addition, nodes[0].outputs[0], constant(np.concatenate(biases))))
    turn_into_slices([layer.last for layer in layers], nodes[-1].outputs[0])
    return nodes


def turn_into_slices(nodes: list[Node], shared: Tensor) -> None:
    """Make each node take its result from the next columns of `shared`."""
    start = 0
    for node in nodes:
        width = node.outputs[0].shape[-1]
        node.op = Slice.along(shared.shape, shared.rank - 1, Span(start, width))
        node.inputs = [shared]
        start += width
