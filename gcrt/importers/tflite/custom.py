"""The options of a custom operator, which are a map in a flexbuffer or else a C struct."""

import struct
from contextlib import suppress
from typing import Any, TypeVar, get_type_hints

from flatbuffers import flexbuffers

from ...core.errors import InvalidArgumentError

Settings = TypeVar("Settings")

C_SAME = 1  # the padding in LiteRT's C interface, whose numbers are not the schema's

_READERS: dict[Any, Any] = {
    int: lambda value: value.AsInt,
    float: lambda value: value.AsFloat,
    bool: lambda value: value.AsBool,
    list[int]: lambda value: [each.AsInt for each in (value.AsTypedVector if value.IsTypedVector else value.AsVector)],
}


def read_settings(kind: type[Settings], options: bytes) -> Settings:
    """Read a flexbuffer's map into `kind`, a class whose fields have the options' names."""
    try:
        table = flexbuffers.GetRoot(options).AsMap
        given = {}
        for name, annotation in get_type_hints(kind).items():
            with suppress(KeyError):
                given[name] = _READERS[annotation](table[name])
        return kind(**given)
    except (struct.error, AssertionError, LookupError, TypeError, ValueError, OverflowError) as error:
        raise InvalidArgumentError(f"the custom options are damaged: {error}") from None
