"""`CompiledGraph`: all that running a graph needs, and nothing that made it."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol, cast

import numpy as np

from ..core.sizes import at
from ..core.symbols import Expression, SizeRules
from ..core.tables import Table
from ..runtime.kernel import Fault
from ..runtime.source import Source

Number = int | Expression


class Packed(Protocol):
    """The bytes of a constant, as kernels read them. They come in pieces, so that the host never holds them all."""

    def pieces(self) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each piece's offset in the storage, and its bytes."""

    def digest(self) -> str:
        """Return a text that is equal for constants with equal bytes."""


class StorageInfo(NamedTuple):
    """A stretch of memory that has no place yet. One that is no constant, table or scratch is an input or an output."""

    size: Number
    constant: int | None = None  # its position among the graph's constants
    table: Table | None = None
    life: tuple[int, int] | None = None  # of scratch: the first wave of dispatches that uses it, and one past the last


class End(NamedTuple):
    """An input or an output of the graph. It lies at the start of its storage."""

    name: str
    dtype: np.dtype  # as the graph has it
    stored_type: np.dtype
    storage: int
    shape: tuple[Number, ...]
    strides: tuple[Number, ...]


class Use(NamedTuple):
    """A range of bytes of a storage, bound to a slot."""

    slot: int
    storage: int
    offset: int
    size: Number
    writes: bool
    texels: str | None = None  # as in a `Binding`


class Dispatch(NamedTuple):
    """A `GCKernel` that refers to its source and its storages by number."""

    shader: str
    source: int
    uses: tuple[Use, ...]
    groups: tuple[Number, ...]
    uniforms: tuple[tuple[str, Any], ...]
    sizes: tuple[tuple[str, tuple[Number, ...]], ...]
    fault: Fault | None
    label: str
    flops: Number
    traffic: Number
    rounds: Number


class CompiledGraph(NamedTuple):
    """The dispatches of a graph, in order, with their shaders and their memory."""

    inputs: tuple[End, ...]
    outputs: tuple[End, ...]
    caches: tuple[tuple[int, int], ...]  # each output that extends an input in place, with that input
    variables: tuple[tuple[str, np.ndarray], ...]  # first values of the last inputs, which the last outputs replace
    storages: tuple[StorageInfo, ...]
    constants: tuple[Packed, ...]
    sources: tuple[Source, ...]
    dispatches: tuple[Dispatch, ...]
    size_rules: SizeRules

    def constant_bytes(self) -> int:
        return sum(cast(int, storage.size) for storage in self.storages if storage.constant is not None)

    def is_sound(self) -> bool:
        """Return whether every number refers to something, and every range lies within its storage."""
        sizes = self.size_rules.numbers(dict(self.size_rules.hints))
        room = {number: at(storage.size, sizes) for number, storage in enumerate(self.storages)}
        uses = [use for dispatch in self.dispatches for use in dispatch.uses]
        return (
            all(end.storage in room for end in (*self.inputs, *self.outputs))
            and {storage.constant for storage in self.storages} <= {None, *range(len(self.constants))}
            and all(dispatch.source in range(len(self.sources)) for dispatch in self.dispatches)
            and all(0 <= use.offset <= room.get(use.storage, -1) - at(use.size, sizes) for use in uses)
        )
