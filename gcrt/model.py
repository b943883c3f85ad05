"""`load` and `Model`: a file's network, compiled once per input shape."""

import threading
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, cast

import numpy as np

from .core.errors import InvalidArgumentError
from .core.types import Shape, Spec
from .gl.fork import claim_driver
from .gl.heap import return_freed_memory
from .graph.backends.gc import GCExecutable, SharedConstants
from .graph.config import GraphConfig
from .graph.feeds import Feed, checked_feed
from .graph.graph import Graph
from .importers.formats import ModelSource, open_model
from .importers.importer import Importer, TensorDescription
from .runtime.scheduler import GCScheduler

CACHED_PLANS = 8

_Key = tuple[tuple, tuple[bytes, ...]]  # the inputs' shapes, and the values of those on which shapes depend


class _NeedsValues(Exception):
    pass


def load(
    source: ModelSource,
    precision: str | None = None,
    *,
    keep_float32: Sequence[str] = (),
    config: GraphConfig | None = None,
    scheduler: GCScheduler | None = None,
) -> "Model":
    """Open an ONNX or TFLite model from a path or from bytes.

    `precision` is "f32", the default, or "f16", under which the nodes named in `keep_float32` stay float32.
    Both override `config`.
    """
    config = config or GraphConfig()
    config = replace(
        config,
        precision=config.precision if precision is None else precision,
        keep_float32=keep_float32 or config.keep_float32,
    )
    model = Model(open_model(source), config, scheduler)
    return_freed_memory()  # the parser's
    model._compile_if_static()
    return model


class Model:
    """Any thread may run it. It pickles without its compiled form, and compiles again at its first run."""

    def __init__(self, importer: Importer, config: GraphConfig, scheduler: GCScheduler | None = None) -> None:
        importer.require_supported()
        self.inputs, self.outputs, self.weight_files = importer.inputs, importer.outputs, importer.weight_files
        self._importer: Importer | None = importer
        self.config, self.scheduler = config, scheduler or GCScheduler.get()
        self._lock = threading.Lock()
        self._plans: OrderedDict[_Key, GCExecutable] = OrderedDict()
        self._shaping: list[int] = []  # the inputs whose values decide shapes
        self._static = all(info.is_static for info in self.inputs)
        self._constants = SharedConstants()

    def __reduce__(self) -> tuple[type["Model"], tuple[Importer, GraphConfig]]:
        return Model, (self._open_importer(), self.config)

    def __enter__(self) -> "Model":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def run(self, inputs: Any = None) -> dict[str, np.ndarray]:
        """`inputs` maps names to arrays or `GCTensor`s; a model with one input also takes the array itself."""
        feeds = self._feeds(inputs)
        return {info.name: result for info, result in zip(self.outputs, self._plan(feeds).run(feeds))}

    def plan(self, inputs: Any = None) -> GCExecutable:
        """The compiled form that `run(inputs)` replays."""
        return self._plan(self._feeds(inputs))

    def graph(self, inputs: Any = None) -> Graph:
        """The file's graph for these inputs, before the passes. `plan(inputs).graph` is what they make of it."""
        with self._lock:
            return self._build(self._feeds(inputs))

    def close(self) -> None:
        """Free the model's memory."""
        with self._lock:
            on_device = bool(self._plans)
            self._importer = None
            self._plans.clear()
        if on_device:
            self.scheduler.context.collect()
        return_freed_memory()

    def _open_importer(self) -> Importer:
        if self._importer is None:
            raise InvalidArgumentError("the model is closed; load it again")
        return self._importer

    def _feeds(self, inputs: Any) -> list[Feed]:
        if not isinstance(inputs, Mapping):
            if len(self.inputs) != (inputs is not None):
                raise InvalidArgumentError(f"pass a dict with the model's inputs: {self._listed()}")
            return [checked_feed(inputs, info) for info in self.inputs]
        if len(inputs) != len(self.inputs) or any(info.name not in inputs for info in self.inputs):
            raise InvalidArgumentError(f"got the inputs {list(inputs)}, but the model takes: {self._listed()}")
        return [checked_feed(inputs[info.name], info) for info in self.inputs]

    def _listed(self) -> str:
        return "; ".join(map(str, self.inputs)) or "none"

    def _key(self, feeds: Sequence[Feed | TensorDescription]) -> _Key:
        return tuple([x.shape for x in feeds]), tuple([np.asarray(feeds[i]).tobytes() for i in self._shaping])

    def _plan(self, feeds: Sequence[Feed | TensorDescription]) -> GCExecutable:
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
            one_plan = self._static and not self._shaping  # then hashing the weights to share them is wasted time
            plan = GCExecutable(graph, self.config, self.scheduler, None if one_plan else self._constants)
            self._plans[self._key(feeds)] = plan
            if len(self._plans) > CACHED_PLANS:
                self._plans.popitem(last=False)
            return plan

    def _compile_if_static(self) -> None:
        if self._static:
            with suppress(_NeedsValues):
                self._plan(self.inputs)

    def _build(self, feeds: Sequence[Feed | TensorDescription]) -> Graph:
        def read_input(name: str) -> np.ndarray:
            index = [info.name for info in self.inputs].index(name)
            if isinstance(feeds[index], TensorDescription):
                raise _NeedsValues
            if index not in self._shaping:
                self._shaping.append(index)
            return np.array(feeds[index], self.inputs[index].dtype)

        specs = [Spec(cast(Shape, x.shape), info.dtype) for x, info in zip(feeds, self.inputs)]
        return self._open_importer().build(specs, read_input)
