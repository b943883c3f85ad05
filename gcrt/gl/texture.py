"""2-D textures with immutable storage, which ES demands of images and ModernGL does not make."""

from ctypes import byref, c_uint
from typing import NamedTuple

import numpy as np

from ..core.errors import UnsupportedError, require
from .api import Api
from .context import Context, leaves_contexts
from .native import DmabufImage

_TEXTURE_2D, _FIRST_UNIT, _READ_WRITE, _LARGEST_SIDE = 0x0DE1, 0x84C0, 0x88BA, 0x0D33
_READ_FRAMEBUFFER, _ATTACHMENT, _COMPLETE = 0x8CA8, 0x8CE0, 0x8CD5
_RED, _RGBA, _RED_INTEGER, _RGBA_INTEGER = 0x1903, 0x1908, 0x8D94, 0x8D99
_MAG_FILTER, _MIN_FILTER, _WRAP_S, _WRAP_T = 0x2800, 0x2801, 0x2802, 0x2803
_NEAREST, _CLAMP_TO_EDGE = 0x2600, 0x812F
_PARAMETERS = {_MAG_FILTER: _NEAREST, _MIN_FILTER: _NEAREST, _WRAP_S: _CLAMP_TO_EDGE, _WRAP_T: _CLAMP_TO_EDGE}
_SCALARS = {
    "i1": 0x1400,
    "u1": 0x1401,
    "i2": 0x1402,
    "u2": 0x1403,
    "i4": 0x1404,
    "u4": 0x1405,
    "f4": 0x1406,
    "f2": 0x140B,
}


class TexelFormat(NamedTuple):
    """A format of texels: GL's code for it, and NumPy's type for each of its channels."""

    code: int
    dtype: str
    channels: int
    kind: str  # of the numbers that a shader sees

    def layout(self, channels: int) -> int:
        red, rgba = (_RED, _RGBA) if self.kind == "f" else (_RED_INTEGER, _RGBA_INTEGER)
        return red if channels == 1 else rgba


FORMATS = {  # by layout qualifier
    "rgba32f": TexelFormat(0x8814, "f4", 4, "f"),
    "rgba16f": TexelFormat(0x881A, "f2", 4, "f"),
    "rgba8": TexelFormat(0x8058, "u1", 4, "f"),
    "r32f": TexelFormat(0x822E, "f4", 1, "f"),
    "rgba32i": TexelFormat(0x8D82, "i4", 4, "i"),
    "rgba16i": TexelFormat(0x8D88, "i2", 4, "i"),
    "rgba8i": TexelFormat(0x8D8E, "i1", 4, "i"),
    "r32i": TexelFormat(0x8235, "i4", 1, "i"),
    "rgba32ui": TexelFormat(0x8D70, "u4", 4, "u"),
    "rgba16ui": TexelFormat(0x8D76, "u2", 4, "u"),
    "rgba8ui": TexelFormat(0x8D7C, "u1", 4, "u"),
    "r32ui": TexelFormat(0x8236, "u4", 1, "u"),
}


class _Handle:
    """A texture's GL name, in the form that `Context.adopt` releases."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self.name = c_uint()
        api.glGenTextures(1, byref(self.name))

    def release(self) -> None:
        self._api.glDeleteTextures(1, byref(self.name))


class Sampled:
    """A 2-D texture that samplers can read. It is made inside the context, and left bound to be given memory."""

    def __init__(self, context: Context) -> None:
        self.context = context
        handle = _Handle(context.api)
        self._name = handle.name
        context.adopt(self, handle)
        context.api.glBindTexture(_TEXTURE_2D, self._name)
        for name, value in _PARAMETERS.items():
            context.api.glTexParameteri(_TEXTURE_2D, name, value)

    def bind_texture(self, unit: int) -> None:
        """Inside the context, bind the texture to a texture unit."""
        self.context.api.glActiveTexture(_FIRST_UNIT + unit)
        self.context.api.glBindTexture(_TEXTURE_2D, self._name)


def imported(context: Context, image: DmabufImage) -> Sampled | None:
    """Inside the context: a texture that reads the dma-buf's own memory, or None if the driver refuses."""
    if max(image.width, image.height) > context.api.integer(_LARGEST_SIDE):
        return None
    texture = Sampled(context)
    return texture if context.import_dmabuf(image, _TEXTURE_2D) else None


class Texture(Sampled):
    """A 2-D texture with memory of its own, which can also be bound as an image and read back."""

    @leaves_contexts
    def __init__(self, context: Context, texels: np.ndarray, held: TexelFormat) -> None:
        """Upload `texels`, which are (height, width, channels) in the format `held`."""
        self.format = held
        self._height, self._width, _ = texels.shape
        size = self._width, self._height
        api = context.api
        data = np.ascontiguousarray(texels)
        with context:
            largest = api.integer(_LARGEST_SIDE)
            require(max(size) <= largest, f"a texture of {size} exceeds the device's {largest} texels a side")
            super().__init__(context)
            api.glTexStorage2D(_TEXTURE_2D, 1, held.code, *size)
            layout = held.layout(held.channels)
            api.glTexSubImage2D(_TEXTURE_2D, 0, 0, 0, *size, layout, _SCALARS[held.dtype], data.ctypes.data)
            context.check("make a texture")

    def bind_image(self, unit: int) -> None:
        """Inside the context, bind the texture to an image unit."""
        self.context.api.glBindImageTexture(unit, self._name, 0, 0, 0, _READ_WRITE, self.format.code)

    @leaves_contexts
    def read(self) -> np.ndarray:
        """Return the texels. ES reads only framebuffers, and only as four 32-bit numbers or four normalised bytes."""
        held, api = self.format, self.context.api
        dtype = "u1" if held == FORMATS["rgba8"] else f"{held.kind}4"
        texels = np.empty((self._height, self._width, 4), dtype)
        framebuffer = c_uint()
        with self.context as context:
            context.wait()
            api.glGenFramebuffers(1, byref(framebuffer))
            try:
                api.glBindFramebuffer(_READ_FRAMEBUFFER, framebuffer)
                api.glFramebufferTexture2D(_READ_FRAMEBUFFER, _ATTACHMENT, _TEXTURE_2D, self._name, 0)
                if api.glCheckFramebufferStatus(_READ_FRAMEBUFFER) != _COMPLETE:
                    raise UnsupportedError("the driver cannot read an image of this format back; write to a buffer")
                api.glReadPixels(0, 0, self._width, self._height, held.layout(4), _SCALARS[dtype], texels.ctypes.data)
            finally:
                api.glDeleteFramebuffers(1, byref(framebuffer))
            context.check("read an image")
        return texels[..., : held.channels].astype(held.dtype)
