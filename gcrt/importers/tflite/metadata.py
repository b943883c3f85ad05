"""The normalisation that a file's metadata gives for its inputs. That is a flatbuffer of its own, within a buffer."""

import struct

import numpy as np
import tflite
from flatbuffers import number_types
from flatbuffers.table import Table

from ..importer import PixelConvention

# The places of fields in TFLite's metadata schema
_SUBGRAPHS, _INPUTS, _PROCESS_UNITS = 3, 2, 4
_UNIT_KIND = 0
_UNIT_OPTIONS = 1
_MEAN = 0
_STD = 1
_NORMALIZATION = 1  # a kind of process unit
_MAX_ITEMS = 64  # of any one list that is searched


def pixel_conventions(data: bytes) -> dict[int, PixelConvention]:
    """By the position of the input. No runtime needs metadata, so damage to it does not refuse the model."""
    try:
        model = tflite.Model.GetRootAs(data)
        for entry in map(model.Metadata, range(min(model.MetadataLength(), _MAX_ITEMS))):
            if entry.Name() == b"TFLITE_METADATA" and model.Buffers(entry.Buffer()).DataLength():
                return _conventions(model.Buffers(entry.Buffer()).DataAsNumpy().tobytes())
    except (struct.error, IndexError, TypeError, ValueError, OverflowError):
        pass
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
