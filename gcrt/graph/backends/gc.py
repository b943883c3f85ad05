"""Runs a graph on the GPU: compiled once, then replayed."""

from collections.abc import Sequence
from weakref import WeakValueDictionary

import numpy as np

from ...core.errors import UnsupportedError
from ...core.types import convert
from ...gl.buffer import Buffer
from ...kernels.pointwise import copy
from ...runtime.commands import record
from ...runtime.scheduler import GCScheduler
from ...runtime.tensor import GCTensor
from ..config import GraphConfig
from ..graph import Graph
from ..lowering import Lowered, lower
from ..memory import lifetimes, plan_memory
from ..passes import optimize
from .backend import Executable
from .transfer import Transfer

SharedConstants = WeakValueDictionary[bytes, Buffer]  # by content, so that plans for several shapes share weights


class GCExecutable(Executable):
    def __init__(
        self,
        graph: Graph,
        config: GraphConfig | None = None,
        scheduler: GCScheduler | None = None,
        constants: SharedConstants | None = None,
    ) -> None:
        config = config or GraphConfig()
        if config.use_tuner:
            raise UnsupportedError("tuning is a step of its own: run `gcrt tune` once, and leave use_tuner off")
        self.scheduler = scheduler = scheduler or GCScheduler.get()
        self.graph = graph = optimize(graph, scheduler.device.limits, config)
        lowered = lower(graph, scheduler.device, config)
        for tensor in graph.tensors():  # the storages hold the weights now
            tensor.value = None
        self._input_names = [f"input {tensor.name!r}" for tensor in graph.inputs()]
        bound = {binding.storage for kernel in lowered.kernels for binding in kernel.bindings}
        self._is_read = [view.storage in bound for view in lowered.inputs]  # the others only decided shapes
        self._output_types = [tensor.dtype for tensor in graph.outputs()]
        self._can_fault = any(kernel.fault for kernel in lowered.kernels)
        with scheduler.context as context:
            scheduler.compile(lowered.kernels)
            self._inputs, self._outputs = Transfer(scheduler, lowered.inputs), Transfer(scheduler, lowered.outputs)
            self._place(lowered, config, constants)
            self.steps = [scheduler.resolve(kernel) for kernel in lowered.kernels]
            self._upload, self._calls = self._inputs.to_device(), record(context, self.steps)
            self._download = self._outputs.to_host()

    def _place(self, lowered: Lowered, config: GraphConfig, constants: SharedConstants | None) -> None:
        context = self.scheduler.context
        self.memory = plan_memory(lifetimes(lowered, config), context.device.limits.block_bytes)
        self.arenas = [Buffer(context, size) for size in self.memory.arenas]
        for storage, (arena, offset) in self.memory.places.items():
            storage.place(self.arenas[arena], offset)
        for storage in (binding.storage for kernel in lowered.kernels for binding in kernel.bindings):
            if storage.contents is None:
                continue
            if constants is None:
                storage.allocate(context)
            elif shared := constants.get(key := storage.contents.digest()):
                storage.place(shared)
            else:
                constants[key] = storage.allocate(context)
            storage.contents = None

    def run(self, inputs: Sequence[np.ndarray | GCTensor]) -> list[np.ndarray]:
        """`inputs` have the graph's shapes and types."""
        scheduler = self.scheduler
        with scheduler.context as context:
            scheduler.flush()
            for index, (value, view) in enumerate(zip(inputs, self._inputs.views)):
                if self._is_read[index] and not isinstance(value, GCTensor):
                    self._inputs.write(index, convert(value, view.dtype, self._input_names[index]))
            for call in self._upload:
                call()
            for value, view, name in zip(inputs, self._inputs.views, self._input_names):
                if isinstance(value, GCTensor):
                    value.require_ready(name)
                    for kernel in copy(context.device, value.view(), view):
                        scheduler.dispatch(kernel)
            if scheduler.play(self.steps, self._calls, self._can_fault, then=self._download):
                raise scheduler.find_fault(self.steps)
            if not self._can_fault:  # looking for a fault has waited already
                context.wait()
            results = self._outputs.read()
        return [result.astype(dtype, copy=False) for result, dtype in zip(results, self._output_types)]
