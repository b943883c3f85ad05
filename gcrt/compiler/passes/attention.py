"""Finds attention: a product, a softmax and another product. As one node, its memory is linear in the length."""

import math
from functools import partial
from itertools import dropwhile
from typing import NamedTuple

from ...core.formula import Formula
from ...core.sizes import is_live, same
from ...core.spans import Span
from ...core.types import F32, Shape
from ...gl.limits import Device
from ...kernels.products.attention import MAX_WIDTH, is_quicker_apart, longest_keys
from ..graph import Graph
from ..nodes import Node, Tensor
from ..ops import Concat, Expand, Fused, MatMul, Op, Pointwise, Reshape, Slice, Softmax, Transpose
from ..ops.attention import Attention
from .editing import add_before, merge_if_fits, operand_term, sole_fronts, with_operands, with_store_of

_SHORT_FORMULA = 12  # terms, of a mask that is worked out again rather than stored


class _Found(NamedTuple):
    """The nodes of an attention, from the first to the last."""

    product: Node
    steps: list[Node]  # reshapes of the leading axes, and the element-wise nodes that they kept out of the product
    softmax: Node
    last: Node
    sinks: Tensor | None


def fuse_attention(graph: Graph, device: Device) -> None:
    """Make each attention one node. This runs after fusion, which has made scale and mask a formula."""
    fronts = sole_fronts(graph)
    earlier = {}
    for node in graph.nodes():
        graph.work_on(node.name)
        found = _find(fronts, node) if isinstance(node.op.core, MatMul) else None
        if found and _suits(device, found):
            earlier[node] = _replace(device, found)
    graph.insert_before(earlier)


def _find(fronts: dict[Node, Node], last: Node) -> _Found | None:
    def sole_source(node: Node, kind: type[Op]) -> Node | None:
        front = fronts.get(node)
        return front if front and isinstance(front.op.core, kind) else None

    def regrouping(node: Node) -> Node | None:
        """Return the node's front, if that reshapes only the leading axes."""
        front = sole_source(node, Reshape)
        return front if front and same(front.inputs[0].shape[-2:], node.inputs[0].shape[-2:]) else None

    def mapping(node: Node) -> Node | None:
        """Return the node's front, if that is element-wise and keeps the shape."""
        front = sole_source(node, Pointwise)
        return front if front and same(front.inputs[0].shape, node.inputs[0].shape) else None

    cut = sole_source(last, Slice)
    softmax = sole_source(cut or regrouping(last) or last, Softmax)
    if not softmax:
        return None
    join = cut and sole_source(softmax, Concat)
    sinks = _sinks(join, cut) if join and cut else None
    steps: list[Node] = []
    first = join or softmax
    while not cut and (step := regrouping(first) or mapping(first)):
        steps.insert(0, step)
        first = step
    product = sole_source(first, MatMul)
    return _Found(product, steps, softmax, last, sinks) if product and (sinks or not cut) else None


def _sinks(join: Node, cut: Node) -> Tensor | None:
    """Return the column that `join` puts behind the scores, if `cut` takes just that off again."""
    scores, column = join.inputs[0], join.inputs[-1]
    adds_column = join.op == Concat(scores.rank - 1) and len(join.inputs) == 2 and same(column.shape[-1], 1)
    keeps_scores = isinstance(cut.op, Slice) and same(cut.op.spans, tuple(Span(0, n) for n in scores.shape))
    return column if adds_column and keeps_scores else None


def _suits(device: Device, found: _Found) -> bool:
    """Return whether the attention kernels can compute what was found, and are faster at it."""
    product, _, softmax, last, _ = found
    op = softmax.op.core
    assert isinstance(op, Softmax)
    scores = product.outputs[0]
    query, key, value = *product.inputs[:2], last.inputs[1]
    shares = last.inputs[0]
    if op.axes != (softmax.inputs[0].rank - 1,) or op.log or not same(shares.shape[:-1], last.outputs[0].shape[:-1]):
        return False
    if found.sinks and op.term:
        return False
    if isinstance(softmax.op, Fused) and not _only_clears_nan(softmax.op.formula):
        return False
    depth, width = query.shape[-1], value.shape[-1]
    if any(x.dtype.kind != "f" for x in (query, key, value)) or is_live(depth, width) or max(depth, width) > MAX_WIDTH:
        return False
    if is_quicker_apart(device, scores.shape, depth + width):
        return False
    tensors = (*product.inputs, *last.inputs[1:], *last.outputs)
    are_bindable = all(8 * x.spec.size <= device.limits.block_bytes for x in tensors)
    return are_bindable and scores.spec.size < 1 << 31 and scores.shape[-1] <= longest_keys(depth, width)


def _only_clears_nan(formula: Formula) -> bool:
    """Return whether the formula only turns NaN into 0, as the one after the softmax of PyTorch's attention does."""
    if formula.op != "select":
        return False
    zero, own, condition = formula.args
    is_own = all(term.op == "input" and term.value == 0 for term in (own, *condition.args))
    return is_own and condition.op == "is_nan" and zero.op == "constant" and zero.value == 0


def _replace(device: Device, found: _Found) -> list[Node]:
    """Turn the last node into the attention, if the device has the blocks for that. Returns the views that it needs."""
    product, steps, softmax, last, sinks = found
    views: list[Node] = []
    view = partial(add_before, last, views)

    def stacked(x: Tensor, like: Tensor) -> Tensor:
        shape = (*like.shape[:-2], *x.shape[-2:])
        return x if same(shape, x.shape) else view(Expand(shape), x)

    def regrouped(x: Tensor, stack: Shape) -> Tensor:
        return x if same(x.shape[:-2], stack) else view(Reshape((*stack, *x.shape[-2:])), x)

    def transposed(x: Tensor) -> Tensor:
        swap = Transpose((*range(x.rank - 2), x.rank - 1, x.rank - 2))
        if x.producer and isinstance(x.producer.op, Transpose) and x.producer.op == swap:
            return x.producer.inputs[0]
        return view(swap, x)

    scores = product.outputs[0]
    query, query_term = _before_term(product.inputs[0])
    transposed_key, key_term = _before_term(product.inputs[1])
    if key_term and (factor := _shrinking_factor(key_term)):  # a query is loaded once, and a key many times
        query_term, key_term = (query_term or Formula.input(0, query.dtype)).cast(F32) * factor, None
    factors = [
        regrouped(stacked(query, scores), last.outputs[0].shape[:-2]),
        _before_repeating(stacked(transposed(transposed_key), scores)),
        _before_repeating(stacked(last.inputs[1], last.outputs[0])),
    ]

    # Each mask is broadcast to the shape that the scores have at its step. All must now be broadcast to one shape.
    # That is the one with the most axes, as splitting an axis of a broadcast takes no copy.
    scoring, masks = _scoring(found)
    shape = max((own for _, own in masks), key=len, default=scores.shape)
    extras = [
        mask if _fits_both(mask, own, shape) else regrouped(view(Expand(own), mask), shape[:-2]) for mask, own in masks
    ]
    stack = None if same(shape[:-1], factors[0].shape[:-1]) else shape[:-2]

    # Masks that are worked out inside may need more blocks than those that are stored.
    assert isinstance(softmax.op.core, Softmax)
    zero_if_masked, zero_if_nan = softmax.op.core.zero_if_masked, isinstance(softmax.op, Fused)
    for formula, operands in (_with_masks_inside(scoring, extras, shape), (scoring, extras)):
        op = Attention(formula, key_term, zero_if_masked, zero_if_nan, bool(sinks), query_term, stack)
        inputs = factors + operands + ([sinks] if sinks else [])
        if merge_if_fits(device, last, with_store_of(last, op, inputs), [softmax, *reversed(steps), product]):
            return views
    return []


def _before_term(x: Tensor) -> tuple[Tensor, Formula | None]:
    """Return the tensor from which `x` follows element by element, and the formula by which it does."""
    node = x.producer
    if node and isinstance(node.op, Pointwise) and len(node.inputs) == 1:
        return node.inputs[0], node.op.formula
    return x, None


def _shrinking_factor(term: Formula) -> float | None:
    """Return the number by which the term multiplies, if that is all it does and nothing can overflow."""
    if term.op != "mul" or {arg.op for arg in term.args} != {"input", "constant"}:
        return None
    (factor,) = (arg.value for arg in term.args if arg.op == "constant")
    return factor if 1e-3 < factor <= 1 else None


def _scoring(found: _Found) -> tuple[Formula | None, list[tuple[Tensor, Shape]]]:
    """Return the formula between the product and the softmax, and its further operands with the shapes they meet."""
    own = Formula.input(0, found.product.inputs[0].dtype)
    scoring = own
    masks: list[tuple[Tensor, Shape]] = []
    for node in (found.product, *found.steps):
        if isinstance(node.op, Fused | Pointwise):
            further = node.inputs[2 if node is found.product else 1 :]
            terms = [Formula.input(1 + len(masks) + index, x.dtype) for index, x in enumerate(further)]
            scoring = node.op.formula.substitute(dict(enumerate([scoring, *terms])))
            masks += [(x, node.outputs[0].shape) for x in further]
    assert isinstance(found.softmax.op.core, Softmax)
    if term := found.softmax.op.core.term:
        scoring = term.substitute({0: scoring})
    return (None if scoring is own else scoring), masks


def _fits_both(mask: Tensor, a: Shape, b: Shape) -> bool:
    """Return whether the mask gives the same elements in order when broadcast to `a` and to `b`, of one size."""
    axes = len(list(dropwhile(lambda size: same(size, 1), mask.shape)))
    return mask.rank <= len(b) and (axes == 0 or same(a[-axes:], b[-axes:]))


def _before_repeating(x: Tensor) -> Tensor:
    """Skip the reshape after a broadcast, by which heads share their keys. That reshape would copy them."""
    if reshape := x.made_by(Reshape):
        (source,) = reshape.inputs
        if source.made_by(Expand) and same(source.shape[-2:], x.shape[-2:]):
            return source
    return x


def _with_masks_inside(
    scoring: Formula | None, extras: list[Tensor], shape: Shape
) -> tuple[Formula | None, list[Tensor]]:
    """Write into the formula each square mask that is made of smaller tensors, as a causal one is."""
    if scoring is None:
        return None, []
    operands: list[Tensor] = []

    def term(x: Tensor) -> Formula:
        mask = x.producer
        is_square = same(math.prod(x.shape[-2:]), math.prod(shape[-2:])) and x.rank >= 2
        if not (is_square and mask and isinstance(mask.op, Pointwise)):
            return operand_term(x, operands)
        has_square_input = any(same(each.spec.size, x.spec.size) and not each.made_by(Expand) for each in mask.inputs)
        if has_square_input or len(mask.op.formula.terms()) > _SHORT_FORMULA:
            return operand_term(x, operands)
        return with_operands(mask.op.formula, mask.inputs, {}, operands, first=1)

    return scoring.substitute(dict(enumerate(map(term, extras), start=1))), operands
