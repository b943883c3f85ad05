"""The compiler from end to end: the passes, lowering, and then the result as plain data."""

from collections.abc import Mapping
from dataclasses import replace

from ..compiled.config import GraphConfig
from ..compiled.graph import CompiledGraph, Dispatch, End, Packed, StorageInfo, Use
from ..core.errors import UnsupportedError
from ..core.sizes import frozen
from ..core.symbols import Symbols
from ..core.types import Spec
from ..gl.limits import Device
from ..runtime.kernel import GCKernel, storages
from ..runtime.storage import Storage, View
from .graph import Graph
from .lifetimes import lifetimes
from .lowering import Lowered, lower
from .nodes import Tensor
from .passes import optimize


def compile_graph(
    graph: Graph, device: Device, config: GraphConfig, state: Mapping[int, int] | None = None
) -> CompiledGraph:
    """Compile a graph for a device. `state` maps outputs to the inputs that they feed at the next run."""
    return freeze(optimize_and_lower(graph, device, config, state), config)


def optimize_and_lower(
    graph: Graph, device: Device, config: GraphConfig, state: Mapping[int, int] | None = None
) -> Lowered:
    if config.use_tuner:
        raise UnsupportedError("tuning is a step of its own: run `gcrt tune` once, and leave use_tuner off")
    return lower(optimize(graph, device, config), device, config, state=state)


def freeze(lowered: Lowered, config: GraphConfig) -> CompiledGraph:
    """Turn kernels into plain data, which refers to storages and shaders by number."""
    graph = lowered.graph
    ends = [view.storage for view in (*lowered.inputs, *lowered.outputs)]
    numbers = {storage: number for number, storage in enumerate(dict.fromkeys([*ends, *storages(lowered.kernels)]))}
    sources = {kernel.source.text: kernel.source for kernel in lowered.kernels}
    source_numbers = {text: number for number, text in enumerate(sources)}
    lives = lifetimes(lowered, config)
    constants: list[Packed] = []

    def describe(storage: Storage) -> StorageInfo:
        size = frozen(storage.size)
        if storage.contents:
            constants.append(storage.contents)
            return StorageInfo(size, constant=len(constants) - 1)
        if table := storage.table:
            spec = Spec(frozen(table.spec.shape), table.spec.dtype)
            return StorageInfo(size, table=replace(table, spec=spec, arguments=frozen(table.arguments)))
        life = lives.get(storage)
        return StorageInfo(size, life=(life.start, life.stop) if life else None)

    def end(tensor: Tensor, view: View) -> End:
        shape, strides = frozen((view.shape, view.layout.strides))
        return End(tensor.name, tensor.dtype, view.dtype, numbers[view.storage], shape, strides)

    def dispatch(kernel: GCKernel) -> Dispatch:
        uses = [
            Use(b.slot, numbers[b.storage], frozen(b.offset), frozen(b.size), b.writes, b.texels)
            for b in kernel.bindings
        ]
        return Dispatch(
            kernel.shader,
            source_numbers[kernel.source.text],
            tuple(uses),
            frozen(tuple(kernel.groups)),
            frozen(tuple(kernel.uniforms.items())),
            frozen(tuple(kernel.sizes.items())),
            kernel.fault,
            kernel.label,
            frozen(kernel.flops),
            frozen(kernel.traffic),
            frozen(kernel.rounds),
        )

    return CompiledGraph(
        inputs=tuple(map(end, graph.inputs(), lowered.inputs)),
        outputs=tuple(map(end, graph.outputs(), lowered.outputs)),
        caches=tuple(lowered.caches.items()),
        variables=tuple(graph.variables.items()),
        storages=tuple(map(describe, numbers)),
        constants=tuple(constants),
        sources=tuple(sources.values()),
        dispatches=tuple(map(dispatch, lowered.kernels)),
        size_rules=(graph.symbols or Symbols()).rules(),
    )
