"""The graph of one function, whose inputs and outputs are the caller's tensors."""

from collections.abc import Collection

import numpy as np
from numpy.typing import ArrayLike

from ..compiled.config import GraphConfig
from ..compiler.builder import Builder
from ..compiler.lowering import Borrowed, Lowered, lower
from ..compiler.nodes import Tensor
from ..compiler.passes import optimize
from ..core.errors import require
from ..core.types import F32, Spec, convert
from ..layers.coded import Coded
from ..layers.products import Weights
from ..runtime.data_types import DataType
from ..runtime.quantization_info import checked_scales
from ..runtime.scheduler import GCScheduler
from ..runtime.tensor import GCTensor
from ..runtime.tensor_info import TensorInfo
from .arguments import ANY, FLOATS, INTEGERS, QUANTIZED_8, REMEDY, encoding, info_of, same_shape

Setting = float | GCTensor  # one number, for `read_setting`


class FunctionBuilder(Builder):
    """A builder that records which of the caller's tensors a graph reads and writes.

    F16 is only how a tensor is stored, so the graph has it as float32.
    """

    def __init__(self, name: str) -> None:
        super().__init__(name=name)
        self.inputs: dict[str, GCTensor] = {}
        self.outputs: dict[GCTensor, TensorInfo] = {}  # with what each is to become
        self.settings: dict[GCTensor, np.ndarray] = {}  # the function's own tensors, and their values
        self.zeroed: list[GCTensor] = []  # inputs that start as zeros if nobody has written them

    def require_fits(self, spec: Spec) -> None:
        """Accept any size: the limit for files does not hold for tensors that the caller has made."""

    def read(self, tensor: GCTensor, name: str, types: Collection[DataType] = ANY, is_parameter: bool = False) -> Coded:
        """Make `tensor` an input of the graph. A parameter seldom changes, so it pays to keep a packed copy."""
        info = info_of(tensor, name, types)
        dtype = F32 if info.data_type().is_float else info.data_type().stored_type
        values = self.graph.add_input(name, Spec(info.shape, dtype))
        values.is_parameter = is_parameter
        self.inputs[name] = tensor
        return Coded(values, encoding(info, name))

    def read_setting(self, value: ArrayLike, name: str, dtype: np.dtype, size: int | None = 1) -> Tensor:
        """Make numbers an input of the graph, so that new ones compile nothing. A `GCTensor` is read at each run."""
        if not isinstance(value, GCTensor):
            array = convert(value, dtype, name)
            require(np.isfinite(array).all(), f"{name} holds a value that is not finite")
            first_input = next(iter(self.inputs.values()))
            value = GCTensor(first_input.scheduler)
            value.info().init(array.shape, 1, DataType.of(dtype))
            self.settings[value] = array
        values = self.read(value, name, (*INTEGERS, *FLOATS), is_parameter=True).tensor
        require(dtype.kind == "f" or values.dtype.kind != "f", f"{name} holds floats; make it {dtype}")
        require(size in (None, values.spec.size), f"{name} has {values.spec.size} values; it needs {size}")
        return self.cast(self.reshape(values, ()) if size == 1 else values, dtype)

    def read_earlier(self, output: GCTensor, spec: Spec) -> Tensor:
        """Read what an output of this shape and type holds before the run."""
        self.inputs["output"] = output
        self.zeroed.append(output)
        return self.graph.add_input("output", Spec(spec.shape, F32) if spec.dtype.kind == "f" else spec)

    def read_vector(
        self, tensor: GCTensor, name: str, length: int, data_type: DataType, is_parameter: bool = True
    ) -> Tensor:
        """Read a tensor that has one value for each of `length` channels."""
        values = self.read(tensor, name, [data_type], is_parameter).tensor
        require(
            same_shape(values.shape, (length,)),
            f"{name} has shape {values.shape}; it needs one value per channel, ({length},)",
        )
        return self.reshape(values, (length,))

    def read_weights(self, tensor: GCTensor, name: str, input_type: DataType, is_parameter: bool = True) -> Weights:
        """Read weights: floats of the input's type, or any 8-bit codes for a quantized input."""
        if input_type.is_float:
            return Weights(self.read(tensor, name, [input_type], is_parameter).tensor)
        codes = self.read(tensor, name, (*QUANTIZED_8, DataType.QSYMM8_PER_CHANNEL), is_parameter)
        scales = checked_scales(tensor.info().quantization_info().scale())
        return Weights(codes.tensor, scales, codes.encoding.zero if codes.encoding else 0)

    def read_biases(self, tensor: GCTensor | None, weights: GCTensor, outputs: int) -> Tensor | None:
        """Read the biases that go with `weights`, if any, and check that the weights' scales fit the `outputs`."""
        info = weights.info()
        scales = len(info.quantization_info().scale())
        require(
            info.data_type() is not DataType.QSYMM8_PER_CHANNEL or scales == outputs,
            f"the weights have {scales} scales; give one for each of the {outputs} output channels",
        )
        data_type = DataType.S32 if info.data_type().is_quantized else info.data_type()
        return None if tensor is None else self.read_vector(tensor, "biases", outputs, data_type)

    def write(self, output: GCTensor, result: TensorInfo, values: Tensor) -> None:
        """Make `values` the result in `output`, which gets the description `result` from `result_info`."""
        require(output not in self.outputs, "two outputs are the same tensor or array; give each its own")
        shape = output.shape if output.info().has_shape else values.shape
        require(same_shape(shape, values.shape), f"the output has shape {shape}, not {values.shape}; {REMEDY}")
        self.outputs[output] = result.clone().set_tensor_shape(shape)
        self.graph.add_output(self.reshape(values, shape))

    def lower(self, scheduler: GCScheduler) -> Lowered:
        """Optimise and lower the graph, for the layouts that the tensors have now."""
        inputs = [tensor.view() for tensor in self.inputs.values()]
        outputs = [tensor.view() for tensor in self.outputs]
        graph = optimize(self.graph, scheduler.device, GraphConfig())
        return lower(graph, scheduler.device, borrowed=Borrowed(inputs, outputs))
