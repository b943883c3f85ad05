"""The vocabulary in which translators of every format write graphs."""

import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from ..core.errors import UnsupportedError, require
from ..core.formula import Formula
from ..core.types import normalize_axis
from ..graph import ops
from ..graph.graph import Graph, Tensor, evaluate
from ..kernels.reduce import ReduceKind
from .importer import InputReader

_SMALL_INPUT = 64  # elements; shapes may depend on the values of an input up to this size


class Builder:
    def __init__(self, read_input: InputReader) -> None:
        self.graph = Graph()
        self.name = ""  # of the file's node that is being translated
        self._read_input = read_input
        self._known: dict[Tensor, np.ndarray] = {}

    def add(self, op: ops.Op, *inputs: Tensor) -> Tensor:
        return self.graph.add_node(self.name, op, *inputs)[0]

    def value(self, tensor: Tensor) -> np.ndarray:
        """The values of a tensor that decides a shape, worked out on the host."""

        def read(source: Tensor) -> np.ndarray:
            if source.spec.size > _SMALL_INPUT:
                raise UnsupportedError(
                    f"a shape depends on the values of the input {source.name!r}, which is too large for that"
                )
            return self._read_input(source.name)

        return evaluate(tensor, self._known, read)

    def ints(self, tensor: Tensor) -> list[int]:
        return [int(n) for n in self.value(tensor).reshape(-1)]

    def map(self, formula: Callable[..., Formula], *inputs: Tensor) -> Tensor:
        """An element-wise node: `formula` gets one term per input."""
        return self.add(ops.Pointwise(formula(*(Formula.input(i, t.dtype) for i, t in enumerate(inputs)))), *inputs)

    def apply(self, op: str, *inputs: Tensor) -> Tensor:
        """One row of the element-wise table."""
        return self.map(lambda first, *others: first.apply(op, *others), *inputs)

    def cast(self, x: Tensor, dtype: np.dtype) -> Tensor:
        return x if x.dtype == dtype else self.map(lambda x: x.cast(dtype), x)

    def reshape(self, x: Tensor, shape: Iterable[int]) -> Tensor:
        """One size may be -1."""
        shape = tuple(shape)
        if -1 in shape:
            known = -math.prod(shape)
            require(
                shape.count(-1) == 1 and known > 0 and x.spec.size % known == 0, f"cannot reshape {x.shape} to {shape}"
            )
            shape = tuple(x.spec.size // known if n == -1 else n for n in shape)
        return x if shape == x.shape else self.add(ops.Reshape(shape), x)

    def transpose(self, x: Tensor, order: Iterable[int]) -> Tensor:
        order = tuple(normalize_axis(axis, x.rank) for axis in order)
        return x if order == tuple(range(x.rank)) else self.add(ops.Transpose(order), x)

    def squeeze(self, x: Tensor, axes: Iterable[int]) -> Tensor:
        axes = {normalize_axis(axis, x.rank) for axis in axes}
        require(all(x.shape[axis] == 1 for axis in axes), f"cannot squeeze the axes {sorted(axes)} of {x.shape}")
        return self.reshape(x, (n for axis, n in enumerate(x.shape) if axis not in axes))

    def unsqueeze(self, x: Tensor, axes: Sequence[int]) -> Tensor:
        shape = list(x.shape)
        for axis in sorted(normalize_axis(axis, x.rank + len(axes)) for axis in axes):
            shape.insert(axis, 1)
        return self.reshape(x, shape)

    def concat(self, inputs: Sequence[Tensor], axis: int) -> Tensor:
        return self.add(ops.Concat(normalize_axis(axis, inputs[0].rank)), *inputs)

    def reduce(self, kind: ReduceKind, x: Tensor, axes: Iterable[int], keep: bool = True) -> Tensor:
        axes = tuple(sorted({normalize_axis(axis, x.rank) for axis in axes}))
        result = self.add(ops.Reduce(kind, axes), x)
        return result if keep else self.squeeze(result, axes)

    def matmul(self, a: Tensor, b: Tensor) -> Tensor:
        """As `numpy.matmul`, vectors included."""
        product = self.add(
            ops.MatMul(), self.unsqueeze(a, [0]) if a.rank == 1 else a, self.unsqueeze(b, [1]) if b.rank == 1 else b
        )
        return self.squeeze(product, [-2] * (a.rank == 1) + [-1] * (b.rank == 1))
