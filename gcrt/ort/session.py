"""`InferenceSession`, the stand-in's loaded model."""

import os
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import GCError
from ..inputs.model_files import ModelFiles, ModelSource
from ..launcher import settings
from ..model import load
from . import errors
from .binding import IOBinding
from .devices import HOST, PROVIDERS, OrtEpDevice, OrtMemoryInfo
from .fallback import FallingBack
from .metadata import ModelMetadata, NodeArg
from .options import RunOptions, SessionOptions
from .profiling import Profile
from .runner import Feeds, Runner
from .values import OrtValue

_UNTIMED = nullcontext()
_seed: int | None = None


def set_seed(seed: int) -> None:
    """Sets the seed for the random operators of the sessions that are made after it."""
    global _seed
    _seed = seed % 2**64


def _open(source: ModelSource, options: SessionOptions, providers: Sequence[object] | None) -> Runner:
    """Loads a session's model. All that can stop it is raised here, as applications recover around the constructor."""
    try:
        files = ModelFiles.of(source, cache=True)
    except GCError as error:
        raise errors.of_reading(error, source) from None
    try:
        model = load(files, settings.precision(), seed=_seed)
        model.scheduler.device  # noqa: B018 (a model with open sizes would look for it only at its first run)
    except GCError as error:
        refusal = errors.of_loading(error, files)
        if settings.may_fall_back():
            return FallingBack(refusal, files, options, providers)
        raise refusal from None
    if options.optimized_model_filepath:
        from .saving import save

        save(files, Path(options.optimized_model_filepath), options._entries)
    return FallingBack(model, files, options, providers) if settings.may_fall_back() else Runner(model)


class InferenceSession:
    """An ONNX model that is loaded on the GPU, with the interface of onnxruntime's class.

    `path_or_bytes` is the model, and `sess_options` is a `SessionOptions`. Any `providers` mean gcrt's GPU. The
    attribute `model` is the `gcrt.Model` behind the session. Errors are of onnxruntime's classes, and each is also a
    `GCError`.
    """

    def __init__(
        self,
        path_or_bytes: ModelSource,
        sess_options: SessionOptions | None = None,
        providers: Sequence[object] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **engine_options: object,
    ) -> None:
        if not isinstance(sess_options, SessionOptions | None):
            raise errors.WrongType(f"sess_options is {sess_options!r}; give SessionOptions, and providers by keyword")
        # Libraries read several of these private attributes, so they keep onnxruntime's names.
        options = self._sess_options = sess_options or SessionOptions()
        self._fixed_sizes = dict(options._sizes), dict(options._denoted_sizes)
        self._model_path = os.fspath(path_or_bytes) if isinstance(path_or_bytes, str | os.PathLike) else None
        self._model_bytes = path_or_bytes if isinstance(path_or_bytes, bytes) else None
        self._providers = list(PROVIDERS)
        self._provider_options: dict[str, dict[str, str]] = {name: {} for name in PROVIDERS}
        self._profile = Profile(options.profile_file_prefix) if options.enable_profiling else None
        self._profiling_start_time_ns = self._profile.start_ns if self._profile else 0
        with self._timing("session_initialization"):
            self._runner = _open(path_or_bytes, options, providers)
        if isinstance(self._runner, FallingBack) and (real := self._runner.real):
            self._inputs_meta, self._outputs_meta = real.get_inputs(), real.get_outputs()
            self._providers, self._provider_options = real.get_providers(), real.get_provider_options()
            self._model_meta = real.get_modelmeta()
        else:
            self.model = self._runner.model
            self._model_meta = ModelMetadata(dict(self.model.metadata), **self.model.header)

    # Running

    def run(
        self, output_names: Sequence[str] | None, input_feed: Feeds, run_options: RunOptions | None = None
    ) -> list[np.ndarray]:
        """Runs the model on a dict of inputs, and returns a list of the named outputs, or of all for None.

        An input of another type is converted if that changes no integer. A scalar input also takes an array of one
        element. An input cannot override a weight.
        """
        names = self._runner.wanted(output_names, run_options)
        with self._timing("model_run"):
            results = self._runner.arrays(input_feed)
        return [results[name] for name in names]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Feeds,
        callback: Callable[[list[np.ndarray], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Starts a run. Another thread then calls `callback` with the results, `user_data`, and any error's text."""
        if error := self._runner.missing(input_feed):
            raise error
        wait = self._runner.start(output_names, input_feed, run_options)

        def finish() -> None:
            results, failure = [], ""
            try:
                with self._timing("model_run"):
                    results = wait()
            except GCError as error:
                failure = str(error)
            callback(results, user_data, failure)

        threading.Thread(target=finish, name="gcrt run_async").start()

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        """Runs the model on `OrtValue`s. The results stay on the GPU until they are read."""
        names = self._runner.wanted(output_names, run_options)
        with self._timing("model_run"):
            results = self._runner.resident(input_dict_ort_values)
        values = {name: self._runner.value(name, results[name], HOST) for name in names}
        return [values[name] for name in names]

    def io_binding(self) -> IOBinding:
        """Returns a new, empty `IOBinding` for this session."""
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        """Runs the model on the binding's inputs, and leaves the results in its outputs."""
        errors.check(iobinding._runner is self._runner, "the binding is another session's; call io_binding() on this")
        with self._timing("model_run"):
            iobinding._run(run_options)

    create_ortvalue_from_shape_and_type = staticmethod(OrtValue.ortvalue_from_shape_and_type)

    # The model

    def get_inputs(self) -> list[NodeArg]:
        """Returns a `NodeArg` for each input."""
        return list(self._inputs_meta)

    def get_outputs(self) -> list[NodeArg]:
        """Returns a `NodeArg` for each output, with the sizes that follow from the inputs."""
        return list(self._outputs_meta)

    def get_overridable_initializers(self) -> list[NodeArg]:
        """Returns an empty list, as weights are constants."""
        return []

    def get_modelmeta(self) -> ModelMetadata:
        """Returns what the file says of itself."""
        return self._model_meta

    @cached_property
    def _inputs_meta(self) -> list[NodeArg]:
        model = self._runner.model
        return list(map(NodeArg, model.inferred(*self._fixed_sizes)[0] if any(self._fixed_sizes) else model.inputs))

    @cached_property
    def _outputs_meta(self) -> list[NodeArg]:
        return list(map(NodeArg, self._runner.model.inferred(*self._fixed_sizes)[1]))

    # The engine

    def get_session_options(self) -> SessionOptions:
        """Returns the options that the session was made with."""
        return self._sess_options

    def get_providers(self) -> list[str]:
        """Returns the providers' names. After a fallback they are the real runtime's."""
        return list(self._providers)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        """Returns the options of each provider. gcrt's have none."""
        return self._provider_options

    def get_input_memory_infos(self) -> list[OrtMemoryInfo]:
        """Returns a description of host memory for each input."""
        return [OrtMemoryInfo() for _ in self._runner.input_types]

    def get_output_memory_infos(self) -> list[OrtMemoryInfo]:
        """Returns a description of host memory for each output."""
        return [OrtMemoryInfo() for _ in self._runner.output_types]

    def get_input_epdevices(self) -> list[OrtEpDevice]:
        """Returns gcrt's device for each input."""
        return [OrtEpDevice() for _ in self._runner.input_types]

    def get_tuning_results(self) -> list[object]:
        """Returns an empty list, as `gcrt tune` keeps its results itself."""
        return []

    def set_providers(self, *arguments: object, **named: object) -> None:
        """Does nothing, as there is one provider, which has no options."""

    disable_fallback = enable_fallback = set_ep_dynamic_options = set_providers
    set_tuning_results = release_captured_graph = set_providers

    def get_profiling_start_time_ns(self) -> int:
        """Returns when profiling began, in nanoseconds since 1970, or 0 without profiling."""
        return self._profiling_start_time_ns

    def end_profiling(self) -> str:
        """Writes the profile, and returns its file's name, or "" if nothing was being profiled."""
        profile, self._profile = self._profile, None
        return profile.write() if profile else ""

    def _timing(self, name: str) -> AbstractContextManager:
        return self._profile.timing(name) if self._profile else _UNTIMED
