"""Keeps a function's plan in line with the caller's tensors, at almost no cost while nothing moves."""

from collections.abc import Callable

from ..compiled.config import GraphConfig
from ..compiler.lifetimes import lifetimes
from ..compiler.lowering import Lowered
from ..core.errors import blame, require
from ..executor.borrowed import BorrowedPlan
from ..runtime.memory import MemoryGroup, MemoryManagerOnDemand
from ..runtime.scheduler import GCScheduler
from ..runtime.storage import Storage
from ..runtime.tensor import GCTensor

Lowering = Callable[[GCScheduler], Lowered]  # it runs again if a view changes, as when padding grows


class Tracker:
    """The plan of a configured function, with the tensors that it follows when they move or get more padding."""

    def __init__(
        self,
        name: str,
        scheduler: GCScheduler,
        lowering: Lowering,
        inputs: dict[str, GCTensor],
        outputs: list[GCTensor],
        memory_manager: MemoryManagerOnDemand | None,
    ) -> None:
        self.inputs = inputs
        self.group = MemoryGroup(memory_manager)
        self.epoch: object = None  # `Storage.epoch` when `bind` last passed
        self._name = name
        self._scheduler = scheduler
        self._lowering = lowering
        self._outputs = outputs
        self._tensors = [*inputs.values(), *outputs]
        self._specs = [tensor.info().spec for tensor in self._tensors]
        with blame(name):
            self._make_plan(self.group if memory_manager else None)

    def bind(self) -> None:
        """Check the tensors, and have the plan follow them."""
        epoch = Storage.epoch
        with blame(self._name):
            self._check_tensors()
            if self._geometry != [tensor.info().geometry for tensor in self._tensors]:
                self._make_plan(None)  # the pools have their sizes by now
            self.plan.bind()
        self.epoch = epoch

    def _make_plan(self, pool: MemoryGroup | None) -> None:
        lowered = self._lowering(self._scheduler)
        for kernel in (*lowered.setup, *lowered.kernels):
            kernel.label = self._name
        scratch = lifetimes(lowered, GraphConfig())
        self.plan = BorrowedPlan(self._scheduler, lowered.kernels, lowered.setup, lowered.borrowed, scratch, pool)
        self._geometry = [tensor.info().geometry for tensor in self._tensors]

    def _check_tensors(self) -> None:
        self._scheduler.flush()  # queued steps keep the memory of dropped tensors alive
        for name, tensor in self.inputs.items():
            tensor.require_ready(f"the tensor {name!r}")
        require(
            self._specs == [tensor.info().spec for tensor in self._tensors],
            "a tensor changed its shape or type; call configure() again",
        )
        for tensor in self._outputs:
            tensor.allocate_if_new()
            tensor.require_ready("the output")
