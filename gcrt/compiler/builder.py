"""Adds operators to a graph, with NumPy's conventions. Layers and translators are written over it."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import accumulate

import numpy as np

from ..core import sampling
from ..core.errors import UnsupportedError, blame, require
from ..core.formula import Formula
from ..core.sampling import PadMode, Taps
from ..core.types import BOOL, F32, I32, I64, Spec, broadcast_shapes, normalize_axis
from ..kernels.gather import out_of_range
from ..kernels.reduce import ReduceKind
from . import ops
from .graph import Graph
from .nodes import Tensor, constant, evaluate
from .size_limits import HostBudget, require_reasonable

InputReader = Callable[[str], np.ndarray]

SMALL_INPUT = 64  # elements; shapes may depend on the values of an input up to this size
_TABLE_COST = 4  # in elements of the host's budget, per entry


def _refuse_input(name: str) -> np.ndarray:
    raise UnsupportedError(f"no shape can depend on the values of the input {name!r}")


class Builder:
    """Methods take axes from either end, and add no node where nothing would change."""

    def __init__(self, read_input: InputReader = _refuse_input, graph: Graph | None = None, name: str = "") -> None:
        self.graph = graph or Graph()
        self.name = name  # of the layer, or the file's node, that is being built
        self._read_input = read_input
        self._known: dict[Tensor, np.ndarray] = {}
        self._foldable: set[Tensor] = set()
        self._budget = HostBudget()

    # Nodes and values

    def input(self, name: str, spec: Spec) -> Tensor:
        with blame(f"input {name!r}"):
            self.require_fits(spec)
        return self.graph.add_input(name, spec)

    def add(self, op: ops.Op, *inputs: Tensor) -> Tensor:
        return self.add_all(op, *inputs)[0]

    def add_all(self, op: ops.Op, *inputs: Tensor) -> list[Tensor]:
        """An empty tensor is a constant, so no kernel ever meets one."""
        inputs = tuple(map(_settled, inputs))
        outputs = self.graph.add_node(self.name, op, *inputs)
        self._budget.credit(inputs)
        for tensor in outputs:
            self.require_fits(tensor.spec)
        if not any(tensor.spec.size for tensor in outputs):
            self.graph.nodes().pop()
        elif all(map(self.is_constant, inputs)):
            self._budget.charge(op, inputs, outputs)
            self._foldable.update(outputs)
        return list(map(_settled, outputs))

    def require_fits(self, spec: Spec) -> None:
        require_reasonable(spec)

    def is_constant(self, tensor: Tensor) -> bool:
        """Whether no input of the graph decides its values."""
        return tensor.value is not None or tensor in self._foldable

    def value(self, tensor: Tensor) -> np.ndarray:
        """The values of a tensor that decides a shape, worked out on the host."""
        pending = [tensor]
        seen = set()
        sources = []
        while pending:
            top = pending.pop()
            if top not in seen and top not in self._known and not self.is_constant(top):
                seen.add(top)
                if top.producer:
                    pending += top.producer.inputs
                elif top.spec.size > SMALL_INPUT:
                    raise UnsupportedError(
                        f"a shape or a branch depends on the values of the input {top.name!r}; that works only for "
                        f"inputs of up to {SMALL_INPUT} elements. Export the model with that shape fixed"
                    )
                sources.append(top)
        for node in dict.fromkeys(source.producer for source in sources if source.producer):
            self._budget.charge(node.op, node.inputs, node.outputs)
        return evaluate(tensor, self._known, lambda source: self._read_input(source.name))

    def numbers(self, tensor: Tensor) -> list[float]:
        """A short list, such as one number per axis."""
        require(tensor.spec.size <= 1 << 16, f"expected a short list, not {tensor.name!r} of shape {tensor.shape}")
        require(tensor.dtype.kind in "biuf", f"expected numbers, not {tensor.name!r} of type {tensor.dtype}")
        return self.value(tensor).reshape(-1).tolist()

    def ints(self, tensor: Tensor) -> list[int]:
        numbers = self.numbers(tensor)
        require(all(map(math.isfinite, numbers)), f"expected integers, not {numbers}")
        return list(map(int, numbers))

    def scalar(self, tensor: Tensor) -> float:
        require(tensor.spec.size == 1, f"expected one number, not {tensor.name!r} of shape {tensor.shape}")
        return self.numbers(tensor)[0]

    def integer(self, tensor: Tensor) -> int:
        self.scalar(tensor)
        return self.ints(tensor)[0]

    def iota(self, count: int, dtype: np.dtype) -> Tensor:
        """0, 1, ... count - 1"""
        return self.cast(self.cumsum(self.full([count], 1, I32), 0, exclusive=True), dtype)

    def full(self, shape: Iterable[int], value: float, dtype: np.dtype) -> Tensor:
        return self.expand(constant(value, dtype), shape)

    # Element by element

    def map(self, formula: Callable[..., Formula], *inputs: Tensor) -> Tensor:
        """An element-wise node: `formula` gets one term per input."""
        terms = [Formula.input(index, tensor.dtype) for index, tensor in enumerate(inputs)]
        return self.add(ops.Pointwise(formula(*terms)), *inputs)

    def apply(self, op: str, *inputs: Tensor) -> Tensor:
        """One row of the element-wise table."""
        return self.map(lambda first, *others: first.apply(op, *others), *inputs)

    def cast(self, x: Tensor, dtype: np.dtype) -> Tensor:
        return x if x.dtype == dtype else self.map(lambda x: x.cast(dtype), x)

    def along(self, vector: Tensor, axis: int, x: Tensor) -> Tensor:
        """`vector` shaped to broadcast along `axis` of x."""
        axis = normalize_axis(axis, x.rank)
        require(
            vector.spec.size == x.shape[axis], f"{vector.shape} is not one value for each of axis {axis} of {x.shape}"
        )
        return self.reshape(vector, (x.shape[axis], *(1,) * (x.rank - axis - 1)))

    # Views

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

    def move_axis(self, x: Tensor, source: int, target: int) -> Tensor:
        order = list(range(x.rank))
        order.insert(normalize_axis(target, x.rank), order.pop(normalize_axis(source, x.rank)))
        return self.transpose(x, order)

    def squeeze(self, x: Tensor, axes: Iterable[int]) -> Tensor:
        axes = _axes(x, axes)
        require(all(x.shape[axis] == 1 for axis in axes), f"cannot squeeze the axes {list(axes)} of {x.shape}")
        return self.reshape(x, (n for axis, n in enumerate(x.shape) if axis not in axes))

    def unsqueeze(self, x: Tensor, axes: Sequence[int]) -> Tensor:
        shape = list(x.shape)
        for axis in sorted(normalize_axis(axis, x.rank + len(axes)) for axis in axes):
            shape.insert(axis, 1)
        return self.reshape(x, shape)

    def expand(self, x: Tensor, shape: Iterable[int]) -> Tensor:
        """Broadcast x and `shape` against each other."""
        shape = tuple(shape)
        require(min(shape, default=0) >= 0, f"the shape {shape} has a negative size")
        self.require_fits(x.spec._replace(shape=shape))
        shape = broadcast_shapes([x.shape, shape])
        return x if shape == x.shape else self.add(ops.Expand(shape), x)

    def tile(self, x: Tensor, repeats: Sequence[int]) -> Tensor:
        require(len(repeats) == x.rank, f"{list(repeats)} is not one count for each axis of {x.shape}")
        with_copy_axes = self.unsqueeze(x, range(0, 2 * x.rank, 2))  # one before each axis
        copies = self.expand(with_copy_axes, [size for count in repeats for size in (count, 1)])
        return self.reshape(copies, (r * n for r, n in zip(repeats, x.shape)))

    def slice(self, x: Tensor, slices: Mapping[int, slice]) -> Tensor:
        """Python's slices, by axis."""
        whole = [range(n) for n in x.shape]
        ranges = list(whole)
        for axis, part in slices.items():
            require(part.step != 0, "the step of a slice cannot be 0")
            axis = normalize_axis(axis, x.rank)
            ranges[axis] = whole[axis][part]
        return x if ranges == whole else self.add(ops.Slice(tuple(ranges)), x)

    def split(self, x: Tensor, axis: int, sizes: Sequence[int]) -> list[Tensor]:
        extent = x.shape[normalize_axis(axis, x.rank)]
        require(min(sizes, default=0) >= 0 and sum(sizes) == extent, f"cannot split a size of {extent} into {sizes}")
        return [self.slice(x, {axis: slice(end - n, end)}) for n, end in zip(sizes, accumulate(sizes))]

    def concat(self, inputs: Sequence[Tensor], axis: int) -> Tensor:
        """Empty inputs count for nothing."""
        inputs = [x for x in inputs if x.spec.size] or inputs
        op = ops.Concat(normalize_axis(axis, inputs[0].rank))
        return inputs[0] if len(inputs) == 1 else self.add(op, *inputs)

    # Tables and indices

    def pad(
        self,
        x: Tensor,
        before: Sequence[int],
        after: Sequence[int],
        mode: PadMode = "constant",
        value: float | Tensor = 0,
    ) -> Tensor:
        """As `numpy.pad`. A negative amount first cuts that much off."""
        require(len(before) == len(after) == x.rank, f"{before} and {after} are not one amount per axis of {x.shape}")
        shape = list(map(sum, zip(before, x.shape, after)))
        require(min(shape, default=0) >= 0, f"cannot cut {before} and {after} off {x.shape}")
        cuts = (slice(max(-first, 0), last if last < 0 else None) for first, last in zip(before, after))
        x = self.slice(x, dict(enumerate(cuts)))
        before = tuple(min(max(first, 0), n) for first, n in zip(before, shape))
        after = tuple(n - first - kept for n, first, kept in zip(shape, before, x.shape))
        if not any(before + after):
            return x
        if isinstance(value, Tensor) and mode == "constant" and not self.is_constant(value):
            inside = self.pad(self.full(x.shape, True, BOOL), before, after)
            return self.apply("select", self.pad(x, before, after), self.reshape(value, ()), inside)
        fill = 0.0
        if mode == "constant":
            fill = self.scalar(value) if isinstance(value, Tensor) else value
        entries = sum(first + n + last for first, n, last in zip(before, x.shape, after) if first or last)
        self._budget.spend(_TABLE_COST * entries, f"padding {x.shape} by {before} and {after}")
        return self.add(ops.Pad(before, after, mode, _element(fill, x.dtype)), x)

    def resample(self, x: Tensor, taps: Mapping[int, Taps], fill: float = 0) -> Tensor:
        """`taps` come from core/sampling.py. Integers under float weights become float32, for the caller to round."""
        self._budget.spend(_TABLE_COST * sum(table.indices.size for table in taps.values()), "a table of indices")
        return self.add(ops.Resample(taps, _element(fill, x.dtype)), x) if taps else x

    def gather(self, x: Tensor, indices: Tensor, axis: int = 0, batch_axes: int = 0) -> Tensor:
        """As `numpy.take`, separately for each of the `batch_axes` that x and `indices` start with."""
        axis = normalize_axis(axis, x.rank)
        if batch_axes or not self.is_constant(indices) or self.is_constant(x) or indices.dtype.kind not in "iu":
            return self.add(ops.Gather(axis, batch_axes), x, self.unsqueeze(indices, [-1]))
        size = x.shape[axis]
        places = self.value(indices).reshape(-1).astype(I64)
        wrong = places[(places < -size) | (places >= size)]
        require(not wrong.size, f"{out_of_range((size,))}: {wrong[:1]}")
        places = np.where(places < 0, places + size, places)
        step = int(places[1] - places[0]) if places.size > 1 else 1
        if places.size and step > 0 and (np.diff(places) == step).all():
            picked = self.slice(x, {axis: slice(int(places[0]), int(places[-1]) + 1, step)})
        else:
            picked = self.resample(x, {axis: sampling.nearest(places, size)})
        return self.reshape(picked, (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))

    def gather_nd(self, x: Tensor, indices: Tensor, batch_axes: int = 0) -> Tensor:
        """The last axis of `indices` holds one index for each of the axes of x that follow the `batch_axes`."""
        return self.add(ops.Gather(batch_axes, batch_axes), x, indices)

    def gather_elements(self, x: Tensor, indices: Tensor, axis: int) -> Tensor:
        """As `numpy.take_along_axis`; on its other axes x may be the larger."""
        axis = normalize_axis(axis, x.rank)
        require(x.rank == indices.rank, f"the indices {indices.shape} must have the rank of {x.shape}")
        x = self.slice(x, {i: slice(n) for i, n in enumerate(indices.shape) if i != axis})
        rows = self.gather(self.move_axis(x, axis, -1), self.move_axis(indices, axis, -1), -1, x.rank - 1)
        return self.move_axis(rows, -1, axis)

    def top_k(self, x: Tensor, count: int, axis: int = -1, largest: bool = True) -> list[Tensor]:
        """Values and int64 indices."""
        return self.add_all(ops.TopK(normalize_axis(axis, x.rank), count, largest), x)

    def arg_extreme(self, x: Tensor, axis: int, largest: bool = True, last: bool = False, keep: bool = True) -> Tensor:
        """The int64 index of the first or `last` largest or smallest element."""
        result = self.add(ops.ArgExtreme(normalize_axis(axis, x.rank), largest, last), x)
        return result if keep else self.squeeze(result, [axis])

    # Sums

    def reduce(
        self,
        kind: ReduceKind,
        x: Tensor,
        axes: Iterable[int],
        keep: bool = True,
        term: Callable[[Formula], Formula] | None = None,
    ) -> Tensor:
        """`term` is applied to each element first."""
        axes = _axes(x, axes)
        formula = term(Formula.input(0, x.dtype)) if term else None
        if all(x.shape[axis] == 1 for axis in axes):
            result = self.map(term, x) if term else x
        else:
            checked = (formula or x).dtype == I64 and kind not in ("min", "max")
            result = self.add(ops.Reduce(kind, axes, formula, checked), x)
        return result if keep else self.squeeze(result, axes)

    def cumsum(self, x: Tensor, axis: int, exclusive: bool = False, reverse: bool = False) -> Tensor:
        axis = normalize_axis(axis, x.rank)
        direction = {axis: slice(None, None, -1 if reverse else 1)}
        return self.slice(self.add(ops.CumSum(axis, exclusive, x.dtype == I64), self.slice(x, direction)), direction)

    def normalize(self, x: Tensor, axes: Iterable[int], epsilon: float, centre: bool = True) -> Tensor:
        return self.add(ops.Normalize(_axes(x, axes), epsilon, centre), x)

    def matmul(self, a: Tensor, b: Tensor, multiply: Callable[[Tensor, Tensor], Tensor] | None = None) -> Tensor:
        """As `numpy.matmul`, vectors included. `multiply` takes matrices, in place of `ops.MatMul`."""
        left = self.unsqueeze(a, [0]) if a.rank == 1 else a
        right = self.unsqueeze(b, [1]) if b.rank == 1 else b
        product = multiply(left, right) if multiply else self.unwrapped(partial(self.add, ops.MatMul()), left, right)
        added_axes = [axis for axis, factor in ((-2, a), (-1, b)) if factor.rank == 1]
        return self.squeeze(product, added_axes)

    def unwrapped(self, compute: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
        """For a kernel whose integers wrap at 32 bits: the same sum in floats tells whether an int64 result did."""
        result = compute(*inputs)
        if result.dtype != I64 or self.is_constant(result):
            return result

        def restore(low: Formula, estimate: Formula) -> Formula:
            wraps = ((estimate - low.cast(F32)) / 2.0**32).apply("round").cast(I64)
            return low + wraps * 65536 * 65536  # the GPU's product faults unless there are none

        return self.map(restore, result, compute(*(self.cast(x, F32) for x in inputs)))


def _axes(x: Tensor, axes: Iterable[int]) -> tuple[int, ...]:
    return tuple(sorted({normalize_axis(axis, x.rank) for axis in axes}))


def _element(value: float, dtype: np.dtype) -> float:
    return Formula.constant(value, dtype).value


def _settled(tensor: Tensor) -> Tensor:
    empty = tensor.value is None and not tensor.spec.size
    return constant(np.empty(tensor.shape, tensor.dtype), name=tensor.name) if empty else tensor
