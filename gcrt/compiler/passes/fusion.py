"""Merging a node into its consumer. Rules say how; one driver decides whether that is safe."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ...core.deferred import derive
from ...core.formula import Formula
from ...core.sizes import same
from ...core.types import I32
from ...gl.limits import Device
from ..graph import Graph
from ..nodes import Node, Tensor, constant
from ..ops import Conv, CumSum, Fused, MatMul, Op, Pointwise, Reduce
from .blocks import blocks_beyond
from .editing import Merged, split_inputs, with_operands

_MAX_OPERATIONS = 64  # keeps shaders small, whatever the length of a chain
LARGEST_FOLDED = 1e18  # of a scale or a shift, so that its product with a weight stays finite

Rule = Callable[[Node, Node], Merged | None]


def fold_into_weights(producer: Node, consumer: Node) -> Merged | None:
    """Put a constant scale or shift for each channel, as batch norm leaves, into a convolution's weights."""
    conv, op = producer.op, consumer.op
    if not (isinstance(conv, Conv) and isinstance(op, Pointwise) and op.is_just("mul", "add", "sub")):
        return None
    first, second = (consumer.inputs[int(arg.value)] for arg in op.formula.args)
    result = producer.outputs[0]
    other = second if first is result else first
    if other.value is None or (op.formula.op == "sub" and other is first):
        return None

    x, weights, *bias = producer.inputs
    channels = weights.shape[0]
    per_channel = conv.join_shape(1, channels, (1,) * (x.rank - 2))
    is_per_channel = (1,) * (x.rank - other.rank) + other.shape == per_channel
    shift = bias[0].value if bias else np.zeros(channels, x.dtype)
    if not is_per_channel or weights.value is None or shift is None or x.dtype != np.float32:
        return None
    values = np.reshape(other.value, channels)
    if not (abs(values) < LARGEST_FOLDED).all():  # infinite weights would make NaN of sums that are only infinite
        return None

    on_bias = Formula(op.formula.op, x.dtype, (Formula.input(0), Formula.input(1)))
    new_bias = constant(on_bias.evaluate(np.asarray(shift), values))
    if op.formula.op != "mul":
        return conv, [x, weights, new_bias]
    per_filter = values.reshape(-1, *(1,) * (x.rank - 1))
    scaled = derive(Formula.input(0) * Formula.input(1), [weights.value, per_filter])
    return conv, [x, constant(scaled), new_bias]


def splice_formula(producer: Node, consumer: Node) -> Merged | None:
    """Make a pointwise consumer part of its producer's formula, or of its store."""
    result = producer.outputs[0]
    if not (isinstance(consumer.op, Pointwise) and producer.op.fusable and _keeps_shape(producer, consumer)):
        return None
    formula = consumer.op.formula
    if isinstance(producer.op, Pointwise):
        operands = list(producer.inputs)
        formula = with_operands(formula, consumer.inputs, {result: producer.op.formula}, operands, first=0)
        return Pointwise(formula), operands
    fused = as_fused(producer)
    own, operands = split_inputs(producer)
    formula = with_operands(formula, consumer.inputs, {result: fused.formula}, operands, first=1)
    return Fused(fused.op, fused.arity, formula), own + operands


def as_fused(node: Node) -> Fused:
    """Return the node's operator with the formula on its store, which may change nothing."""
    if isinstance(node.op, Fused):
        return node.op
    return Fused(node.op, len(node.inputs), _as_stored(node.op, node.outputs[0].dtype))


def _as_stored(op: Op, dtype: np.dtype) -> Formula:
    """Return the operator's result as a term on its store. Narrow integers are summed in 32 bits, and must wrap."""
    sums = isinstance(op, MatMul | CumSum) or (isinstance(op, Reduce) and op.kind in ("sum", "prod"))
    is_narrow = dtype.kind in "iu" and dtype.itemsize < 4
    return Formula.input(0, I32 if sums and is_narrow else dtype).cast(dtype)


def splice_operand(producer: Node, consumer: Node) -> Merged | None:
    """Make a pointwise producer part of the formula on another node's store, if only that formula reads it."""
    op = consumer.op
    result = producer.outputs[0]
    if not (isinstance(producer.op, Pointwise) and isinstance(op, Fused) and _keeps_shape(producer, consumer)):
        return None
    own, extras = split_inputs(consumer)
    if result in own:
        return None
    merged = list(dict.fromkeys([*(t for t in extras if t is not result), *producer.inputs]))
    value = producer.op.formula.renumbered(lambda index: 1 + merged.index(producer.inputs[index]))
    terms = {
        index: value if t is result else Formula.input(1 + merged.index(t), t.dtype)
        for index, t in enumerate(extras, 1)
    }
    return replace(op, formula=op.formula.substitute(terms)), own + merged


def formula_before_reduction(producer: Node, consumer: Node) -> Merged | None:
    """Work a formula, such as a square or a product, out as a reduction loads it."""
    first, op = producer.op, consumer.op
    if not (isinstance(first, Pointwise) and isinstance(op, Reduce) and op.term is None):
        return None
    if first.formula.faults():
        return None
    return replace(op, term=first.formula), producer.inputs


def _keeps_shape(producer: Node, consumer: Node) -> bool:
    return same(producer.outputs[0].shape, consumer.outputs[0].shape)


def why_too_large(device: Device, op: Op, inputs: list[Tensor]) -> str | None:
    if isinstance(op, Pointwise | Fused) and sum(bool(term.args) for term in op.formula.terms()) > _MAX_OPERATIONS:
        return "the fused formula would be too long"
    if blocks := blocks_beyond(device, op, inputs):
        return f"the fused kernel would need {blocks} storage blocks"
    return None


RULES: list[Rule] = [fold_into_weights, splice_formula, splice_operand, formula_before_reduction]


def fuse(graph: Graph, device: Device) -> None:
    """Apply `RULES` wherever that is safe. `graph.declined` says why the other matches were not."""
    consumers = graph.consumers()
    outputs = set(graph.outputs())
    depth: dict[Node, int] = {}  # also the surviving nodes, in order
    successors: dict[Node, Node] = {}  # what each absorbed node became part of
    declined: dict[tuple[Tensor, Node], str] = {}

    def objection(producer: Node, consumer: Node, op: Op, inputs: list[Tensor]) -> str | None:
        result = producer.outputs[0]
        if result in outputs:
            return "its result is an output of the graph"
        if consumers[result] != {consumer}:
            return "its result has other consumers"
        return why_too_large(device, op, inputs)

    def absorb_one(node: Node) -> bool:
        # The deepest producer first: the other branch of a residual sum can then run beside it.
        producers = [t.producer for t in dict.fromkeys(node.inputs) if t.producer and len(t.producer.outputs) == 1]
        for producer in sorted(producers, key=depth.__getitem__, reverse=True):
            if not (merged := next(filter(None, (rule(producer, node) for rule in RULES)), None)):
                continue
            if reason := objection(producer, node, *merged):
                declined[producer.outputs[0], node] = reason
                continue
            for tensor in producer.inputs:
                consumers[tensor].discard(producer)
            node.op, node.inputs = merged
            for tensor in node.inputs:
                consumers.setdefault(tensor, set()).add(node)
            node.absorb(producer)
            successors[producer] = node
            del depth[producer]
            return True
        return False

    for node in graph.nodes():
        graph.work_on(node.name)
        while absorb_one(node):
            pass
        depth[node] = 1 + max((depth[t.producer] for t in node.inputs if t.producer), default=0)
    graph.set_nodes(depth)

    # A consumer may itself have been absorbed since. Its reasons go to the node that survives.
    for node in reversed(successors):
        successors[node] = successors.get(successors[node], successors[node])
    for (tensor, node), reason in declined.items():
        if tensor.producer in depth:
            graph.declined[tensor.producer, successors.get(node, node)] = reason
