"""What the schema says of each table of operator options."""

import inspect
import re
from functools import cache
from typing import Any, NamedTuple

import flatbuffers
import numpy as np
import tflite


class OptionsTable(NamedTuple):
    """One kind of table of options, as the `tflite` package describes it."""

    reader: Any  # the schema's class
    getters: dict[str, str]  # the name of each field's method, by the field's name in the schema
    defaults: Any  # a reader of a table in which nothing is set
    slots: int  # its fields, withdrawn ones included


@cache
def options_table(name: str) -> OptionsTable:
    reader = getattr(tflite, name)
    getters = {}
    for method, member in vars(reader).items():
        if inspect.isfunction(member) and not method.endswith(("Init", "AsNumpy", "Length", "IsNone")):
            field = re.sub("(?<!^)(?=[A-Z])", "_", method).lower()
            getters[field] = method

    builder = flatbuffers.Builder()
    getattr(tflite, f"{name}Start")(builder)
    slots = len(builder.current_vtable)
    builder.Finish(builder.EndObject())
    return OptionsTable(reader, getters, reader.GetRootAs(builder.Output()), slots)


def later_fields(table: flatbuffers.table.Table, known_slots: int) -> np.ndarray:
    """For each field that a newer schema than ours has added, tell whether the table sets it."""
    vtable = table.Pos - table.Get(flatbuffers.number_types.SOffsetTFlags, table.Pos)
    size = table.Get(flatbuffers.number_types.VOffsetTFlags, vtable)
    places = np.frombuffer(table.Bytes, "<u2", size // 2, vtable)  # two sizes, then each field's place or 0
    return places[2 + known_slots :] != 0
