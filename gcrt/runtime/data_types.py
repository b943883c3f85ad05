"""ACL's element types and layouts."""

from enum import Enum
from typing import Any

import numpy as np

from ..core.errors import InvalidArgumentError, require


class DataType(Enum):
    UNKNOWN = 0
    U8 = 1
    S8 = 2
    U16 = 3
    S16 = 4
    S32 = 5
    F16 = 6
    F32 = 7
    QASYMM8 = 8
    QASYMM8_SIGNED = 9
    QASYMM16 = 10
    QSYMM8 = 11
    QSYMM8_PER_CHANNEL = 12
    QSYMM16 = 13

    @property
    def is_quantized(self) -> bool:
        return self.name.startswith("Q")

    @property
    def is_float(self) -> bool:
        return self in (DataType.F16, DataType.F32)

    @property
    def dtype(self) -> np.dtype:
        require(self is not DataType.UNKNOWN, "the data type is UNKNOWN; give one, such as DataType.F32")
        return np.dtype(_NUMPY_NAMES[self])

    @classmethod
    def of(cls, dtype: Any) -> "DataType":
        name = np.dtype(dtype).name
        for data_type, known in _NUMPY_NAMES.items():
            if known == name:
                return data_type
        names = ", ".join(dict.fromkeys(_NUMPY_NAMES.values()))
        raise InvalidArgumentError(f"a tensor cannot hold {name}; convert the array with astype() to one of {names}")


_NUMPY_NAMES = {
    DataType.U8: "uint8",
    DataType.S8: "int8",
    DataType.U16: "uint16",
    DataType.S16: "int16",
    DataType.S32: "int32",
    DataType.F16: "float16",
    DataType.F32: "float32",
    DataType.QASYMM8: "uint8",
    DataType.QASYMM8_SIGNED: "int8",
    DataType.QASYMM16: "uint16",
    DataType.QSYMM8: "int8",
    DataType.QSYMM8_PER_CHANNEL: "int8",
    DataType.QSYMM16: "int16",
}


class DataLayout(Enum):
    UNKNOWN = 0
    NCHW = 1
    NHWC = 2
