"""`Model`: runs a file's network, on arrays or on the GPU's tensors."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, TypeVar, cast, overload

import numpy as np

from ..compiled.declaration import Ends, TensorDescription
from ..core.errors import GCError, InvalidArgumentError
from ..core.sizes import at
from ..core.types import Shape, Spec
from ..executor.feeds import Described, Held, NeedsValues
from ..executor.plan import Plan
from ..executor.run import Run
from ..gl.fence import Fence
from ..gl.fork import claim_driver
from ..gl.host_memory import return_freed_memory
from ..runtime.scheduler import GCScheduler
from ..runtime.storage import View
from ..runtime.tensor import GCTensor
from .interface import Interface
from .origin import Origin
from .pending import Failed, Pending
from .plans import Plans
from .results import Naming
from .segment import SegmentCall
from .stage import Progress, Stage
from .state import State, Values

if TYPE_CHECKING:
    from ..compiler.graph import Graph

_T = TypeVar("_T")
_Started = tuple[_T, Run | None, dict[int, View]]  # the caller's result, the run, and the outputs that stay
_NO_TURN = nullcontext()


class Model:
    """A neural network that is ready to run on the GPU. `gcrt.load` returns one.

    Any thread may run a model. It is a context manager, which closes it. It pickles without its state and its compiled
    form, so it can be sent to another process.

    Its attributes describe the file:

    - `inputs` and `outputs` are lists whose items have a `name`, a `dtype`, a `shape` and a `quantization`. A size that
      may vary is `None` or a name. `quantization` is a `QuantizationInfo`, or `None` for plain numbers.
    - `metadata` is the file's metadata as a dict, with bytes for a value that is not text.
    - `signatures` lists the names of a TFLite file's signatures.
    - `weight_files` lists the paths of the other files that hold its weights.
    """

    def __init__(self, origin: Origin, seed: int | None = None, scheduler: GCScheduler | None = None) -> None:
        declared = origin.declaration
        self.config = origin.options.config
        self.scheduler = scheduler or GCScheduler.get()
        self._seed = seed
        self._aliases = declared.output_aliases
        self._interface = Interface(declared, origin.options, self.scheduler)
        self._open_plans: Plans | None = Plans(origin, self._interface.pairs, seed, self.scheduler)
        self._state = State() if self._interface.pairs or declared.has_variables else None
        self.inputs = list(declared.inputs)
        self.outputs = list(self._interface.results.values())
        self._compiled_outputs: list[TensorDescription] | None = None  # known at the load if all sizes are fixed
        self.weight_files = list(dict.fromkeys(origin.files.paths.values()))
        self.metadata = dict(declared.metadata)
        self.header = dict(declared.header)
        self.signatures = list(declared.signatures)

    def __reduce__(self) -> tuple[type["Model"], tuple[Origin, int | None]]:
        return Model, (self._plans.origin, self._seed)

    def __enter__(self) -> "Model":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @overload
    def run(
        self, inputs: object = None, *, region: object = None, on_device: Literal[False] = False
    ) -> dict[str, np.ndarray]: ...
    @overload
    def run(self, inputs: object = None, *, region: object = None, on_device: Literal[True]) -> dict[str, GCTensor]: ...

    def run(self, inputs: object = None, *, region: object = None, on_device: bool = False) -> dict[str, Any]:
        """Runs the model, and returns a dict of new arrays by output name, in the file's order.

        - `inputs` maps input names to NumPy arrays, `GCTensor`s or `Frame`s. A model with one input also takes the
          value by itself. Inputs have the layout and the type that the file declares. float64 is converted for a
          float32 input, but a conversion that would change an integer is refused.
        - `region` is for a model that was loaded with `image=`. It is the part of the frame that the model sees: a 2x3
          matrix, several of them for a batch, or a dict of those by input name.
        - With `on_device=True` the results are new `GCTensor`s, which stay on the GPU and can feed other models and
          functions. An int64 result is an `S32` tensor, and a bool one is `U8`. The call waits for the GPU only where a
          size depends on data, or where three runs are in flight already. If the run fails, using a result raises the
          error.

        An input that does not fit, an index out of range and an integer division by zero raise `InvalidArgumentError`.
        A run that fails changes no state, and the model stays usable.
        """
        if on_device:
            return self._run(self._for_tensors, inputs, region)
        return self._run(self._for_arrays, inputs, region)

    def submit(self, inputs: object = None, *, region: object = None) -> Pending:
        """Starts a run, and returns a `Pending` from which to fetch the results later.

        The arguments are those of `run`. The call returns once the inputs are copied, so their arrays may then change.
        If three runs are in flight, it first waits for the oldest. If a size in the model depends on data, it also
        waits until the last such size is known.
        """
        progress = Progress()
        try:
            return self._run(self._for_later, inputs, region, progress)
        except GCError as error:
            if not progress.has_started:
                raise
            return Failed(error)

    def reset(self) -> None:
        """Puts the state back to what it was after `load`, and starts the sequence of random numbers again."""
        with self._turn():
            if self._state:
                self._state.reset()

    def reset_variables(self, prefix: str) -> None:
        """Resets only those of a TFLite file's variables whose names start with `prefix`."""
        with self._turn():
            if self._state:
                self._state.forget(prefix)

    def share_variables(self, other: "Model") -> None:
        """Makes this model use the variables of `other`, another signature of the same file.

        Call it before the first run.
        """
        if self._state and other._state:
            self._state = other._state

    def close(self) -> None:
        """Frees the model's memory on the GPU and the host. Runs in flight finish first, and keep their results."""
        plans, self._open_plans = self._open_plans, None
        was_on_device = plans and plans.close()
        del plans
        self._interface.dmabufs.clear()
        if was_on_device:
            self.reset()
            self.scheduler.context.collect()
        return_freed_memory()

    # For tools

    def plan(self, inputs: object = None) -> Stage:
        """Returns the last of `stages(inputs)`, which for most models is the only one."""
        return self.stages(inputs)[-1]

    def stages(self, inputs: object = None) -> list[Stage]:
        """Returns a `Stage` for each compiled part that `run(inputs)` goes through, for tools that look inside.

        All parts but the last are run. The model's state stays as it is.
        """
        stages: list[Stage] = []
        with self._turn():
            state = self._latest_state()
            feeds = self._interface.feeds(inputs, None, state)
            call = self._last_call(feeds, state, Progress(stages=stages))
            return stages or [self._plans.only_stage(call, feeds)]

    def graph(self, inputs: object = None) -> "Graph":
        """Returns the file's unoptimized graph for these inputs, up to the first size that depends on data."""
        with self._turn():
            feeds = self._interface.feeds(inputs, None, self._latest_state())
        self._interface.require_fit(feeds)
        by_name: dict[str, Any] = {info.name: feeds[position] for position, info in enumerate(self.inputs)}
        specs = [Spec(by_name[info.name].shape, info.dtype) for info in self.inputs]
        return self._plans.origin.importer.build(specs, lambda name: np.asarray(by_name[name]))

    def inferred(self, named: Mapping[str, int], denoted: Mapping[str, int]) -> Ends:
        """Returns the inputs and the outputs with all the sizes that can be inferred.

        `named` and `denoted` give values to open sizes, by their names and by their ONNX denotations.
        """
        origin, outputs = self._plans.origin, self._compiled_outputs or self.outputs
        is_settled = not (named or denoted) and all(info.is_static and info.dtype is not None for info in outputs)
        if is_settled or self._compiled_outputs or origin.declaration.is_resizable:
            return tuple(self.inputs), tuple(outputs)
        inputs, all_outputs = origin.inferred(named, denoted)
        return inputs, tuple(all_outputs[index] for index in self._interface.results)

    def output_shapes(self, shapes: Mapping[str, Shape]) -> list[Shape] | None:
        """Returns the outputs' shapes for inputs of these shapes, or None if they depend on the inputs' values."""
        described = dict(enumerate(Described(shapes[info.name], info.dtype) for info in self.inputs))
        self._interface.require_fit(described)
        try:
            call = self._plans.first_call(described)
        except NeedsValues:
            return None
        except InvalidArgumentError as error:
            raise self._interface.with_resized_inputs(error, described) from None
        if not (call and call.segment.plan and call.segment.is_last):
            return None
        return [at(call.segment.plan.ends.outputs[index].shape, call.sizes) for index in self._interface.results]

    def cache_report(self) -> str:
        """Returns a sentence on whether the compiled model came from the disk cache or went there, or why not."""
        return self._plans.cache_report()

    # One run

    @property
    def _plans(self) -> Plans:
        if self._open_plans is None:
            raise InvalidArgumentError("the model is closed; load it again")
        return self._open_plans

    def _turn(self) -> AbstractContextManager:
        """Returns the state's lock. Releasing a bare lock runs no Python code, so Ctrl-C cannot strike there."""
        if self._state is None:
            return _NO_TURN
        claim_driver()  # in a forked child the lock may never be released
        return self._state.lock

    def _latest_state(self) -> Values:
        """Returns a copy of the state, which a run may change."""
        return dict(self._state.latest()) if self._state else {}

    def _run(
        self,
        start: Callable[[Plan, SegmentCall, Naming], _Started[_T]],
        inputs: object,
        region: object,
        progress: Progress | None = None,
    ) -> _T:
        with self._turn():
            state = self._latest_state()
            plans = self._plans
            reads: list[Fence] = []
            feeds = self._interface.feeds(inputs, region, state, reads)
            call = plans.first.find(feeds)
            if call is None or not call.segment.is_last:
                call = self._last_call(feeds, state, progress)
            elif call.segment.variables:
                plans.add_variables(call, state)
            segment = call.segment
            assert segment.plan
            result, run, views = start(segment.plan, call, segment.naming or self._first_meeting(call))
            if reads:  # only now, so that the GPU has the run to go on with
                self._interface.dmabufs.wait_for(reads)

            if self._state and run:  # last, so that a run which Ctrl-C cuts short can be made again
                outputs = segment.plan.ends.outputs
                keys: dict[int, int | str] = {**self._interface.pairs, **segment.variables}
                for index, key in keys.items():
                    state[key] = Held(views[index], outputs[index].dtype, is_state=True)
                self._state.advance(run, state)
            return result

    def _last_call(self, feeds: Mapping[int, Any], state: Values, progress: Progress | None) -> SegmentCall:
        self._interface.require_fit(feeds)
        try:
            return self._plans.last_call(feeds, state, progress)
        except InvalidArgumentError as error:
            raise self._interface.with_resized_inputs(error, feeds) from None

    def _for_arrays(self, plan: Plan, call: SegmentCall, naming: Naming) -> _Started[dict[str, np.ndarray]]:
        run, views = plan.submit(call.feeds, call.sizes, call.segment.kept, waits=True)
        return naming.arrays(run.take_arrays()), run, views

    def _for_later(self, plan: Plan, call: SegmentCall, naming: Naming) -> _Started[Pending]:
        run, views = plan.submit(call.feeds, call.sizes, call.segment.kept)
        return Pending(run, naming.arrays), run, views

    def _for_tensors(self, plan: Plan, call: SegmentCall, naming: Naming) -> _Started[dict[str, GCTensor]]:
        forms = plan.ends.forms(call.sizes)
        infos = naming.describe(forms)
        if self._state is None and (storages := plan.enqueue(call.feeds, forms)):
            return naming.tensors(storages, infos), None, {}
        wanted = self._interface.results
        kept = call.segment.kept | dict.fromkeys(wanted, plan.shared.for_caller)
        run, views = plan.submit(call.feeds, call.sizes, kept)
        return naming.tensors([views[index].storage for index in wanted], infos), run, views

    def _first_meeting(self, call: SegmentCall) -> Naming:
        """Checks that a last segment's state outputs suit their inputs, and gives the segment its `Naming`."""
        plan = call.segment.plan
        assert plan
        for index in self._interface.pairs:
            end = plan.ends.outputs[index]
            self._interface.require_feeds_back(index, end.dtype, at(end.shape, call.sizes))
        call.segment.naming = Naming(plan, self._interface.results, self._aliases)
        return call.segment.naming

    def _compile_if_static(self) -> None:
        """Compiles a model whose input sizes are fixed. That settles the outputs which the file leaves open."""
        if not all(info.is_static for info in self.inputs):
            return
        described = [Described(cast(Shape, info.shape), info.dtype) for info in self.inputs]
        with suppress(NeedsValues):
            call = self._plans.first_call(dict(enumerate(described)))
            if call and call.segment.plan and call.segment.is_last:
                self._first_meeting(call)
                ends = [call.segment.plan.ends.outputs[index] for index in self._interface.results]
                self._compiled_outputs = [
                    replace(info, shape=at(end.shape, call.sizes), dtype=end.dtype)
                    for info, end in zip(self.outputs, ends)
                ]
                self.outputs = [
                    compiled if info.dtype is None else info
                    for info, compiled in zip(self.outputs, self._compiled_outputs)
                ]
