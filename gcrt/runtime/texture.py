"""`GCTexture`: what a user's kernel takes as an image or a texture."""

from collections.abc import Callable

import numpy as np

from ..core.errors import InvalidArgumentError, require
from ..core.types import as_array, convert
from ..gl.context import Context
from ..gl.texture import FORMATS, Texture

_NARROWER = {"float64": "f4", "int64": "i4", "uint64": "u4"}


class GCTexture:
    """An image or a texture for your own kernels, copied from an array (height, width) or (height, width, 1 to 4).

    The array's type is that of the image's format: float32 for `rgba32f` and `r32f`, float16 for `rgba16f`, uint8 for
    `rgba8`, and the integer type of an integer format. A `sampler2D` sees uint8 as 0 to 1, gives the nearest texel, and
    clamps to the edge. Missing colours are 0, and a missing alpha is 1. The texels move to the device on first use,
    when the shader tells their format.
    """

    def __init__(self, array: object) -> None:
        array = as_array(array, "an image or a texture").copy()
        is_picture = array.ndim == 2 or (array.ndim == 3 and array.shape[2] <= 4)
        require(
            array.dtype.kind in "fiu" and array.size and is_picture,
            f"an image or a texture takes numbers shaped (height, width[, 1 to 4]), not {array.dtype}{array.shape}",
        )
        if array.dtype.name in _NARROWER:
            array = convert(array, np.dtype(_NARROWER[array.dtype.name]), "an image or a texture")
        self._shape = array.shape
        self._texels = np.atleast_3d(array).astype(array.dtype.newbyteorder("="), copy=False)
        self._texture: Texture | None = None
        self._flush: Callable[[], None] | None = None

    def numpy(self) -> np.ndarray:
        """Return the texels as a new array, once the kernels that were dispatched so far have finished.

        OpenGL ES reads a float image back only with `GL_EXT_color_buffer_float`.
        """
        if self._flush:
            self._flush()
        return self.read()

    def read(self) -> np.ndarray:
        """Return the texels as they are now, without running the kernels that are still queued."""
        texels = self._texture.read() if self._texture else self._texels.copy()
        return texels[..., : self._texels.shape[2]].reshape(self._shape)

    def follow(self, flush: Callable[[], None]) -> None:
        """Have `numpy` call `flush` first, which hands over the queued kernels that may write the texture."""
        self._flush = flush

    def on_device(self, context: Context, name: str, kind: str, qualifier: str | None) -> Texture:
        """Return the GL texture for the uniform `name`, which sees numbers of `kind` and may declare a format."""
        dtype, channels = self._texels.dtype, self._texels.shape[2]
        allowed = {key: held for key, held in FORMATS.items() if held.kind == kind and qualifier in (None, key)}
        fitting = [held for held in allowed.values() if held.dtype == dtype and held.channels >= channels]
        if not fitting:
            choices = ", ".join(f"{held.channels} x {np.dtype(held.dtype)} ({key})" for key, held in allowed.items())
            raise InvalidArgumentError(
                f"{name!r} cannot take {channels} x {dtype}; gcrt can give it: {choices or f'nothing as {qualifier}'}"
            )
        if self._texture is None:
            held = min(fitting, key=lambda held: held.channels)
            self._texture = Texture(context, _filled(self._texels, held.channels, kind), held)
        require(self._texture.context is context, f"{name!r} is a texture of another context")
        require(self._texture.format in fitting, f"{name!r} is a texture that another kernel gave another format")
        return self._texture


def _filled(texels: np.ndarray, channels: int, kind: str) -> np.ndarray:
    """Return the texels with more channels. Missing colours are 0 and a missing alpha is 1, as in GL."""
    filled = np.zeros((*texels.shape[:2], channels), texels.dtype)
    filled[..., 3:] = 255 if kind == "f" and texels.dtype == np.uint8 else 1
    filled[..., : texels.shape[2]] = texels
    return filled
