"""The storage blocks and buffer textures of one kernel, and GLSL that reads and writes each element type in them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ...core.sizes import hint, is_live, settled
from ...core.types import BOOL
from ...gl.buffer_textures import MAX_TEXTURES, SAMPLER_PREFIX
from ...gl.limits import Limits
from ...runtime.kernel import Binding
from ...runtime.storage import ALIGNMENT, Storage, View
from .formulas import scalar_type, vector_type


@dataclass(eq=False)
class Array:
    """A view as GLSL sees it: part of an array of words, or of vectors if `quads`. `declare` names and places it."""

    view: View
    quads: bool
    writes: bool
    name: str = ""
    base: int = 0  # the address, in the view's elements, at which the GLSL array starts
    is_texture: bool = False

    @cached_property
    def span(self) -> tuple[int, int]:
        """The view's range of bytes, which is slow to work out where sizes vary."""
        return self.view.bytes()

    @property
    def element(self) -> tuple[str, int]:
        """The GLSL type of the array's entries, and its size."""
        size = self.view.dtype.itemsize
        if size == 4 and self.quads:
            return vector_type(self.view.dtype), 16
        if size == 4:
            return scalar_type(self.view.dtype), 4
        if size == 2 and self.quads:
            return "uvec2", 8
        return "uint", 4

    @property
    def texels(self) -> str:
        """The format in which a buffer texture holds the array, such as "rgba32f"."""
        dtype = self.view.dtype
        kind = "f" if dtype.kind == "f" else "i" if dtype.kind == "i" or dtype.itemsize == 4 else "ui"
        return f"{'rgba' if self.quads else 'r'}{8 * dtype.itemsize}{kind}"

    def read(self, index: str) -> str:
        """Returns GLSL for the element, or the vector, at `index`."""
        dtype = self.view.dtype
        if self.is_texture:
            return f"{vector_type(dtype) if self.quads else scalar_type(dtype)}(texelFetch({self.name}, {index}))"
        if dtype.itemsize == 4:
            return f"{self.name}[{index}]"
        if self.quads:
            return f"unpack_{'uint8' if dtype == BOOL else dtype.name}({self.name}[{index}])"
        word, shift, bits = self._field(index)
        if dtype.kind == "f":
            return f"unpackHalf2x16({word} >> {shift}).x"
        return f"int(bitfieldExtract({'int' if dtype.kind == 'i' else 'uint'}({word}), {shift}, {bits}))"

    def write(self, index: str, value: str, lanes: int = 4) -> str:
        """A statement that stores one element, or the first `lanes` of a vector, and disturbs no neighbour."""
        size = self.view.dtype.itemsize
        entry = f"{self.name}[{index}]"
        if size == 4 and lanes == 4:
            return f"{entry} = {value};"
        if size == 4:
            return " ".join(f"{entry}.{lane} = {value}.{lane};" for lane in "xyz"[:lanes])
        if not self.quads:  # other invocations own the rest of the word
            word, shift, bits = self._field(index)
            field = f"pack_halves(vec2({value}, 0.0))" if self.view.dtype.kind == "f" else f"uint({value})"
            mask = f"{(1 << bits) - 1:#x}u"
            return f"atomicAnd({word}, ~({mask} << {shift})); atomicOr({word}, ({field} & {mask}) << {shift});"
        packed = f"pack_{8 * size}({value})"
        if lanes == 4:
            return f"{entry} = {packed};"
        mask = f"pack_{8 * size}(ivec4({', '.join('-1' if lane < lanes else '0' for lane in range(4))}))"
        return f"{entry} = with_bits({entry}, {packed}, {mask});"

    def _field(self, index: str) -> tuple[str, str, int]:
        """Returns GLSL for the word and the first bit of an element narrower than a word, and its width in bits."""
        bits = 8 * self.view.dtype.itemsize
        per_word = 32 // bits
        word = f"{self.name}[({index}) >> {per_word.bit_length() - 1}]"
        shift = f"((({index}) & {per_word - 1}) * {bits})"
        return word, shift, bits


class _Member(NamedTuple):
    """One GLSL array of a block."""

    start: int  # in bytes of the storage
    arrays: list[Array]  # those that lie in it, all with one type of entry

    @property
    def element(self) -> tuple[str, int]:
        return self.arrays[0].element


@dataclass
class _Block:
    """One storage block of a shader: a range of one storage, which holds one or more GLSL arrays."""

    storage: Storage
    writes: bool
    members: list[_Member]
    end: int

    @staticmethod
    def around(array: Array) -> "_Block":
        first, end = array.span
        return _Block(array.view.storage, array.writes, [_Member(first // ALIGNMENT * ALIGNMENT, [array])], end)

    @property
    def start(self) -> int:
        return self.members[0].start

    def admit(self, array: Array, limit: int) -> bool:
        """Takes the array in if it can share this block, and returns whether it did.

        Arrays must come in the order of their addresses.
        """
        first, end = array.span
        if array.view.storage is not self.storage or array.writes or self.writes or end - self.start > limit:
            return False
        if array.element == self.members[-1].element:
            self.members[-1].arrays.append(array)
        elif not is_live(self.end) and first >= self.end:
            self.members.append(_Member(first, [array]))
        else:
            return False
        self.end = max(self.end, end)
        return True

    def declare_members(self, slot: int) -> str:
        """Names and places the arrays, and returns their GLSL. Each member reaches to the next; the last is open."""
        declarations = []
        for number, member in enumerate(self.members):
            name = f"data{slot}_{number}"
            element, size = member.element
            is_last = number == len(self.members) - 1
            length = "" if is_last else (self.members[number + 1].start - member.start) // size
            declarations.append(f"{element} {name}[{length}];")
            for array in member.arrays:
                array.name = name
                array.base = member.start // array.view.dtype.itemsize
        return " ".join(declarations)

    def aliases(self, other: "_Block") -> bool:
        return other is not self and other.storage is self.storage and (other.writes or self.writes)


def declare(arrays: Sequence[Array], limit: int) -> tuple[list[str], list[Binding]]:
    """Gathers `arrays` into blocks of at most `limit` bytes, and returns their GLSL and bindings.

    Arrays that are only read share a block with others of their storage.
    """
    blocks: list[_Block] = []
    storages = list(dict.fromkeys(array.view.storage for array in arrays))
    for array in sorted(arrays, key=lambda a: (storages.index(a.view.storage), a.writes, hint(a.span))):
        if not (blocks and blocks[-1].admit(array, limit)):
            blocks.append(_Block.around(array))

    lines, bindings = [], []
    for slot, block in enumerate(blocks):
        members = block.declare_members(slot)
        is_aliased = any(map(block.aliases, blocks))
        qualifiers = ("" if block.writes else "readonly ") + ("" if is_aliased else "restrict ")
        lines.append(f"layout(std430, binding = {slot}) {qualifiers}buffer Block{slot} {{ {members} }};")
        bindings.append(Binding(slot, block.storage, block.start, settled(block.end - block.start), block.writes))
    return lines, bindings


def fit_for_textures(arrays: Sequence[Array], limits: Limits) -> list[Array]:
    """Returns the arrays that a buffer texture can hold, and whose storage the kernel does not write."""
    written = {array.view.storage for array in arrays if array.writes}

    def fits(array: Array) -> bool:
        first, end = array.span
        size = limits.block_bytes if is_live(end) else end - first // ALIGNMENT * ALIGNMENT
        return 0 < size <= limits.texels * array.view.dtype.itemsize * (4 if array.quads else 1)

    return [array for array in arrays if array.view.storage not in written and fits(array)][:MAX_TEXTURES]


def declare_textures(arrays: Sequence[Array], units: Iterable[int]) -> tuple[list[str], list[Binding]]:
    """Gives each of `arrays` a buffer texture on the next of `units`, and returns their GLSL and bindings."""
    lines, bindings = [], []
    for array, unit in zip(arrays, units):
        first, end = array.span
        start = first // ALIGNMENT * ALIGNMENT
        array.is_texture = True
        array.name = f"{SAMPLER_PREFIX}{unit}"
        array.base = start // array.view.dtype.itemsize
        kind = "u" if array.texels.endswith("ui") else "i" if array.texels.endswith("i") else ""
        lines.append(f"layout(binding = {unit}) uniform highp {kind}samplerBuffer {array.name};")
        bindings.append(Binding(unit, array.view.storage, start, settled(end - start), False, texels=array.texels))
    return lines, bindings
