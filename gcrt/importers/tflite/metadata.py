"""A file's metadata, and the normalisation that it gives for the inputs in a flatbuffer of its own.

No runtime needs metadata, so damage to it does not refuse the model.
"""

import struct
from collections.abc import Mapping
from contextlib import suppress

import numpy as np
import tflite
from flatbuffers import number_types
from flatbuffers.table import Table

from ...cache.snapshots import Contents
from ...compiled.declaration import PixelConvention

# The places of fields in TFLite's metadata schema
_SUBGRAPHS = 3
_INPUTS = 2
_PROCESS_UNITS = 4
_UNIT_KIND = 0
_UNIT_OPTIONS = 1
_MEAN = 0
_STD = 1
_NORMALIZATION = 1  # a kind of process unit
_MAX_ITEMS = 64  # of any one list that is searched
_DAMAGE = (struct.error, IndexError, TypeError, ValueError, OverflowError)


def read_metadata(data: Contents) -> dict[str, str | bytes]:
    """Return the file's metadata by name. An entry that is text comes as a string."""
    found: dict[str, str | bytes] = {}
    with suppress(*_DAMAGE):
        model = tflite.Model.GetRootAs(data)
        if model.Description():
            found["description"] = model.Description().decode(errors="replace")
        for entry in map(model.Metadata, range(min(model.MetadataLength(), _MAX_ITEMS))):
            buffer = model.Buffers(entry.Buffer())
            raw = buffer.DataAsNumpy().tobytes() if buffer.DataLength() else b""
            text = raw.rstrip(b"\0").decode(errors="surrogateescape")
            is_text = "".join(text.split()).isprintable()
            found[(entry.Name() or b"").decode(errors="replace")] = text if is_text else raw
    return found


def pixel_conventions(metadata: Mapping[str, str | bytes]) -> dict[int, PixelConvention]:
    """Return the normalisation of each input that has one, by the input's position."""
    entry = metadata.get("TFLITE_METADATA")
    with suppress(*_DAMAGE):
        if isinstance(entry, bytes):
            return _conventions(entry)
    return {}


def _conventions(metadata: bytes) -> dict[int, PixelConvention]:
    root = Table(metadata, struct.unpack_from("<I", metadata)[0])
    found = {}
    for index, tensor in enumerate(_tables(_tables(root, _SUBGRAPHS)[0], _INPUTS)):
        for unit in _tables(tensor, _PROCESS_UNITS):
            if unit.GetSlot(_slot(_UNIT_KIND), 0, number_types.Uint8Flags) != _NORMALIZATION:
                continue
            options = Table(metadata, unit.Indirect(unit.Pos + unit.Offset(_slot(_UNIT_OPTIONS))))
            mean, std = _floats(options, _MEAN), _floats(options, _STD)
            if mean and std and all(std) and np.isfinite([*mean, *std]).all():
                found[index] = PixelConvention(mean, std)
    return found


def _slot(field: int) -> int:
    return 4 + 2 * field


def _tables(owner: Table, field: int) -> list[Table]:
    place = owner.Offset(_slot(field))
    count = min(owner.VectorLen(place), _MAX_ITEMS) if place else 0
    return [Table(owner.Bytes, owner.Indirect(owner.Vector(place) + 4 * index)) for index in range(count)]


def _floats(owner: Table, field: int) -> tuple[float, ...]:
    place = owner.Offset(_slot(field))
    return tuple(owner.GetVectorAsNumpy(number_types.Float32Flags, place)[:_MAX_ITEMS].tolist()) if place else ()
