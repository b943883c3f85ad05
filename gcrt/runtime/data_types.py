"""ACL's element types, layouts and image formats."""

from enum import Enum
from functools import cached_property
from typing import Any

import numpy as np

from ..core.errors import InvalidArgumentError, require


class DataType(Enum):
    """The type of a tensor's elements.

    U, S and F are unsigned integers, signed integers and floats of that many bits. A type that starts with Q is
    quantized: its code `q` stands for `(q - offset) * scale`.

    - `QASYMM8`, `QASYMM8_SIGNED` and `QASYMM16` have codes in uint8, int8 and uint16.
    - `QSYMM8` and `QSYMM16` have codes in int8 and int16, and no offset.
    - `QSYMM8_PER_CHANNEL` has codes in int8, and a scale for each channel.
    """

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
    U32 = 14

    @property
    def is_quantized(self) -> bool:
        """Whether the elements are quantized codes."""
        return self.name.startswith("Q")

    @property
    def is_float(self) -> bool:
        """Whether this is F16 or F32."""
        return self in (DataType.F16, DataType.F32)

    @cached_property
    def dtype(self) -> np.dtype:
        """NumPy's type for the elements."""
        require(self is not DataType.UNKNOWN, "the data type is UNKNOWN; give one, such as DataType.F32")
        return np.dtype(_NUMPY_NAMES[self])

    @cached_property
    def stored_type(self) -> np.dtype:
        """The type that gcrt's kernels see. They have no uint32, and an int32 has the same bits."""
        return DataType.S32.dtype if self is DataType.U32 else self.dtype

    @classmethod
    def of(cls, dtype: Any) -> "DataType":
        """Return the unquantized `DataType` of a NumPy type."""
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
    DataType.U32: "uint32",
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
    """The order of a feature map's axes: in NumPy's order, (..., C, H, W) for `NCHW` and (..., H, W, C) for `NHWC`."""

    UNKNOWN = 0
    NCHW = 1
    NHWC = 2


class Format(Enum):
    """The format of an image's pixels.

    An interleaved image, such as `RGB888` or `YUYV422`, is one tensor of bytes (height, width, channels). `NV12`,
    `NV21`, `IYUV` and `YUV444` have several planes, and need a `MultiImage`. Of the functions that look at whole
    images, only `GCColorConvert`, `GCChannelExtract` and `GCScale` take `YUYV422` and `UYVY422`. No tensor holds
    `BFLOAT16`.
    """

    UNKNOWN = 0
    U8 = 1
    S16 = 2
    U16 = 3
    S32 = 4
    U32 = 5
    BFLOAT16 = 6
    F16 = 7
    F32 = 8
    UV88 = 9
    RGB888 = 10
    RGBA8888 = 11
    YUV444 = 12
    YUYV422 = 13
    NV12 = 14
    NV21 = 15
    IYUV = 16
    UYVY422 = 17

    @property
    def channels(self) -> int:
        """The number of interleaved channels, which is 1 in any other format."""
        return _CHANNELS.get(self, 1)

    @property
    def data_type(self) -> DataType:
        """The type of the one tensor that holds such an image."""
        if self in _CHANNELS:
            return DataType.U8
        require(self is not Format.BFLOAT16, "a tensor cannot hold BFLOAT16; use F16 or F32")
        require(self.name in DataType.__members__, f"{self.name} has several planes; use a MultiImage")
        return DataType[self.name]

    def shape(self, width: int, height: int) -> tuple[int, ...]:
        """Return the NumPy shape of such an image."""
        return (height, width, self.channels) if self.channels > 1 else (height, width)


_CHANNELS = {Format.UV88: 2, Format.RGB888: 3, Format.RGBA8888: 4, Format.YUYV422: 2, Format.UYVY422: 2}
