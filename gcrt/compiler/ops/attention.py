"""Two matrix products and the softmax between them, as one kernel."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ...core.formula import Formula
from ...core.layout import Layout
from ...core.sizes import now
from ...core.types import BOOL, F32, I32, Shape, Spec, broadcast_shapes
from ...gl.limits import Device
from ...kernels.operand import Operand
from ...kernels.products.attention import WEIGHTLESS, attention, reach
from ...kernels.products.problems import Attending
from ...runtime.kernel import GCKernel
from ...runtime.storage import View
from .op import Example, Op, last_axis, sample, wide
from .reductions import Softmax


@dataclass(frozen=True)
class Attention(Op):
    """Attention over queries (..., M, D), keys (..., N, D) and values (..., N, E). Further inputs go to `scoring`.

    The leading axes of keys and values are those of the queries under any shape, so that heads can share them.
    """

    scoring: Formula | None = None
    key_term: Formula | None = None  # applied to each element of the keys first
    zero_if_masked: bool = False  # as in `Softmax`
    zero_if_nan: bool = False  # a probability that is NaN counts as 0
    has_sinks: bool = False  # the last input (..., M, 1) is one more score of each query, which has no value
    query_term: Formula | None = None
    stack: Shape | None = None  # the leading axes as the further inputs see them, if not as the queries do
    bound: float = 0.0  # if not 0, the operands of `scoring` are followed by their `Reach` under this bound

    sliced_axis = last_axis

    def infer(self, query: Spec, key: Spec, value: Spec, *extras: Spec) -> Spec:
        return Spec((*query.shape[:-1], value.shape[-1]), value.dtype)

    def reference(self, query: np.ndarray, key: np.ndarray, value: np.ndarray, *extras: np.ndarray) -> np.ndarray:
        query = self.query_term.evaluate(query) if self.query_term else query
        shape = query.shape[:-1]
        query = query.reshape(*now(self.stack or query.shape[:-2]), *query.shape[-2:])
        key = self.key_term.evaluate(key) if self.key_term else key
        key, value = (wide(x).reshape(*query.shape[:-2], *x.shape[-2:]) for x in (key, value))
        scores = (wide(query) @ key.swapaxes(-1, -2)).astype(query.dtype)
        scores = self.scoring.evaluate(scores, *extras) if self.scoring else scores
        scores = np.concatenate([scores, extras[-1]], -1) if self.has_sinks else scores
        shares = Softmax((query.ndim - 1,), zero_if_masked=self.zero_if_masked).reference(scores)[..., : key.shape[-2]]
        result = (np.where(np.isnan(shares), 0, shares) if self.zero_if_nan else shares) @ value
        return result.reshape(*shape, value.shape[-1])

    def constant_layout(self, index: int, shape: Shape) -> Layout:
        """Slice a mask along the queries, so that the elements of four queries are one load."""
        is_mask = self.scoring and 3 <= index < 3 + max(self.scoring.inputs())
        return Layout.dense(shape, len(shape) - 2 if is_mask and len(shape) > 1 and shape[-2] >= 4 else None)

    def lower(self, device: Device, inputs: Sequence[View], outputs: Sequence[Operand]) -> list[GCKernel]:
        query, key, value, *extras = inputs
        sinks = Operand(extras.pop()) if self.has_sinks else None
        rows = (*(self.stack or query.shape[:-2]), query.shape[-2])
        keys_reached = Operand(extras.pop().broadcast_to((*rows, 2))) if self.bound else None
        scores = Operand(View.scratch((*rows, key.shape[-2]), F32))
        if self.scoring:
            scores = scores.before_store(self.scoring, *extras)
        operands = (Operand(query, self.query_term), Operand(key, self.key_term), Operand(value), scores, outputs[0])
        problem = Attending(*operands, self.zero_if_masked, self.zero_if_nan, sinks, keys_reached, self.bound)
        return attention(device, problem)

    @classmethod
    def examples(cls) -> Iterator[Example]:
        product = Formula.input(0)
        yield Example(cls(product * 0.3), [sample(2, 7, 6), sample(2, 150, 6), sample(2, 150, 10)])
        yield Example(cls(key_term=product * 0.5), [sample(1, 6, 1, 8), sample(1, 2, 3, 9, 8), sample(2, 3, 9, 8)])
        sunk = [sample(2, 3, 4), sample(2, 70, 4), sample(2, 70, 6), 4 + sample(2, 3, 1)]
        yield Example(cls(has_sinks=True), sunk, [1, 2, 3])
        masked = cls(product.apply("select", -math.inf, Formula.input(1, BOOL)), zero_if_masked=True)
        keys = sample(70, 4)
        yield Example(masked, [sample(5, 4), keys, 2 * keys, np.tri(5, 70, -1, bool)], [1, 2, 3])
        window, (mask,), _ = next(Reach.examples())
        assert isinstance(window, Reach)
        skipping = cls(window.scoring, query_term=product * 0.5, bound=window.bound)
        inputs = [sample(37, 8), sample(70, 8), sample(70, 12), mask, window.reference(mask)]
        yield Example(skipping, inputs, [1, 2, 3, 4])


@dataclass(frozen=True)
class Reach(Op):
    """The range of keys that may have a weight, as a first and an end, for each row (..., M) of an attention's scores.

    The inputs are those of `scoring` beside the products. It must only rise or only fall with a product.
    The result holds while no product is larger than `bound`.
    """

    scoring: Formula
    bound: float

    def infer(self, *masks: Spec) -> Spec:
        return Spec((*broadcast_shapes(mask.shape for mask in masks)[:-1], 2), I32)

    def reference(self, *masks: np.ndarray) -> np.ndarray:
        a, b = (self.scoring.evaluate(np.array(product, F32), *masks) for product in (-self.bound, self.bound))
        least_top = np.minimum(a, b).max(-1, keepdims=True)
        with np.errstate(all="ignore"):
            counts = ~(least_top - np.maximum(a, b) > WEIGHTLESS)
        return np.stack([counts.argmax(-1), counts.shape[-1] - counts[..., ::-1].argmax(-1)], -1).astype(I32)

    def lower(self, device: Device, inputs: Sequence[View], outputs: Sequence[Operand]) -> list[GCKernel]:
        scores = Operand(View.scratch(broadcast_shapes(mask.shape for mask in inputs), F32))
        return reach(device, scores.before_store(self.scoring, *inputs), outputs[0], self.bound)

    @classmethod
    def examples(cls) -> Iterator[Example]:
        window = np.tri(37, 70, 33, F32) - np.tri(37, 70, 9, F32)
        yield Example(cls(Formula.input(0) * 0.25 + Formula.input(1), 100.0), [(window - 1) * 1e4])
