"""Buffer textures: ranges of buffers that a shader reads through the texture unit, with no copy."""

from ctypes import byref, c_uint

from .api import Api

EXTENSION_LINE = "#extension GL_EXT_texture_buffer : require"
SAMPLER_PREFIX = "gcrt_texels"  # of the samplers that gcrt's own kernels declare
FETCH_BARRIER = 0x8
MAX_TEXTURES = 16  # in one shader, as ES 3.1 guarantees

_TEXTURE_BUFFER, _FIRST_UNIT = 0x8C2A, 0x84C0
_MAX_TEXELS, _OFFSET_ALIGNMENT = 0x8C2B, 0x919F

TEXEL_FORMATS = {
    **{"r32f": 0x822E, "r32i": 0x8235, "r16f": 0x822D, "r16i": 0x8233, "r16ui": 0x8234, "r8i": 0x8231, "r8ui": 0x8232},
    **{"rgba32f": 0x8814, "rgba32i": 0x8D82, "rgba16f": 0x881A, "rgba16i": 0x8D88, "rgba16ui": 0x8D76},
    **{"rgba8i": 0x8D8E, "rgba8ui": 0x8D7C},
}


def max_texels(api: Api, es: bool, extensions: frozenset[str]) -> int:
    """Return the most texels in a buffer texture, or 0 unless one can start at every multiple of 256 bytes."""
    if ("GL_EXT_texture_buffer" if es else "GL_ARB_ES3_2_compatibility") not in extensions:
        return 0
    return api.integer(_MAX_TEXELS) if 256 % max(api.integer(_OFFSET_ALIGNMENT), 1) == 0 else 0


def for_desktop(text: str) -> str:
    """Ask for ES 3.2 in place of the extension, which desktop GL need not know. Lines keep their numbers."""
    return text.replace(f"#version 310 es\n{EXTENSION_LINE}", "#version 320 es\n", 1)


class BufferTextures:
    """A context's buffer textures: one for each unit, which is pointed at one range after another inside the context.

    A unit holds its buffer texture beside its 2-D one, so these never displace the textures of users' kernels.
    """

    def __init__(self, api: Api) -> None:
        self._api = api
        self._buffers: dict[int, int] = {}  # by unit, the name of the buffer that its texture reads

    def attach(self, unit: int, texel_format: int, buffer: int, offset: int, size: int) -> None:
        api = self._api
        api.glActiveTexture(_FIRST_UNIT + unit)
        if unit not in self._buffers:
            texture = c_uint()
            api.glGenTextures(1, byref(texture))
            api.glBindTexture(_TEXTURE_BUFFER, texture)
        self._buffers[unit] = buffer
        api.glTexBufferRange(_TEXTURE_BUFFER, texel_format, buffer, offset, size)

    def detach(self, buffer: int) -> None:
        """Take a buffer out of its textures before it is deleted, as they would keep its memory."""
        for unit, attached in self._buffers.items():
            if attached == buffer:
                self._api.glActiveTexture(_FIRST_UNIT + unit)
                self._api.glTexBuffer(_TEXTURE_BUFFER, TEXEL_FORMATS["r32f"], 0)
                self._buffers[unit] = 0
