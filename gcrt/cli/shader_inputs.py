"""What `gcrt bench` gives a shader: the options' values, and seeded data. No size is ever made up."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..core.errors import InvalidArgumentError, UnsupportedError, require
from ..core.types import round_up
from ..gl import loop_cap
from ..gl.program import Program
from ..gl.storage_blocks import Field, StorageBlock
from ..gl.texture import FORMATS
from ..runtime.block_checks import casts_bits
from ..runtime.packing import pack
from ..runtime.resources import declared_format
from ..runtime.source import Source
from ..runtime.texture import GCTexture
from ..validate.dispatch import bindings_named
from ..validate.formulas import LengthFormula
from ..validate.launch import Launch
from ..validate.spirv.numbers import numbers_of

_MOST_INTEGERS = 256  # different ones, so that one which counts a loop's passes keeps it short
_LARGEST_SIDE = 1 << 15
_TEXTURE_FORMATS = {"f": "rgba32f", "i": "rgba32i", "u": "rgba32ui"}


class ShaderInputs:
    """The uniforms, buffers and images for one launch. The error for whatever is missing names its option."""

    def __init__(self, program: Program, source: Source, launch: Launch) -> None:
        self._program = program
        self._source = source
        self._random = np.random.default_rng(0)
        self._blocks = [block for block in program.storage_blocks if block.binding != program.loop_fault_slot]
        self.uniforms = dict(self._uniform(name, value) for name, value in launch.uniforms.items())
        self._given = self._by_binding(launch.buffers)
        if missing := self._missing_options(launch):
            raise InvalidArgumentError(f"a launch on the GPU is never guessed; add {' '.join(missing)}")

        self._lengths = {
            slot: self._length(given) for slot, given in self._given.items() if isinstance(given, int | str)
        }
        self.has_seeded_integers = False
        self.buffers = {block.binding: self._bytes(block) for block in self._blocks}
        interface = program.interface
        self.images = {name: self._picture(name, launch.images[name]) for name in interface.images}
        self.textures = {name: self._picture(name, launch.images[name]) for name in interface.textures}
        for name in launch.images:
            require(self._mentions(re.escape(name)), f"there is no image or texture {name!r}")

    @property
    def updated_slots(self) -> set[int]:
        """The bindings whose contents after one run may change what the next run does."""
        return {block.binding for block in self._blocks if self._is_updated(block)}

    def _uniform(self, name: str, text: object) -> tuple[str, Any]:
        """Returns a uniform's name and value as the driver takes them. A member of a block goes by its own name."""
        member = name.partition(".")[2]
        is_qualified = member in self._program.interface.members and name not in self._program.uniforms
        numbers = [int(n) if n.is_integer() else n for n in numbers_of(f"the uniform {name}", text).tolist()]
        return member if is_qualified else name, numbers if len(numbers) > 1 else numbers[0]

    def _by_binding(self, buffers: Mapping[Any, Any]) -> dict[int, Any]:
        given: dict[int, Any] = {}
        for key, value in buffers.items():
            named = [block.binding for block in self._blocks if key == str(block.binding)]
            named += bindings_named(key, self._blocks, self._source)
            known = ", ".join(dict.fromkeys(block.name for block in self._blocks)) or "none"
            is_declared = self._mentions(rf"\bbuffer\s+{re.escape(key)}\b")  # but optimised away
            require(named or is_declared, f"there is no block {key!r}; the names are: {known}")
            given |= dict.fromkeys(named, value)
        return given

    def _missing_options(self, launch: Launch) -> list[str]:
        program, interface = self._program, self._program.interface
        options = [] if launch.groups else ["--groups X[,Y[,Z]]"]
        for block in self._blocks:
            given = self._given.get(block.binding)
            if isinstance(given, np.ndarray):
                continue
            if not block.fields or any(map(self._may_be_a_size, block.fields)):
                options.append(f"--buffer {block.name}=FILE.npy")
            elif given is None and block.is_open:
                options.append(f"--buffer {block.name}=LENGTH")
        uniforms = (program.uniforms | interface.members) - {loop_cap.CODE_UNIFORM, *self.uniforms}
        options += [f"--uniform {name}=VALUE" for name in sorted(uniforms)]
        options += [
            f"--image {name}=WxH" for name in interface.images | interface.textures if name not in launch.images
        ]
        return list(dict.fromkeys(options))

    def _may_be_a_size(self, field: Field) -> bool:
        """Whether it is an integer outside any array that the shader reads. A counter for atomics starts at 0."""
        name = str(field.path[-1] if isinstance(field.path[-1], str) else field.path[0])
        is_counter = self._mentions(rf"\batomic\w+\s*\(\s*[\w.]*\b{name}\b")
        return not field.stride and field.dtype.kind != "f" and not is_counter and self._is_read(name)

    def _length(self, given: int | str) -> int:
        length = given if isinstance(given, int) else self._evaluate(LengthFormula(given))
        require(length > 0, f"--buffer gives the length {length}; give at least 1")
        return length

    def _evaluate(self, formula: LengthFormula) -> int:
        numbers: dict[str, Any] = {}
        for name, value in self.uniforms.items():
            if isinstance(value, list):
                numbers |= {f"{name}.{axis}": number for axis, number in zip("xyzw", value)}
                numbers |= {f"{name}[{index}]": number for index, number in enumerate(value)}
            else:
                numbers[name] = value
        known: dict[str, Any] = {name: numbers.get(name, numbers.get(name.partition(".")[2])) for name in formula.names}
        for name, number in known.items():
            require(isinstance(number, int), f"the length {formula.text} needs a whole number; add --uniform {name}=N")
        return formula.value(known)

    def _bytes(self, block: StorageBlock) -> np.ndarray:
        """Returns a block's contents. Seeded floats lie between 0 and 1, and seeded integers index any open array."""
        if isinstance(given := self._given.get(block.binding), np.ndarray):
            require(given.dtype.kind in "fiubV" and given.size, f"the array for {block.name} must hold numbers")
            array = np.asarray(given, given.dtype.newbyteorder("="), order="C")
            return pack(array, [block], f"the array for {block.name}", casts_bits(self._source)).data
        length = self._lengths.get(block.binding, 0)
        size = block.size(length) if block.is_open else round_up(block.fixed_size, 16)
        if size > (limit := self._program.context.device.limits.block_bytes):
            raise UnsupportedError(f"the block {block.name} would have {size:,} bytes; the device allows {limit:,}")
        data = np.zeros(round_up(size, 8), np.uint8)
        for field in block.fields:
            places = field.places(field.length or length) // field.dtype.itemsize
            if field.dtype.kind == "f":
                data.view(field.dtype)[places] = self._random.random(places.shape, np.float32)
            elif field.stride:
                data.view(field.dtype)[places] = self._integers(places.shape)
        return data[:size]

    def _integers(self, shape: tuple[int, ...]) -> np.ndarray:
        self.has_seeded_integers = True
        return self._random.integers(min([_MOST_INTEGERS, *self._lengths.values()]), size=shape, dtype=np.int32)

    def _picture(self, name: str, given: tuple[int, ...] | np.ndarray) -> GCTexture:
        if isinstance(given, np.ndarray):
            return GCTexture(given)
        require(
            len(given) == 2 and max(given) <= _LARGEST_SIDE, f"--image {name} takes a width and a height, as 640x480"
        )
        interface = self._program.interface
        kind = (interface.images | interface.textures)[name].kind
        held = FORMATS.get(declared_format(self._source.code, name) or "") or FORMATS[_TEXTURE_FORMATS[kind]]
        shape = (*given[::-1], held.channels)
        if kind != "f":
            return GCTexture(self._integers(shape).astype(held.dtype))
        scale = 1 if np.dtype(held.dtype).kind == "f" else np.iinfo(held.dtype).max
        return GCTexture((scale * self._random.random(shape, np.float32)).astype(held.dtype))

    def _is_updated(self, block: StorageBlock) -> bool:
        """Whether the block may be both read and written. Where the text leaves a doubt, it is."""
        if self._mentions(rf"\b(readonly|writeonly)\b[\w\s]*(layout\s*\([^)]*\)[\w\s]*)?\bbuffer\s+{block.name}\b"):
            return False
        members = {str(field.path[0]) for field in block.fields}
        return not members or any(map(self._is_read, members))

    def _is_read(self, name: str) -> bool:
        """Whether the text has the name anywhere but in its declaration, before `=` and before `.length`."""
        code = unindexed = self._source.code
        while (shorter := re.sub(r"\[[^][]*\]", "", unindexed)) != unindexed:
            unindexed = shorter
        harmless = re.findall(rf"\b{name}\b(?:\s*\.\s*length\b|(?:\s*\.\s*\w+)*\s*=(?!=))", unindexed)
        return len(re.findall(rf"\b{name}\b", code)) > 1 + len(harmless)

    def _mentions(self, pattern: str) -> bool:
        return bool(re.search(pattern, self._source.code))
