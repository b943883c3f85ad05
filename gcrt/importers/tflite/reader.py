"""Reads a TFLite flatbuffer into plain, checked values, so that no translator touches the file's bytes."""

import math
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import flatbuffers
import numpy as np
import tflite

from ...cache.snapshots import Contents
from ...core.errors import GCError, InvalidArgumentError, blame, require
from ...core.small_types import fills_words
from ...core.types import F32, I32, Shape
from .options import later_fields, options_table

RECURRENT = "recurrent state"  # starts the name of each variable that holds such
MAX_RANK = 8
MAX_SPARSITY = 1000  # the dense forms of a file's sparse weights are at most this many times the file

_BUILTIN_CODE_SLOT = 10
_BLOCKWISE = 2  # a kind of quantization, whose table has the scales, the zero points and the size of a block
_DAMAGED = "the TFLite file is damaged or cut short; download or export it again"
_NUMPY_TYPES = ("float16", "float32", "int8", "uint8", "int16", "uint16", "int32", "int64", "bool")


def _names_of(enumeration: type) -> dict[int, str]:
    return {code: name for name, code in vars(enumeration).items() if name[0].isupper()}


_OPERATORS = _names_of(tflite.BuiltinOperator)
_TYPES = {code: name.lower() for code, name in _names_of(tflite.TensorType).items()}
_OPTIONS = (_names_of(tflite.BuiltinOptions), _names_of(tflite.BuiltinOptions2))


class Blocks(NamedTuple):
    """The quantization of a matrix whose rows are cut into blocks, each with a scale and no zero point."""

    size: int
    bits: int
    scales: np.ndarray


@dataclass(eq=False)
class Entry:
    """A tensor as the file declares it."""

    name: str
    shape: Shape
    signature: tuple[int | None, ...]  # the shape, with None where a size is dynamic
    dtype: np.dtype
    value: np.ndarray | None = None
    is_variable: bool = False  # the state of a recurrent layer
    is_resource: bool = False  # the handle of a variable, which gcrt holds as its int32 number
    scale: np.ndarray | None = None  # 0-d, or per channel in a shape that broadcasts to the tensor's
    zero: np.ndarray | None = None
    blocks: Blocks | None = None  # then `value` has each row's bytes
    is_complex: bool = False  # then `dtype` is that of its parts
    index: int = 0  # in its subgraph
    declared_signature: tuple[int, ...] = ()
    lack: str | None = None  # why gcrt cannot hold it

    @property
    def is_quantized(self) -> bool:
        return self.scale is not None and self.dtype.itemsize <= 2


@dataclass
class Operator:
    """A node of the file."""

    type: str  # a builtin's name, or a custom operator's
    inputs: list[Entry | None]
    outputs: list[Entry]
    options: dict[str, Any]  # by their names in the schema; a custom operator's bytes are "custom_options"
    non_default: list[str]  # the builtin options that the file sets

    @property
    def name(self) -> str:
        return self.outputs[0].name if self.outputs else self.type

    def input(self, index: int) -> Entry | None:
        return self.inputs[index] if index < len(self.inputs) else None

    @property
    def called(self) -> list[int]:
        """The indices of the subgraphs that the operator runs."""
        return [index for name, index in self.options.items() if name.endswith("subgraph_index")]

    @property
    def resource(self) -> tuple[str, str] | None:
        """The variable that a VAR_HANDLE names."""
        if self.type != "VAR_HANDLE":
            return None
        return self.options.get("container") or "", self.options.get("shared_name") or ""


@dataclass
class Subgraph:
    """The model's graph, that of a signature, or the body of a branch or a loop."""

    inputs: list[Entry]
    outputs: list[Entry]
    operators: list[Operator]
    tensors: Sequence[Entry] = ()


class Signature(NamedTuple):
    """A subgraph's index, with the names that a signature gives to its inputs and outputs."""

    subgraph: int
    inputs: dict[str, Entry]
    outputs: dict[str, Entry]


def _dtype_of(code: int) -> np.dtype | None:
    return np.dtype(_TYPES[code]) if _TYPES.get(code) in _NUMPY_TYPES else None


def read_file(data: Contents) -> tuple[list[Subgraph], dict[str, Signature]]:
    """Return the subgraphs and the signatures. The first subgraph is the model."""
    try:
        reader = _Reader(data)
        subgraphs = reader.subgraphs()
        signatures = reader.signatures(subgraphs)
    except GCError:
        raise
    except (struct.error, IndexError, TypeError, ValueError, OverflowError):  # how flatbuffers meets a bad offset
        raise InvalidArgumentError(_DAMAGED) from None
    require(subgraphs and subgraphs[0].outputs, _DAMAGED)
    return subgraphs, signatures


class _Reader:
    """A reader of one file, which refuses to produce far more than the file's size can justify."""

    def __init__(self, data: Contents) -> None:
        self._data = data
        self._model = tflite.Model.GetRootAs(data)
        # Offsets may point at one table many times, so a small file could describe a huge model.
        self._allowance = 2 * len(data)
        self._dense_allowance = MAX_SPARSITY * len(data)
        self._types = [self._operator_type(code) for code in self._tables(self._model, "OperatorCodes")]

    def subgraphs(self) -> list[Subgraph]:
        return [self._subgraph(table) for table in self._tables(self._model, "Subgraphs")]

    def signatures(self, subgraphs: list[Subgraph]) -> dict[str, Signature]:
        found = {}
        for table in self._tables(self._model, "SignatureDefs"):
            tensors = subgraphs[table.SubgraphIndex()].tensors
            inputs, outputs = (
                {self._text(each.Name()): tensors[each.TensorIndex()] for each in self._tables(table, field)}
                for field in ("Inputs", "Outputs")
            )
            found[self._text(table.SignatureKey())] = Signature(table.SubgraphIndex(), inputs, outputs)
        return found

    def _spend(self, size: int) -> None:
        self._allowance -= size
        require(self._allowance >= 0, _DAMAGED)

    def _tables(self, owner: Any, field: str) -> Iterator[Any]:
        count = getattr(owner, f"{field}Length")()
        self._spend(16 * count)
        return map(getattr(owner, field), range(count))

    def _vector(self, owner: Any, field: str) -> np.ndarray:
        vector = getattr(owner, f"{field}AsNumpy")() if getattr(owner, f"{field}Length")() else np.zeros(0, I32)
        self._spend(vector.size)
        return vector

    def _text(self, raw: bytes | None) -> str:
        self._spend(len(raw or b""))
        return (raw or b"").decode(errors="replace")

    def _operator_type(self, code: tflite.OperatorCode) -> str:
        # Writers fill in either field. The package's own getter believes only the older one for codes below 127.
        newer = code._tab.GetSlot(_BUILTIN_CODE_SLOT, 0, flatbuffers.number_types.Int32Flags)
        number = max(newer, code.DeprecatedBuiltinCode())
        if number == tflite.BuiltinOperator.CUSTOM:
            return self._text(code.CustomCode())
        return _OPERATORS.get(number, f"number {number}")

    def _subgraph(self, table: tflite.SubGraph) -> Subgraph:
        entries = [self._entry(table, tensor, index) for index, tensor in enumerate(self._tables(table, "Tensors"))]

        def entry(index: int) -> Entry:
            require(0 <= index < len(entries), f"there is no tensor {index} among {len(entries)}: {_DAMAGED}")
            return entries[index]

        operators = []
        for operator in self._tables(table, "Operators"):
            inputs = [None if index == -1 else entry(index) for index in self._vector(operator, "Inputs").tolist()]
            outputs = [entry(index) for index in self._vector(operator, "Outputs").tolist()]
            operators.append(Operator(self._types[operator.OpcodeIndex()], inputs, outputs, *self._options(operator)))
        taken, given = (list(map(entry, self._vector(table, field).tolist())) for field in ("Inputs", "Outputs"))
        return Subgraph(taken, given, operators, entries)

    def _options(self, operator: tflite.Operator) -> tuple[dict[str, Any], list[str]]:
        """Return every option's value, and the names of those that are not at their defaults."""
        options: dict[str, Any] = {}
        non_default = []
        if operator.CustomOptionsLength():
            options["custom_options"] = self._vector(operator, "CustomOptions").tobytes()
        kinds = operator.BuiltinOptionsType(), operator.BuiltinOptions2Type()
        for names, kind, union in zip(_OPTIONS, kinds, (operator.BuiltinOptions(), operator.BuiltinOptions2())):
            if not kind or union is None:
                continue
            known_slots = 0
            if kind in names:
                schema = options_table(names[kind])
                known_slots = schema.slots
                table = schema.reader()
                table.Init(union.Bytes, union.Pos)
                for name, getter in schema.getters.items():
                    options[name] = self._option(table, getter)
                    if options[name] != self._option(schema.defaults, getter):
                        non_default.append(name)
            later = later_fields(union, known_slots)
            self._spend(later.size)
            non_default += [f"number {slot}" for slot in known_slots + np.flatnonzero(later)]
        return options, non_default

    def _option(self, table: Any, getter: str) -> Any:
        if hasattr(table, f"{getter}AsNumpy"):
            return self._vector(table, getter).tolist()
        value = getattr(table, getter)()
        return self._text(value) if isinstance(value, bytes) else value

    def _entry(self, subgraph: tflite.SubGraph, table: tflite.Tensor, index: int) -> Entry:
        name = self._text(table.Name()) or f"tensor_{index}"
        with blame(f"tensor {name}"):
            shape, signature = (tuple(self._vector(table, field).tolist()) for field in ("Shape", "ShapeSignature"))
            require(len(shape) <= MAX_RANK, f"the rank {len(shape)} is past the limit of {MAX_RANK}")
            declared = signature if len(signature) == len(shape) else ()
            kind = _TYPES.get(table.Type(), f"number {table.Type()}")
            dtype = _dtype_of(table.Type())
            sizes = tuple(n if m >= 0 else None for n, m in zip(shape, declared or shape))
            entry = Entry(name, shape, sizes, dtype or F32, index=index, declared_signature=declared)
            entry.is_variable = table.IsVariable()
            raw = self._buffer(table.Buffer())
            require(min(shape, default=0) >= 0 or not (raw.size or entry.is_variable), f"the shape {shape} is negative")
            if kind == "resource":
                entry.is_resource = True
                entry.dtype = I32
                return entry
            if kind == "complex64" and not raw.size:
                entry.is_complex = True
                return entry
            parameters = table.Quantization()
            if kind in ("int4", "int8") and raw.size and parameters and parameters.DetailsType() == _BLOCKWISE:
                self._split_into_blocks(entry, raw, 4 if kind == "int4" else 8, parameters.Details(), subgraph)
                return entry
            if kind == "int4" and raw.size:
                entry.dtype = np.dtype(np.int8)
                raw = self._nibbles(raw)[: math.prod(shape)]
            elif dtype is None:
                entry.lack = f"element type {kind}"
                return entry
            if raw.size:
                entry.value = self._value(raw, entry, table.Sparsity())
            if entry.dtype.kind in "iu" and parameters:
                self._quantize(entry, parameters)
            return entry

    def _split_into_blocks(
        self, entry: Entry, raw: np.ndarray, bits: int, table: Any, subgraph: tflite.SubGraph
    ) -> None:
        scales, zeros, size = (table.GetSlot(slot, 0, flatbuffers.number_types.Int32Flags) for slot in (4, 6, 8))
        entry.dtype = np.dtype(np.int8)
        if zeros > 0 or len(entry.shape) != 2 or not fills_words(size, bits) or entry.shape[1] % size:
            entry.lack = "blockwise quantization with zero points, or of anything but whole blocks of a matrix"
            return
        require(0 <= scales < subgraph.TensorsLength(), f"there is no tensor {scales}: {_DAMAGED}")
        declared = subgraph.Tensors(scales)
        dtype = _dtype_of(declared.Type())
        if dtype is None or dtype.kind != "f":
            entry.lack = "blockwise scales that are neither float16 nor float32"
            return
        rows, length = entry.shape
        entry.blocks = Blocks(size, bits, self._buffer(declared.Buffer()).view(dtype)[: rows * length // size])
        entry.value = raw[: rows * length * bits // 8].reshape(rows, length * bits // 8)

    def _buffer(self, index: int) -> np.ndarray:
        if not index:
            return np.zeros(0, np.uint8)
        require(index < self._model.BuffersLength(), f"there is no buffer {index}: {_DAMAGED}")
        buffer = self._model.Buffers(index)
        if buffer.Offset() > 1:  # a large model keeps its weights after the flatbuffer
            return np.frombuffer(self._data, np.uint8, buffer.Size(), buffer.Offset())
        return buffer.DataAsNumpy() if buffer.DataLength() else np.zeros(0, np.uint8)

    def _expand(self, size: int) -> None:
        self._dense_allowance -= size
        require(self._dense_allowance >= 0, f"the weights expand to over {MAX_SPARSITY} times the file: {_DAMAGED}")

    def _nibbles(self, raw: np.ndarray) -> np.ndarray:
        self._expand(2 * raw.size)
        return (np.stack([raw << 4, raw], axis=1).view(np.int8) >> 4).reshape(-1)

    def _value(self, raw: np.ndarray, entry: Entry, sparsity: tflite.SparsityParameters | None) -> np.ndarray:
        size = math.prod(entry.shape) * entry.dtype.itemsize
        if sparsity is not None:
            from .sparse import densify  # few files need it, and the LiteRT stand-in loads this module at every start

            self._expand(size)
            return densify(raw.view(entry.dtype), entry.shape, sparsity)
        require(raw.size >= size, f"{raw.size} bytes are too few for {entry.dtype}{list(entry.shape)}: {_DAMAGED}")
        values = raw[:size] != 0 if entry.dtype.kind == "b" else raw[:size].view(entry.dtype)
        return values.reshape(entry.shape)

    def _quantize(self, entry: Entry, parameters: tflite.QuantizationParameters) -> None:
        if parameters.DetailsType():
            entry.lack = "custom quantization"
        scale, zero = self._vector(parameters, "Scale"), self._vector(parameters, "ZeroPoint")
        if not scale.any():  # converters leave a scale of 0 on plain integers
            return
        require(np.isfinite(scale).all() and scale.min() >= 0, "a quantization scale is negative or not finite")
        require(zero.size in (0, 1, scale.size), f"there are {zero.size} zero points for {scale.size} scales")
        zero = zero if zero.size else np.zeros(1, I32)
        limits = np.iinfo(entry.dtype if entry.dtype.itemsize <= 2 else I32)
        require(limits.min <= zero.min() <= zero.max() <= limits.max, f"a zero point is outside {entry.dtype}")
        shape: Shape = ()
        if scale.size > 1:
            axis = parameters.QuantizedDimension() if len(entry.shape) > 1 else 0  # old biases name their weights' axis
            require(
                axis >= 0 and entry.shape[axis : axis + 1] == scale.shape,
                f"{scale.size} scales do not fit axis {axis} of the shape {entry.shape}",
            )
            shape = tuple(n if i == axis else 1 for i, n in enumerate(entry.shape))
        entry.scale = scale.reshape(shape)
        is_uniform = zero.min() == zero.max()
        entry.zero = np.asarray(zero[0] if is_uniform else zero.reshape(shape), I32)
