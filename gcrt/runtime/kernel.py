"""`GCKernel`: everything one dispatch needs, as plain data."""

from collections.abc import Callable, MutableMapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..core.errors import require
from ..core.types import round_up
from .source import Source
from .storage import Storage

if TYPE_CHECKING:
    from .tensor import GCTensor


class Binding(NamedTuple):
    """A range of bytes of a storage, bound to a slot."""

    slot: int
    storage: Storage
    offset: int
    size: int
    writes: bool


class Choice(NamedTuple):
    """The other ways to build a kernel, for tuning and for tests."""

    problem: str  # the key of `Device.tiles`
    tile: tuple[int, ...]
    candidates: Callable[[], Sequence[tuple[int, ...]]]  # every eligible tile, the most promising first
    build: Callable[[tuple[int, ...]], list["GCKernel"]]


class Fault(NamedTuple):
    """A kernel that meets a value it cannot handle sets the word bound at `slot`, and the run raises `message`."""

    slot: int
    message: str


@dataclass(eq=False)
class GCKernel:
    shader: str
    source: Source
    bindings: list[Binding] = field(default_factory=list)
    groups: tuple[int, int, int] = (1, 1, 1)
    uniforms: MutableMapping[str, Any] = field(default_factory=dict)
    label: str = ""  # the graph nodes that it computes
    flops: int = 0
    traffic: int = 0  # bytes of its operands
    fault: Fault | None = None
    choice: Choice | None = None

    def __repr__(self) -> str:
        return f"GCKernel({self.shader!r}, groups={self.groups}, label={self.label!r})"

    @property
    def work(self) -> int:
        """What it counts for in a family's `work_budget`."""
        return self.flops + self.traffic

    def name(self) -> str:
        return self.shader

    def set_uniform(self, name: str, value: Any) -> None:
        """A number, or a sequence for a vector or an array. It holds from the next dispatch on."""
        value = np.asarray(value).tolist()
        self.uniforms[name] = tuple(value) if isinstance(value, list) else value
        Storage.touch()

    def bind(self, slot: int, tensor: "GCTensor", writes: bool = True) -> None:
        """Bind all of `tensor`'s memory, padding included. `writes=False` spares barriers between readers."""
        require(hasattr(tensor, "storage"), f"binding {slot} must be a GCTensor; use GCTensor.from_numpy()")
        require(tensor.root is tensor, "a sub-tensor cannot be bound alone; bind its parent, or use configure_kernel()")
        tensor.require_ready(f"binding {slot}")
        binding = Binding(slot, tensor.storage, 0, round_up(tensor.info().total_size(), 4), writes)
        self.bindings = [*(other for other in self.bindings if other.slot != slot), binding]
