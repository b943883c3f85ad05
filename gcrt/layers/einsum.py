"""Einstein summation, as transposes and matrix products from left to right."""

import math
import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from ..compiler.builder import Builder
from ..compiler.nodes import Tensor
from ..core.errors import require
from ..core.types import broadcast_shapes

Label = str | int  # a letter, or an axis of the ellipsis counted from its end

_TERM = r"[A-Za-z]*(\.\.\.)?[A-Za-z]*"


class _Factor(NamedTuple):
    """A tensor with the label of each of its axes."""

    tensor: Tensor
    labels: list[Label]

    def sizes(self, labels: Sequence[Label]) -> list[int]:
        return [self.tensor.shape[self.labels.index(label)] for label in labels]


def einsum(b: Builder, equation: str, inputs: Sequence[Tensor]) -> Tensor:
    equation = "".join(equation.split())
    require(re.fullmatch(f"{_TERM}(,{_TERM})*(->{_TERM})?", equation), f"{equation!r} is no equation of Einsum")
    left, arrow, right = equation.partition("->")
    terms = left.split(",")
    require(len(terms) == len(inputs), f"{equation!r} has {len(terms)} terms for {len(inputs)} inputs")
    factors = [_Factor(x, _labels(term, x.rank)) for term, x in zip(terms, inputs)]

    uses = Counter(label for factor in factors for label in factor.labels)
    if not arrow:
        right = "..." + "".join(sorted(label for label in uses if isinstance(label, str) and uses[label] == 1))
    spread = sum(isinstance(label, int) for label in uses) if "..." in right else 0
    wanted = _labels(right, len(right.replace("...", "")) + spread)
    require(len(set(wanted)) == len(wanted) and set(wanted) <= set(uses), f"the result of {equation!r} is malformed")

    result, *others = (_diagonal(b, factor) for factor in factors)
    while others:
        factor = others.pop(0)
        result = _product(b, result, factor, {*wanted, *(label for later in others for label in later.labels)})
    return _ordered(b, _summed(b, result, wanted), wanted)


def _labels(term: str, rank: int) -> list[Label]:
    before, dots, after = term.partition("...")
    spread = rank - len(before) - len(after)
    require(spread >= 0 if dots else spread == 0, f"the term {term!r} does not fit {rank} axes")
    return [*before, *range(-spread, 0), *after]


def _ordered(b: Builder, factor: _Factor, labels: Sequence[Label]) -> Tensor:
    return b.transpose(factor.tensor, map(factor.labels.index, labels))


def _diagonal(b: Builder, factor: _Factor) -> _Factor:
    """Take the diagonal of the axes that share a label, so that each label occurs once."""
    x, labels = factor
    for label, count in Counter(labels).items():
        axes = [axis for axis, each in enumerate(labels) if each == label]
        if count == 1:
            continue
        size = x.shape[axes[0]]
        require(all(x.shape[axis] == size for axis in axes), f"the axes {label!r} of {x.shape} differ in size")
        rest = [axis for axis in range(x.rank) if axis not in axes]
        merged = b.reshape(b.transpose(x, [*rest, *axes]), [*(x.shape[axis] for axis in rest), size**count])
        x = b.slice(merged, {-1: slice(None, None, int(sum(size**power for power in range(count))))})
        labels = [*(labels[axis] for axis in rest), label]
    return _Factor(x, labels)


def _summed(b: Builder, factor: _Factor, kept: Collection[Label]) -> _Factor:
    """Sum over the axes whose labels are not `kept`."""
    axes = [axis for axis, label in enumerate(factor.labels) if label not in kept]
    return _Factor(b.reduce("sum", factor.tensor, axes, keep=False), [each for each in factor.labels if each in kept])


def _product(b: Builder, x: _Factor, y: _Factor, kept: set[Label]) -> _Factor:
    """Multiply two factors, and sum over the labels that are not `kept`."""
    x, y = _summed(b, x, {*kept, *y.labels}), _summed(b, y, {*kept, *x.labels})
    stack = [label for label in x.labels if label in y.labels and label in kept]
    inner = [label for label in x.labels if label not in kept]
    rows, columns = ([label for label in own.labels if label not in other.labels] for own, other in ((x, y), (y, x)))
    inner_sizes = broadcast_shapes([tuple(x.sizes(inner)), tuple(y.sizes(inner))])

    def matrices(factor: _Factor, own: list[Label]) -> Tensor:
        """Arrange a factor as (*stack, own, inner)."""
        whole = b.expand(_ordered(b, factor, stack + own + inner), inner_sizes)
        return b.reshape(whole, (*factor.sizes(stack), math.prod(factor.sizes(own)), math.prod(inner_sizes)))

    left, right = matrices(x, rows), b.move_axis(matrices(y, columns), -1, -2)
    product = b.matmul(left, right) if inner else b.apply("mul", left, right)
    shape = (*product.shape[:-2], *x.sizes(rows), *y.sizes(columns))
    return _Factor(b.reshape(product, shape), stack + rows + columns)
