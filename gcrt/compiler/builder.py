"""Adds operators to a graph, with NumPy's conventions. Layers and translators are written over it."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import accumulate

import numpy as np

from ..core import sampling
from ..core.elementwise import Operation
from ..core.errors import blame, require
from ..core.formula import Formula
from ..core.sampling import AnyTaps, PadMode
from ..core.sizes import Dim, MustBeFixed, capacity, hint, is_live, same, settled
from ..core.spans import Span
from ..core.tables import Table
from ..core.types import BOOL, F32, I32, I64, Spec, broadcast_shapes, normalize_axis
from ..kernels.movement.gather import out_of_range
from ..kernels.reductions.reduce import ReduceKind
from . import ops
from .graph import Graph
from .host_values import HostValues, InputReader, of_elements, refuse_input
from .nodes import Node, Tensor, constant
from .shape_arithmetic import whole
from .size_limits import require_reasonable

_TABLE_COST = 4  # in elements of the host's budget, per entry
_LONGEST_COUNTED = 4096  # on the host, for each new size


class Pause(Exception):
    """The signal to end the graph here. The node is translated again, in the next graph, once `tensors` are known."""

    def __init__(self, tensors: list[Tensor]) -> None:
        self.tensors = tensors


class Builder:
    """A graph under construction. Methods take axes from either end, and add no node where nothing would change."""

    def __init__(self, read_input: InputReader = refuse_input, graph: Graph | None = None, name: str = "") -> None:
        self.graph = graph or Graph()
        self.name = name  # of the layer, or the file's node, that is being built
        self.host = HostValues(read_input)
        self.pauses = 0  # the calls of `read_back` for the present node
        self.resumed: dict[int, list[Tensor]] = {}  # what earlier graphs computed for each of those calls
        self._budget = self.host.budget

    # Nodes and values

    def input(self, name: str, spec: Spec) -> Tensor:
        with blame(f"input {name!r}"):
            self.require_fits(spec)
        return self.graph.add_input(name, spec)

    def add(self, op: ops.Op, *inputs: Tensor) -> Tensor:
        return self.add_all(op, *inputs)[0]

    def add_all(self, op: ops.Op, *inputs: Tensor) -> list[Tensor]:
        """Add a node, and return all its results. Empty results become constants, so that no kernel meets one."""
        inputs = tuple(map(_settled, inputs))
        self.graph.work_on(self.name)
        outputs = self.graph.add_node(self.name, op, *inputs)
        self._budget.credit(inputs)
        for tensor in outputs:
            self.require_fits(tensor.spec)
        node = self.graph.nodes()[-1]
        if not any(tensor.spec.size for tensor in outputs):
            self.graph.nodes().pop()
        elif any(not x.spec.size for x in inputs) and node.is_live:
            raise MustBeFixed  # only folding can compute from an empty input, and it needs fixed sizes
        elif shapes := self.host.note(node):  # the host has worked the results out
            self.graph.nodes().pop()
            outputs = shapes
        return list(map(_settled, outputs))

    def adopt(self, tensor: Tensor, nodes: Sequence[Node]) -> Tensor:
        """Take over a constant of another graph, with the `nodes` that derive it."""
        for node in nodes:
            if not self.is_constant(node.outputs[0]):
                self.graph.nodes().append(node)
                self._budget.credit(node.inputs)
                self.host.note(node)
        return tensor

    def require_fits(self, spec: Spec) -> None:
        """Raise if a tensor is too large. A subclass may set other limits."""
        require_reasonable(spec)

    def is_constant(self, tensor: Tensor) -> bool:
        return self.host.is_constant(tensor)

    def value(self, tensor: Tensor) -> np.ndarray:
        """Return a tensor's values. Unless it is a constant, the plan then serves only runs with these values."""
        return self.host.value(tensor)

    def numbers(self, tensor: Tensor) -> list[float]:
        """Return the elements of a short tensor that decides a shape. Any of them may vary from run to run."""
        require(tensor.spec.size <= 1 << 16, f"expected a short list, not {tensor.name!r} of shape {tensor.shape}")
        require(tensor.dtype.kind in "biuf", f"expected numbers, not {tensor.name!r} of type {tensor.dtype}")
        return list(map(settled, self.host.elements(tensor).flat))

    def ints(self, tensor: Tensor) -> list[Dim]:
        numbers = self.numbers(tensor)
        require(all(math.isfinite(hint(number)) for number in numbers), f"expected integers, not {numbers}")
        return list(map(whole, numbers))

    def scalar(self, tensor: Tensor) -> float:
        _require_one_number(tensor)
        return self.numbers(tensor)[0]

    def integer(self, tensor: Tensor) -> Dim:
        _require_one_number(tensor)
        return self.ints(tensor)[0]

    def read_back(self, compute: Callable[[], list[Tensor]]) -> tuple[Dim, list[Tensor]]:
        """Return a size that depends on data, and the tensors that are needed along with it.

        `compute` adds the nodes, and returns that size as a tensor and then the others. If only the GPU can compute the
        size, this raises `Pause`.
        """
        self.pauses += 1
        tensors = self.resumed.get(self.pauses) or compute()
        if self.pauses not in self.resumed and not self.is_constant(tensors[0]):
            raise Pause(tensors)
        count = self.integer(tensors[0])
        capacity(count)  # for its guard
        return count, tensors[1:]

    def sizes(self, sizes: Sequence[Dim] | Dim, dtype: np.dtype) -> Tensor:
        """Return a shape, or one size, as a tensor."""
        return of_elements(sizes, dtype, self.name)

    def table(self, table: Table) -> Tensor:
        self.require_fits(table.spec)
        self._budget.spend(hint(table.spec.size), f"a table of shape {table.spec.shape}")
        return _settled(Tensor(self.name, *table.spec, table=table))

    def iota(self, count: Dim, dtype: np.dtype) -> Tensor:
        """Return the numbers from 0 to `count` - 1."""
        if is_live(count) and hint(count) <= _LONGEST_COUNTED:
            return self.table(Table.counting(count, dtype))
        return self.cast(self.cumsum(self.full([count], 1, I32), 0, exclusive=True), dtype)

    def full(self, shape: Iterable[Dim], value: float, dtype: np.dtype) -> Tensor:
        return self.expand(constant(value, dtype), shape)

    # Element by element

    def map(self, formula: Callable[..., Formula], *inputs: Tensor) -> Tensor:
        """Add an element-wise node. `formula` is called with one term for each input."""
        terms = [Formula.input(index, tensor.dtype) for index, tensor in enumerate(inputs)]
        return self.add(ops.Pointwise(formula(*terms)), *inputs)

    def apply(self, op: Operation, *inputs: Tensor) -> Tensor:
        """Add a node for one row of the element-wise table."""
        return self.map(lambda first, *others: first.apply(op, *others), *inputs)

    def cast(self, x: Tensor, dtype: np.dtype) -> Tensor:
        return x if x.dtype == dtype else self.map(lambda x: x.cast(dtype), x)

    def along(self, vector: Tensor, axis: int, x: Tensor) -> Tensor:
        """Reshape `vector` so that it broadcasts along `axis` of x."""
        axis = normalize_axis(axis, x.rank)
        require(
            vector.spec.size == x.shape[axis], f"{vector.shape} is not one value for each of axis {axis} of {x.shape}"
        )
        return self.reshape(vector, (x.shape[axis], *(1,) * (x.rank - axis - 1)))

    # Views

    def reshape(self, x: Tensor, shape: Iterable[Dim]) -> Tensor:
        """Give x another shape, in which one size may be -1."""
        shape = tuple(shape)
        if -1 in shape:
            known = -math.prod(shape)
            require(
                shape.count(-1) == 1 and known > 0 and x.spec.size % known == 0, f"cannot reshape {x.shape} to {shape}"
            )
            shape = tuple(x.spec.size // known if n == -1 else n for n in shape)
        return x if same(shape, x.shape) else self.add(ops.Reshape(shape), x)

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

    def expand(self, x: Tensor, shape: Iterable[Dim]) -> Tensor:
        """Broadcast x and `shape` against each other."""
        shape = tuple(shape)
        require(all(n >= 0 for n in shape), f"the shape {shape} has a negative size")
        self.require_fits(x.spec._replace(shape=shape))
        shape = broadcast_shapes([x.shape, shape])
        return x if same(shape, x.shape) else self.add(ops.Expand(shape), x)

    def tile(self, x: Tensor, repeats: Sequence[Dim]) -> Tensor:
        require(len(repeats) == x.rank, f"{list(repeats)} is not one count for each axis of {x.shape}")
        with_copy_axes = self.unsqueeze(x, range(0, 2 * x.rank, 2))  # one before each axis
        copies = self.expand(with_copy_axes, [size for count in repeats for size in (count, 1)])
        return self.reshape(copies, (r * n for r, n in zip(repeats, x.shape)))

    def slice(self, x: Tensor, slices: Mapping[int, slice]) -> Tensor:
        """Index x with Python's slices, which are given by axis."""
        spans = [Span(0, n) for n in x.shape]
        everything = tuple(spans)
        for axis, part in slices.items():
            axis = normalize_axis(axis, x.rank)
            spans[axis] = Span.of(part, x.shape[axis])
        return x if same(tuple(spans), everything) else self.add(ops.Slice(tuple(spans)), x)

    def split(self, x: Tensor, axis: int, sizes: Sequence[Dim]) -> list[Tensor]:
        extent = x.shape[normalize_axis(axis, x.rank)]
        require(all(n >= 0 for n in sizes) and sum(sizes) == extent, f"cannot split a size of {extent} into {sizes}")
        return [self.slice(x, {axis: slice(end - n, end)}) for n, end in zip(sizes, accumulate(sizes))]

    def concat(self, inputs: Sequence[Tensor], axis: int) -> Tensor:
        """Join the inputs along `axis`. Empty ones are left out, whatever their shapes."""
        inputs = [x for x in inputs if x.spec.size] or inputs
        op = ops.Concat(normalize_axis(axis, inputs[0].rank))
        return inputs[0] if len(inputs) == 1 else self.add(op, *inputs)

    # Tables and indices

    def pad(
        self,
        x: Tensor,
        before: Sequence[Dim],
        after: Sequence[Dim],
        mode: PadMode = "constant",
        value: float | Tensor = 0,
    ) -> Tensor:
        """Pad as `numpy.pad` does. A negative amount first cuts that much off."""
        require(len(before) == len(after) == x.rank, f"{before} and {after} are not one amount per axis of {x.shape}")
        shape = list(map(sum, zip(before, x.shape, after)))
        require(all(n >= 0 for n in shape), f"cannot cut {before} and {after} off {x.shape}")
        cuts = (slice(-first if first < 0 else 0, last if last < 0 else None) for first, last in zip(before, after))
        x = self.slice(x, dict(enumerate(cuts)))
        before = tuple(0 if first < 0 else min(first, n) for first, n in zip(before, shape))
        after = tuple(n - first - kept for n, first, kept in zip(shape, before, x.shape))
        padded_axes = [axis for axis in range(x.rank) if not same(before[axis] + after[axis], 0)]
        if not padded_axes:
            return x
        if isinstance(value, Tensor) and mode == "constant" and not self.is_constant(value):
            inside = self.pad(self.full(x.shape, True, BOOL), before, after)
            return self.apply("select", self.pad(x, before, after), self.reshape(value, ()), inside)
        fill = 0.0
        if mode == "constant":
            fill = self.scalar(value) if isinstance(value, Tensor) else value
        entries = sum(hint(shape[axis]) for axis in padded_axes)
        self._budget.spend(_TABLE_COST * entries, f"padding {x.shape} by {before} and {after}")
        return self.add(ops.Pad(before, after, mode, _element(fill, x.dtype)), x)

    def with_length(self, x: Tensor, axis: int, length: Dim) -> Tensor:
        """Cut x, or pad it with zeros, at the end of `axis`."""
        amounts = [0] * x.rank
        amounts[axis] = length - x.shape[axis]
        return self.pad(x, [0] * x.rank, amounts)

    def resample(self, x: Tensor, taps: Mapping[int, AnyTaps], fill: float = 0) -> Tensor:
        """Resample by `taps` from core/sampling.py.

        Integers under float weights become float32, and are not rounded.
        """
        entries = sum(table.example.indices.size for table in taps.values())
        self._budget.spend(_TABLE_COST * entries, "a table of indices")
        return self.add(ops.Resample(taps, _element(fill, x.dtype)), x) if taps else x

    def gather(self, x: Tensor, indices: Tensor, axis: int = 0, batch_axes: int = 0) -> Tensor:
        """Index as `numpy.take` does, separately for each of the `batch_axes` that x and `indices` start with."""
        axis = normalize_axis(axis, x.rank)
        if batch_axes or not self.is_constant(indices) or self.is_constant(x) or indices.dtype.kind not in "iu":
            return self.add(ops.Gather(axis, batch_axes), x, self.unsqueeze(indices, [-1]))
        size = x.shape[axis]
        places = self.value(indices).reshape(-1).astype(I64)
        if places.size:
            for place in (int(places.min()), int(places.max())):
                require(-size <= place < size, f"{out_of_range((size,))}: {place}")
        step = int(places[1] - places[0]) if places.size > 1 else 1
        has_one_sign = (places < 0).all() or (places >= 0).all()
        is_slice = places.size and step > 0 and (np.diff(places) == step).all() and has_one_sign
        if is_slice:
            picked = self.slice(x, {axis: slice(int(places[0]), int(places[-1]) + 1 or None, step)})
        else:
            taps = sampling.taps_for(places.size, sampling.picked, places, size)
            picked = self.resample(x, {axis: taps})
        return self.reshape(picked, (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))

    def gather_nd(self, x: Tensor, indices: Tensor, batch_axes: int = 0) -> Tensor:
        """Index several axes at once. The last axis of `indices` has an index for each axis after the `batch_axes`."""
        return self.add(ops.Gather(batch_axes, batch_axes), x, indices)

    def gather_elements(self, x: Tensor, indices: Tensor, axis: int) -> Tensor:
        """Index as `numpy.take_along_axis` does. On its other axes, x may be larger than `indices`."""
        axis = normalize_axis(axis, x.rank)
        require(x.rank == indices.rank, f"the indices {indices.shape} must have the rank of {x.shape}")
        x = self.slice(x, {i: slice(n) for i, n in enumerate(indices.shape) if i != axis})
        return self.add(ops.GatherElements(axis), x, indices)

    def top_k(self, x: Tensor, count: Dim, axis: int = -1, largest: bool = True) -> list[Tensor]:
        """Return the `count` largest or smallest values along `axis`, and their int64 indices."""
        return self.add_all(ops.TopK(normalize_axis(axis, x.rank), count, largest), x)

    def arg_extreme(self, x: Tensor, axis: int, largest: bool = True, last: bool = False, keep: bool = True) -> Tensor:
        """Return the int64 index of the first or `last` largest or smallest element."""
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
        """Reduce x over `axes`, after applying `term` to each element."""
        axes = _axes(x, axes)
        formula = term(Formula.input(0, x.dtype)) if term else None
        if all(same(x.shape[axis], 1) for axis in axes):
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
        """Multiply as `numpy.matmul` does, vectors included. `multiply` takes matrices, in place of `ops.MatMul`."""
        left = self.unsqueeze(a, [0]) if a.rank == 1 else a
        right = self.unsqueeze(b, [1]) if b.rank == 1 else b
        product = multiply(left, right) if multiply else self.unwrapped(partial(self.add, ops.MatMul()), left, right)
        added_axes = [axis for axis, factor in ((-2, a), (-1, b)) if factor.rank == 1]
        return self.squeeze(product, added_axes)

    def unwrapped(self, compute: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
        """Apply `compute`, whose integers wrap at 32 bits. The same sum in floats makes a wrapped int64 a fault."""
        result = compute(*inputs)
        if result.dtype != I64 or self.is_constant(result):
            return result

        def restore(low: Formula, estimate: Formula) -> Formula:
            wraps = ((estimate - low.cast(F32)) / 2.0**32).apply("round").cast(I64)
            return low + wraps * 65536 * 65536  # the GPU's product faults unless there are none

        return self.map(restore, result, compute(*(self.cast(x, F32) for x in inputs)))


def _require_one_number(tensor: Tensor) -> None:
    require(tensor.spec.size == 1, f"expected one number, not {tensor.name!r} of shape {tensor.shape}")


def _axes(x: Tensor, axes: Iterable[int]) -> tuple[int, ...]:
    return tuple(sorted({normalize_axis(axis, x.rank) for axis in axes}))


def _element(value: float, dtype: np.dtype) -> float:
    return Formula.constant(value, dtype).value


def _settled(tensor: Tensor) -> Tensor:
    """Turn an empty tensor into a constant. Its other sizes may still vary."""
    if tensor.value is None and not tensor.spec.size:
        return Tensor(tensor.name, tensor.shape, tensor.dtype, np.empty(hint(tensor.shape), tensor.dtype))
    return tensor
