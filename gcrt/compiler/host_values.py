"""What the host knows of a graph's tensors while the graph is built: constants, and what follows from shapes."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from ..core.errors import UnsupportedError
from ..core.sizes import MustBeFixed, is_live, settled
from ..core.tables import Table
from ..core.types import F64, I32, I64, computed_type, is_storable
from .nodes import Node, Tensor, constant, evaluate
from .ops import Pointwise, Reduce
from .shape_arithmetic import fixed, objects, work_out
from .size_limits import HostBudget

SHAPE_ELEMENTS = 64  # a tensor of more is no shape, and the GPU computes it
_SCALES = 16  # the same for floats, with which each run would compute one by one


class InputReader(Protocol):
    """A function through which the host reads an input of the graph."""

    def __call__(self, tensor: Tensor, row_sums: bool = False) -> np.ndarray:
        """Return an input's values, or their sums along its last axis. They may be symbols."""


class NeedsData(Exception):
    """The signal that a shape or a branch depends on values that the GPU must compute first."""


def refuse_input(tensor: Tensor, row_sums: bool = False) -> np.ndarray:
    raise UnsupportedError(f"no shape can depend on the values of the input {tensor.name!r}")


def of_elements(given: Sequence[float] | np.ndarray | float, dtype: np.dtype, name: str = "constant") -> Tensor:
    """Return a tensor of these numbers. It is a constant unless some are sizes that vary."""
    elements = np.asarray(given, object)
    numbers = settled(tuple(elements.flat))
    if not is_live(numbers):
        return constant(np.array(numbers, dtype).reshape(elements.shape), name=name)
    table = Table.of_elements(objects(numbers, elements.shape), computed_type(dtype))
    return Tensor(name, elements.shape, dtype, table=table)


def is_small(tensor: Tensor) -> bool:
    return not is_live(tensor.shape) and tensor.spec.size <= SHAPE_ELEMENTS


class HostValues:
    """The values that the host can work out for the tensors of one graph."""

    def __init__(self, read_input: InputReader) -> None:
        self.budget = HostBudget()
        self._read_input = read_input
        self._foldable: set[Tensor] = set()
        self._of_sizes: set[Tensor] = set()  # would be constants if the sizes were fixed
        self._constants: dict[Tensor, np.ndarray] = {}
        self._elements: dict[Tensor, np.ndarray] = {}
        self._row_sums: dict[Tensor, np.ndarray] = {}

    def is_constant(self, tensor: Tensor) -> bool:
        """Return whether neither the graph's inputs nor their sizes decide its values."""
        return tensor.value is not None or tensor in self._foldable

    def is_listed(self, tensor: Tensor) -> bool:
        """Return whether the tensor is small, and each of its elements is known as a number or a size."""
        return is_small(tensor) and (self.is_constant(tensor) or bool(tensor.table and tensor.table.is_listed))

    def note(self, node: Node) -> list[Tensor] | None:
        """Take note of a new node. If it only computes with shapes, return the tensors that replace its results."""
        if all(map(self.is_constant, node.inputs)) and not node.is_live:
            self.budget.charge(node.op, node.inputs, node.outputs)
            self._foldable.update(node.outputs)
        elif all(map(self.is_listed, node.inputs)) and _is_shape_arithmetic(node):
            results = work_out(node, list(map(self.elements, node.inputs)))
            return [of_elements(result, tensor.dtype, tensor.name) for result, tensor in zip(results, node.outputs)]
        elif all(self.is_constant(x) or x.table or x in self._of_sizes for x in node.inputs):
            self._of_sizes.update(node.outputs)
            if not all(is_storable(tensor.dtype) for tensor in node.outputs):
                raise MustBeFixed  # only the host has types such as float64
        return None

    def value(self, tensor: Tensor) -> np.ndarray:
        """Return the tensor's values as numbers. The sizes that they depend on become fixed."""
        if self.is_constant(tensor):
            return evaluate(tensor, self._constants)
        elements = self.elements(tensor)
        return np.array(list(map(fixed, elements.flat)), tensor.dtype).reshape(elements.shape)

    def elements(self, tensor: Tensor) -> np.ndarray:
        """Return the values as objects. Raises NeedsData unless they are an input's, or follow as shapes do."""
        pending = [tensor]
        while pending:
            top = pending.pop()
            node = top.producer
            if top in self._elements:
                continue
            if self.is_constant(top):
                self._elements[top] = self.value(top).astype(object)
            elif top.table:
                if not top.table.is_listed:
                    raise NeedsData
                self._elements[top] = objects(top.table.arguments, top.shape)
            elif node is None:
                self._elements[top] = self._read_input(top).astype(object)
            elif mask := self._summed_mask(node):
                if mask not in self._row_sums:
                    self._row_sums[mask] = self._read_input(mask, row_sums=True)
                self._elements[top] = self._row_sums[mask].reshape(top.shape)
            elif not _is_shape_arithmetic(node) or any(map(self._is_measurement, node.inputs)):
                raise NeedsData
            elif missing := [each for each in node.inputs if each not in self._elements]:
                pending += [top, *missing]
            else:
                self._elements.update(zip(node.outputs, work_out(node, [self._elements[x] for x in node.inputs])))
        return self._elements[tensor]

    def _summed_mask(self, node: Node) -> Tensor | None:
        """Return the integer input (batch, length) whose rows the node adds up, as a decoder does for lengths."""
        source = node.inputs[0]
        if node.op != Reduce("sum", (1,), checked=source.dtype == I64) or source.dtype not in (I32, I64):
            return None
        cast = source.producer
        if cast and isinstance(cast.op, Pointwise) and str(cast.op.formula) == "cast":
            source = cast.inputs[0]
        is_input = not (source.producer or source.table or self.is_constant(source))
        is_mask = is_input and source.rank == 2 and source.dtype.kind in "bi"
        return source if is_mask and is_small(node.outputs[0]) else None

    def _is_measurement(self, tensor: Tensor) -> bool:
        """Return whether the tensor is an input of floats, with which only shaders compute."""
        return tensor.dtype.kind == "f" and not (tensor.producer or tensor.table or self.is_constant(tensor))


def _is_shape_arithmetic(node: Node) -> bool:
    has_fixed_attributes = isinstance(node.op, Pointwise) or not node.op.is_live
    has_few_floats = all(x.spec.size <= _SCALES for x in node.outputs if x.dtype.kind == "f" and is_small(x))
    are_plain = all(is_small(x) and (is_storable(x.dtype) or x.dtype == F64) for x in (*node.inputs, *node.outputs))
    return has_fixed_attributes and has_few_floats and are_plain
