"""Checks gcrt's own shaders: every operator's examples, in every precision and layout and with several tiles."""

import math
import os
import random
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from ..compiled.config import GraphConfig
from ..compiler.examples import example_graphs
from ..compiler.graph import Graph
from ..compiler.lowering import lower
from ..compiler.nodes import Tensor
from ..core.errors import ShaderError
from ..core.sizes import now
from ..core.symbols import Numbers
from ..core.types import convert, storage_type
from ..gl.buffer import Buffer
from ..gl.context import leaves_contexts
from ..gl.families import FAMILIES, NVIDIA, SOFTWARE
from ..gl.limits import Device, Pick, profile_limits
from ..kernels.operand import Operand
from ..kernels.products.strip_tiles import Strip
from ..kernels.products.strips import STRIPS
from ..runtime.kernel import Choice, GCKernel
from ..runtime.scheduler import GCScheduler
from ..runtime.storage import Storage, View
from .coverage import Coverage
from .dispatch import check_kernel, exceeded_limits
from .findings import Finding
from .launch import Bound
from .report import Report

_TILES_DRAWN = 12  # of each variant
_TEXELS = 1 << 16  # of a buffer texture: the fewest that a device with any has
_SUBGROUP_SIZE = 32  # the checked run's
_OTHER_FAMILIES = [FAMILIES[name] for name in ("videocore", "adreno", "intel", "amd")]


class CaseRun(NamedTuple):
    """The findings, the outputs and the coverage of a case's checked run."""

    findings: list[Finding]
    outputs: list[np.ndarray]
    coverage: Coverage


@dataclass
class Case:
    """A test of gcrt's own shaders: kernels that run one after another on small inputs."""

    name: str
    kernels: list[GCKernel]
    inputs: list[tuple[View, np.ndarray]]
    outputs: list[View]
    sizes: Numbers | None = None  # the values of the sizes that vary, if any do
    multiplies_halves: bool = False  # whether a driver may multiply in 16 bits, unlike the checked run

    @property
    def reads_textures(self) -> bool:
        return any(binding.texels for kernel in self.kernels for binding in kernel.bindings)

    @property
    def shuffles(self) -> bool:
        return any(f"#define SUBGROUP {_SUBGROUP_SIZE}\n" in kernel.source.text for kernel in self.kernels)

    def can_run_on(self, device: Device) -> bool:
        lacks_textures = self.reads_textures and not device.limits.texels
        return not (lacks_textures or (self.shuffles and device.limits.subgroup_size != _SUBGROUP_SIZE))

    def initial_memory(self) -> dict[Storage, np.ndarray]:
        """Returns the words of every storage. What is neither an input nor a constant is NaN."""
        storages = [binding.storage for kernel in self.kernels for binding in kernel.bindings]
        memory = {}
        for storage in (*storages, *(view.storage for view, _ in self.inputs), *(v.storage for v in self.outputs)):
            memory[storage] = np.full(now(storage.size) // 4, 0xFFFFFFFF, np.uint32)
            for offset, piece in storage.contents.pieces() if storage.contents else ():
                memory[storage].view(np.uint8)[offset : offset + piece.size] = piece
            if storage.table and self.sizes is not None:
                words = storage.table.stored_values(self.sizes).reshape(-1).view(np.uint32)
                memory[storage][: words.size] = words
        for view, array in self.inputs:
            view.layout.now.put(memory[view.storage].view(view.dtype), convert(array, view.dtype, self.name))
        return memory

    def run(self) -> CaseRun:
        """Makes the checked run of each kernel in turn."""
        memory = self.initial_memory()
        findings = []
        coverage = Coverage()
        for kernel in chain.from_iterable(kernel.each_round() for kernel in self.kernels):
            bound = {b.slot: Bound(memory[b.storage], b.offset // 4, b.size // 4) for b in kernel.bindings}
            if kernel.fault:
                bound[kernel.fault.slot] = Bound(np.zeros(4, np.uint32), 0, 4)
            outcome = check_kernel(kernel, bound)
            findings += outcome.findings
            coverage.add(Coverage.of(kernel.source, outcome.lines, outcome.code_lines))
            memory = {storage: outcome.words.get(id(words), words) for storage, words in memory.items()}
        return CaseRun(findings, self._results(memory), coverage)

    @leaves_contexts
    def run_on(self, scheduler: GCScheduler) -> list[np.ndarray]:
        """Returns the outputs that the driver computes."""
        with scheduler.context as context:
            buffers = {
                storage: Buffer(context, words.nbytes, words) for storage, words in self.initial_memory().items()
            }
            try:
                for storage, buffer in buffers.items():
                    storage.place(buffer)
                for kernel in self.kernels:
                    scheduler.dispatch(kernel)
                return self._results({storage: buffer.read(0, buffer.size) for storage, buffer in buffers.items()})
            finally:
                for storage in buffers:
                    storage.place(None)

    def _results(self, memory: dict[Storage, np.ndarray]) -> list[np.ndarray]:
        return [view.layout.now.take(memory[view.storage].view(view.dtype)) for view in self.outputs]


def cases(profile: str = "es31-min") -> Iterator[Case]:
    """Yields every operator's examples, lowered in many ways. Each case has a kernel that no earlier one had."""
    seen: set[str] = set()
    device = Device(limits=profile_limits(profile), family=NVIDIA, cores=4)
    fixed = (_with_fixed_sizes(graph, inputs, device) for graph, inputs in example_graphs())
    varying = (_with_varying_sizes(graph, inputs, device) for graph, inputs in example_graphs(sizes_vary=True))
    for case in chain(*fixed, *varying):
        texts = {kernel.source.text for kernel in case.kernels}
        if texts - seen:
            seen |= texts
            yield case


def _with_varying_sizes(graph: Graph, inputs: list[np.ndarray], device: Device) -> Iterator[Case]:
    assert graph.symbols
    for target in (device, replace(device, family=FAMILIES["mali"], cores=1)):
        result = lower(graph, target)
        kernels = [kernel for kernel in result.kernels if now(kernel.groups[0])]
        name = f"{graph.name()} with sizes that vary, for {target.family.name}"
        yield Case(name, kernels, list(zip(result.inputs, inputs)), result.outputs, graph.symbols.hints)


def _with_fixed_sizes(graph: Graph, inputs: list[np.ndarray], device: Device) -> Iterator[Case]:
    def lowered(how: str, device: Device, config: GraphConfig | None = None) -> Case:
        result = lower(graph, device, config)
        name = f"{graph.name()} {how}".strip()
        return Case(name, result.kernels, list(zip(result.inputs, inputs)), result.outputs)

    yield lowered("", device)
    small = replace(device, family=FAMILIES["mali"], cores=1)
    if len(graph.nodes()) == 1:
        yield from (_sliced(graph, inputs, target) for target in (device, small))
    yield lowered("f16", device, GraphConfig(precision="f16"))
    yield lowered("for a large GPU", replace(device, cores=128))
    yield lowered("f16, for mali", small, GraphConfig(precision="f16"))

    shuffling = lowered("with subgroups", replace(device, limits=replace(device.limits, subgroup_size=_SUBGROUP_SIZE)))
    if shuffling.shuffles:
        yield shuffling

    software = replace(device, family=SOFTWARE)
    yield from (lowered(f"for {target.family.name}", target) for target in (small, software))

    # Few examples are large enough to be given buffer textures, so this device gives them to every launch.
    fetching = replace(device, family=replace(SOFTWARE, textures_from=0), limits=replace(device.limits, texels=_TEXELS))
    through_textures = lowered("through textures", fetching)
    yield through_textures
    if any(kernel.shader.startswith(("conv", "depthwise")) for kernel in through_textures.kernels):
        yield lowered("f16, through textures", fetching, GraphConfig(precision="f16"))

    # Each variant is checked on the first of these devices that it applies to. On the first two, all of them are.
    # A FRUGAL device compiles other lines of a shader, so it counts apart.
    met: set[tuple[str, bool]] = set()
    for target in (device, small, software, fetching, *map(device.of_family, _OTHER_FAMILIES)):
        kernels = lower(graph, target).kernels
        for choice in {kernel.choice.problem: kernel.choice for kernel in kernels if kernel.choice}.values():
            is_frugal = target.family.spills_if_unrolled
            picks = list(_other_picks(choice))
            if target not in (device, small):
                picks = [pick for pick in picks if (pick.variant, is_frugal) not in met]
            met |= {(pick.variant, is_frugal) for pick in picks}
            for pick in picks:
                how = f"for {target.family.name}, with {pick.variant} {pick.tile}"
                yield lowered(how, replace(target, tiles={choice.problem: pick}))

    # Only the strips multiply halves in products as small as the examples.
    # An example's input is float32, so they need a copy of it, which they make only with eight storage blocks.
    pairing = replace(device.of_family(FAMILIES["amd"]), limits=replace(device.limits, blocks=8, bindings=8))
    halves = GraphConfig(precision="f16")
    for choice in (kernel.choice for kernel in lower(graph, pairing, halves).kernels if kernel.choice):
        picks = [pick for pick in choice.candidates() if pick.variant == STRIPS.name and Strip(*pick.tile).halves]
        for pick in picks[:1]:
            case = lowered(f"in halves, with {pick.tile}", replace(pairing, tiles={choice.problem: pick}), halves)
            yield replace(case, multiplies_halves=True)


def _other_picks(choice: Choice) -> Iterator[Pick]:
    """Yields two tiles for each variant that applies: a random one, and a large one."""
    by_variant: dict[str, list[Pick]] = {}
    for pick in choice.candidates():
        by_variant.setdefault(pick.variant, []).append(pick)
    for picks in by_variant.values():
        drawn = random.Random(choice.problem).sample(picks, min(_TILES_DRAWN, len(picks)))
        yield from (drawn[0], max(drawn, key=lambda pick: math.prod(max(side, 1) for side in pick.tile)))


def _sliced(graph: Graph, inputs: list[np.ndarray], device: Device) -> Case:
    """Returns the case of an operator as it is inside a network, between tensors that are stored in fours."""
    (node,) = graph.nodes()
    feeds = dict(zip(graph.inputs(), inputs))

    def view(tensor: Tensor) -> View:
        dtype = storage_type(tensor.dtype)
        axis = min(1, tensor.rank - 1) if tensor.rank else None
        return View.scratch(tensor.shape, dtype, axis)

    fixed = [(k, t) for k, t in enumerate(node.inputs) if t.value is not None]
    packed = View.constants(
        [(convert(t.value, storage_type(t.dtype), t.name), node.op.constant_layout(k, t.shape)) for k, t in fixed]
    )
    views = {tensor: view(tensor) for tensor in feeds} | {tensor: held for (_, tensor), held in zip(fixed, packed)}
    targets = [view(tensor) for tensor in node.outputs]
    kernels = node.op.lower(device, [views[tensor] for tensor in node.inputs], [Operand(target) for target in targets])
    name = f"{graph.name()} sliced, for {device.family.name}"
    return Case(name, kernels, [(views[t], array) for t, array in feeds.items()], targets)


def check_case(case: Case, profile: str, scheduler: GCScheduler | None = None) -> CaseRun:
    """Checks a case, and names it in each message.

    With a `scheduler` whose driver can run the case, that must also compute what the checked run does.
    """
    findings, outputs, coverage = case.run()
    for kernel in case.kernels:
        findings += exceeded_limits(kernel.source, profile)
    if scheduler and not findings and case.can_run_on(scheduler.device):
        findings = _against_driver(case, outputs, scheduler)
    named = [replace(finding, message=f"{finding.message} (in {case.name})") for finding in findings]
    return CaseRun(named, outputs, coverage)


def _against_driver(case: Case, outputs: list[np.ndarray], scheduler: GCScheduler) -> list[Finding]:
    try:
        theirs = case.run_on(scheduler)
    except ShaderError as error:
        return [Finding(error.file or case.name, error.line or 1, "error", "driver", " ".join(str(error).split()))]
    if all(_agree(*pair, case.multiplies_halves) for pair in zip(outputs, theirs)):
        return []
    message = f"{scheduler.device.name} and the checked run compute different results"
    return [Finding.at(case.kernels[-1].source, 1, "driver", message)]


def _agree(ours: np.ndarray, theirs: np.ndarray, from_halves: bool) -> bool:
    """Whether integers agree exactly, and floats up to rounding relative to the largest."""
    if ours.dtype.kind != "f":
        return np.array_equal(ours, theirs)
    largest = float(np.abs(ours[np.isfinite(ours)]).max(initial=0))
    return np.allclose(ours, theirs, 0, largest * (2e-3 if from_halves or ours.itemsize == 2 else 2e-5), equal_nan=True)


def check_builtin(profile: str = "es31-min", scheduler: GCScheduler | None = None) -> Report:
    """Checks all cases, each as one shader. A fault that shows in many cases is reported for the first."""
    report = Report()
    firsts: dict[tuple[str, int, str], Finding] = {}
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, 4))  # most of the time is glslang's and the driver's
    try:
        for run in pool.map(lambda case: check_case(case, profile, scheduler), cases(profile)):
            report.shaders += 1
            report.coverage.add(run.coverage)
            for finding in run.findings:
                firsts.setdefault((finding.file, finding.line, finding.rule), finding)
    finally:
        pool.shutdown(cancel_futures=True)
    return replace(report, findings=list(firsts.values()))
