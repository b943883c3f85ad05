"""LiteRT's classes. Each call goes to an `Engine`, or after a fallback to the real runtime's interpreter."""

from collections.abc import Callable, Sequence
from enum import Enum
from operator import methodcaller
from os import PathLike
from types import ModuleType
from typing import Any, TypeVar

import numpy as np

from ..core.errors import GCError, InvalidArgumentError, blame, require
from ..inputs.model_files import ModelFiles
from ..launcher import settings
from ..launcher.fallback import hand_over, real_litert
from .details import Details
from .engine import Engine
from .errors import CallError, DelegateError, as_runtime_error

_T = TypeVar("_T")


class OpResolverType(Enum):
    """LiteRT's choices of CPU kernels, which matter only after a fallback to the real runtime."""

    AUTO = 0
    BUILTIN = 1
    BUILTIN_REF = 2
    BUILTIN_WITHOUT_DEFAULT_DELEGATES = 3


class Interpreter:
    """A TFLite model that runs on the GPU, with the interface of LiteRT's class.

    Give either `model_path` or `model_content`. Delegates are refused unless a fallback is allowed. The other options
    are accepted and not used, except for `experimental_preserve_all_tensors`.

    - Without that option, the tensors between layers keep the file's shapes and cannot be read.
    - An output's shape that depends on the inputs' values is known only after `invoke`.
    - Weights and state cannot be set. A signature runner has inputs and outputs of its own, and shares the file's
      variables.
    - Integer results are those of LiteRT's reference kernels.
    - Each error is a `GCError`, and of LiteRT's class too: a `RuntimeError` from `resize_tensor_input`,
      `allocate_tensors` and a run, and otherwise a `ValueError`.
    """

    _custom_op_registerers: Sequence[object] = ()

    def __init__(
        self,
        model_path: str | PathLike[str] | None = None,
        model_content: bytes | None = None,
        experimental_delegates: Sequence[object] | None = None,
        num_threads: int | None = None,
        experimental_op_resolver_type: object = OpResolverType.AUTO,
        experimental_preserve_all_tensors: bool = False,
        **experimental: object,
    ) -> None:
        if unknown := [name for name in experimental if not name.startswith("experimental_")]:
            raise CallError(f"an Interpreter takes no {', '.join(unknown)}")
        require(bool(model_path) != bool(model_content), "give either model_path or model_content")
        is_count = isinstance(num_threads, int) and num_threads >= 1
        require(num_threads is None or is_count, f"num_threads is {num_threads!r}; give a whole number from 1")
        self._resolver = getattr(experimental_op_resolver_type, "name", None)
        require(self._resolver in OpResolverType.__members__, "experimental_op_resolver_type is no OpResolverType")

        source: Any = model_path or model_content
        self._name = str(model_path or "model_content")
        self._files = ModelFiles.of(source, cache=True)
        self._options = experimental | {
            "experimental_delegates": experimental_delegates,
            "num_threads": num_threads,
            "experimental_preserve_all_tensors": experimental_preserve_all_tensors,
        }
        self._engine: Any = None
        try:
            if experimental_delegates:
                raise DelegateError("gcrt runs the whole model on the GPU itself; leave experimental_delegates out")
            with blame(self._name):
                self._engine = Engine(self._files, experimental_preserve_all_tensors)
            if settings.may_fall_back() and self._engine.has_foreign_ends():  # now, so that the details are right
                self._engine.allocate_tensors()
        except GCError as error:
            self._fall_back(error, lambda real: None)

    @property
    def experimental_compress_quantization_zero_points(self) -> object:
        """The option of that name, which gcrt does not use."""
        return self._options.get("experimental_compress_quantization_zero_points", False)

    def allocate_tensors(self) -> None:
        """Compiles the model, and settles the outputs' shapes. After a resize it also resets recurrent layers."""
        self._perform(methodcaller("allocate_tensors"))

    def resize_tensor_input(self, input_index: int, tensor_size: Sequence[int], strict: bool = False) -> None:
        """Gives an input another shape. With `strict`, only the sizes that the file leaves open may change."""
        self._engine.resize_tensor_input(input_index, tensor_size, strict)

    def set_tensor(self, tensor_index: int, value: Any) -> None:
        """Copies an array of the right shape and type into an input."""
        self._engine.set_tensor(tensor_index, value)

    def tensor(self, tensor_index: int) -> Callable[[], np.ndarray]:
        """Returns a function that gives the tensor's own array, to read or to write."""
        return lambda: self._engine.tensor(tensor_index)()

    def get_tensor(self, tensor_index: int, subgraph_index: int = 0) -> np.ndarray:
        """Returns a copy of an input, an output or a constant."""
        return self._engine.get_tensor(tensor_index, subgraph_index)

    def invoke(self) -> None:
        """Runs the model on the inputs that are set, and waits for the outputs."""
        self._perform(methodcaller("invoke"))

    def reset_all_variables(self) -> None:
        """Resets the state of recurrent layers. As in LiteRT, resource variables stay as they are."""
        self._engine.reset_all_variables()

    def get_input_details(self) -> list[Details]:
        """Returns a dict for each input, with its name, index, shape, dtype and quantization."""
        return self._engine.get_input_details()

    def get_output_details(self) -> list[Details]:
        """Returns a dict for each output, like those of `get_input_details`."""
        return self._engine.get_output_details()

    def get_tensor_details(self, subgraph_index: int = 0) -> list[Details]:
        """Returns a dict for each tensor of a subgraph, like those of `get_input_details`."""
        if subgraph_index == 0:  # tflite_runtime takes no argument
            return self._engine.get_tensor_details()
        return self._engine.get_tensor_details(subgraph_index)

    def num_subgraphs(self) -> int:
        """Returns the number of subgraphs in the file."""
        return self._engine.num_subgraphs()

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        """Returns the names of each signature's inputs and outputs."""
        return {
            key: {side: list(indices) for side, indices in signature.items()}
            for key, signature in self._get_full_signature_list().items()
        }

    def get_signature_runner(self, signature_key: str | None = None) -> "SignatureRunner":
        """Returns a runner of one signature. The key may be left out if the model has only one."""
        if signature_key is None:
            keys = list(self._get_full_signature_list())
            require(len(keys) == 1, f"name one of the model's signatures: {keys}")
            (signature_key,) = keys
        return SignatureRunner(self, signature_key)

    # These are private in LiteRT too, but converters and model viewers call them.

    def _get_full_signature_list(self) -> dict[str, dict[str, dict[str, int]]]:
        return self._engine._get_full_signature_list()

    def _get_ops_details(self) -> list[Details]:
        return self._engine._get_ops_details()

    def _perform(self, call: Callable[[Any], _T]) -> _T:
        """Makes a call that may show that gcrt cannot run the model, and falls back if it does."""
        try:
            return call(self._engine)
        except GCError as error:
            failure = as_runtime_error(error).with_traceback(error.__traceback__)
        if self._engine.holds_state():
            raise failure
        return self._fall_back(failure, call)

    def _fall_back(self, error: GCError, call: Callable[[Any], _T]) -> _T:
        def attempt(litert: ModuleType) -> tuple[Any, _T]:
            with self._files.in_use():
                content = bytes(self._files.main.contents())
            real = litert.InterpreterWithCustomOps(
                list(self._custom_op_registerers),
                model_content=content,
                experimental_op_resolver_type=litert.OpResolverType[self._resolver],
                **self._options,
            )
            if self._engine:
                self._engine.copy_to(real)
            return real, call(real)

        self._engine, result = hand_over(self._name, error, real_litert, attempt)
        return result


class InterpreterWithCustomOps(Interpreter):
    """An interpreter whose registerers serve only after a fallback: gcrt refuses an operator that it lacks."""

    def __init__(self, custom_op_registerers: Sequence[object] | None = None, **arguments: Any) -> None:
        self._custom_op_registerers = custom_op_registerers or ()
        super().__init__(**arguments)


class SignatureRunner:
    """One signature of a model. Call it with each input by name, and it returns a dict of the outputs."""

    def __init__(self, interpreter: Interpreter, signature_key: str) -> None:
        self._interpreter = interpreter
        self._key = signature_key
        self._types = {name: np.dtype(details["dtype"]) for name, details in self.get_input_details().items()}

    def __call__(self, /, **inputs: Any) -> dict[str, np.ndarray]:
        if inputs.keys() != self._types.keys():
            raise InvalidArgumentError(f"got the inputs {list(inputs)}, but the signature takes {list(self._types)}")
        for name, value in inputs.items():
            given, taken = getattr(value, "dtype", None), self._types[name]
            if isinstance(given, np.dtype) and taken.kind in "biuf" and given != taken:
                raise InvalidArgumentError(f"input {name!r} is {taken}, and the value {given}; convert it")
        return self._interpreter._perform(lambda engine: engine.get_signature_runner(self._key)(**inputs))

    def get_input_details(self) -> dict[str, Details]:
        """Returns the details of each input, by its name in the signature."""
        return self._interpreter._engine.get_signature_runner(self._key).get_input_details()

    def get_output_details(self) -> dict[str, Details]:
        """Returns the details of each output, by its name in the signature."""
        return self._interpreter._engine.get_signature_runner(self._key).get_output_details()
