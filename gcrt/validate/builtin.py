"""Checks gcrt's own shaders: every operator's examples, in every precision and layout and with several tiles."""

import random
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ..core.types import convert, storage_type
from ..gl.context import Context
from ..gl.limits import Device, profile_limits
from ..graph.config import GraphConfig
from ..graph.examples import example_graphs
from ..graph.graph import Graph, Tensor
from ..graph.lowering import lower
from ..kernels.operand import Operand
from ..runtime.kernel import Choice, GCKernel
from ..runtime.storage import Storage, View
from .dispatch import check_kernel
from .findings import Finding
from .launch import Bound, Launch
from .limits import check_limits
from .shader import compile_findings, driver_findings, load_module

_TILES_TRIED = 12  # of each choice, in search of its other shaders
_TILES_KEPT = 2  # of each shader among those
_FAST_PATHS = frozenset(f"GL_KHR_shader_subgroup{part}" for part in ("", "_basic", "_arithmetic", "_shuffle"))


@dataclass
class Case:
    """Kernels that run one after another on small inputs."""

    name: str
    kernels: list[GCKernel]
    inputs: list[tuple[View, np.ndarray]]
    outputs: list[View]

    def initial_memory(self) -> dict[Storage, np.ndarray]:
        """The words of every storage. What is neither an input nor a constant is NaN."""
        storages = [binding.storage for kernel in self.kernels for binding in kernel.bindings]
        memory = {}
        for storage in (*storages, *(view.storage for view, _ in self.inputs), *(v.storage for v in self.outputs)):
            memory[storage] = np.full(storage.size // 4, 0xFFFFFFFF, np.uint32)
            if storage.data is not None:
                memory[storage].view(np.uint8)[: storage.data.size] = storage.data
        for view, array in self.inputs:
            view.layout.put(memory[view.storage].view(view.dtype), convert(array, view.dtype, self.name))
        return memory

    def run(self) -> tuple[list[Finding], list[np.ndarray]]:
        """The checked run's findings, and the outputs that it computes."""
        memory, findings = self.initial_memory(), []
        for kernel in self.kernels:
            bound = {b.slot: Bound(memory[b.storage], b.offset // 4, b.size // 4) for b in kernel.bindings}
            if kernel.fault:
                bound[kernel.fault.slot] = Bound(np.zeros(4, np.uint32), 0, 4)
            outcome = check_kernel(kernel, bound)
            findings += outcome.findings
            memory = {storage: outcome.words.get(id(words), words) for storage, words in memory.items()}
        return findings, [view.layout.take(memory[view.storage].view(view.dtype)) for view in self.outputs]


def cases(graph: Graph, inputs: list[np.ndarray], profile: str = "es31-min") -> Iterator[Case]:
    """The variants of one example, each with kernels that no earlier one had."""
    seen: set[str] = set()
    for case in _variants(graph, inputs, Device(limits=profile_limits(profile))):
        texts = {kernel.source.text for kernel in case.kernels}
        if texts - seen:
            seen |= texts
            yield case


def _variants(graph: Graph, inputs: list[np.ndarray], device: Device) -> Iterator[Case]:
    def lowered(variant: str, device: Device, config: GraphConfig | None = None) -> Case:
        result = lower(graph, device, config)
        name = f"{graph.name()} {variant}".strip()
        return Case(name, result.kernels, list(zip(result.inputs, inputs)), result.outputs)

    yield (plain := lowered("", device))
    yield _sliced(graph, inputs, device)
    yield lowered("f16", device, GraphConfig(precision="f16"))
    yield lowered("for a software renderer", replace(device, software=True))
    yield lowered("for a large GPU", replace(device, cores=128, extensions=_FAST_PATHS))
    for choice in {kernel.choice.problem: kernel.choice for kernel in plain.kernels if kernel.choice}.values():
        for tile in _other_tiles(choice):
            yield lowered(f"with the tile {tuple(tile)}", replace(device, tiles={choice.problem: tile}))


def _other_tiles(choice: Choice) -> Iterator[tuple[int, ...]]:
    candidates = choice.candidates()
    drawn = random.Random(choice.problem).sample(range(len(candidates)), min(_TILES_TRIED, len(candidates)))
    by_shaders: dict[frozenset[str], list[tuple[int, ...]]] = {}
    for tile in (candidates[index] for index in (len(candidates) - 1, *drawn)):
        by_shaders.setdefault(frozenset(kernel.shader for kernel in choice.build(tile)), []).append(tile)
    for tiles in by_shaders.values():
        yield from tiles[:_TILES_KEPT]


def _sliced(graph: Graph, inputs: list[np.ndarray], device: Device) -> Case:
    """The operator as it is inside a network, between tensors that are stored in fours."""
    (node,), feeds = graph.nodes(), dict(zip(graph.inputs(), inputs))

    def view(tensor: Tensor) -> View:
        dtype, axis = storage_type(tensor.dtype), min(1, tensor.rank - 1) if tensor.rank else None
        return View.scratch(tensor.shape, dtype, axis)

    fixed = [(k, t) for k, t in enumerate(node.inputs) if t.value is not None]
    packed = View.constants(
        [(convert(t.value, storage_type(t.dtype), t.name), node.op.constant_layout(k, t.shape)) for k, t in fixed]
    )
    views = {tensor: view(tensor) for tensor in feeds} | {tensor: held for (_, tensor), held in zip(fixed, packed)}
    targets = [view(tensor) for tensor in node.outputs]
    kernels = node.op.lower(device, [views[tensor] for tensor in node.inputs], [Operand(target) for target in targets])
    return Case(f"{graph.name()} sliced", kernels, [(views[t], array) for t, array in feeds.items()], targets)


def check_case(case: Case, profile: str, context: Context | None = None) -> list[Finding]:
    """Every check, on every kernel of the case. Each message names the case."""
    findings = []
    for kernel in case.kernels:
        source = kernel.source
        findings += compile_findings(source) or check_limits(
            load_module(source), source, profile, Launch(kernel.groups)
        )
        if context and "GL_KHR_shader_subgroup" not in source.text:
            findings += driver_findings(source, context)
    return [replace(f, message=f"{f.message} (in {case.name})") for f in findings or case.run()[0]]


def check_builtin(profile: str = "es31-min", context: Context | None = None) -> Iterator[list[Finding]]:
    """The findings of each case in turn."""
    for graph, inputs in example_graphs():
        for case in cases(graph, inputs, profile):
            yield check_case(case, profile, context)
