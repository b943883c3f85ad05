"""Pictures as planes of bytes, and conversions between them."""

from typing import Literal, NamedTuple

import numpy as np

from ...compiler.builder import Builder
from ...compiler.nodes import Tensor
from ...compiler.ops.colour import Interleave
from ...core.pictures import Yuv
from ...core.types import U8, Shape
from ..rearranging import stack, unstack

Packing = Literal["yuyv", "uyvy"]

HALF_WIDTH, HALF_SIZE = (0, 1), (1, 1)  # the chroma shifts of 4:2:2 and 4:2:0

_UNCHANGED = np.eye(3, 4)


class Planes(NamedTuple):
    """A picture as planes (H, W). The second and third have one sample for each `1 << chroma_shift` pixels."""

    planes: list[Tensor]  # grey; R, G, B and perhaps A; or Y, U and V
    is_yuv: bool = False
    chroma_shift: Shape = (0, 0)

    @property
    def size(self) -> Shape:
        return self.planes[0].shape


def channels_of(b: Builder, image: Tensor) -> list[Tensor]:
    return unstack(b, image, 2, int(image.shape[2]))


def unpacked(b: Builder, image: Tensor, packing: Packing) -> Planes:
    """Split a packed 4:2:2 image (H, W, 2), whose W is even, into planes."""
    luma, chroma = channels_of(b, image)[:: 1 if packing == "yuyv" else -1]
    return Planes([luma, *(b.slice(chroma, {1: slice(first, None, 2)}) for first in (0, 1))], True, HALF_WIDTH)


def packed(b: Builder, luma: Tensor, chroma: Tensor, packing: Packing) -> Tensor:
    """Undo `unpacked`, from luma (H, W) and chroma (H, W / 2, 2)."""
    pair = [luma, b.reshape(chroma, luma.shape)]
    return interleaved(b, pair if packing == "yuyv" else pair[::-1])


def interleaved(b: Builder, planes: list[Tensor]) -> Tensor:
    if planes[0].dtype != U8 or len(planes) == 1:
        return stack(b, planes, 2)
    return b.add(Interleave((*planes[0].shape, len(planes))), *planes)


def to_rgb(b: Builder, picture: Planes, shape: Shape, yuv: Yuv) -> Tensor:
    """Convert a picture to an image of `shape`, which has three channels, or a fourth for alpha."""
    if not picture.is_yuv:
        return b.add(Interleave(shape), *picture.planes)
    op = Interleave(shape, picture.chroma_shift, matrix=_in_millionths(yuv.to_rgb), black=yuv.black)
    return b.add(op, *picture.planes)


def to_yuv(b: Builder, picture: Planes, size: Shape, channels: list[int], shift: Shape, yuv: Yuv) -> Tensor:
    """Compute the chosen `channels` among Y, U and V, with one sample for each `1 << shift` pixels of `size`."""
    shape = (size[0] >> shift[0], size[1] >> shift[1], len(channels))
    matrix = (_UNCHANGED if picture.is_yuv else yuv.from_rgb)[channels]
    return b.add(Interleave(shape, picture.chroma_shift, shift, _in_millionths(matrix)), *picture.planes)


def _in_millionths(matrix: np.ndarray) -> np.ndarray:
    """Round a colour matrix to millionths. The middle column takes up the error, so that each row keeps its sum."""
    rows = np.rint(1e6 * matrix).astype(int)
    rows[:, 1] += np.ceil(1e6 * matrix[:, :3].sum(1) - 1e-3).astype(int) - rows[:, :3].sum(1)
    return rows
