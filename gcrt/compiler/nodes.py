"""What a graph is made of: tensors, and the nodes between them."""

import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ..core.deferred import Deferred, Values
from ..core.errors import blame
from ..core.sizes import is_live, now, settled
from ..core.tables import Table
from ..core.types import Shape, Spec, computed_type
from .ops.op import Op


@dataclass(eq=False)
class Tensor:
    """A value in a graph: an input, a constant or the result of a node.

    `shape` is in NumPy's order, and `dtype` is a NumPy type. `value` holds the array of a constant, and is otherwise
    None.
    """

    name: str
    shape: Shape
    dtype: np.dtype
    # Set for a constant. Only the passes defer one, or leave what they computed of halves in float32.
    value: Values | None = field(default=None, repr=False)
    is_parameter: bool = False  # it seldom changes, so what follows from it alone is worked out only when it does
    table: Table | None = field(default=None, repr=False)  # set if its values follow from sizes that vary
    _producer: "weakref.ref[Node] | None" = field(default=None, repr=False)

    def __post_init__(self) -> None:
        self.shape = settled(self.shape)

    @property
    def producer(self) -> "Node | None":
        """The graph owns its nodes. A strong link would be a cycle, and keep the weights until a full collection."""
        return self._producer() if self._producer else None

    @producer.setter
    def producer(self, node: "Node | None") -> None:
        """The node that computes the tensor, or None for an input or a constant.

        The link is weak. A strong one would be a cycle, and keep the weights alive until a full garbage collection.
        """
        self._producer = weakref.ref(node) if node else None

    def made_by(self, kind: type[Op]) -> "Node | None":
        """Return the node that produces the tensor, if its operator is of this kind."""
        node = self.producer
        return node if node and isinstance(node.op, kind) else None

    @property
    def spec(self) -> Spec:
        """The shape and the type together."""
        return Spec(self.shape, self.dtype)

    @property
    def rank(self) -> int:
        """The number of axes."""
        return len(self.shape)


@dataclass(eq=False)
class Node:
    """One step of a graph: the operator `op`, with the tensors that are its `inputs` and its `outputs`."""

    name: str
    op: Op
    inputs: list[Tensor]
    outputs: list[Tensor]
    sources: dict[str, None] = field(default_factory=dict, repr=False)  # the names of all that it computes, in order

    def __post_init__(self) -> None:
        self.op = self.op.settled()
        self.sources.setdefault(self.name)
        for tensor in self.outputs:
            tensor.producer = self

    @property
    def label(self) -> str:
        """The names of all the layers that the node computes, joined by " + "."""
        return " + ".join(self.sources)

    @property
    def is_live(self) -> bool:
        """Whether an attribute or the shape of an output depends on a size that varies."""
        return self.op.is_live or any(is_live(tensor.shape) for tensor in self.outputs)

    def absorb(self, earlier: "Node") -> None:
        """Record that this node now does the work of `earlier` too, which leaves the graph."""
        earlier.sources.update(self.sources)
        self.sources = earlier.sources

    def evaluate(self, arrays: Sequence[Values], rounds_halves: bool = True) -> list[np.ndarray]:
        """Compute the results in NumPy. Unless `rounds_halves` is set, halves stay float32, as on the GPU."""
        types = [t.dtype if rounds_halves else computed_type(t.dtype) for t in self.outputs]
        inputs = [np.asarray(x, None if rounds_halves else computed_type(x.dtype)) for x in arrays]
        with np.errstate(all="ignore"), blame(self.name):
            results = self.op.reference(*inputs)
            results = results if isinstance(results, list) else [results]
            return [
                np.asarray(result).astype(dtype, copy=False).reshape(now(tensor.shape))
                for result, dtype, tensor in zip(results, types, self.outputs)
            ]


def constant(value: object, dtype: np.dtype | None = None, name: str = "constant") -> Tensor:
    array = value if isinstance(value, Deferred) else np.asarray(value, dtype)
    return Tensor(name, array.shape, array.dtype, array)


def evaluate(tensor: Tensor, known: dict[Tensor, np.ndarray]) -> np.ndarray:
    """Compute in NumPy a tensor that follows from constants alone. All results on the way are added to `known`."""
    pending = [tensor]
    while pending:
        top = pending.pop()
        if top in known:
            continue
        if top.producer is None:
            assert top.value is not None
            known[top] = np.asarray(top.value)
        elif missing := [t for t in top.producer.inputs if t not in known]:
            pending += [top, *missing]
        else:
            known.update(zip(top.producer.outputs, top.producer.evaluate([known[t] for t in top.producer.inputs])))
    return known[tensor]
