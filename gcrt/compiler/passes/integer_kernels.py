"""Models say "dequantize, compute in floats, quantize". These rules compute on the integers, and keep weights 8-bit.

Each rule moves a `Dequantize` from a node's inputs to its result, until it meets the `Quantize` that undoes it.
"""

from typing import NamedTuple

import numpy as np

from ...core.formula import Formula
from ...core.sampling import only_copy
from ...core.sizes import same
from ...core.types import F32, I32
from ..builder import Builder
from ..graph import Graph
from ..integer_nodes import Factor, dequantize, product, requantize, sums_fit
from ..nodes import Node, Tensor, constant
from ..ops import Concat, Conv, Gather, MatMul, Pad, Pool, Resample
from ..ops.integer import Dequantize, Quantize, QuantizedProduct, Uncenter
from ..ops.views import ViewOp
from .moves import with_fill
from .rewriting import rewrite


class _Source(NamedTuple):
    """The integers behind a float32 tensor, and their constant scales and zero points."""

    q: Tensor
    scale: np.ndarray
    zero: np.ndarray

    @property
    def uniform(self) -> bool:
        return self.scale.size == self.zero.size == 1 and bool(self.scale > 0)

    @property
    def factor(self) -> Factor:
        return Factor.of(self.q, self.zero)

    def encodes_like(self, scale: np.ndarray, zero: np.ndarray, dtype: np.dtype) -> bool:
        return self.q.dtype == dtype and np.array_equal(self.scale, scale) and np.array_equal(self.zero, zero)

    def real(self, b: Builder, q: Tensor) -> Tensor:
        return dequantize(b, q, constant(self.scale), constant(self.zero))


def use_integer_kernels(graph: Graph) -> None:
    """Apply the rules. This runs before folding, which would turn quantized weights into floats."""
    if any(isinstance(node.op, Dequantize | QuantizedProduct) for node in graph.nodes()):
        rules = (_multiply_integers, _add_to_sums, _scale_sums, _move_integers, _gather_integers, _skip_floats)
        rewrite(graph, rules)


def _parameters(b: Builder, node: Node) -> tuple[np.ndarray, np.ndarray] | None:
    """Return a (de)quantization's scale and zero point, if constant. Each is 0-d if all channels have the same."""
    x, scale, zero = node.inputs
    are_constant = b.is_constant(scale) and b.is_constant(zero)
    if not are_constant or scale.dtype != F32 or not same(x.shape, node.outputs[0].shape):
        return None
    return _collapsed(b.value(scale)), _collapsed(b.value(zero))


def _collapsed(values: np.ndarray) -> np.ndarray:
    return np.asarray(values.flat[0]) if values.size and values.min() == values.max() else values


def _source(b: Builder, x: Tensor) -> _Source | None:
    node = x.made_by(Dequantize)
    if not (node and x.spec.size):
        return None
    parameters = _parameters(b, node)
    return parameters and _Source(node.inputs[0], *parameters)


def _dynamic_source(x: Tensor) -> tuple[Factor, Tensor] | None:
    """Return the codes and the scale behind a float32 tensor that was quantized to its own range."""
    node = x.made_by(Dequantize)
    if not (node and x.dtype == F32):
        return None
    codes, scale, zero = node.inputs
    return (Factor(codes, zero), scale) if codes.made_by(Uncenter) and scale.rank == zero.rank == 0 else None


def _scaled(total: Formula, first: Formula, second: Formula) -> Formula:
    return total.cast(F32) * (first * second)


def _moves(node: Node) -> bool:
    """Return whether the node only copies elements, and perhaps adds zeros."""
    op = node.op
    if isinstance(op, Resample):
        return op.fill == 0 and only_copy(op.taps.values())
    return isinstance(op, ViewOp) or (isinstance(op, Pad) and op.value == 0)


def _picks(node: Node) -> bool:
    """Return whether every element of the result is one of the input's."""
    op = node.op
    if isinstance(op, Resample) and not op.is_live:
        return only_copy(op.taps.values()) and all((taps.example.indices >= 0).all() for taps in op.taps.values())
    return isinstance(op, ViewOp)


def _weights(b: Builder, weights: Tensor, axis: int) -> _Source | None:
    """Return the 8-bit source of weights with a scale for each output along `axis`, through any rearranging."""
    moves: list[Node] = []
    stored = weights
    while stored.producer and _picks(stored.producer):
        moves.insert(0, stored.producer)
        stored = stored.producer.inputs[0]
    source = _source(b, stored)
    if source is None or source.q.dtype.itemsize != 1 or not weights.spec.size:
        return None

    def moved(parameter: np.ndarray) -> np.ndarray:
        """Return the parameter for the weights as they are used, with size 1 on each axis along which it is uniform."""
        if not parameter.ndim:
            return parameter
        values = np.broadcast_to(parameter, stored.shape)
        for move in moves:
            values = move.op.reference(values).reshape(move.outputs[0].shape)
        for along in np.argsort(np.abs(values.strides)):  # first those that are only broadcast, which cost nothing
            first = values[(*[slice(None)] * along, slice(1))]
            if values.strides[along] == 0 or (values == first).all():
                values = first
        return values.copy()

    scale = moved(source.scale)
    if scale.ndim and scale.size != scale.shape[axis]:
        return None
    q = source.q
    for move in moves:
        q = b.add(move.op, q)
    return _Source(q, _collapsed(scale), moved(source.zero))


def _multiply_integers(b: Builder, node: Node) -> Tensor | None:
    """Run a product on its 8-bit weights, and on the codes of its other factor where that has some."""
    op = node.op
    if not isinstance(op, Conv | MatMul):
        return None
    x, w, *biases = node.inputs
    weights = _weights(b, w, 0 if isinstance(op, Conv) else w.rank - 1)
    if weights is None:
        return None
    per_output = op.join_shape(1, -1, (1,) * (x.rank - 2)) if isinstance(op, Conv) else (-1,)
    scale = weights.scale.reshape(per_output) if weights.scale.ndim else weights.scale
    source = _source(b, x)
    is_8_bit = source and source.uniform and source.q.dtype.itemsize == 1
    if source and is_8_bit and sums_fit(b, op, source.factor, weights.factor):
        total = product(b, op, source.factor, weights.factor)
        result = dequantize(b, total, constant(source.scale * scale), constant(0, I32))
    elif (dynamic := _dynamic_source(x)) and sums_fit(b, op, dynamic[0], weights.factor):
        result = b.map(_scaled, product(b, op, dynamic[0], weights.factor), dynamic[1], constant(scale))
    else:
        result = b.apply("mul", product(b, op, Factor.of(x), weights.factor), constant(scale))
    for bias in biases:
        result = _add_bias(b, result, bias, per_output) or b.apply("add", result, b.reshape(bias, per_output))
    return result


def _add_bias(b: Builder, x: Tensor, bias: Tensor, shape: tuple[int, ...]) -> Tensor | None:
    """Add a bias, read as `shape`, in integers, if x is a product's sums, the bias has their scale, and both fit."""
    total, shift = _source(b, x), _source(b, bias)
    if not (total and shift and total.q.dtype == shift.q.dtype == I32 and not shift.zero.any()):
        return None
    node = total.q.producer
    if not (node and isinstance(node.op, QuantizedProduct) and b.is_constant(shift.q)):
        return None
    codes, weights, *zeros = node.inputs
    factors = Factor.of(codes, node.op.x_zero), Factor(weights, zeros[0] if zeros else constant(node.op.weights_zero))
    if not sums_fit(b, node.op.product, *factors, shift.q):
        return None
    if not np.allclose(total.scale, np.broadcast_to(shift.scale, bias.shape).reshape(shape), rtol=1e-6, atol=0):
        return None
    return total.real(b, b.apply("add", total.q, b.reshape(shift.q, shape)))


def _add_to_sums(b: Builder, node: Node) -> Tensor | None:
    """Apply `_add_bias` to the bias of a matrix product, which is a node of its own."""
    if not (node.op.is_just("add") and len(node.inputs) == 2):
        return None
    x, bias = node.inputs
    return _add_bias(b, x, bias, bias.shape)


def _scale_sums(b: Builder, node: Node) -> Tensor | None:
    """Multiply sums by two scales in one formula. Fusion would leave the scales' product a dispatch of its own."""
    if not _is_float_product(node):
        return None
    total, scales = node.inputs
    sums = total.producer and total.producer.inputs[0].made_by(QuantizedProduct)
    if not (sums and scales.producer and _is_float_product(scales.producer)):
        return None
    return None if b.is_constant(scales) else b.map(_scaled, total, *scales.producer.inputs)


def _is_float_product(node: Node) -> bool:
    return node.op.is_just("mul") and len(node.inputs) == 2 and node.outputs[0].dtype == F32


def _move_integers(b: Builder, node: Node) -> Tensor | None:
    """Move or pool the codes rather than the floats, where all inputs have one encoding."""
    op = node.op
    if not (_moves(node) or isinstance(op, Concat) or (isinstance(op, Pool) and op.kind == "max" and not op.term)):
        return None
    first, *others = sources = [_source(b, tensor) for tensor in node.inputs]
    if not (first and first.uniform):
        return None
    if not all(other and other.encodes_like(first.scale, first.zero, first.q.dtype) for other in others):
        return None
    return first.real(b, b.add(with_fill(op, int(first.zero)), *(source.q for source in sources if source)))


def _gather_integers(b: Builder, node: Node) -> Tensor | None:
    """Keep an embedding table 8-bit, and gather its scales and zero points beside it."""
    table = _source(b, node.inputs[0]) if isinstance(node.op, Gather) else None
    if table is None:
        return None
    indices = node.inputs[1]
    by_row = (table.q.shape[0], *(1,) * (table.q.rank - 1))
    takes_rows = node.op == Gather() and indices.shape[-1] == 1
    if not all(values.shape == () or (takes_rows and values.shape == by_row) for values in (table.scale, table.zero)):
        return None

    def gathered(values: np.ndarray) -> Tensor:
        return b.add(node.op, constant(values), indices) if values.ndim else constant(values)

    scale, zero = gathered(table.scale), gathered(table.zero)
    return dequantize(b, b.add(node.op, table.q, indices), scale, zero)


def _skip_floats(b: Builder, node: Node) -> Tensor | None:
    """Go from codes straight to codes, where a node quantizes what was just dequantized."""
    if not isinstance(node.op, Quantize):
        return None
    source = _source(b, node.inputs[0])
    parameters = _parameters(b, node)
    if source is None or parameters is None:
        return None
    scale, zero = parameters
    if source.uniform and source.encodes_like(scale, zero, node.outputs[0].dtype):
        return source.q
    if source.q.dtype == I32 and not source.zero.any() and node.op.rounding == "even":
        return requantize(b, source.q, constant(source.scale / scale), node.inputs[2], "even")
    return None
