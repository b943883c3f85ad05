"""`load` and `Model`: a file's network, compiled once per input shape."""

import threading
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .core.errors import InvalidArgumentError, require
from .core.types import Spec, convert
from .graph.backends.gc import GCExecutable, SharedConstants
from .graph.config import GraphConfig
from .importers.formats import ModelSource, open_model
from .importers.importer import Importer, TensorDescription
from .runtime.scheduler import GCScheduler
from .runtime.tensor import GCTensor

CACHED_PLANS = 8

Feed = np.ndarray | GCTensor


class _Key(NamedTuple):
    shapes: tuple[tuple[int, ...], ...]
    values: tuple[bytes, ...]  # of the inputs on which shapes depend


class _NeedsValues(Exception):
    pass


def load(source: ModelSource, *, config: GraphConfig | None = None, scheduler: GCScheduler | None = None) -> "Model":
    """Open an ONNX or TFLite model from a path or from bytes."""
    return Model(open_model(source), config or GraphConfig(), scheduler or GCScheduler.get())


class Model:
    def __init__(self, importer: Importer, config: GraphConfig, scheduler: GCScheduler) -> None:
        importer.require_supported()
        self.inputs, self.outputs = importer.inputs, importer.outputs
        self._importer: Importer | None = importer
        self._config, self._scheduler = config, scheduler
        self._lock = threading.Lock()
        self._plans: OrderedDict[_Key, GCExecutable] = OrderedDict()
        self._shaping: list[int] = []  # the inputs whose values decide shapes
        static = all(info.is_static for info in self.inputs)
        self._constants = None if static else SharedConstants()
        if static:
            try:
                self._compile([Spec(info.shape, info.dtype) for info in self.inputs], None)  # type: ignore[arg-type]
            except _NeedsValues:
                self._constants = SharedConstants()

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

    def close(self) -> None:
        """Free the model's device memory."""
        with self._lock:
            self._importer = None
            self._plans.clear()
        with self._scheduler.context:  # entering releases what was dropped
            pass

    def _feeds(self, inputs: Any) -> list[Feed]:
        if not isinstance(inputs, Mapping):
            if len(self.inputs) != (inputs is not None):
                raise InvalidArgumentError(f"pass a dict with the model's inputs: {self._listed()}")
            return [_checked(info, inputs) for info in self.inputs]
        if len(inputs) != len(self.inputs) or any(info.name not in inputs for info in self.inputs):
            raise InvalidArgumentError(f"got the inputs {list(inputs)}, but the model takes: {self._listed()}")
        return [_checked(info, inputs[info.name]) for info in self.inputs]

    def _listed(self) -> str:
        return "; ".join(map(str, self.inputs)) or "none"

    def _key(self, shapes: list[Any], feeds: list[Feed] | None) -> _Key:
        return _Key(
            tuple(x.shape for x in shapes), tuple(np.asarray(feeds[i]).tobytes() for i in self._shaping if feeds)
        )

    def _plan(self, feeds: list[Feed]) -> GCExecutable:
        with self._lock:
            key = self._key(feeds, feeds)
            if key in self._plans:
                self._plans.move_to_end(key)
                return self._plans[key]
            return self._compile([Spec(x.shape, info.dtype) for x, info in zip(feeds, self.inputs)], feeds)

    def _compile(self, specs: list[Spec], feeds: list[Feed] | None) -> GCExecutable:
        if self._importer is None:
            raise InvalidArgumentError("the model is closed; load it again")

        def read_input(name: str) -> np.ndarray:
            if feeds is None:
                raise _NeedsValues
            index = [info.name for info in self.inputs].index(name)
            if index not in self._shaping:
                self._shaping.append(index)
            return np.asarray(feeds[index])

        plan = GCExecutable(self._importer.build(specs, read_input), self._config, self._scheduler, self._constants)
        self._plans[self._key(specs, feeds)] = plan
        if len(self._plans) > CACHED_PLANS:
            self._plans.popitem(last=False)
        return plan


def _checked(info: TensorDescription, value: Any) -> Feed:
    if isinstance(value, GCTensor):
        require(value.dtype == info.dtype, f"the tensor is {value.dtype}, but the model takes {info}")
    elif type(value) is not np.ndarray or value.dtype != info.dtype:
        value = convert(value, info.dtype, f"input {info.name!r}")
    if info.shape is not None and value.shape != info.shape:
        fits = all(not isinstance(want, int) or want == n for want, n in zip(info.shape, value.shape))
        require(
            fits and len(value.shape) == len(info.shape), f"got the shape {value.shape}, but the model takes {info}"
        )
    return value
