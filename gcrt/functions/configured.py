"""Keeps a configured function's steps in line with its tensors, at almost no cost while nothing moves."""

from collections.abc import Callable

from ..core.errors import blame, require
from ..runtime.commands import Step
from ..runtime.memory import MemoryGroup, MemoryManagerOnDemand
from ..runtime.scheduler import GCScheduler
from ..runtime.storage import Storage
from ..runtime.tensor import GCTensor
from .plan import Plan, storages

Build = Callable[[Plan], None]


class Configured:
    def __init__(
        self,
        name: str,
        scheduler: GCScheduler,
        build: Build,
        inputs: dict[str, GCTensor],
        outputs: list[GCTensor],
        memory_manager: MemoryManagerOnDemand | None,
    ) -> None:
        self._name, self._scheduler, self._build = name, scheduler, build
        self.inputs, self._outputs, self._tensors = inputs, outputs, [*inputs.values(), *outputs]
        self._specs = [tensor.info().spec for tensor in self._tensors]
        self._read = [tensor.storage for tensor in inputs.values()]
        self._written = [tensor.storage for tensor in outputs]
        self.epoch: object = None  # `Storage.epoch` when `resolve` last passed
        self._resolved: object = None  # the places and uniforms that the steps were made for
        self._versions: list[int] | None = None  # of the weights, when they were last packed
        self._make_plan()

        self.group, self._pooled = MemoryGroup(memory_manager), []
        if memory_manager:
            self._pooled = [s for s in self._own if s.contents is None and s is not self.plan.parameters]
            for storage in self._pooled:
                self.group.start_memory(storage)
            for storage in self._pooled:
                self.group.finalize_memory(storage)

    def resolve(self) -> None:
        """Check the tensors, allocate what is missing, and fix the steps anew if anything has moved."""
        epoch = Storage.epoch
        with self._scheduler.context as context:
            self._scheduler.flush()  # queued steps keep the memory of dropped tensors alive
            with blame(self._name):
                self._check_tensors()
            if self._geometry != [tensor.info().geometry for tensor in self._tensors]:
                self._make_plan()
            for storage in self._own:
                if storage.buffer is None:
                    storage.allocate(context)
            state = (
                [(storage.buffer, storage.offset) for storage in self._bound],
                [dict(kernel.uniforms) for kernel in self._kernels],
            )
            if state != self._resolved:
                self._check_blobs()
                self._setup: list[Step] = [self._scheduler.resolve(kernel) for kernel in self.plan.setup]
                self._steps: list[Step] = [self._scheduler.resolve(kernel) for kernel in self._kernels]
                self._resolved = state
        self.epoch = epoch

    def refresh(self) -> None:
        """Pack the weights again if they have been written since."""
        versions = [storage.version for storage in self._watched]
        if versions != self._versions or self.plan.parameters.is_lost:
            self._scheduler.note_access(self._watched, [self.plan.parameters])
            self._scheduler.enqueue(self._setup, True)  # at once: an interrupt must not leave it undone but recorded
            self._versions = versions

    def submit(self) -> None:
        if self._watched:
            self.refresh()
        self._scheduler.note_access(self._read, self._written)
        self._scheduler.enqueue(self._steps, self._eager)

    def _make_plan(self) -> None:
        plan = Plan(self._scheduler, list(self.inputs.values()))
        with blame(self._name):
            self._build(plan)
        kernels = plan.kernels()
        for kernel in (*plan.setup, *kernels):
            kernel.label = self._name
        self._scheduler.compile([*plan.setup, *kernels])

        given = {tensor.storage for tensor in self._tensors}
        self.plan, self._kernels, self._bound = plan, kernels, storages([*plan.setup, *kernels])
        self._own = [storage for storage in self._bound if storage not in given]
        self._watched = [storage for storage in storages(plan.setup) if storage in given]
        # A kernel that can fault starts at once, so that run() raises and not some later call.
        self._eager = any(kernel.fault for kernel in kernels)
        self._geometry = [tensor.info().geometry for tensor in self._tensors]
        self._resolved = self._versions = None

    def _check_tensors(self) -> None:
        for name, tensor in self.inputs.items():
            tensor.require_ready(f"the tensor {name!r}")
        require(
            self._specs == [tensor.info().spec for tensor in self._tensors],
            "a tensor changed its shape or type; call configure() again",
        )
        for tensor in self._outputs:
            tensor.allocate_if_new()
            tensor.require_ready("the output")
        require(
            all(storage.buffer for storage in self._pooled),
            "its scratch memory is in the group that had open lifetimes at configure(); acquire() that group first",
        )

    def _check_blobs(self) -> None:
        require(
            len({(storage.buffer, storage.offset) for storage in self._bound}) == len(self._bound),
            f"{self._name}: two of its tensors were given the same blob; call manage() before a tensor's producer is "
            "configured, and allocate() only after its last reader is",
        )
