"""`Model`: runs a file's network, on arrays or on the GPU's tensors."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, Literal, overload

import numpy as np

from ..compiler.config import GraphConfig
from ..compiler.feeds import Feed, Held, values_of
from ..compiler.graph import Graph
from ..compiler.plan import Plan
from ..core.errors import UnsupportedError
from ..gl.fork import claim_driver
from ..gl.heap import return_freed_memory
from ..importers.importer import Importer, TensorDescription
from ..runtime.quantization_info import QuantizationInfo
from ..runtime.scheduler import GCScheduler
from ..runtime.tensor import GCTensor
from ..runtime.tensor_shape import MAX_DIMENSIONS
from .interface import Interface, Pairs
from .pending import Pending
from .plans import NeedsValues, Plans
from .state import State, Values


class Model:
    """Any thread may run it. It pickles without its state and its compiled form."""

    def __init__(
        self, importer: Importer, config: GraphConfig, scheduler: GCScheduler | None = None, pairs: Pairs | None = None
    ) -> None:
        importer.require_supported()
        self.config = config
        self.scheduler = scheduler or GCScheduler.get()
        self._interface = Interface(importer, pairs or {})
        self._plans = Plans(importer, config, self.scheduler)
        self._state = State() if pairs or importer.has_variables else None
        self.inputs = importer.inputs
        self.outputs = list(self._interface.results.values())
        self.weight_files = importer.weight_files

    def __reduce__(self) -> tuple[type["Model"], tuple[Importer, GraphConfig, None, Pairs]]:
        return Model, (self._plans.importer, self.config, None, self._interface.pairs)

    def __enter__(self) -> "Model":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @overload
    def run(self, inputs: Any = None, *, on_device: Literal[False] = False) -> dict[str, np.ndarray]: ...
    @overload
    def run(self, inputs: Any = None, *, on_device: Literal[True]) -> dict[str, GCTensor]: ...

    def run(self, inputs: Any = None, *, on_device: bool = False) -> dict[str, Any]:
        """`inputs` maps names to arrays or `GCTensor`s; a model with one input also takes the array itself.

        With `on_device`, the results are new `GCTensor`s, and nothing waits for the GPU.
        """
        if self._state is None and not on_device:
            feeds = self._interface.feeds(inputs, {})
            return {info.name: result for info, result in zip(self.outputs, self._plans.get(feeds).run(feeds))}
        with self._turn() as state:
            pending, tensors = self._start(inputs, state, on_device)
            return tensors if on_device else pending.result()

    def submit(self, inputs: Any = None) -> Pending:
        """Start a run, and return once its inputs have been copied. It first waits if three are in flight already."""
        with self._turn() as state:
            pending, _ = self._start(inputs, state, on_device=False)
            return pending

    def reset(self) -> None:
        """Put the state back to what it was after `load`."""
        with self._turn():
            if self._state:
                self._state.reset()

    def plan(self, inputs: Any = None) -> Plan:
        """The compiled form that `run(inputs)` replays."""
        with self._turn() as state:
            return self._plans.get(self._interface.feeds(inputs, state))

    def graph(self, inputs: Any = None) -> Graph:
        """The file's graph for these inputs, before the passes. `plan(inputs).graph` is what they make of it."""
        with self._turn() as state:
            return self._plans.graph(self._interface.feeds(inputs, state))

    def arrays(self, inputs: Any = None) -> list[np.ndarray]:
        """What `run(inputs)` would give each of `self.inputs`, copied to the host."""
        with self._turn() as state:
            return [values_of(feed) for feed in self._interface.feeds(inputs, state)]

    def close(self) -> None:
        """Free the model's memory. Runs in flight finish first, and keep their results."""
        was_on_device = self._plans.close()
        if was_on_device:
            self.reset()
            self.scheduler.context.collect()
        return_freed_memory()

    @contextmanager
    def _turn(self) -> Iterator[Values]:
        """Threads take turns with the state."""
        if self._state is None:
            yield {}
            return
        claim_driver()  # in a forked child the lock may never be released
        with self._state.lock:
            yield self._state.latest()

    def _start(self, inputs: Any, state: Values, on_device: bool) -> tuple[Pending, dict[str, GCTensor]]:
        interface = self._interface
        feeds = interface.feeds(inputs, state)
        plan = self._plans.get(feeds)
        outputs = plan.graph.outputs()
        variables = plan.graph.variables
        feeds += [_variable(state.get(name), first) for name, first in variables.items()]

        # Where in the state each output goes that is no result
        carried: dict[int, int | str] = dict(sorted(interface.pairs.items()))
        carried.update(enumerate(variables, start=len(outputs) - len(variables)))
        self._require_state_fits(plan)
        kept = [list(carried)] if carried else []
        if on_device:
            for index, info in interface.results.items():
                _require_tensor_fits(info.name, outputs[index].rank)
                kept.append([index])

        run, views = plan.submit(feeds, kept)
        if self._state:
            new = {key: Held(views[index], outputs[index].dtype) for index, key in carried.items()}
            self._state.advance(run, state | new)
        types = {info.name: outputs[index].dtype for index, info in interface.results.items()}
        tensors = {
            info.name: GCTensor.over(views[index], self.scheduler, _codes_of(info))
            for index, info in interface.results.items()
            if on_device
        }
        return Pending(run, types), tensors

    def _require_state_fits(self, plan: Plan) -> None:
        for index in self._interface.pairs:
            tensor = plan.graph.outputs()[index]
            self._interface.require_feeds_back(index, tensor.dtype, tensor.shape)

    def _compile_if_static(self) -> None:
        """That also settles the outputs of which the file says nothing."""
        if not self._plans.is_static:
            return
        with suppress(NeedsValues):
            plan = self._plans.get(self.inputs)
            self._require_state_fits(plan)
            tensors = [plan.graph.outputs()[index] for index in self._interface.results]
            self.outputs = [
                replace(info, shape=tensor.shape, dtype=tensor.dtype) if info.dtype is None else info
                for info, tensor in zip(self.outputs, tensors)
            ]


def _variable(held: Held | None, first: np.ndarray) -> Feed:
    """A recurrent layer starts afresh when the size of its batch changes."""
    return held if held and held.shape == first.shape else first


def _require_tensor_fits(name: str, rank: int) -> None:
    if rank > MAX_DIMENSIONS:
        raise UnsupportedError(
            f"the output {name!r} has {rank} axes, and a GCTensor at most {MAX_DIMENSIONS}; leave on_device out"
        )


def _codes_of(info: TensorDescription) -> QuantizationInfo | None:
    """The output's quantization, if one of ACL's types can carry it."""
    quantization = info.quantization
    if quantization is None or info.dtype is None or len(quantization.scale()) != 1:
        return None
    if info.dtype == np.int16:  # ACL has it only without an offset
        return None if quantization.uniform().offset else quantization
    return quantization if info.dtype in (np.uint8, np.int8, np.uint16) else None
