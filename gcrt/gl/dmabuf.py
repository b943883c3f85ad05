"""A dma-buf's plane as a texture, which reads the buffer's own memory."""

from typing import NamedTuple

from ..core.frame_planes import Plane
from ..core.types import round_up
from .context import Context
from .native import LINEAR, DmabufImage
from .texture import Sampled, imported

# DRM's R8, GR88 and ABGR8888, by the bytes of a texel. Each has its first byte in red.
_FOURCC = {size: int.from_bytes(code, "little") for size, code in ((1, b"R8  "), (2, b"GR88"), (4, b"AB24"))}


class ImportedPlane(NamedTuple):
    """A plane's texture, which a kernel takes in the place of a `GCTexture`."""

    texture: Sampled
    texel_bytes: int

    def on_device(self, *use: object) -> Sampled:
        return self.texture


def import_plane(context: Context, fd: int, buffer_bytes: int, plane: Plane, modifier: int) -> ImportedPlane | None:
    """Inside the context, import a plane as a texture, or return None if the driver refuses."""
    for texel_bytes in _texel_sizes(plane, buffer_bytes, modifier):
        width = round_up(plane.row_bytes, texel_bytes) // texel_bytes
        image = DmabufImage(fd, _FOURCC[texel_bytes], width, plane.rows, plane.offset, plane.stride, modifier)
        if texture := imported(context, image):
            return ImportedPlane(texture, texel_bytes)
    return None


def _texel_sizes(plane: Plane, buffer_bytes: int, modifier: int) -> list[int]:
    """Return the texel sizes in bytes to try, the best first.

    Linear rows can be cut into texels of any size, and whole words need the fewest fetches and columns.
    """
    if modifier != LINEAR:
        return [plane.channels] if plane.channels in _FOURCC else []
    is_aligned = plane.offset % 4 == plane.stride % 4 == 0
    return [4, 1] if is_aligned and round_up(plane.end, 4) <= buffer_bytes else [1]
