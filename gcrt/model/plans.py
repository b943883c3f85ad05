"""A model's plans: one for each set of input shapes that it has met lately."""

import threading
from collections import OrderedDict
from collections.abc import Sequence
from typing import cast

import numpy as np

from ..compiler.config import GraphConfig
from ..compiler.feeds import Feed, values_of
from ..compiler.graph import Graph
from ..compiler.plan import Plan, SharedConstants
from ..core.errors import InvalidArgumentError
from ..core.types import Shape, Spec
from ..gl.fork import claim_driver
from ..importers.importer import Importer, TensorDescription
from ..runtime.scheduler import GCScheduler

CACHED_PLANS = 8

Feeds = Sequence[Feed | TensorDescription]  # a description stands for an input of which only the shape is known
_Key = tuple[tuple, tuple[bytes, ...]]  # the inputs' shapes, and the values of those on which shapes depend


class NeedsValues(Exception):
    """A shape depends on the values of an input that was only described."""


class Plans:
    def __init__(self, importer: Importer, config: GraphConfig, scheduler: GCScheduler) -> None:
        self.is_static = all(info.is_static for info in importer.inputs)
        self._importer: Importer | None = importer
        self._config = config
        self._scheduler = scheduler
        self._lock = threading.Lock()
        self._plans: OrderedDict[_Key, Plan] = OrderedDict()
        self._shaping: list[int] = []  # the inputs whose values decide shapes
        self._constants = SharedConstants()

    @property
    def importer(self) -> Importer:
        if self._importer is None:
            raise InvalidArgumentError("the model is closed; load it again")
        return self._importer

    def get(self, feeds: Feeds) -> Plan:
        key = self._key(feeds)
        try:  # without the lock, which a thread that compiles holds for long
            self._plans.move_to_end(key)
            return self._plans[key]
        except KeyError:
            pass
        claim_driver()  # in a forked child the lock may never be released
        with self._lock:
            if plan := self._plans.get(self._key(feeds)):
                return plan
            graph = self._build(feeds)
            is_only_plan = self.is_static and not self._shaping  # then hashing the weights to share them is a waste
            plan = Plan.of(graph, self._config, self._scheduler, None if is_only_plan else self._constants)
            self._plans[self._key(feeds)] = plan
            if len(self._plans) > CACHED_PLANS:
                _, oldest = self._plans.popitem(last=False)
                oldest.finish()
            return plan

    def graph(self, feeds: Feeds) -> Graph:
        with self._lock:
            return self._build(feeds)

    def close(self) -> bool:
        """Runs in flight keep their results. Returns whether anything was on the device."""
        with self._lock:
            plans = list(self._plans.values())
            self._importer = None
            self._plans.clear()
        for plan in plans:
            plan.finish()
        return bool(plans)

    def _key(self, feeds: Feeds) -> _Key:
        shapes = [feed.shape for feed in feeds]
        values = [_values(feeds[index]).tobytes() for index in self._shaping]
        return tuple(shapes), tuple(values)

    def _build(self, feeds: Feeds) -> Graph:
        inputs = self.importer.inputs

        def read_input(name: str) -> np.ndarray:
            index = [info.name for info in inputs].index(name)
            values = np.array(_values(feeds[index]), inputs[index].dtype)
            if index not in self._shaping:
                self._shaping.append(index)
            return values

        specs = [Spec(cast(Shape, feed.shape), info.dtype) for feed, info in zip(feeds, inputs)]
        return self.importer.build(specs, read_input)


def _values(feed: Feed | TensorDescription) -> np.ndarray:
    if isinstance(feed, TensorDescription):
        raise NeedsValues
    return values_of(feed)
