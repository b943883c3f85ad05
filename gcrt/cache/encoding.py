"""Writes records as JSON. Reading can make only the classes and functions that are listed here, and runs no text."""

import dataclasses
import json
from base64 import b64decode, b64encode
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import chain, groupby, starmap
from typing import Any

import numpy as np

from ..compiled.conditions import Conditions, DataLike, Elements, Identical
from ..compiled.declaration import Declaration, FrameInput, PixelConvention, TensorDescription
from ..compiled.graph import CompiledGraph, Dispatch, End, StorageInfo, Use
from ..core.size_functions import NAMED
from ..core.symbols import Atom, Expression, Guard, SizeRules
from ..core.tables import Table
from ..core.types import Spec
from ..runtime.kernel import Fault
from ..runtime.quantization_info import QuantizationInfo
from ..runtime.source import Source

_RECORDS = {
    *(Conditions, DataLike, Elements, Identical),
    *(Declaration, FrameInput, PixelConvention, TensorDescription),
    *(CompiledGraph, Dispatch, End, StorageInfo, Use, Fault),
    *(Atom, Expression, Guard, SizeRules, Table, Spec),
}
_FUNCTION_NAMES = {function: name for name, function in NAMED.items()}


class Unstorable(Exception):
    """The error for a value that has no form as text."""


def encode(value: Any) -> bytes:
    return json.dumps(_plain(value), separators=(",", ":")).encode()


def decode(text: bytes) -> Any:
    """Return the value that `encode` wrote. Sequences come back as tuples."""
    return _tuples(json.loads(text, object_hook=_revive))


def _plain(value: Any) -> Any:
    """Return the value as JSON data. All but numbers, strings and sequences become {kind: constructor's arguments}."""
    if value is None or type(value) in (bool, int, float, str):
        return value
    if type(value) in (tuple, list):
        return list(map(_plain, value))
    kind, arguments = _take_apart(value)
    return {kind: list(map(_plain, arguments))}


def _take_apart(value: Any) -> tuple[str, Sequence[Any]]:
    if type(value) in _RECORDS:
        fields = value if isinstance(value, tuple) else [getattr(value, f.name) for f in dataclasses.fields(value)]
        return type(value).__name__, fields
    if isinstance(value, Source):
        return "Source", (value.text, _spans(value.origins))
    if isinstance(value, QuantizationInfo):
        return "QuantizationInfo", (value.scale(), value.offset())
    if isinstance(value, dict):
        return "dict", (list(value.items()),)
    if isinstance(value, bytes):
        return "bytes", (b64encode(value).decode(),)
    if isinstance(value, np.dtype) and value.isbuiltin == 1:
        return "dtype", (value.str,)
    if isinstance(value, np.ndarray):
        return "array", (value.tobytes(), value.dtype, value.shape)
    if isinstance(value, np.generic):
        return "scalar", (np.asarray(value),)
    if callable(value) and value in _FUNCTION_NAMES:
        return "function", (_FUNCTION_NAMES[value],)
    raise Unstorable(f"it holds {getattr(value, '__name__', type(value).__name__)}, which has no form in a file")


def _spans(origins: Sequence[tuple[str, int]]) -> list[tuple[str, int, int]]:
    """Compress the origins of a shader's lines: each consecutive run becomes its file, first line and length."""
    runs = groupby(enumerate(origins), key=lambda item: (item[1][0], item[1][1] - item[0]))
    lines = [[origin for _, origin in run] for _, run in runs]
    return [(*run[0], len(run)) for run in lines]


def _source(text: str, spans: Sequence[tuple[str, int, int]]) -> Source:
    return Source(text, tuple(chain.from_iterable(starmap(_lines, spans))), is_builtin=True)


@lru_cache(256)
def _lines(file: str, first: int, count: int) -> tuple[tuple[str, int], ...]:
    """Expand one of the `_spans`. The result is cached, as most shaders include the same files."""
    return tuple((file, line) for line in range(first, first + count))


_MAKERS: dict[str, Callable[..., Any]] = {
    **{record.__name__: record for record in _RECORDS},
    "Source": _source,
    "QuantizationInfo": QuantizationInfo,
    "dict": dict,
    "bytes": b64decode,
    "dtype": np.dtype,
    "array": lambda data, dtype, shape: np.frombuffer(data, dtype).reshape(shape),
    "scalar": lambda array: array[()],
    "function": NAMED.__getitem__,
}


def _revive(entry: dict[str, list[Any]]) -> Any:
    ((kind, arguments),) = entry.items()
    return _MAKERS[kind](*_tuples(arguments))


def _tuples(items: Any) -> Any:
    if type(items) is not list:
        return items
    return tuple([_tuples(item) if type(item) is list else item for item in items])
