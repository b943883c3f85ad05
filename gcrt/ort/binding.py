"""`IOBinding`, which ties a session's inputs and outputs to memory."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..core.errors import InvalidArgumentError
from .devices import HOST, place
from .errors import Misuse, WrongType, check
from .options import RunOptions
from .runner import Runner
from .values import OrtValue, value_at


class _Session(Protocol):
    """What a binding needs of its session."""

    _runner: Runner


class _Output(NamedTuple):
    """A bound output."""

    value: OrtValue
    is_given: bool  # by the application, so that a result must fit it


class IOBinding:
    """The inputs and outputs for `InferenceSession.run_with_iobinding`. Bound memory is read and written at each run.

    Every device type but `"cpu"` means gcrt's GPU, `"cuda"` included.
    """

    def __init__(self, session: _Session) -> None:
        self._runner = session._runner
        self._inputs: dict[str, OrtValue] = {}
        self._outputs: dict[str, _Output] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        """Binds an input to a NumPy array."""
        check(name in self._runner.input_types, f"the input {name!r} is none of {list(self._runner.input_types)}")
        self._inputs[name] = OrtValue.ortvalue_from_numpy(np.asarray(arr_on_cpu))

    def bind_input(
        self, name: str, device_type: str, device_id: int, element_type: Any, shape: Sequence[int], buffer_ptr: int
    ) -> None:
        """Binds an input to an address on the host, or to the `data_ptr()` of a whole `OrtValue` on the GPU."""
        self._inputs[name] = value_at(buffer_ptr, device_type, element_type, shape)

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        """Binds an input to a value."""
        self._inputs[name] = _checked(ortvalue)

    def bind_output(
        self,
        name: str,
        device_type: str = HOST,
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Binds an output to `buffer_ptr`. Without that, the result stays on the GPU until it is read."""
        if buffer_ptr is None:
            self._outputs[name] = _Output(OrtValue(None, np.dtype(np.float32), place(device_type)), is_given=False)
        elif element_type is None or shape is None:
            raise InvalidArgumentError("with buffer_ptr, give element_type and shape too")
        else:
            self.bind_ortvalue_output(name, value_at(buffer_ptr, device_type, element_type, shape))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        """Binds an output to a value, which must have the result's shape and type."""
        self._outputs[name] = _Output(_checked(ortvalue), is_given=True)

    def get_outputs(self) -> list[OrtValue]:
        """Returns the outputs in the order in which they were bound."""
        return [output.value for output in self._outputs.values()]

    get_outputs_as_ortvaluevector = get_outputs

    def copy_outputs_to_cpu(self) -> list[np.ndarray]:
        """Returns a new array for each output, in the order in which they were bound."""
        return [np.array(value) for value in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        """Unbinds all inputs."""
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        """Unbinds all outputs."""
        self._outputs.clear()

    def synchronize_inputs(self) -> None:
        """Does nothing, as a run sees all that came before it, and has finished when it returns."""

    synchronize_outputs = synchronize_inputs

    def _run(self, options: RunOptions | None) -> None:
        runner, outputs = self._runner, self._outputs
        check(outputs, "no output is bound; call bind_output first")
        try:
            runner.wanted(list(outputs), options)
            all_come_back = all(output.value._is_in_memory() for output in outputs.values())
            results = runner.arrays(self._inputs) if all_come_back else runner.resident(self._inputs)
        except InvalidArgumentError as error:
            raise Misuse(f"Error in execution: {error}") from None

        for name, (bound, is_given) in list(outputs.items()):
            result = runner.value(name, results[name], bound.device_name())
            if bound.has_value() and (bound.shape(), bound._dtype) == (result.shape(), result._dtype):
                bound._take(results[name])
            elif is_given:
                raise Misuse(
                    f"the output {name!r} is {result._dtype}{result.shape()}, "
                    f"but is bound to {bound._dtype}{bound.shape()}; bind it again, or with no memory"
                )
            else:
                outputs[name] = _Output(result, is_given=False)


def _checked(value: OrtValue) -> OrtValue:
    if not isinstance(value, OrtValue):
        raise WrongType(f"give an OrtValue, not {type(value).__name__}")
    return value
