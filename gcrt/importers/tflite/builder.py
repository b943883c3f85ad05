"""Walks a TFLite subgraph and calls each operator's translator."""

import math
from collections.abc import Callable, MutableMapping, Sequence

import numpy as np
from tflite import ActivationFunctionType as Activation

from ...compiler.builder import Builder, Pause
from ...compiler.graph import Graph
from ...compiler.host_values import InputReader
from ...compiler.integer_nodes import dequantize, quantize
from ...compiler.nodes import Tensor, constant
from ...compiler.ops.integer import Lookup
from ...compiler.size_limits import require_reasonable
from ...core.errors import InvalidArgumentError, UnsupportedError, blame, require
from ...core.fixed_point import Encoding
from ...core.types import F32, I32, Shape, Spec
from ...layers.activations import clipping
from ...layers.packed import real_weights
from ...layers.random import Generator
from ...layers.rearranging import stack, unstack
from ...segments.routine import NeedsHost
from .reader import Entry, Operator, Subgraph
from .registry import Translator, Translators, options_read_by, own_activation, signature
from .variables import Initial, Variables

Scope = MutableMapping[Entry, Tensor]

MAX_NESTING = 16  # of subgraphs that call each other
MAX_UNROLLED = 50_000  # operators that loops and calls may add to a model

# The fused activations. All of them clip.
CLIPS = {
    Activation.NONE: (-math.inf, math.inf),
    Activation.RELU: (0, math.inf),
    Activation.RELU_N1_TO_1: (-1, 1),
    Activation.RELU6: (0, 6),
}
# These treat both parts of a complex number alike
PART_BY_PART = (
    *("RESHAPE", "SQUEEZE", "EXPAND_DIMS", "TRANSPOSE", "SLICE", "STRIDED_SLICE", "GATHER"),
    *("CONCATENATION", "PACK", "UNPACK", "SPLIT", "SPLIT_V", "TILE"),
)
_RECURRENT = ("LSTM", "RNN", "SVDF")  # these and the next are the endings of operators' names
_HYBRIDS = ("CONV_2D", "FULLY_CONNECTED", "EMBEDDING_LOOKUP", *_RECURRENT)  # may mix floats with 8-bit weights


def _stays_in_integers(operator: Operator) -> bool:
    """Tell whether all the operator's data is 8-bit integers. Biases, shapes and axes may be wider.

    QUANTIZE also goes from integers to integers of any other width.
    """
    if operator.type == "QUANTIZE":
        return all(entry and entry.scale is not None for entry in (*operator.inputs, *operator.outputs))
    entries = [*operator.outputs, *(e for e in operator.inputs if e and (e.dtype.kind != "i" or e.dtype.itemsize < 4))]
    all_8_bit = all(entry.is_quantized and entry.dtype.itemsize == 1 for entry in entries)
    return all_8_bit and len(entries) > len(operator.outputs)


class TFLiteBuilder(Builder):
    """A `Builder` that translates TFLite operators, and quantizes and dequantizes around their translators."""

    operator: Operator  # the one that is being translated
    is_exact: bool  # whether its translator is the one that repeats LiteRT's integer arithmetic

    def __init__(
        self,
        subgraphs: Sequence[Subgraph],
        translators: Translators,
        exact: Translators,
        read_input: InputReader,
        graph: Graph,
        initial: Initial,
        depth: int,
    ) -> None:
        super().__init__(read_input, graph)
        self.variables = Variables(self.graph, initial)
        self.random = Generator(self)
        self._translators = translators
        self._exact = exact
        self._subgraphs = subgraphs
        self._depth = depth
        self._allowance = MAX_UNROLLED
        self._constants: dict[Entry, Tensor] = {}

    def subgraph(self, index: int) -> Subgraph:
        require(0 <= index < len(self._subgraphs), f"the file has no subgraph {index}")
        return self._subgraphs[index]

    def call(self, index: int, inputs: Sequence[Tensor]) -> list[Tensor]:
        """Translate a subgraph in place, and return its results."""
        subgraph = self.subgraph(index)
        given, taken = ([str(x.dtype) for x in tensors] for tensors in (inputs, subgraph.inputs))
        require(given == taken, f"subgraph {index} takes {taken}, not {given}")
        require(self._depth < MAX_NESTING, f"subgraphs call each other more than {MAX_NESTING} deep")
        self.unroll(len(subgraph.operators) + 1)
        scope = dict(zip(subgraph.inputs, inputs))
        self._depth += 1
        try:
            for operator in subgraph.operators:
                self.translate(operator, scope)
        except Pause:
            raise NeedsHost from None
        self._depth -= 1
        return [self.look_up(scope, entry) for entry in subgraph.outputs]

    def translate(self, operator: Operator, scope: Scope) -> None:
        self.graph.work_on(operator.name)
        with blame(f"node {operator.name} ({operator.type})"):
            inputs = [self._operand(scope, operator, entry) for entry in operator.inputs]
            scope.update(zip(operator.outputs, self._translate(operator, inputs)))

    def unroll(self, operators: int) -> None:
        """Count a loop's operators against the limit."""
        self._allowance -= operators
        if self._allowance < 0:
            raise UnsupportedError(f"the model's loops and calls unroll to more than {MAX_UNROLLED:,} operators")

    def entry(self, index: int) -> Entry:
        """Return the file's declaration of the operator's input `index`, which must be present."""
        entry = self.operator.inputs[index]
        assert entry is not None
        return entry

    def encoding(self, index: int = 0) -> Encoding:
        return _encoding(self.entry(index))

    def result_encoding(self) -> Encoding:
        """Return the encoding of the operator's result, clipped to the bounds of its fused activation."""
        activation = self.operator.options.get("fused_activation_function", Activation.NONE)
        return _encoding(self.operator.outputs[0]).clipped(*CLIPS[activation])

    def tabulate(self, x: Tensor, table: Callable[[np.ndarray], np.ndarray]) -> Tensor:
        """Apply any function to an 8-bit tensor, through a table of its 256 results."""
        return self.add(Lookup(), x, constant(table(np.arange(256).astype(x.dtype))))

    def real(self, x: Tensor, index: int) -> Tensor:
        """Dequantize x, the input `index`. Translators must do this for int32 biases, which look like indices."""
        entry = self.entry(index)
        if entry.scale is None or x.dtype.kind == "f":
            return x
        hybrid = self.operator.type.endswith(_HYBRIDS) and any(y.dtype.kind == "f" for y in self.operator.outputs)
        if hybrid and x.dtype == np.uint8:  # the first converter declared its signed weights as uint8
            return dequantize(self, self.cast(x, np.dtype(np.int8)), constant(entry.scale), constant(0, I32))
        return dequantize(self, x, constant(entry.scale), constant(entry.zero))

    def state(self, index: int, given: Tensor | None, shape: Shape) -> Tensor:
        """Return the real values of a recurrent layer's state, its input `index`, in the `shape` that it needs."""
        entry = self.operator.input(index)
        if given:
            return self.reshape(given, shape)
        if not (entry and entry.is_variable):
            return self.full(shape, 0, F32)
        return self.real(self.reshape(self._variable(entry, shape), shape), index)

    def as_state(self, index: int, x: Tensor) -> Tensor:
        """Round real values as the input `index` would store them."""
        entry = self.operator.input(index)
        return self.real(self._stored(x, entry), index) if entry else x

    def keep_state(self, index: int, x: Tensor) -> None:
        """Keep x for the next run, if the input `index` is a variable."""
        entry = self.operator.input(index)
        if entry and entry.is_variable and self.variables.is_declared(entry):
            self.variables.assign(self, entry, self.reshape(self._stored(x, entry), self.variables.read(entry).shape))

    def _operand(self, scope: Scope, operator: Operator, entry: Entry | None) -> Tensor | None:
        """Look an input up. A recurrent layer gets None for its variable, and asks for it through `state`."""
        is_own_state = entry and entry.is_variable and entry not in scope and operator.type.endswith(_RECURRENT)
        return self.look_up(scope, entry) if entry and not is_own_state else None

    def look_up(self, scope: Scope, entry: Entry) -> Tensor:
        if entry in scope:
            return scope[entry]
        if entry in self.variables.names:
            return self._variable(entry, entry.shape)
        if entry not in self._constants:
            require(
                entry.value is not None or entry.is_variable or 0 in entry.shape,
                f"nothing earlier in the model produces {entry.name!r}: weights are missing, or there is a cycle",
            )
            self._constants[entry] = self._weights(entry)
        return self._constants[entry]

    def parts(self, x: Tensor) -> list[Tensor]:
        """Split a complex tensor into its real and imaginary parts."""
        return unstack(self, x, -1, 2)

    def _weights(self, entry: Entry) -> Tensor:
        """Return an entry's constant. Weights that are quantized in blocks come as real numbers."""
        if entry.blocks is None or entry.value is None:
            return constant(_values(entry, entry.shape), name=entry.name)
        size, bits, scales = entry.blocks
        unsigned = entry.value ^ (0x88 if bits == 4 else 0x80)  # flipping a code's sign bit adds the middle code
        middle = np.array(1 << (bits - 1))
        return real_weights(self, unsigned, bits, size, entry.shape[1], constant(scales, F32), middle)

    def _variable(self, entry: Entry, shape: Shape) -> Tensor:
        """Read a variable in the given `shape`, as the file declares it for only one batch size."""
        is_as_declared = math.prod(shape) == math.prod(entry.shape)
        self.variables.declare(entry, _values(entry, entry.shape if is_as_declared else tuple(map(int, shape))))
        return self.variables.read(entry)

    def _translate(self, operator: Operator, inputs: list[Tensor | None]) -> list[Tensor]:
        self.name = operator.name
        self.operator = operator
        self.is_exact = operator.type in self._exact and _stays_in_integers(operator)
        translator = self._translators[operator.type]
        if operator.type in PART_BY_PART and any(entry.is_complex for entry in operator.outputs):
            results = self._part_by_part(translator, inputs)
        elif self.is_exact:
            results = self._apply(self._exact[operator.type], inputs)
        elif operator.type in self._translators.stored:
            results = self._apply(translator, inputs)
        else:
            reals = [self.real(x, i) if x and self.entry(i).is_quantized else x for i, x in enumerate(inputs)]
            results = list(map(self._finished, self._apply(translator, reals), operator.outputs))
        got, declared = ([str(x.dtype) for x in tensors] for tensors in (results, operator.outputs))
        require(got == declared, f"the results are {got}, but the file declares {declared}")
        return results

    def _part_by_part(self, translator: Translator, inputs: list[Tensor | None]) -> list[Tensor]:
        pairs: list[Sequence[Tensor | None]] = [
            self.parts(x) if x and self.entry(index).is_complex else [x, x] for index, x in enumerate(inputs)
        ]
        halves = [self._apply(translator, list(arguments)) for arguments in zip(*pairs)]
        return [stack(self, parts, -1) for parts in zip(*halves)]

    def _apply(self, translator: Translator, inputs: list[Tensor | None]) -> list[Tensor]:
        options = options_read_by(translator, self.operator.options)
        try:
            bound = signature(translator).bind(self, *inputs, **options)
        except TypeError as error:
            raise InvalidArgumentError(f"the node is malformed: {error}") from None
        for name, value in bound.arguments.items():
            needed = signature(translator).parameters[name].annotation is Tensor
            given = value if isinstance(value, tuple) else [value]
            require(not needed or None not in given, f"the node lacks its input {name!r}")
        has_results = signature(translator).return_annotation is not None
        require(self.operator.outputs or not has_results, "the node has no output")
        with np.errstate(all="ignore"):  # absurd scales and ranges become infinite, and are refused as that
            results = translator(self, *inputs, **options)
        return [results] if isinstance(results, Tensor) else results or []

    def _finished(self, x: Tensor, entry: Entry) -> Tensor:
        """Apply the fused activation to a real result, and quantize it if the file does."""
        if activation := own_activation(self._translators[self.operator.type], self.operator):
            x = self.map(clipping(*CLIPS[activation]).formula, x)
        return self._stored(x, entry)

    def _stored(self, x: Tensor, entry: Entry) -> Tensor:
        if not entry.is_quantized or x.dtype.kind != "f":
            return x
        return quantize(self, x, constant(entry.scale), constant(entry.zero, entry.dtype), "away")


def _values(entry: Entry, shape: Shape) -> np.ndarray:
    """Return the entry's values in the file, or else whatever stands for zeros."""
    if entry.value is not None and entry.shape == shape:
        return entry.value
    require_reasonable(Spec(shape, entry.dtype))
    return np.broadcast_to(np.asarray(0 if entry.zero is None else entry.zero, entry.dtype), shape)


def _encoding(entry: Entry) -> Encoding:
    if entry.scale is None or entry.zero is None or entry.scale.size > 1:
        raise UnsupportedError(f"{entry.name!r} must have one scale; only weights may have one per channel")
    return Encoding(float(entry.scale), int(entry.zero), entry.dtype)
