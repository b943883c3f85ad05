"""What tools see of a run."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from ..compiled.config import GraphConfig
from ..runtime.kernel import GCKernel
from ..runtime.steps import Step
from .segment import SegmentCall

if TYPE_CHECKING:
    from ..compiler.graph import Graph
    from ..compiler.lowering import Lowered


class Stage:
    """One plan of a model, bound to the inputs of one run. Its graph is compiled again on demand."""

    def __init__(self, call: SegmentCall, config: GraphConfig, lower: Callable[[GraphConfig], "Lowered"]) -> None:
        assert call.segment.plan
        self.segment, self.sizes, self.feeds = call
        self.plan = call.segment.plan
        self.scheduler = self.plan.scheduler
        self.lower = lower
        self.config = config
        self.plan.watch(call.feeds, call.sizes, call.segment.kept)

    @property
    def steps(self) -> list[Step]:
        return self.plan.steps

    @cached_property
    def lowered(self) -> "Lowered":
        """The compiler's form of the plan, whose kernels know their other tiles and have no memory."""
        return self.lower(self.config)

    @property
    def kernels(self) -> list[GCKernel]:
        return self.lowered.kernels

    @property
    def graph(self) -> "Graph":
        """The graph after the optimization passes."""
        return self.lowered.graph


@dataclass
class Progress:
    """A record of how far a run has come."""

    has_started: bool = False  # whether the GPU has been given work
    stages: list[Stage] | None = None  # if a tool gives a list, it gets a stage for each segment
