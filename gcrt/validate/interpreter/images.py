"""Images and textures in a checked run. A texel is four cells, whatever its format."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...core.errors import UnsupportedError, require
from ..findings import shape_text
from ..spirv.cells import bits
from ..spirv.module import Instruction
from ..spirv.types import INT, Type
from ..tracking.state import RunState, Sighting
from ..tracking.values import COVERED, INVENTED, LENGTH, LOOSE, Value, rows, sparse_zeros
from .computing import Action, Computing
from .lengths import binds
from .memory import Inventor, Memory, Pointer, Site

MAX_TEXELS = 1 << 26

_SAMPLES = [
    *(f"ImageSample{kind}{lod}Lod" for kind in ("", "Dref", "Proj", "ProjDref") for lod in ("Implicit", "Explicit")),
    *("ImageGather", "ImageDrefGather"),
]
_KEPT = (4096, 256, 4)  # the texels of an image of invented size
_LEVEL, _OFFSETS = 0x2, 0x18  # among the flags that say which further operands follow


class Image(NamedTuple):
    """An image or a texture, as one run has it bound."""

    memory: Memory
    size: tuple[int, ...] | None  # (x, y, z), unless it has to be invented
    basis: int = LENGTH | LOOSE  # of its size, if that is invented or covered

    @staticmethod
    def of(given: Any, held: Type, name: str, state: RunState, invent: Inventor) -> "Image":
        """Makes an image from None, from a size, or from an array ([depth,] height, width[, channels])."""
        if not isinstance(given, np.ndarray):
            size = given and (*given, 1, 1)[:3]
            if math.prod(size or _KEPT) > MAX_TEXELS:
                raise UnsupportedError(f"the image {name}, which has more than {MAX_TEXELS:,} texels")
            return Image(Memory(state, sparse_zeros(4 * math.prod(size or _KEPT), state.cell), invent), size)
        axes = max(held.axes, 1)
        array = given[..., None] if given.ndim == axes else given
        require(
            array.ndim == axes + 1 and 0 < array.shape[-1] <= 4 and array.size and array.dtype.kind in "fiu",
            f"the image {name} takes numbers with {axes} axes and up to 4 channels, not {given.dtype}{given.shape}",
        )
        is_normalized = held.dtype.kind == "f" and array.dtype.kind != "f"
        texels = np.zeros((*array.shape[:-1], 4), held.dtype)
        texels[..., 3] = 1
        texels[..., : array.shape[-1]] = array / np.iinfo(array.dtype).max if is_normalized else array
        return Image(Memory(state, bits(texels).astype(state.cell).ravel()), (*array.shape[-2::-1], 1, 1)[:3])


class _Stray(NamedTuple):
    """An access outside an image."""

    invocations: np.ndarray
    first: int
    message: str
    basis: int
    has_size: bool  # if not, a coordinate is negative


class Imaging:
    """The decoders of the image instructions. The register of an image holds an `Image` for each instance."""

    def __init__(self, computing: Computing, invent_size: Callable[[], int], unnamed: Image, peeks: set[int]) -> None:
        self.computing = computing
        self.module = computing.module
        self.state = computing.state
        self.registers = computing.registers
        self.invent_size = invent_size
        self.unnamed = unnamed  # stands for the textures in structs
        self.peeks = peeks  # the reads that only prepare for an atomic
        simple = computing.simple
        self.decoders: dict[str, Callable[[Instruction], Action]] = {
            **dict.fromkeys(_SAMPLES, self.with_image(self.sample)),
            **dict.fromkeys(("ImageFetch", "ImageRead"), self.with_image(self.read)),
            "ImageWrite": self.with_image(self.write),
            "ImageTexelPointer": self.with_image(lambda at, image: self.texel(image, self.place(at))),
            **dict.fromkeys(("ImageQuerySize", "ImageQuerySizeLod"), self.with_image(self.size)),
            **dict.fromkeys(("ImageQueryLevels", "ImageQuerySamples"), simple(_one)),
            **dict.fromkeys(("Image", "SampledImage"), simple(lambda at, image, *sampler: image)),
        }

    def with_image(self, function: Callable[[Instruction, Image], object]) -> Callable[[Instruction], Action]:
        def decode(at: Instruction) -> Action:
            def action() -> None:
                held = self.registers[at.operands[0]]
                self.registers[at.result] = function(at, held[0] if isinstance(held, list) else self.unnamed)

            return action

        return decode

    def site(self, at: Instruction, held: Type) -> Site:
        """Returns the site of an access to a texel, whose channels are always neighbouring cells."""
        texel = Type("scalar", held.dtype, width=held.dtype.itemsize)
        variable = self.module.variables.get(self.module.root(at.operands[0]))
        name = self.module.names.get(self.module.root(at.operands[0]), "")
        return Site(
            Type.sequence("vector", texel, held.scalars),
            at.line,
            name,
            coherent=not variable or variable.coherent,
            peeks=at.result in self.peeks,
        )

    def place(self, at: Instruction) -> Value:
        data, poison, basis = rows(self.registers[at.operands[1]], slice(3))
        flags, *further = at.operands[2:] if at.name == "ImageFetch" and at.operands[2:] else (0,)
        if flags & _OFFSETS:
            offset, _, offset_basis = self.registers[further[bool(flags & _LEVEL)]]
            data, basis = data + np.pad(offset, [(0, len(data) - len(offset)), (0, 0)]), basis | offset_basis
        if poison is not None:
            self.state.decide(poison, at.line, "an image coordinate")
        return np.broadcast_to(data, (len(data), self.state.width)), None, basis

    def texel(self, image: Image, place: Value) -> Pointer:
        data, _, basis = place
        data = data.view(INT).astype(np.int64)
        extent = np.array(image.size or _KEPT)[: len(data), None]
        strides = 4 * np.cumprod([1, *extent[:-1, 0]])[:, None]
        valid = np.asarray(((data >= 0) & (data < extent)).all(0))
        return image.memory, (data * strides).sum(0) * valid, valid, basis

    def stray(self, at: Instruction, image: Image, place: Value) -> _Stray | None:
        """Returns the active invocations that are outside the image, if there are any."""
        data, basis = place[0].view(INT), place[2]
        size = image.size and image.size[: len(data)]
        outside = (data < 0) | (data >= np.array(size)[:, None]) if size else data < 0
        if size and image.basis & COVERED:
            outside = self.just_beyond(image, size, place)
            basis |= COVERED
        elif not size and (basis | self.state.control) & LENGTH and self.state.active(outside) is None:
            size = (self.invent_size(),) * len(data)
            outside = self.just_beyond(image, size, place)
            basis |= image.basis
        if (bad := self.state.active(np.atleast_2d(outside.any(0)))) is None:
            return None
        invocation = self.state.first(bad)[1]
        coordinates = ", ".join(map(str, data[:, invocation]))
        extent = f"of {shape_text(size)}" if size else "at any size"
        message = f"the texel ({coordinates}) is outside `{self.site(at, at.type).name}` {extent}"
        return _Stray(bad, invocation, message, basis, bool(size))

    def just_beyond(self, image: Image, size: tuple[int, ...], place: Value) -> np.ndarray:
        """Marks the coordinates that pass an invented size which `binds` them."""
        data, basis = place[0].view(INT), place[2]
        axes = zip(data, size)
        return np.array([(row >= n) & binds(image.basis, n, (row[None], None, basis), self.state) for row, n in axes])

    def note_outside(self, at: Instruction, stray: _Stray, effect: str) -> None:
        """Reports an access outside an image of known size. GL defines it, but it may tell of a wrong launch."""
        if stray.has_size:
            message = f"{stray.message} ({self.state.name_of(stray.first)}), so {effect}"
            basis = stray.basis | self.state.basis_of(stray.first)
            self.state.report(Sighting("image-coordinate", at.line, at.name, message, basis))

    def is_own_texel(self, place: Value, invocation: int) -> bool:
        """Whether the coordinates are those of the invocation itself, and so not a neighbour's."""
        state = self.state
        group = np.unravel_index(state.group[invocation], state.groups, order="F")
        local = np.unravel_index(state.local_index[invocation], state.local_size, order="F")
        own = np.multiply(group, state.local_size) + local
        return bool((place[0][:, invocation] == own[: len(place[0])]).all())

    def read(self, at: Instruction, image: Image) -> Value:
        place = self.place(at)
        pointer = self.texel(image, place)
        data, poison, basis = image.memory.load(pointer, self.site(at, at.type))
        value = np.where(pointer[2], data, 0) if image.size else data, poison, basis  # type: ignore[arg-type]
        if not (stray := self.stray(at, image, place)):
            return value
        if at.name != "ImageRead" or self.module.is_vulkan:
            message = f"{stray.message}, so its value is undefined"
            return self.computing.spoil(value, stray.invocations, "out-of-range", at, message, stray.basis)
        has_real_size = image.size and not image.basis & COVERED
        if has_real_size or self.is_own_texel(place, stray.first):  # a stencil may count on zeros around the image
            self.note_outside(at, stray, "it reads as zeros")
        return value

    def write(self, at: Instruction, image: Image) -> None:
        place = self.place(at)
        if stray := self.stray(at, image, place):
            self.note_outside(at, stray, "the store is dropped")
        site = self.site(at, self.module.types[at.operands[2]])
        image.memory.store(self.texel(image, place), site, self.registers[at.operands[2]])

    def sample(self, at: Instruction, image: Image) -> Value:
        """Returns the nearest texel in place of a filtered value. A texture of known size is clamped to its edge."""
        data, _, basis = self.place(at)
        extent = np.array(image.size or (64, 64, 4))[: len(data), None]
        within = np.nan_to_num(data).clip(0, 1) if image.size else np.nan_to_num(data) % 1
        nearest = (within * extent).astype(INT).clip(0, extent - 1).astype(INT)
        value = image.memory.load(self.texel(image, (nearest, None, basis)), self.site(at, at.type))
        return value[0], value[1], value[2] | INVENTED | LOOSE

    def size(self, at: Instruction, image: Image) -> Value:
        if image.size is None:
            return np.full((at.type.scalars, 1), self.invent_size(), at.type.dtype), None, image.basis
        return np.array(image.size[: at.type.scalars], at.type.dtype)[:, None], None, 0


def _one(at: Instruction, image: Image | None) -> Value:
    return np.ones((1, 1), at.type.dtype), None, INVENTED
