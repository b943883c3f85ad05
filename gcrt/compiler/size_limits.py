"""Limits that stop a small file from asking for absurd memory or time. They need only shapes."""

import math
from collections.abc import Sequence

from ..core.errors import UnsupportedError
from ..core.sizes import hint, larger
from ..core.types import Spec
from . import ops
from .nodes import Tensor

MAX_RANK = 16
MAX_TENSOR_BYTES = 2 << 30
HOST_ELEMENTS = 1 << 27  # computed on the host in all, beyond the allowance for weights
ELEMENTS_PER_WEIGHT = 16
_PRODUCTS_PER_ELEMENT = 64  # a matrix product does so many for the cost of one element of any other work


def require_reasonable(spec: Spec) -> None:
    if len(spec.shape) > MAX_RANK:
        raise UnsupportedError(f"a tensor has {len(spec.shape)} axes; the limit is {MAX_RANK}")
    # An empty tensor counts by its other sizes, which later operators may bring to life.
    size = math.prod(larger(n, 1) for n in spec.shape) * min(spec.dtype.itemsize, 4)
    if size > MAX_TENSOR_BYTES:
        raise UnsupportedError(
            f"a {spec.dtype} tensor of shape {spec.shape} is too large; the limit is {MAX_TENSOR_BYTES >> 30} GiB"
        )


class HostBudget:
    """The work that the host may spend on constants and shapes. It grows with the weights that the file holds."""

    def __init__(self) -> None:
        self._left = HOST_ELEMENTS
        self._weights: set[Tensor] = set()

    def credit(self, tensors: Sequence[Tensor]) -> None:
        for tensor in tensors:
            if tensor.value is not None and tensor not in self._weights:
                self._weights.add(tensor)
                self._left += ELEMENTS_PER_WEIGHT * tensor.spec.size

    def charge(self, op: ops.Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        size = sum(tensor.spec.size for tensor in outputs)
        cost = (
            max(size, *(tensor.spec.size for tensor in inputs)) + size * _products(op, inputs) // _PRODUCTS_PER_ELEMENT
        )
        self.spend(hint(cost), f"working out a constant of shape {outputs[0].shape}")

    def spend(self, elements: int, job: str) -> None:
        self._left -= elements
        if self._left < 0:
            raise UnsupportedError(
                f"{job} is too large a job for the host: the limit for a model is "
                f"{HOST_ELEMENTS:,} elements, plus {ELEMENTS_PER_WEIGHT} for each weight met so far"
            )


def _products(op: ops.Op, inputs: Sequence[Tensor]) -> int:
    """Return the cost of one output element, in products. Each tap of a window costs as much as a whole element."""
    if isinstance(op, ops.MatMul):
        return inputs[0].shape[-1]
    if isinstance(op, ops.Recurrent):
        return op.cell.gates * inputs[1].shape[3]
    if isinstance(op, ops.Conv):
        return inputs[1].spec.size // max(inputs[1].shape[0], 1)
    if isinstance(op, ops.Pool):
        return _PRODUCTS_PER_ELEMENT * op.sliding.taps
    return _PRODUCTS_PER_ELEMENT * op.size * len(op.axes) if isinstance(op, ops.LRN) else 0
