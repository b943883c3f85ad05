"""Takes the large tensors out of an ONNX file before protobuf parses it, as protobuf would copy them."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from ...cache.snapshots import Contents

LARGE_BYTES = 1 << 12
_MAX_FIELDS = 1 << 19  # Python is slow, so a file that shows more is left to protobuf
_MAX_DEPTH = 100  # protobuf's own limit

_VARINT, _SIZED = 0, 2  # wire types
_FIXED_BYTES = {1: 8, 5: 4}  # of the other two

# The ways to a tensor: for each kind of message, the kinds of its fields by their numbers in onnx.proto
_INNER = {
    "model": {7: "graph"},
    "graph": {1: "node", 5: "tensor"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph"},
}
_DATA_TYPE, _FLOAT_DATA, _RAW_DATA = 2, 4, 9  # fields of a tensor
_FLOAT = b"\x01"


class Split(NamedTuple):
    """A model in which the `raw_data` of each large tensor is replaced by a ticket, a random key into `data`."""

    model: bytes | memoryview
    data: dict[bytes, memoryview]  # by ticket, and still in the file


class _Field(NamedTuple):
    """One field of a protobuf message, as views of the file."""

    number: int
    whole: memoryview
    value: memoryview  # without its tag and its size
    is_large: bool


class _Irregular(Exception):
    """The file is damaged or unusual, so protobuf gets all of it."""


def split(contents: Contents) -> Split:
    splitter = _Splitter()
    try:
        return Split(splitter.message(memoryview(contents), "model", 0), splitter.data)
    except _Irregular:
        return Split(memoryview(contents), {})


class _Splitter:
    """A copier of protobuf messages, which leaves the large tensors' bytes out and collects them in `data`."""

    def __init__(self) -> None:
        self.data: dict[bytes, memoryview] = {}
        self._fields_left = _MAX_FIELDS

    def message(self, message: memoryview, kind: str, depth: int) -> bytes:
        if depth > _MAX_DEPTH:
            raise _Irregular
        if kind == "tensor":
            return self._tensor(message)
        parts: list[bytes | memoryview] = []
        for field in self._fields(message):
            if field.is_large and (inner := _INNER[kind].get(field.number)):
                parts.append(_sized_field(field.number, self.message(field.value, inner, depth + 1)))
            else:
                parts.append(field.whole)
        return b"".join(parts)

    def _tensor(self, message: memoryview) -> bytes:
        """Replace a tensor's bytes with a ticket. Packed `float_data` has the same bytes as `raw_data` would."""
        fields = list(self._fields(message))
        holders = [field for field in fields if field.number in (_FLOAT_DATA, _RAW_DATA)]
        is_float = [field.value for field in fields if field.number == _DATA_TYPE] == [_FLOAT]
        if len(holders) != 1 or not holders[0].is_large or not (holders[0].number == _RAW_DATA or is_float):
            return bytes(message)
        ticket = os.urandom(16)  # which no file can hold already
        self.data[ticket] = holders[0].value
        others = [field.whole for field in fields if field is not holders[0]]
        return b"".join([*others, _sized_field(_RAW_DATA, ticket)])

    def _fields(self, message: memoryview) -> Iterator[_Field]:
        start = 0
        while start < len(message):
            tag, first = _read_varint(message, start)
            number, wire_type = divmod(tag, 8)
            if wire_type == _VARINT:
                _, end = _read_varint(message, first)
            elif wire_type == _SIZED:
                size, first = _read_varint(message, first)
                end = first + size
            elif wire_type in _FIXED_BYTES:
                end = first + _FIXED_BYTES[wire_type]
            else:
                raise _Irregular
            self._fields_left -= 1
            if end > len(message) or self._fields_left < 0:
                raise _Irregular
            yield _Field(number, message[start:end], message[first:end], end - first >= LARGE_BYTES)
            start = end


def _read_varint(message: memoryview, start: int) -> tuple[int, int]:
    """Return the value of the varint at `start`, and the place after it."""
    value = 0
    for index, byte in enumerate(message[start : start + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, start + index + 1
    raise _Irregular


def _sized_field(number: int, value: bytes) -> bytes:
    head = bytearray([8 * number + _SIZED])
    size = len(value)
    while size >= 0x80:
        head.append(0x80 | size & 0x7F)
        size >>= 7
    return bytes([*head, size]) + value
