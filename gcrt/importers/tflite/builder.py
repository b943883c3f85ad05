"""Walks a TFLite subgraph and calls each operator's translator."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from tflite import ActivationFunctionType as Activation

from ...core.errors import InvalidArgumentError, UnsupportedError, blame, require
from ...core.fixed_point import Encoding
from ...core.formula import Formula
from ...core.types import I32, Spec
from ...graph.builder import Builder, InputReader
from ...graph.graph import Tensor, constant
from ...graph.ops.quantized import Lookup
from ...graph.quantized import dequantize, quantize
from ...graph.size_limits import require_reasonable
from .reader import Entry, Operator, Subgraph
from .registry import EXACT, STORED, TRANSLATORS, Translator, options_read_by, signature

MAX_NESTING = 16  # of subgraphs that call each other
MAX_UNROLLED = 50_000  # operators that loops and calls may add to a model

# The fused activations. All of them clip.
CLIPS = {
    Activation.NONE: (-math.inf, math.inf),
    Activation.RELU: (0, math.inf),
    Activation.RELU_N1_TO_1: (-1, 1),
    Activation.RELU6: (0, 6),
}
_HYBRIDS = ("CONV_2D", "FULLY_CONNECTED", "EMBEDDING_LOOKUP", "_LSTM", "_RNN")  # may mix floats with 8-bit weights


class Padded(NamedTuple):
    """What a tensor is made of, if it is another with real zeros around it."""

    core: Tensor
    before: list[int]
    after: list[int]


def clip(x: Formula, low: float, high: float) -> Formula:
    x = x.apply("max", low) if low > -math.inf else x
    return x.apply("min", high) if high < math.inf else x


def is_exact(operator: Operator) -> bool:
    """Whether the operator runs on 8-bit integers from end to end. Biases, shapes and axes are wider integers.

    QUANTIZE also goes from integers to integers of any other width.
    """
    if operator.type == "QUANTIZE":
        return all(entry and entry.scale is not None for entry in (*operator.inputs, *operator.outputs))
    entries = [*operator.outputs, *(e for e in operator.inputs if e and (e.dtype.kind != "i" or e.dtype.itemsize < 4))]
    all_8_bit = all(entry.is_quantized and entry.dtype.itemsize == 1 for entry in entries)
    return operator.type in EXACT and all_8_bit and len(entries) > len(operator.outputs)


class TFLiteBuilder(Builder):
    operator: Operator  # the one that is being translated

    def __init__(self, subgraphs: Sequence[Subgraph], read_input: InputReader) -> None:
        super().__init__(read_input)
        self.padded: dict[Tensor, Padded] = {}  # so that a consumer can do without the padded copy
        self._subgraphs, self._depth, self._allowance = subgraphs, 0, MAX_UNROLLED + len(subgraphs[0].operators) + 1
        self._constants: dict[Entry, Tensor] = {}

    def call(self, index: int, inputs: Sequence[Tensor]) -> list[Tensor]:
        """The results of a subgraph."""
        require(0 <= index < len(self._subgraphs), f"the file has no subgraph {index}")
        subgraph = self._subgraphs[index]
        given, taken = ([str(x.dtype) for x in tensors] for tensors in (inputs, subgraph.inputs))
        require(given == taken, f"subgraph {index} takes {taken}, not {given}")
        require(self._depth < MAX_NESTING, f"subgraphs call each other more than {MAX_NESTING} deep")
        self.unroll(len(subgraph.operators) + 1)
        scope = dict(zip(subgraph.inputs, inputs))
        self._depth += 1
        for operator in subgraph.operators:
            with blame(f"node {operator.name} ({operator.type})"):
                given_inputs = [self._look_up(scope, entry) if entry else None for entry in operator.inputs]
                scope.update(zip(operator.outputs, self._translate(operator, given_inputs)))
        self._depth -= 1
        return [self._look_up(scope, entry) for entry in subgraph.outputs]

    def unroll(self, operators: int) -> None:
        """Count a loop's operators against the limit."""
        self._allowance -= operators
        if self._allowance < 0:
            raise UnsupportedError(f"the model's loops and calls unroll to more than {MAX_UNROLLED:,} operators")

    def entry(self, index: int) -> Entry:
        """How the file declares an input that the operator has."""
        entry = self.operator.inputs[index]
        assert entry is not None
        return entry

    def encoding(self, index: int = 0) -> Encoding:
        return _encoding(self.entry(index))

    def result_encoding(self) -> Encoding:
        """With the bounds of the fused activation."""
        activation = self.operator.options.get("fused_activation_function", Activation.NONE)
        return _encoding(self.operator.outputs[0]).clipped(*CLIPS[activation])

    def tabulate(self, x: Tensor, table: Callable[[np.ndarray], np.ndarray]) -> Tensor:
        """Any function of an 8-bit tensor, through the table of its 256 results."""
        return self.add(Lookup(), x, constant(table(np.arange(256).astype(x.dtype))))

    def real(self, x: Tensor, index: int) -> Tensor:
        """Input `index`, dequantized if it is not yet. An int32 bias is not, as nothing tells it from indices."""
        entry = self.entry(index)
        if entry.scale is None or x.dtype.kind == "f":
            return x
        hybrid = self.operator.type.endswith(_HYBRIDS) and any(y.dtype.kind == "f" for y in self.operator.outputs)
        if hybrid and x.dtype == np.uint8:  # the first converter declared its signed weights as uint8
            return dequantize(self, self.cast(x, np.dtype(np.int8)), constant(entry.scale), constant(0, I32))
        return dequantize(self, x, constant(entry.scale), constant(entry.zero))

    def _look_up(self, scope: dict[Entry, Tensor], entry: Entry) -> Tensor:
        if entry in scope:
            return scope[entry]
        if entry not in self._constants:
            value = entry.value
            if value is None:
                require(
                    entry.is_variable or 0 in entry.shape,
                    f"nothing earlier in the model produces {entry.name!r}: weights are missing, or there is a cycle",
                )
                require_reasonable(Spec(entry.shape, entry.dtype))
                value = np.broadcast_to(np.asarray(0 if entry.zero is None else entry.zero, entry.dtype), entry.shape)
            self._constants[entry] = constant(value, name=entry.name)
        return self._constants[entry]

    def _translate(self, operator: Operator, inputs: list[Tensor | None]) -> list[Tensor]:
        self.name, self.operator = operator.name, operator
        if is_exact(operator):
            results = self._apply(EXACT[operator.type], inputs)
        elif operator.type in STORED:
            results = self._apply(TRANSLATORS[operator.type], inputs)
        else:
            reals = [self.real(x, i) if x and self.entry(i).is_quantized else x for i, x in enumerate(inputs)]
            results = list(map(self._finished, self._apply(TRANSLATORS[operator.type], reals), operator.outputs))
        got, declared = ([str(x.dtype) for x in tensors] for tensors in (results, operator.outputs))
        require(got == declared, f"the results are {got}, but the file declares {declared}")
        return results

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
        require(self.operator.outputs, "the node has no output")
        with np.errstate(all="ignore"):  # absurd scales and ranges become infinite, and are refused as that
            results = translator(self, *inputs, **options)
        return results if isinstance(results, list) else [results]

    def _finished(self, x: Tensor, entry: Entry) -> Tensor:
        """A real result as the file stores it."""
        if activation := own_activation(self.operator):
            x = self.map(lambda x: clip(x, *CLIPS[activation]), x)
        if not entry.is_quantized or x.dtype.kind != "f":
            return x
        return quantize(self, x, constant(entry.scale), constant(entry.zero, entry.dtype), "away")


def own_activation(operator: Operator) -> int:
    """The activation of the operator's result. A recurrent layer's is part of its cell instead."""
    key = "fused_activation_function"
    return 0 if key in options_read_by(TRANSLATORS[operator.type], operator.options) else operator.options.get(key, 0)


def _encoding(entry: Entry) -> Encoding:
    if entry.scale is None or entry.zero is None or entry.scale.size > 1:
        raise UnsupportedError(f"{entry.name!r} must have one scale; only weights may have one per channel")
    return Encoding(float(entry.scale), int(entry.zero), entry.dtype)
