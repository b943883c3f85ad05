"""Loads a compiled graph for one plan: makes its storages and kernels, and puts its constants on the device."""

from collections.abc import Mapping, MutableMapping, Sequence
from typing import Protocol

from ..compiled.graph import CompiledGraph, Dispatch, Packed
from ..core.sizes import thawed
from ..core.symbols import Symbols
from ..gl.buffer import Buffer
from ..gl.context import Context
from ..gl.host_memory import return_freed_memory
from ..runtime.kernel import Binding, GCKernel
from ..runtime.storage import Storage

_LARGE_BYTES = 1 << 23


def make_storages(compiled: CompiledGraph, symbols: Symbols) -> list[Storage]:
    storages = []
    for info in compiled.storages:
        storage = Storage(thawed(info.size, symbols))
        storage.moves = info.constant is None and info.life is None
        storages.append(storage)
    return storages


def make_kernels(compiled: CompiledGraph, storages: Sequence[Storage], symbols: Symbols) -> list[GCKernel]:
    def kernel(dispatch: Dispatch) -> GCKernel:
        bindings = [
            Binding(
                use.slot, storages[use.storage], use.offset, thawed(use.size, symbols), use.writes, texels=use.texels
            )
            for use in dispatch.uses
        ]
        return GCKernel(
            dispatch.shader,
            compiled.sources[dispatch.source],
            bindings,
            groups=thawed(dispatch.groups, symbols),
            uniforms=dict(thawed(dispatch.uniforms, symbols)),
            sizes=dict(thawed(dispatch.sizes, symbols)),
            fault=dispatch.fault,
            label=dispatch.label,
            flops=thawed(dispatch.flops, symbols),
            traffic=thawed(dispatch.traffic, symbols),
            rounds=thawed(dispatch.rounds, symbols),
        )

    return list(map(kernel, compiled.dispatches))


class Store(Protocol):
    """Something that packs a graph's constants on a thread of its own, while the shaders compile."""

    def start(self) -> None: ...

    def constants(self) -> Sequence[Packed]:
        """Wait for the packed constants, and return them."""


def upload(context: Context, constants: Mapping[Storage, Packed], shared: MutableMapping[str, Buffer] | None) -> None:
    """Give the constants buffers, and fill them. `shared` has other plans' buffers by digest, and gains the new ones.

    All buffers are made before any is filled. For each, NVIDIA's driver takes a block of the heap that it never
    touches. If that were the block of a piece that has just been uploaded, it would stay resident.
    """
    if sum(storage.room for storage in constants) > _LARGE_BYTES:
        return_freed_memory()  # or a block that the compilers have freed would do the same
    new: dict[str, Buffer] = {}
    unfilled = []
    for storage, constant in constants.items():
        digest = "" if shared is None else constant.digest()
        if shared is not None and (buffer := shared.get(digest) or new.get(digest)):
            storage.place(buffer)
        else:
            new[digest] = buffer = storage.allocate(context)
            unfilled.append((buffer, constant))
    for buffer, constant in unfilled:
        buffer.fill(constant.pieces())
    if shared is not None:
        shared.update(new)
