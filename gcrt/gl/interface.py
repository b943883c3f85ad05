"""What a linked program takes besides plain uniforms: storage blocks, uniform blocks, images and textures."""

import struct
from collections.abc import Mapping
from ctypes import byref, c_int, c_uint, create_string_buffer
from typing import Any, NamedTuple

import numpy as np

from ..core.errors import InvalidArgumentError, UnsupportedError, require
from .api import Api
from .buffer_textures import SAMPLER_PREFIX
from .receipts import RECEIPT_COUNTER
from .storage_blocks import Field, StorageBlock, field_of

_UNIFORM, _UNIFORM_BLOCK, _STORAGE_BLOCK, _ACTIVE_RESOURCES = 0x92E1, 0x92E2, 0x92E6, 0x92F5
_TYPE, _COUNT, _OFFSET, _BLOCK = 0x92FA, 0x92FB, 0x92FC, 0x92FD
_ARRAY_STRIDE, _MATRIX_STRIDE, _IS_ROW_MAJOR = 0x92FE, 0x92FF, 0x9300
_BINDING, _DATA_SIZE, _LOCATION = 0x9302, 0x9303, 0x930E
_BUFFER_VARIABLE, _TOP_COUNT, _TOP_STRIDE = 0x92E5, 0x930C, 0x930D
_NAME_BYTES = 1100

_VECTORS = {  # the types of one to four scalars, by `struct`'s code
    "f": (0x1406, 0x8B50, 0x8B51, 0x8B52),
    "i": (0x1404, 0x8B53, 0x8B54, 0x8B55),
    "I": (0x1405, 0x8DC6, 0x8DC7, 0x8DC8),
    "?": (0x8B56, 0x8B57, 0x8B58, 0x8B59),
}
_MATRICES = {  # columns, rows
    **{0x8B5A: (2, 2), 0x8B5B: (3, 3), 0x8B5C: (4, 4)},
    **{0x8B65: (2, 3), 0x8B66: (2, 4), 0x8B67: (3, 2), 0x8B68: (3, 4), 0x8B69: (4, 2), 0x8B6A: (4, 3)},
}
_SHAPES = {  # code, columns, rows
    **{gl_type: (code, 1, rows) for code, types in _VECTORS.items() for rows, gl_type in enumerate(types, 1)},
    **{gl_type: ("f", *shape) for gl_type, shape in _MATRICES.items()},
}
_WIDE_VECTORS = {
    "d": (0x140A, 0x8FFC, 0x8FFD, 0x8FFE),
    "q": (0x140E, 0x8FE9, 0x8FEA, 0x8FEB),
    "Q": (0x140F, 0x8FF5, 0x8FF6, 0x8FF7),
}
_STORED_SHAPES = {  # desktop GLSL's storage blocks also hold 64-bit numbers
    **_SHAPES,
    **{gl_type: (code, 1, rows) for code, types in _WIDE_VECTORS.items() for rows, gl_type in enumerate(types, 1)},
    **{gl_type: ("d", *shape) for gl_type, shape in enumerate(_MATRICES.values(), 0x8F46)},
}
_TEXTURES = {0x8B5E: "f", 0x8DCA: "i", 0x8DD2: "u"}  # 2-D ones, with the kind of number that the shader sees
_IMAGES = {0x904D: "f", 0x9058: "i", 0x9063: "u"}
_OTHER_OPAQUE = {  # samplers and images of other shapes, external samplers and atomic counters
    *range(0x8B5D, 0x8B65),
    *range(0x8DC0, 0x8DC6),
    *range(0x8DC9, 0x8DD9),
    *range(0x900C, 0x9010),
    *range(0x904C, 0x906D),
    *range(0x9108, 0x910E),
    *(0x8D66, 0x92DB),
}


class BlockMember(NamedTuple):
    """A member of a uniform block."""

    name: str
    code: str  # of its scalars, for `struct`
    offsets: list[int]  # of each scalar in the block, matrices by column


class UniformBlock(NamedTuple):
    """A uniform block of a program, with its size in bytes."""

    name: str
    binding: int
    size: int
    members: list[BlockMember]

    def pack(self, values: Mapping[str, Any]) -> np.ndarray:
        """Return the block's bytes, with these values for its members."""
        data = bytearray(self.size)
        for name, code, offsets in self.members:
            require(name in values, f"the uniform block's member {name!r} has no value; set it like a uniform")
            scalars = np.ravel(values[name]).tolist()
            require(len(scalars) == len(offsets), f"{name!r} takes {len(offsets)} numbers, not {len(scalars)}")
            try:
                for offset, scalar in zip(offsets, scalars):
                    struct.pack_into(code, data, offset, scalar)
            except (struct.error, OverflowError) as error:
                raise InvalidArgumentError(f"the uniform {name!r} cannot take {values[name]!r}: {error}") from None
        return np.frombuffer(data, np.uint8)


class Unit(NamedTuple):
    """Where a program looks for an image or a texture."""

    number: int
    kind: str  # "f", "i" or "u"


class ProgramInterface:
    """The blocks, images and textures of a linked program, as the driver reports them.

    Make it and query it inside the context. Each uniform block and texture gets a binding of its own; ES fixes those of
    images.
    """

    def __init__(self, api: Api, program: int) -> None:
        self._api = api
        self._program = program
        self.blocks: list[UniformBlock] = []
        self.images: dict[str, Unit] = {}
        self.textures: dict[str, Unit] = {}
        self.buffer_textures: list[str] = []  # of gcrt's own kernels, which bind them by unit
        self._unbindable: list[str] = []
        for index in range(self._count(_UNIFORM_BLOCK)):
            api.glUniformBlockBinding(program, index, index)
            (size,) = self._properties(_UNIFORM_BLOCK, index, _DATA_SIZE)
            self.blocks.append(UniformBlock(self._name(_UNIFORM_BLOCK, index), index, size, []))
        for index in range(self._count(_UNIFORM)):
            self._add_uniform(index)
        self.members = frozenset(member.name for block in self.blocks for member in block.members)

    def storage_bindings(self) -> list[int]:
        """Return the binding of each storage block that the program uses."""
        return [self._properties(_STORAGE_BLOCK, index, _BINDING)[0] for index in range(self._count(_STORAGE_BLOCK))]

    def storage_blocks(self) -> list[StorageBlock]:
        """Return the storage blocks that the program uses, with their layouts."""
        names = [self._name(_STORAGE_BLOCK, index).partition("[")[0] for index in range(self._count(_STORAGE_BLOCK))]
        fields: dict[str, list[Field]] = {name: [] for name in names}  # an array of blocks shares them
        unknown = set()
        for index in range(self._count(_BUFFER_VARIABLE)):
            block, gl_type = self._properties(_BUFFER_VARIABLE, index, _BLOCK, _TYPE)
            if gl_type not in _STORED_SHAPES:
                unknown.add(names[block])
            elif field := self._field(index, gl_type, names[block]):
                fields[names[block]].append(field)
        return [
            StorageBlock(name, binding, [] if name in unknown else sorted(fields[name], key=lambda f: f.offsets[0]))
            for name, binding in zip(names, self.storage_bindings())
        ]

    def uniform_arrays(self) -> frozenset[str]:
        """Return the names of the uniforms that are arrays."""
        names = (self._name(_UNIFORM, index) for index in range(self._count(_UNIFORM)))
        return frozenset(name.removesuffix("[0]") for name in names if name.endswith("[0]"))

    def require_bindable(self) -> None:
        if self._unbindable:
            raise UnsupportedError(
                f"gcrt cannot bind {self._unbindable}; it binds buffers, and single 2-D images and textures"
            )
        numbers = [unit.number for unit in self.images.values()]
        require(len(set(numbers)) == len(numbers), f"give each of the images {list(self.images)} its own binding")

    def _add_uniform(self, index: int) -> None:
        gl_type, count, block, location = self._properties(_UNIFORM, index, _TYPE, _COUNT, _BLOCK, _LOCATION)
        if block < 0 and gl_type not in _OTHER_OPAQUE:
            return
        name = self._name(_UNIFORM, index).removesuffix("[0]")
        if block >= 0 and gl_type in _SHAPES:
            name = name.removeprefix(self.blocks[block].name + ".")
            offsets = self._offsets(_UNIFORM, index, gl_type, count)
            self.blocks[block].members.append(BlockMember(name, _SHAPES[gl_type][0], offsets))
        elif gl_type in _TEXTURES and count == 1:
            self.textures[name] = Unit(len(self.textures), _TEXTURES[gl_type])
            self._api.glProgramUniform1i(self._program, location, self.textures[name].number)
        elif gl_type in _IMAGES and count == 1:
            number = c_int()
            self._api.glGetUniformiv(self._program, location, byref(number))
            self.images[name] = Unit(number.value, _IMAGES[gl_type])
        elif name.startswith(SAMPLER_PREFIX):
            self.buffer_textures.append(name)
        elif name != RECEIPT_COUNTER:
            self._unbindable.append(name)

    def _field(self, index: int, gl_type: int, block: str) -> Field | None:
        name = self._name(_BUFFER_VARIABLE, index).removeprefix(block + ".")
        dtype = np.dtype(_STORED_SHAPES[gl_type][0].replace("?", "I"))  # a bool takes a word
        arrays = self._properties(_BUFFER_VARIABLE, index, _COUNT, _ARRAY_STRIDE, _TOP_COUNT, _TOP_STRIDE)
        offsets = self._offsets(_BUFFER_VARIABLE, index, gl_type, 1)
        _, columns, rows = _STORED_SHAPES[gl_type]
        shape: tuple[int, ...] = (rows,) if rows > 1 else ()
        if columns > 1:
            stride, is_row_major = self._properties(_BUFFER_VARIABLE, index, _MATRIX_STRIDE, _IS_ROW_MAJOR)
            shape = (rows if is_row_major else columns, stride // dtype.itemsize)
        return field_of(name, dtype, offsets, shape, *arrays)

    def _offsets(self, kind: int, index: int, gl_type: int, count: int) -> list[int]:
        wanted = _OFFSET, _ARRAY_STRIDE, _MATRIX_STRIDE, _IS_ROW_MAJOR
        first, array_stride, matrix_stride, is_row_major = self._properties(kind, index, *wanted)
        code, columns, rows = _STORED_SHAPES[gl_type]
        size = max(np.dtype(code).itemsize, 4)
        column_stride, row_stride = (size, matrix_stride) if is_row_major and columns > 1 else (matrix_stride, size)
        return [
            first + item * array_stride + column * column_stride + row * row_stride
            for item, column, row in np.ndindex(count, columns, rows)
        ]

    def _count(self, kind: int) -> int:
        count = c_int()
        self._api.glGetProgramInterfaceiv(self._program, kind, _ACTIVE_RESOURCES, byref(count))
        return count.value

    def _properties(self, kind: int, index: int, *wanted: int) -> list[int]:
        count = len(wanted)
        values = (c_int * count)()
        self._api.glGetProgramResourceiv(
            self._program, kind, index, count, (c_uint * count)(*wanted), count, None, values
        )
        return list(values)

    def _name(self, kind: int, index: int) -> str:
        name = create_string_buffer(_NAME_BYTES)
        self._api.glGetProgramResourceName(self._program, kind, index, _NAME_BYTES, None, name)
        return name.value.decode()
