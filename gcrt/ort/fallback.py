"""Sessions that go to the real onnxruntime, where the launcher allows that."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from ..core.errors import GCError, InvalidArgumentError
from ..inputs.model_files import ModelFiles
from ..launcher.fallback import hand_over, real_onnxruntime
from ..model import Model
from ..runtime.tensor import GCTensor
from . import errors
from .metadata import TYPE_CODES, type_name
from .options import RunOptions, SessionOptions
from .runner import Feeds, Runner
from .values import OrtValue

_TYPES = {type_name(dtype): dtype for dtype in TYPE_CODES}
_OTHER = np.dtype(object)  # strings, sequences and maps
_PLAIN_OPTIONS = (
    "enable_cpu_mem_arena",
    "enable_mem_pattern",
    "inter_op_num_threads",
    "intra_op_num_threads",
    "log_severity_level",
    "optimized_model_filepath",
)


class FallingBack(Runner):
    """A runner that turns to the real runtime for good, once that has done what gcrt could not."""

    def __init__(
        self, loaded: Model | GCError, files: ModelFiles, options: SessionOptions, providers: Sequence[Any] | None
    ) -> None:
        """Takes as `loaded` either the model, or the error with which gcrt refused it."""
        self.real: Any = None  # the real runtime's session
        self._name = str(files.path or f"a model of {len(files.main.contents()):,} bytes")
        self._open = partial(_real_session, files, options, providers or ())
        if isinstance(loaded, Model):
            super().__init__(loaded)
        else:
            self.real = hand_over(self._name, loaded, real_onnxruntime, self._open)
            self.input_types = {each.name: _TYPES.get(each.type, _OTHER) for each in self.real.get_inputs()}
            self.output_types = {each.name: _TYPES.get(each.type, _OTHER) for each in self.real.get_outputs()}

    def arrays(self, given: Feeds) -> dict[str, np.ndarray]:
        if self.real:
            return self._run_on(self.real, given)

        def attempt(runtime: ModuleType) -> tuple[Any, dict[str, np.ndarray]]:
            session = self._open(runtime)
            return session, self._run_on(session, given)

        try:
            return super().arrays(given)
        except GCError as error:
            self.real, results = hand_over(self._name, error, real_onnxruntime, attempt)
            return results

    def resident(self, given: Feeds) -> Mapping[str, np.ndarray | GCTensor]:
        try:
            if not self.real:
                return super().resident(given)
        except GCError:
            pass  # it comes again below, where it is handled
        return self.arrays(given)

    def start(
        self, names: Sequence[str] | None, given: Feeds, options: RunOptions | None
    ) -> Callable[[], list[np.ndarray]]:
        def wait() -> list[np.ndarray]:
            wanted, results = self.wanted(names, options), self.arrays(given)
            return [results[name] for name in wanted]

        return wait

    def _run_on(self, session: Any, given: Feeds) -> dict[str, np.ndarray]:
        feeds = {name: np.asarray(value) if isinstance(value, OrtValue) else value for name, value in given.items()}
        names = list(self.output_types)
        try:
            return dict(zip(names, session.run(names, feeds)))
        except Exception as error:
            raise _as_stand_ins(error) from None


def _real_session(files: ModelFiles, options: SessionOptions, providers: Sequence[Any], runtime: ModuleType) -> Any:
    real_options = runtime.SessionOptions()
    for name in _PLAIN_OPTIONS:
        setattr(real_options, name, getattr(options, name))
    real_options.graph_optimization_level = runtime.GraphOptimizationLevel(int(options.graph_optimization_level))
    for key, value in options._entries.items():
        real_options.add_session_config_entry(key, value)
    for name, size in options._sizes.items():
        real_options.add_free_dimension_override_by_name(name, size)

    available = runtime.get_available_providers()
    chosen = [each for each in providers if (each[0] if isinstance(each, tuple) else each) in available]
    with files.in_use():  # only a path leads to the weights beside it, but a temporary file may be gone by now
        source = str(files.path) if files.path and files.path.is_file() else bytes(files.main.contents())
    return runtime.InferenceSession(source, real_options, providers=chosen or ["CPUExecutionProvider"])


def _as_stand_ins(error: Exception) -> Exception:
    """Returns the real runtime's error as the stand-in's class, which the application's handlers name."""
    plain = {"ValueError": InvalidArgumentError, "RuntimeError": errors.Misuse, "TypeError": errors.WrongType}
    kind = (vars(errors) | plain).get(type(error).__name__)
    return kind(str(error)) if kind else error
