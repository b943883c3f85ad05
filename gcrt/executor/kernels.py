"""A compiled graph's records as storages and kernels of one plan's own, which can then be given places."""

from collections.abc import Sequence

from ..compiled.graph import CompiledGraph, Dispatch
from ..core.sizes import thawed
from ..core.symbols import Symbols
from ..runtime.kernel import Binding, GCKernel
from ..runtime.storage import Storage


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
