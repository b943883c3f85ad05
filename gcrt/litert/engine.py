"""What an interpreter does while its model is on the GPU."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ..core.errors import GCError, InvalidArgumentError, require, require_known
from ..core.sizes import at
from ..core.types import Shape, as_array
from ..importers.tflite.reader import RECURRENT, Entry, read_file
from ..inputs.model_files import ModelFiles
from ..launcher import settings
from ..model import Model, load
from .details import Details, operator_details, tensor_details
from .errors import InvalidRunError


class Engine:
    """A file's models and the arrays at their ends, behind the methods of LiteRT's `Interpreter`.

    A tensor's index is its place in the file. Signatures share the file's variables.
    """

    def __init__(self, files: ModelFiles, preserves: bool) -> None:
        require(files.is_tflite(), "this is not a TFLite model; for ONNX use gcrt.ort")
        self._files = files
        self._subgraphs, self._signatures = read_file(files.main.contents())
        self._main = self._subgraphs[0]
        self._results = list(self._main.outputs)
        if preserves:
            computed = (entry for operator in self._main.operators for entry in operator.outputs)
            kept = (entry for entry in computed if not (entry.is_resource or entry.is_complex))
            self._results = list(dict.fromkeys([*self._results, *kept]))
        self._preserves = preserves
        self._precision = settings.precision()
        self._models: dict[str | None, Model] = {}  # by signature
        self._shapes: dict[Entry, Shape] = {}  # where they are not the file's
        self._signature_shapes: dict[Entry, Shape] = {}  # at the last call of a signature
        self._values: dict[Entry, np.ndarray] = {}  # of the inputs and results, once they are allocated
        self._is_allocated = False
        self._has_run = False

    # LiteRT's methods

    def allocate_tensors(self) -> None:
        if self._is_allocated:
            return
        model = self._model(None)
        for entry in self._main.inputs:
            self._hold(entry, self._shape(entry))
        for entry, shape in zip(self._results, self._result_shapes(model)):
            self._hold(entry, shape)
        model.reset_variables(RECURRENT)
        self._is_allocated = True

    def resize_tensor_input(self, index: int, tensor_size: Sequence[int], strict: bool) -> None:
        sizes = as_array(tensor_size, "the shape")
        require(sizes.ndim == 1, f"a shape is a list of sizes; got {tensor_size!r}")
        shape = tuple(map(int, sizes))
        ends = {entry.index: entry for entry in (*self._main.inputs, *self._results)}
        if index not in ends:
            raise InvalidRunError(self._is_no_input(index))
        entry = ends[index]
        fits = len(shape) == len(entry.shape) and all(n in (None, m) for n, m in zip(entry.signature, shape))
        if strict and not fits:
            raise InvalidRunError(f"with strict, only the unknown sizes of {entry.signature} can change; got {shape}")
        if min(shape, default=0) < 0:
            raise InvalidRunError(f"the shape {shape} has a negative size")
        if shape != self._shape(entry):
            self._values.pop(entry, None)
            self._shapes[entry] = shape
            self._is_allocated = False

    def set_tensor(self, index: int, value: Any) -> None:
        entry = self._entry(index)
        if entry not in self._main.inputs and entry not in self._main.outputs:
            raise InvalidArgumentError(self._is_no_input(index))
        held, array = self._held(entry), as_array(value, "the value")
        if (array.shape, array.dtype) != (held.shape, held.dtype):
            raise InvalidArgumentError(
                f"tensor {index} is {held.dtype}{list(held.shape)}, and the value {array.dtype}{list(array.shape)}; "
                "convert it, or call resize_tensor_input()"
            )
        held[...] = array

    def tensor(self, index: int) -> Any:
        return lambda: self._held(self._entry(index))

    def get_tensor(self, index: int, subgraph: int = 0) -> np.ndarray:
        return self._held(self._entry(index, subgraph)).copy()

    def invoke(self) -> None:
        require(self._is_allocated, "the model is not ready; call allocate_tensors() first, and after each resize")
        for entry, result in zip(self._results, self._model(None).run(self._feeds()).values()):
            self._hold(entry, result.shape)[...] = result
        self._has_run = True

    def reset_all_variables(self) -> None:
        for model in self._models.values():
            model.reset_variables(RECURRENT)

    def get_input_details(self) -> list[Details]:
        return self._details(self._main.inputs)

    def get_output_details(self) -> list[Details]:
        return self._details(self._main.outputs)

    def get_tensor_details(self, subgraph: int = 0) -> list[Details]:
        return self._details(self._tensors(subgraph))

    def _get_ops_details(self) -> list[Details]:
        return [operator_details(index, operator) for index, operator in enumerate(self._main.operators)]

    def num_subgraphs(self) -> int:
        return len(self._subgraphs)

    def _get_full_signature_list(self) -> dict[str, dict[str, dict[str, int]]]:
        def indices(entries: Mapping[str, Entry]) -> dict[str, int]:
            return {name: entries[name].index for name in sorted(entries)}

        return {
            key: {"inputs": indices(signature.inputs), "outputs": indices(signature.outputs)}
            for key, signature in sorted(self._signatures.items())
        }

    def get_signature_runner(self, key: str) -> "_Runner":
        require_known(key, self._signatures, "signature")
        return _Runner(self, key)

    # For a fallback

    def has_foreign_ends(self) -> bool:
        """Whether an input or an output has a type that gcrt cannot even describe."""
        return any(entry.lack for entry in (*self._main.inputs, *self._main.outputs))

    def holds_state(self) -> bool:
        """Whether runs have left something on the GPU that another runtime would lack."""
        tensors = (entry for subgraph in self._subgraphs for entry in subgraph.tensors)
        return self._has_run and any(entry.is_variable or entry.is_resource for entry in tensors)

    def copy_to(self, real: Any) -> None:
        """Gives a new interpreter of the real runtime this one's shapes and inputs."""
        for entry in self._main.inputs:
            if self._shape(entry) != entry.shape:
                real.resize_tensor_input(entry.index, self._shape(entry))
        if self._is_allocated:
            real.allocate_tensors()
            for entry in self._main.inputs:
                real.set_tensor(entry.index, self._values[entry])

    # The models and their arrays

    def _model(self, signature: str | None) -> Model:
        if signature not in self._models:
            names = None
            if self._preserves and signature is None:
                names = [entry.name for entry in self._results]
                require(len(set(names)) == len(names), "experimental_preserve_all_tensors needs distinct tensor names")
            model = load(self._files, self._precision, signature=signature, outputs=names)
            for other in self._models.values():
                model.share_variables(other)
            self._models[signature] = model
        return self._models[signature]

    def _result_shapes(self, model: Model) -> list[Shape]:
        """Returns the results' shapes. One that depends on the inputs' values stays until a run, as in LiteRT."""
        present = list(map(self._shape, self._results))
        is_resized = any(self._shape(entry) != entry.shape for entry in self._main.inputs)
        is_open = not all(info.is_static for info in model.inputs)
        if is_open and not is_resized and not self._values.keys() & self._results and all(present):
            return present  # the file's; a plan for its sizes may never be needed
        feeds = self._feeds()
        if shapes := model.output_shapes({name: array.shape for name, array in feeds.items()}):
            return shapes
        if is_resized:
            with suppress(GCError):  # the values so far may make no sense, as where an input is a size
                last = model.plan(feeds)
                return [at(end.shape, last.sizes) for end in last.plan.ends.outputs]
        return present

    def _feeds(self) -> dict[str, np.ndarray]:
        arrays = {entry: self._values[entry] for entry in self._main.inputs}
        if self._preserves:  # then an input that nothing reads is left out
            return {entry.name: array for entry, array in arrays.items()}
        return {info.name: array for info, array in zip(self._model(None).inputs, arrays.values())}

    def _tensors(self, subgraph: int) -> Sequence[Entry]:
        require(0 <= subgraph < len(self._subgraphs), f"the model has no subgraph {subgraph}")
        return self._subgraphs[subgraph].tensors

    def _entry(self, index: int, subgraph: int = 0) -> Entry:
        tensors = self._tensors(subgraph)
        require(index in range(len(tensors)), f"there is no tensor {index!r} among {len(tensors)}")
        return tensors[index]

    def _is_no_input(self, index: int) -> str:
        return f"tensor {index} is no input; those are {[entry.index for entry in self._main.inputs]}"

    def _shape(self, entry: Entry) -> Shape:
        return self._shapes.get(entry, entry.shape)

    def _details(self, entries: Sequence[Entry]) -> list[Details]:
        return [tensor_details(entry, self._shape(entry)) for entry in entries]

    def _hold(self, entry: Entry, shape: Shape) -> np.ndarray:
        """Returns the array of a tensor at this shape. It keeps its values if it keeps its shape."""
        if entry not in self._values or self._values[entry].shape != shape:
            self._values[entry] = np.zeros(shape, entry.dtype)
        self._shapes[entry] = shape
        return self._values[entry]

    def _held(self, entry: Entry) -> np.ndarray:
        if entry in self._values:
            return self._values[entry]
        if entry.value is not None:
            return entry.value
        if entry in self._main.inputs or entry in self._results:
            raise InvalidArgumentError(f"tensor {entry.index} is not allocated; call allocate_tensors() first")
        raise InvalidArgumentError(f"tensor {entry.index} is not kept; pass experimental_preserve_all_tensors=True")


class _Runner:
    """One signature of an `Engine`, behind the methods of LiteRT's `SignatureRunner`."""

    def __init__(self, engine: Engine, key: str) -> None:
        self._engine = engine
        self._key = key
        self._shapes = engine._signature_shapes
        _, self._inputs, self._outputs = engine._signatures[key]

    def __call__(self, /, **inputs: Any) -> dict[str, np.ndarray]:
        model = self._engine._model(self._key)
        shapes = {self._inputs[name]: np.shape(value) for name, value in inputs.items()}
        if any(self._shapes.get(entry, shape) != shape for entry, shape in shapes.items()):
            model.reset_variables(RECURRENT)
        results = model.run(inputs)
        self._engine._has_run = True
        self._shapes |= shapes | {entry: results[name].shape for name, entry in self._outputs.items()}
        return {name: results[name] for name in sorted(self._outputs)}

    def get_input_details(self) -> dict[str, Details]:
        return self._details(self._inputs)

    def get_output_details(self) -> dict[str, Details]:
        return self._details(self._outputs)

    def _details(self, entries: Mapping[str, Entry]) -> dict[str, Details]:
        return {
            name: tensor_details(entry, self._shapes.get(entry, entry.shape)) for name, entry in sorted(entries.items())
        }
