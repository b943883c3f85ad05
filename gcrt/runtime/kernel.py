"""`GCKernel`: everything one dispatch needs, as plain data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .source import Source
from .storage import Storage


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
    uniforms: dict[str, Any] = field(default_factory=dict)
    label: str = ""  # the graph nodes that it computes
    flops: int = 0
    traffic: int = 0  # bytes of its operands
    fault: Fault | None = None
    choice: Choice | None = None

    def __repr__(self) -> str:
        return f"GCKernel({self.shader!r}, groups={self.groups}, label={self.label!r})"

    def name(self) -> str:
        return self.shader
