"""What passes from one segment to another."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from ..compiler.host_values import is_small
from ..compiler.nodes import Node, Tensor
from ..executor.feeds import Described, Held

Name = Hashable


@dataclass(frozen=True)
class Known:
    """A small constant, or a shape. A segment builds on the numbers that do not vary."""

    array: np.ndarray
    varies: np.ndarray | bool = False  # element by element


@dataclass(frozen=True, eq=False)
class Constant:
    """A large constant, with the nodes that derive it from the file's weights."""

    tensor: Tensor
    nodes: tuple[Node, ...] = ()


def weights_value(tensor: Tensor) -> Known | Constant:
    """Return one of the file's weights, as a node that the host interprets takes it."""
    return Known(np.asarray(tensor.value)) if is_small(tensor) else Constant(tensor)


@dataclass(frozen=True)
class Tensors:
    """A sequence inside a segment. Between segments it is a tuple of values."""

    items: tuple[Tensor, ...]


Data = np.ndarray | Held | Described
# A tuple is a sequence, and None an input that was left out.
Value: TypeAlias = Data | Known | Constant | tuple["Value", ...] | None
